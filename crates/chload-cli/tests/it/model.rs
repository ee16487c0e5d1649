//! Random changes to a table, held against a model, under faults and replays and beside another client.
//!
//! Each kind of table goes on until it has met `CHLOAD_MODEL_FAULTS` faults.

mod table;
mod weather;

use std::collections::BTreeSet;

use table::{Change, Kind, Model, Row};
use weather::{Attempt, FOREIGN};

use crate::rig::{Db, Dice};

/// The changes to one table.
const STEPS: usize = 12;

/// So many rows in January, which no change touches, have that partition masked and not copied.
const BALLAST: usize = 100_000;

#[test]
fn plain() {
    explore(Kind::Plain);
}

#[test]
fn replacing() {
    explore(Kind::Replacing);
}

#[test]
fn summing() {
    explore(Kind::Summing);
}

#[test]
fn expiring() {
    explore(Kind::Expiring);
}

fn explore(kind: Kind) {
    let wanted = std::env::var("CHLOAD_MODEL_FAULTS").map_or(40, |count| count.parse().unwrap());
    let mut dice = Dice::seeded(kind as u64);
    let mut faults = 0;
    let mut changes = 0;
    while faults < wanted {
        let mut history = History::new(kind, dice.below(3) == 0);
        for step in 0..STEPS {
            let change = history.model.random_change(&mut dice, step);
            faults += history.apply(&change, &mut dice);
            changes += 1;
        }
        history.db.load("clean --pin-database");
        // Nothing shows whose a `_clone` is, if it was created late, after its load had ended.
        let left = "SELECT name FROM system.tables WHERE database = currentDatabase() \
            AND match(name, '^_chload_[0-9a-f]{16}') AND NOT (endsWith(name, '_clone') AND total_rows = 0)";
        assert_eq!(history.db.sql(left), "");
        history.assert_holds(&history.model, "after clean");
    }
    println!("{faults} faults survived in {changes} changes: {kind:?}");
}

struct History {
    db: Db,
    model: Model,
    /// The other client's ids that the table must have.
    foreign: BTreeSet<usize>,
    ballast: usize,
}

impl History {
    fn new(kind: Kind, is_large: bool) -> Self {
        let mut db = Db::new();
        db.shorten_lease(3);
        let ballast = if is_large { BALLAST } else { 0 };
        db.sql(&kind.definition());
        db.sql(&format!(
            "INSERT INTO t SELECT number + 1e9, '2024-01-20', 0, 1 FROM numbers({ballast})"
        ));
        Self { db, model: Model::of(kind, Vec::new()), foreign: BTreeSet::new(), ballast }
    }

    /// Runs `change` until it succeeds: twice under faults, and then without. Gives their number.
    fn apply(&mut self, change: &Change, dice: &mut Dice) -> usize {
        self.db.file("in.csv", &change.input);
        let mut story = format!("{:?}\n{}\n{}", self.model, change.command, change.input);
        let mut faults = 0;
        let mut is_done = false;
        for _ in 0..2 {
            let before = self.contents();
            let attempt = weather::attempt(&self.db, &change.command, dice);
            faults += attempt.faults;
            story += &format!("{:#?}\n{:?}\n", attempt.events, attempt.run);
            self.judge(change, &before, &attempt, &story);
            is_done = attempt.run.status == Some(0);
            if is_done {
                break;
            }
            if !change.appended.is_empty() {
                // A plain append cannot be run again until a person has removed what landed.
                self.db.load("clean --pin-database");
                self.db.sql(&format!("DELETE FROM t WHERE has({:?}, id)", change.appended));
            }
        }
        if !is_done {
            let parts = self.parts();
            let run = self.db.run(&change.command);
            assert_eq!(run.status, Some(0), "{story}\n{run:?}\n{parts}\n{}", self.parts());
        }
        self.model = change.result.clone();
        self.assert_holds(&self.model, &story);
        faults
    }

    /// Checks that the exit status tells the truth about a table that held `before`.
    fn judge(&mut self, change: &Change, before: &Model, attempt: &Attempt, story: &str) {
        let command = &change.command;
        let status = attempt.run.status;
        let is_in_place = command.contains("--in-place");
        let swaps = !is_in_place && !command.starts_with("append");
        let mut inserted = attempt.inserted.clone();
        if swaps && !matches!(status, Some(0 | 1)) {
            let held = self.foreign_ids();
            inserted.retain(|id| held.contains(id));
        }
        self.foreign.extend(inserted);

        // A rerun that fails itself may have finished the run before it.
        let may_finish_earlier =
            command.contains("--load-id") && story.matches("Run {").count() > 1;
        match status {
            Some(0) => self.assert_holds(&change.result, story),
            Some(1) if may_finish_earlier => {}
            Some(1) => self.assert_holds(before, story),
            Some(3) | None if swaps && !command.starts_with("delete") => {
                let now = self.contents();
                for month in 1..=3 {
                    let whole = [self.model.month(month), change.result.month(month)];
                    assert!(whole.contains(&now.month(month)), "torn: {now:?}\n{story}");
                }
            }
            other => assert!(matches!(other, Some(3) | None), "{story}"),
        }
    }

    fn parts(&self) -> String {
        self.db.sql("SELECT table, groupArray((name, rows, active)) FROM system.parts WHERE database = currentDatabase() AND NOT startsWith(table, '_') GROUP BY table")
    }

    fn contents(&self) -> Model {
        let query = format!(
            "SELECT id, toMonth(d), toDayOfMonth(d), v, n FROM t WHERE id >= 0 AND id < {FOREIGN}"
        );
        let numbers = self.numbers(&query);
        let rows = numbers.chunks(5).map(|row| {
            let [id, month, day, v, n] = row.try_into().unwrap();
            Row { id, month, day, v, n }
        });
        Model::of(self.model.kind, rows.collect())
    }

    /// An id is there as often as its rows sum up to.
    fn foreign_ids(&self) -> Vec<usize> {
        self.numbers(&format!(
            "SELECT id FROM t ARRAY JOIN range(toUInt32(greatest(n, 0))) WHERE id >= {FOREIGN} AND id < 1e9 ORDER BY id"
        ))
    }

    fn numbers(&self, query: &str) -> Vec<usize> {
        let text = self.db.server.query(&self.db.name, query).unwrap();
        text.split_whitespace().map(|number| number.parse().unwrap()).collect()
    }

    fn assert_holds(&self, model: &Model, story: &str) {
        assert_eq!(self.contents(), *model, "{story}");
        let foreign = Vec::from_iter(self.foreign.iter().copied());
        assert_eq!(self.foreign_ids(), foreign, "the other client's rows\n{story}");
        let ballast = self.numbers("SELECT sum(n) FROM t WHERE id >= 1e9");
        assert_eq!(ballast, [self.ballast], "{story}");
    }
}
