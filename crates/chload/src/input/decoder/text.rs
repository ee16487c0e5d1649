//! The decoder of CSV and JSON, whose columns have no types until a survey infers them.

use std::collections::HashMap;

use crate::base::error::{Error, Result};
use crate::convert::{DecimalStyle, InputColumn, Notation};
use crate::input::format::TextFiles;
use crate::input::format::json::Keys;
use crate::input::infer::{self, Goal, Profiles, Remarks, Survey};
use crate::input::workers::Workers;
use crate::schema::types::Nested;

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
            *columns = self.gather_keys(workers)?;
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

    /// Reads all JSON records, and gives a column for each key.
    fn gather_keys(&mut self, workers: &Workers) -> Result<Vec<InputColumn>> {
        let profiles = infer::scan(&mut self.files, &HashMap::new(), workers)?;
        let mut keys = Keys::default();
        for name in profiles.names() {
            keys.add(name);
        }
        if keys.names.is_empty() && profiles.rows > 0 {
            return Err(self.no_keys());
        }
        let column = |name: &String| InputColumn {
            is_sparse: profiles.is_omitted(name),
            ..InputColumn::of_cells(name)
        };
        let columns = keys.names.iter().map(column).collect();

        let has_lone_records = profiles.rows <= self.files.input_files().count() as u64;
        if has_lone_records && self.files.options.records.is_none() {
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
                infer::scan(&mut self.files, &goals_by_name, &survey.workers)?
            }
        };
        let rows = profiles.rows;
        let remarks = infer::decide(columns, &goals, profiles, &self.files, &survey.rules)?;
        self.is_surveyed = true;
        Ok((rows, remarks))
    }
}
