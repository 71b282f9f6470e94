//! Slips in manifests that were written by hand.
//!
//! These are the unknown fields that look like a known one, misspelt or out of its place.

use billet_engine::wording::nearest;

use crate::error::Problem;
use crate::tree::Node;

const OF_A_POD: [&str; 7] = [
    "containers",
    "initContainers",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "priorityClassName",
];
const OF_RESOURCES: [&str; 3] = ["requests", "limits", "claims"];

/// `known` may stand in `object`. Each of `elsewhere` belongs where its second part says.
fn look(
    object: &Node,
    known: &[&str],
    elsewhere: &[(&[&str], &str)],
    found: &mut Vec<(String, Problem)>,
) {
    for entry in object.entries().iter().filter(|it| !known.contains(&&*it.key)) {
        let key = &*entry.key;
        let advice = match elsewhere.iter().find(|it| it.0.contains(&key)) {
            Some((_, place)) => Some(format!("it belongs under {place}")),
            None => nearest(key, known.iter().copied()).map(|it| format!("did you mean {it:?}?")),
        };
        if let Some(advice) = advice {
            let problem = Problem::at(entry.line, format!("{key:?} is passed over; {advice}"));
            found.push((key.to_owned(), problem));
        }
    }
}

/// Of a pod, or a controller of pods: each field's name, and a warning about it.
pub(super) fn warnings(object: &Node) -> Vec<(String, Problem)> {
    let (mut found, astray) = (Vec::new(), (&OF_A_POD[..], "the pod's spec"));
    let template = object.get("spec").and_then(|it| it.get("template"));
    let outside = [Some(object), template, template.and(object.get("spec"))];
    outside.into_iter().flatten().for_each(|it| look(it, &[], &[astray], &mut found));

    let Some(pod) = template.unwrap_or(object).get("spec") else { return found };
    // Real fields that are close enough to the others to pass for slips.
    look(pod, &[&OF_A_POD[..], &["priority", "ephemeralContainers"]].concat(), &[], &mut found);
    for container in pod.items("containers").iter().chain(pod.items("initContainers")) {
        look(container, &["resources"], &[astray, (&OF_RESOURCES, "resources")], &mut found);
        let amounts = (&["cpu", "memory"][..], "requests or limits");
        container
            .get("resources")
            .into_iter()
            .for_each(|it| look(it, &OF_RESOURCES, &[amounts], &mut found));
    }
    found
}
