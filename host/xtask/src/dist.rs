//! The release archive: a tree that can be unpacked over `/usr/local`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};

const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "share/bash-completion/completions/billet"),
    ("zsh", "share/zsh/site-functions/_billet"),
    ("fish", "share/fish/vendor_completions.d/billet.fish"),
];
const MANUAL: [&str; 6] = ["README.md", "CONTRIBUTING.md", "LICENSE", "docs", "examples", "deploy"];

pub fn output(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let done = command
        .stderr(std::process::Stdio::inherit())
        .output()
        .with_context(|| format!("cannot run {command:?}"))?;
    ensure!(done.status.success(), "{command:?} failed");
    Ok(done.stdout)
}

/// The path of a file in the tree. Its folder is created.
pub fn path_in(tree: &Path, name: impl AsRef<Path>) -> anyhow::Result<PathBuf> {
    let path = tree.join(name);
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    Ok(path)
}

/// Builds `billet`, from the checkout as the working folder. Returns its path, and the folder that
/// packages go in.
pub fn build_binary(debug: bool) -> anyhow::Result<(PathBuf, PathBuf)> {
    std::env::set_current_dir(Path::new(&std::env::var("CARGO_MANIFEST_DIR")?).join("../.."))?;
    // Build scripts watch what `cargo run` sets for this program, and would all run again.
    let mut cargo = Command::new("cargo");
    for (name, _) in std::env::vars() {
        if name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    // The whole workspace, so that features resolve as in every other build and nothing is built
    // twice.
    cargo.args(["build", "--locked", "--workspace", "--bin", "billet"]);
    if !debug {
        cargo.arg("--release");
    }
    output(&mut cargo)?;
    // This program is in the target folder's `debug`.
    let own = std::env::current_exe()?;
    let target = own.ancestors().nth(2).context("cannot find the target folder")?;
    let billet = target.join(if debug { "debug" } else { "release" }).join("billet");
    Ok((billet, target.join("dist")))
}

pub fn build(debug: bool) -> anyhow::Result<PathBuf> {
    let (billet, folder) = build_binary(debug)?;
    let arch = std::env::consts::ARCH;
    let os = std::env::consts::OS;
    let version = env!("CARGO_PKG_VERSION");
    let name = format!("billet-{version}-{arch}-{os}{}", if debug { "-debug" } else { "" });
    let archive = format!("{name}.tar.gz");
    let tree = folder.join(&name);
    _ = fs::remove_dir_all(&tree);
    output(Command::new("strip").arg(&billet).arg("-o").arg(path_in(&tree, "bin/billet")?))?;
    output(Command::new(&billet).arg("man-pages").arg(tree.join("share/man/man1")))?;
    for (shell, path) in COMPLETIONS {
        fs::write(
            path_in(&tree, path)?,
            output(Command::new(&billet).args(["completions", shell]))?,
        )?;
    }
    fs::copy(
        "deploy/systemd/billet.service",
        path_in(&tree, "lib/systemd/system/billet.service")?,
    )?;
    // Only what is committed, since the examples leave build products behind.
    for file in
        String::from_utf8(output(Command::new("git").arg("ls-files").args(MANUAL))?)?.lines()
    {
        fs::copy(file, path_in(&tree.join("share/doc/billet"), file)?)?;
    }
    output(
        Command::new("tar")
            .args(["--owner=0", "--group=0", "-czf", &archive, &name])
            .current_dir(&folder),
    )?;
    fs::remove_dir_all(&tree)?;
    Ok(folder.join(archive))
}
