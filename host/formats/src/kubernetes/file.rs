//! Reads the objects in one document of a file.

use std::collections::HashMap;

use billet_engine::Section;
use billet_engine::wording::suggestion;
use serde::de::DeserializeOwned;

use super::excess::Excess;
use super::fields::{Omission, omissions};
use super::shapes::{self, Shape};
use super::surroundings::{KINDS, Kind, Source};
use super::{Dialect, eviction, kinds, node, strays, workload};
use crate::error::Problem;
use crate::fleet::{DOUBTS, Part};
use crate::tree::Node;

const CONTROLLERS: [&str; 6] =
    ["Deployment", "StatefulSet", "DaemonSet", "Job", "ReplicaSet", "ReplicationController"];

pub(crate) fn is_object(root: &Node) -> bool {
    root.get("apiVersion").is_some()
        || (root.get("kind").is_some() && root.get("metadata").is_some())
}

/// If a kind that is not read looks mistyped, a hint at what was meant, which may be empty.
fn misspelling(kind: &str) -> Option<String> {
    let hint = suggestion(kind, CONTROLLERS.into_iter().chain(["Node", "Pod", "List"]));
    let is_identifier = kind.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if hint.is_empty() && is_identifier {
        return None;
    }
    Some(hint)
}

impl Source for &Node<'_> {
    fn typed<T: DeserializeOwned>(self) -> Result<T, String> {
        self.read_foreign().map_err(|problem| problem.cause)
    }
}

/// The kind of a related object that a file can do something with. Budgets bear only on a server's
/// own preemptions.
fn related_kind(kind: &str, group: Option<&str>) -> Option<Kind> {
    let mut known = KINDS.iter().filter(|known| known.kind != Kind::Budget);
    let is_its_group = |own: &str| group.is_none_or(|group| group == own);
    known.find(|known| known.singular == kind && is_its_group(known.group)).map(|known| known.kind)
}

impl Dialect {
    pub(crate) fn read(&self, objects: &[Node], part: &mut Part) -> Result<(), Problem> {
        let mut reader = Reader { dialect: self, part, left_out: HashMap::new() };
        for object in objects {
            reader.read(object, "")?;
        }
        Ok(())
    }
}

struct Reader<'a> {
    dialect: &'a Dialect,
    part: &'a mut Part,
    /// How many objects of each kind have drawn a warning.
    left_out: HashMap<String, usize>,
}

impl Reader<'_> {
    /// `listed` is the kind that an enclosing list gives its items.
    fn read(&mut self, object: &Node, listed: &str) -> Result<(), Problem> {
        let kind = object.text("kind").unwrap_or(listed);
        if let Some(of) = kind.strip_suffix("List") {
            for item in object.items("items") {
                self.read(item, of)?;
            }
            return Ok(());
        }
        let name =
            object.get("metadata").and_then(|metadata| metadata.text("name")).unwrap_or_default();
        let about = |cause: String| Problem::at(object.line, format!("{kind} {name:?}: {cause}"));
        // Custom resources reuse these names: Volcano has a Job, and Longhorn a Node.
        let api = object.text("apiVersion").and_then(|api| api.split_once('/'));
        let group = api.map(|(group, _version)| group);
        let is_built_in = matches!(group, None | Some("apps" | "batch" | "extensions"));
        if let Some(related) = related_kind(kind, group) {
            let read = related.read_from(object).map_err(about)?;
            let namespace = object.get("metadata").and_then(|metadata| metadata.text("namespace"));
            let name = if related.is_namespaced() {
                format!("{}/{name}", namespace.unwrap_or("default"))
            } else {
                name.to_owned()
            };
            self.part.kubernetes.related.push((related, name, read));
            // A namespace may also have annotations that are not modelled.
            if related != Kind::Namespace {
                return Ok(());
            }
        }
        match kind {
            "" => return Err(Problem::at(object.line, "this object has no kind")),
            "Node" if is_built_in => {
                let node = node::convert(object.read_foreign()?, self.dialect).map_err(about)?;
                let gaps = omissions(object, &shapes::NODE).into_iter().map(Omission::into_gap);
                self.part.kubernetes.gaps.extend(gaps.map(|gap| (gap, node.name.clone())));
                self.part.spec.nodes.push(node);
                self.part.lines.push((Section::Nodes, object.line));
            }
            "Pod" if is_built_in => {
                let pod = workload::pod(&object.read_foreign()?, self.dialect, Excess::Refuse);
                self.add_pod(object, pod.map_err(about)?);
            }
            _ if is_built_in && CONTROLLERS.contains(&kind) => {
                let read = workload::controller(kind, object.read_foreign()?, self.dialect);
                if let Some(mut controller) = read.map_err(about)? {
                    let omissions = self.omissions(object, &shapes::CONTROLLER);
                    controller.template.gaps.extend(omissions.into_iter().map(Omission::into_gap));
                    self.part.kubernetes.controllers.push((object.line, controller));
                }
            }
            "PriorityClass" => self.part.kubernetes.classes.push(object.read_foreign()?),
            _ => {
                let misspelling = if is_built_in { misspelling(kind) } else { None };
                if misspelling.is_some() || kinds::bears_on_placement(kind, object) {
                    let count = self.left_out.entry(kind.to_owned()).or_default();
                    *count += 1;
                    if *count <= DOUBTS {
                        let rest =
                            if *count == DOUBTS { ", as are any more of its kind" } else { "" };
                        let warning = match misspelling {
                            Some(hint) => {
                                format!("its kind is unknown, so it is left out{rest}{hint}")
                            }
                            None => format!("it is not modelled, and is left out{rest}"),
                        };
                        self.part.warnings.push(about(warning));
                    }
                }
            }
        }
        Ok(())
    }

    fn add_pod(&mut self, object: &Node, pod: Option<workload::Pod>) {
        let Some(mut pod) = pod else { return };
        let omissions = self.omissions(object, &shapes::POD);
        if pod.node.is_some() {
            let omitted = omissions.iter().cloned().map(Omission::into_gap);
            let own = pod.template.gaps.iter().cloned();
            let mut gaps = own.chain(pod.over_limits.clone()).chain(omitted);
            if let Some(gap) = gaps.find(|gap| workload::is_blocking(gap)) {
                eviction::forbid_moves_for_gap(&mut pod.template.spec, &gap);
            }
        }
        for gap in std::mem::take(&mut pod.over_limits) {
            self.part.kubernetes.gaps.push((gap, pod.template.spec.name.clone()));
        }
        for omission in omissions {
            // What chose a running pod's node no longer matters. What it may hold there does.
            let may_hold_room = match &omission {
                Omission::Unknown { .. } => true,
                Omission::Unmodelled(name) => name == "nodeAllocatableResourceClaimStatuses",
            };
            if pod.node.is_none() {
                pod.template.gaps.push(omission.into_gap());
            } else if may_hold_room {
                self.part
                    .kubernetes
                    .gaps
                    .push((omission.into_gap(), pod.template.spec.name.clone()));
            }
        }
        self.part.kubernetes.pods.push((object.line, pod));
    }

    /// Warns at once of the fields that look like slips, and returns the rest.
    fn omissions(&mut self, object: &Node, shape: &Shape) -> Vec<Omission> {
        let mut omissions = omissions(object, shape);
        for (slip, warning) in strays::warnings(object) {
            omissions.retain(
                |omission| !matches!(omission, Omission::Unknown { name, .. } if *name == slip),
            );
            self.part.warnings.push(warning);
        }
        omissions
    }
}
