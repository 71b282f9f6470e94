//! `billet policy`.

use std::path::PathBuf;

use billet_catalog::Choice;
use billet_engine::policy::WrittenPolicy;
use billet_engine::wording::counted;
use billet_engine::{Explain, Placer};
use serde_json::{Value, json};
use ureq::http::Method;

use super::client::Call;
use super::decision::policy_name;
use super::policy_reports::{comparison, list, report, scorers};
use super::uploads::Uploads;
use super::{Client, Shared, items, short, text};
use crate::exit::{Status, bad_input};
use crate::sandbox::local_catalog;
use crate::{inputs, render};

/// The subcommands of `billet policy`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// List a server's policies, and how their scorers are faring
    List,
    /// Print a policy whole, with all that it inherits, as a file that can be applied
    Show {
        /// A file or a preset; or on a server, NAME, NAME@VERSION or NAME@shadow
        #[arg(value_name = "POLICY", default_value = "default")]
        policy: String,
    },
    /// Load a policy and try it: on fleet files, or with --server as an activation would
    Check {
        /// A policy file, or the name of a preset
        #[arg(value_name = "FILE|PRESET")]
        policy: String,
        /// Fleet files to try it on
        #[arg(value_name = "FLEET")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        target: PolicyName,
    },
    /// Answer recent real requests under two policies, and compare their choices and outcomes
    Diff {
        /// Each a file, a preset, NAME, NAME@VERSION or NAME@shadow. One is compared with the live
        /// policy; with none, that is its shadow
        #[arg(value_name = "POLICY", num_args = 0..=2)]
        sides: Vec<String>,
        /// Also compare by this formula, summed over the replicas, such as node.metric.disk_ms
        #[arg(long, value_name = "FORMULA", allow_hyphen_values = true)]
        cost: Option<String>,
        #[command(flatten)]
        target: PolicyName,
    },
    /// Search a policy's weights on a trace, and write the policy if it does better
    Tune(Box<crate::tune::Args>),
    /// Upload the components that a policy names, try it, and activate it
    Apply {
        /// A policy file, or the name of a preset
        #[arg(value_name = "FILE|PRESET")]
        policy: String,
        #[command(flatten)]
        switch: Switch,
    },
    /// Score live requests under a second policy; with no policy, show the report
    Shadow {
        /// A policy file, or the name of a preset
        #[arg(value_name = "FILE|PRESET", conflicts_with = "stop")]
        policy: Option<String>,
        /// Stop the shadow
        #[arg(long)]
        stop: bool,
        /// For the report, which is shown when no policy is given: also compare by this formula
        #[arg(long, value_name = "FORMULA", allow_hyphen_values = true, conflicts_with_all = ["policy", "stop"])]
        cost: Option<String>,
        #[command(flatten)]
        target: PolicyName,
    },
    /// Make the shadow live
    Promote {
        #[command(flatten)]
        switch: Switch,
        #[command(flatten)]
        seen: Seen,
    },
    /// Go back to the version before the active one
    Rollback {
        /// Go back to this version instead
        #[arg(long, value_name = "VERSION")]
        to: Option<u32>,
        #[command(flatten)]
        seen: Seen,
        #[command(flatten)]
        target: PolicyName,
    },
    /// List a policy's versions, and who made each
    History(PolicyName),
    /// Delete a policy and its history
    Delete {
        /// The policy's name
        name: String,
    },
}

/// Names the server's policy that a subcommand acts on.
#[derive(clap::Args)]
pub struct PolicyName {
    /// The server's policy to act on [default: default]
    #[arg(long)]
    name: Option<String>,
}

/// The options of a subcommand that changes the live policy.
#[derive(clap::Args)]
pub struct Switch {
    #[command(flatten)]
    target: PolicyName,
    /// Go ahead even if it leaves markedly more of the recent requests unplaced
    #[arg(long)]
    force: bool,
    /// Go ahead only if this is the active version
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u32>,
}

