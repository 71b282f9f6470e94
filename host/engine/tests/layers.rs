//! The layers of the engine and of the server import one way only.

use std::fs;
use std::path::{Path, PathBuf};

const ENGINE: &[&str] = &["base", "model", "fleet", "decide", "txn", "schedule", "plan", "explain"];
const SERVER: &[&str] = &["base", "state", "writer", "services", "adapters"];

fn sources(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            files.extend(sources(&path));
        } else {
            files.push(path);
        }
    }
    files
}

/// The lines that reach outside the `allowed` layers. `depth` is how many `super`s lead to the
/// crate's root. Comments may point anywhere.
fn breaches<'t>(text: &'t str, allowed: &[&str], depth: usize) -> Vec<&'t str> {
    let to_root = "super::".repeat(depth);
    let mut found = Vec::new();
    for line in text.lines().filter(|line| !line.trim_start().starts_with("//")) {
        let mut paths = line.split("crate::").skip(1).chain(line.split(&to_root).skip(1));
        if !paths.all(|path| allowed.iter().any(|layer| path.starts_with(layer))) {
            found.push(line);
        }
    }
    found
}

fn check(source: &Path, layers: &[&str]) {
    let mut found = Vec::new();
    for (index, layer) in layers.iter().enumerate() {
        for file in sources(&source.join(layer)) {
            let modules = file.strip_prefix(source).unwrap().components().count();
            let depth = if file.ends_with("mod.rs") { modules - 1 } else { modules };
            let text = fs::read_to_string(&file).unwrap();
            // Unit tests are a module deeper, and their `super` is the file itself.
            let (code, tests) = text.split_once("\nmod tests {").unwrap_or((&text, ""));
            let allowed = &layers[..=index];
            for line in
                [breaches(code, allowed, depth), breaches(tests, allowed, depth + 1)].concat()
            {
                found.push(format!("{}: {}", file.display(), line.trim()));
            }
        }
    }
    assert!(found.is_empty(), "these import a later layer:\n{}", found.join("\n"));

    for entry in fs::read_dir(source).unwrap() {
        let path = entry.unwrap().path();
        let is_layer = layers.iter().any(|layer| path.ends_with(layer));
        assert!(is_layer || !path.is_dir(), "{} is in no layer", path.display());
    }
}

#[test]
fn the_engines_layers_import_one_way() {
    check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), ENGINE);
}

#[test]
fn the_servers_layers_import_one_way() {
    check(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../server/src"), SERVER);
}

#[test]
fn each_way_of_naming_a_later_layer_is_caught() {
    let allowed = ["base", "model"];
    for line in
        ["use crate::fleet::Fleet;", "use crate::{base, fleet};", "super::super::fleet::x()"]
    {
        assert_eq!(breaches(line, &allowed, 2), [line]);
    }
    assert!(breaches("use crate::base::limits;\nuse super::spec;", &allowed, 2).is_empty());
}
