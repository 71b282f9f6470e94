//! WASI 0.2 with nothing behind it, for components whose toolchain imports it unasked.
//!
//! What a language runtime needs in order to start gets an empty or fixed answer, and standard
//! output goes to the log. Every other function is a fault that names it.

use billet_engine::plugin::Fault;
use wasmtime::component::types::{ComponentInstance, ComponentItem};
use wasmtime::component::{Linker, Resource, ResourceType, Val};
use wasmtime::{Engine, StoreContextMut};

use crate::guard::{Guard, charge};
use crate::limits::{HANDLES, WASI_BYTES};

/// Stands for every kind of WASI resource.
struct Handle;

type Store<'a> = StoreContextMut<'a, Guard>;
/// From a function's arguments to its result, if it has one.
type Stub = fn(&mut Store, &[Val]) -> wasmtime::Result<Option<Val>>;

/// `wasi:cli/stdout` for `wasi:cli/stdout@0.2.3`, and nothing for an import that is not WASI 0.2.
pub fn interface(import: &str) -> Option<&str> {
    let (interface, version) = import.split_once('@')?;
    if interface.starts_with("wasi:") && version.starts_with("0.2.") {
        Some(interface)
    } else {
        None
    }
}

/// Defines whatever the component expects of one WASI interface.
pub fn link(
    linker: &mut Linker<Guard>,
    engine: &Engine,
    import: &str,
    expected: &ComponentInstance,
) -> wasmtime::Result<()> {
    let Some(interface) = interface(import) else { return Ok(()) };
    let mut instance = linker.instance(import)?;
    for (name, item) in expected.exports(engine) {
        match item.ty {
            ComponentItem::Resource(_) => {
                instance.resource(name, ResourceType::host::<Handle>(), |mut store, _| {
                    store.data_mut().handles = store.data().handles.saturating_sub(1);
                    Ok(())
                })?;
            }
            ComponentItem::ComponentFunc(_) => {
                let stub = stub(interface, name);
                let refusal = format!("called {name} of {interface}, which plugins may not use");
                instance.func_new(name, move |mut store, _, arguments, results| {
                    let stub = stub.ok_or_else(|| Fault::Broken(refusal.clone()))?;
                    charge(&mut store, 0)?;
                    // A method borrows its stream, and must give it back.
                    if let Some(Val::Resource(borrowed)) = arguments.first() {
                        borrowed.resource_drop(&mut store)?;
                    }
                    if let (Some(value), [slot]) = (stub(&mut store, arguments)?, results) {
                        *slot = value;
                    }
                    Ok(())
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}

fn stub(interface: &str, name: &str) -> Option<Stub> {
    let name = name.strip_prefix("[method]").unwrap_or(name);
    Some(match (interface.strip_prefix("wasi:")?, name) {
        ("cli/environment", "get-environment" | "get-arguments")
        | ("filesystem/preopens", "get-directories") => |_, _| Ok(Some(Val::List(Vec::new()))),
        ("cli/environment", "initial-cwd")
        | ("cli/terminal-stdin" | "cli/terminal-stdout" | "cli/terminal-stderr", _) => {
            |_, _| Ok(Some(Val::Option(None)))
        }
        ("cli/stdin" | "cli/stdout" | "cli/stderr", _)
        | ("io/streams", "output-stream.subscribe") => handle,
        ("io/streams", "output-stream.check-write") => {
            |_, _| Ok(Some(Val::Result(Ok(Some(Box::new(Val::U64(4096)))))))
        }
        ("io/streams", "output-stream.write" | "output-stream.blocking-write-and-flush") => write,
        ("io/streams", "output-stream.flush" | "output-stream.blocking-flush") => {
            |_, _| Ok(Some(Val::Result(Ok(None))))
        }
        ("io/poll", "pollable.block") => |_, _| Ok(None),
        ("clocks/monotonic-clock", "now") => |_, _| Ok(Some(Val::U64(0))),
        ("clocks/wall-clock", "now") => |_, _| {
            let fields = [("seconds", Val::U64(0)), ("nanoseconds", Val::U32(0))];
            Ok(Some(Val::Record(fields.map(|(name, value)| (name.to_owned(), value)).into())))
        },
        ("random/insecure-seed", _) => |_, _| Ok(Some(Val::Tuple(vec![Val::U64(0); 2]))),
        ("random/random" | "random/insecure", _) => zeros,
        _ => return None,
    })
}

fn handle(store: &mut Store, _: &[Val]) -> wasmtime::Result<Option<Val>> {
    // The table of handles is the host's memory, which the limit on memory does not see.
    if store.data().handles >= HANDLES {
        return Err(Fault::Exhausted(format!("holds over {HANDLES} WASI handles")).into());
    }
    store.data_mut().handles += 1;
    Ok(Some(Val::Resource(Resource::<Handle>::new_own(0).try_into_resource_any(store)?)))
}

fn write(store: &mut Store, arguments: &[Val]) -> wasmtime::Result<Option<Val>> {
    if let [_, Val::List(bytes)] = arguments {
        charge(store, 20 * bytes.len())?;
        for byte in bytes {
            if let Val::U8(byte) = byte {
                store.data_mut().print(*byte);
            }
        }
    }
    Ok(Some(Val::Result(Ok(None))))
}

fn zeros(store: &mut Store, arguments: &[Val]) -> wasmtime::Result<Option<Val>> {
    let &[Val::U64(length)] = arguments else { return Ok(Some(Val::U64(0))) };
    if length > WASI_BYTES {
        return Err(Fault::Exhausted(format!("asked for over {WASI_BYTES} random bytes")).into());
    }
    charge(store, 20 * length as usize)?;
    Ok(Some(Val::List(vec![Val::U8(0); length as usize])))
}
