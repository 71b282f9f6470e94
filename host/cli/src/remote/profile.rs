//! `billet profile`.

use serde_json::Value;
use ureq::http::Method;

use super::{Shared, items, text};
use crate::exit::Status;
use crate::render;

/// The subcommands of `billet profile`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List what a server has learned or been given
    List(Which),
    /// Forget what is known of a node or a class of workloads, as after a repair
    Reset {
        #[command(flatten)]
        which: Which,
        /// Forget everything
        #[arg(long, conflicts_with = "Which", required_unless_present = "Which")]
        all: bool,
    },
}

/// Selects profiles by class and by node.
#[derive(clap::Args)]
pub struct Which {
    /// Only this class of workloads
    #[arg(long, visible_alias = "class", value_name = "CLASS")]
    workload: Option<String>,
    /// Only this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    let client = shared.client()?;
    match command {
        Command::List(Which { workload, node }) => {
            let reply = client.list_where(
                "/v1/profiles",
                "profiles",
                &[("workload", workload), ("node", node)],
            )?;
            let fields = ["workload", "node", "thermal", "instability", "performance", "samples"];
            let rows =
                items(&reply["profiles"]).map(|profile| fields.map(|field| text(&profile[field])));
            shared.show(&reply, |out| render::list(out, fields, rows))
        }
        Command::Reset { which: Which { workload, node }, all } => {
            let call = client.call(Method::DELETE, "/v1/profiles").query("workload", workload);
            let reply: Value = call.query("node", node).flag("all", all).send()?;
            match reply["matched"].as_bool() {
                Some(true) => shared.say(&reply, "Those profiles are reset."),
                _ => shared.say(&reply, "No profile matches, so nothing was reset."),
            }
        }
    }
}
