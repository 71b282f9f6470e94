//! Builds a plugin's component with its language's own tools.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::Value;

use crate::{Error, Lang, Project};

const TARGET: &str = "wasm32-unknown-unknown";
const INSTALL_RUST: &str =
    "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --target wasm32-unknown-unknown";
const INSTALL_NODE: &str =
    "sudo apt-get install nodejs npm` on Debian and Ubuntu, or `brew install node";
const COMPONENTIZE_PY: &str = "componentize-py==0.25.1";
const VENV_BIN: &str = if cfg!(windows) { ".venv/Scripts" } else { ".venv/bin" };

fn missing(what: &str, install: &str) -> Error {
    Error::Failed(format!("{what} is not installed; run `{install}`"))
}

/// Returns the tool's standard output. Its standard error goes straight to the author.
fn run(command: &mut Command, install: &str) -> Result<String, Error> {
    let tool =
        Path::new(command.get_program()).file_name().unwrap_or_default().display().to_string();
    match command.stdin(Stdio::null()).stderr(Stdio::inherit()).output() {
        Ok(output) if output.status.success() => Ok(String::from_utf8_lossy(&output.stdout).into()),
        Ok(_) => Err(Error::Failed(format!("the build failed in {tool}; its messages are above"))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Err(missing(&tool, install)),
        Err(error) => Err(Error::Failed(format!("cannot run {tool}: {error}"))),
    }
}

/// As one word of a shell's command.
fn quoted(path: &Path) -> String {
    let text = path.display().to_string();
    let plain = text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

impl Project {
    /// Writes [`Project::component`], whole or not at all.
    pub fn build(&self) -> Result<(), Error> {
        self.ensure_sdk()?;
        let component = match self.lang {
            Lang::Rust => self.build_rust(),
            Lang::Python => self.through_draft(Self::build_python),
            Lang::Js => self.through_draft(Self::build_js),
        }?;
        Ok(billet_formats::save(&self.component(), |file| file.write_all(&component))?)
    }

    fn tool(&self, program: impl Into<PathBuf>) -> Command {
        let mut command = Command::new(program.into());
        command.current_dir(&self.folder);
        command
    }

    /// Has `build` write to a temporary file, and returns that file's bytes.
    fn through_draft(&self, build: fn(&Self, &str) -> Result<(), Error>) -> Result<Vec<u8>, Error> {
        let name = format!(".draft-{}.wasm", std::process::id());
        let draft = self.folder.join(&name);
        let built = build(self, &name).and_then(|()| fs::read(&draft).map_err(Error::io(&draft)));
        _ = fs::remove_file(&draft);
        built
    }

    fn build_rust(&self) -> Result<Vec<u8>, Error> {
        let mut rustc = self.tool(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
        let libraries =
            run(rustc.args(["--print", "target-libdir", "--target", TARGET]), INSTALL_RUST)?;
        if !Path::new(libraries.trim()).is_dir() {
            return Err(missing(
                &format!("Rust's {TARGET} target"),
                &format!("rustup target add {TARGET}"),
            ));
        }
        let mut cargo = self.tool("cargo");
        cargo.args(["build", "--release", "--lib", "--target", TARGET]);
        let messages = run(cargo.arg("--message-format=json-render-diagnostics"), INSTALL_RUST)?;
        let files = messages.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let mut files =
            files.flat_map(|message| message["filenames"].as_array().cloned()).flatten();
        let module = files
            .rfind(|file| file.as_str().is_some_and(|file| file.ends_with(".wasm")))
            .and_then(|file| file.as_str().map(PathBuf::from))
            .ok_or_else(|| {
                Error::Failed(
                    "cargo built no .wasm; set crate-type = [\"cdylib\"] under [lib]".into(),
                )
            })?;

        let module = fs::read(&module).map_err(Error::io(&module))?;
        let wrapped = wit_component::ComponentEncoder::default()
            .module(&module)
            .and_then(|encoder| encoder.validate(true).encode());
        wrapped.map_err(|error| {
            Error::Failed(format!("cannot make a component of the module: {error:#}"))
        })
    }

    fn build_python(&self, draft: &str) -> Result<(), Error> {
        let venv = self.folder.join(".venv");
        let bin = self.folder.join(VENV_BIN);
        let install = format!(
            "python3 -m venv {} && {} install {COMPONENTIZE_PY}",
            quoted(&venv),
            quoted(&bin.join("pip"))
        );
        let own = bin.join(format!("componentize-py{}", env::consts::EXE_SUFFIX));
        let mut command = if own.exists() {
            self.tool(std::path::absolute(&own).map_err(Error::io(&own))?)
        } else {
            self.tool("componentize-py")
        };
        if let Ok(venv) = venv.canonicalize() {
            command.env("VIRTUAL_ENV", venv);
        }
        command.args(["--quiet", "--wit-path", "billet_sdk/plugin.wit", "--world", "plugin"]);
        run(command.args(["componentize", "billet_sdk._guest", "--output", draft]), &install)
            .map(drop)
    }

    fn build_js(&self, draft: &str) -> Result<(), Error> {
        let has = |package| {
            let folder = std::path::absolute(&self.folder).unwrap_or_default();
            folder.ancestors().any(|ancestor| ancestor.join("node_modules").join(package).exists())
        };
        if !(has("@bytecodealliance/componentize-js") && has("esbuild")) {
            let mut npm = self.tool(if cfg!(windows) { "npm.cmd" } else { "npm" });
            npm.args(["install", "--include=dev", "--no-audit", "--no-fund", "--loglevel=error"]);
            run(&mut npm, INSTALL_NODE)?;
        }
        run(self.tool("node").args(["billet-sdk/build.js", draft]), INSTALL_NODE).map(drop)
    }
}
