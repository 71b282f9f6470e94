//! The hard rules: which nodes may take a replica at all.

mod access;
mod apart;
mod drawn;
mod failover;
mod fit;
mod nominated;
mod reserved;
mod standing;
mod together;
mod waived;
mod within;

use std::sync::Arc;

pub(crate) use standing::misfit;

use crate::decide::view::FleetView;
use crate::fleet::{Fleet, NodeId, NodeSet, Workload};
use crate::model::answer::{Code, Refusal, Rejection};
use crate::model::condition::Constraint;
use crate::model::refusal::{Cause, NodeCause};
use crate::model::spec::WorkloadSpec;

/// One hard rule, which judges all the nodes at once for one workload.
pub(crate) trait Filter: Sync {
    /// What all the nodes that it refuses have in common.
    fn cause(&self) -> Cause<'_>;
    fn code(&self) -> Code {
        self.cause().code()
    }
    /// The nodes that it refuses.
    fn refused(&self, view: FleetView) -> Arc<NodeSet>;
    /// Why it refuses this node, and by how much.
    fn node_cause<'a>(&'a self, _view: FleetView<'a>, _node: NodeId) -> NodeCause<'a> {
        NodeCause::Plain(self.cause())
    }
    /// A replica of the workload has been placed on `node`.
    fn placed(&mut self, _node: NodeId) {}
    /// Whether it also disqualifies a replica that is already there.
    fn evicts(&self) -> bool;
    /// Whether it is dropped when it would leave no node.
    fn gives_way(&self) -> bool {
        false
    }
    /// Makes the filter on an anchor's dependants binding, even if it leaves no node.
    fn insist(&mut self) {}
    /// Whether placing a replica on one node can make it refuse another.
    fn couples_nodes(&self) -> bool {
        false
    }
}

/// One workload's filters.
pub(crate) struct Filters {
    all: Vec<Box<dyn Filter>>,
    /// Nodes that pass whatever the filters say.
    exempt: Option<NodeSet>,
}

impl Filters {
    /// A node is counted under the first filter that refuses it, so the order runs from what an
    /// operator cannot change by waiting to what the next release of a replica may change.
    pub fn new(view: FleetView, workload: &Workload) -> Self {
        let spec = &workload.spec;
        let mut filters: Vec<Box<dyn Filter>> = Vec::new();
        filters.extend(access::hold(spec));
        if spec.is_one_per_node() {
            filters.push(Box::new(apart::Distinct::hosts(view, workload)));
        }
        filters.extend(standing::closed(view));
        filters.extend(standing::pinned(view, spec));
        filters.extend(standing::taints(view, spec));
        let mut counting: Vec<Box<dyn Filter>> = Vec::new();
        for constraint in &spec.constraints {
            match constraint {
                Constraint::Holds(_) | Constraint::AnyOf(_) => {
                    filters.push(Box::new(standing::Meets(constraint.clone())));
                }
                Constraint::DistinctHosts(false) => {}
                Constraint::DistinctHosts(true) => {
                    counting.push(Box::new(apart::Distinct::hosts(view, workload)));
                }
                Constraint::DistinctProperty { attribute, limit } => {
                    counting.push(Box::new(apart::Distinct::property(
                        view, workload, attribute, *limit,
                    )));
                }
            }
        }
        filters.extend(access::filters(spec));
        filters.extend(together::beside_anchor(view, spec));
        filters.extend(drawn::affinities(view, spec));
        filters.extend(within::required(view, spec));
        filters.extend(fit::requests(spec));
        filters.extend(reserved::filter(view, spec));
        filters.extend(failover::keeps_reserve(view, spec));
        filters.extend(counting);
        filters.extend(apart::anti_affinities(view, spec));
        filters.extend(apart::skews(view, spec));
        filters.extend(nominated::leaves_room(view, spec));
        filters.extend(together::with_dependants(view, workload));
        filters.extend(nominated::prefers_own(view, spec));
        Self { all: filters, exempt: None }
    }

