//! The declared workloads, indexed by what other workloads' rules select them by.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};

use super::NodeId;
use crate::spec::{Labels, WorkloadSpec};

#[derive(Clone)]
pub(crate) struct Workload {
    pub spec: Arc<WorkloadSpec>,
    /// Each placed replica's number and node, in order of number.
    pub replicas: Vec<(u32, NodeId)>,
}

impl Workload {
    pub fn position(&self, replica: u32) -> Result<usize, usize> {
        self.replicas.binary_search_by_key(&replica, |&(number, _)| number)
    }

    /// The replica numbers that are not in use, lowest first.
    pub fn free_numbers(&self) -> impl Iterator<Item = u32> {
        let dense =
            self.replicas.last().is_some_and(|&(last, _)| last as usize + 1 == self.replicas.len());
        let first = if dense { self.replicas.len() as u32 } else { 0 };
        (first..).filter(|&number| self.position(number).is_err())
    }

    /// How many replicas it lacks. A system workload has no such number.
    pub fn missing(&self) -> Option<usize> {
        let lacking = |count: u32| (count as usize).saturating_sub(self.replicas.len());
        self.spec.count().map(lacking).or(self.spec.source.as_ref().map(|_| 0))
    }

    /// Whether it has all its replicas; or, for a system workload, any.
    pub fn is_whole(&self) -> bool {
        self.missing().map_or(!self.replicas.is_empty(), |missing| missing == 0)
    }

    /// What it adds to the fleet's limit on replicas.
    fn size(&self) -> usize {
        self.spec.count().unwrap_or(0) as usize
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Tag {
    /// Only for a class that is not the workload's own name.
    Class(String),
    Label(String, String),
    HasAntiAffinity,
}

fn tags(spec: &WorkloadSpec) -> impl Iterator<Item = Tag> {
    let class = (spec.class() != spec.name).then(|| Tag::Class(spec.class().to_owned()));
    let labels = spec.labels.iter().map(|(key, value)| Tag::Label(key.clone(), value.clone()));
    let repels = (!spec.anti_affinity.is_empty()).then_some(Tag::HasAntiAffinity);
    class.into_iter().chain(labels).chain(repels)
}

#[derive(Clone, Default)]
pub(crate) struct Workloads {
    by_name: OrdMap<Arc<str>, Arc<Workload>>,
    tagged: OrdSet<(Tag, Arc<str>)>,
    wanted: usize,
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
        self.by_name.insert(name, Arc::new(workload));
    }

    pub(super) fn remove(&mut self, name: &str) -> Option<Arc<Workload>> {
        self.get(name)?;
        let (name, workload) = self.by_name.remove_with_key(name)?;
        for tag in tags(&workload.spec) {
            self.tagged.remove(&(tag, name.clone()));
        }
        self.wanted -= workload.size();
        Some(workload)
    }

    fn with(&self, tag: Tag) -> impl Iterator<Item = &Workload> {
        let from = self.tagged.range((tag.clone(), Arc::<str>::from(""))..);
        from.take_while(move |(found, _)| *found == tag).filter_map(|(_, name)| self.get(name))
    }

    pub fn with_anti_affinity(&self) -> impl Iterator<Item = &Workload> {
        self.with(Tag::HasAntiAffinity)
    }

    /// The workloads that a rule of `owner` selects.
    pub fn selected(&self, owner: &WorkloadSpec, selector: Option<&Labels>) -> Vec<&Workload> {
        let mut found: Vec<&Workload> = match selector.map(Labels::first_key_value) {
            None => self
                .with(Tag::Class(owner.class().to_owned()))
                .chain(self.get(owner.class()))
                .collect(),
            Some(Some((key, value))) => self.with(Tag::Label(key.clone(), value.clone())).collect(),
            Some(None) => self.all().collect(),
        };
        found.retain(|workload| owner.selects(selector, &workload.spec));
        found
    }
}
