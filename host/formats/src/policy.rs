use std::sync::Arc;

use billet_engine::policy::{PolicyError, PolicySpec};

use crate::{Document, ReadError, Source};

/// A policy as written, and the line of each scorer.
pub struct PolicyFile {
    pub spec: PolicySpec,
    file: Arc<str>,
    scorer_lines: Vec<u32>,
}

impl PolicyFile {
    pub fn parse(source: &Source) -> Result<Self, ReadError> {
        let document = Document::parse(source)?;
        let (spec, scorer_lines) = (document.read()?, document.lines_of("scorers"));
        let policy = Self { spec, file: source.name.clone(), scorer_lines };
        policy.spec.check().map_err(|error| policy.locate(&error))?;
        Ok(policy)
    }

    /// Points an error about this policy at its line.
    pub fn locate(&self, error: &PolicyError) -> ReadError {
        let line = match error {
            PolicyError::Scorer { index, .. } => self.scorer_lines.get(*index).copied(),
            PolicyError::Whole(_) => None,
        };
        ReadError { file: self.file.clone(), line, cause: error.to_string() }
    }
}
