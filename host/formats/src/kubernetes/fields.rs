//! Finds the fields of an object that bear on placement, or might, and are not read.

use serde_json::Value;

use super::shapes::Shape;
use crate::tree;

/// Labels by which other schedulers make gangs and queues, and which are not read.
const GROUPING_KEYS: [&str; 2] = ["kueue.x-k8s.io/pod-group-name", "kueue.x-k8s.io/queue-name"];

/// The annotations under `billet/` that a pod may have. Billet itself writes `reason`.
const OWN_ANNOTATIONS: [&str; 8] =
    ["duration", "gang", "gang-size", "policy", "prefer-within", "queue", "reason", "within"];

/// An object as it was written: in a file, or by the API server.
pub(super) trait Written: Sized {
    /// Of a mapping, leaving out those that are null or empty.
    fn fields(&self) -> impl Iterator<Item = (&str, &Self)>;
    fn list(&self) -> Option<&[Self]>;

    fn field(&self, name: &str) -> Option<&Self> {
        self.fields().find(|(key, _)| *key == name).map(|(_, value)| value)
    }
}

impl Written for Value {
    fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        let all = self.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value));
        all.filter(|(_, value)| !value.is_null() && !value.list().is_some_and(<[_]>::is_empty))
    }

    fn list(&self) -> Option<&[Self]> {
        self.as_array().map(Vec::as_slice)
    }
}

impl Written for tree::Node<'_> {
    fn fields(&self) -> impl Iterator<Item = (&str, &Self)> {
        let all = self.entries().iter().map(|entry| (&*entry.key, &entry.node));
        all.filter(|(_, value)| !value.is_null() && !value.list().is_some_and(<[_]>::is_empty))
    }

    fn list(&self) -> Option<&[Self]> {
        self.as_list()
    }
}

/// A field that is left out.
#[derive(Clone)]
pub(super) enum Omission {
    /// A field, label or annotation that is known to bear on placement.
    Unmodelled(String),
    /// One that no version of Kubernetes had when Billet was built, and the field that holds it.
    Unknown { name: String, within: String },
}

impl Omission {
    /// As the subject of "is not modelled".
    pub fn into_gap(self) -> String {
        match self {
            Self::Unmodelled(name) => name,
            Self::Unknown { name, within } => {
                format!(
                    "the unknown field {:?} in {within}",
                    billet_engine::wording::clipped(&name, 80)
                )
            }
        }
    }
}

pub(super) fn omissions(object: &impl Written, shape: &Shape) -> Vec<Omission> {
    let mut found = Vec::new();
    look(object, shape, "the object", &mut found);
    found
}

fn look(object: &impl Written, shape: &Shape, within: &str, found: &mut Vec<Omission>) {
    for (name, value) in object.fields() {
        if name == "metadata" {
            look_at_metadata(value, found);
        } else if let Some((_, nested)) = shape.nested.iter().find(|(key, _)| *key == name) {
            for item in value.list().unwrap_or(std::slice::from_ref(value)) {
                look(item, nested, name, found);
            }
        } else if shape.unmodelled.contains(&name) {
            found.push(Omission::Unmodelled(name.to_owned()));
        } else if !shape.known.contains(&name) {
            found.push(Omission::Unknown { name: name.to_owned(), within: within.to_owned() });
        }
    }
}

fn look_at_metadata(metadata: &impl Written, found: &mut Vec<Omission>) {
    for (section, noun) in [("labels", "label"), ("annotations", "annotation")] {
        for (key, _) in metadata.field(section).into_iter().flat_map(Written::fields) {
            let own = key.strip_prefix("billet/").filter(|_| noun == "annotation");
            let is_unknown = own.is_some_and(|own| !OWN_ANNOTATIONS.contains(&own));
            if is_unknown || GROUPING_KEYS.contains(&key) {
                found.push(Omission::Unmodelled(format!("the {noun} {key}")));
            }
        }
    }
}
