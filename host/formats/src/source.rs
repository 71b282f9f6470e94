//! A file's bytes, as text.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use crate::ReadError;
use crate::error::Problem;

/// The largest file that is read.
pub const FILE_BYTES: u64 = 512 << 20;

/// The text of one input.
pub struct Source {
    /// What messages call it.
    pub name: Arc<str>,
    pub text: String,
}

impl Source {
    /// `-` is standard input. Either may be gzipped.
    pub fn open(path: &Path) -> Result<Self, ReadError> {
        let piped = path == Path::new("-");
        let name: Arc<str> = if piped { "<stdin>".into() } else { path.to_string_lossy().into() };
        let bytes = if piped { bounded(io::stdin().lock(), 0) } else { read_file(path) };
        let bytes = bytes
            .and_then(unzipped)
            .map_err(|error| Problem::new(format!("cannot read it: {error}")).in_file(&name))?;
        Self::decode(name, &bytes)
    }

    /// UTF-8, or UTF-16 with a byte-order mark.
    pub fn decode(name: Arc<str>, bytes: &[u8]) -> Result<Self, ReadError> {
        let (text, _, malformed) = encoding_rs::UTF_8.decode(bytes);
        let foreign = |c: char| c == '\0' || (malformed && c == char::REPLACEMENT_CHARACTER);
        if let Some(at) = text.find(foreign) {
            let line = text[..at].matches('\n').count() as u32 + 1;
            return Err(Problem::at(
                line,
                "this is not UTF-8 text; save it as UTF-8 YAML, JSON or CSV",
            )
            .in_file(&name));
        }
        Ok(Self { name, text: escaped_for_yaml(text.into_owned()) })
    }
}

/// JSON is read by the YAML parser, which refuses a few characters that JSON allows in a string.
fn escaped_for_yaml(text: String) -> String {
    let is_barred =
        |c: char| matches!(c, '\u{7f}'..='\u{9f}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}');
    let mut values = serde_json::Deserializer::from_str(&text).into_iter::<serde::de::IgnoredAny>();
    if !text.contains(is_barred) || !values.all(|value| value.is_ok()) {
        return text;
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if is_barred(c) {
            escaped += &format!("\\u{:04x}", c as u32);
        } else {
            escaped.push(c);
        }
    }
    escaped
}

fn unzipped(bytes: Vec<u8>) -> io::Result<Vec<u8>> {
    if !bytes.starts_with(&[0x1f, 0x8b]) {
        return Ok(bytes);
    }
    bounded(flate2::read::MultiGzDecoder::new(&bytes[..]), 0)
        .map_err(|error| io::Error::other(format!("unzipping failed: {error}")))
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    bounded(file, size)
}

fn bounded(reader: impl Read, known_size: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if known_size > FILE_BYTES
        || reader.take(FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 > FILE_BYTES
    {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", FILE_BYTES >> 20)));
    }
    Ok(bytes)
}
