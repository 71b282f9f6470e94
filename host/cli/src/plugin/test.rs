//! `billet plugin test`.

use std::time::Duration;

use billet_kit::{Case, Checked, Project};
use serde_json::json;

use super::{Subject, report};
use crate::exit::{Status, bad_input};
use crate::output;
use crate::remote::Shared;

const POLL: Duration = Duration::from_millis(200);

pub fn cases(project: &Project) -> anyhow::Result<Vec<Case>> {
    let files = project.case_files().into_iter().map(|file| Case::read(&file));
    Ok(files.collect::<Result<Vec<_>, _>>()?.concat())
}

pub fn once(project: &Project, shared: &Shared) -> anyhow::Result<Status> {
    let cases = cases(project)?;
    if cases.is_empty() {
        let folder = project.folder.join("cases");
        return Err(bad_input(format!("there are no YAML files of cases in {}", folder.display())));
    }
    let (name, component) = Subject { path: project.folder.clone() }.compile()?;
    let mut results: Vec<Checked> =
        cases.iter().map(|case| billet_kit::check(&name, &component, case)).collect();
    let sound = cases
        .iter()
        .zip(&results)
        .find(|(case, result)| case.scores() && result.failures.is_empty());
    if let Some((case, _)) = sound {
        results.push(billet_kit::check_at_scale(&name, &component, case));
    }

    let passed = results.iter().all(|result| result.failures.is_empty());
    shared
        .show(&json!({"passed": passed, "cases": results}), |out| report::results(out, &results))?;
    Ok(if passed { Status::Done } else { Status::Failed })
}

/// Runs until it is interrupted.
pub fn watch(project: &Project, shared: &Shared) -> anyhow::Result<Status> {
    loop {
        // Taken first, so that a save during the run sets off another.
        let seen = project.fingerprint();
        if let Err(error) = once(project, shared) {
            output::error(&format!("{error:#}"));
        }
        eprintln!("Watching for changes; press Ctrl-C to stop.");
        while project.fingerprint() == seen {
            std::thread::sleep(POLL);
        }
        // An editor may take several steps to save.
        std::thread::sleep(POLL);
    }
}
