//! Holds what clients were told against the log, which it replays by itself.

use std::collections::BTreeMap;

use serde_json::{Value, json};

pub const CORES: u64 = 8;

#[derive(Clone, Debug)]
pub enum Asked {
    /// No other request has its mark, which goes into a label or a weight.
    Declare {
        mark: u64,
    },
    Swap {
        mark: u64,
    },
    Delete {
        name: String,
    },
    List,
}

#[derive(Clone, Debug)]
pub enum Told {
    Done(Value),
    /// Nothing was changed, as of this revision or an earlier one.
    Refused {
        status: u16,
        revision: u64,
    },
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub asked: Asked,
    /// The last revision that any client had been told of when it began.
    pub after: u64,
    pub told: Told,
}

/// The node of each replica.
type Placed = BTreeMap<(String, u64), String>;

#[derive(Clone, Default)]
struct Moment {
    cores: BTreeMap<String, u64>,
    placed: Placed,
}

fn entry(allocation: &Value) -> ((String, u64), String) {
    let text = |field: &str| allocation[field].as_str().unwrap().to_owned();
    ((text("workload"), allocation["replica"].as_u64().unwrap_or(0)), text("node"))
}

fn placed(list: &Value) -> Placed {
    list.as_array().unwrap().iter().map(entry).collect()
}

fn changes(commit: &Value) -> impl Iterator<Item = &Value> {
    commit["changes"].as_array().unwrap().iter()
}

/// The state at each revision, from 0.
fn replay(log: &[Value], faults: &mut Vec<String>) -> Vec<Moment> {
    let (mut now, mut moments) = (Moment::default(), vec![Moment::default()]);
    for (commit, revision) in log.iter().zip(1..) {
        assert_eq!(commit["revision"], revision, "the log is whole");
        for change in changes(commit) {
            let (kind, it) = change.as_object().unwrap().iter().next().unwrap();
            match kind.as_str() {
                "put_workload" => {
                    _ = now.cores.insert(
                        it["name"].as_str().unwrap().into(),
                        it["requests"]["cpu"].as_u64().unwrap(),
                    )
                }
                "remove_workload" => _ = now.cores.remove(it.as_str().unwrap()),
                "release" => _ = now.placed.remove(&entry(it).0),
                "allocate" if now.placed.insert(entry(it).0, entry(it).1).is_some() => {
                    faults.push(format!("placed twice: {it} at {revision}"));
                }
                _ => {}
            }
        }
        let mut used = BTreeMap::<&str, u64>::new();
        now.placed
            .iter()
            .for_each(|((name, _), node)| *used.entry(node).or_default() += now.cores[name]);
        faults.extend(
            used.iter()
                .filter(|it| *it.1 > CORES)
                .map(|it| format!("overbooked: {it:?} at {revision}")),
        );
        moments.push(now.clone());
    }
    moments
}

impl Asked {
    fn is_in(&self, commit: &Value) -> bool {
        changes(commit).any(|it| match self {
            Self::Declare { mark } => {
                it["put_workload"]["labels"]["mark"].as_str() == Some(&mark.to_string())
            }
            Self::Swap { mark } => {
                it["activate_policy"]["version"]["policy"]["scorers"][0]["weight"] == *mark as f64
            }
            Self::Delete { name } => it["remove_workload"] == *name,
            Self::List => false,
        })
    }
}

