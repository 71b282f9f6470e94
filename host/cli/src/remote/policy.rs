//! `billet policy`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use billet_catalog::Choice;
use billet_engine::answer::Placement;
use billet_engine::policy::PolicySpec;
use billet_engine::wording::counted;
use billet_engine::{Change, Placer};
use serde_json::{Value, json};
use ureq::http::Method;

use super::client::Call;
use super::decision::policy_name;
use super::{Client, Shared, items, plugin, short, text};
use crate::exit::{Status, bad_input};
use crate::{inputs, output, render};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List a server's policies, and how their scorers are faring
    List,
    /// Load a policy and try it: on fleet files, or with --server as an activation would
    Check {
        #[arg(value_name = "FILE|PRESET")]
        policy: String,
        /// Fleet files to try it on
        #[arg(value_name = "FLEET")]
        files: Vec<PathBuf>,
        #[command(flatten)]
        which: Which,
    },
    /// Answer recent real requests under two policies, and show what would land elsewhere
    Diff {
        /// Each a file, a preset, NAME, NAME@VERSION or NAME@shadow. One is compared with the live
        /// policy; with none, that is its shadow
        #[arg(value_name = "POLICY", num_args = 0..=2)]
        sides: Vec<String>,
        #[command(flatten)]
        which: Which,
    },
    /// Upload the components that a policy names, try it, and activate it
    Apply {
        #[arg(value_name = "FILE|PRESET")]
        policy: String,
        #[command(flatten)]
        switch: Switch,
    },
    /// Score live requests under a second policy; with no policy, show the report
    Shadow {
        #[arg(value_name = "FILE|PRESET", conflicts_with = "stop")]
        policy: Option<String>,
        /// Stop the shadow
        #[arg(long)]
        stop: bool,
        #[command(flatten)]
        which: Which,
    },
    /// Make the shadow live
    Promote(Switch),
    /// Go back to the version before the active one
    Rollback {
        /// Go back to this version instead
        #[arg(long, value_name = "VERSION")]
        to: Option<u32>,
        #[command(flatten)]
        which: Which,
    },
    /// List a policy's versions, and who made each
    History(Which),
    /// Delete a policy and its history
    Delete { name: String },
}

#[derive(clap::Args)]
pub struct Which {
    /// The server's policy to act on [default: the name in the policy file, else default]
    #[arg(long)]
    name: Option<String>,
}

#[derive(clap::Args)]
pub struct Switch {
    #[command(flatten)]
    which: Which,
    /// Go ahead even if it leaves markedly more of the recent requests unplaced
    #[arg(long)]
    force: bool,
    /// Go ahead only if this is the active version
    #[arg(long, value_name = "VERSION")]
    if_version: Option<u32>,
}

impl Which {
    fn call<'a>(&self, client: &'a Client, method: Method, spec: Option<&PolicySpec>) -> Call<'a> {
        let name = self.name.as_deref().or(spec.and_then(|spec| spec.name.as_deref()));
        client.call(method, "/v1/policies").item(name.unwrap_or("default"))
    }
}

