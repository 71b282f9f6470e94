//! The size of a replica, which can lag behind its workload's.

use std::collections::BTreeMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Resources, Shared, WorkloadSpec, check_keys};

/// What becomes of a running replica when its workload is declared larger than its node has room
/// for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnResize {
    /// It is stopped, and placed anew.
    #[default]
    Replace,
    /// It keeps running at its old size until it can grow where it is, or migrate.
    Migrate,
}

/// All that one replica takes of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Size {
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub requests: Resources,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<Shared>,
}

impl Size {
    pub(crate) fn check(&self) -> Result<(), String> {
        check_keys("a resource name", &self.requests)?;
        if let Some(shared) = &self.shared {
            check_keys("a resource name", &shared.requests)?;
        }
        Ok(())
    }
}

impl WorkloadSpec {
    pub(crate) fn size(&self) -> Size {
        Size { requests: self.requests.clone(), shared: self.shared.clone() }
    }

    /// Whether one of its replicas takes more of anything than one of `size` does.
    pub(crate) fn is_larger_than(&self, size: &Size) -> bool {
        let held =
            |requests: &Resources, resource| requests.get(resource).copied().unwrap_or_default();
        self.demands().any(|(resource, amount)| amount > held(&size.requests, resource))
            || self.shared_demands().any(|(name, resource, amount)| match &size.shared {
                Some(shared) if shared.name == name => amount > held(&shared.requests, resource),
                _ => true,
            })
    }

    /// The workload as the books must count a replica of `size`.
    pub(crate) fn at_size(self: &Arc<Self>, size: Option<&Size>) -> Arc<Self> {
        let Some(Size { requests, shared }) = size.cloned() else { return self.clone() };
        Arc::new(Self { requests, shared, ..Self::clone(self) })
    }
}
