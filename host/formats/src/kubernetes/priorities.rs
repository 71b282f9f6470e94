//! Gives templates the priority that the API server would give their pods.

use std::collections::{BTreeMap, BTreeSet};

use super::objects::PriorityClass;
use super::workload::{Pod, Template, preempts};

#[derive(Clone, Copy)]
struct Priority {
    value: i32,
    preempts: Option<bool>,
}

/// The cluster's priority classes, as far as the files show them.
#[derive(Default)]
pub(super) struct Priorities {
    by_class: BTreeMap<String, Priority>,
    /// For a pod that names no class.
    default: Option<Priority>,
    /// The classes that are in the files themselves.
    listed: BTreeSet<String>,
}

impl Priorities {
    /// A pod that exists shows the priority of its class, even if the class is in none of the files.
    pub fn new<'a>(classes: &[PriorityClass], pods: impl Iterator<Item = &'a Template>) -> Self {
        let mut priorities = Self::default();
        for pod in pods.filter(|pod| pod.has_priority && !pod.priority_class.is_empty()) {
            let priority = Priority { value: pod.spec.priority(), preempts: pod.spec.preempts };
            priorities.by_class.insert(pod.priority_class.clone(), priority);
        }
        for class in classes {
            let priority = Priority {
                value: class.value,
                preempts: preempts(class.preemption_policy.as_deref()),
            };
            priorities.by_class.insert(class.metadata.name.clone(), priority);
            priorities.listed.insert(class.metadata.name.clone());
            // Of several defaults, Kubernetes takes the lowest.
            if class.global_default
                && priorities.default.is_none_or(|lowest| class.value < lowest.value)
            {
                priorities.default = Some(priority);
            }
        }
        priorities
    }

    /// If a template names no class and its pod has a priority all the same, that is of a default
    /// class which the files lack. Gives it to the template, and returns it.
    pub fn infer_default(&self, template: &mut Template, pod: &Pod) -> Option<i32> {
        let Template { spec, priority_class, .. } = &pod.template;
        let is_explained = self.default.is_some() || self.listed.contains(priority_class);
        let has_own = template.has_priority || !template.priority_class.is_empty();
        if is_explained || has_own || spec.priority() == 0 {
            return None;
        }
        template.spec.priority = spec.priority;
        template.spec.preempts = template.spec.preempts.or(spec.preempts);
        spec.priority
    }

    pub fn fill_in(&self, template: &mut Template) {
        if template.has_priority {
            return;
        }
        let class = &template.priority_class;
        let priority =
            if class.is_empty() { self.default } else { self.by_class.get(class).copied() };
        match priority {
            Some(Priority { value, preempts }) => {
                template.spec.priority = Some(value);
                template.spec.preempts = template.spec.preempts.or(preempts);
            }
            None if class.is_empty() => {}
            None => template
                .gaps
                .push(format!("priorityClassName {class:?}, without its PriorityClass,")),
        }
    }
}
