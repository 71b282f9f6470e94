//! The balance score as running sums, so that a change to one node is priced without the others.

use crate::model::balance::{Fold, Load, PARTS, Weights, figures};

/// One number for each of a [`Scale`]'s terms.
pub(crate) type Figures = [f64; PARTS.len()];

/// For each term, the sum over all nodes of its centred figure, and of that figure's square.
#[derive(Clone, Copy)]
pub(crate) struct Sums {
    plain: Figures,
    squared: Figures,
}

/// A part that has a weight.
#[derive(Clone, Copy)]
struct Term {
    part: usize,
    is_spread: bool,
    /// The mean at the start. Squares about it keep their precision when the fleet is nearly even.
    centre: f64,
    /// 1 ÷ the nodes that have a figure.
    per_node: f64,
    /// The weight, and the fold's divisor.
    factor: f64,
}

/// The terms of the balance score for one fleet, which turn [`Sums`] into a total.
pub(crate) struct Scale(Vec<Term>);

impl Term {
    #[inline]
    fn centred(&self, figures: &Figures) -> f64 {
        let figure = figures[self.part] - self.centre;
        if figure.is_nan() { 0.0 } else { figure }
    }

    #[inline]
    fn value(&self, plain: f64, squared: f64) -> f64 {
        let mean = plain * self.per_node;
        let folded = if self.is_spread {
            (squared * self.per_node - mean * mean).max(0.0).sqrt()
        } else {
            plain
        };
        self.factor * folded
    }
}

impl Scale {
    /// `coming` is how many primaries or standbys are about to be added.
    /// Parts that measure the same become one term, so only the total is meaningful.
    pub fn new(loads: &[Load], weights: &Weights, coming: f64) -> (Self, Sums) {
        let mut merged: Vec<Term> = Vec::new();
        for term in Self::terms(loads, weights, coming) {
            let is_same = |other: &&mut Term| {
                (PARTS[other.part].figure, other.is_spread)
                    == (PARTS[term.part].figure, term.is_spread)
            };
            match merged.iter_mut().find(is_same) {
                Some(same) => same.factor += term.factor,
                None => merged.push(term),
            }
        }
        Self(merged).summed(loads)
    }

    pub fn by_part(loads: &[Load], weights: &Weights) -> (Self, Sums) {
        Self(Self::terms(loads, weights, 0.0)).summed(loads)
    }

    fn terms(loads: &[Load], weights: &Weights, coming: f64) -> Vec<Term> {
        let all: Vec<Figures> = loads.iter().map(figures).collect();
        let up = loads.iter().filter(|load| !load.is_down).count() as f64;
        let copies = loads.iter().map(Load::copies).sum::<f64>() + coming;
        let term = |part: usize| {
            let mut count = 0.0_f64;
            let mut sum = 0.0;
            for figures in &all {
                if !figures[part].is_nan() {
                    count += 1.0;
                    sum += figures[part];
                }
            }
            let (is_spread, divisor) = match PARTS[part].fold {
                Fold::Cv => (true, up),
                Fold::Deviation => (true, 1.0),
                Fold::PerNode => (false, up),
                Fold::PerCopy => (false, copies),
                Fold::Sum => (false, 1.0),
            };
            let per_node = 1.0 / count.max(1.0);
            Term {
                part,
                is_spread,
                centre: if is_spread { sum * per_node } else { 0.0 },
                per_node,
                factor: weights.of(part) / divisor.max(1.0),
            }
        };
        (0..PARTS.len()).filter(|&part| weights.of(part) > 0.0).map(term).collect()
    }

    fn summed(self, loads: &[Load]) -> (Self, Sums) {
        let nothing = [0.0; PARTS.len()];
        let mut sums = Sums { plain: nothing, squared: nothing };
        for load in loads {
            self.shift(&mut sums, &nothing, load);
        }
        (self, sums)
    }

    /// What a node adds to the sums.
    pub fn centred(&self, load: &Load) -> Figures {
        let figures = figures(load);
        let mut centred = [0.0; PARTS.len()];
        for (slot, term) in centred.iter_mut().zip(&self.0) {
            *slot = term.centred(&figures);
        }
        centred
    }

    /// Replaces one node's share of the sums.
    #[inline]
    pub fn shift(&self, sums: &mut Sums, old: &Figures, new: &Load) {
        let figures = figures(new);
        for (((term, old), plain), squared) in
            self.0.iter().zip(old).zip(&mut sums.plain).zip(&mut sums.squared)
        {
            let new = term.centred(&figures);
            *plain += new - old;
            *squared += new * new - old * old;
        }
    }

    /// The total after such a shift, which is not made.
    #[inline]
    pub fn total_with(&self, sums: &Sums, old: &Figures, new: &Load) -> f64 {
        let figures = figures(new);
        let terms = self.0.iter().zip(old).zip(&sums.plain).zip(&sums.squared);
        terms.fold(0.0, |total, (((term, old), plain), squared)| {
            let new = term.centred(&figures);
            total + term.value(plain + (new - old), squared + (new * new - old * old))
        })
    }

    /// Each weighted part, by its place in the list.
    pub fn parts(&self, sums: &Sums) -> impl Iterator<Item = (usize, f64)> {
        self.0
            .iter()
            .enumerate()
            .map(|(at, term)| (term.part, term.value(sums.plain[at], sums.squared[at])))
    }

    pub fn total(&self, sums: &Sums) -> f64 {
        self.parts(sums).fold(0.0, |total, (_, value)| total + value)
    }
}
