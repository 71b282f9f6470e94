//! Links the removal that an answer lists to the change that is stored for it.

use super::answer::Removal;
use super::change::{Change, Release};

impl Removal {
    /// The change that makes it.
    pub fn into_change(self) -> Change {
        let Self { workload, replica, node, reason } = self;
        Change::Release(Release { workload, replica, node, reason })
    }
}
