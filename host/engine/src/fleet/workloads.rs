//! The declared workloads, indexed by all that others find them by.

use std::sync::Arc;

use imbl::OrdSet;

use super::NodeId;
use super::demand::Demand;
use crate::base::{NameMap, Timestamp};
use crate::model::spec::{Finished, Kind, ReservationTerms, Selector, WorkloadSpec};

/// A workload's record: its declaration, its placed replicas and its history.
#[derive(Clone)]
pub(crate) struct Workload {
    /// As declared, less its history.
    pub spec: Arc<WorkloadSpec>,
    /// Each placed replica's number and node, in order of number.
    pub replicas: Vec<(u32, NodeId)>,
    /// How many of them have a standby.
    pub with_standby: usize,
    /// How many of them still run at a size that it has outgrown.
    pub undersized: usize,
    pub history: History,
}

/// What has happened to a workload since it was first declared.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct History {
    pub submitted_at: Option<Timestamp>,
    /// Kept only where the time of submission is known.
    pub waiting_since: Option<Timestamp>,
    pub reservation: Vec<String>,
    pub terms: ReservationTerms,
    /// In order of replica.
    pub finished: Vec<Finished>,
}

impl WorkloadSpec {
    pub fn without_history(mut self) -> Self {
        self.take_history();
        self
    }

    pub(crate) fn take_history(&mut self) -> History {
        let mut finished = std::mem::take(&mut self.finished);
        finished.sort_by_key(|done| done.replica);
        finished.dedup_by_key(|done| done.replica);
        History {
            submitted_at: self.submitted_at.take(),
            waiting_since: self.waiting_since.take(),
            reservation: std::mem::take(&mut self.reservation),
            terms: std::mem::take(&mut self.reservation_terms),
            finished,
        }
    }
}

impl Workload {
    /// With its history.
    pub fn to_spec(&self) -> WorkloadSpec {
        let History { submitted_at, waiting_since, reservation, terms, finished } =
            self.history.clone();
        WorkloadSpec {
            submitted_at,
            waiting_since,
            reservation,
            reservation_terms: terms,
            finished,
            ..WorkloadSpec::clone(&self.spec)
        }
    }

    pub fn position(&self, replica: u32) -> Result<usize, usize> {
        self.replicas.binary_search_by_key(&replica, |&(number, _)| number)
    }

    pub fn finished_position(&self, replica: u32) -> Result<usize, usize> {
        self.history.finished.binary_search_by_key(&replica, |done| done.replica)
    }

    /// The replica numbers that are neither in use nor finished, lowest first.
    pub fn free_numbers(&self) -> impl Iterator<Item = u32> {
        let used = self.replicas.len() + self.history.finished.len();
        let last_placed = self.replicas.last().map(|&(replica, _)| replica);
        let last = last_placed.max(self.history.finished.last().map(|done| done.replica));
        let first =
            if last.is_some_and(|last| last as usize + 1 == used) { used as u32 } else { 0 };
        (first..).filter(|&number| {
            self.position(number).is_err() && self.finished_position(number).is_err()
        })
    }

    /// How many replicas should be on nodes.
    pub fn wanted(&self) -> Option<usize> {
        self.spec.count().map(|count| (count as usize).saturating_sub(self.history.finished.len()))
    }

    /// How many replicas it lacks. One that follows the nodes has no such number.
    pub fn missing(&self) -> Option<usize> {
        if self.spec.is_foreign() {
            return Some(0);
        }
        Some(self.wanted()?.saturating_sub(self.replicas.len()))
    }

    /// Whether it has all its replicas; or, if it follows the nodes, any.
    pub fn is_whole(&self) -> bool {
        self.missing().map_or(!self.replicas.is_empty(), |missing| missing == 0)
    }

    /// Whether it gets all that it lacks or nothing: a gang's, or a new lockstep group's.
    pub fn starts_all_at_once(&self) -> bool {
        let is_group =
            self.spec.kind == Kind::Lockstep || self.spec.within.iter().any(|level| level.required);
        self.spec.gang().is_some() || (is_group && self.replicas.is_empty())
    }

    /// How many replicas it must be able to start, to start any.
    pub fn next_batch(&self) -> usize {
        let missing = self.missing().unwrap_or(0);
        if self.starts_all_at_once() { missing } else { missing.min(1) }
    }

    pub fn missing_standbys(&self) -> usize {
        if self.spec.standby.is_some() && self.spec.is_own() {
            self.replicas.len() - self.with_standby
        } else {
            0
        }
    }

