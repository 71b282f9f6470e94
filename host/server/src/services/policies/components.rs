//! Where a scorer's component comes from: the binary, an upload, the store or a registry.

use std::collections::BTreeMap;
use std::sync::Arc;

use billet_engine::limits::PLUGIN_TEXT_BYTES;
use billet_engine::policy::{PolicySpec, ScorerSpec};
use billet_engine::wording::{clipped, suggestion};
use billet_sandbox::Limits;

use crate::base::{Problem, clock, limits};
use crate::services::policies::PolicyService;
use crate::state::{State, Upload};

/// The components that a policy names in registries, by their pinned references.
pub(super) type Pulled = BTreeMap<String, Arc<[u8]>>;

impl PolicyService {
    pub fn blob(&self, digest: &str) -> Result<Arc<[u8]>, Problem> {
        match self.store.blob(digest)? {
            Some(bytes) if billet_sandbox::digest(&bytes) == digest => Ok(bytes.into()),
            Some(_) => {
                Err(Problem::refused(format!("the store's copy of component {digest} is damaged")))
            }
            None => Err(Problem::refused(format!("the store has no component {digest}"))),
        }
    }

    /// The bytes of a built-in or stored plugin. A path is never opened.
    ///
    /// A scorer that is pinned to a component in the store gets that one, whatever has become of
    /// the upload of its name. So a stored policy can be extended, or sent back.
    pub(super) fn stored_plugin(
        &self,
        state: &State,
        scorer: &ScorerSpec,
    ) -> Result<Arc<[u8]>, Problem> {
        let name = scorer.plugin.as_str();
        if let Some(bytes) = billet_catalog::plugin(name) {
            return Ok(bytes.into());
        }
        if let Some(hash) = &scorer.sha256 {
            let digest = format!("sha256:{}", hash.trim_start_matches("sha256:"));
            if state.blobs().contains(&digest) {
                return self.blob(&digest);
            }
        }
        if let Some((_, upload)) = state.plugins.get(name) {
            return self.blob(&upload.digest);
        }
        if billet_catalog::is_path(name) {
            return Err(Problem::refused(
                "a policy sent over the API cannot name a file; upload the plugin, or use billet \
                 policy apply",
            ));
        }
        let builtin = billet_catalog::PLUGINS.iter().map(|(name, _)| *name);
        let known = builtin.chain(state.plugins.keys().map(String::as_str));
        Err(Problem::refused(Problem::no_such("plugin", name).detail + &suggestion(name, known)))
    }

    /// Pulls the plugins that `spec` names in registries, and adds its digest to each reference.
    ///
    /// A reference that a stored version has, digest and all, is not pulled again.
    pub(super) fn pull(&self, state: &State, spec: &mut PolicySpec) -> Result<Pulled, Problem> {
        let mut pulled = Pulled::new();
        let mut pinned_names = BTreeMap::new();
        for scorer in spec.all_scorers_mut() {
            let written = scorer.plugin.clone();
            if !billet_catalog::is_in_registry(&written) {
                continue;
            }
            if !pinned_names.contains_key(&written) {
                let (reference, bytes) = match state.component_of_plugin(&written) {
                    Some(digest) => (written.clone(), self.blob(digest)?),
                    None => {
                        let fresh = self.catalog.pull(&written).map_err(|cause| {
                            Problem::refused(cause).about("scorer", scorer.name())
                        })?;
                        (fresh.reference.to_string(), fresh.bytes.into())
                    }
                };
                pulled.insert(reference.clone(), bytes);
                pinned_names.insert(written.clone(), reference);
            }
            scorer.plugin.clone_from(&pinned_names[&written]);
        }
        Ok(pulled)
    }

    /// Compiles a component, and has it describe itself.
    pub fn inspect(&self, name: &str, bytes: &[u8], by: &str) -> Result<Upload, Problem> {
        let component = self.catalog.compile(bytes).map_err(Problem::refused)?;
        let manifest = component
            .describe(name, Limits::default())
            .map_err(|error| Problem::refused(error.to_string()))?;
        let schema_bytes = manifest.config_schema.len();
        Problem::at_most(schema_bytes, limits::POLICY_BYTES, "bytes of config schema")?;
        Ok(Upload {
            name: name.to_owned(),
            digest: component.digest().to_owned(),
            bytes: bytes.len(),
            version: clipped(&manifest.version, PLUGIN_TEXT_BYTES),
            description: clipped(&manifest.description, PLUGIN_TEXT_BYTES),
            config_schema: manifest.config_schema,
            at: clock::now(),
            by: by.to_owned(),
        })
    }
}
