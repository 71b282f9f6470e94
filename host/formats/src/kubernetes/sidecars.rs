//! Gives a template the containers that a webhook adds to its pods.

use super::Dialect;
use super::objects::Container;
use super::workload::{Controller, Pod, Template, controller_template};

impl Controller {
    /// If its newest pod is the template with more containers, so will the next one be. Returns
    /// their names, unless they ask for nothing.
    pub fn add_injected_containers(&mut self, pods: &[&Pod], dialect: &Dialect) -> Vec<String> {
        let staying = pods.iter().filter(|pod| !pod.template.spec.terminating);
        let Some(newest) = staying.max_by_key(|pod| pod.created_at) else { return Vec::new() };
        let requests = &newest.template.spec.requests;
        if *requests == self.template.spec.requests || !self.has_its_images(newest) {
            return Vec::new();
        }

        let mut object = self.object.clone();
        let spec = &mut object.spec.template.get_or_insert_default().spec;
        let mut names = inject(&mut spec.init_containers, &newest.init_containers);
        names.extend(inject(&mut spec.containers, &newest.containers));
        match controller_template(&self.kind, &object, dialect) {
            Ok(template) if template.spec.requests == *requests => {
                self.template = Template { gaps: self.template.gaps.clone(), ..template };
                self.object = object;
                names
            }
            _ => Vec::new(),
        }
    }
}

/// Adds to `own` the containers that only the pod has, in the pod's order. Returns their names.
fn inject(own: &mut Vec<Container>, of_pod: &[Container]) -> Vec<String> {
    let mut names = Vec::new();
    for (place, container) in of_pod.iter().enumerate() {
        if own.iter().all(|known| known.name != container.name) {
            // Its image changes with the webhook's version, and tells nothing of the revision.
            let injected = Container { image: String::new(), ..container.clone() };
            own.insert(place.min(own.len()), injected);
            names.push(container.name.clone());
        }
    }
    names
}
