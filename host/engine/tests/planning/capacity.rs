use std::sync::Arc;

use billet_engine::capacity::Capacity;
use billet_engine::policy::Policy;
use billet_engine::spec::{FleetSpec, Kind, WorkloadSpec};
use billet_engine::{Change, Placer, ScheduledFleet};
use fastrand::Rng;
use serde_json::{Value, json};

use crate::fleets::*;
use crate::policies::Policies;
use crate::seeds::seeds;
use crate::specs;

fn count(fleet: &Value, workload: Value) -> Capacity {
    let mut fleet = load(&with(fleet.clone(), "new", workload));
    Placer::new(&mut fleet, &Policy::blank(), now()).capacity("new").unwrap()
}

#[test]
fn the_count_is_what_raising_the_count_would_place() {
    let policies = Policies::new(false);
    let mut total = 0;
    for seed in seeds(200) {
        let rng = &mut Rng::with_seed(seed);
        let nodes = (0..8).map(|number| specs::node(rng, format!("n{number}"))).collect();
        let workloads =
            (0..4).map(|number| specs::workload(rng, format!("w{number}"), None)).collect();
        let mut fleet =
            ScheduledFleet::load(FleetSpec { nodes, workloads, ..FleetSpec::default() }, now())
                .unwrap();
        policies.placer(&mut fleet, now()).place_all();
        // With a choice of domain or of standby, the scorers need not find the most.
        let mut new = specs::workload(rng, "new".to_owned(), None);
        new.requests.entry("cpu".to_owned()).and_modify(|cpu| *cpu = "500m".parse().unwrap());
        let (gang, standby, within, affinity_to, anti_affinity) = Default::default();
        let new = WorkloadSpec {
            kind: Kind::Service,
            count: Some(500),
            gang,
            standby,
            within,
            affinity_to,
            anti_affinity,
            ..new
        };
        fleet.apply(Change::PutWorkload(Arc::new(new)), now()).unwrap();

        let fits = policies.placer(&mut fleet.clone(), now()).capacity("new").unwrap().fits;
        assert_eq!(
            fits,
            policies.placer(&mut fleet, now()).place(["new"]).placements.len(),
            "seed {seed}"
        );
        total += fits;
    }
    assert!(total > 1000);
}

#[test]
fn it_names_what_runs_out_on_each_node() {
    let fleet = with(
        spec(&[("a", 9000, &[1]), ("b", 4, &[4]), ("c", 9000, &[])]),
        "c",
        json!({"devices": {"gpu": 2}}),
    );
    let fleet = with(fleet, "a", json!({"devices": {"gpu": 1000}}));
    let capacity = count(&fleet, json!({"requests": {"cpu": 4, "gpu": 0.3}}));
    let limits: Vec<_> =
        capacity.limits.iter().map(|limit| (&*limit.reason, limit.nodes.join(","))).collect();
    assert_eq!(capacity.fits, 2249 + 6);
    assert_eq!(limits, [("not enough cpu", "a,b".to_owned()), ("not enough gpu", "c".to_owned())]);
}

#[test]
fn skew_a_domain_and_a_quota_each_bound_the_count() {
    let mut fleet = spec(&[("a1", 10, &[]), ("a2", 10, &[]), ("b", 3, &[])]);
    let plain = |field: &str, value: Value| json!({"requests": {"cpu": 1}, field: value});
    assert_eq!(
        count(&fleet, plain("spread", json!([{"attribute": "rack", "max_skew": 1}]))).fits,
        7
    );
    let within = count(&fleet, plain("within", json!([{"attribute": "rack", "required": true}])));
    assert_eq!((within.fits, within.domain.as_deref()), (20, Some("rack a")));
    assert!(count(&fleet, json!({})).at_least);
    fleet["queues"] = json!([{"name": "team", "limit": {"cpu": 5}}]);
    let limited = count(&fleet, plain("queue", json!("team")));
    assert_eq!((limited.fits, limited.beyond_quota), (5, Some(23)));
}
