//! The one Rust that builds the committed components.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use etcetera::BaseStrategy;

const VERSION: &str = "1.96.0";
pub const TARGET: &str = "wasm32-unknown-unknown";

/// Where toolchains and their builds are kept, outside the checkout.
pub fn cache() -> anyhow::Result<PathBuf> {
    Ok(etcetera::choose_base_strategy()?.cache_dir().join("billet"))
}

/// The toolchain's folder. It comes from conda-forge, whose builds are the same for everyone.
pub fn ensure() -> anyhow::Result<PathBuf> {
    let folder = cache()?.join(format!("wasm-rust-{VERSION}"));
    if !folder.join("lib/rustlib").join(TARGET).is_dir() {
        eprintln!("installing Rust {VERSION} for {TARGET} in {}", folder.display());
        let status = Command::new("micromamba")
            .args(["create", "--yes", "--quiet", "--channel", "conda-forge", "--prefix"])
            .arg(&folder)
            .args([format!("rust={VERSION}"), format!("rust-std-{TARGET}={VERSION}")])
            .stdout(Stdio::null())
            .status()
            .context(
                "cannot run micromamba, which installs the pinned toolchain; install it first",
            )?;
        ensure!(status.success(), "micromamba could not install Rust {VERSION}");
    }
    Ok(folder)
}
