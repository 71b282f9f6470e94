//! A configured plugin: as many instances as there are callers at once.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use billet_engine::plugin::{Batch, Fault, Plugin, Setup};

use crate::instance::Instance;
use crate::{Component, Error, Limits};

/// The idle instances of one configured plugin, and what it takes to start another.
pub struct Pool {
    component: Component,
    name: String,
    config_json: String,
    limits: Limits,
    setup: Setup,
    idle: Mutex<Vec<Instance>>,
    fuel_used: AtomicU64,
}

impl Pool {
    pub(crate) fn new(
        component: Component,
        name: &str,
        config_json: &str,
        limits: Limits,
    ) -> Result<(Setup, Self), Error> {
        let mut first = Instance::start(&component, name, limits)?;
        let setup = first.configure(config_json)?;
        let name = name.to_owned();
        let config_json = config_json.to_owned();
        let idle = Mutex::new(vec![first]);
        Ok((
            setup.clone(),
            Self {
                component,
                name,
                config_json,
                limits,
                setup,
                idle,
                fuel_used: AtomicU64::new(0),
            },
        ))
    }

    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The fuel that calls have used since this was last asked.
    pub fn take_fuel_used(&self) -> u64 {
        self.fuel_used.swap(0, Ordering::Relaxed)
    }

    /// The most memory that an idle instance holds. A guest's memory never shrinks, so it is a
    /// peak.
    pub fn memory_used(&self) -> usize {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        idle.iter().map(Instance::memory_used).max().unwrap_or(0)
    }

    /// Scores on a new instance that has seen nothing, and then drops it.
    pub fn score_afresh(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.fresh()?.score(batch)
    }

    fn fresh(&self) -> Result<Instance, Fault> {
        let started = Instance::start(&self.component, &self.name, self.limits)
            .and_then(|mut instance| Ok((instance.configure(&self.config_json)?, instance)));
        match started {
            Ok((setup, instance)) if setup == self.setup => Ok(instance),
            Ok(_) => Err(Fault::Broken(
                "a new instance declared other inputs or another range".to_owned(),
            )),
            Err(Error::Fault { fault, .. }) => Err(fault),
            Err(error) => Err(Fault::Broken(error.to_string())),
        }
    }

    fn with_instance<T>(
        &self,
        rows: u32,
        call: impl FnOnce(&mut Instance) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        let idle = self.idle.lock().unwrap_or_else(PoisonError::into_inner).pop();
        let mut instance = match idle {
            Some(instance) => instance,
            None => self.fresh()?,
        };
        let reply = call(&mut instance);
        self.fuel_used.fetch_add(
            self.limits.fuel(rows).saturating_sub(instance.fuel_left()),
            Ordering::Relaxed,
        );
        // After a fault the instance is dropped: a trap poisons it, and its memory goes back at
        // once.
        let reply = reply?;
        self.idle.lock().unwrap_or_else(PoisonError::into_inner).push(instance);
        Ok(reply)
    }
}

impl Plugin for Pool {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.with_instance(batch.rows, |instance| instance.score(batch))
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.with_instance(batch.rows, |instance| instance.explain(batch))
    }
}
