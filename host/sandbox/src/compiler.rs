//! Compiles untrusted components in a child process.
//!
//! Wasmtime puts no bound on the time or memory that compiling takes, so a crafted component could
//! hang or exhaust the host. A child can be capped, and killed.

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use wasmtime::Engine;
use wasmtime::component::Component;

use crate::{COMPONENT_BYTES, Error};

const CODE_BYTES: u64 = 1 << 30;
/// The first byte of the child's reply, which says whether native code or an error follows.
const COMPILED: u8 = b'+';
const REFUSED: u8 = b'-';

/// How to start the child process, and the limits that it runs under.
#[derive(Clone, Debug)]
pub struct Compiler {
    /// This very program, and the argument that makes it call [`Compiler::child`]. The limits on
    /// memory in bytes and on time in seconds follow as two more arguments.
    pub command: (PathBuf, &'static str),
    pub time: Duration,
    pub memory_bytes: u64,
}

impl Compiler {
    /// The child's whole job: a component on standard input, and the reply on standard output.
    pub fn child(memory_bytes: u64, seconds: u64) -> io::Result<()> {
        #[cfg(unix)]
        {
            use rlimit::Resource;
            // The limit on CPU ends a child whose parent was killed before it could end it.
            let cores = std::thread::available_parallelism().map_or(1, usize::from) as u64;
            for (resource, most) in [
                (Resource::DATA, memory_bytes),
                (Resource::CPU, seconds.saturating_mul(cores)),
                (Resource::CORE, 0),
            ] {
                let (_, hard_limit) = resource.get()?;
                let most = most.min(hard_limit);
                resource.set(most, most)?;
            }
        }
        let mut bytes = Vec::new();
        io::stdin().take(COMPONENT_BYTES as u64).read_to_end(&mut bytes)?;
        let (mark, reply) =
            match crate::engine().and_then(|engine| engine.precompile_component(&bytes)) {
                Ok(code) => (COMPILED, code),
                Err(error) => (REFUSED, error.root_cause().to_string().into_bytes()),
            };
        let mut out = io::stdout().lock();
        out.write_all(&[mark])?;
        out.write_all(&reply)?;
        out.flush()
    }

    #[expect(unsafe_code, reason = "wasmtime cannot check native code")]
    pub(crate) fn compile(&self, engine: &Engine, bytes: &[u8]) -> Result<Component, Error> {
        let reply = self
            .run(bytes)
            .map_err(|error| Error::Runtime(format!("cannot run the compiler: {error}")))?;
        match reply.map_err(Error::NotAPlugin)?.split_first() {
            // SAFETY: this is the whole output of wasmtime's compiler in a copy of this program,
            // over a private pipe, and not the bytes that were uploaded.
            Some((&COMPILED, code)) => unsafe { Component::deserialize(engine, code) }
                .map_err(|error| Error::Runtime(format!("{error:#}"))),
            Some((_, cause)) => Err(crate::invalid(&String::from_utf8_lossy(cause))),
            None => Err(Error::Runtime("the compiler gave no reply".to_owned())),
        }
    }

    /// The child's reply, or the limit that it ran into.
    fn run(&self, bytes: &[u8]) -> io::Result<Result<Vec<u8>, String>> {
        let (program, argument) = &self.command;
        let limits = [self.memory_bytes, self.time.as_secs() + 1].map(|limit| limit.to_string());
        let mut command = Command::new(program);
        command
            .arg(argument)
            .args(limits)
            // Printing a backtrace takes memory, and with none left it deadlocks in place of dying.
            .env("RUST_BACKTRACE", "0")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let mut child = command.spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (done, finished) = mpsc::channel();
        let (reply, status) = std::thread::scope(|scope| {
            scope.spawn(move || {
                let Some((mut input, output)) = pipes else { return };
                // If the child dies these fail, and its status says so.
                _ = input.write_all(bytes);
                drop(input);
                let mut reply = Vec::new();
                _ = output.take(CODE_BYTES).read_to_end(&mut reply);
                _ = done.send(reply);
            });
            let reply = finished.recv_timeout(self.time).ok();
            if reply.is_none() {
                _ = child.kill();
            }
            (reply, child.wait())
        });
        Ok(match (reply, status?.success()) {
            (Some(reply), true) => Ok(reply),
            (None, _) => Err(format!("compiling it took over the limit of {:?}", self.time)),
            (_, false) => Err(format!(
                "compiling it crashed, most likely on the limit of {} MiB of memory",
                self.memory_bytes >> 20
            )),
        })
    }
}
