//! Write a Billet scorer: implement [`Scorer`], and call [`export!`].
//!
//! ```
//! use billet_sdk::{Node, Number, Scorer, Setup, VETO};
//!
//! /// Prefer nodes that draw less power.
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Config {
//!     /// Watts above which a node is refused.
//!     cap: f64,
//! }
//!
//! struct Frugal {
//!     cap: f64,
//!     watts: Number,
//! }
//!
//! impl Scorer for Frugal {
//!     const NAME: &str = "frugal";
//!     const DESCRIPTION: &str = "Prefers nodes that draw less power";
//!     type Config = Config;
//!
//!     fn new(config: Config, setup: &mut Setup) -> Result<Self, String> {
//!         setup.range(0.0, 100.0).may_veto();
//!         Ok(Self { cap: config.cap, watts: setup.number("node.metric.watts") })
//!     }
//!
//!     fn score(&self, node: &Node) -> f64 {
//!         // An unknown input is NaN, which carries through to an unknown score.
//!         let share = node[self.watts] / self.cap;
//!         if share > 1.0 { VETO } else { (100.0 * (1.0 - share)).clamp(0.0, 100.0) }
//!     }
//!
//!     fn explain(&self, node: &Node) -> String {
//!         format!("draws {} W", node[self.watts])
//!     }
//! }
//!
//! billet_sdk::export!(Frugal);
//!
//! // Outside the sandbox, a scorer can be called directly.
//! use billet_sdk::{Column, Configured};
//! let frugal = Configured::<Frugal>::new(r#"{"cap": 400}"#)?;
//! assert_eq!(frugal.score(2, &[Column::Numbers(&[100.0, 500.0])])?, [75.0, VETO]);
//! # Ok::<(), String>(())
//! ```

mod batch;
mod configured;
#[cfg(target_arch = "wasm32")]
#[doc(hidden)]
pub mod guest;
mod setup;

pub use batch::{Batch, Column, Node};
pub use configured::Configured;
pub use setup::{Number, NumberList, Setup, Text, TextList};

/// The score that refuses a node. Declare it first, with [`Setup::may_veto`].
pub const VETO: f64 = f64::NEG_INFINITY;
/// The score of a node that the scorer cannot judge. The policy says what it counts as.
pub const UNKNOWN: f64 = f64::NAN;

/// Scores nodes for a workload. A score must depend on the node's inputs and the config alone.
pub trait Scorer: Sized + 'static {
    const NAME: &'static str;
    const DESCRIPTION: &'static str;

    /// The `config` that a policy gives it. Doc comments become the schema's descriptions.
    type Config: serde::de::DeserializeOwned + schemars::JsonSchema;

    /// Checks the config, and names the inputs and the range of scores.
    fn new(config: Self::Config, setup: &mut Setup) -> Result<Self, String>;

    /// A number in the declared range, [`UNKNOWN`] or [`VETO`]. Higher is better.
    fn score(&self, node: &Node) -> f64;

    /// A short phrase on why the node got its score.
    fn explain(&self, node: &Node) -> String;

    /// Every row's score. Override it to work on whole columns; it must agree with `score`.
    fn score_all(&self, batch: &Batch) -> Vec<f64> {
        batch.map(|node| self.score(node))
    }
}

/// The config of a scorer that has no settings.
#[derive(serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct NoConfig {}

/// Writes a line to the host's log, under the scorer's name.
pub fn log(message: &str) {
    #[cfg(target_arch = "wasm32")]
    guest::billet::plugin::host::log(message);
    #[cfg(not(target_arch = "wasm32"))]
    eprintln!("{message}");
}

/// Shows a number in a reason with at most one decimal: `61`, `12.5`.
pub fn rounded(value: f64) -> f64 {
    (value * 10.0).round() / 10.0 + 0.0
}

/// Writes what [`rounded`] gives. Formatting a float costs more than scoring a hundred nodes, and this does not.
pub fn tenths(value: f64) -> impl std::fmt::Display {
    std::fmt::from_fn(move |f| match (value * 10.0).round() {
        tenths if tenths.abs() < 1e9 => {
            let (sign, tenths) = (if tenths < 0.0 { "-" } else { "" }, tenths.abs() as u32);
            write!(f, "{sign}{}", tenths / 10)?;
            if tenths % 10 == 0 { Ok(()) } else { write!(f, ".{}", tenths % 10) }
        }
        _ => write!(f, "{}", rounded(value)),
    })
}

/// Makes a [`Scorer`] this crate's plugin. It does nothing outside WebAssembly.
#[macro_export]
macro_rules! export {
    ($scorer:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            struct Plugin;
            impl $crate::guest::Exported for Plugin {
                type Scorer = $scorer;
                const VERSION: &'static str = env!("CARGO_PKG_VERSION");
            }
    $crate::guest::export_plugin!(Plugin with_types_in $crate::guest);
        };
    };
}