/// Reads a policy, and uploads its local components. Each is pinned, so that no other upload can slip in.
fn sendable(client: &Client, choice: &Choice) -> anyhow::Result<PolicySpec> {
    let mut spec = choice.read()?.spec;
    let mut sent = std::collections::BTreeMap::new();
    for scorer in &mut spec.scorers {
        let Some(file) = choice.component(&scorer.plugin) else { continue };
        let mut name = plugin::name_of(&file);
        while billet_catalog::plugin(&name).is_some()
            || *sent.entry(name.clone()).or_insert(file.clone()) != file
        {
            name += "-local";
        }
        let upload = plugin::push(client, &file, &name)?;
        scorer.sha256 = scorer.sha256.take().or(Some(text(&upload["digest"])));
        (scorer.name, scorer.plugin) = (Some(scorer.name().to_owned()), name);
    }
    Ok(spec)
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    if let Command::Check { policy, files, .. } = &command
        && !(shared.has_server() && files.is_empty())
    {
        return check_locally(&Choice::of(policy), files, shared);
    }
    let client = shared.client()?;
    let load = |policy: &str| sendable(&client, &Choice::of(policy));
    let serves = |reply: Value| {
        shared.say(
            &reply,
            &format!("Policy {} is live ({}).", policy_name(&reply), short(&reply["digest"])),
        )
    };
    match command {
        Command::List => list(&client.get("/v1/policies").send()?, shared),
        Command::Check { policy, which, .. } => {
            let spec = load(&policy)?;
            let reply: Value =
                which.call(&client, Method::PUT, Some(&spec)).flag("dry_run", true).json(&spec)?;
            shared.say(
                &reply,
                &format!(
                    "The server would accept it as {} ({}).",
                    text(&reply["name"]),
                    short(&reply["digest"])
                ),
            )
        }
        Command::Diff { sides, which } => diff(&client, &sides, &which, shared),
        Command::Apply { policy, switch } => {
            let spec = load(&policy)?;
            serves(
                switch
                    .which
                    .call(&client, Method::PUT, Some(&spec))
                    .flag("force", switch.force)
                    .if_match(switch.if_version)
                    .json(&spec)?,
            )
        }
        Command::Shadow { policy: Some(policy), which, .. } => {
            let spec = load(&policy)?;
            let reply = which.call(&client, Method::PUT, Some(&spec)).item("shadow").json(&spec)?;
            shared.say(
                &reply,
                "It now shadows live requests. Run billet policy shadow for its report.",
            )
        }
        Command::Shadow { stop: true, which, .. } => shared.say(
            &which.call(&client, Method::DELETE, None).item("shadow").send()?,
            "Stopped the shadow.",
        ),
        Command::Shadow { which, .. } => {
            report(&which.call(&client, Method::GET, None).item("shadow").send()?, shared)
        }
        Command::Promote(Switch { which, force, if_version }) => serves(
            which
                .call(&client, Method::POST, None)
                .item("promote")
                .flag("force", force)
                .if_match(if_version)
                .send()?,
        ),
        Command::Rollback { to, which } => serves(
            which.call(&client, Method::POST, None).item("rollback").query("version", to).send()?,
        ),
        Command::History(which) => {
            let reply: Value = which.call(&client, Method::GET, None).item("versions").send()?;
            let rows = items(&reply["versions"]).map(|it| {
                [
                    text(&it["version"]),
                    short(&it["digest"]),
                    text(&it["at"]),
                    text(&it["how"]).replace('_', " "),
                    text(&it["by"]),
                    scorers(it),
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

fn check_locally(choice: &Choice, files: &[PathBuf], shared: &Shared) -> anyhow::Result<Status> {
    let (policy, now) =
        (inputs::catalog(Arc::new(output::plugin_log))?.load(choice)?, billet_server::now());
    let (mut fleet, _) = inputs::read(files)?.finish(now)?;
    let probe = fleet.add_probe(now)?;
    let tried = Placer::new(&mut fleet.clone(), &policy, now).place([probe]);
    fleet.apply(Change::RemoveWorkload(probe.to_owned()), now)?;
    let placed = Placer::new(&mut fleet, &policy, now).place_all();
    if let Some(fault) = tried.faults.iter().chain(&placed.faults).next() {
        return Err(bad_input(render::fault(fault)));
    }
    let (done, left) = (placed.placements.len(), placed.unplaced.len());
    let reply = json!({"name": policy.id.name, "digest": policy.id.digest, "placed": done, "unplaced": left});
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

fn scorers(version: &Value) -> String {
    let scorer = |it: &Value| {
        let weight = it["weight"]
            .as_f64()
            .filter(|&weight| weight != 1.0)
            .map(|weight| format!("×{weight}"));
        text(it.get("name").unwrap_or(&it["plugin"])) + &weight.unwrap_or_default()
    };
    items(&version["policy"]["scorers"]).map(scorer).collect::<Vec<_>>().join(" ")
}

fn list(reply: &Value, shared: &Shared) -> anyhow::Result<Status> {
    let rows = items(&reply["policies"]).map(|it| {
        let suspended = items(&it["health"])
            .filter(|it| it["suspended"] == true)
            .map(|it| format!("{} is suspended", text(&it["scorer"])));
        let shadow = it["shadow_digest"].is_string().then(|| "has a shadow".to_owned());
        let file = match (&it["file"]["last_error"], &it["file"]["wanted_digest"]) {
            (Value::String(error), _) => Some(format!("its file was refused: {error}")),
            (_, wanted) => (wanted.is_string() && *wanted != it["digest"])
                .then(|| format!("its file has {}", short(wanted))),
        };
        let notes: Vec<String> = suspended.chain(shadow).chain(file).collect();
        [
            text(&it["name"]),
            text(&it["version"]),
            short(&it["digest"]),
            scorers(it),
            notes.join("; "),
        ]
    });
    let refused = reply["refused_files"].as_object().into_iter().flatten().map(|(name, file)| {
        [
            name.clone(),
            "-".into(),
            "-".into(),
            "-".into(),
            format!("its file was refused: {}", text(&file["last_error"])),
        ]
    });
    shared.show(reply, |out| {
        render::list(out, ["policy", "version", "digest", "scorers", "notes"], rows.chain(refused))
    })
}

fn diff(
    client: &Client,
    sides: &[String],
    which: &Which,
    shared: &Shared,
) -> anyhow::Result<Status> {
    let mut body = json!({});
    for (side, field) in sides.iter().rev().zip(["to", "from"]) {
        match Choice::of(side) {
            choice @ Choice::File(_) if choice.path().is_some_and(|path| path.is_file()) => {
                let spec = sendable(client, &choice)?;
                body[format!("{field}_policy")] =
                    json!(PolicySpec { name: spec.name.clone().or(Some(choice.name())), ..spec });
            }
            _ => body[field] = json!(side),
        }
    }
    let reply: Value = which.call(client, Method::POST, None).item("diff").json(&body)?;
    let names = [&reply["from"], &reply["to"]].map(policy_name);
    shared.show(&reply, |out| {
        comparison(out, &reply, &names)?;
        items(&reply["faults"])
            .try_for_each(|fault| writeln!(out, "{}", render::plain(&text(fault))))
    })
}

fn report(reply: &Value, shared: &Shared) -> anyhow::Result<Status> {
    shared.show(reply, |out| {
        comparison(out, reply, &["live".to_owned(), "shadow".to_owned()])?;
        let [live, shadow] = ["live", "shadow"]
            .map(|side| reply[format!("{side}_mean_microseconds")].as_f64().unwrap_or(0.0));
        writeln!(
            out,
            "A request took {live} µs live and {shadow} µs in the shadow, which dropped {}.\n",
            reply["dropped"]
        )?;
        let rows = items(&reply["scorers"]).map(|it| {
            let mean = |field: &str| format!("{:.0}", it[field].as_f64().unwrap_or(0.0));
            [
                text(&it["scorer"]),
                text(&it["calls"]),
                mean("mean_microseconds"),
                mean("mean_fuel"),
                text(&it["faults"]),
                text(&it["last_fault"]),
            ]
        });
        render::list(out, ["scorer", "calls", "µs", "fuel", "faults", "last fault"], rows)
    })
}

fn comparison(out: &mut dyn Write, reply: &Value, names: &[String; 2]) -> io::Result<()> {
    let count = |field: &str| reply[field].as_u64().unwrap_or(0) as usize;
    if count("requests") == 0 {
        return writeln!(out, "There have been no requests to compare on yet.");
    }
    for example in items(&reply["examples"]).take(5) {
        let side = |field: &str| {
            serde_json::from_value::<Placement>(example[field]["placement"].clone())
                .map_err(|_| text(&example[field]["reason"]))
        };
        render::disagreement(
            out,
            &format!("{}/{}", text(&example["workload"]), example["replica"]),
            names,
            &[side("from"), side("to")],
        )?;
    }
    let [from, to] = names.each_ref().map(|name| render::plain(name));
    writeln!(
        out,
        "{from} and {to} disagree on {} of {} ({:.0}%), in {}. {to} leaves {} newly unplaced, and places {} more.",
        count("disagreements"),
        counted(count("decisions"), "decision"),
        100.0 * reply["disagreement_rate"].as_f64().unwrap_or(0.0),
        counted(count("requests"), "request"),
        count("newly_unplaced"),
        count("newly_placed"),
    )
}
