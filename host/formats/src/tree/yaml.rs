//! Builds trees from the YAML parser's events. JSON is read the same way.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Parser, StrInput};

use super::{Entry, Node, Value};
use crate::error::Problem;

const DEPTH: usize = 64;
/// Aliases may make a file this many times its size, and small files may grow to `ALIAS_FLOOR`.
const ALIAS_GROWTH: usize = 50;
const ALIAS_FLOOR: usize = 4 << 20;

/// A node, with how big and how deep it is once its aliases are followed.
#[derive(Clone)]
struct Measured<'a> {
    node: Node<'a>,
    bytes: usize,
    depth: usize,
}

/// The parser, and the anchors that it has passed.
struct Builder<'a> {
    parser: Parser<'a, StrInput<'a>>,
    anchors: HashMap<usize, Measured<'a>>,
    alias_bytes_left: usize,
}

/// Every document of a stream, less the empty ones.
pub(crate) fn documents(text: &str) -> Result<Vec<Node<'_>>, Problem> {
    let most =
        text.len().saturating_mul(ALIAS_GROWTH).clamp(ALIAS_FLOOR, crate::FILE_BYTES as usize);
    let mut builder = Builder {
        parser: Parser::new_from_str(text),
        anchors: HashMap::new(),
        alias_bytes_left: most,
    };
    let mut documents = Vec::new();
    while let Some(document) = builder.node(0).map_err(|problem| with_hint(problem, text))? {
        if !document.node.is_null() {
            documents.push(document.node);
        }
    }
    Ok(documents)
}

/// Text pasted from a web page brings no-break spaces, which look like spaces and are not.
fn with_hint(problem: Problem, text: &str) -> Problem {
    let upto = text.lines().take(problem.line.unwrap_or(0) as usize);
    match upto.enumerate().find(|(_, line)| line.contains(":\u{a0}") || line.starts_with('\u{a0}'))
    {
        Some((index, _)) => Problem {
            cause: format!("{}; line {} has a no-break space", problem.cause, index + 1),
            ..problem
        },
        None => problem,
    }
}

impl<'a> Builder<'a> {
    /// The next node, or `None` at the end of the enclosing collection or of the stream.
    fn node(&mut self, depth: usize) -> Result<Option<Measured<'a>>, Problem> {
        loop {
            let Some(next) = self.parser.next() else { return Ok(None) };
            let (event, span) = next.map_err(|error| {
                Problem::at(error.marker().line() as u32, with_help(&error.info()))
            })?;
            let line = span.start.line() as u32;
            if let Some(tag) = event.tag().filter(|tag| tag.is_custom()) {
                let tag = tag.original();
                return Err(Problem::at(
                    line,
                    format!("YAML reads {tag} as a tag; put it in quotes"),
                ));
            }
            let too_deep =
                || Problem::at(line, format!("nesting is over the limit of {DEPTH} levels"));
            if depth > DEPTH {
                return Err(too_deep());
            }
            let anchor = event.anchor_id();
            let built = match event {
                Event::Scalar { value, style, tag, .. } => {
                    let bytes = value.len() + 4;
                    let value = if tag.is_some_and(|tag| tag.is_yaml_core_schema_tag("str")) {
                        Value::Quoted(value)
                    } else if style.is_omitted() {
                        Value::Bare(Cow::Borrowed(""))
                    } else if style.is_plain() {
                        Value::Bare(value)
                    } else {
                        Value::Quoted(value)
                    };
                    Measured { node: Node { line, value }, bytes, depth: 0 }
                }
                Event::SequenceStart { .. } => {
                    self.collection(line, depth, |items| Ok(Value::List(items.into())))?
                }
                Event::MappingStart { .. } => self.collection(line, depth, mapping)?,
                Event::Alias { anchor_id, .. } => {
                    let target = self.alias(anchor_id).map_err(|cause| Problem::at(line, cause))?;
                    if depth + target.depth > DEPTH {
                        return Err(too_deep());
                    }
                    return Ok(Some(Measured { node: Node { line, ..target.node }, ..target }));
                }
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } | Event::StreamEnd { .. } => {
                    return Ok(None);
                }
                _ => continue,
            };
            if let Some(anchor) = anchor {
                self.anchors.insert(anchor, built.clone());
            }
            return Ok(Some(built));
        }
    }

    fn collection(
        &mut self,
        line: u32,
        depth: usize,
        finish: fn(Vec<Node<'a>>) -> Result<Value<'a>, Problem>,
    ) -> Result<Measured<'a>, Problem> {
        let mut items = Vec::new();
        let mut bytes = 4;
        let mut deepest = 0;
        while let Some(item) = self.node(depth + 1)? {
            bytes += item.bytes;
            deepest = deepest.max(item.depth);
            items.push(item.node);
        }
        Ok(Measured { node: Node { line, value: finish(items)? }, bytes, depth: deepest + 1 })
    }

    fn alias(&mut self, anchor: usize) -> Result<Measured<'a>, &'static str> {
        let target =
            self.anchors.get(&anchor).ok_or("an alias stands inside the value that it names")?;
        let left = self.alias_bytes_left.checked_sub(target.bytes);
        self.alias_bytes_left =
            left.ok_or("aliases expand the file over the limit of 50 times its size")?;
        Ok(target.clone())
    }
}

/// Pairs keys with values, refuses repeats, and follows `<<` merges.
fn mapping(items: Vec<Node<'_>>) -> Result<Value<'_>, Problem> {
    let mut entries = Vec::with_capacity(items.len() / 2);
    let mut merged = Vec::new();
    let mut items = items.into_iter();
    while let (Some(Node { line, value: key }), Some(node)) = (items.next(), items.next()) {
        match (key, &node.value) {
            (Value::Bare(key), Value::List(sources)) if key == "<<" => {
                merged.extend(sources.iter().cloned())
            }
            (Value::Bare(key), _) if key == "<<" => merged.push(node),
            (Value::Bare(key) | Value::Quoted(key), _) => entries.push(Entry { line, key, node }),
            _ => {
                return Err(Problem::at(
                    line,
                    "a key must be text; put a value that starts with { or [ in quotes",
                ));
            }
        }
    }
    let mut seen = HashSet::with_capacity(entries.len());
    if let Some(repeat) = entries.iter().find(|entry| !seen.insert(entry.key.clone())) {
        return Err(Problem::at(repeat.line, format!("duplicate key {:?}", repeat.key)));
    }
    for source in merged {
        let Value::Map(inherited) = source.value else {
            return Err(Problem::at(source.line, "<< merges a mapping, or a list of mappings"));
        };
        entries.extend(inherited.iter().filter(|entry| seen.insert(entry.key.clone())).cloned());
    }
    Ok(Value::Map(entries.into()))
}

/// The parser's message, with the cure for what a formula such as `a ? b : c` runs into.
fn with_help(message: &str) -> String {
    if message.starts_with("mapping values are not allowed") {
        return format!(
            "{message}; check the indentation, and quote a value that has \": \" in it"
        );
    }
    message.to_owned()
}