    /// A standby must be a node that the replica could run on. The rules that count replicas are
    /// left for the failover, since they may hold by then.
    pub fn for_standby(view: FleetView, spec: &Arc<WorkloadSpec>, primary: NodeId) -> Self {
        let mut all: Vec<_> = standing::closed(view)
            .chain(standing::pinned(view, spec))
            .chain(standing::taints(view, spec))
            .collect();
        for constraint in &spec.constraints {
            all.push(Box::new(standing::Meets(constraint.clone())));
        }
        all.extend(access::filters(spec));
        all.extend(drawn::affinities(view, spec));
        all.extend(within::beside_primary(view, spec, primary));
        all.push(standing::listed(Cause::RunsReplica, NodeSet::of(view.size(), [primary])));
        all.push(Box::new(failover::CanStandBy {
            workload: spec.clone(),
            primary: view.fleet.name(primary).to_owned(),
        }));
        Self { all, exempt: None }
    }

    /// The nodes that pass, and the rest grouped by reason.
    pub fn sift(&self, view: FleetView) -> (NodeSet, Vec<Rejection>) {
        let mut open = NodeSet::all(view.size());
        let mut rejections = Vec::new();
        for filter in &self.all {
            let refused = filter.refused(view);
            if refused.is_empty() {
                continue;
            }
            let mut refused = Arc::unwrap_or_clone(refused);
            refused.keep(&open);
            if let Some(exempt) = &self.exempt {
                refused.remove(exempt);
            }
            if refused.is_empty() || (filter.gives_way() && refused.count() == open.count()) {
                continue;
            }
            open.remove(&refused);
            let cause = filter.cause();
            rejections.push(Rejection::new(view.fleet, cause.code(), cause.to_string(), &refused));
        }
        (open, rejections)
    }

    /// The nodes that would pass if they had the room. Filters with the code `but` are left aside,
    /// as are those that give way.
    pub fn suited(&self, view: FleetView, but: Option<Code>) -> NodeSet {
        let mut open = NodeSet::all(view.size());
        for filter in &self.all {
            let code = filter.code();
            if !code.is_of_room() && Some(code) != but && !filter.gives_way() {
                open.remove(&filter.refused(view));
            }
        }
        open
    }

    /// Drops the last filter if it is one that gives way. Returns whether it was.
    pub fn drop_last_preference(&mut self) -> bool {
        self.all.pop_if(|filter| filter.gives_way()).is_some()
    }

    /// Drops all the filters at the end that give way.
    pub fn drop_all_preferences(&mut self) {
        while self.drop_last_preference() {}
    }

    /// Keeps to the preferred domains that the workload is in, while they have a node for it.
    pub fn prefer_domains(&mut self, view: FleetView, spec: &WorkloadSpec) {
        self.all.extend(within::preferred(view, spec));
    }

    /// Keeps to the `members` of a lockstep group, while one of them takes the replica.
    pub fn prefer_group(&mut self, members: NodeSet) {
        self.all.push(standing::preferred(Cause::NotInGroup, members));
    }

    /// Refuses every node outside `nodes`, ahead of the filters on room.
    pub fn keep_within(&mut self, nodes: &NodeSet, reason: &str) {
        let ahead =
            self.all.iter().take_while(|filter| !filter.code().is_of_room() && !filter.gives_way());
        let nodes = Arc::new(nodes.clone().inverted());
        let filter = standing::KeptOff { code: Code::Within, reason: reason.to_owned(), nodes };
        self.all.insert(ahead.count(), Box::new(filter));
    }

    pub fn insist(&mut self) {
        for filter in &mut self.all {
            filter.insist();
        }
    }

    /// Keeps the filters that a running replica must also pass.
    pub fn keep_evicting(&mut self) {
        self.all.retain(|filter| filter.evicts() || filter.code() == Code::Down);
    }

    pub fn drop(&mut self, code: Code) {
        self.all.retain(|filter| filter.code() != code);
    }

