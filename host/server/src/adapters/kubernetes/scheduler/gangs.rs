//! Decides which pods of a gang start together, and releases a gang that stays partial.
//!
//! The engine places all of a gang or none. So just as many pending pods as the gang still lacks
//! join it, as its core. Any others wait until the core runs, and are then placed one by one.

use std::time::{Duration, Instant};

use billet_formats::kubernetes::{Ending, Hold, HoldKind, PodGroup, Sighting};
use billet_kubernetes::Term;

use super::Scheduler;
use super::entries::Draft;
use crate::adapters::kubernetes::roster::Roster;
use crate::state::State;

/// How long a gang may run with too few pods, unless its PodGroup says otherwise.
const PARTIAL_FOR: Duration = Duration::from_secs(60);

/// Holds the pending pods that have no hold yet.
fn hold_all<'a>(drafts: impl IntoIterator<Item = &'a mut Draft>, message: &str) {
    for draft in drafts {
        draft.pod.needs.stand_alone(&mut draft.spec);
        draft.hold.get_or_insert_with(|| Hold::new(HoldKind::Gang, message));
    }
}

/// How many of the gang's pods have succeeded in this run of it. If none runs, only those of a
/// pending pod's own controller count, since the gang's name may have been used before.
fn succeeded(endings: &[&Ending], pending: &[&mut Draft], is_running: bool) -> usize {
    let is_of_this_run = |ending: &Ending| {
        let mut classes = pending.iter().map(|draft| &draft.spec.class);
        is_running || (ending.class.is_some() && classes.any(|class| *class == ending.class))
    };
    endings.iter().filter(|ending| ending.success && is_of_this_run(ending)).count()
}

impl Scheduler {
    /// Gives each of a gang's pods its part: in the gang, alone, or on hold.
    pub(super) fn arrange_gang(&mut self, gang: &str, drafts: &mut [Draft], roster: &Roster) {
        let groups =
            drafts.iter().map(|draft| roster.surroundings.group(draft.pod.needs.gang.as_ref()?));
        // Pods that disagree on the size get the largest.
        let group: Option<PodGroup> = groups.flatten().max_by_key(|group| group.size);
        let has_one_queue = drafts.iter().all(|draft| draft.spec.queue() == drafts[0].spec.queue());
        let mut running = 0;
        let mut pending = Vec::new();
        for draft in drafts.iter_mut() {
            if draft.pod.node.is_none() {
                pending.push(draft);
            } else if !draft.spec.terminating && has_one_queue {
                draft.pod.needs.join_gang(&mut draft.spec);
                running += 1;
            }
        }
        let Some(group) = group.filter(|_| has_one_queue) else {
            self.partial_gangs.remove(gang);
            let message = if has_one_queue {
                format!("its PodGroup {gang} does not exist")
            } else {
                format!("the pods of its gang {gang} are in different queues")
            };
            return hold_all(pending, &message);
        };

        let endings = roster.members_of(gang).filter_map(|member| match member {
            Sighting::Ended(ending) => Some(ending),
            Sighting::Live(_) => None,
        });
        let endings: Vec<&Ending> = endings.collect();
        let size = group.size as usize;
        let lacking = size.saturating_sub(running + succeeded(&endings, &pending, running > 0));
        // Without a pending or a failed pod, it may just be finishing.
        let is_broken = !pending.is_empty() || endings.iter().any(|ending| !ending.success);
        if running > 0 && lacking > 0 && is_broken {
            let patience = group.timeout.map_or(PARTIAL_FOR, |timeout| timeout.duration());
            self.partial_gangs.entry(gang.to_owned()).or_insert(Instant::now() + patience);
        } else {
            self.partial_gangs.remove(gang);
        }
        self.choose_core(gang, pending, size, lacking);
    }

    fn choose_core(&self, gang: &str, mut pending: Vec<&mut Draft>, size: usize, lacking: usize) {
        if lacking == 0 {
            for draft in pending {
                draft.pod.needs.stand_alone(&mut draft.spec);
            }
            return;
        }
        let ready = pending.iter().filter(|draft| draft.hold.is_none()).count();
        if ready < lacking {
            let count = size - lacking + ready;
            let message = format!("its gang {gang} has {count} of its {size} pods ready to start");
            return hold_all(pending, &message);
        }
        pending.sort_by_key(|draft| {
            (draft.hold.is_some(), !self.starts.has(&draft.pod), draft.pod.created_at)
        });
        let others = pending.split_off(lacking);
        for draft in pending {
            draft.pod.needs.join_gang(&mut draft.spec);
        }
        hold_all(others, &format!("the first {size} pods of its gang {gang} start before it"));
    }

    /// Evicts what runs of each gang that has been partial for too long, and cannot be completed.
    pub(super) fn release_partial_gangs(&mut self, roster: &Roster, state: &State, term: Term) {
        let now = Instant::now();
        let overdue = self.partial_gangs.iter().filter(|(_, at)| **at <= now && !state.paused);
        for gang in overdue.map(|(gang, _)| gang.clone()).collect::<Vec<_>>() {
            let members = roster.members_of(&gang).filter_map(|member| member.live());
            let members: Vec<_> = members.filter(|pod| self.is_managed(pod)).collect();
            if members.iter().any(|pod| self.starts.has(pod)) {
                continue;
            }
            self.partial_gangs.remove(&gang);
            let reason = format!("its gang {gang} lacks pods, and could not be completed");
            for pod in members {
                if let Some(node) = &pod.node {
                    self.release(pod, node, &reason, term);
                }
            }
        }
    }
}