    pub fn is_finished(&self) -> bool {
        !self.history.finished.is_empty() && self.wanted() == Some(0) && self.replicas.is_empty()
    }

    /// What it adds to the fleet's limit on replicas.
    fn size(&self) -> usize {
        self.spec.count().unwrap_or(0) as usize
    }
}

/// Something that workloads are looked up by.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Tag {
    /// Only for a class that is not the workload's own name.
    Class(String),
    Label(String, String),
    HasAntiAffinity,
    /// For each of those rules.
    Avoids(Target),
    /// For each required rule of `affinity_to`, and each that has a weight.
    Requires(Target),
    Prefers(Target),
    IsNominated,
    IsStandIn,
    Gang(String),
    /// Only for the members that have a `within`.
    WithinInGang(String),
    ColocatedWith(String),
    Job(String),
    Policy(String),
    Queue(String),
}

/// What a rule selects workloads by: a class, one of its labels, or no one value.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Target {
    Class(String),
    Label(String, String),
    Any,
}

impl Target {
    fn of_rule(owner: &WorkloadSpec, selector: Option<&Selector>) -> Self {
        let Some(selector) = selector else { return Self::Class(owner.class().into()) };
        // The labels that Billet adds, such as a pod's namespace, are each on many workloads.
        match selector.equalities().min_by_key(|(key, _)| key.starts_with("billet/")) {
            Some((key, value)) => Self::Label(key.clone(), value.clone()),
            None => Self::Any,
        }
    }

    /// A rule that selects `spec` has one of these.
    fn all_of(spec: &WorkloadSpec) -> impl Iterator<Item = Self> {
        let labels = spec.labels.iter().map(|(key, value)| Self::Label(key.clone(), value.clone()));
        [Self::Class(spec.class().to_owned()), Self::Any].into_iter().chain(labels)
    }
}

fn tags(spec: &WorkloadSpec) -> impl Iterator<Item = Tag> {
    let own = [
        (spec.class() != spec.name).then(|| Tag::Class(spec.class().to_owned())),
        (!spec.anti_affinity.is_empty()).then_some(Tag::HasAntiAffinity),
        spec.gang().map(|gang| Tag::Gang(gang.to_owned())),
        spec.gang().filter(|_| !spec.within.is_empty()).map(|gang| Tag::WithinInGang(gang.into())),
        spec.anchor().map(|anchor| Tag::ColocatedWith(anchor.to_owned())),
        spec.job.clone().map(Tag::Job),
        spec.queue.clone().map(Tag::Queue),
        spec.nominated_node.is_some().then_some(Tag::IsNominated),
        spec.stand_in.is_some().then_some(Tag::IsStandIn),
        // No pass gives a mirrored workload a turn, so none needs its policy.
        if spec.is_own() { spec.policy.clone().map(Tag::Policy) } else { None },
    ];
    let labels = spec.labels.iter().map(|(key, value)| Tag::Label(key.clone(), value.clone()));
    let drawn = spec.affinity_to.iter().filter_map(|rule| match rule.weight {
        Some(_) => Some(Tag::Prefers(Target::of_rule(spec, rule.selector.as_ref()))),
        None => spec.is_own().then(|| Tag::Requires(Target::of_rule(spec, rule.selector.as_ref()))),
    });
    let avoided =
        spec.anti_affinity.iter().map(|rule| Target::of_rule(spec, rule.selector.as_ref()));
    own.into_iter().flatten().chain(labels).chain(drawn).chain(avoided.map(Tag::Avoids))
}

/// Every declared workload, by name and by tag.
#[derive(Clone, Default)]
pub(crate) struct Workloads {
    by_name: NameMap<Arc<Workload>>,
    tagged: OrdSet<(Tag, Arc<str>)>,
    wanted: usize,
    /// How many have an anchor, anti-affinities, a `within`, an `affinity_to` and a nominated node.
    /// Most fleets have none, and need not look.
    colocated: usize,
    with_anti_affinity: usize,
    with_within: usize,
    with_affinity_to: usize,
    nominated: usize,
    pub demand: Demand,
}

impl Workloads {
    pub fn len(&self) -> usize {
        self.by_name.len()
    }

    /// The sum of all counts.
    pub fn wanted(&self) -> usize {
        self.wanted
    }

    pub fn all(&self) -> impl Iterator<Item = &Workload> {
        self.by_name.values().map(|workload| &**workload)
    }

