//! Which rows share a partition.
//!
//! The numbers here only group rows. They need not be the server's ids, and a rare mistake costs
//! an extra part, never a wrong one: the server computes the key itself.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::base::time::{self, DAY};
use crate::native::{ColumnData, RowAssignment};
use crate::schema::partition::KeyPart;

/// For each of `rows` rows, a number for its value of one element of the key. Text that holds times
/// comes with their `micros`.
pub(super) fn numbers(
    part: &KeyPart,
    column: &ColumnData,
    micros: Option<&[i128]>,
    rows: usize,
) -> Vec<u64> {
    let ty = part.column.ty.base();
    let Some(period) = part.period else {
        if ty.width().is_some_and(|width| matches!(width, 1 | 2 | 4 | 8)) {
            return column.numbers(false).into_iter().map(|number| number as u64).collect();
        }
        return (0..rows).map(|row| hash(column.bytes(row))).collect();
    };
    let stored = if micros.is_none() { column.numbers(ty.is_signed()) } else { Vec::new() };
    let times = micros.unwrap_or(&stored).iter().map(|time| *time as i64);
    let mut memo = Memo::new();
    if ty.is_date() {
        return times.map(|day| memo.get(day as u64, || period.number(day * DAY) as u64)).collect();
    }
    // Today's offsets are whole quarter hours, so a quarter hour lies in one period.
    let quarter = 900 * 10i64.pow(ty.timestamp().map_or(6, |(digits, _)| digits).into());
    let number = |seconds: i64| {
        let east = time::offset_at_instant(part.zone, seconds).unwrap_or(0);
        period.number(seconds + i64::from(east)) as u64
    };
    let quarters = times.map(|time| time.div_euclid(quarter));
    quarters.map(|quarter| memo.get(quarter as u64, || number(quarter * 900))).collect()
}

/// For each of `rows` rows, one of a few hundred numbers, the same for equal values of `columns`.
pub(super) fn key_groups(columns: &[&ColumnData], rows: usize) -> Vec<u64> {
    const GROUPS: u64 = 256;
    let group = |row| {
        let mut hasher = DefaultHasher::new();
        for column in columns {
            hash_value(column, row, &mut hasher);
        }
        hasher.finish() % GROUPS
    };
    (0..rows).map(group).collect()
}

fn hash_value(column: &ColumnData, row: usize, hasher: &mut DefaultHasher) {
    match column {
        ColumnData::Array { offsets, items } => {
            for item in offsets[row]..offsets[row + 1] {
                hash_value(items, item, hasher);
            }
        }
        ColumnData::Tuple(members) => {
            for member in members {
                hash_value(member, row, hasher);
            }
        }
        scalar => scalar.bytes(row).hash(hasher),
    }
}

fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    hasher.finish()
}

/// Groups `rows` rows by their numbers for all `elements` of a key, and gives each group's number.
pub(super) fn assign(elements: Vec<Vec<u64>>, rows: usize) -> (Vec<u64>, RowAssignment) {
    let mut elements = elements.into_iter();
    let Some(mut combined) = elements.next() else {
        return (vec![0], RowAssignment::whole(rows));
    };
    for element in elements {
        for (number, next) in combined.iter_mut().zip(element) {
            *number = number.wrapping_mul(SPREAD).rotate_left(23) ^ next;
        }
    }

    let mut memo = Memo::new();
    let mut known = HashMap::new();
    let mut numbers = Vec::new();
    let group_of = |number: &u64| {
        let new_group = || {
            numbers.push(*number);
            numbers.len() as u64 - 1
        };
        memo.get(*number, || *known.entry(*number).or_insert_with(new_group)) as u32
    };
    let assignment = RowAssignment::new(combined.iter().map(group_of).collect(), numbers.len());
    (numbers, assignment)
}

const SPREAD: u64 = 0x9e37_79b9_7f4a_7c15;

/// Remembers a function's recent results. Keys that are near each other never collide.
struct Memo(Vec<Option<(u64, u64)>>);

impl Memo {
    const SLOTS: usize = 4096;

    fn new() -> Self {
        Self(vec![None; Self::SLOTS])
    }

    #[inline]
    fn get(&mut self, key: u64, compute: impl FnOnce() -> u64) -> u64 {
        match &mut self.0[key as usize % Self::SLOTS] {
            Some((known, result)) if *known == key => *result,
            slot => slot.insert((key, compute())).1,
        }
    }
}
