//! The flags by which a command asks "what if".

use std::path::PathBuf;
use std::sync::Arc;

use billet_engine::Assumptions;
use billet_engine::plan::NodeChoice;
use billet_engine::spec::FleetSpec;
use serde_json::{Value, json};

use crate::exit::bad_input;
use crate::inputs;
use crate::remote::Shared;

#[derive(Default, clap::Args)]
#[group(skip)]
pub struct Args {
    /// Answer as if these nodes were lost: a name, or labels such as rack=r3. May be repeated
    #[arg(long = "assume-down", value_name = "NODES")]
    down: Vec<NodeChoice>,
    /// Answer as if the nodes, queues and workloads in this file were added or changed. May be
    /// repeated
    #[arg(long = "assume", id = "assume", value_name = "FILE")]
    pub files: Vec<PathBuf>,
}

impl Args {
    pub fn is_empty(&self) -> bool {
        self.down.is_empty() && self.files.is_empty()
    }

    pub fn read(&self, shared: &Shared) -> anyhow::Result<Assumptions> {
        let spec = inputs::entries(&self.files, shared)?;
        let entries = spec.entries();
        let FleetSpec { nodes, queues, workloads, .. } = spec;
        if entries > nodes.len() + queues.len() + workloads.len() {
            return Err(bad_input("--assume takes only nodes, queues and workloads"));
        }
        let workloads = workloads.into_iter().map(Arc::new).collect();
        Ok(Assumptions { down: self.down.clone(), nodes, queues, workloads })
    }

    /// A server from before assumptions refuses the field, so it is sent only if there are any.
    pub fn add_to(&self, body: &mut Value, shared: &Shared) -> anyhow::Result<()> {
        if !self.is_empty() {
            body["assume"] = json!(self.read(shared)?);
        }
        Ok(())
    }
}
