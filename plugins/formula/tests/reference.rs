//! Holds the evaluator to a plain reference, on random formulas.
//!
//! The reference works one row at a time, and has `None` where the evaluator has NaN. Formulas are
//! written with as few brackets as the grammar allows, so this tests the parser too.

#[path = "../../../tests/support/seeds.rs"]
mod seeds;

use billet_plugin_formula::Formula;
use billet_sdk::{Column, Configured, VETO};
use fastrand::Rng;
use serde_json::json;

const NUMBERS: [f64; 8] = [0.0, 1.0, -1.0, 2.0, 0.5, 3.0, 40.0, -7.25];
const WORDS: [&str; 6] = ["ams", "fra", "2", "0.5", "1Ki", "am"];

/// The inputs of one node.
#[derive(Clone)]
struct Row {
    metrics: [Option<f64>; 2],
    priority: f64,
    labels: [Option<&'static str>; 2],
    images: Vec<&'static str>,
    devices: Vec<f64>,
}

/// A formula, how tightly its last operator binds, and what it should give for a row.
struct Case<T> {
    source: String,
    binding: u8,
    value: Box<Reference<T>>,
}

type Reference<T> = dyn Fn(&Row) -> Option<T>;
type Operator<T, U> = (&'static str, u8, fn(T, T) -> U);

fn case<T>(source: String, binding: u8, value: impl Fn(&Row) -> Option<T> + 'static) -> Case<T> {
    Case { source, binding, value: Box::new(value) }
}

impl<T> Case<T> {
    /// Its source, as the operand of something that needs this `binding`.
    fn at(&self, binding: u8) -> String {
        if self.binding < binding { format!("({})", self.source) } else { self.source.clone() }
    }
}

fn pick<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.usize(..options.len())]
}

fn known(number: f64) -> Option<f64> {
    Some(number).filter(|number| !number.is_nan())
}

fn as_number(text: &str) -> Option<f64> {
    if text == "1Ki" { Some(1024.0) } else { text.parse().ok() }
}

fn choice<T: 'static>(condition: Case<bool>, then: Case<T>, otherwise: Case<T>) -> Case<T> {
    let source = format!("{} ? {} : {}", condition.at(1), then.at(1), otherwise.source);
    case(source, 0, move |row| {
        if (condition.value)(row)? { (then.value)(row) } else { (otherwise.value)(row) }
    })
}

/// The inner `None` is text that is not set.
fn text(rng: &mut Rng, depth: u32) -> Case<Option<&'static str>> {
    let index = rng.usize(..2);
    let word = pick(rng, &WORDS);
    match rng.u32(..if depth == 0 { 4 } else { 5 }) {
        0 => case(format!("'{word}'"), 7, move |_| Some(Some(word))),
        1 => case(format!("node.label.l{index}.orValue(\"{word}\")"), 7, move |row| {
            Some(row.labels[index].or(Some(word)))
        }),
        2 | 3 => case(format!("node.label['l{index}']"), 7, move |row| Some(row.labels[index])),
        _ => choice(condition(rng, depth - 1), text(rng, depth - 1), text(rng, depth - 1)),
    }
}

fn leaf(rng: &mut Rng) -> Case<f64> {
    let index = rng.usize(..2);
    let constant = pick(rng, &NUMBERS);
    match rng.u32(..10) {
        0..3 => case(constant.to_string(), 6, move |_| Some(constant)),
        3 => case("workload.priority".into(), 7, |row| Some(row.priority)),
        4 => case(format!("double(node.label.l{index})"), 7, move |row| {
            as_number(row.labels[index]?)
        }),
        5 => case("max(node.device_free.gpu)".into(), 7, |row| {
            row.devices.iter().copied().reduce(f64::max)
        }),
        6 => case("node.set.images.size()".into(), 7, |row| Some(row.images.len() as f64)),
        _ => case(format!("node.metric.m{index}"), 7, move |row| row.metrics[index]),
    }
}

