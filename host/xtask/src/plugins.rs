//! Builds each crate in `plugins/` into a component in `plugins/dist/`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, ensure};

use crate::toolchain::{self, TARGET};

pub fn rebuild(check: bool) -> anyhow::Result<()> {
    // Read at run time: a shared build cache may hold this binary from another checkout.
    let own =
        PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").context("run this as `cargo xtask`")?);
    let root = own.join("../..").canonicalize()?;
    let toolchain = toolchain::ensure()?;
    let dist = root.join("plugins/dist");

    let mut stale = file_names(&dist)?;
    for name in file_names(&root.join("plugins"))? {
        let manifest = fs::read_to_string(root.join("plugins").join(&name).join("Cargo.toml"));
        if !manifest.is_ok_and(|text| text.contains(&format!("name = \"billet-plugin-{name}\""))) {
            continue;
        }
        let component = build(&root, &toolchain, &name)?;
        let file = format!("{name}.wasm");
        if fs::read(dist.join(&file)).is_ok_and(|committed| committed == component) {
            stale.remove(&file);
        } else if check {
            stale.insert(file);
        } else {
            fs::write(dist.join(&file), &component)?;
            println!("wrote plugins/dist/{file} ({} KiB)", component.len() / 1024);
            stale.remove(&file);
        }
    }
    ensure!(
        !check || stale.is_empty(),
        "plugins/dist differs from its source in {stale:?}; run `cargo xtask plugins`"
    );
    for file in stale {
        fs::remove_file(dist.join(&file))?;
        println!("removed plugins/dist/{file}, which has no source");
    }
    println!("plugins/dist matches its source");
    Ok(())
}

fn file_names(folder: &Path) -> anyhow::Result<BTreeSet<String>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

fn build(root: &Path, toolchain: &Path, name: &str) -> anyhow::Result<Vec<u8>> {
    let target_dir = toolchain::cache()?.join("wasm-target");
    let mut cargo = Command::new(toolchain.join("bin/cargo"));
    // Whatever the caller's cargo or shell has set would otherwise end up in the bytes.
    for (key, _) in env::vars_os() {
        let tunes = ["RUSTC", "RUSTFLAGS", "CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_INCREMENTAL"];
        if tunes.iter().any(|prefix| key.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(key);
        }
    }
    let status = cargo
        .current_dir(root)
        .args(["rustc", "--quiet", "--locked", "--profile", "plugin", "--target", TARGET])
        .args(["--crate-type", "cdylib", "--package", &format!("billet-plugin-{name}")])
        .env("RUSTC", toolchain.join("bin/rustc"))
        .env("CARGO_TARGET_DIR", &target_dir)
        .env("CARGO_ENCODED_RUSTFLAGS", flags(toolchain)?.join("\x1f"))
        .status()?;
    ensure!(status.success(), "plugins/{name} does not build");

    let library = format!("billet_plugin_{}", name.replace('-', "_"));
    let module = fs::read(target_dir.join(format!("{TARGET}/plugin/{library}.wasm")))?;
    wit_component::ComponentEncoder::default().module(&module)?.validate(true).encode()
}

/// Panic messages hold source paths, which must not depend on where things are installed.
fn flags(toolchain: &Path) -> anyhow::Result<Vec<String>> {
    let cargo_home = match env::var_os("CARGO_HOME") {
        Some(folder) => PathBuf::from(folder),
        None => etcetera::home_dir()?.join(".cargo"),
    };
    let registries = cargo_home.join("registry/src");
    let remap = |from: &Path, to: &str| format!("--remap-path-prefix={}={to}", from.display());
    let mut flags = vec![
        "-Ctarget-feature=+simd128".to_owned(),
        // Fuel and the deadline are checked on every turn of a loop, so each turn should do more.
        "-Cllvm-args=-force-vector-interleave=8".to_owned(),
        remap(toolchain, "/rust"),
    ];
    flags.extend(
        file_names(&registries)?
            .iter()
            .map(|registry| remap(&registries.join(registry), "/crates")),
    );
    Ok(flags)
}
