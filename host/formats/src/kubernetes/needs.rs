//! What a pod asks of other objects, and why it may have to wait for them.

use billet_engine::limits;
use billet_engine::spec::{Within, WorkloadSpec};
use billet_engine::wording::clipped;

use super::comma_list;
use super::groups::GangRef;
use super::namespaces::{NamespaceChoice, RuleAt};
use super::objects::{self, Metadata};
use super::selectors::grouping;
use super::storage::ClaimUse;

/// The part of a pod that means something only beside other objects.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Needs {
    pub(super) namespace: String,
    pub(super) claims: Vec<ClaimUse>,
    pub(super) namespace_choices: Vec<(RuleAt, NamespaceChoice)>,
    pub(super) queue: Option<String>,
    pub gang: Option<GangRef>,
    /// From outer to inner.
    pub(super) within: Vec<Within>,
}

/// Why a pod may not be placed yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub kind: HoldKind,
    pub message: String,
}

/// What a held pod waits for. More nodes would help with none of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldKind {
    Gate,
    Volume,
    Gang,
    /// It has something that Billet does not model.
    NotModelled,
    /// Its queue or its policy will not have it.
    NotAdmitted,
    /// The scheduler is not ready, or could not bind it.
    Scheduler,
}

impl Hold {
    /// The message is made fit for a workload's `hold`, since it may quote a user's text.
    pub fn new(kind: HoldKind, message: &str) -> Self {
        let message = message.replace(char::is_control, " ");
        Self { kind, message: clipped(&message, limits::NAME_BYTES - '…'.len_utf8()) }
    }
}

impl Needs {
    /// Reads the annotations and volumes. An annotation that makes no sense is added to `gaps`.
    pub(super) fn read(
        pod: &objects::Pod,
        namespace: &str,
        pod_name: Option<&str>,
        gaps: &mut Vec<String>,
    ) -> Result<Self, String> {
        let Metadata { annotations, uid, .. } = &pod.metadata;
        let gang = GangRef::read(&pod.metadata, namespace).unwrap_or_else(|gap| {
            gaps.push(gap);
            None
        });
        let within =
            levels(&annotations.within, &annotations.prefer_within).unwrap_or_else(|cause| {
                gaps.push(format!("billet/within or billet/prefer-within, where {cause},"));
                Vec::new()
            });
        let mut claims = Vec::new();
        for volume in &pod.spec.volumes {
            claims.extend(ClaimUse::of_volume(volume, namespace, pod_name, uid)?);
        }
        Ok(Self {
            namespace: namespace.to_owned(),
            claims,
            namespace_choices: Vec::new(),
            queue: annotations.queue.clone().or(annotations.volcano_queue.clone()),
            gang,
            within,
        })
    }

    /// The claims that it mounts, as `namespace/name`.
    pub fn claim_names(&self) -> impl Iterator<Item = &str> {
        self.claims.iter().filter_map(|claim| claim.name.as_deref())
    }

    /// Whether a change to any namespace's labels may change its rules.
    pub fn selects_namespaces(&self) -> bool {
        !self.namespace_choices.is_empty()
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// What only a scheduler that binds pods by itself can honour, each as the subject of "is not
    /// modelled".
    pub fn grouping_gaps(&self) -> Vec<String> {
        let asked = [
            (self.queue.is_some(), "its queue"),
            (self.gang.is_some(), "its gang"),
            (!self.within.is_empty(), "billet/within"),
        ];
        let asked = asked.into_iter().filter(|(is_asked, _)| *is_asked);
        asked.map(|(_, what)| format!("{what}, behind kube-scheduler,")).collect()
    }
}

/// The required levels come first, and so are the outer ones.
fn levels(required: &str, preferred: &str) -> Result<Vec<Within>, String> {
    let mut within = Vec::new();
    for (list, required) in [(required, true), (preferred, false)] {
        for label in comma_list(list) {
            within.push(Within { attribute: grouping(&label)?, required });
        }
    }
    if within.is_empty() {
        return Ok(within);
    }
    let probe = WorkloadSpec { name: "probe".to_owned(), within, ..WorkloadSpec::default() };
    probe.check().map(|()| probe.within)
}