    pub fn get(&self, name: &str) -> Option<&Workload> {
        self.by_name.get(name).map(|workload| &**workload)
    }

    pub(super) fn get_mut(&mut self, name: &str) -> Option<&mut Workload> {
        self.by_name.get_mut(name).map(Arc::make_mut)
    }

    pub(super) fn insert(&mut self, workload: Workload) {
        self.remove(&workload.spec.name);
        let name: Arc<str> = workload.spec.name.as_str().into();
        self.tagged.extend(tags(&workload.spec).map(|tag| (tag, name.clone())));
        self.wanted += workload.size();
        self.colocated += usize::from(workload.spec.anchor().is_some());
        self.with_anti_affinity += usize::from(!workload.spec.anti_affinity.is_empty());
        self.with_within += usize::from(!workload.spec.within.is_empty());
        self.with_affinity_to += usize::from(!workload.spec.affinity_to.is_empty());
        self.nominated += usize::from(workload.spec.nominated_node.is_some());
        self.demand.add(&workload.spec);
        self.by_name.insert(name, Arc::new(workload));
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Arc<Workload>> {
        self.get(name)?;
        let (name, workload) = self.by_name.remove(name)?;
        for tag in tags(&workload.spec) {
            self.tagged.remove(&(tag, name.clone()));
        }
        self.wanted -= workload.size();
        self.colocated -= usize::from(workload.spec.anchor().is_some());
        self.with_anti_affinity -= usize::from(!workload.spec.anti_affinity.is_empty());
        self.with_within -= usize::from(!workload.spec.within.is_empty());
        self.with_affinity_to -= usize::from(!workload.spec.affinity_to.is_empty());
        self.nominated -= usize::from(workload.spec.nominated_node.is_some());
        self.demand.remove(&workload.spec);
        Some(workload)
    }

    /// The workloads with `tag`, in name order.
    fn with(&self, tag: Tag) -> impl Iterator<Item = &Workload> + use<'_> {
        let from = self.tagged.range((tag.clone(), Arc::<str>::from(""))..);
        from.take_while(move |(found, _)| *found == tag).filter_map(|(_, name)| self.get(name))
    }