fn number(rng: &mut Rng, depth: u32) -> Case<f64> {
    if depth == 0 {
        return leaf(rng);
    }
    let a = number(rng, depth - 1);
    let depth = rng.u32(..depth);
    let b = number(rng, depth);
    match rng.u32(..10) {
        0..3 => {
            let operators: [Operator<f64, f64>; 5] = [
                ("+", 4, |a, b| a + b),
                ("-", 4, |a, b| a - b),
                ("*", 5, |a, b| a * b),
                ("/", 5, |a, b| a / b),
                ("%", 5, |a, b| a % b),
            ];
            let (symbol, binding, apply) = pick(rng, &operators);
            let source = format!("{} {symbol} {}", a.at(binding), b.at(binding + 1));
            case(source, binding, move |row| known(apply((a.value)(row)?, (b.value)(row)?)))
        }
        3 => {
            let functions: [Operator<f64, f64>; 3] = [
                ("min", 7, |a, b| if a < b { a } else { b }),
                ("math.greatest", 7, |a, b| if a > b { a } else { b }),
                ("pow", 7, f64::powf),
            ];
            let (name, binding, apply) = pick(rng, &functions);
            let source = format!("{name}({}, {})", a.source, b.source);
            case(source, binding, move |row| known(apply((a.value)(row)?, (b.value)(row)?)))
        }
        4 => {
            let (name, apply) = pick(
                rng,
                &[("abs", f64::abs as fn(f64) -> f64), ("sqrt", f64::sqrt), ("int", f64::trunc)],
            );
            case(format!("{name}({})", a.source), 7, move |row| known(apply((a.value)(row)?)))
        }
        5 => case(format!("-{}", a.at(6)), 6, move |row| Some(-(a.value)(row)?)),
        6 => case(format!("({}).orValue({})", a.source, b.source), 7, move |row| {
            (a.value)(row).or((b.value)(row))
        }),
        7 if rng.bool() => {
            case(format!("[10, 20, -5][{}]", a.source), 7, move |row| match (a.value)(row)? {
                0.0 => Some(10.0),
                1.0 => Some(20.0),
                2.0 => Some(-5.0),
                _ => None,
            })
        }
        7 => {
            let index = rng.usize(..2);
            case(format!("price[node.label.l{index}]"), 7, move |row| match row.labels[index]? {
                "ams" => Some(0.21),
                "2" => Some(5.0),
                _ => None,
            })
        }
        _ => choice(condition(rng, depth), a, b),
    }
}

fn text_condition(rng: &mut Rng, depth: u32) -> Case<bool> {
    let a = text(rng, depth);
    let b = text(rng, depth);
    match rng.u32(..6) {
        0 => case(format!("{} != {}", a.at(4), b.at(4)), 3, move |row| {
            let both = (a.value)(row)?.zip((b.value)(row)?);
            Some(both.is_none_or(|(a, b)| a != b))
        }),
        1 => case(format!("{}.startsWith({})", a.at(7), b.source), 7, move |row| {
            let both = (a.value)(row)?.zip((b.value)(row)?);
            Some(both.is_some_and(|(a, b)| a.starts_with(b)))
        }),
        2 => case(format!("{} in ['ams', '2']", a.at(4)), 3, move |row| {
            Some(matches!((a.value)(row)?, Some("ams" | "2")))
        }),
        3 => case(format!("{} in node.set.images", a.at(4)), 3, move |row| {
            Some((a.value)(row)?.is_some_and(|image| row.images.contains(&image)))
        }),
        4 => case("node.label.l0 < node.label.l1".into(), 3, |row| {
            Some(as_number(row.labels[0]?)? < as_number(row.labels[1]?)?)
        }),
        _ => case("has(node.label.l0)".into(), 7, |row| Some(row.labels[0].is_some())),
    }
}

fn condition(rng: &mut Rng, depth: u32) -> Case<bool> {
    let below = depth.saturating_sub(1);
    match rng.u32(..if depth == 0 { 6 } else { 10 }) {
        0 | 1 => text_condition(rng, below),
        2 => {
            let a = number(rng, below);
            case(format!("has({})", a.source), 7, move |row| Some((a.value)(row).is_some()))
        }
        3 => {
            let a = number(rng, below);
            case(format!("{} in [0, -1, 0.5]", a.at(4)), 3, move |row| {
                Some([0.0, -1.0, 0.5].contains(&(a.value)(row)?))
            })
        }
        4 | 5 => {
            let operators: [Operator<f64, bool>; 6] = [
                ("<", 3, |a, b| a < b),
                ("<=", 3, |a, b| a <= b),
                (">", 3, |a, b| a > b),
                (">=", 3, |a, b| a >= b),
                ("==", 3, |a, b| a == b),
                ("!=", 3, |a, b| a != b),
            ];
            let (symbol, binding, holds) = pick(rng, &operators);
            let [a, b] = [(); 2].map(|()| number(rng, below));
            let source = format!("{} {symbol} {}", a.at(4), b.at(4));
            case(source, binding, move |row| Some(holds((a.value)(row)?, (b.value)(row)?)))
        }
        6 => {
            let a = condition(rng, below);
            case(format!("!{}", a.at(6)), 6, move |row| Some(!(a.value)(row)?))
        }
        7 => choice(condition(rng, below), condition(rng, below), condition(rng, below)),
        _ => {
            let (symbol, binding, settling) = pick(rng, &[("||", 1, true), ("&&", 2, false)]);
            let [a, b] = [(); 2].map(|()| condition(rng, below));
            let source = format!("{} {symbol} {}", a.at(binding), b.at(binding + 1));
            case(source, binding, move |row| match [(a.value)(row), (b.value)(row)] {
                sides if sides.contains(&Some(settling)) => Some(settling),
                [Some(_), Some(_)] => Some(!settling),
                _ => None,
            })
        }
    }
}

