//! A policy file, and the lines that its errors point at.

use std::sync::Arc;

use billet_engine::policy::{PolicyError, PolicySpec};
use billet_engine::wording::clipped;

use crate::tree::Node;
use crate::{Document, ReadError, Source};

const PATH_BYTES: usize = 200;

/// A policy as written, and where each scorer is.
pub struct PolicyFile {
    pub spec: PolicySpec,
    file: Arc<str>,
    /// One for each of [`PolicySpec::all_scorers`].
    scorers: Vec<ScorerLines>,
}

/// Where one scorer, and each value of its config, is in the file.
struct ScorerLines {
    start: u32,
    /// For each value in its config, the pointer to it and its line.
    config: Vec<(String, u32)>,
}

impl ScorerLines {
    fn of(scorer: &Node) -> Self {
        let mut lines = Self { start: scorer.line, config: Vec::new() };
        if let Some(config) = scorer.get("config") {
            lines.add(config, "config", config.line);
        }
        lines
    }

    fn add(&mut self, node: &Node, path: &str, line: u32) {
        self.config.push((PolicyFile::pointer_to(path), line));
        for entry in node.entries() {
            self.add(
                &entry.node,
                &clipped(&format!("{path}.{}", entry.key), PATH_BYTES),
                entry.line,
            );
        }
        for (index, item) in node.as_list().unwrap_or_default().iter().enumerate() {
            self.add(item, &format!("{path}[{index}]"), item.line);
        }
    }

    fn line_of(&self, cause: &str) -> u32 {
        let pointed_at = self.config.iter().find(|(pointer, _)| cause.ends_with(pointer));
        pointed_at.map_or(self.start, |&(_, line)| line)
    }
}

impl PolicyFile {
    pub fn parse(source: &Source) -> Result<Self, ReadError> {
        let document = Document::parse(source)?;
        let spec = document.read()?;
        let listed = document.items("scorers").iter().chain(document.items("order"));
        let scorers = listed.map(ScorerLines::of).collect();
        let policy = Self { spec, file: source.name.clone(), scorers };
        policy.spec.check().map_err(|error| policy.locate(&error))?;
        Ok(policy)
    }

    /// How a scorer's error ends if it is about one value, such as `config.limit`.
    pub fn pointer_to(path: &str) -> String {
        format!(" (in {})", clipped(path, PATH_BYTES))
    }

    /// Points an error about this policy at its line.
    pub fn locate(&self, error: &PolicyError) -> ReadError {
        let line = match error {
            PolicyError::Scorer { index, cause, .. } => {
                self.scorers.get(*index).map(|lines| lines.line_of(cause))
            }
            PolicyError::Whole(_) => None,
        };
        ReadError { file: self.file.clone(), line, cause: error.to_string() }
    }
}
