//! Shell completions and man pages, from the same definitions as `--help`.

use std::path::Path;

use anyhow::Context;
use clap::CommandFactory;
use clap_complete::Shell;

use crate::exit::Status;
use crate::{Cli, output};

pub fn completions(shell: Shell) -> anyhow::Result<Status> {
    // The generator panics at a closed pipe, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "billet", &mut script);
    output::text(|out| out.write_all(&script))?;
    Ok(Status::Done)
}

pub fn man_pages(folder: &Path) -> anyhow::Result<Status> {
    let written = std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(Cli::command(), folder));
    written.with_context(|| format!("cannot write to {}", folder.display()))?;
    Ok(Status::Done)
}
