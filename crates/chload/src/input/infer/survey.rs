//! Reading all of a text input once, on all threads, to profile its columns.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};

use super::profile::{CellOptions, ColumnCells, Goal, Profile};
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::thread::share;
use crate::convert::Rules;
use crate::input::columns::MAX_COLUMNS;
use crate::input::format::json::{kind, too_many_keys};
use crate::input::format::{FileBlock, TextFiles};
use crate::input::text::cells::Cells;
use crate::input::text::{BadRow, over_limit};
use crate::input::workers::Workers;
use crate::schema::types::{ColumnType, Nested};

/// What a survey of an input needs to know about the load.
pub(crate) struct Survey {
    /// For each column of the input, the type that it has in the table or is declared to have.
    pub targets: Vec<Option<ColumnType>>,
    pub nested: Nested,
    pub rules: Rules,
    pub workers: Workers,
}

/// What has been counted in some blocks of an input, or in all.
#[derive(Default)]
pub(in crate::input) struct Profiles {
    pub rows: u64,
    pub blocks: usize,
    columns: HashMap<String, ProfiledColumn>,
    /// The positions of the files that were taken for UTF-8, and have bytes that are not.
    misread_files: BTreeSet<usize>,
}

struct ProfiledColumn {
    /// The number of the first block that has it, and its position among that block's columns.
    first_seen: (u64, usize),
    profile: Profile,
}

impl Profiles {
    /// The names of the columns, in the order in which the input first has them.
    pub fn names(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.columns.keys().map(String::as_str).collect();
        names.sort_by_key(|name| (self.columns[*name].first_seen, *name));
        names
    }

    /// Whether some JSON record omits the key `name`.
    pub fn is_omitted(&self, name: &str) -> bool {
        self.columns.get(name).is_some_and(|column| column.profile.keyed < self.rows)
    }

    /// The keys whose values are arrays of objects.
    pub fn lists_of_objects(&self) -> Vec<&str> {
        let mut names = self.names();
        names.retain(|name| self.columns[*name].profile.lists_objects);
        names
    }

    /// Takes out the finished profile of the column `name`.
    pub(super) fn take(&mut self, name: &str) -> Profile {
        let mut profile =
            self.columns.remove(name).map(|column| column.profile).unwrap_or_default();
        profile.finish();
        profile
    }

    fn column(&mut self, name: String, first_seen: (u64, usize)) -> &mut ProfiledColumn {
        let new = || ProfiledColumn { first_seen, profile: Profile::default() };
        self.columns.entry(name).or_insert_with(new)
    }

    fn merge(&mut self, other: Self) {
        self.rows += other.rows;
        self.blocks += other.blocks;
        self.misread_files.extend(other.misread_files);
        for (name, ProfiledColumn { first_seen, profile }) in other.columns {
            let column = self.column(name, first_seen);
            column.first_seen = column.first_seen.min(first_seen);
            column.profile.merge(profile);
        }
    }
}

/// Profiles all columns in the first `blocks` of `files`, each for its goal. If a file turns out not to
/// be UTF-8, its encoding is guessed again and the scan starts over.
pub(in crate::input) fn scan(
    files: &mut TextFiles,
    blocks: usize,
    goals: &HashMap<&str, Goal>,
    workers: &Workers,
) -> Result<Profiles> {
    let options = CellOptions { dates: files.options.dates()?, placeholders: files.placeholders() };
    loop {
        let pass = ScanPass {
            files,
            goals,
            options: &options,
            monitor: &workers.monitor,
            bad_rows: AtomicU64::new(0),
        };
        let profiles = pass.run(blocks, workers.threads)?;
        if profiles.misread_files.is_empty() {
            return Ok(profiles);
        }
        for position in profiles.misread_files {
            files.guess_encoding_again(position)?;
        }
    }
}

struct ScanPass<'a> {
    files: &'a TextFiles,
    goals: &'a HashMap<&'a str, Goal>,
    options: &'a CellOptions,
    monitor: &'a Monitor,
    bad_rows: AtomicU64,
}

impl ScanPass<'_> {
    fn run(&self, blocks: usize, threads: usize) -> Result<Profiles> {
        let by_thread =
            share(self.files.blocks().take(blocks), threads, |block, turn, profiles| {
                self.add_block(block, turn.number, profiles)
            })?;
        let mut all = Profiles::default();
        for profiles in by_thread {
            all.merge(profiles);
        }
        Ok(all)
    }

    fn add_block(&self, block: FileBlock, number: u64, profiles: &mut Profiles) -> Result<()> {
        if self.monitor.is_cancelled() {
            return Err(Error::cancelled());
        }
        if self.files.casts_doubt_on_encoding(&block) {
            profiles.misread_files.insert(block.file);
            return Ok(());
        }
        profiles.blocks += 1;
        let file = block.block.file.clone();
        let parse = self.files.parser(block);
        let mut rows = parse();
        while let Some(cells) = rows.next_cells()? {
            self.count_bad_rows(&cells.origin.bad)?;
            self.add_cells(&cells, rows.names(), number, profiles);
            if profiles.columns.len() > MAX_COLUMNS {
                return Err(too_many_keys().in_file(&file));
            }
        }
        Ok(())
    }

    fn count_bad_rows(&self, rows: &[BadRow]) -> Result<()> {
        let max_errors = self.files.options.max_errors;
        for row in rows {
            if self.bad_rows.fetch_add(1, Ordering::Relaxed) >= max_errors {
                return Err(over_limit(row.error.clone(), max_errors));
            }
        }
        Ok(())
    }

    fn add_cells(&self, cells: &Cells, names: &[String], block: u64, profiles: &mut Profiles) {
        let origin = &cells.origin;
        profiles.rows += origin.rows.len() as u64;
        for (position, (name, values)) in names.iter().zip(&cells.columns).enumerate() {
            let kinds = match cells.kinds.get(position) {
                // No good record of the chunk has this key.
                Some(&kind::NONE) => continue,
                Some(kinds) => kinds & !kind::NULL,
                None => kind::NONE,
            };
            let goal = self.goals.get(name.as_str()).copied().unwrap_or(Goal::DEFAULT);
            let column = profiles.column(name.clone(), (block, position));
            column.profile.add(&ColumnCells { values, kinds, origin, block }, goal, self.options);
        }
    }
}
