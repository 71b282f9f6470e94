//! A backup's format: JSON Lines, with a header, the state, components, the audit trail, decisions
//! and an end.
//!
//! ```text
//! {"billet_backup":{"format":1,"checksum":"sha256"}}
//! …
//! {"end":{"warnings":[],"lost_components":[],"sha256":"<of every byte before this value>"}}
//! {"end":{}}
//! ```
//!
//! The checksum is optional. Readers that do not know it pass over its fields and stop at the first
//! end, and they take a download as whole only if it finishes with the second. Both the header and
//! the end speak of the checksum, so that damage to one cannot make a backup pass as having none.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use billet_store::{AuditRow, Decision, FORMAT};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::state::{DEFAULT_POLICY, Image, Sample, State};
use crate::writer::DecisionRecord;
use crate::writer::audit::AuditRecord;

/// All that follows the checksum.
const TAIL: &[u8] = b"\"}}\n{\"end\":{}}\n";
const CHECKSUM_DIGITS: usize = 64;

/// One line of a backup.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Line {
    BilletBackup {
        format: u32,
        checksum: Option<String>,
    },
    State(Box<Image>),
    /// The samples by selector; nodes carry their own.
    Telemetry(Vec<Sample>),
    Component(String),
    Audit(Box<AuditRecord>),
    Decision(Box<DecisionRecord>),
    End(End),
}

/// The line that closes a backup.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct End {
    /// What was left out as damaged.
    pub warnings: Vec<String>,
    /// The digests of the components among that.
    pub lost_components: Vec<String>,
    /// It must be the last field.
    sha256: Option<String>,
}

fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Writes a backup in chunks.
#[derive(Default)]
pub struct Encoder {
    hasher: Sha256,
    pub end: End,
}

impl Encoder {
    pub fn header() -> Line {
        Line::BilletBackup { format: FORMAT, checksum: Some("sha256".to_owned()) }
    }

    pub fn chunk(&mut self, lines: impl IntoIterator<Item = Line>) -> serde_json::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for line in lines {
            serde_json::to_writer(&mut bytes, &line)?;
            bytes.push(b'\n');
        }
        self.hasher.update(&bytes);
        Ok(bytes)
    }

    pub fn last_chunk(mut self) -> serde_json::Result<Vec<u8>> {
        let end = Line::End(End { sha256: Some(String::new()), ..self.end });
        let mut bytes = serde_json::to_vec(&end)?;
        bytes.truncate(bytes.len() - r#""}}"#.len());
        self.hasher.update(&bytes);
        bytes.extend(hex(self.hasher).as_bytes());
        bytes.extend(TAIL);
        Ok(bytes)
    }
}

fn verify_checksum(bytes: &[u8]) -> Result<(), String> {
    let parts = bytes.strip_suffix(TAIL).and_then(<[u8]>::split_last_chunk::<CHECKSUM_DIGITS>);
    let Some((covered, checksum)) = parts else {
        return Err("it is cut short, or its last lines or line endings were changed".to_owned());
    };
    if hex(Sha256::new_with_prefix(covered)).as_bytes() != checksum {
        return Err("its checksum does not match, so part of it is missing or damaged".to_owned());
    }
    Ok(())
}

/// A backup that has been read and checked.
#[derive(Default)]
pub struct Backup {
    pub state: State,
    pub telemetry: Vec<Sample>,
    pub components: BTreeMap<String, Arc<[u8]>>,
    pub audit: Vec<AuditRow>,
    pub decisions: Vec<Decision>,
    pub end: End,
}

impl Backup {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let mut lines = serde_json::Deserializer::from_slice(bytes).into_iter::<Line>();
        let Some(Ok(Line::BilletBackup { format, checksum })) = lines.next() else {
            return Err("it is not a Billet backup".to_owned());
        };
        if format > FORMAT {
            return Err(format!("it has format {format}, and this version reads up to {FORMAT}"));
        }
        if checksum.is_some() {
            verify_checksum(bytes)?;
        }
        let mut backup = Self::default();
        for line in lines {
            match line.map_err(|error| format!("it is damaged or cut short: {error}"))? {
                Line::State(image) => backup.state = State::from_image(*image),
                Line::Telemetry(samples) => backup.telemetry = samples,
                Line::Component(encoded) => {
                    let bytes = BASE64_STANDARD
                        .decode(encoded)
                        .map_err(|error| format!("a component is damaged: {error}"))?;
                    backup.components.insert(billet_sandbox::digest(&bytes), bytes.into());
                }
                Line::Audit(record) => {
                    backup.audit.push(record.stored().map_err(|problem| problem.detail)?)
                }
                Line::Decision(decided) => {
                    backup.decisions.push(decided.stored().map_err(|problem| problem.detail)?)
                }
                Line::End(end) => {
                    if checksum.is_none() && end.sha256.is_some() {
                        verify_checksum(bytes)?;
                    }
                    return Self { end, ..backup }.checked();
                }
                Line::BilletBackup { .. } => break,
            }
        }
        Err("it is cut short".to_owned())
    }

    fn checked(mut self) -> Result<Self, String> {
        for digest in self.state.blobs() {
            if !self.components.contains_key(&digest) && !self.end.lost_components.contains(&digest)
            {
                return Err(format!("component {digest} is missing or damaged"));
            }
        }
        self.decisions.sort_by_key(|decision| decision.id);
        self.decisions.dedup_by_key(|decision| decision.id);
        let sound = self.state.active(DEFAULT_POLICY).is_some()
            && self.state.revision < u64::from(u32::MAX) << 16
            && self.decisions.last().is_none_or(|decision| decision.id.0 <= self.state.revision);
        if sound { Ok(self) } else { Err("its state is missing or damaged".to_owned()) }
    }
}
