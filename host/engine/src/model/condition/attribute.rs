//! The ways to name something about a node.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::input::{Input, NodeInput, NodeText};
use crate::model::spec::check_name;

pub(super) fn resolve(attribute: &str) -> Result<NodeInput, String> {
    check_name("the attribute", attribute)?;
    let label = |key: &str| Ok(NodeInput::Text(NodeText::Label(key.to_owned())));
    let name = match attribute.strip_prefix("${") {
        None => attribute,
        Some(rest) => {
            let name = rest.strip_suffix('}').unwrap_or_default();
            match name.split_once('.') {
                Some(("attr" | "meta", key)) if !key.is_empty() => return label(key),
                Some(("node", _)) => name,
                _ => {
                    return Err(format!(
                        "cannot read the attribute {attribute:?}; write a label's name, \
                         ${{attr.NAME}}, ${{meta.NAME}} or a node.… input"
                    ));
                }
            }
        }
    };
    if !name.starts_with("node.") {
        return label(name);
    }
    if name.starts_with("node.matches.") {
        return Err("node.matches.… is itself a condition; write that condition instead".into());
    }
    match name.parse::<Input>() {
        Ok(Input::Node(input)) => Ok(input),
        // Kubernetes has labels such as node.kubernetes.io/instance-type.
        Err(_) if name.contains('/') => label(name),
        Err(error) => Err(format!("{error} (a label of this name is node.label.{name})")),
        Ok(_) => Err(format!("{name} is not about a node")),
    }
}

/// An attribute that sorts nodes into groups: a label, or `node.name`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Grouping {
    written: String,
    text: NodeText,
}

impl Grouping {
    pub(crate) fn written(&self) -> &str {
        &self.written
    }

    pub(crate) fn text(&self) -> &NodeText {
        &self.text
    }
}

impl Default for Grouping {
    fn default() -> Self {
        Self { written: "node.name".to_owned(), text: NodeText::Name }
    }
}

impl TryFrom<String> for Grouping {
    type Error = String;

    fn try_from(written: String) -> Result<Self, String> {
        match resolve(&written)? {
            NodeInput::Text(text) => Ok(Self { written, text }),
            _ => Err(format!("{written} cannot group nodes; use a label or node.name")),
        }
    }
}

impl From<Grouping> for String {
    fn from(grouping: Grouping) -> Self {
        grouping.written
    }
}

impl fmt::Display for Grouping {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.written)
    }
}
