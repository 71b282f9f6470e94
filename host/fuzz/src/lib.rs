//! Fuzz targets. Each panics if a parser does, or if what it accepts does not survive being written
//! and read again.
//!
//! **Internal to Billet:** this Rust API may change in any release.

mod formula;

use std::fmt::{Debug, Display};
use std::str::FromStr;

use billet_engine::policy::Policy;
use billet_engine::spec::FleetSpec;
use billet_engine::{Placer, Quantity, ScheduledFleet, Span, Timestamp};
use billet_formats::prometheus::{Scrape, is_scrape};
use billet_formats::{FleetReader, Format, Ganeti, ReadError, Source, Trace};
use serde_json::json;

/// Returns something if the input was accepted.
pub type Target = fn(&[u8]) -> Option<()>;

pub const TARGETS: [(&str, Target); 8] = [
    ("quantity", quantity),
    ("constraint", constraint),
    ("table", |bytes| fleet_file("f.csv", bytes)),
    ("document", |bytes| fleet_file("f.yaml", bytes)),
    ("ganeti", ganeti),
    ("trace", trace),
    ("scrape", scrape),
    ("formula", formula::formula),
];

/// Enough to reach every filter, and few enough to keep the fuzzer quick.
const DECISIONS: usize = 8;

fn now() -> Timestamp {
    Timestamp::from_unix_ms(1_700_000_000_000)
}

fn reads_back<T: FromStr + Display + Debug + PartialEq>(text: &str) -> Option<()> {
    let value: T = text.parse().ok()?;
    assert_eq!(value.to_string().parse().ok(), Some(value), "from {text:?}");
    Some(())
}

fn quantity(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    reads_back::<Quantity>(text).or(reads_back::<Span>(text)).or(reads_back::<Timestamp>(text))
}

fn load(name: &str, bytes: &[u8]) -> Result<(ScheduledFleet, Ganeti), ReadError> {
    let mut reader = FleetReader::default();
    reader.add(&Source::decode(name.into(), bytes)?)?;
    let ganeti = std::mem::take(&mut reader.ganeti);
    let (fleet, _warnings) = reader.finish(now())?;
    Ok((fleet, ganeti))
}

/// Places a little, and then does what `--out` does.
fn exercise(mut fleet: ScheduledFleet) {
    let policy = Policy::blank();
    let mut decisions = 0..DECISIONS;
    Placer::new(&mut fleet, &policy, now()).watched(&mut || decisions.next().is_some()).place_all();
    let spec = fleet.to_spec();
    for format in [Format::Yaml, Format::Json] {
        let mut written = Vec::new();
        format.write(&spec, &mut written).expect("a fleet can be written");
        let again = load("out", &written)
            .map(|(loaded, _)| loaded.to_spec())
            .map_err(|error| error.to_string());
        assert_eq!(again.as_ref(), Ok(&spec), "{}", String::from_utf8_lossy(&written));
    }
}

fn fleet_file(name: &str, bytes: &[u8]) -> Option<()> {
    let (fleet, _) = load(name, bytes).ok()?;
    if fleet.to_spec() == FleetSpec::default() {
        return None;
    }
    exercise(fleet);
    Some(())
}

/// The lines are an attribute, an operator, a node's label, and the value or values.
fn constraint(bytes: &[u8]) -> Option<()> {
    let lines: Vec<&str> = str::from_utf8(bytes).ok()?.lines().collect();
    let [attribute, operator, label, values @ ..] = &lines[..] else { return None };
    let value = match values {
        [] => json!(null),
        [one] => json!(one),
        several => json!(several),
    };
    let fleet = json!({
        "nodes": [
            {"name": "a", "labels": {"k": label}, "metrics": {"temp": 50}, "capacity": {"cpu": 4}},
            {"name": "b"},
        ],
        "workloads": [
            {
                "name": "w",
                "count": 2,
                "constraints": [{"attribute": attribute, "operator": operator, "value": value}],
            },
        ],
    });
    fleet_file("f.json", fleet.to_string().as_bytes())
}

fn ganeti(bytes: &[u8]) -> Option<()> {
    let (fleet, ganeti) = load("f.data", bytes).ok()?;
    let mut written = Vec::new();
    if ganeti.write(&fleet.to_spec(), &mut written).is_ok() {
        let again = load("out.data", &written)
            .map(|(loaded, _)| loaded.to_spec().allocations)
            .map_err(|error| error.to_string());
        assert_eq!(again, Ok(fleet.to_spec().allocations), "{}", String::from_utf8_lossy(&written));
    }
    fleet.balance(&Default::default());
    exercise(fleet);
    Some(())
}

fn trace(bytes: &[u8]) -> Option<()> {
    let nodes = br#"{"nodes": [{"name": "a", "capacity": {"cpu": 4, "memory": "8Gi"}},
        {"name": "b", "capacity": {"cpu": 1}}]}"#;
    let (fleet, _) = load("f.json", nodes).expect("the fleet is sound");
    let nodes = fleet.to_spec().nodes;
    let trace = Trace::read(&Source::decode("t".into(), bytes).ok()?, &nodes).ok()?;
    assert!(trace.jobs.is_sorted_by_key(|job| job.arrival));
    assert!(trace.jobs.iter().all(|job| job.arrival.ms() >= 0 && job.runtime.ms() >= 0));
    Some(())
}

fn scrape(bytes: &[u8]) -> Option<()> {
    let source =
        Source::decode("body".into(), bytes).ok().filter(|source| is_scrape(&source.text))?;
    let scrape = Scrape::read(&source).ok()?;
    assert!(
        scrape.metrics.values().chain(&scrape.load_average).all(|value| value.is_finite()),
        "{scrape:?}"
    );
    Some(())
}
