//! What single formulas give, and how wrong ones are refused.

use billet_plugin_formula::Formula;
use billet_sdk::{Column, Configured};
use serde_json::{Value, json};

fn configured(mut config: Value) -> Result<Configured<Formula>, String> {
    config["tables"] = json!({"price": {"ams": 0.21, "fra": 0.34}, "tariff": {"10": 7, "23": 2}});
    Configured::new(&config.to_string())
}

/// The score and the reason for one node, at 10:30 UTC on a Monday.
fn judged(config: Value) -> (f64, String) {
    let formula = configured(config).unwrap();
    let column = |name: &String| match name.as_str() {
        "fleet.now" => Column::Number(1_767_609_000.0),
        "node.metric.disk_ms" | "pair.neighbour_requests_in.zone:cpu:app=db" => {
            Column::Number(45.5)
        }
        "node.free.nvidia.com/gpu" | "node.matches.zone in a,b" => Column::Number(1.0),
        "node.capacity.gpu" => Column::Number(0.0),
        "node.label.site" => Column::Text(Some("ams")),
        "node.label.utc" => Column::Text(Some("-11")),
        "node.label.disk" => Column::Text(Some("2Gi")),
        label if label.starts_with("node.label.") => Column::Text(None),
        _ => Column::Number(f64::NAN),
    };
    let mut columns: Vec<Column> = formula.setup().inputs().iter().map(column).collect();
    let score = formula.score(1, &columns).unwrap()[0];
    columns.extend(formula.setup().reason_inputs().iter().map(column));
    (score, formula.explain(1, &columns).unwrap().remove(0))
}

#[test]
fn each_part_of_the_language_gives_what_the_manual_says() {
    for (score, expected) in [
        ("7 / 2 // every number is a double", 3.5),
        ("1e2 - .5 - 2.", 97.5),
        ("node.free['nvidia.com/gpu']", 1.0),
        ("node.matches['zone in a,b'] ? 5 : 6", 5.0),
        ("pair.neighbour_requests_in.zone.cpu['app=db']", 45.5),
        ("tables.price[node.label.site] + price.fra", 0.55),
        ("{'ams': 3, 'fra': 4}[node.label.site]", 3.0),
        ("node.label.site in price && !('rack' in node.label) ? 1 : 0", 1.0),
        ("node.label.rack == 'r1' ? 50 : 0", 0.0),
        ("node.label.disk / quantity('512Mi')", 4.0),
        ("duration('1h 30m') / duration('90s')", 60.0),
        ("hour() * 10 + weekday()", 101.0),
        ("tariff[hour(node.label.utc)] * 10 + weekday(-11)", 20.0),
        ("has(node.capacity.gpu) || has(node.metric.silent) ? 1 : 0", 0.0),
        ("node.metric.?silent.orValue(9)", 9.0),
        ("clamp(node.metric.disk_ms, 0, 40) + min([3, 1, 2]) + max(1, 2, 3)", 44.0),
        ("round(log(exp(2))) + log2(8) + log10(100) + floor(0.9) + ceil(0.1)", 8.0),
        ("node.label.site.endsWith('ms') && node.label.site.contains('m') ? size('abc') : 0", 3.0),
        ("node.label.site < 'b' ? 1 : 0", 1.0),
        ("-1 / 0", -1000.0),
    ] {
        assert_eq!(judged(json!({"score": score})).0, expected, "{score}");
    }
}

#[test]
fn a_reason_gives_the_values_that_were_read() {
    for (config, reason) in [
        (
            json!({"score": "price[node.label.site] * node.metric.disk_ms + node.metric.silent"}),
            "node.label.site = ams, price[node.label.site] = 0.21, node.metric.disk_ms = 45.5, \
             node.metric.silent = unknown",
        ),
        (
            json!({"veto": "node.metric.disk_ms\n > 40"}),
            "node.metric.disk_ms > 40, as node.metric.disk_ms = 45.5",
        ),
        (json!({"score": "hour(1)", "range": [0, 5]}), "hour(1) = 11; 11 is clamped to the range"),
        (
            json!({"score": "1", "reason": "{node.metric.disk_ms / 3} ms in {node.label.rack}."}),
            "15.167 ms in not set.",
        ),
    ] {
        assert_eq!(judged(config).1, reason);
    }
}

