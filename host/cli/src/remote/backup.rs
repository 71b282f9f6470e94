//! `billet export`, `backup` and `restore`.

use std::io::{self, BufRead, Write};
use std::path::PathBuf;

use billet_engine::spec::FleetSpec;
use billet_formats::{Format, Ganeti};
use serde_json::{Value, json};

use super::{Shared, items, text};
use crate::exit::{Status, bad_input};
use crate::out_file::OutFile;
use crate::output;

/// The last line of a complete backup.
const END: &[u8] = b"{\"end\":{}}\n";

/// The arguments of `billet export`.
#[derive(clap::Args)]
pub struct Export {
    /// Write it here, as .json, Ganeti's .data, or else YAML [default: standard output]
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Write the changes that it still keeps, for billet simulate --trace
    #[arg(long)]
    history: bool,
}

/// The arguments of `billet backup`.
#[derive(clap::Args)]
pub struct Backup {
    /// It is replaced only once the new backup is whole
    file: PathBuf,
}

/// The arguments of `billet restore`.
#[derive(clap::Args)]
pub struct Restore {
    /// What billet backup wrote
    file: PathBuf,
    /// Go ahead even if the server is not empty
    #[arg(long)]
    force: bool,
}

/// Writes the server's history, one commit to a line.
fn export_history(out: Option<PathBuf>, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    let events = client.get("/v1/events").flag("oldest", true).query("follow", Some(false));
    let events = io::BufReader::new(events.open("application/json", &[])?);
    let copy = |out: &mut dyn Write| {
        let mut has_failed = false;
        for line in events.lines() {
            match line?.split_once(": ") {
                Some(("data", problem)) if has_failed => {
                    let cause = text(&serde_json::from_str::<Value>(problem)?["detail"]);
                    return Err(io::Error::other(format!(
                        "the server broke off its history: {cause}"
                    )));
                }
                Some(("data", commit)) => writeln!(out, "{commit}")?,
                Some(("event", _)) => has_failed = true,
                _ => {}
            }
        }
        out.flush()
    };
    match out {
        Some(path) => billet_formats::save(&path, |file| copy(&mut io::BufWriter::new(file)))?,
        None => output::data(copy)?,
    }
    Ok(Status::Done)
}

pub fn export(Export { out, history }: Export, shared: &Shared) -> anyhow::Result<Status> {
    if history {
        return export_history(out, shared);
    }
    let target = out.as_deref().map(OutFile::new).transpose()?;
    let fleet: FleetSpec = shared.client()?.get("/v1/fleet").send()?;
    match target {
        Some(out) => out.save(&fleet, &Ganeti::default())?,
        None => {
            let format = if shared.json { Format::Json } else { Format::Yaml };
            output::data(|out| format.write(&fleet, out))?;
        }
    }
    Ok(Status::Done)
}

pub fn backup(Backup { file }: Backup, shared: &Shared) -> anyhow::Result<Status> {
    let reply = shared.client()?.get("/v1/backup").open("application/json", &[])?;
    let mut reply = io::BufReader::new(reply);
    let mut bytes = 0;
    let mut warnings = Vec::new();
    billet_formats::save(&file, |file| {
        // Only an admin may take one, so only its owner may read it.
        #[cfg(unix)]
        if file.metadata()?.is_file() {
            file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        }
        let mut out = io::BufWriter::new(file);
        let mut line = Vec::new();
        let mut is_whole = false;
        while reply.read_until(b'\n', &mut line)? > 0 {
            out.write_all(&line)?;
            bytes += line.len();
            is_whole = line == END;
            if line.starts_with(b"{\"end\":") {
                let end: Value = serde_json::from_slice(&line)?;
                warnings.extend(items(&end["end"]["warnings"]).cloned());
            }
            line.clear();
        }
        if !is_whole {
            return Err(io::Error::other("the server's reply was cut short"));
        }
        out.flush()
    })?;
    shared.say(
        &json!({"file": file, "bytes": bytes, "warnings": warnings}),
        &format!("Saved {} ({} KiB).", file.display(), bytes.div_ceil(1024)),
    )
}

pub fn restore(Restore { file, force }: Restore, shared: &Shared) -> anyhow::Result<Status> {
    let bytes = std::fs::read(&file)
        .map_err(|error| bad_input(format!("cannot read {}: {error}", file.display())))?;
    let reply: Value = shared
        .client()?
        .post("/v1/restore")
        .flag("force", force)
        .bytes("application/octet-stream", &bytes)?;
    shared.say(&reply, &format!("Restored {} at revision {}.", file.display(), reply["revision"]))
}
