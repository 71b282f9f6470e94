//! The plugin that a command is about: a folder, a component's file or a built-in.

use std::io::IsTerminal;
use std::path::PathBuf;

use billet_kit::Project;
use billet_sandbox::Component;

use crate::exit::bad_input;
use crate::remote::plugin::name_of;

/// The argument that names a plugin.
#[derive(clap::Args)]
pub struct Subject {
    /// A plugin's folder, which is built if its sources changed; a .wasm file; or a built-in's name
    #[arg(value_name = "DIR|FILE", default_value = ".")]
    pub path: PathBuf,
}

pub fn build(project: &Project) -> anyhow::Result<()> {
    // No spinner, since the language's tools write to the same terminal.
    if std::io::stderr().is_terminal() {
        eprintln!("Building {}…", project.name);
    }
    Ok(project.build()?)
}

impl Subject {
    pub fn project(&self) -> anyhow::Result<Option<Project>> {
        if !self.path.is_dir() {
            return Ok(None);
        }
        Ok(Some(Project::open(&self.path)?))
    }

    /// Its name and its component.
    pub fn read(&self) -> anyhow::Result<(String, Vec<u8>)> {
        let project = self.project()?;
        let name = self.path.to_string_lossy();
        if let Some(builtin) = billet_catalog::plugin(&name)
            && !self.path.exists()
        {
            return Ok((name.into_owned(), builtin.to_vec()));
        }
        let file = match project {
            Some(project) => {
                if project.is_stale() {
                    build(&project)?;
                }
                project.component()
            }
            None => self.path.clone(),
        };
        Ok((name_of(&file), billet_catalog::read_component(&file).map_err(bad_input)?))
    }

    pub fn compile(&self) -> anyhow::Result<(String, Component)> {
        let (name, bytes) = self.read()?;
        let component = compile(&name, &bytes)?;
        Ok((name, component))
    }
}

pub fn compile(name: &str, bytes: &[u8]) -> anyhow::Result<Component> {
    let spinner = crate::output::spinner("compiling it to native code")?;
    let component = crate::sandbox::local_catalog()?.compile(bytes);
    spinner.finish_and_clear();
    component.map_err(|cause| bad_input(format!("plugin {name:?}: {cause}")))
}
