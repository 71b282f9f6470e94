//! Decides where a pod should go, among the nodes that kube-scheduler offers.

use std::sync::Arc;
use std::time::Instant;

use billet_engine::answer::Answer;
use billet_engine::{Change, Fleet, Survey};
use billet_formats::kubernetes::SYSTEM;
use serde_json::Value;

use super::Live;
use super::promises::Promise;
use crate::app::App;
use crate::lock;
use crate::problem::Problem;
use crate::state::State;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Filter,
    Prioritize,
    Choose,
}

impl Live {
    pub fn weigh(
        &self,
        app: &App,
        pod: Value,
        offered: &[&str],
        verb: Verb,
    ) -> Result<Survey, Problem> {
        let pod =
            self.settings.dialect.pod(pod).and_then(|it| it.ok_or("it has finished".to_owned()));
        let pod =
            pod.map_err(|cause| Problem::bad_request(format!("cannot read the pod: {cause}")))?;
        let (spec, mut promises) = (Arc::new(pod.spec), lock(&self.promises));
        let (state, now, started) = (app.published.current(), crate::now(), Instant::now());
        let serving = app.serving(&state, None, [&*spec].into_iter())?;
        promises.withdraw(&spec.name);

        let mut seen = state.fleet.clone();
        match seen.workload_spec(&spec.name).map(|it| it.source.as_deref()) {
            // The last pod of its name, whose end has not been heard of yet.
            Some(Some(SYSTEM)) => seen.apply(Change::RemoveWorkload(spec.name.clone()), now)?,
            Some(_) => return Err(Problem::conflict("a workload that is no pod has this name")),
            None => {}
        }
        let survey = |fleet: &Fleet| {
            let mut fleet = fleet.clone();
            fleet.apply(Change::PutWorkload(spec.clone()), now)?;
            serving.placer(&mut fleet, now).survey(&spec.name, offered)
        };
        let mut fleet = seen.clone();
        let has_promises = promises.count(&mut fleet);
        let mut found = survey(&fleet)?;
        // Where kube-scheduler has the last word a promise is a guess, which must not leave a pod pending.
        if found.totals.is_empty() && has_promises && verb != Verb::Choose {
            (found, fleet) = (survey(&seen)?, seen);
        }
        if let Some(failed) = found.answer.unplaced.iter().find(|it| it.failed_by.is_some()) {
            return Err(Problem::unavailable(failed.reason.to_string()));
        }

        if let Some(placement) = found.answer.placements.first() {
            let totals = found.totals.iter().filter(|_| verb != Verb::Choose);
            promises.add(Promise {
                uid: pod.uid,
                spec: Arc::new(billet_formats::mirrored((*spec).clone(), SYSTEM)),
                totals: totals.map(|&(place, total)| (offered[place].to_owned(), total)).collect(),
                running: serving
                    .running(&placement.policy.as_ref().unwrap_or(&found.answer.policy).name)
                    .clone(),
                placement: placement.clone(),
                at: now,
                made: started,
            });
        }
        drop(promises);
        // A shadow weighs every node, so it is compared only where the live policy could too.
        if verb == Verb::Prioritize || found.is_narrowed {
            app.policies.remember(&serving, &[spec]);
        } else {
            let (state, answer) =
                (State { fleet, ..State::clone(&state) }, Arc::<Answer>::new(found.answer.clone()));
            app.observe(&state, &serving, &[spec], &answer, now, started.elapsed());
        }
        Ok(found)
    }
}
