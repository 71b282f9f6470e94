//! Writes a fleet in the shape of a `FleetSpec`, and reads it back, one entry at a time. Going through
//! a whole one would take more memory than the fleet itself.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Fleet, Node, Workload};
use crate::model::change::{Change, ChangeError};

/// Writes as a list what its function yields.
struct Each<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Each<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Each section comes after those that it refers to.
impl Serialize for Fleet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("nodes", &Each(|| self.nodes_by_name().map(Node::to_spec)))?;
        map.serialize_entry("links", &Each(|| self.links()))?;
        map.serialize_entry("profiles", &Each(|| self.profiles.values()))?;
        map.serialize_entry("experience", &self.experience_specs())?;
        if self.has_queues() {
            map.serialize_entry("queues", &self.queue_records())?;
        }
        map.serialize_entry("workloads", &Each(|| self.workloads.all().map(Workload::to_spec)))?;
        let allocations = || self.workload_specs().flat_map(|spec| self.allocations(&spec.name));
        map.serialize_entry("allocations", &Each(allocations))?;
        map.end()
    }
}

/// Takes each change as it is read.
type Apply<'a> = &'a mut dyn FnMut(Change) -> Result<(), ChangeError>;

/// Reads what a fleet wrote of itself, as the changes that build it again.
pub(crate) fn read_saved<'de, D: Deserializer<'de>>(
    deserializer: D,
    apply: Apply,
) -> Result<(), D::Error> {
    deserializer.deserialize_map(Sections { apply })
}

/// Reads the map of sections.
struct Sections<'a> {
    apply: Apply<'a>,
}

impl<'de> Visitor<'de> for Sections<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a fleet")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(section) = map.next_key::<String>()? {
            let apply = &mut *self.apply;
            match section.as_str() {
                "nodes" => map.next_value_seed(Entries { apply, change: Change::PutNode }),
                "links" => map.next_value_seed(Entries { apply, change: Change::PutLink }),
                "profiles" => map.next_value_seed(Entries { apply, change: Change::PutProfile }),
                "experience" => {
                    map.next_value_seed(Entries { apply, change: Change::PutExperience })
                }
                "queues" => map.next_value_seed(Entries { apply, change: Change::PutQueue }),
                "workloads" => {
                    let change = |spec| Change::PutWorkload(Arc::new(spec));
                    map.next_value_seed(Entries { apply, change })
                }
                "allocations" => map.next_value_seed(Entries { apply, change: Change::Allocate }),
                other => Err(A::Error::custom(format!("unknown section {other:?}"))),
            }?;
        }
        Ok(())
    }
}

/// Reads one section's list.
struct Entries<'a, T> {
    apply: Apply<'a>,
    /// Makes the change that adds one entry.
    change: fn(T) -> Change,
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Entries<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Entries<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<(), A::Error> {
        while let Some(entry) = list.next_element()? {
            (self.apply)((self.change)(entry)).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
