//! The decoder of CSV and JSON, whose columns have no types until a survey infers them.

use std::collections::HashMap;

use crate::base::error::{Error, Result};
use crate::convert::{DecimalStyle, InputColumn, Notation};
use crate::input::format::TextFiles;
use crate::input::format::json::Keys;
use crate::input::infer::{self, Goal, Profiles, Remarks, Survey};
use crate::input::workers::Workers;
use crate::schema::types::Nested;

/// How many blocks of JSON are read for keys that are only presumed.
const SAMPLE_BLOCKS: usize = 2;

const ALL_BLOCKS: usize = usize::MAX;

pub(in crate::input) struct TextDecoder {
    pub files: TextFiles,
    pub is_surveyed: bool,
    /// If each file is one JSON record, its keys whose lists of objects may be the real records.
    pub envelope_keys: Vec<String>,
    /// What was counted in JSON while its keys were gathered. It may spare the survey a pass.
    json_profiles: Option<Profiles>,
}

impl TextDecoder {
    pub fn new(files: TextFiles) -> Self {
        Self { files, is_surveyed: false, envelope_keys: Vec::new(), json_profiles: None }
    }

    /// Finds the `columns` of JSON, which has no header. Then gives all columns the notation that a
    /// load without a survey tries.
    pub fn complete_columns(
        &mut self,
        columns: &mut Vec<InputColumn>,
        workers: &Workers,
    ) -> Result<()> {
        if self.files.is_json() {
            let sampled = if workers.may_presume_keys { self.sample_keys(workers)? } else { None };
            *columns = match sampled {
                Some(sampled) => sampled,
                None => self.gather_keys(workers)?,
            };
        }
        let notation = Notation {
            decimal_style: self.provisional_decimal_style(),
            dates: self.files.options.dates()?,
            placeholders: None,
        };
        for column in columns {
            column.cells = Some(notation.clone());
        }
        Ok(())
    }

    fn provisional_decimal_style(&self) -> DecimalStyle {
        if self.files.is_json() {
            return DecimalStyle::Plain;
        }
        match self.files.options.decimal_comma {
            Some(true) => DecimalStyle::Comma,
            None if self.files.has_semicolons() => DecimalStyle::Wary,
            _ => DecimalStyle::Plain,
        }
    }

    /// A column for each key of the first JSON records. It is `None` if those are too few to go by.
    fn sample_keys(&mut self, workers: &Workers) -> Result<Option<Vec<InputColumn>>> {
        let profiles = infer::scan(&mut self.files, SAMPLE_BLOCKS, &HashMap::new(), workers)?;
        if profiles.blocks < SAMPLE_BLOCKS {
            return self.adopt_keys(profiles).map(Some);
        }
        let (mut keys, columns) = keys_and_columns(&profiles);
        if columns.is_empty() || self.has_lone_records(&profiles) {
            return Ok(None);
        }
        keys.presumed_sparse = Some(columns.iter().map(|column| column.is_sparse).collect());
        self.files.set_keys(keys);
        Ok(Some(columns))
    }

    /// Reads all JSON records, and gives a column for each key.
    fn gather_keys(&mut self, workers: &Workers) -> Result<Vec<InputColumn>> {
        self.files.set_keys(Keys::default());
        let profiles = infer::scan(&mut self.files, ALL_BLOCKS, &HashMap::new(), workers)?;
        self.adopt_keys(profiles)
    }

    fn has_lone_records(&self, profiles: &Profiles) -> bool {
        profiles.rows <= self.files.input_files().count() as u64
    }

    /// Takes the keys from the `profiles` of all records.
    fn adopt_keys(&mut self, profiles: Profiles) -> Result<Vec<InputColumn>> {
        let (keys, columns) = keys_and_columns(&profiles);
        if columns.is_empty() && profiles.rows > 0 {
            return Err(self.no_keys());
        }
        if self.has_lone_records(&profiles) && self.files.options.records.is_none() {
            self.envelope_keys =
                profiles.lists_of_objects().into_iter().map(str::to_owned).collect();
        }
        self.files.set_keys(keys);
        self.json_profiles = Some(profiles);
        Ok(columns)
    }

    pub fn no_keys(&self) -> Error {
        let first = self.files.input_files().next().map_or("", |file| &file.name);
        Error::input("no record has a key, so there are no columns").in_file(first)
    }

    /// Decides the types, notations and nulls of `columns`, and counts the rows.
    pub fn survey(
        &mut self,
        columns: &mut [InputColumn],
        survey: &Survey,
    ) -> Result<(u64, Remarks)> {
        let native = survey.nested == Nested::Native;
        let targets = survey.targets.iter().take(columns.len());
        let goals: Vec<_> = targets.map(|ty| Goal::of(ty.as_ref(), native)).collect();
        let is_counted = goals.iter().all(|goal| matches!(*goal, Goal::DEFAULT | Goal::Text));
        let profiles = match self.json_profiles.take() {
            Some(profiles) if is_counted => profiles,
            _ => {
                let names = columns.iter().map(|column| column.field.name().as_str());
                let goals_by_name = names.zip(goals.iter().copied()).collect();
                infer::scan(&mut self.files, ALL_BLOCKS, &goals_by_name, &survey.workers)?
            }
        };
        let rows = profiles.rows;
        let remarks = infer::decide(columns, &goals, profiles, &self.files, &survey.rules)?;
        self.is_surveyed = true;
        Ok((rows, remarks))
    }
}

fn keys_and_columns(profiles: &Profiles) -> (Keys, Vec<InputColumn>) {
    let mut keys = Keys::default();
    let mut columns = Vec::new();
    for name in profiles.names() {
        keys.add(name);
        columns.push(InputColumn {
            is_sparse: profiles.is_omitted(name),
            ..InputColumn::of_cells(name)
        });
    }
    (keys, columns)
}