    /// The workloads with `tag`. `None` skips the search, where a count shows that there are none.
    fn with_any(&self, tag: Option<Tag>) -> impl Iterator<Item = &Workload> + use<'_> {
        tag.map(|tag| self.with(tag)).into_iter().flatten()
    }

    /// The values that one kind of tag has, in order, from just past `after`.
    fn values(
        &self,
        tag: fn(String) -> Tag,
        after: Option<&str>,
    ) -> impl Iterator<Item = &str> + use<'_> {
        // No name holds a control character, so this sorts between a value and the next.
        let next = move |after: Option<&str>| {
            let from = tag(after.map_or(String::new(), |value| format!("{value}\0")));
            let (found, _) = self.tagged.range((from, Arc::<str>::from(""))..).next()?;
            let (Tag::Job(value) | Tag::Policy(value)) = found else { return None };
            (*found == tag(value.clone())).then_some(value.as_str())
        };
        std::iter::successors(next(after), move |last| next(Some(last)))
    }

    pub fn jobs(&self, after: Option<&str>) -> impl Iterator<Item = &str> + use<'_> {
        self.values(Tag::Job, after)
    }

    pub fn policies(&self) -> impl Iterator<Item = &str> {
        self.values(Tag::Policy, None)
    }

    pub fn with_anti_affinity(&self) -> impl Iterator<Item = &Workload> {
        self.with_any((self.with_anti_affinity > 0).then_some(Tag::HasAntiAffinity))
    }

    /// The workloads with an anti-affinity that may select `target`, in order of name.
    pub fn avoiding(&self, target: &WorkloadSpec) -> Vec<&Workload> {
        if self.with_anti_affinity == 0 {
            return Vec::new();
        }
        let tags = Target::all_of(target).map(Tag::Avoids);
        let mut found: Vec<&Workload> = tags.flat_map(|tag| self.with(tag)).collect();
        found.sort_by(|a, b| a.spec.name.cmp(&b.spec.name));
        found.dedup_by(|a, b| std::ptr::eq(*a, *b));
        found
    }

    /// Billet's own workloads that have a required `affinity_to` which selects `target`. One may be
    /// listed more than once.
    pub fn requiring_affinity_to(&self, target: &WorkloadSpec) -> Vec<&Workload> {
        if self.with_affinity_to == 0 {
            return Vec::new();
        }
        let tags = Target::all_of(target).map(Tag::Requires);
        let mut found: Vec<&Workload> = tags.flat_map(|tag| self.with(tag)).collect();
        found.retain(|Workload { spec, .. }| {
            spec.required_affinities().any(|rule| spec.selects(rule.selector.as_ref(), target))
        });
        found
    }

    /// The workloads whose weighted rules of `affinity_to` may select `target`, some more than once.
    pub fn preferring(&self, target: &WorkloadSpec) -> Vec<&Workload> {
        if self.with_affinity_to == 0 {
            return Vec::new();
        }
        Target::all_of(target).flat_map(|target| self.with(Tag::Prefers(target))).collect()
    }

    pub fn has_within(&self) -> bool {
        self.with_within > 0
    }

    /// The members of `gang` that have a `within`.
    pub fn with_within_in(&self, gang: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        let tag = if self.has_within() { Some(Tag::WithinInGang(gang.to_owned())) } else { None };
        self.with_any(tag)
    }

    pub fn with_nominated_node(&self) -> impl Iterator<Item = &Workload> {
        self.with_any((self.nominated > 0).then_some(Tag::IsNominated))
    }

    pub fn stand_ins(&self) -> impl Iterator<Item = &Workload> {
        self.with(Tag::IsStandIn)
    }

    pub fn of_class(&self, class: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        self.with(Tag::Class(class.to_owned()))
    }

    pub fn of_job(&self, job: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        self.with(Tag::Job(job.to_owned()))
    }

    /// Those that name `queue`.
    pub fn of_queue(&self, queue: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        self.with(Tag::Queue(queue.to_owned()))
    }

    /// The whole of its gang, or else itself alone.
    pub fn unit(&self, spec: &WorkloadSpec) -> Vec<&Workload> {
        match spec.gang() {
            Some(gang) => self.with(Tag::Gang(gang.to_owned())).collect(),
            None => self.get(&spec.name).into_iter().collect(),
        }
    }

    /// Names its [`Workloads::unit`], without listing it.
    pub fn first_of_unit<'a>(&'a self, spec: &'a WorkloadSpec) -> Option<&'a str> {
        let Some(gang) = spec.gang() else { return Some(&spec.name) };
        let first = self.with(Tag::Gang(gang.to_owned())).next()?;
        Some(&first.spec.name)
    }

    pub fn has_colocation(&self) -> bool {
        self.colocated > 0
    }

    /// Those that are colocated with `anchor`.
    pub fn dependants(&self, anchor: &str) -> impl Iterator<Item = &Workload> + use<'_> {
        let tag =
            if self.has_colocation() { Some(Tag::ColocatedWith(anchor.to_owned())) } else { None };
        self.with_any(tag)
    }

    /// The workloads with the rarest of the labels that `selector` requires; `None` if it requires
    /// none. The lists are read in step, so the longer ones cost no more than the shortest.
    fn narrowest(&self, selector: &Selector) -> Option<Vec<&Workload>> {
        let list = |(key, value): (&String, &String)| {
            (self.with(Tag::Label(key.clone(), value.clone())), Vec::new())
        };
        let mut lists: Vec<_> = selector.equalities().map(list).collect();
        for at in (0..lists.len()).cycle() {
            let (rest, read) = &mut lists[at];
            match rest.next() {
                Some(workload) => read.push(workload),
                None => return Some(std::mem::take(read)),
            }
        }
        None
    }

    /// The workloads that count in a spread of `owner`: those it selects, unless they are
    /// terminating.
    pub fn spread_with(&self, owner: &WorkloadSpec, selector: Option<&Selector>) -> Vec<&Workload> {
        let mut selected = self.selected(owner, selector);
        selected.retain(|workload| !workload.spec.terminating);
        selected
    }

    /// The workloads that a rule of `owner` selects.
    pub fn selected(&self, owner: &WorkloadSpec, selector: Option<&Selector>) -> Vec<&Workload> {
        let mut found: Vec<&Workload> = match selector {
            None => self
                .with(Tag::Class(owner.class().to_owned()))
                .chain(self.get(owner.class()))
                .collect(),
            Some(selector) => self.narrowest(selector).unwrap_or_else(|| self.all().collect()),
        };
        found.retain(|workload| owner.selects(selector, &workload.spec));
        found
    }
}
