use std::sync::Arc;

use billet_engine::policy::{PolicyError, PolicySpec};

use crate::error::Problem;
use crate::{ReadError, Source, tree};

/// A policy as written, and the line of each scorer.
pub struct PolicyFile {
    pub spec: PolicySpec,
    file: Arc<str>,
    scorer_lines: Vec<u32>,
}

impl PolicyFile {
    pub fn parse(source: &Source) -> Result<Self, ReadError> {
        let read = || match tree::documents(&source.text)?.as_slice() {
            [] => Err(Problem::new("the file is empty")),
            [root] => Ok((root.read()?, root.lines_of("scorers").collect())),
            [_, second, ..] => Err(Problem::at(second.line, "a policy file holds one document")),
        };
        let (spec, scorer_lines) = read().map_err(|problem| problem.in_file(&source.name))?;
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
