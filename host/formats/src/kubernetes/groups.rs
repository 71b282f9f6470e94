//! Gangs of pods, from Billet's annotations and from other schedulers' PodGroups.

use billet_engine::Span;
use billet_engine::spec::{AffinityTo, Requirement, Selector, WorkloadSpec, check_name};
use serde::Deserialize;

use super::needs::Needs;
use super::objects::{Metadata, Phase, objects};

/// The label that Billet gives every pod of a gang.
const GANG: &str = "billet/gang";
/// The labels by which scheduler-plugins has a pod name its PodGroup, now and formerly.
const GROUP_LABELS: [&str; 2] =
    ["scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io"];
/// What a preferred level is worth to a pod that is placed alone.
const PREFERRED_WEIGHT: f64 = 100.0;

objects! {
    WrittenGroup { metadata: Metadata, spec: GroupSpec, status: Phase, }
    GroupSpec { min_member: u32, queue: Option<String>, schedule_timeout_seconds: Option<u32>, }
}

/// The gang that a pod says it is in.
#[derive(Clone, Debug, PartialEq)]
pub struct GangRef {
    /// As `namespace/name`.
    pub name: String,
    pub(super) size: GangSize,
}

/// What says how many pods must start together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum GangSize {
    Given(u32),
    InPodGroup(GroupApi),
}

/// Whose PodGroup it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum GroupApi {
    SchedulerPlugins,
    Volcano,
}

/// A gang's terms.
#[derive(Clone, Debug, PartialEq)]
pub struct PodGroup {
    /// How many pods must start together.
    pub size: u32,
    /// How long it may stay partial, if it says.
    pub timeout: Option<Span>,
    pub(super) queue: Option<String>,
    /// Operators make a Volcano group's pods only once its scheduler has admitted it.
    pub awaits_admission: bool,
}

impl PodGroup {
    pub(super) fn new(api: GroupApi, WrittenGroup { spec, status, .. }: WrittenGroup) -> Self {
        Self {
            size: spec.min_member.max(1),
            timeout: spec.schedule_timeout_seconds.map(Span::from_seconds),
            // Volcano writes `default` into a group that names no queue.
            queue: spec.queue.filter(|queue| !["", "default"].contains(&queue.as_str())),
            awaits_admission: api == GroupApi::Volcano
                && matches!(status.phase.as_str(), "" | "Pending"),
        }
    }

    pub(super) fn of_size(size: u32) -> Self {
        Self { size, timeout: None, queue: None, awaits_admission: false }
    }
}

impl GangRef {
    /// The error is the subject of "is not modelled".
    pub(super) fn read(pod: &Metadata, namespace: &str) -> Result<Option<Self>, String> {
        let annotations = &pod.annotations;
        let by_label = GROUP_LABELS.iter().find_map(|label| pod.labels.get(*label));
        let of_volcano =
            annotations.volcano_group.as_ref().or(annotations.volcano_own_group.as_ref());
        let (name, size) = if let Some(name) = &annotations.gang {
            let size = annotations.gang_size.as_ref().and_then(|size| size.trim().parse().ok());
            let size = size
                .filter(|&size| size > 0)
                .ok_or("billet/gang, without a billet/gang-size of 1 or more,")?;
            (name, GangSize::Given(size))
        } else if annotations.gang_size.is_some() {
            return Err("billet/gang-size, without billet/gang,".to_owned());
        } else if let Some(name) = by_label {
            (name, GangSize::InPodGroup(GroupApi::SchedulerPlugins))
        } else if let Some(name) = of_volcano {
            (name, GangSize::InPodGroup(GroupApi::Volcano))
        } else {
            return Ok(None);
        };
        let full_name = format!("{namespace}/{name}");
        check_name("its name", name)
            .and(check_name("its name", &full_name))
            .map_err(|cause| format!("a gang, where {cause},"))?;
        Ok(Some(Self { name: full_name, size }))
    }
}

impl Needs {
    /// Makes `spec` one of the pods that start together.
    pub fn join_gang(&self, spec: &mut WorkloadSpec) {
        let Some(gang) = &self.gang else { return };
        spec.labels.insert(GANG.to_owned(), gang.name.clone());
        spec.gang = Some(gang.name.clone());
        spec.within.clone_from(&self.within);
    }

    /// For a pod that is placed alone. Its `within` draws it to the rest of its gang, or else to
    /// the other pods of its controller.
    pub fn stand_alone(&self, spec: &mut WorkloadSpec) {
        let mut selector = None;
        if let Some(gang) = &self.gang {
            spec.labels.insert(GANG.to_owned(), gang.name.clone());
            let label = (GANG.to_owned(), Requirement::Equals(gang.name.clone()));
            selector = Some(Selector([label].into()));
        }
        for level in &self.within {
            spec.affinity_to.push(AffinityTo {
                selector: selector.clone(),
                attribute: level.attribute.clone(),
                weight: if level.required { None } else { Some(PREFERRED_WEIGHT) },
            });
        }
    }
}
