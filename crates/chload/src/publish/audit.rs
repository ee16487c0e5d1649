//! Finding out whether a swap has taken out another client's change, which came after the last look at
//! the target. Nothing here does I/O.
//!
//! The parts that a swap replaces stay listed as outdated for a while, and then they tell. Otherwise the
//! block numbers do: each insert and mutation spends one, and a swap spends one before its parts get
//! theirs. But a number is also hidden when the newest part is dropped, so a gap is not always a loss.

use std::collections::BTreeSet;

use crate::schema::table::Engine;
use crate::server::parts::{DataPart, PartState};
use crate::server::snapshot::Snapshot;

/// What has been found about the partitions of a swap.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Findings {
    /// Those that have lost another client's change.
    pub lost: BTreeSet<String>,
    /// Those for which that cannot be ruled out.
    pub doubtful: BTreeSet<String>,
}

/// A swap, and the target on both sides of it.
pub(super) struct Audit<'a> {
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
    /// The parts that were swapped in.
    pub staged: &'a [DataPart],
    pub engine: &'a Engine,
    /// Whether old rows were carried, which have escaped any later mutation.
    pub carries_rows: bool,
    /// Whether the server keeps replaced parts for minutes, and not for a moment.
    pub keeps_outdated: bool,
    /// Whether the swap may have run twice, and spent more numbers.
    pub may_be_repeated: bool,
}

