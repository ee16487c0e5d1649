//! What a table should hold, and random changes to it.

use std::collections::BTreeMap;

use crate::rig::Dice;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Plain,
    Replacing,
    Summing,
    /// Its rows with a negative `n` have expired, and may vanish at any time.
    Expiring,
}

impl Kind {
    pub fn definition(self) -> String {
        let engine = match self {
            Self::Plain | Self::Expiring => "MergeTree",
            Self::Replacing => "ReplacingMergeTree(v)",
            Self::Summing => "SummingMergeTree(n)",
        };
        let ttl = if self == Self::Expiring { "TTL d + INTERVAL 1 DAY WHERE n < 0" } else { "" };
        format!(
            "CREATE TABLE t (id Int32, d Date, v Int32, n Int32) ENGINE = {engine} \
            PARTITION BY toYYYYMM(d) ORDER BY (id, d) {ttl}"
        )
    }
}

/// Its fields are in the order in which a sum or the highest version is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Row {
    pub id: usize,
    pub month: usize,
    pub day: usize,
    pub v: usize,
    pub n: usize,
}

impl Row {
    fn csv(&self) -> String {
        let Self { id, month, day, v, n } = self;
        format!("{id},2024-{month:02}-{day:02},{v},{n}")
    }
}

/// The rows, sorted, and folded as the engine would fold them.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    pub kind: Kind,
    pub rows: Vec<Row>,
}

/// A command, and the table that it leaves.
pub struct Change {
    pub command: String,
    pub input: String,
    pub result: Model,
    /// The ids of a plain append, which are new to the table.
    pub appended: Vec<usize>,
}

/// The ids that changes choose from, but for a plain append.
const KEYS: usize = 12;

impl Model {
    pub fn of(kind: Kind, mut rows: Vec<Row>) -> Self {
        rows.sort();
        if matches!(kind, Kind::Replacing | Kind::Summing) {
            let mut folded: BTreeMap<_, Row> = BTreeMap::new();
            for mut row in rows {
                let key = (row.id, row.month, row.day);
                if kind == Kind::Summing {
                    row.n += folded.get(&key).map_or(0, |earlier| earlier.n);
                    row.v = 0;
                }
                folded.insert(key, row);
            }
            rows = folded.into_values().collect();
        }
        Self { kind, rows }
    }

    pub fn month(&self, month: usize) -> Vec<Row> {
        self.rows.iter().filter(|row| row.month == month).copied().collect()
    }

    fn replacing(&self, is_removed: impl Fn(&Row) -> bool, added: &[Row]) -> Self {
        let kept = self.rows.iter().filter(|row| !is_removed(row));
        Self::of(self.kind, kept.chain(added).copied().collect())
    }

    /// A random change. Its rows have a version above those of all earlier `step`s, but for late ones.
    pub fn random_change(&self, dice: &mut Dice, step: usize) -> Change {
        let mut rows = random_rows(dice, 10 * (step + 1));
        let route = ["", "", "--atomic", "--in-place"][dice.below(4)];
        match dice.below(8) {
            0 => {
                rows.iter_mut().for_each(|row| row.id += KEYS * (step + 1));
                let mut append = self.whole_rows("append t in.csv".into(), &rows, |_| false);
                append.appended = rows.iter().map(|row| row.id).collect();
                append
            }
            1 => self.whole_rows(format!("append t in.csv --load-id {step}"), &rows, |_| false),
            2 | 3 => {
                let days: Vec<_> = rows.iter().map(|row| (row.month, row.day)).collect();
                let command = format!("replace t in.csv {} {route}", values(&days));
                rows.truncate(1 + dice.below(rows.len()));
                self.whole_rows(command, &rows, |row| days.contains(&(row.month, row.day)))
            }
            4 => {
                let days: Vec<_> = rows.iter().map(|row| (row.month, row.day)).collect();
                let command = format!("delete t {}", values(&days));
                self.whole_rows(command, &[], |row| days.contains(&(row.month, row.day)))
            }
            5 if self.kind != Kind::Summing => self.feed(dice, rows, route),
            6 if self.kind != Kind::Summing => self.partial(&rows),
            _ => {
                let command = format!("upsert t in.csv --key id {route}");
                self.whole_rows(command, &rows, |old| rows.iter().any(|row| row.id == old.id))
            }
        }
    }

    fn whole_rows(&self, command: String, rows: &[Row], replaces: impl Fn(&Row) -> bool) -> Change {
        let lines: String = rows.iter().map(|row| row.csv() + "\n").collect();
        let result = self.replacing(replaces, rows);
        Change { command, input: format!("id,d,v,n\n{lines}"), result, appended: Vec::new() }
    }

    fn feed(&self, dice: &mut Dice, rows: Vec<Row>, route: &str) -> Change {
        let mut input = "id,d,v,n,op\n".to_owned();
        let mut result = self.clone();
        for mut row in rows {
            if dice.below(3) == 0 {
                row.v = 1 + dice.below(row.v);
            }
            let deletes = dice.below(3) == 0;
            input += &format!("{},{}\n", row.csv(), if deletes { "d" } else { "u" });
            if self.rows.iter().all(|old| old.id != row.id || old.v <= row.v) {
                let written = if deletes { &[][..] } else { &[row] };
                result = result.replacing(|old| old.id == row.id, written);
            }
        }
        let command =
            format!("upsert t in.csv --key id --version-column v --delete-when op=d {route}");
        Change { command, input, result, appended: Vec::new() }
    }

    /// Gives a new `n` to those keys of `rows` that the table has once.
    fn partial(&self, rows: &[Row]) -> Change {
        let mut input = "id,n\n".to_owned();
        let mut result = self.clone();
        for Row { id, n, .. } in rows {
            let held: Vec<_> = self.rows.iter().filter(|old| old.id == *id).collect();
            if let [old] = held[..] {
                input += &format!("{id},{n}\n");
                result = result.replacing(|old| old.id == *id, &[Row { n: *n, ..*old }]);
            }
        }
        let command = "upsert t in.csv --key id --partial".to_owned();
        Change { command, input, result, appended: Vec::new() }
    }
}

/// Rows with distinct ids, on the first days of three months.
fn random_rows(dice: &mut Dice, v: usize) -> Vec<Row> {
    let mut ids: Vec<usize> = (0..KEYS).collect();
    dice.shuffle(&mut ids);
    ids.truncate(1 + dice.below(5));
    let mut rows = Vec::new();
    for id in ids {
        let month = 1 + dice.below(3);
        let day = 1 + dice.below(3);
        rows.push(Row { id, month, day, v, n: 1 + dice.below(99) });
    }
    rows
}

fn values(days: &[(usize, usize)]) -> String {
    days.iter().map(|(month, day)| format!(" --value 2024-{month:02}-{day:02}")).collect()
}
