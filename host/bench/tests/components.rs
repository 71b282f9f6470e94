//! Holds the real components to the engine's reference, and to their native builds.

#[path = "../../engine/tests/reference/compare.rs"]
mod compare;
#[path = "../../engine/tests/reference/plain.rs"]
mod plain;
#[path = "../../engine/tests/reference/world.rs"]
mod world;

use std::sync::{Arc, LazyLock};

use billet_bench::equivalents::EQUIVALENTS;
use billet_bench::{native, standard};
use billet_catalog::Catalog;
use billet_engine::input::INPUTS;
use billet_engine::policy::{Policy, PolicySpec};
use billet_engine::spec::WorkloadSpec;
use billet_engine::{Change, Explain, Placer, ScheduledFleet};
use billet_sandbox::{Limits, Sandbox};
use compare::{fleet, place, spec};
use world::World;

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let cache = concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled");
    Catalog::new(
        Sandbox::new(Some(cache.into()), Arc::new(|_, line| panic!("a built-in logged {line}")))
            .unwrap(),
    )
});

fn sandboxed(spec: &PolicySpec) -> Policy {
    billet_catalog::build("test", spec, |plugin| CATALOG.builtin(plugin), billet_catalog::AUDITED)
        .unwrap()
}

#[test]
fn winners_totals_and_rankings_are_the_references() {
    compare::check_against_reference(sandboxed);
}

#[test]
fn the_order_of_the_input_changes_nothing() {
    compare::check_order_is_irrelevant(sandboxed);
}

#[test]
fn the_native_builds_answer_as_the_components_do() {
    for seed in 3000..3100 {
        let world = World::new(seed);
        let spec = spec(&world);
        let components = sandboxed(&spec);
        let start =
            |at: usize| native::start(&spec.scorers[at].plugin, &spec.scorers[at].config.json());
        let natives =
            Policy::new(components.id.name.clone(), components.id.digest.clone(), &spec, start)
                .unwrap();
        assert_eq!(
            place(&mut fleet(&world), &natives),
            place(&mut fleet(&world), &components),
            "seed {seed}"
        );
    }
}

#[test]
fn every_built_in_describes_itself_with_a_schema() {
    for (name, _) in billet_catalog::PLUGINS {
        let manifest = CATALOG.builtin(name).unwrap().describe(name, Limits::default()).unwrap();
        let schema: serde_json::Value = serde_json::from_str(&manifest.config_schema).unwrap();
        assert_eq!(
            (manifest.name.as_str(), &schema["additionalProperties"]),
            (*name, &false.into())
        );
        for (setting, about) in schema["properties"].as_object().into_iter().flatten() {
            assert!(
                include_str!("../../../docs/reference/plugins.md")
                    .contains(&format!("`{setting}`")),
                "{name}.{setting}"
            );
            assert!(about.get("type").is_some(), "{name}.{setting}");
        }
    }
}

#[test]
fn formulas_give_the_scores_of_the_plugins_that_they_stand_for() {
    let now = standard::now();
    let mut fleet = ScheduledFleet::load(standard::fleet(1200).unwrap(), now).unwrap();
    let request =
        WorkloadSpec { count: Some(3), spread: Vec::new(), ..standard::request().unwrap() };
    fleet.apply(Change::PutWorkload(Arc::new(request)), now).unwrap();
    for equivalent in EQUIVALENTS {
        let [of_plugin, of_formula] = equivalent.policies().unwrap().map(|spec| {
            let answer = Placer::new(&mut fleet.clone(), &sandboxed(&spec), now)
                .explaining(Explain::All)
                .place(["request"]);
            let candidates = answer.placements.into_iter().flat_map(|placed| placed.candidates);
            candidates.map(|node| (node.node, node.total.to_bits())).collect::<Vec<_>>()
        });
        assert!(of_plugin.len() > 3000 && of_plugin == of_formula, "{}", equivalent.plugin);
    }
}

#[test]
fn the_formula_plugin_knows_the_hosts_inputs() {
    let lines = INPUTS.iter().map(|input| format!("{} {}\n", input.name, input.shape.name()));
    assert_eq!(billet_plugin_formula::KNOWN_INPUTS, lines.collect::<String>());
}