impl Call {
    fn fault(&self, log: &[Value], moments: &[Moment]) -> Option<&'static str> {
        let is_marked = matches!(self.asked, Asked::Declare { .. } | Asked::Swap { .. });
        let times = log.iter().filter(|commit| is_marked && self.asked.is_in(commit)).count();
        match (&self.asked, &self.told) {
            _ if times > 1 => Some("made twice"),
            (Asked::Delete { name }, &Told::Refused { status: 404, revision }) => {
                let mut possible =
                    moments.iter().take(revision as usize + 1).skip(self.after as usize);
                possible.all(|it| it.cores.contains_key(name)).then_some("said to be missing")
            }
            (_, Told::Refused { .. }) => (times > 0).then_some("refused but made"),
            (_, Told::Unknown) => None,
            (asked, Told::Done(reply)) => {
                let revision = reply["revision"].as_u64().unwrap();
                let Some(then) = moments.get(revision as usize) else { return Some("lost") };
                let holds = |(replica, node): (_, String)| then.placed.get(&replica) == Some(&node);
                match asked {
                    _ if revision < self.after => Some("from the past"),
                    Asked::List => (placed(&reply["allocations"]) != then.placed)
                        .then_some("read what never was"),
                    _ if !asked.is_in(&log[revision as usize - 1]) => Some("lost"),
                    Asked::Declare { .. } => (!placed(&reply["placements"]).into_iter().all(holds))
                        .then_some("placed elsewhere"),
                    _ => None,
                }
            }
        }
    }
}

/// `ends` has each server's allocations at the end of the log.
pub fn faults(calls: &[Call], log: &[Value], ends: &[Value]) -> Vec<String> {
    let mut faults = Vec::new();
    let moments = replay(log, &mut faults);
    faults.extend(
        calls.iter().filter_map(|call| Some(format!("{}: {call:?}", call.fault(log, &moments)?))),
    );
    let astray =
        ends.iter().enumerate().filter(|(_, end)| placed(end) != moments[log.len()].placed);
    faults.extend(astray.map(|(server, _)| format!("astray: server {server}")));
    faults
}

#[test]
fn the_checker_passes_a_sound_history_and_names_each_way_of_spoiling_it() {
    let on = |replica: u64, node: &str| json!({"workload": "w", "replica": replica, "node": node});
    let put =
        json!({"put_workload": {"name": "w", "requests": {"cpu": 5}, "labels": {"mark": "7"}}});
    let log = |second: Value| {
        [
            json!({"revision": 1, "changes": [put, {"allocate": on(0, "a")}]}),
            json!({"revision": 2, "changes": [second]}),
        ]
    };
    let (sound, end) = (log(json!({"allocate": on(1, "b")})), json!([on(0, "a"), on(1, "b")]));
    let declare = |mark, told| Call { asked: Asked::Declare { mark }, after: 0, told };
    let done = |node| Told::Done(json!({"revision": 1, "placements": [on(0, node)]}));
    let list = |after, node| Call {
        asked: Asked::List,
        after,
        told: Told::Done(json!({"revision": 1, "allocations": [on(0, node)]})),
    };
    let refused = |status| Told::Refused { status, revision: 2 };

    let calls =
        [declare(7, done("a")), declare(8, refused(503)), declare(9, Told::Unknown), list(1, "a")];
    assert_eq!(faults(&calls, &sound, &[end]), [""; 0]);
    for (found, expected) in [
        (faults(&[declare(8, done("a"))], &sound, &[]), "lost"),
        (faults(&[declare(7, done("b"))], &sound, &[]), "placed elsewhere"),
        (faults(&[declare(7, refused(503))], &sound, &[]), "refused but made"),
        (faults(&[declare(7, Told::Unknown)], &log(put.clone()), &[]), "made twice"),
        (
            faults(
                &[Call { asked: Asked::Delete { name: "w".into() }, after: 1, told: refused(404) }],
                &sound,
                &[],
            ),
            "said to be missing",
        ),
        (faults(&[list(2, "a")], &sound, &[]), "from the past"),
        (faults(&[list(0, "b")], &sound, &[]), "read what never was"),
        (faults(&[], &log(json!({"allocate": on(1, "a")})), &[]), "overbooked"),
        (faults(&[], &log(json!({"allocate": on(0, "b")})), &[]), "placed twice"),
        (faults(&[], &sound, &[json!([on(0, "a")])]), "astray"),
    ] {
        assert!(found.len() == 1 && found[0].starts_with(expected), "{expected}: {found:?}");
    }
}