    /// Drops the filters that placing the rest of the workload's gang may satisfy.
    pub fn drop_those_met_by_mates(&mut self, fleet: &Fleet, spec: &WorkloadSpec) {
        let Some(gang) = spec.gang() else { return };
        let anchor = spec.anchor().and_then(|name| fleet.workload_spec(name));
        if anchor.is_some_and(|anchor| anchor.gang() == Some(gang)) {
            self.drop(Code::Colocation);
        }
        let draws_it =
            |mate: &&Workload| mate.spec.name != spec.name && spec.is_drawn_to(&mate.spec);
        if !spec.affinity_to.is_empty() && fleet.workloads().unit(spec).iter().any(draws_it) {
            self.drop(Code::Affinity);
        }
    }

    /// The nodes that the filters with `code` refuse.
    pub fn refused_for(&self, view: FleetView, code: Code) -> NodeSet {
        let mut refused = NodeSet::none(view.size());
        for filter in self.all.iter().filter(|filter| filter.code() == code) {
            refused.add(&filter.refused(view));
        }
        refused
    }

    /// Lets `nodes` pass the filters with `code`.
    pub fn waive(&mut self, code: Code, nodes: &NodeSet) {
        for filter in std::mem::take(&mut self.all) {
            if filter.code() == code {
                self.all.push(Box::new(waived::Waived { filter, on: nodes.clone() }));
            } else {
                self.all.push(filter);
            }
        }
    }

    pub fn exempt(&mut self, nodes: NodeSet) {
        self.exempt = Some(nodes);
    }

    /// Refuses a node that no standby can be found for.
    pub fn pass_over(&mut self, nodes: usize, node: NodeId) {
        self.all.insert(0, standing::listed(Cause::NoStandby, NodeSet::of(nodes, [node])));
    }

    /// Refuses `nodes` for a reason of the pass's own, which is shown only where no filter has one.
    pub fn keep_off(&mut self, nodes: NodeSet, code: Code, reason: &str) {
        let before_preferences = self.all.iter().take_while(|filter| !filter.gives_way()).count();
        let filter = standing::KeptOff { code, reason: reason.to_owned(), nodes: Arc::new(nodes) };
        self.all.insert(before_preferences, Box::new(filter));
    }

    /// Refuses every node outside `nodes`, ahead of all other filters.
    pub fn confine(&mut self, nodes: NodeSet) {
        self.all.insert(0, standing::listed(Cause::NotConsidered, nodes.inverted()));
    }

    /// As [`Filters::confine`], but it answers only for the nodes that nothing else refuses.
    pub fn offer(&mut self, nodes: NodeSet) {
        self.all.push(standing::listed(Cause::NotOffered, nodes.inverted()));
    }

    /// For each of `nodes`, every filter that refuses it.
    pub fn refusals(&self, view: FleetView, nodes: &[NodeId]) -> Vec<Vec<Refusal>> {
        let mut refusals = vec![Vec::new(); nodes.len()];
        for filter in &self.all {
            let refused = filter.refused(view);
            for (&node, list) in nodes.iter().zip(&mut refusals) {
                if refused.contains(node) {
                    list.push(Refusal::new(filter.code(), &filter.node_cause(view, node)));
                }
            }
        }
        refusals
    }

    /// Why a replica could not stay on `node`, if it could not. Filters with the code `but` are
    /// left aside.
    pub fn eviction(&self, view: FleetView, node: NodeId, but: Option<Code>) -> Option<String> {
        let mut evicting =
            self.all.iter().filter(|filter| filter.evicts() && Some(filter.code()) != but);
        let filter = evicting.find(|filter| filter.refused(view).contains(node))?;
        Some(filter.node_cause(view, node).to_string())
    }

    pub fn placed(&mut self, node: NodeId) {
        for filter in &mut self.all {
            filter.placed(node);
        }
    }

    pub fn couple_nodes(&self) -> bool {
        self.all.iter().any(|filter| filter.couples_nodes())
    }

    /// Whether a node's verdict may rest on what runs elsewhere.
    pub fn look_at_other_nodes(&self) -> bool {
        self.all.iter().any(|filter| match filter.code() {
            Code::AntiAffinity | Code::Affinity => true,
            // Only the unit's own replicas bear on its domain.
            Code::Within => false,
            _ => filter.couples_nodes(),
        })
    }
}
