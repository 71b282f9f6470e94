//! What is embedded in the binary.

macro_rules! embed {
    ($include:ident, $folder:literal, $ending:literal: $($name:literal),*) => {
        &[$(($name, $include!(concat!($folder, $name, $ending)))),*]
    };
}

/// Each built-in plugin's name and component.
pub const PLUGINS: &[(&str, &[u8])] = embed!(include_bytes, "../../../plugins/dist/", ".wasm":
    "balance", "binpack", "cached", "energy", "feedback", "formula", "fragmentation", "headroom",
    "latency", "load", "neighbours", "policy", "short-first", "spread", "thermal");

/// Each preset's name and policy file.
pub const PRESETS: &[(&str, &str)] = embed!(include_str, "../presets/", ".yaml":
    "balance", "batch", "binpack", "cool", "default", "easy", "energy", "gpu", "headroom",
    "kubernetes");

pub(crate) fn find<T: Copy>(table: &[(&str, T)], name: &str) -> Option<T> {
    table.iter().find(|(known, _)| *known == name).map(|&(_, found)| found)
}

pub(crate) fn names<T>(table: &[(&'static str, T)]) -> Vec<&'static str> {
    table.iter().map(|&(name, _)| name).collect()
}
