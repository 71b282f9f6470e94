//! Runs plugin components for the engine, under limits on fuel, time and memory.
//!
//! **Internal to Billet:** this Rust API may change in any release.
//!
//! This is the only crate that knows wasmtime.

mod cache;
mod compiler;
mod contract;
mod guard;
mod instance;
mod limits;
mod pool;
mod wasi;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use billet_engine::plugin::{Fault, Setup};
use sha2::{Digest, Sha256};
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{InstancePre, Linker};
use wasmtime::{Config, Engine};

pub use compiler::Compiler;
pub use contract::Manifest;
pub use limits::{COMPONENT_BYTES, Limits};
pub use pool::Pool;

use cache::Cache;
use guard::Guard;
use instance::Instance;

/// Receives a scorer's name and one line of its log. The line is untrusted text.
pub type Log = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// How often the deadline is checked.
const TICK: Duration = Duration::from_millis(20);

/// Why a component could not be compiled or configured.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot start the WebAssembly runtime: {0}")]
    Runtime(String),
    /// The bytes are not a plugin that this host can run.
    #[error("{0}")]
    NotAPlugin(String),
    #[error("bad config: {0}")]
    Config(String),
    #[error("{during}: {fault}")]
    Fault { during: &'static str, fault: Fault },
}

/// The WebAssembly runtime, which compiles and links components.
pub struct Sandbox {
    engine: Engine,
    linker: Linker<Guard>,
    cache: Option<Cache>,
    /// Why the cache that was asked for is not used.
    pub cache_warning: Option<String>,
    log: Log,
}

/// A compiled plugin, not yet configured.
#[derive(Clone)]
pub struct Component {
    digest: String,
    pre: InstancePre<Guard>,
    log: Log,
}

/// `sha256:` and the hash of `bytes` in hex.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex(&Sha256::digest(bytes)))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn engine() -> wasmtime::Result<Engine> {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        .epoch_interruption(true)
        .max_wasm_stack(limits::STACK_BYTES)
        // The same inputs must give the same scores on any processor.
        .cranelift_nan_canonicalization(true)
        .relaxed_simd_deterministic(true)
        .wasm_memory64(false)
        .wasm_backtrace_max_frames(None);
    Engine::new(&config)
}

fn invalid(cause: &dyn std::fmt::Display) -> Error {
    Error::NotAPlugin(format!("the component is damaged or invalid: {cause}"))
}

impl Sandbox {
    /// Compiled code is kept in `cache`, if one is given and only this user can write to it.
    pub fn new(cache: Option<PathBuf>, log: Log) -> Result<Self, Error> {
        let runtime = |error: wasmtime::Error| Error::Runtime(format!("{error:#}"));
        let engine = engine().map_err(runtime)?;

        let weak = engine.weak();
        let ticker = move || {
            while let Some(engine) = weak.upgrade() {
                engine.increment_epoch();
                // This thread must not keep the engine alive while it sleeps.
                drop(engine);
                std::thread::sleep(TICK);
            }
        };
        let spawned = std::thread::Builder::new().name("billet-deadline".into()).spawn(ticker);
        spawned.map_err(|error| Error::Runtime(error.to_string()))?;

        let mut linker = Linker::new(&engine);
        guard::link(&mut linker).map_err(runtime)?;
        let (cache, cache_warning) = match cache.map(|folder| Cache::open(folder, &engine)) {
            Some(Ok(cache)) => (Some(cache), None),
            Some(Err(warning)) => (None, Some(warning)),
            None => (None, None),
        };
        Ok(Self { engine, linker, cache, cache_warning, log })
    }

    /// Compiles in this process, with no limit on time or memory. It is for components that are
    /// trusted.
    pub fn compile(&self, bytes: &[u8]) -> Result<Component, Error> {
        self.compile_by(None, bytes)
    }

    /// With a `compiler`, in a child process under its limits.
    pub fn compile_by(
        &self,
        compiler: Option<&Compiler>,
        bytes: &[u8],
    ) -> Result<Component, Error> {
        contract::check_bytes(bytes).map_err(Error::NotAPlugin)?;
        let digest = digest(bytes);
        let compiled = match self.cache.as_ref().and_then(|cache| cache.load(&self.engine, &digest))
        {
            Some(compiled) => compiled,
            None => {
                let compiled = match compiler {
                    Some(compiler) => compiler.compile(&self.engine, bytes)?,
                    None => wasmtime::component::Component::new(&self.engine, bytes)
                        .map_err(|error| invalid(&error.root_cause()))?,
                };
                if let Some(cache) = &self.cache {
                    cache.store(&digest, &compiled);
                }
                compiled
            }
        };
        contract::check_world(&self.engine, &compiled).map_err(Error::NotAPlugin)?;
        let pre = self.link(&compiled).map_err(|error| {
            Error::NotAPlugin(format!(
                "the component's imports do not match the contract: {error:#}"
            ))
        })?;
        Ok(Component { digest, pre, log: self.log.clone() })
    }

    fn link(
        &self,
        compiled: &wasmtime::component::Component,
    ) -> wasmtime::Result<InstancePre<Guard>> {
        let mut linker = self.linker.clone();
        for (name, import) in compiled.component_type().imports(&self.engine) {
            if let ComponentItem::ComponentInstance(expected) = import.ty {
                wasi::link(&mut linker, &self.engine, name, &expected)?;
            }
        }
        linker.instantiate_pre(compiled)
    }
}

impl Component {
    pub fn digest(&self) -> &str {
        &self.digest
    }

    pub fn imports(&self) -> Vec<String> {
        let shape = self.pre.component().component_type();
        shape.imports(self.pre.engine()).map(|(name, _)| name.to_owned()).collect()
    }

    pub fn exports(&self) -> Vec<String> {
        let shape = self.pre.component().component_type();
        shape.exports(self.pre.engine()).map(|(name, _)| name.to_owned()).collect()
    }

    /// `name` labels its log lines.
    pub fn describe(&self, name: &str, limits: Limits) -> Result<Manifest, Error> {
        Instance::start(self, name, limits)?.describe()
    }

    /// Configures the component as the scorer `name`.
    pub fn configure(
        &self,
        name: &str,
        config_json: &str,
        limits: Limits,
    ) -> Result<(Setup, Pool), Error> {
        Pool::new(self.clone(), name, config_json, limits)
    }
}