fn rows(rng: &mut Rng) -> Vec<Row> {
    let priority = pick(rng, &NUMBERS);
    let row = |rng: &mut Rng| Row {
        metrics: [(); 2].map(|()| Some(pick(rng, &NUMBERS)).filter(|_| rng.u32(..6) > 0)),
        priority,
        labels: [(); 2].map(|()| Some(pick(rng, &WORDS)).filter(|_| rng.u32(..6) > 0)),
        images: (0..rng.u32(..3)).map(|_| pick(rng, &WORDS)).collect(),
        devices: (0..rng.u32(..3)).map(|_| rng.f64()).collect(),
    };
    // Over one portion now and then; and a run of equal rows, which takes the short cuts.
    let count = pick(rng, &[1, 3, 40, 40, 40, 40, 40, 1100]);
    let mut rows = vec![row(rng); pick(rng, &[0, 0, 0, 0, 0, 0, 2, 1030])];
    rows.extend((0..count).map(|_| row(rng)));
    rows
}

fn offsets(lengths: impl Iterator<Item = usize>) -> Vec<u32> {
    let mut offsets = vec![0];
    for length in lengths {
        offsets.push(offsets[offsets.len() - 1] + length as u32);
    }
    offsets
}

fn scores(formula: &Configured<Formula>, rows: &[Row]) -> Vec<f64> {
    let words = WORDS.map(str::to_owned);
    let code = |label| WORDS.iter().position(|&word| Some(word) == label).unwrap_or(99) as u32;
    let metrics: [Vec<f64>; 2] =
        [0, 1].map(|at| rows.iter().map(|row| row.metrics[at].unwrap_or(f64::NAN)).collect());
    let codes: [Vec<u32>; 2] =
        [0, 1].map(|at| rows.iter().map(|row| code(row.labels[at])).collect());
    let images: Vec<String> = rows.iter().flat_map(|row| &row.images).map(|&x| x.into()).collect();
    let image_offsets = offsets(rows.iter().map(|row| row.images.len()));
    let devices: Vec<f64> = rows.iter().flat_map(|row| row.devices.clone()).collect();
    let device_offsets = offsets(rows.iter().map(|row| row.devices.len()));
    let column = |name: &String| match name.as_str() {
        "node.metric.m0" => Column::Numbers(&metrics[0]),
        "node.metric.m1" => Column::Numbers(&metrics[1]),
        "node.label.l0" => Column::Texts { values: &words, codes: &codes[0] },
        "node.label.l1" => Column::Texts { values: &words, codes: &codes[1] },
        "node.set.images" => Column::TextLists { values: &images, offsets: &image_offsets },
        "node.device_free.gpu" => {
            Column::NumberLists { values: &devices, offsets: &device_offsets }
        }
        "workload.priority" => Column::Number(rows[0].priority),
        other => panic!("no formula names {other}"),
    };
    let columns: Vec<Column> = formula.setup().inputs().iter().map(column).collect();
    assert_eq!(formula.explain(rows.len(), &columns).unwrap().len(), rows.len());
    formula.score(rows.len(), &columns).unwrap()
}

#[test]
fn random_formulas_give_what_the_reference_does() {
    let [mut numbers, mut unknowns, mut vetoes] = [0; 3];
    for seed in seeds::seeds(1000) {
        let rng = &mut Rng::with_seed(seed);
        let score = number(rng, 1 + seed as u32 % 4);
        let veto = if rng.bool() { Some(condition(rng, 2)) } else { None };
        let config = json!({
            "score": score.source,
            "veto": veto.as_ref().map(|veto| &veto.source),
            "range": [-50, 2000],
            "tables": {"price": {"ams": 0.21, "2": 5}},
        });
        let formula = Configured::<Formula>::new(&config.to_string())
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let rows = rows(rng);
        for (row, actual) in rows.iter().zip(scores(&formula, &rows)) {
            let expected = match veto.as_ref().map_or(Some(false), |veto| (veto.value)(row)) {
                Some(true) => Some(VETO),
                Some(false) => (score.value)(row).map(|score| score.clamp(-50.0, 2000.0)),
                None => None,
            };
            assert_eq!(known(actual), expected, "seed {seed}: {config}");
            match expected {
                Some(VETO) => vetoes += 1,
                Some(_) => numbers += 1,
                None => unknowns += 1,
            }
        }
    }
    assert!([numbers, unknowns, vetoes].iter().all(|&count| count > 1000));
}
