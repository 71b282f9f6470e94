//! The `formula` plugin's parser and evaluator, run natively.

use billet_engine::input::{INPUTS, Shape};
use billet_plugin_formula::Formula;
use billet_sdk::{Column, Configured, VETO};
use serde_json::json;

/// Tries the input as a score, a veto and a reason. What loads must keep the contract.
pub fn formula(bytes: &[u8]) -> Option<()> {
    let text = str::from_utf8(bytes).ok()?;
    let mut accepted = None;
    for setting in ["score", "veto", "reason"] {
        let mut config = json!({"score": "0", "tables": {"price": {"a": 1, "2": 3}}});
        config[setting] = text.into();
        match Configured::<Formula>::new(&config.to_string()) {
            Ok(formula) => {
                exercise(&formula);
                accepted = Some(());
            }
            Err(error) if error.ends_with("inputs is over the limit of 128") => {}
            Err(error) => assert!(error.ends_with('^') && error.lines().count() == 3, "{error}"),
        }
    }
    accepted
}

/// The host's own shape for an input, so that a name which it would not know is a finding.
fn shape(name: &str) -> Shape {
    let kind = INPUTS.iter().find(|kind| match kind.name.find(char::is_uppercase) {
        Some(key) => name.starts_with(&kind.name[..key]),
        None => name == kind.name,
    });
    kind.unwrap_or_else(|| panic!("it asks for {name}")).shape
}

fn exercise(formula: &Configured<Formula>) {
    let texts = ["a".to_owned(), "2".to_owned()];
    let numbers = [-2.5, 0.0, f64::NAN];
    let offsets = [0, 0, 1, 2];
    let column = |name: &String| match shape(name) {
        Shape::Number => Column::Numbers(&numbers),
        Shape::Text => Column::Texts { values: &texts, codes: &[0, 1, 9] },
        Shape::NumberList => Column::NumberLists { values: &numbers, offsets: &offsets },
        Shape::TextList => Column::TextLists { values: &texts, offsets: &offsets },
    };
    let mut columns: Vec<Column> = formula.setup().inputs().iter().map(column).collect();
    let (lowest, highest, may_veto) = formula.setup().answers();
    for score in formula.score(3, &columns).expect("the columns have the shapes that it asked for")
    {
        let is_veto = may_veto && score == VETO;
        assert!(score.is_nan() || is_veto || (lowest..=highest).contains(&score), "{score}");
    }
    columns.extend(formula.setup().reason_inputs().iter().map(column));
    let reasons = formula.explain(3, &columns).expect("as above");
    assert!(reasons.iter().all(|reason| reason.len() <= 1024));
}
