//! What the engine needs of a plugin. It mirrors `wit/plugin.wit`.

/// A configured plugin. It may be called from several threads at once.
pub trait Plugin: Send + Sync {
    /// One score per row.
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault>;
    /// One sentence per row.
    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault>;
    /// Told how each call went, once its reply has been held to the contract.
    fn judged(&self, _call: Call, _fault: Option<&Fault>) {}
}

impl<P: Plugin> Plugin for std::sync::Arc<P> {
    fn score(&self, batch: &Batch) -> Result<Vec<f64>, Fault> {
        P::score(self, batch)
    }

    fn explain(&self, batch: &Batch) -> Result<Vec<String>, Fault> {
        P::explain(self, batch)
    }

    fn judged(&self, call: Call, fault: Option<&Fault>) {
        P::judged(self, call, fault);
    }
}

/// Which of a plugin's two functions is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Score,
    Explain,
}

/// What a configured plugin reads, and what it may answer.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
pub struct Setup {
    pub inputs: Vec<String>,
    /// Sent to `explain` alone, after `inputs`.
    pub reason_inputs: Vec<String>,
    pub lowest: f64,
    pub highest: f64,
    pub may_veto: bool,
}

impl Setup {
    /// Whether it reads a `waiting.…` input, and so belongs under a policy's `order`.
    pub fn reads_waiting(&self) -> bool {
        self.inputs.iter().chain(&self.reason_inputs).any(|name| name.starts_with("waiting."))
    }
}

/// Why a call to a plugin gave no usable answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// It ran into a limit of the sandbox, which is costly to repeat.
    #[error("{0}")]
    Exhausted(String),
    /// It trapped, returned an error or broke the contract.
    #[error("{0}")]
    Broken(String),
    /// It was not called, because of its earlier faults.
    #[error("{0}")]
    Suspended(String),
}

/// What a plugin is given in one call: a row for each candidate node or waiting workload, and a
/// column for each input.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    pub rows: u32,
    pub columns: Vec<Column>,
}

impl Batch {
    /// A batch of the given rows, in the given order.
    pub fn select(&self, rows: &[usize]) -> Self {
        let columns = self.columns.iter().map(|column| match column {
            Column::Numbers(values) => {
                Column::Numbers(rows.iter().map(|&row| values[row]).collect())
            }
            Column::Texts { values, codes } => {
                Column::texts(values, rows.iter().map(|&row| codes[row]))
            }
            Column::NumberLists(lists) => Column::NumberLists(lists.select(rows)),
            Column::TextLists(lists) => Column::TextLists(lists.select(rows)),
            same_for_all => same_for_all.clone(),
        });
        Self { rows: rows.len() as u32, columns: columns.collect() }
    }
}

/// The values of one input. The first four variants have one value for all rows, and the rest have
/// one for each.
#[derive(Clone, Debug, PartialEq)]
pub enum Column {
    Number(f64),
    Text(Option<String>),
    NumberList(Vec<f64>),
    TextList(Vec<String>),
    Numbers(Vec<f64>),
    /// Row i holds `values[codes[i]]`; a code past the end means "not set".
    Texts {
        values: Vec<String>,
        codes: Vec<u32>,
    },
    NumberLists(Lists<f64>),
    TextLists(Lists<String>),
}

impl Column {
    /// A column whose rows are `all[code]`. The codes are renumbered, so that only the values that
    /// occur cross into the sandbox.
    pub(crate) fn texts(all: &[String], codes: impl Iterator<Item = u32>) -> Column {
        let mut values = Vec::new();
        let mut renumbered = vec![None; all.len()];
        let codes = codes.map(|code| match renumbered.get_mut(code as usize) {
            None => u32::MAX,
            Some(new) => *new.get_or_insert_with(|| {
                values.push(all[code as usize].clone());
                values.len() as u32 - 1
            }),
        });
        let codes = codes.collect();
        Column::Texts { values, codes }
    }
}

/// A column with a list in each row. Row i holds `values[offsets[i]..offsets[i + 1]]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Lists<T> {
    pub values: Vec<T>,
    pub offsets: Vec<u32>,
}

impl<T: Clone> Lists<T> {
    fn select(&self, rows: &[usize]) -> Self {
        rows.iter()
            .map(|&row| {
                self.values[self.offsets[row] as usize..self.offsets[row + 1] as usize]
                    .iter()
                    .cloned()
            })
            .collect()
    }
}

impl<T, Row: IntoIterator<Item = T>> FromIterator<Row> for Lists<T> {
    fn from_iter<Rows: IntoIterator<Item = Row>>(rows: Rows) -> Self {
        let mut lists = Self { values: Vec::new(), offsets: vec![0] };
        for row in rows {
            lists.values.extend(row);
            lists.offsets.push(lists.values.len() as u32);
        }
        lists
    }
}