/// The digests that the user saw before deciding to switch.
#[derive(clap::Args)]
pub struct Seen {
    /// Go ahead only if the policy that is to go live has this digest
    #[arg(long, value_name = "DIGEST")]
    if_digest: Option<String>,
    /// Go ahead only if the live policy has this digest
    #[arg(long, value_name = "DIGEST")]
    if_live_digest: Option<String>,
}

impl Seen {
    fn required_by(self, call: Call) -> Call {
        call.query("if_digest", self.if_digest).query("if_live_digest", self.if_live_digest)
    }
}

impl PolicyName {
    fn call<'a>(&self, client: &'a Client, method: Method) -> Call<'a> {
        client.call(method, "/v1/policies").item(self.name.as_deref().unwrap_or("default"))
    }

    /// Reads a policy and uploads its components. A file with a name of its own needs `--name`: it
    /// may be meant for that policy or for the default, and a wrong guess is costly.
    fn read(&self, policy: &str, uploads: &mut Uploads) -> anyhow::Result<WrittenPolicy> {
        let choice = Choice::of(policy);
        let spec = choice.read()?.written;
        if let Some(name) = &spec.name
            && self.name.is_none()
            && name != "default"
        {
            return Err(bad_input(format!(
                "the file is named {name:?}; say which policy it is for, with --name {name} or \
                 --name default"
            )));
        }
        uploads.pin(&choice, spec)
    }
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    if let Command::Check { policy, files, .. } = &command {
        if !shared.has_server() {
            return check_locally(&Choice::of(policy), files, shared);
        }
        if !files.is_empty() {
            return Err(bad_input(inputs::SERVER_OR_FILES));
        }
    }
    let client = shared.client()?;
    let uploads = &mut Uploads::new(&client, false);
    let report_live = |reply: Value| {
        let restored = reply["restored"]
            .as_u64()
            .map(|version| format!(", with the settings of v{version}"))
            .unwrap_or_default();
        shared.say(
            &reply,
            &format!(
                "Policy {} is live ({}){restored}.{}",
                policy_name(&reply),
                short(&reply["digest"]),
                built_on(&reply)
            ),
        )
    };
    match command {
        Command::List => list(&client.get("/v1/policies").send()?, shared),
        Command::Show { policy } => super::policy_show::show(&policy, shared),
        Command::Check { policy, target, .. } => {
            let spec = target.read(&policy, uploads)?;
            let reply: Value = target
                .call(&client, Method::PUT)
                .flag("dry_run", true)
                .flag("force", spec.force)
                .json(&spec)?;
            shared.say(
                &reply,
                &format!(
                    "The server would accept it as {} ({}).{}",
                    text(&reply["name"]),
                    short(&reply["digest"]),
                    built_on(&reply)
                ),
            )
        }
        Command::Diff { sides, cost, target } => {
            diff(&client, uploads, &sides, cost, &target, shared)
        }
        Command::Tune(args) => crate::tune::run(*args, shared),
        Command::Apply { policy, switch } => {
            let spec = switch.target.read(&policy, uploads)?;
            let put = || {
                switch
                    .target
                    .call(&client, Method::PUT)
                    .flag("force", switch.force || spec.force)
                    .if_match(switch.if_version)
            };
            // A policy that is refused must not have replaced the uploads that it names.
            if !uploads.is_empty() {
                put().flag("dry_run", true).json::<Value>(&spec)?;
                *uploads = Uploads::new(&client, true);
                return report_live(put().json(&switch.target.read(&policy, uploads)?)?);
            }
            report_live(put().json(&spec)?)
        }
        Command::Shadow { policy: Some(policy), target, .. } => {
            let spec = target.read(&policy, uploads)?;
            let reply = target.call(&client, Method::PUT).item("shadow").json(&spec)?;
            shared.say(
                &reply,
                "It now shadows live requests. Run billet policy shadow for its report.",
            )
        }
        Command::Shadow { stop: true, target, .. } => shared.say(
            &target.call(&client, Method::DELETE).item("shadow").send()?,
            "Stopped the shadow.",
        ),
        Command::Shadow { cost, target, .. } => report(
            &target.call(&client, Method::GET).item("shadow").query("cost", cost).send()?,
            shared,
        ),
        Command::Promote { switch: Switch { target, force, if_version }, seen } => {
            let call = target.call(&client, Method::POST).item("promote");
            report_live(seen.required_by(call).flag("force", force).if_match(if_version).send()?)
        }
        Command::Rollback { to, seen, target } => {
            let call = target.call(&client, Method::POST).item("rollback");
            report_live(seen.required_by(call).query("version", to).send()?)
        }
        Command::History(target) => {
            let reply: Value = target.call(&client, Method::GET).item("versions").send()?;
            let rows = items(&reply["versions"]).map(|version| {
                [
                    text(&version["version"]),
                    short(&version["digest"]),
                    text(&version["at"]),
                    text(&version["how"]).replace('_', " "),
                    text(&version["by"]),
                    scorers(version),
                ]
            });
            shared.show(&reply, |out| {
                render::list(out, ["version", "digest", "at", "how", "by", "scorers"], rows)
            })
        }
        Command::Delete { name } => shared.say(
            &client.call(Method::DELETE, "/v1/policies").item(&name).send()?,
            &format!("Deleted policy {name}."),
        ),
    }
}