#[test]
fn it_asks_only_for_the_inputs_that_it_names() {
    let config = json!({
        "score": "node.metric.a + node.metric['a']",
        "reason": "{node.metric.a} on {node.name}",
    });
    let formula = configured(config).unwrap();
    assert_eq!(formula.setup().inputs(), ["node.metric.a"]);
    assert_eq!(formula.setup().reason_inputs(), ["node.name"]);
    assert_eq!(formula.setup().answers(), (-1000.0, 1000.0, false));
    assert_eq!(configured(json!({"veto": "true"})).unwrap().setup().answers(), (0.0, 0.0, true));
}

#[test]
fn a_mistake_is_named_and_has_carets_under_it() {
    for (score, wrong, cause) in [
        ("2 * node.metrics.disk_ms", "node.metrics.disk_ms", "did you mean node.metric.disk_ms?"),
        ("nod.fre['x.io/a']", "nod.fre['x.io/a']", "did you mean node.free[\"x.io/a\"]?"),
        ("1 +\n disk_ms", "disk_ms", "did you mean node.metric.disk_ms?"),
        ("prize[node.name]", "prize", "did you mean the table \"price\"?"),
        ("price.amz", "price.amz", "did you mean \"ams\"?"),
        ("sqr(2)", "sqr", "did you mean \"sqrt\"?"),
        ("pow(2)", "pow", "takes 2 arguments, not 1"),
        ("node.label.disk-type", "type", "goes in brackets"),
        ("node.label.site == ams ? 1 : 0", "ams", "text goes in quotes"),
        ("node.free[node.name]", "node.name", "must be written out"),
        ("pair.neighbours_in.zone", "pair.neighbours_in.zone", "[\"KEY\"][\"SELECTOR\"]"),
        ("fleet.mean.node.name", "fleet.mean.node.name", "not a number about a node"),
        ("5 * (1 < 2)", "1 < 2", "write (CONDITION ? 1 : 0)"),
        ("1 ? 2 : 3", "1", "expected a condition"),
        ("'é' + node.name", "'é'", "expected a number, but this is text"),
        ("1 in [1, 'a'] ? 1 : 0", "'a'", "not both"),
        ("1 = 1", "=", "write =="),
        ("1 > 0 and 2 > 1", "and", "write &&"),
        ("node.free.memory / 16Gi", "16Gi", "quantity(\"16Gi\")"),
        ("quantity('16 gigs')", "'16 gigs'", "not a number"),
        ("size('abc)", "'", "never closed"),
        ("(1 + 2", "", "expected \")\", but the formula ends"),
        ("", "", "expected a value"),
    ] {
        let error = configured(json!({"score": score})).err().expect(score);
        let [first, line, carets] = error.lines().collect::<Vec<_>>()[..] else {
            panic!("{error}")
        };
        let marked = line.chars().zip(carets.chars()).filter(|&(_, mark)| mark == '^');
        assert_eq!(marked.map(|(character, _)| character).collect::<String>(), wrong, "{error}");
        assert!(first.contains(cause) && first.ends_with("(in config.score)"), "{error}");
    }
}

#[test]
fn size_and_depth_are_limited() {
    for (score, cause) in [
        (format!("1{}", " ".repeat(4096)), "4097 bytes of formula is over the limit of 4096"),
        ("(".repeat(4000), "over the limit of 100 levels"),
        (format!("{}1", "-".repeat(4000)), "over the limit of 100 levels"),
        (format!("{}1", "1+".repeat(2000)), "over the limit of 100 levels"),
        (format!("size(node.name{})", ".orValue('a')".repeat(60)), "several fallbacks"),
    ] {
        let error = configured(json!({"score": score})).err().unwrap();
        assert!(error.contains(cause) && error.len() < 500, "{error}");
    }
    let many = format!("max({}node.metric.disk_ms)", "1,".repeat(2000));
    assert_eq!(judged(json!({"score": many})).0, 45.5);
}
