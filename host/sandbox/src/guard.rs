//! All that a plugin can reach of the host: its memory budget and the log.

use billet_engine::plugin::Fault;
use billet_engine::wording::clipped;
use wasmtime::component::{Linker, WasmStr};
use wasmtime::{ResourceLimiter, StoreContextMut};

use crate::limits::{self, HOST_CALL_FUEL, LOG_LINE_BYTES, LOG_LINES_PER_CALL};
use crate::{Log, contract};

/// The host's state for one instance, which enforces its limits on memory and logging.
pub struct Guard {
    scorer: String,
    log: Log,
    memory_limit: usize,
    pub memory_used: usize,
    pub handles: usize,
    /// Standard output and standard error, since the last line break.
    printed: Vec<u8>,
    lines_this_call: usize,
    /// The last line of this call. The SDKs log a panic just before they trap.
    pub last_line: Option<String>,
}

impl Guard {
    pub fn new(scorer: &str, log: Log, memory_limit: usize) -> Self {
        Self {
            scorer: scorer.to_owned(),
            log,
            memory_limit,
            memory_used: 0,
            handles: 0,
            printed: Vec::new(),
            lines_this_call: 0,
            last_line: None,
        }
    }

    pub fn begin_call(&mut self) {
        self.lines_this_call = 0;
        self.last_line = None;
    }

    pub fn end_call(&mut self) {
        self.print(b'\n');
    }

    pub fn print(&mut self, byte: u8) {
        if byte != b'\n' {
            if self.printed.len() <= LOG_LINE_BYTES {
                self.printed.push(byte);
            }
        } else if !self.printed.is_empty() {
            let line = std::mem::take(&mut self.printed);
            self.write(clipped(&String::from_utf8_lossy(&line), LOG_LINE_BYTES));
        }
    }

    fn write(&mut self, line: String) {
        self.lines_this_call += 1;
        if self.lines_this_call <= LOG_LINES_PER_CALL {
            (self.log)(&self.scorer, &line);
        } else if self.lines_this_call == LOG_LINES_PER_CALL + 1 {
            (self.log)(&self.scorer, "further lines from this call are dropped");
        }
        // Rust's own report of a panic ends with this advice, which would hide the message.
        if !line.starts_with("note: run with `RUST_BACKTRACE") {
            self.last_line = Some(line);
        }
    }
}

/// The host's work is paid for in fuel, or a flood of calls would run until the deadline.
pub fn charge(store: &mut StoreContextMut<Guard>, extra: usize) -> wasmtime::Result<()> {
    store.set_fuel(store.get_fuel()?.saturating_sub(HOST_CALL_FUEL + extra as u64))
}

pub fn link(linker: &mut Linker<Guard>) -> wasmtime::Result<()> {
    linker.instance(contract::HOST)?.func_wrap(
        "log",
        |mut store: StoreContextMut<Guard>, (line,): (WasmStr,)| {
            let line = line.to_str(&store)?;
            let bytes = line.len();
            let line = clipped(&line, LOG_LINE_BYTES);
            charge(&mut store, bytes)?;
            store.data_mut().write(line);
            Ok(())
        },
    )
}

impl ResourceLimiter for Guard {
    /// Traps rather than refuses, so that the fault names the limit.
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let total = self.memory_used.saturating_add(desired.saturating_sub(current));
        if total > self.memory_limit {
            return Err(Fault::Exhausted(format!(
                "out of memory (the limit is {} MiB)",
                self.memory_limit >> 20
            ))
            .into());
        }
        self.memory_used = total;
        Ok(true)
    }

    fn table_growing(
        &mut self,
        _current: usize,
        desired: usize,
        _maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        if desired > limits::TABLE_ELEMENTS {
            return Err(Fault::Exhausted(format!(
                "a table is over the limit of {} entries",
                limits::TABLE_ELEMENTS
            ))
            .into());
        }
        Ok(true)
    }

    fn instances(&self) -> usize {
        limits::CORE_INSTANCES
    }

    fn tables(&self) -> usize {
        limits::TABLES
    }

    fn memories(&self) -> usize {
        limits::MEMORIES
    }
}
