//! Reading all of a text input once, on all threads, for what only its cells can tell.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::blocks::Block;
use super::json::{Keys, too_many_keys};
use super::profile::{Aim, Profile, Reading};
use super::settle::{Remarks, Settler};
use super::{Text, over_limit};
use crate::base::error::{Error, Result};
use crate::base::monitor::Monitor;
use crate::base::thread::{Turn, share};
use crate::convert::{InputColumn, Placeholders};
use crate::input::opened::MAX_COLUMNS;
use crate::input::{Survey, Workers};
use crate::schema::types::Nested;

/// The aim for a column that nothing is known about.
const NEW: Aim = Aim::Type { native: false };

#[derive(Default)]
pub(super) struct Findings {
    rows: u64,
    /// Each column with the block and place in which it was first seen.
    columns: HashMap<String, ((u64, usize), Profile)>,
    /// The files that were taken for UTF-8, and have turned out otherwise.
    misread: BTreeSet<usize>,
}

struct Scan<'a> {
    text: &'a Text,
    aims: &'a HashMap<&'a str, Aim>,
    reading: Reading,
    monitor: &'a Monitor,
    bad_rows: AtomicU64,
}

impl Text {
    /// Reads all JSON records for their keys, and keeps what it sees for a survey to come.
    pub(super) fn gather_keys(&mut self, workers: &Workers) -> Result<()> {
        let findings = self.scan(&HashMap::new(), workers)?;
        let mut names: Vec<_> = findings.columns.iter().map(|(name, (at, _))| (at, name)).collect();
        names.sort();
        let mut keys = Keys::default();
        for (_, name) in names {
            keys.add(name);
        }
        if keys.names.is_empty() {
            let first = self.files().next().map_or("", |file| &file.name);
            return Err(Error::input("no record has a key, so there are no columns").in_file(first));
        }
        (self.keys, self.seen) = (Arc::new(keys), Some(findings));
        Ok(())
    }

    /// Settles the types, notations and nulls of `columns`, and counts the rows.
    pub fn survey(
        &mut self,
        columns: &mut [InputColumn],
        survey: &Survey,
    ) -> Result<(u64, Remarks)> {
        let native = survey.nested == Nested::Native;
        let aims: Vec<_> = survey.targets.iter().map(|ty| Aim::of(ty.as_ref(), native)).collect();
        let mut findings = match self.seen.take() {
            Some(seen) if aims.iter().all(|aim| matches!(*aim, NEW | Aim::Text)) => seen,
            _ => {
                let names = columns.iter().map(|column| column.field.name().as_str());
                self.scan(&names.zip(aims.clone()).collect(), &survey.workers)?
            }
        };
        let profile = |column: &InputColumn| findings.columns.remove(column.field.name());
        let profiles: Vec<_> =
            columns.iter().map(profile).map(|p| p.unwrap_or_default().1.release_claims()).collect();
        let mut settler = Settler::new(self, &survey.rules, findings.rows, &profiles, &aims)?;
        for ((column, profile), aim) in columns.iter_mut().zip(&profiles).zip(aims) {
            settler.settle(column, profile, aim)?;
        }
        let remarks = settler.remarks;
        self.is_surveyed = true;
        Ok((findings.rows, remarks))
    }

    pub(super) fn placeholders(&self) -> Placeholders {
        if self.options.null.is_empty() { Placeholders::Usual } else { Placeholders::Blank }
    }

    fn scan(
        &mut self,
        aims: &HashMap<&str, Aim>,
        Workers { threads, monitor }: &Workers,
    ) -> Result<Findings> {
        loop {
            let reading =
                Reading { dates: self.options.dates()?, placeholders: self.placeholders() };
            let scan = Scan { text: self, aims, reading, monitor, bad_rows: AtomicU64::new(0) };
            let findings = scan.run(*threads)?;
            if findings.misread.is_empty() {
                return Ok(findings);
            }
            findings.misread.into_iter().try_for_each(|at| self.files[at].check_encoding())?;
        }
    }
}

impl Scan<'_> {
    fn run(&self, threads: usize) -> Result<Findings> {
        let take = |block, turn: Turn<'_>, into: &mut _| self.take(turn.number, block, into);
        let mut all = Findings::default();
        for findings in share(self.text.blocks(), threads, take)? {
            all.rows += findings.rows;
            all.misread.extend(findings.misread);
            for (name, (at, profile)) in findings.columns {
                let (first, own) = all.columns.entry(name).or_insert((at, Profile::default()));
                *first = at.min(*first);
                own.merge(profile);
            }
        }
        Ok(all)
    }

    fn take(&self, number: u64, (file, block): (usize, Block), into: &mut Findings) -> Result<()> {
        if self.monitor.is_cancelled() {
            return Err(Error::cancelled());
        }
        if self.text.files[file].is_unchecked && simdutf8::basic::from_utf8(&block.bytes).is_err() {
            into.misread.insert(file);
            return Ok(());
        }
        let (name, max_errors) = (block.file.clone(), self.text.options.max_errors);
        let mut rows = self.text.parser(file)(block);
        while let Some(cells) = rows.next().transpose()? {
            for bad in &cells.origin.bad {
                if self.bad_rows.fetch_add(1, Ordering::Relaxed) >= max_errors {
                    return Err(over_limit(bad.error.clone(), max_errors));
                }
            }
            into.rows += cells.origin.rows.len() as u64;
            for (at, (name, array)) in rows.names().iter().zip(&cells.columns).enumerate() {
                let kinds = cells.kinds.get(at).copied();
                if kinds == Some(0) {
                    continue;
                }
                let aim = self.aims.get(name.as_str()).copied().unwrap_or(NEW);
                let first = || ((number, at), Profile::default());
                let (_, profile) = into.columns.entry(name.clone()).or_insert_with(first);
                let kinds = kinds.unwrap_or(0) & !super::json::kind::NULL;
                profile.add((array, kinds), (&cells.origin, number), aim, &self.reading);
            }
            if into.columns.len() > MAX_COLUMNS {
                return Err(too_many_keys().in_file(&name));
            }
        }
        Ok(())
    }
}
