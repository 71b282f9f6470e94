//! What a scorer declares when it is configured.

/// The host's limit on a scorer's inputs.
pub(crate) const MAX_INPUTS: usize = 128;

/// An input that holds a number: `node[input]`. NaN means "unknown".
#[derive(Clone, Copy, Debug)]
pub struct Number(pub(crate) usize);

/// An input that may hold text: [`Node::text`](crate::Node::text).
#[derive(Clone, Copy, Debug)]
pub struct Text(pub(crate) usize);

/// An input that holds a list of numbers: [`Node::number_list`](crate::Node::number_list).
#[derive(Clone, Copy, Debug)]
pub struct NumberList(pub(crate) usize);

/// An input that holds a list of texts: [`Node::text_list`](crate::Node::text_list).
#[derive(Clone, Copy, Debug)]
pub struct TextList(pub(crate) usize);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Shape {
    Number,
    Text,
    NumberList,
    TextList,
}

pub(crate) struct Declared {
    pub name: String,
    pub shape: Shape,
    pub for_reasons: bool,
}

/// Collects a scorer's inputs and its range, which is 0 to 100 unless it says otherwise.
pub struct Setup {
    pub(crate) declared: Vec<Declared>,
    for_reasons: bool,
    lowest: f64,
    highest: f64,
    may_veto: bool,
}

impl Setup {
    pub(crate) fn new() -> Self {
        Self {
            declared: Vec::new(),
            for_reasons: false,
            lowest: 0.0,
            highest: 100.0,
            may_veto: false,
        }
    }

    /// A score outside this range is a fault. An unknown score counts as `lowest` by default.
    pub fn range(&mut self, lowest: f64, highest: f64) -> &mut Self {
        (self.lowest, self.highest) = (lowest, highest);
        self
    }

    pub fn may_veto(&mut self) -> &mut Self {
        self.may_veto = true;
        self
    }

    pub fn number(&mut self, name: &str) -> Number {
        Number(self.declare(name, Shape::Number))
    }

    pub fn text(&mut self, name: &str) -> Text {
        Text(self.declare(name, Shape::Text))
    }

    pub fn number_list(&mut self, name: &str) -> NumberList {
        NumberList(self.declare(name, Shape::NumberList))
    }

    pub fn text_list(&mut self, name: &str) -> TextList {
        TextList(self.declare(name, Shape::TextList))
    }

    /// Inputs declared inside `declare` reach `explain` alone, and so cost nothing when scoring.
    /// In `score` they read as unknown, not set or empty.
    pub fn for_reasons<T>(&mut self, declare: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.for_reasons, true);
        let inputs = declare(self);
        self.for_reasons = outer;
        inputs
    }

    fn declare(&mut self, name: &str, shape: Shape) -> usize {
        let for_reasons = self.for_reasons;
        let known =
            self.declared.iter().position(|input| input.name == name && input.shape == shape);
        let slot = known.unwrap_or_else(|| {
            self.declared.push(Declared { name: name.to_owned(), shape, for_reasons });
            self.declared.len() - 1
        });
        self.declared[slot].for_reasons &= for_reasons;
        slot
    }

    /// The names of the inputs to `score`, in the order of their columns.
    pub fn inputs(&self) -> Vec<String> {
        self.slots(false).map(|slot| self.declared[slot].name.clone()).collect()
    }

    /// The names of the further inputs to `explain`.
    pub fn reason_inputs(&self) -> Vec<String> {
        self.slots(true).map(|slot| self.declared[slot].name.clone()).collect()
    }

    /// The lowest and highest score, and whether it may veto.
    pub fn answers(&self) -> (f64, f64, bool) {
        (self.lowest, self.highest, self.may_veto)
    }

    pub(crate) fn slots(&self, for_reasons: bool) -> impl Iterator<Item = usize> {
        (0..self.declared.len()).filter(move |&slot| self.declared[slot].for_reasons == for_reasons)
    }
}
