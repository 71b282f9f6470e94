//! Finds the policy that another one extends.

use billet_engine::policy::{PolicySpec, WrittenPolicy};
use billet_engine::wording::suggestion;

use crate::base::Problem;
use crate::state::{State, Version};

/// A policy that is built on.
pub struct Base {
    /// A name that means the same later: `NAME@VERSION` or `preset:NAME`.
    pub name: String,
    pub spec: PolicySpec,
}

impl Base {
    /// What `extends: NAME` means in a new version of the policy `own`.
    ///
    /// A policy that extends its own name builds on the live version. If that was itself built so,
    /// it builds on the same base again. Otherwise a line that is taken out of the file would stay
    /// in force, since each version would inherit it from the last.
    pub fn for_policy(state: &State, own: &str, name: &str) -> Result<Self, Problem> {
        let is_own = |base: &&str| {
            billet_catalog::preset_name(base) == own
                || base.split_once('@').is_some_and(|(policy, _)| policy == own)
        };
        let earlier = state.active(own).and_then(|active| active.pinned.extends.as_deref());
        match earlier.filter(is_own) {
            Some(base) if name == own => Self::named(state, base),
            _ => Self::named(state, name),
        }
    }

    /// The same, in the file that `--policy` names. The file is all there is to that policy, so its
    /// own name can only be a preset's.
    pub fn for_file(state: &State, own: &str, name: &str) -> Result<Self, Problem> {
        if name != own {
            return Self::named(state, name);
        }
        Self::preset(name).ok_or_else(|| Problem::refused("a policy's file cannot extend itself"))
    }

    /// What `written` does on this base, as the policy `own`, that its author may not expect.
    pub fn surprises(&self, state: &State, own: &str, written: &WrittenPolicy) -> Vec<String> {
        let mut surprises = Vec::new();
        let inherited = |name: &str| self.spec.all_scorers().find(|scorer| scorer.name() == name);
        for entry in written.all_scorers().filter(|entry| entry.name.is_none() && !entry.drop) {
            if let (Some(plugin), Some(old)) = (&entry.plugin, inherited(entry.name()))
                && *plugin != old.plugin
                && billet_catalog::plugin(&old.plugin).is_some()
            {
                surprises.push(format!(
                    "{plugin} takes the place of the inherited scorer {:?}; to have both, give it \
                     a name of its own",
                    old.name()
                ));
            }
        }
        let Some(live) = state.active(own).filter(|_| written.extends.as_deref() == Some(own))
        else {
            return surprises;
        };
        for name in live.pinned.policy.all_scorers().map(|scorer| scorer.name()) {
            let mut added = written.all_scorers().filter(|entry| entry.plugin.is_some());
            if inherited(name).is_none() && added.all(|entry| entry.name() != name) {
                surprises.push(format!(
                    "the live scorer {name:?} is left out, since this builds on {} again; to keep \
                     it, write extends: {own}@{}",
                    self.name, live.version
                ));
            }
        }
        surprises
    }

    /// `NAME@VERSION`, `preset:NAME`, or `NAME`: a stored policy, or else a preset.
    fn named(state: &State, name: &str) -> Result<Self, Problem> {
        if let Some((policy, version)) = state.find_version(name) {
            return Ok(Self::stored(policy, version));
        }
        Self::preset(billet_catalog::preset_name(name)).ok_or_else(|| {
            let presets = billet_catalog::PRESETS.iter().map(|&(preset, _)| preset);
            let help = suggestion(name, presets.chain(state.policies.keys().map(String::as_str)));
            Problem::refused(Problem::no_such("policy, version or preset", name).detail + &help)
        })
    }

    fn stored(policy: &str, version: &Version) -> Self {
        let pinned = &version.pinned;
        let spec = billet_catalog::with_pins(pinned.policy.clone(), &pinned.plugins);
        Self { name: format!("{policy}@{}", version.version), spec }
    }

    fn preset(name: &str) -> Option<Self> {
        Some(Self { name: format!("preset:{name}"), spec: billet_catalog::preset(name).ok()? })
    }
}
