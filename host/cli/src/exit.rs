//! How the program ends.

use std::process::ExitCode;

use billet_formats::ReadError;

use crate::output;

pub const HELP: &str =
    "Exit status: 0 done, 1 failed, 2 bad usage or input, 3 some replica unplaced";

/// The program's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done = 0,
    Failed = 1,
    BadInput = 2,
    Unplaced = 3,
}

/// An error that the user can mend by asking differently.
#[derive(Debug)]
struct BadInput(String);

pub fn bad_input(cause: impl Into<String>) -> anyhow::Error {
    BadInput(cause.into()).into()
}

impl std::fmt::Display for BadInput {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for BadInput {}

/// Prints the error, if there is one, and chooses the exit code.
pub fn report(result: anyhow::Result<Status>) -> ExitCode {
    let status = result.unwrap_or_else(|error| {
        output::error(&format!("{error:#}"));
        let misused = matches!(
            error.downcast_ref(),
            Some(billet_kit::Error::Read(_) | billet_kit::Error::Usage(_))
        );
        if misused || error.is::<ReadError>() || error.is::<BadInput>() {
            Status::BadInput
        } else {
            Status::Failed
        }
    });
    ExitCode::from(status as u8)
}
