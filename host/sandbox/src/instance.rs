//! One running copy of a plugin. Every entry into it sets the limits first.

use billet_engine::plugin::{Batch, Fault, Setup};
use billet_engine::wording::clipped;
use wasmtime::component::{Lift, TypedFunc};
use wasmtime::{Store, Trap};

use crate::contract::{self, Manifest};
use crate::guard::Guard;
use crate::{Component, Error, Limits, TICK};

/// An instantiated component, and its exported functions.
pub struct Instance {
    store: Store<Guard>,
    limits: Limits,
    describe: TypedFunc<(), (Manifest,)>,
    configure: TypedFunc<(String,), (Result<contract::Setup, String>,)>,
    score: Method<'static, f64>,
    explain: Method<'static, String>,
}

/// It is covariant, so one that is typed for `'static` takes a batch that borrows.
type Method<'a, T> = TypedFunc<(contract::Batch<'a>,), (Result<Vec<T>, String>,)>;

impl Instance {
    pub fn start(component: &Component, name: &str, limits: Limits) -> Result<Self, Error> {
        let guard = Guard::new(name, component.log.clone(), limits.memory_bytes);
        let mut store = Store::new(component.pre.engine(), guard);
        store.limiter(|guard| guard);
        let instance = limited(&mut store, limits, 0, |store| component.pre.instantiate(store))
            .map_err(|fault| Error::Fault { during: "while starting", fault })?;

        let scorer = instance.get_export_index(&mut store, None, contract::SCORER);
        let mut export = |name: &str| {
            let index = instance.get_export_index(&mut store, scorer.as_ref(), name);
            let func = index.and_then(|index| instance.get_func(&mut store, index));
            func.ok_or_else(|| {
                Error::NotAPlugin(format!("the component does not export the function {name}"))
            })
        };
        let describe = export("describe")?;
        let configure = export("configure")?;
        let score = export("score")?;
        let explain = export("explain")?;
        let mismatch = |error| {
            Error::NotAPlugin(format!(
                "the component's functions do not match contract 1.0: {error:#}"
            ))
        };
        let score = score.typed(&store).map_err(mismatch)?;
        let explain = explain.typed(&store).map_err(mismatch)?;
        let describe = describe.typed(&store).map_err(mismatch)?;
        let configure = configure.typed(&store).map_err(mismatch)?;
        Ok(Self { store, limits, describe, configure, score, explain })
    }

    pub fn describe(&mut self) -> Result<Manifest, Error> {
        let (manifest,) =
            limited(&mut self.store, self.limits, 0, |store| self.describe.call(store, ()))
                .map_err(|fault| Error::Fault { during: "in describe", fault })?;
        Ok(manifest)
    }

    pub fn configure(&mut self, config_json: &str) -> Result<Setup, Error> {
        let arguments = (config_json.to_owned(),);
        let (reply,) =
            limited(&mut self.store, self.limits, 0, |store| self.configure.call(store, arguments))
                .map_err(|fault| Error::Fault { during: "in configure", fault })?;
        reply.map(Setup::from).map_err(|cause| Error::Config(bounded(&cause)))
    }

    pub fn fuel_left(&self) -> u64 {
        self.store.get_fuel().unwrap_or(0)
    }

    pub fn memory_used(&self) -> usize {
        self.store.data().memory_used
    }

    pub fn score(&mut self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        self.call(self.score, batch)
    }

    pub fn explain(&mut self, batch: &Batch) -> Result<Vec<String>, Fault> {
        self.call(self.explain, batch)
    }

    fn call<'a, T: Lift>(
        &mut self,
        method: Method<'a, T>,
        batch: &'a Batch,
    ) -> Result<Vec<T>, Fault> {
        // All portions share one allowance of fuel and time.
        limited(&mut self.store, self.limits, batch.rows, |store| {
            let mut all = Vec::new();
            for rows in contract::portions(batch) {
                let count = rows.len();
                let (reply,) = method.call(&mut *store, (contract::Batch::of(batch, rows),))?;
                let mut answers = reply.map_err(|cause| Fault::Broken(bounded(&cause)))?;
                if count == batch.rows as usize {
                    return Ok(answers);
                }
                if answers.len() != count {
                    let wrong = format!("returned {} answers for {count} rows", answers.len());
                    return Err(Fault::Broken(wrong).into());
                }
                all.reserve(batch.rows as usize - all.len());
                all.append(&mut answers);
            }
            Ok(all)
        })
    }
}

fn bounded(text: &str) -> String {
    clipped(text, billet_engine::limits::PLUGIN_TEXT_BYTES)
}

/// Runs one call under fresh limits, and turns any failure into a [`Fault`].
fn limited<T>(
    store: &mut Store<Guard>,
    limits: Limits,
    rows: u32,
    run: impl FnOnce(&mut Store<Guard>) -> wasmtime::Result<T>,
) -> Result<T, Fault> {
    store.data_mut().begin_call();
    // One more tick, since the current one may be nearly over.
    store.set_epoch_deadline(limits.deadline.div_duration_f64(TICK).ceil() as u64 + 1);
    store.set_hostcall_fuel(Limits::reply_bytes(rows));
    let result = store.set_fuel(limits.fuel(rows)).and_then(|()| run(store));
    store.data_mut().end_call();
    result.map_err(|error| match (error.downcast_ref::<Fault>(), error.downcast_ref::<Trap>()) {
        (Some(fault), _) => fault.clone(),
        (_, Some(Trap::OutOfFuel)) => Fault::Exhausted("out of fuel".to_owned()),
        (_, Some(Trap::Interrupt)) => {
            Fault::Exhausted(format!("ran past its deadline of {:?}", limits.deadline))
        }
        (_, Some(Trap::StackOverflow)) => Fault::Exhausted("out of stack".to_owned()),
        (_, Some(trap)) => Fault::Broken(match store.data_mut().last_line.take() {
            Some(line) => format!("trapped after logging: {}", line.replace('\n', " ")),
            None => format!("trapped: {}", trap.to_string().trim_start_matches("wasm trap: ")),
        }),
        (None, None) => Fault::Broken(bounded(&error.root_cause().to_string())),
    })
}
