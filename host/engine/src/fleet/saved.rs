//! Writes a fleet in the shape of a `FleetSpec`, and reads it back, one entry at a time. Going through
//! a whole one would take more memory than the fleet itself.

use std::fmt;
use std::sync::Arc;

use serde::de::{DeserializeSeed, Error, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Change, Fleet, Node, Workload};
use crate::base::Timestamp;

struct Each<F>(F);

impl<F: Fn() -> I, I: Iterator<Item: Serialize>> Serialize for Each<F> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0())
    }
}

/// Each section comes after those that it refers to.
impl Serialize for Fleet {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(6))?;
        map.serialize_entry("nodes", &Each(|| self.nodes_by_name().map(Node::to_spec)))?;
        map.serialize_entry("links", &Each(|| self.links()))?;
        map.serialize_entry("profiles", &Each(|| self.profiles.values()))?;
        map.serialize_entry("experience", &self.experience_specs())?;
        map.serialize_entry("workloads", &Each(|| self.workloads.all().map(Workload::to_spec)))?;
        let allocations = || self.workload_specs().flat_map(|it| self.allocations(&it.name));
        map.serialize_entry("allocations", &Each(allocations))?;
        map.end()
    }
}

impl Fleet {
    /// Reads what a fleet wrote of itself. Metrics without a time date from `now`.
    pub fn read_saved<'de, D: Deserializer<'de>>(
        deserializer: D,
        now: Timestamp,
    ) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Sections(now))
    }
}

struct Sections(Timestamp);

impl<'de> Visitor<'de> for Sections {
    type Value = Fleet;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a fleet")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Fleet, A::Error> {
        let (mut whole, now) = (Fleet::for_loading(), self.0);
        while let Some(section) = map.next_key::<String>()? {
            let fleet = &mut whole;
            match section.as_str() {
                "nodes" => map.next_value_seed(Entries(fleet, now, Change::PutNode)),
                "links" => map.next_value_seed(Entries(fleet, now, Change::PutLink)),
                "profiles" => map.next_value_seed(Entries(fleet, now, Change::PutProfile)),
                "experience" => map.next_value_seed(Entries(fleet, now, Change::PutExperience)),
                "workloads" => {
                    map.next_value_seed(Entries(fleet, now, |it| Change::PutWorkload(Arc::new(it))))
                }
                "allocations" => map.next_value_seed(Entries(fleet, now, Change::Allocate)),
                other => Err(A::Error::custom(format!("unknown section {other:?}"))),
            }?;
        }
        Ok(whole)
    }
}

struct Entries<'a, T>(&'a mut Fleet, Timestamp, fn(T) -> Change);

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
        let Self(fleet, now, change) = self;
        while let Some(entry) = list.next_element()? {
            fleet.apply(change(entry), now).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}