/// A sentence on what a policy extends, if it extends anything.
fn built_on(reply: &Value) -> String {
    reply["extends"].as_str().map(|base| format!(" It extends {base}.")).unwrap_or_default()
}

fn check_locally(choice: &Choice, files: &[PathBuf], shared: &Shared) -> anyhow::Result<Status> {
    let policy = local_catalog()?.load(choice, billet_catalog::AUDITED)?;
    let now = billet_server::now();
    let (mut fleet, mut warnings) = inputs::read(files, shared)?.finish(now)?;
    warnings.extend(fleet.missing_inputs(&policy));
    let mut probed = fleet.clone();
    let probe = probed.add_probe(now)?;
    // A pass has no need to order the probe alone.
    let rows = [probe].into_iter().chain(fleet.waiters());
    if let Err(fault) = policy.try_order(&probed, now, rows, Explain::default().count()) {
        return Err(bad_input(render::fault(&fault)));
    }
    let tried = Placer::new(&mut probed, &policy, now).place([probe]);
    let placed = Placer::new(&mut fleet, &policy, now).place_all();
    if let Some(fault) = tried.faults.iter().chain(&placed.faults).next() {
        return Err(bad_input(render::fault(fault)));
    }
    let done = placed.placements.len();
    let left = placed.unplaced.len();
    let reply = json!({
        "name": policy.id.name,
        "digest": policy.id.digest,
        "placed": done,
        "unplaced": left,
        "warnings": warnings,
    });
    let outcome = if files.is_empty() {
        String::new()
    } else {
        format!(" It places {done} of {}.", counted(done + left, "replica"))
    };
    shared.say(
        &reply,
        &format!(
            "Policy {} loads and runs ({}).{outcome}",
            policy.id.name,
            short(&reply["digest"])
        ),
    )
}

fn diff(
    client: &Client,
    uploads: &mut Uploads,
    sides: &[String],
    cost: Option<String>,
    target: &PolicyName,
    shared: &Shared,
) -> anyhow::Result<Status> {
    let mut body = cost.map_or(json!({}), |cost| json!({"cost": cost}));
    for (side, field) in sides.iter().rev().zip(["to", "from"]) {
        match Choice::of(side) {
            choice @ Choice::File(_) if choice.path().is_some_and(|path| path.is_file()) => {
                let spec = uploads.pin(&choice, choice.read()?.written)?;
                body[format!("{field}_policy")] = json!(WrittenPolicy {
                    name: spec.name.clone().or(Some(choice.name())),
                    ..spec
                });
            }
            _ => body[field] = json!(side),
        }
    }
    let reply: Value = target.call(client, Method::POST).item("diff").json(&body)?;
    let names = [&reply["from"], &reply["to"]].map(policy_name);
    shared.show(&reply, |out| {
        comparison(out, &reply, &names)?;
        let faults: Vec<_> = serde_json::from_value(reply["faults"].clone())?;
        for fault in &faults {
            writeln!(out, "{}", render::plain(&render::fault(fault)))?;
        }
        Ok(())
    })
}
