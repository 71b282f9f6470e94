//! Ganeti's text format, as `htools` reads and writes it: sections of `|`-separated rows.

mod read;
mod write;

pub(crate) use read::read;

use std::collections::HashMap;

use crate::error::Problem;

const MIB: u64 = 1 << 20;
/// The label that keeps instances within their node group.
const GROUP: &str = "ganeti/group";
/// What `htools` assumes where a file has no policy.
const USUAL_RATIOS: [&str; 2] = ["4.0", "32.0"];

/// The rows that were read, so that what Billet does not model is written back as it came.
#[derive(Clone, Default)]
pub struct Ganeti {
    groups: Vec<String>,
    nodes: HashMap<String, Vec<String>>,
    instances: HashMap<String, Vec<String>>,
    tags: Vec<String>,
    policies: Vec<String>,
}

/// One line of the file, split into its fields.
#[derive(Clone)]
struct Row<'a> {
    line: u32,
    text: &'a str,
    fields: Vec<&'a str>,
}

/// Whether it begins with a node group: a name, a UUID and an allocation policy.
pub(crate) fn is_ganeti(text: &str) -> bool {
    let policy = text.lines().next().and_then(|line| line.split('|').nth(2));
    policy
        .is_some_and(|policy| ["preferred", "last_resort", "unallocable"].contains(&policy.trim()))
}

impl<'a> Row<'a> {
    /// Trailing fields are optional.
    fn field(&self, index: usize) -> &'a str {
        self.fields.get(index).copied().unwrap_or_default()
    }

    fn list(&self, index: usize) -> impl Iterator<Item = &'a str> + use<'a> {
        self.field(index).split(',').filter(|item| !item.is_empty())
    }

    fn number(&self, index: usize, what: &str) -> Result<u64, Problem> {
        let text = billet_engine::wording::clipped(self.field(index), 40);
        let number = text.parse().ok().filter(|&number| number <= u64::from(u32::MAX));
        number.ok_or_else(|| {
            Problem::at(
                self.line,
                format!(
                    "field {} ({what}) is {text:?}; expected a whole number up to {}",
                    index + 1,
                    u32::MAX
                ),
            )
        })
    }

    fn number_or(&self, index: usize, what: &str, absent: u64) -> Result<u64, Problem> {
        if self.field(index).is_empty() { Ok(absent) } else { self.number(index, what) }
    }

    fn needs(&self, fields: usize, what: &str) -> Result<(), Problem> {
        let found = self.fields.len();
        if found < fields {
            let cause = format!(
                "{what} has {found} fields, and needs at least {fields}; is an empty line between \
                 sections missing?"
            );
            return Err(Problem::at(self.line, cause));
        }
        Ok(())
    }

    /// The row's name, and a copy of all its fields.
    fn owned(&self) -> (String, Vec<String>) {
        (self.field(0).to_owned(), self.fields.iter().map(|&field| field.to_owned()).collect())
    }
}

/// Whether an instance of this disk template takes disk and spindles of its nodes. `htools` cannot
/// tell which storage a `file` instance is on, and so does not count it.
fn is_local(template: &str) -> bool {
    ["drbd", "plain"].contains(&template)
}
