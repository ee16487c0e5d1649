//! Which rows share a partition.
//!
//! The numbers here only group rows. They need not be the server's ids, and a rare mistake costs
//! an extra part, never a wrong one: the server computes the key itself.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::base::time::{self, DAY};
use crate::native::{ColumnData, RowAssignment};
use crate::schema::partition::KeyPart;
use crate::schema::types::ColumnType;

pub(super) fn is_signed(ty: &ColumnType) -> bool {
    !matches!(
        ty.base(),
        ColumnType::Int { signed: false, .. } | ColumnType::Date | ColumnType::DateTime { .. }
    )
}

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
        let hash = |row| {
            let mut hasher = DefaultHasher::new();
            column.bytes(row).hash(&mut hasher);
            hasher.finish()
        };
        return (0..rows).map(hash).collect();
    };
    let stored = if micros.is_none() { column.numbers(is_signed(ty)) } else { Vec::new() };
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

/// Deals `rows` rows by their numbers for all the `parts` of a key, and gives each piece's number.
pub(super) fn deal(parts: Vec<Vec<u64>>, rows: usize) -> (Vec<u64>, RowAssignment) {
    let combined = parts.into_iter().reduce(|mut all, next| {
        let mix =
            |(own, other): (&mut u64, u64)| *own = own.wrapping_mul(SPREAD).rotate_left(23) ^ other;
        all.iter_mut().zip(next).for_each(mix);
        all
    });
    let Some(combined) = combined else {
        return (vec![0], RowAssignment::whole(rows));
    };
    let (mut memo, mut known, mut keys) = (Memo::new(), HashMap::new(), Vec::new());
    let place = |key: &u64| {
        let first_seen = || {
            keys.push(*key);
            keys.len() as u64 - 1
        };
        memo.get(*key, || *known.entry(*key).or_insert_with(first_seen)) as u32
    };
    let deal = RowAssignment::new(combined.iter().map(place).collect(), keys.len());
    (keys, deal)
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
            Some((own, result)) if *own == key => *result,
            slot => slot.insert((key, compute())).1,
        }
    }
}
