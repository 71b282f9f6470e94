//! Runs the binary in a scratch folder.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

pub const CACHE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/compiled");

pub fn checkout() -> PathBuf {
    // Read at run time: a shared build cache may hold this test from another checkout.
    Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../..")
}

pub fn billet(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_billet"));
    let own = std::env::vars()
        .map(|(key, _)| key)
        .filter(|key| key.starts_with("BILLET_") || key.contains("COLOR"));
    own.for_each(|key| _ = command.env_remove(key));
    command
        .current_dir(folder)
        // On for everyone, since it changes how a process that is out of memory ends.
        .env("RUST_BACKTRACE", "1")
        .env("RUST_LIB_BACKTRACE", "0")
        .env("BILLET_CACHE", CACHE);
    command
}

/// A scratch folder to run in.
pub struct TestDir(tempfile::TempDir);

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl TestDir {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(name, content);
        self
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// Runs `billet` with the words of `line`.
    pub fn run(&self, line: &str) -> Run {
        self.pipe(line, "")
    }

    pub fn pipe(&self, line: &str, input: &str) -> Run {
        Run::of(billet(self.0.path()).args(line.split_whitespace()), input)
    }
}

impl Run {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // The command may rightly refuse to run before it reads anything.
        _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        let output = child.wait_with_output().unwrap();
        let (stdout, stderr) =
            (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
        Self { status: output.status.code().expect("it was not killed"), stdout, stderr }
    }

    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}{}", self.stdout, self.stderr))
    }
}

/// One text field of each item of a list.
#[track_caller]
pub fn each<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap()).collect()
}

/// The node of each placement, in order.
pub fn nodes(answer: &Value) -> Vec<&str> {
    each(&answer["placements"], "node")
}
