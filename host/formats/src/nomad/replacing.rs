//! The fields that govern how a group's replicas are replaced and migrated.

use billet_engine::{Patience, Span};

use super::job::Builder;
use super::objects::Reschedule;

/// In nanoseconds, as Nomad writes durations.
const SECOND: i64 = 1_000_000_000;

impl Reschedule {
    /// Nomad's default for a type of job.
    fn usual(job_type: &str) -> Self {
        let (attempts, interval, delay, function, max_delay) = match job_type {
            "" | "service" => (0, 0, 30, "exponential", 3600),
            "batch" => (1, 24 * 3600, 5, "constant", 0),
            _ => (0, 0, 0, "", 0),
        };
        Self {
            attempts: Some(attempts),
            interval: Some(interval * SECOND),
            delay: Some(delay * SECOND),
            delay_function: Some(function.to_owned()),
            max_delay: Some(max_delay * SECOND),
            unlimited: Some(function == "exponential"),
        }
    }

    fn departs_from(&self, usual: &Self) -> bool {
        fn differs<T: PartialEq>(own: &Option<T>, usual: &Option<T>) -> bool {
            own.is_some() && own != usual
        }
        differs(&self.attempts, &usual.attempts)
            || differs(&self.interval, &usual.interval)
            || differs(&self.delay, &usual.delay)
            || differs(&self.delay_function, &usual.delay_function)
            || differs(&self.max_delay, &usual.max_delay)
            || differs(&self.unlimited, &usual.unlimited)
    }
}

impl Builder<'_, '_> {
    pub fn add_replacing(&mut self) {
        let job = self.job;
        let group = self.group;

        // A group's block overrides the job's field by field. Nomad migrates only services.
        let blocks = [&group.migrate, &job.migrate];
        if ["", "service"].contains(&job.r#type.as_str()) && blocks.into_iter().any(Option::is_some)
        {
            let limit = blocks.into_iter().flatten().find_map(|migrate| migrate.max_parallel);
            self.spec.disruption_limit = Some(limit.unwrap_or(1));
        }

        let disconnect = &group.disconnect;
        let stops_after = disconnect.stop_on_client_after.max(group.stop_after_client_disconnect);
        if disconnect.replace == Some(false) || group.prevent_reschedule_on_lost {
            self.spec.replace_after = Some(Patience::Never);
        } else if stops_after > 0 {
            // Nomad starts the replacement only once the old one must have stopped.
            self.spec.replace_after = Some(Patience::After(Span::from_ms(stops_after / 1_000_000)));
        }
        if disconnect.lost_after > 0 {
            self.gap("Disconnect.LostAfter, which lets a replica come back with its node,");
        }
        if group.max_client_disconnect > 0 {
            self.gap("MaxClientDisconnect, which lets a replica come back with its node,");
        }

        let usual = Reschedule::usual(&job.r#type);
        if group.reschedule_policy.departs_from(&usual) || job.reschedule.departs_from(&usual) {
            self.gap("ReschedulePolicy, which says when a failed replica is replaced,");
        }

        if group.update.canary.or(job.update.canary).is_some_and(|canaries| canaries > 0) {
            self.gap("Update.Canary, which adds replicas during an update,");
        }
        // A server writes 0 on the job where no group has an update block.
        let of_job = job.update.max_parallel.filter(|&most| most > 0);
        if group.update.max_parallel.or(of_job).is_some_and(|most| most != 1) {
            self.gap("Update.MaxParallel, which paces an update,");
        }

        if group.ephemeral_disk.sticky || group.ephemeral_disk.migrate {
            self.gap("EphemeralDisk.Sticky or Migrate, which draws a replacement to the old node,");
        }
    }
}
