//! A set of small numbers from which one can be drawn at random.

const ABSENT: usize = usize::MAX;

/// Inserting, removing and drawing each take constant time.
#[derive(Clone, Default)]
pub(super) struct IdSet {
    members: Vec<usize>,
    /// For each number, its place in `members`.
    places: Vec<usize>,
}

impl IdSet {
    pub fn contains(&self, id: usize) -> bool {
        self.places.get(id).is_some_and(|&place| place != ABSENT)
    }

    pub fn set(&mut self, id: usize, is_member: bool) {
        if self.contains(id) == is_member {
            return;
        }
        if is_member {
            self.places.resize(self.places.len().max(id + 1), ABSENT);
            self.places[id] = self.members.len();
            self.members.push(id);
            return;
        }
        let place = std::mem::replace(&mut self.places[id], ABSENT);
        self.members.swap_remove(place);
        if let Some(&last) = self.members.get(place) {
            self.places[last] = place;
        }
    }

    /// In no particular order.
    pub fn members(&self) -> &[usize] {
        &self.members
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn draw(&self, random: &mut fastrand::Rng) -> Option<usize> {
        if self.members.is_empty() {
            return None;
        }
        Some(self.members[random.u32(..self.members.len() as u32) as usize])
    }
}
