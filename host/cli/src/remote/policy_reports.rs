//! What `billet policy` prints.

use std::io::{self, Write};

use billet_engine::answer::Placement;
use billet_engine::wording::counted;
use serde_json::Value;

use super::{Shared, items, short, text};
use crate::exit::Status;
use crate::render;

pub fn scorers(version: &Value) -> String {
    let scorer = |it: &Value| {
        let weight = it["weight"]
            .as_f64()
            .filter(|&weight| weight != 1.0)
            .map(|weight| format!("×{weight}"));
        text(it.get("name").unwrap_or(&it["plugin"])) + &weight.unwrap_or_default()
    };
    items(&version["policy"]["scorers"]).map(scorer).collect::<Vec<_>>().join(" ")
}

/// A note on a scorer that is suspended, from its `health`.
fn suspension(health: &Value) -> Option<String> {
    let scorer = text(&health["scorer"]);
    if health["suspended"] == true {
        Some(format!("{scorer} is suspended"))
    } else if health["queries"]["suspended"] == true {
        Some(format!("{scorer} is suspended for queries"))
    } else {
        None
    }
}

pub fn list(reply: &Value, shared: &Shared) -> anyhow::Result<Status> {
    let rows = items(&reply["policies"]).map(|it| {
        let suspended = items(&it["health"]).filter_map(suspension);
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

pub fn report(reply: &Value, shared: &Shared) -> anyhow::Result<Status> {
    shared.show(reply, |out| {
        comparison(out, reply, &["live".to_owned(), "shadow".to_owned()])?;
        let [live, shadow] =
            ["live", "shadow"].map(|side| reply[format!("{side}_mean_us")].as_f64().unwrap_or(0.0));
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
                mean("mean_us"),
                mean("mean_fuel"),
                text(&it["faults"]),
                text(&it["last_fault"]),
            ]
        });
        render::list(out, ["scorer", "calls", "µs", "fuel", "faults", "last fault"], rows)
    })
}

pub fn comparison(out: &mut dyn Write, reply: &Value, names: &[String; 2]) -> io::Result<()> {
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
