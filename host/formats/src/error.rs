//! Errors in input, with the place where each was found.

use std::fmt;
use std::sync::Arc;

/// Bad input, and where it is.
#[derive(Debug, thiserror::Error)]
pub struct ReadError {
    pub file: Arc<str>,
    pub line: Option<u32>,
    pub cause: String,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.cause),
            None => write!(f, "{}: {}", self.file, self.cause),
        }
    }
}

/// Bad input, on its way up from a parser that does not know the file's name.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub(crate) struct Problem {
    pub line: Option<u32>,
    pub cause: String,
    /// Such as `.nodes[3].capacity`. A line number says little about JSON on one line.
    pub path: String,
}

impl Problem {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { line: None, cause: cause.into(), path: String::new() }
    }

    pub fn at(line: u32, cause: impl Into<String>) -> Self {
        Self::new(cause).on(line)
    }

    /// Sets the line, unless there is one already: the innermost line is the one that is kept.
    pub fn on(self, line: u32) -> Self {
        Self { line: self.line.or(Some(line)), ..self }
    }

    /// Puts a step, such as `.nodes` or `[3]`, at the front of the path.
    pub fn under(mut self, step: fmt::Arguments) -> Self {
        self.path.insert_str(0, &step.to_string());
        self
    }

    pub fn in_file(self, file: &Arc<str>) -> ReadError {
        let cause = match self.path.trim_start_matches('.') {
            "" => self.cause,
            path => format!("{} (in {})", self.cause, billet_engine::wording::clipped(path, 200)),
        };
        ReadError { file: file.clone(), line: self.line, cause }
    }
}
