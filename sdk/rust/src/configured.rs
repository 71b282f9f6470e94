use crate::batch::{Batch, Column};
use crate::setup::MAX_INPUTS;
use crate::{Scorer, Setup};

/// A scorer with its config applied. The sandbox calls it through this, and so may your tests.
pub struct Configured<S> {
    scorer: S,
    setup: Setup,
}

impl<S: Scorer> Configured<S> {
    pub fn new(config_json: &str) -> Result<Self, String> {
        let config = serde_json::from_str(config_json).map_err(|error| {
            // The position is in JSON that the user never saw.
            let message = error.to_string();
            message.rsplit_once(" at line ").map_or(message.as_str(), |(cause, _)| cause).to_owned()
        })?;
        let mut setup = Setup::new();
        let scorer = S::new(config, &mut setup)?;
        if setup.declared.len() > MAX_INPUTS {
            return Err(format!(
                "{} inputs is over the limit of {MAX_INPUTS}",
                setup.declared.len()
            ));
        }
        Ok(Self { scorer, setup })
    }

    /// The JSON Schema of the scorer's config.
    pub fn config_schema() -> String {
        schemars::schema_for!(S::Config).as_value().to_string()
    }

    pub fn setup(&self) -> &Setup {
        &self.setup
    }

    /// `columns` follow [`Setup::inputs`].
    pub fn score(&self, rows: usize, columns: &[Column]) -> Result<Vec<f64>, String> {
        Ok(self.scorer.score_all(&Batch::new(&self.setup, rows, columns, false)?))
    }

    /// `columns` follow [`Setup::inputs`], then [`Setup::reason_inputs`].
    pub fn explain(&self, rows: usize, columns: &[Column]) -> Result<Vec<String>, String> {
        Ok(Batch::new(&self.setup, rows, columns, true)?.map(|node| self.scorer.explain(node)))
    }
}
