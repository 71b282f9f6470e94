//! Headers that the user has told Billet how to read.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use csv::StringRecord;

use super::headers::normalised;

/// The target that leaves a column out.
pub(super) const LEFT_OUT: &str = "-";

/// `[FILE:]HEADER=COLUMN`: a table's header, and the column of Billet's that it is read as.
#[derive(Clone, Debug)]
pub struct Rename {
    /// The end of the path of the one file that it is for.
    file: Option<String>,
    pub header: String,
    column: String,
}

impl FromStr for Rename {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (header, column) = text.rsplit_once('=').unwrap_or_default();
        let column = column.trim();
        let is_table = |file: &str| {
            [".csv", ".tsv", ".gz"].iter().any(|end| file.to_lowercase().ends_with(end))
        };
        let (file, header) = match header.split_once(':') {
            Some((file, header)) if is_table(file) => (Some(file.to_owned()), header),
            _ => (None, header),
        };
        if normalised(header).is_empty() || (normalised(column).is_empty() && column != LEFT_OUT) {
            return Err("expected HEADER=COLUMN, such as 'RAM Size=memory_gib', or HEADER=- to \
                        leave a column out"
                .to_owned());
        }
        Ok(Self { file, header: header.trim().to_owned(), column: column.to_owned() })
    }
}

impl fmt::Display for Rename {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(file) = &self.file {
            write!(f, "{file}:")?;
        }
        write!(f, "{}={}", self.header, self.column)
    }
}

impl Rename {
    pub(crate) fn is_for_file(&self, path: &str) -> bool {
        self.file.as_ref().is_none_or(|file| Path::new(path).ends_with(file))
    }

    pub(crate) fn is_for(&self, header: &str) -> bool {
        normalised(header) == normalised(&self.header)
    }
}

/// The cells of a header row, each under its new name if it has one.
pub(super) fn renamed(cells: &StringRecord, renames: &[Rename]) -> StringRecord {
    let new_name = |cell| match renames.iter().find(|rename| rename.is_for(cell)) {
        Some(rename) => rename.column.as_str(),
        None => cell,
    };
    cells.iter().map(new_name).collect()
}
