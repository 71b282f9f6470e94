//! Gets a policy file's local components to a server.

use std::collections::BTreeMap;
use std::path::PathBuf;

use billet_catalog::Choice;
use billet_engine::policy::PolicySpec;

use super::{Client, plugin, text};

/// The components that one command has uploaded.
///
/// Unless they are `permanent`, they go under temporary names and are removed on drop, so that
/// trying a build does not replace the plugin of that name. A shadow keeps what it runs regardless.
pub struct Uploads<'a> {
    client: &'a Client,
    permanent: bool,
    /// By the name that each has on the server.
    sent: BTreeMap<String, Upload>,
}

/// A component that was uploaded.
struct Upload {
    file: PathBuf,
    digest: String,
}

impl<'a> Uploads<'a> {
    pub fn new(client: &'a Client, permanent: bool) -> Self {
        Self { client, permanent, sent: BTreeMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.sent.is_empty()
    }

    /// Uploads the components that `spec` names by path, and pins each, so that no other upload can
    /// slip in.
    pub fn pin(&mut self, choice: &Choice, mut spec: PolicySpec) -> anyhow::Result<PolicySpec> {
        for scorer in spec.all_scorers_mut() {
            let Some(file) = choice.component(&scorer.plugin) else { continue };
            let suffix =
                if self.permanent { String::new() } else { format!("-try{}", std::process::id()) };
            let mut name = plugin::name_of(&file) + &suffix;
            while billet_catalog::plugin(&name).is_some()
                || self.sent.get(&name).is_some_and(|upload| upload.file != file)
            {
                name += "-local";
            }
            if !self.sent.contains_key(&name) {
                let bytes =
                    billet_catalog::read_component(&file).map_err(crate::exit::bad_input)?;
                let digest = text(&plugin::upload(self.client, &name, &bytes)?["digest"]);
                self.sent.insert(name.clone(), Upload { file, digest });
            }
            scorer.sha256.get_or_insert_with(|| self.sent[&name].digest.clone());
            scorer.name = Some(scorer.name().to_owned());
            scorer.plugin = name;
        }
        Ok(spec)
    }
}

impl Drop for Uploads<'_> {
    fn drop(&mut self) {
        if self.permanent {
            return;
        }
        for name in self.sent.keys() {
            if let Err(error) = plugin::delete(self.client, name) {
                crate::output::warning(&format!(
                    "the upload {name} is left on the server: {error}"
                ));
            }
        }
    }
}
