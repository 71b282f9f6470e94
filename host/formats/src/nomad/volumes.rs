//! A group's volumes. Of these a node's object tells only which host volumes it has.

use super::job::Builder;
use super::objects::{Node, Volume};

impl Node {
    fn can_mount(&self, volume: &Volume) -> bool {
        let Some(own) = self.host_volumes.get(&volume.source) else { return false };
        volume.read_only || !own.read_only
    }

    fn has_dynamic_volume(&self, source: &str) -> bool {
        self.host_volumes.get(source).is_some_and(|volume| !volume.id.is_empty())
    }
}

impl Builder<'_, '_> {
    pub fn add_volumes(&mut self) -> Result<(), String> {
        for volume in self.group.volumes.values() {
            let source = &volume.source;
            if volume.r#type == "csi" {
                self.gap(&format!("the place of the CSI volume {source}"));
                continue;
            }
            if volume.per_alloc {
                self.gap(&format!("the place of the PerAlloc volume {source}"));
                continue;
            }
            let access = if volume.read_only { "" } else { "writable " };
            self.require(&format!("{access}host volume {source}"), |node| node.can_mount(volume))?;
            if volume.sticky {
                self.gap(&format!("that the volume {source} is Sticky"));
            }
            if let Some(cluster) = &self.cluster
                && cluster.nodes().any(|node| node.has_dynamic_volume(source))
            {
                self.gap(&format!("the state and AccessMode of the dynamic host volume {source}"));
            }
        }
        Ok(())
    }
}
