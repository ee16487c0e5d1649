//! Which group each row goes to.

use std::iter::repeat_n;

/// A division of rows into groups that are encoded apart, such as one for each partition.
#[derive(Clone, Debug)]
pub(crate) struct RowAssignment {
    /// How many rows each group gets.
    counts: Vec<usize>,
    /// The group of each row. It is empty if there is only one group.
    row_groups: Vec<u32>,
}

impl RowAssignment {
    /// Puts all `rows` in one group.
    pub fn whole(rows: usize) -> Self {
        Self { counts: vec![rows], row_groups: Vec::new() }
    }

    /// Puts each row in the group that `row_groups` gives for it, which must be less than `groups`.
    pub fn new(row_groups: Vec<u32>, groups: usize) -> Self {
        if groups == 1 {
            return Self::whole(row_groups.len());
        }
        let mut counts = vec![0; groups];
        for group in &row_groups {
            counts[*group as usize] += 1;
        }
        Self { counts, row_groups }
    }

    pub(super) fn counts(&self) -> &[usize] {
        &self.counts
    }

    pub(super) fn row_groups(&self) -> &[u32] {
        &self.row_groups
    }

    /// The assignment for the items of arrays with these `offsets`: each goes where its row does.
    pub(super) fn of_items(&self, offsets: &[usize]) -> Self {
        if self.counts.len() == 1 {
            return Self::whole(offsets.last().copied().unwrap_or(0));
        }
        let rows = self.row_groups.iter().zip(offsets.windows(2));
        let row_groups = rows.flat_map(|(group, ends)| repeat_n(*group, ends[1] - ends[0]));
        Self::new(row_groups.collect(), self.counts.len())
    }

    /// Calls `put` with each row's value and the output of its group. Reading in order and writing
    /// to many outputs misses the cache far less than picking out the rows of each group in turn.
    #[inline]
    pub(super) fn distribute<V, O>(
        &self,
        values: impl Iterator<Item = V>,
        outputs: &mut [O],
        put: impl Fn(&mut O, V),
    ) {
        if let [only] = outputs {
            for value in values {
                put(only, value);
            }
            return;
        }
        for (value, group) in values.zip(&self.row_groups) {
            put(&mut outputs[*group as usize], value);
        }
    }
}
