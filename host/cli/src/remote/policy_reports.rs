//! What `billet policy` prints.

use std::io::{self, Write};

use billet_engine::answer::Placement;
use billet_engine::wording::counted;
use serde_json::Value;

use super::{Shared, items, short, text};
use crate::exit::Status;
use crate::render;

pub fn scorers(version: &Value) -> String {
    let scorer = |scorer: &Value| {
        let name = text(scorer.get("name").unwrap_or(&scorer["plugin"]));
        match scorer["weight"].as_f64() {
            Some(weight) if weight != 1.0 => format!("{name}×{weight}"),
            _ => name,
        }
    };
    let policy = &version["policy"];
    let mut words: Vec<String> = items(&policy["scorers"]).map(scorer).collect();
    words.extend(items(&policy["order"]).map(|listed| format!("order:{}", scorer(listed))));
    words.join(" ")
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
    let rows = items(&reply["policies"]).map(|policy| {
        let mut notes: Vec<String> = items(&policy["health"]).filter_map(suspension).collect();
        if policy["shadow_digest"].is_string() {
            notes.push("has a shadow".to_owned());
        }
        let wanted = &policy["file"]["wanted_digest"];
        if let Some(error) = policy["file"]["last_error"].as_str() {
            notes.push(format!("its file was refused: {error}"));
        } else if wanted.is_string() && *wanted != policy["digest"] {
            notes.push(format!("its file has {}", short(wanted)));
        }
        [
            text(&policy["name"]),
            text(&policy["version"]),
            short(&policy["digest"]),
            scorers(policy),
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

/// Prints how a shadow policy has fared against the live one.
pub fn report(reply: &Value, shared: &Shared) -> anyhow::Result<Status> {
    shared.show(reply, |out| {
        comparison(out, reply, &["live".to_owned(), "shadow".to_owned()])?;
        let [live, shadow] =
            ["live", "shadow"].map(|side| reply[format!("{side}_mean_us")].as_f64().unwrap_or(0.0));
        writeln!(
            out,
            "\nA request took {live} µs live and {shadow} µs in the shadow, which dropped {}.\n",
            reply["dropped"]
        )?;
        let rows = items(&reply["scorers"]).map(|scorer| {
            let mean = |field: &str| format!("{:.0}", scorer[field].as_f64().unwrap_or(0.0));
            [
                text(&scorer["scorer"]),
                text(&scorer["calls"]),
                mean("mean_us"),
                mean("mean_fuel"),
                text(&scorer["faults"]),
                text(&scorer["last_fault"]),
            ]
        });
        render::list(out, ["scorer", "calls", "µs", "fuel", "faults", "last fault"], rows)
    })
}

/// Prints where two policies disagree: a few examples, then the totals.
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
        "{from} and {to} disagree on {} of {} ({:.0}%), in {}. {to} leaves {} newly unplaced, and \
         places {} more.",
        count("disagreements"),
        counted(count("decisions"), "decision"),
        100.0 * reply["disagreement_rate"].as_f64().unwrap_or(0.0),
        counted(count("requests"), "request"),
        count("newly_unplaced"),
        count("newly_placed"),
    )?;
    match reply.get("outcomes") {
        Some(outcomes) => render::outcomes(out, outcomes, names),
        None => Ok(()),
    }
}
