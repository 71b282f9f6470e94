//! A policy file, and the lines that its errors point at.

use std::sync::Arc;

use billet_engine::policy::{PolicyError, PolicySpec, WrittenPolicy};
use billet_engine::wording::clipped;

use crate::tree::Node;
use crate::{Document, ReadError, Source};

const PATH_BYTES: usize = 200;

/// A policy as written, and where each scorer is.
pub struct PolicyFile {
    pub written: WrittenPolicy,
    file: Arc<str>,
    /// The line of `extends`.
    base_line: Option<u32>,
    /// One for each of [`WrittenPolicy::all_scorers`].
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
        // Further lines quote the value.
        let cause = cause.lines().next().unwrap_or_default();
        let pointed_at = self.config.iter().find(|(pointer, _)| cause.ends_with(pointer));
        pointed_at.map_or(self.start, |&(_, line)| line)
    }
}

impl PolicyFile {
    pub fn parse(source: &Source) -> Result<Self, ReadError> {
        let document = Document::parse(source)?;
        let listed = document.items("scorers").iter().chain(document.items("order"));
        let policy = Self {
            written: document.read()?,
            file: source.name.clone(),
            base_line: document.line_of("extends"),
            scorers: listed.map(ScorerLines::of).collect(),
        };
        if policy.written.extends.is_none() {
            policy.over(None)?;
        }
        Ok(policy)
    }

    /// The whole policy, checked. `base` is the one that it extends, if it extends any.
    pub fn over(&self, base: Option<PolicySpec>) -> Result<PolicySpec, ReadError> {
        let spec = self.written.over(base).map_err(|error| match error {
            PolicyError::Scorer { index, .. } => self.at_scorer(Some(index), &error),
            PolicyError::Whole(_) => self.at_scorer(None, &error),
        })?;
        spec.check().map_err(|error| self.locate(&error))?;
        Ok(spec)
    }

    /// An error about the policy that this one extends.
    pub fn about_base(&self, cause: &str) -> ReadError {
        let base = clipped(self.written.extends.as_deref().unwrap_or_default(), 80);
        let cause = format!("cannot extend {base:?}: {cause}");
        ReadError { file: self.file.clone(), line: self.base_line, cause }
    }

    /// How a scorer's error ends if it is about one value, such as `config.limit`.
    pub fn pointer_to(path: &str) -> String {
        format!(" (in {})", clipped(path, PATH_BYTES))
    }

    /// The index here of the scorer that an error about the whole policy names.
    fn entry_of(&self, error: &PolicyError) -> Option<usize> {
        let PolicyError::Scorer { index, name, .. } = error else { return None };
        if self.written.extends.is_none() && self.scorer_name(*index).as_ref() == Some(name) {
            return Some(*index);
        }
        (0..self.scorers.len()).rfind(|&entry| self.scorer_name(entry).as_ref() == Some(name))
    }

    /// As an error gives it.
    fn scorer_name(&self, index: usize) -> Option<String> {
        self.written.all_scorers().nth(index).map(|scorer| clipped(scorer.name(), 80))
    }

    pub fn lists_scorer_of(&self, error: &PolicyError) -> bool {
        self.entry_of(error).is_some()
    }

    /// Points an error about the whole policy at its line.
    pub fn locate(&self, error: &PolicyError) -> ReadError {
        self.at_scorer(self.entry_of(error), error)
    }

    fn at_scorer(&self, index: Option<usize>, error: &PolicyError) -> ReadError {
        let cause = error.to_string();
        let line =
            index.and_then(|index| self.scorers.get(index)).map(|lines| lines.line_of(&cause));
        ReadError { file: self.file.clone(), line, cause }
    }
}