impl Audit<'_> {
    /// Adds what there is to say about the swapped partitions `ids`.
    pub fn examine(&self, ids: &BTreeSet<String>, findings: &mut Findings) {
        let is_replicated = self.engine.is_replicated();
        let has_gap_in_table = !is_replicated && self.has_gap_in_table(ids);
        let listed = ids.iter().filter(|id| self.lists_old_part(id));
        let first_listed = listed.filter_map(|id| self.first_new_block(id)).min();
        for id in ids {
            let list = if self.shows_loss(id) {
                &mut findings.lost
            } else if self.would_show_loss(id, first_listed) {
                continue;
            } else if self.first_new_block(id).is_none() {
                // A cleared partition has no new number to end a gap.
                if self.after.sees_outdated {
                    continue;
                }
                &mut findings.doubtful
            } else if is_replicated && self.has_gap_in_partition(id) {
                if self.is_gap_a_loss(id) { &mut findings.lost } else { &mut findings.doubtful }
            } else if has_gap_in_table {
                &mut findings.doubtful
            } else {
                continue;
            };
            list.insert(id.clone());
        }
    }

    fn first_new_block(&self, id: &str) -> Option<i64> {
        self.after.parts(id).iter().map(|part| part.first_block).min()
    }

    /// Whether an outdated part or a patch came between the last look and the swap.
    fn shows_loss(&self, id: &str) -> bool {
        let last_seen = self.before.highest_number(id);
        let swapped_at = self.first_new_block(id).unwrap_or(i64::MAX);
        let is_between = |number: i64| Some(number) > last_seen && number < swapped_at;
        let is_staged =
            |part: &DataPart| self.staged.iter().any(|staged| staged.checksum == part.checksum);
        self.after.other_parts(id).iter().any(|part| match part.state {
            PartState::Patch => self.carries_rows && is_between(part.last_block),
            _ if part.rows == 0 => false,
            _ if self.carries_rows && part.mutation.is_some_and(is_between) => true,
            // A swap that ran twice has replaced its own parts.
            _ => {
                let is_insert = part.first_block == part.last_block;
                is_insert && is_between(part.last_block) && !is_staged(part)
            }
        })
    }

    /// Whether the replaced parts are still listed. The server removes them all at once, so for a partition
    /// that had none, one that was swapped before it tells: `first_listed` is the earliest such swap.
    fn would_show_loss(&self, id: &str, first_listed: Option<i64>) -> bool {
        if !self.after.sees_outdated {
            return false;
        }
        if !self.before.parts(id).is_empty() {
            return self.lists_old_part(id);
        }
        let follows_listed = first_listed.is_some() && first_listed < self.first_new_block(id);
        self.keeps_outdated || (follows_listed && !self.engine.is_replicated())
    }

    fn lists_old_part(&self, id: &str) -> bool {
        let was_active =
            |part: &DataPart| self.before.parts(id).iter().any(|old| old.name == part.name);
        self.after.other_parts(id).iter().any(was_active)
    }

    /// A replicated table numbers each partition's blocks apart, from 0.
    fn has_gap_in_partition(&self, id: &str) -> bool {
        let last_seen = self.before.highest_number(id).unwrap_or(-1);
        self.first_new_block(id) > Some(last_seen + 2)
    }

    /// A partition without parts hides how far its numbers had come.
    fn is_gap_a_loss(&self, id: &str) -> bool {
        !self.before.parts(id).is_empty() && !self.may_be_repeated && !self.engine.is_shared()
    }

    /// Any other table numbers all its blocks in one sequence, from 1.
    fn has_gap_in_table(&self, ids: &BTreeSet<String>) -> bool {
        let mut explained = self.after.numbers.clone();
        let mut last_swap = 0;
        for id in ids {
            if let Some(first) = self.first_new_block(id) {
                explained.insert(first - 1);
                last_swap = last_swap.max(first);
            }
            for part in self.after.parts(id) {
                explained.extend(part.first_block..part.last_block);
            }
        }
        let last_seen = self.before.numbers.last().copied().unwrap_or(0);
        (last_seen + 1..last_swap).any(|number| !explained.contains(&number))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parts by their names. The partitions `a` and `s` are swapped. A name after `-` is outdated, and its checksum is what follows a `#`.
    fn parts(names: &str) -> Vec<DataPart> {
        let part = |word: &str| {
            let (name, checksum) = word.split_once('#').unwrap_or((word, word));
            let part = DataPart::parse(name.trim_start_matches('-'), 1, !name.starts_with('-'));
            DataPart { checksum: checksum.to_owned(), ..part.unwrap() }
        };
        names.split_whitespace().map(part).collect()
    }

    fn verdict(engine: &str, sees_outdated: bool, before: &str, after: &str) -> &'static str {
        let snapshot = |names| {
            let mut snapshot = Snapshot::default();
            snapshot.sees_outdated = sees_outdated;
            snapshot.add_parts(parts(names));
            snapshot
        };
        let audit = Audit {
            before: &snapshot(before),
            after: &snapshot(after),
            staged: &parts("a_1_1_0#ours"),
            engine: &Engine::parse(engine),
            carries_rows: true,
            keeps_outdated: false,
            may_be_repeated: false,
        };
        let mut findings = Findings::default();
        let mut ids = BTreeSet::from(["a".to_owned()]);
        if after.contains("s_") {
            ids.insert("s".to_owned());
        }
        audit.examine(&ids, &mut findings);
        match (findings.lost.len(), findings.doubtful.len()) {
            (0, 0) => "clear",
            (0, _) => "doubtful",
            _ => "lost",
        }
    }

    #[test]
    fn outdated_parts_tell_what_a_swap_took_out() {
        for (before, after, expected) in [
            ("a_1_1_0", "-a_1_1_0 a_9_9_0", "clear"),
            ("s_1_1_0", "-s_1_1_0 s_5_5_0 a_7_7_0", "clear"),
            ("s_1_1_0", "-s_1_1_0 a_5_5_0 s_7_7_0", "doubtful"),
            ("s_1_1_0", "-s_1_1_0 -a_2_2_0 s_5_5_0 a_7_7_0", "lost"),
            ("a_1_1_0", "-a_1_1_0 -a_2_2_0 a_4_4_0", "lost"),
            ("a_1_1_0", "-a_1_1_0 -a_2_2_0", "lost"),
            ("a_1_1_0", "-a_1_1_0 -a_3_3_0#ours a_5_5_0", "clear"),
            ("a_1_1_0", "-a_1_1_0 -a_1_1_0_2 a_4_4_0", "lost"),
            ("a_1_1_0", "-a_1_1_0 patch-f0-a_2_2_0_2 a_4_4_0", "lost"),
            ("a_1_1_0", "-a_1_1_0 -a_3_3_0#ours -a_4_4_0 a_3_4_1", "clear"),
            ("a_1_1_0 -a_2_2_0", "-a_1_1_0 -a_2_2_0 a_4_4_0", "clear"),
        ] {
            assert_eq!(verdict("MergeTree", true, before, after), expected, "{after}");
        }
    }

    #[test]
    fn without_them_a_gap_in_the_numbers_does() {
        for (engine, before, after, expected) in [
            ("MergeTree", "a_1_1_0 b_2_2_0", "b_2_2_0 a_4_4_0", "clear"),
            ("MergeTree", "a_1_1_0", "b_2_2_0 a_4_4_0", "clear"),
            ("MergeTree", "a_1_1_0", "a_4_4_0", "doubtful"),
            ("MergeTree", "a_1_1_0", "", "doubtful"),
            ("ReplicatedMergeTree", "a_0_0_0_1", "a_3_3_0", "clear"),
            ("ReplicatedMergeTree", "a_0_0_0", "a_3_3_0", "lost"),
            ("ReplicatedMergeTree", "", "a_1_1_0", "clear"),
            ("ReplicatedMergeTree", "", "a_2_2_0", "doubtful"),
        ] {
            assert_eq!(verdict(engine, false, before, after), expected, "{engine} {after}");
        }
    }
}
