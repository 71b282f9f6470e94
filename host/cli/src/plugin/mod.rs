//! `billet plugin`.

mod report;
mod share;
mod subject;
mod test;

use std::path::PathBuf;

use billet_engine::policy::Config;
use billet_formats::{Document, Source};
use billet_kit::{Case, Lang, Project, is_for_order};
use serde_json::json;

use crate::exit::{Status, bad_input};
use crate::output;
use crate::remote::{Shared, plugin as remote};
use subject::Subject;

/// The subcommands of `billet plugin`.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Start a scorer in a new folder, with test cases and the SDK
    New {
        /// The folder, whose name is also the plugin's
        #[arg(value_name = "NAME")]
        folder: PathBuf,
        /// The language to write it in
        #[arg(long)]
        lang: Language,
    },
    /// Build NAME.wasm in a plugin's folder
    Build(Folder),
    /// Run a plugin's cases in the sandbox, building it first if its sources changed
    Test {
        #[command(flatten)]
        folder: Folder,
        /// Run again whenever a source or a case is saved
        #[arg(long)]
        watch: bool,
    },
    /// Save one of a server's decisions as a test case
    Case {
        /// Such as 12-0; see billet decision
        #[arg(value_name = "DECISION")]
        id: String,
        #[command(flatten)]
        folder: Folder,
    },
    /// Show the time, fuel and memory that a plugin takes, against the limits
    Bench {
        #[command(flatten)]
        subject: Subject,
        /// The case whose nodes or waiting workloads are copied [default: the first]
        #[arg(long, value_name = "NAME")]
        case: Option<String>,
        /// How many nodes, or waiting workloads, to score
        #[arg(
            long,
            value_name = "N",
            default_value_t = 5000,
            value_parser = clap::value_parser!(u32).range(1..=1_000_000)
        )]
        nodes: u32,
        /// In place of the case's, such as '{limit: 70}'
        #[arg(long, value_name = "YAML")]
        config: Option<String>,
    },
    /// Show a plugin's manifest, inputs, config schema, imports and digest
    Inspect {
        #[command(flatten)]
        subject: Subject,
        /// The config to list its inputs under, such as '{limit: 70}'
        #[arg(long, value_name = "YAML", default_value = "{}")]
        config: String,
    },
    /// List every input that a scorer can read
    Inputs {
        /// Print the manual's table
        #[arg(long)]
        markdown: bool,
    },
    /// Upload a plugin to a server or a registry. Live policies keep what they were activated with
    Push(share::Push),
    /// Download a plugin from a server or a registry
    Pull(share::Pull),
    /// List a server's plugins
    List,
    /// Remove an upload. Policies that run it keep doing so
    Delete {
        /// The upload's name
        name: String,
    },
}

/// A language that `billet plugin new` has a template for.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Language {
    Rust,
    Python,
    #[value(alias = "javascript")]
    Js,
}

/// The argument that names a plugin's folder.
#[derive(clap::Args)]
pub struct Folder {
    /// The plugin's folder
    #[arg(value_name = "DIR", default_value = ".")]
    path: PathBuf,
}

impl Folder {
    fn open(&self) -> Result<Project, billet_kit::Error> {
        Project::open(&self.path)
    }
}

fn config(text: String) -> anyhow::Result<Config> {
    Ok(Document::parse(&Source { name: "--config".into(), text })?.read()?)
}

pub fn run(command: Command, shared: &Shared) -> anyhow::Result<Status> {
    match command {
        Command::New { folder, lang } => new(&folder, lang, shared),
        Command::Build(folder) => {
            let project = folder.open()?;
            subject::build(&project)?;
            let file = project.component();
            let bytes = project.component().metadata()?.len();
            let sentence = format!("Built {} ({}).", file.display(), report::bytes(bytes as f64));
            shared.say(&json!({"file": file, "bytes": bytes}), &sentence)
        }
        Command::Test { folder, watch: false } => test::once(&folder.open()?, shared),
        Command::Test { folder, watch: true } => test::watch(&folder.open()?, shared),
        Command::Case { id, folder } => {
            let project = folder.open()?;
            let file = remote::replay(&shared.client()?, &id)?.save(&project)?;
            let sentence = format!(
                "Wrote {}. It expects what happened; edit it to expect what should have.",
                file.display()
            );
            shared.say(&json!({"file": file}), &sentence)
        }
        Command::Bench { subject, case, nodes, config: text } => {
            let chosen = choose_case(&subject, case.as_deref())?;
            let config = match text {
                Some(text) => config(text)?,
                None => chosen.as_ref().map(|case| case.config.clone()).unwrap_or_default(),
            };
            let (name, component) = subject.compile()?;
            let mut case = match chosen {
                Some(case) => case,
                None if is_for_order(&name, &component, &config) => Case::generic_waiting(),
                None => Case::generic(),
            };
            case.config = config;
            let measured = billet_kit::bench(&name, &component, &case, nodes as usize)?;
            shared.show(&json!(measured), |out| report::measured(out, &measured, case.row_noun()))
        }
        Command::Inspect { subject, config: text } => {
            let config = config(text)?;
            let (name, component) = subject.compile()?;
            let inspection = billet_kit::inspect(&name, &component, &config)?;
            shared.show(&json!(inspection), |out| report::inspection(out, &inspection))
        }
        Command::Inputs { markdown } => report::inputs(markdown, shared),
        Command::Push(args) => share::push(args, shared),
        Command::Pull(args) => share::pull(args, shared),
        Command::List => remote::list(shared),
        Command::Delete { name } => {
            let reply = remote::delete(&shared.client()?, &name)?;
            shared.say(&reply, &format!("Deleted plugin {name}."))
        }
    }
}

fn new(folder: &std::path::Path, lang: Language, shared: &Shared) -> anyhow::Result<Status> {
    let lang = match lang {
        Language::Rust => Lang::Rust,
        Language::Python => Lang::Python,
        Language::Js => Lang::Js,
    };
    let project = Project::create(folder, lang)?;
    if shared.json {
        output::json(&json!({"name": project.name, "folder": folder}))?;
        return Ok(Status::Done);
    }
    output::line(&format!(
        "Created {}, a scorer that prefers cool nodes.",
        folder.join(lang.source()).display()
    ))?;
    output::line(&format!("Edit it, then run `billet plugin test {}`.", folder.display()))?;
    Ok(Status::Done)
}

/// The named case, or else the first that expects scores, if there is one.
fn choose_case(subject: &Subject, name: Option<&str>) -> anyhow::Result<Option<Case>> {
    let cases = match subject.project()? {
        Some(project) => test::cases(&project)?,
        None => Vec::new(),
    };
    let Some(name) = name else {
        return Ok(cases.into_iter().find(Case::scores));
    };
    let names: Vec<&str> = cases.iter().map(|case| case.name.as_str()).collect();
    let found = cases.iter().find(|case| case.name == name).cloned();
    found.map(Some).ok_or_else(|| bad_input(billet_engine::wording::unknown("case", name, &names)))
}
