//! The writer's thread, while another server is the writer.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use billet_store::postgres::{News, Position};
use billet_store::{Entry, Error};

use super::Sharing;
use crate::app::App;
use crate::problem::Problem;
use crate::state::{Event, State};
use crate::writer;

/// The log is looked at this often even with no notification, which is also how a lapsed lease is found.
const POLL: Duration = Duration::from_millis(250);

fn apply(app: &App, entries: &[Entry]) -> Result<(), Problem> {
    let (mut state, mut declared, mut has_new_policy) = (app.published.begin(), Vec::new(), false);
    for entry in entries {
        for event in state.replay(entry)?.changes {
            match event {
                Event::Fleet(billet_engine::Change::PutNode(node)) => declared.push(node.name),
                Event::ActivatePolicy { .. } | Event::SetShadow { .. } => has_new_policy = true,
                _ => {}
            }
        }
    }
    // Until then the old state serves, so that a revision means the same on every server.
    if has_new_policy {
        app.start_stored_policies(&mut state)?;
    }
    app.published.publish(state, &declared);
    let bytes = entries.iter().map(|entry| entry.body.len() as u64).sum();
    app.writer.unsnapshotted_bytes.fetch_add(bytes, Ordering::Relaxed);
    Ok(())
}

fn reload(app: &App) -> Result<Position, Problem> {
    let (mut state, _) = State::load(&*app.store)?;
    app.start_stored_policies(&mut state)?;
    let position = Position::at(state.revision);
    app.published.forget_telemetry();
    app.published.publish(state, &[]);
    app.restore_telemetry().map(|()| position)
}

impl Sharing {
    /// Follows and writes by turns, until shutdown.
    pub fn follow_or_write(&self, app: &App) {
        let (mut position, mut trouble) = (Position::at(app.published.current().revision), None);
        while !app.is_stopping() {
            match self.step(app, &mut position) {
                Ok(is_vacant) => {
                    trouble = None;
                    if is_vacant
                        && !app.is_stopping()
                        && self.store.claim(&mut position).unwrap_or(false)
                    {
                        self.write(app, &mut position);
                    }
                }
                Err(problem) => {
                    if self.outage().is_none() && trouble.as_ref() != Some(&problem.detail) {
                        tracing::warn!(%problem, "cannot follow the log");
                    }
                    trouble = Some(problem.detail);
                    std::thread::sleep(POLL);
                }
            }
            app.writer.note_role();
            self.store.wait(POLL);
        }
    }

    fn write(&self, app: &App, position: &mut Position) {
        tracing::info!(revision = position.revision, "became the writer");
        app.heartbeats.start_over();
        self.check_in_now();
        writer::run(app);
        position.revision = app.published.current().revision;
        if !app.is_stopping() {
            tracing::warn!(revision = position.revision, "no longer the writer");
        }
    }

    /// Catches up. Returns whether the lease is there for the taking.
    fn step(&self, app: &App, position: &mut Position) -> Result<bool, Problem> {
        while !app.is_stopping() {
            let asked = Instant::now();
            let News { entries, is_all, telemetry, term, is_vacant, position: next } =
                match self.store.follow(position) {
                    Err(error @ (Error::Compacted { .. } | Error::Rewound(_))) => {
                        tracing::warn!(%error, "loading the store anew");
                        *position = reload(app)?;
                        continue;
                    }
                    news => news?,
                };
            if !entries.is_empty() {
                apply(app, &entries)?;
            }
            *position = next;
            telemetry.iter().for_each(|body| app.take_in_telemetry(body));
            if is_all {
                self.note_current(asked);
                if !is_vacant && self.view.borrow().writer.as_ref().is_none_or(|it| it.term != term)
                {
                    self.check_in_now();
                }
                return Ok(is_vacant);
            }
        }
        Ok(false)
    }
}
