//! Puts what the flags name into the store: policies, and the first fleet. Only the writer can.

use std::time::Duration;

use billet_engine::spec::FleetSpec;

use crate::app::App;
use crate::policies::{Activation, DEFAULT, PolicyFiles};
use crate::problem::Problem;
use crate::state::How;
use crate::writer::{self, Urgency};

const POLL: Duration = Duration::from_millis(400);

pub struct Configurer {
    policy: Option<String>,
    watch: bool,
    /// Once it has been applied.
    files: Option<PolicyFiles>,
    is_done: bool,
}

impl Configurer {
    pub fn new(policy: Option<String>, watch: bool) -> Self {
        Self { policy, watch, files: None, is_done: false }
    }

    /// Applies `--policy`, and makes sure that there is a `default`.
    pub fn apply(&mut self, app: &App) -> Result<(), Problem> {
        self.files = self.policy.clone().map(PolicyFiles::new);
        let refusals = self.files.as_mut().map(|files| files.sync(app, true)).unwrap_or_default();
        let state = app.published.current();
        if !state.policies.contains_key(DEFAULT) {
            // With no last good version to fall back on, serving some other policy would be a surprise.
            if let Some((_, problem)) = refusals.iter().find(|(name, _)| name == DEFAULT) {
                return Err(problem.clone());
            }
            let prepared = app.prepare(&state, billet_catalog::preset(DEFAULT)?.spec)?;
            Activation::new(DEFAULT, "billet", How::Configured).commit(app, prepared)?;
        }
        self.is_done = refusals.is_empty() || app.is_writer();
        Ok(())
    }

    /// So that a slip shows now, and not only at some later failover.
    pub fn look_ahead(&self) {
        for (policy, error) in
            self.policy.iter().flat_map(|it| PolicyFiles::new(it.clone()).unreadable())
        {
            tracing::warn!(policy, error, "will not be able to activate a policy file");
        }
    }

    /// A server that began as a follower applies its flags when it first becomes the writer.
    pub fn run(mut self, app: &App) {
        while !app.is_stopping() && (self.watch || !self.is_done) {
            std::thread::sleep(POLL);
            match &mut self.files {
                _ if !app.is_writer() => {}
                Some(files) if self.is_done => _ = files.sync(app, false),
                _ => {
                    if let Err(problem) = self.apply(app) {
                        tracing::error!(%problem, "cannot set up the default policy");
                    }
                }
            }
        }
    }
}

/// Files fill a new store only. At a restart they would undo what has been done since.
pub fn seed(app: &App, fleet: FleetSpec) -> Result<(), Problem> {
    let cause = match app.published.current().has_had_a_fleet {
        true => "the store is not new",
        false if !app.is_writer() => "another server is the writer",
        false => {
            let import = move |txn: &mut writer::Txn| import(txn, &fleet);
            return app.writer.write(Urgency::InTurn, "billet", import).map(drop);
        }
    };
    tracing::warn!(
        "{cause}, so the files are not loaded; use billet node add and billet workload declare"
    );
    Ok(())
}

/// Declares a whole fleet. What it leaves unplaced is placed like anything else that is pending.
fn import(txn: &mut writer::Txn, fleet: &FleetSpec) -> Result<(), Problem> {
    for node in &fleet.nodes {
        writer::declare_node(txn, node, &mut Vec::new())?;
    }
    // From here on they wait as if they had just been declared.
    let mut rest = FleetSpec { nodes: Vec::new(), ..fleet.clone() };
    rest.workloads.iter_mut().for_each(|it| _ = it.submitted_at.get_or_insert(txn.now));
    for (_, _, change) in rest.into_changes() {
        txn.change(change)?;
    }
    for workload in &fleet.workloads {
        let policy = txn.app.running(&txn.state, workload.policy.as_deref());
        policy.map_err(|problem| problem.about("workload", &workload.name))?;
        txn.renew_expiry(&workload.name)?;
    }
    writer::tend(txn, true)
}
