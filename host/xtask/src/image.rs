//! The container image: a folder in the OCI layout, with one layer.
//!
//! It holds `billet`, the libraries that this machine links it to, and this machine's certificate
//! authorities. It has no shell.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{bail, ensure};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::dist::{build_binary, output, path_in};

const BINARY: &str = "usr/local/bin/billet";
const AUTHORITIES: &str = "etc/ssl/certs/ca-certificates.crt";
const MEDIA_TYPE: &str = "application/vnd.oci.image";

fn digest(bytes: &[u8]) -> String {
    let hex: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    format!("sha256:{hex}")
}

/// Stores a blob. Returns its descriptor.
fn add_blob(layout: &Path, kind: &str, bytes: &[u8]) -> anyhow::Result<Value> {
    let digest = digest(bytes);
    fs::write(path_in(&layout.join("blobs"), digest.replace(':', "/"))?, bytes)?;
    Ok(json!({"mediaType": format!("{MEDIA_TYPE}.{kind}"), "digest": digest, "size": bytes.len()}))
}

/// Lays out the image's files under `root`.
fn gather(billet: &Path, root: &Path) -> anyhow::Result<()> {
    output(Command::new("strip").arg(billet).arg("-o").arg(path_in(root, BINARY)?))?;
    let linked = String::from_utf8(output(Command::new("ldd").arg(billet))?)?;
    for library in linked.split_whitespace().filter_map(|word| word.strip_prefix('/')) {
        fs::copy(Path::new("/").join(library), path_in(root, library)?)?;
    }
    if let Err(error) = fs::copy(Path::new("/").join(AUTHORITIES), path_in(root, AUTHORITIES)?) {
        eprintln!("warning: the image trusts no public authority: /{AUTHORITIES}: {error}");
    }
    fs::copy("LICENSE", path_in(root, "usr/share/doc/billet/LICENSE")?)?;
    Ok(())
}

pub fn build(debug: bool) -> anyhow::Result<PathBuf> {
    ensure!(cfg!(target_os = "linux"), "the image can be built only on Linux");
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => bail!("the image cannot be built on {other}"),
    };
    let (billet, folder) = build_binary(debug)?;
    let layout = folder.join(if debug { "image-debug" } else { "image" });
    _ = fs::remove_dir_all(&layout);
    let root = layout.join("root");
    gather(&billet, &root)?;

    // With fixed owners, modes, times and order, the same files give the same digest.
    let tar = layout.join("layer.tar");
    let fixed =
        ["--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX", "--mtime=@0", "--sort=name"];
    output(Command::new("tar").args(fixed).arg("-cf").arg(&tar).arg("-C").arg(&root).arg("."))?;
    let layer = output(Command::new("gzip").args(["--no-name", "--stdout"]).arg(&tar))?;
    let config = json!({
        "architecture": architecture,
        "os": "linux",
        "config": {"User": "65532:65532", "Entrypoint": [format!("/{BINARY}")]},
        "rootfs": {"type": "layers", "diff_ids": [digest(&fs::read(&tar)?)]},
    });
    fs::remove_file(&tar)?;
    fs::remove_dir_all(&root)?;

    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": format!("{MEDIA_TYPE}.manifest.v1+json"),
        "config": add_blob(&layout, "config.v1+json", config.to_string().as_bytes())?,
        "layers": [add_blob(&layout, "layer.v1.tar+gzip", &layer)?],
    });
    let mut manifest = add_blob(&layout, "manifest.v1+json", manifest.to_string().as_bytes())?;
    manifest["annotations"] =
        json!({"org.opencontainers.image.ref.name": env!("CARGO_PKG_VERSION")});
    let index = json!({"schemaVersion": 2, "manifests": [manifest]});
    fs::write(layout.join("index.json"), index.to_string())?;
    fs::write(layout.join("oci-layout"), json!({"imageLayoutVersion": "1.0.0"}).to_string())?;
    Ok(layout)
}
