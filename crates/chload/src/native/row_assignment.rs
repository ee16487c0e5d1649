//! Which piece each row goes to.

use std::iter::repeat_n;

/// The rows of some columns, dealt to pieces.
#[derive(Clone, Debug)]
pub(crate) struct RowAssignment {
    /// How many rows each piece gets.
    counts: Vec<usize>,
    /// The piece of each row. It is not looked at if there is only one.
    places: Vec<u32>,
}

impl RowAssignment {
    /// All `rows` to one piece.
    pub fn whole(rows: usize) -> Self {
        Self { counts: vec![rows], places: Vec::new() }
    }

    /// Each row to the piece that `places` names, which is less than `pieces`.
    pub fn new(places: Vec<u32>, pieces: usize) -> Self {
        if pieces == 1 {
            return Self::whole(places.len());
        }
        let mut counts = vec![0; pieces];
        places.iter().for_each(|place| counts[*place as usize] += 1);
        Self { counts, places }
    }

    pub(super) fn counts(&self) -> &[usize] {
        &self.counts
    }

    pub(super) fn places(&self) -> &[u32] {
        &self.places
    }

    /// The items of arrays with these `offsets` go where their rows do.
    pub(super) fn of_items(&self, offsets: &[usize]) -> Self {
        if self.counts.len() == 1 {
            return Self::whole(offsets.last().copied().unwrap_or(0));
        }
        let rows = self.places.iter().zip(offsets.windows(2));
        let places = rows.flat_map(|(place, ends)| repeat_n(*place, ends[1] - ends[0]));
        Self::new(places.collect(), self.counts.len())
    }

    /// Gives the value of each row to its piece. Reading in order and writing to many places misses
    /// the cache far less than picking out the rows of one piece after another.
    #[inline]
    pub(super) fn each<V, P>(
        &self,
        values: impl Iterator<Item = V>,
        pieces: &mut [P],
        give: impl Fn(&mut P, V),
    ) {
        match pieces {
            [only] => values.for_each(|value| give(only, value)),
            _ => values.zip(&self.places).for_each(|(v, at)| give(&mut pieces[*at as usize], v)),
        }
    }
}
