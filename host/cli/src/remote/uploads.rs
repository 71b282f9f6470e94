//! Gets a policy file's local components to a server.

use std::collections::BTreeMap;
use std::path::PathBuf;

use billet_catalog::Choice;
use billet_engine::policy::WrittenPolicy;

use super::{Client, plugin, text};
use crate::exit::bad_input;

/// The components that one command has uploaded.
///
/// Unless they are `permanent`, they go under temporary names and are removed on drop, so that
/// trying a build does not replace the plugin of that name. The policy gives the permanent names
/// either way, and the server finds its components by their digests.
pub struct Uploads<'a> {
    client: &'a Client,
    permanent: bool,
    /// By the name that policies give each.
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
    pub fn pin(
        &mut self,
        choice: &Choice,
        mut policy: WrittenPolicy,
    ) -> anyhow::Result<WrittenPolicy> {
        for scorer in policy.all_scorers_mut().filter(|scorer| !scorer.drop) {
            let file = scorer.plugin.as_deref().and_then(|plugin| choice.component(plugin));
            // What `policy show` printed may name a file of the server's, which it has by digest.
            let Some(file) = file.filter(|file| file.exists() || scorer.sha256.is_none()) else {
                continue;
            };
            let mut name = plugin::name_of(&file);
            while billet_catalog::plugin(&name).is_some()
                || self.sent.get(&name).is_some_and(|upload| upload.file != file)
            {
                name += "-local";
            }
            if !self.sent.contains_key(&name) {
                let bytes = billet_catalog::read_component(&file).map_err(bad_input)?;
                let reply = plugin::upload(self.client, &self.name_on_server(&name), &bytes)?;
                self.sent.insert(name.clone(), Upload { file, digest: text(&reply["digest"]) });
            }
            let digest = &self.sent[&name].digest;
            let hash = digest.trim_start_matches("sha256:");
            if let Some(pin) = &scorer.sha256
                && !pin.trim_start_matches("sha256:").eq_ignore_ascii_case(hash)
            {
                return Err(bad_input(format!(
                    "scorer {:?}: it is pinned to sha256 {pin}, but the component has {hash}",
                    scorer.name()
                )));
            }
            scorer.sha256 = Some(digest.clone());
            scorer.name = Some(scorer.name().to_owned());
            scorer.plugin = Some(name);
        }
        Ok(policy)
    }

    fn name_on_server(&self, name: &str) -> String {
        if self.permanent { name.to_owned() } else { format!("{name}-try{}", std::process::id()) }
    }
}

impl Drop for Uploads<'_> {
    fn drop(&mut self) {
        if self.permanent {
            return;
        }
        for name in self.sent.keys().map(|name| self.name_on_server(name)) {
            if let Err(error) = plugin::delete(self.client, &name) {
                crate::output::warning(&format!(
                    "the upload {name} is left on the server: {error}"
                ));
            }
        }
    }
}
