//! Times that are given as past, but lie in the future.
//!
//! Timers count from these times, so one from a wrong clock would stop a timer for good: a down
//! node would keep its replicas, and a move would never time out. Each counts as the present.

use std::sync::Arc;

use super::Fleet;
use crate::base::Timestamp;
use crate::base::wording::counted;
use crate::model::change::Change;
use crate::model::spec::FleetSpec;

/// Clocks that are kept in step differ by less than this, which is worth no warning.
const SKEW_MS: i64 = 60_000;

fn clamp(time: &mut Option<Timestamp>, now: Timestamp) {
    if *time > Some(now) {
        *time = Some(now);
    }
}

impl Change {
    /// Puts `now` in place of each later time. The times of a node's metrics are clamped when its
    /// samples are built.
    pub(super) fn clamp_times(&mut self, now: Timestamp) {
        match self {
            Self::PutNode(node) => clamp(&mut node.status_since, now),
            Self::PutWorkload(spec) if spec.submitted_at.max(spec.waiting_since) > Some(now) => {
                let spec = Arc::make_mut(spec);
                clamp(&mut spec.submitted_at, now);
                clamp(&mut spec.waiting_since, now);
            }
            Self::PutQueue(queue) => {
                if let Some(recent) = &mut queue.recent_use {
                    recent.at = recent.at.min(now);
                }
            }
            Self::PutExperience(experience) => experience.at = experience.at.min(now),
            Self::Allocate(allocation) => {
                clamp(&mut allocation.placed_at, now);
                if let Some(moved) = &mut allocation.moved {
                    moved.at = moved.at.min(now);
                }
            }
            _ => {}
        }
    }
}

impl Fleet {
    /// The nodes whose `status_since` is later than `time`.
    pub fn nodes_with_status_after(&self, time: Timestamp) -> impl Iterator<Item = &str> {
        let later = self.nodes().filter(move |node| node.spec.status_since > Some(time));
        later.map(|node| node.spec.name.as_str())
    }
}

impl FleetSpec {
    /// A warning about the times that loading it will clamp.
    pub fn future_times(&self, now: Timestamp) -> Option<String> {
        let mut first = None;
        let mut count = 0;
        let mut check = |field: &str, name: &str, time: Option<Timestamp>| {
            if let Some(time) = time
                && time.since(now).ms() > SKEW_MS
            {
                first.get_or_insert_with(|| format!("{field} of {name:?} is {time}"));
                count += 1;
            }
        };
        for node in &self.nodes {
            check("status_since", &node.name, node.status_since);
            let sampled = node.metrics.keys().filter_map(|metric| node.sampled_at(metric));
            check("metrics_at", &node.name, sampled.max());
        }
        for workload in &self.workloads {
            check("submitted_at", &workload.name, workload.submitted_at);
            check("waiting_since", &workload.name, workload.waiting_since);
        }
        for allocation in &self.allocations {
            check("placed_at", &allocation.workload, allocation.placed_at);
            check(
                "moved.at",
                &allocation.workload,
                allocation.moved.as_ref().map(|moved| moved.at),
            );
        }
        for experience in &self.experience {
            check("experience.at", &experience.node, Some(experience.at));
        }
        let others = match count {
            0 | 1 => String::new(),
            _ => format!(", like {}", counted(count - 1, "other time")),
        };
        Some(format!("{}, which is in the future and counts as now{others}", first?))
    }
}
