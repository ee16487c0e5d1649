//! The TOML of a job file: its sections, and their keys as structs of options.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::variables;
use crate::base::error::{Error, Location, Result, nearest};
use crate::input::is_url;
use crate::options::declare::{Declaration, Declared, Offered};
use crate::options::keys::read_keys;
use crate::options::parse::without_value;
use crate::options::staging::Staging;
use crate::options::value::Form;

/// A key as it is written, with its place in the file.
pub(super) type JobKey = Spanned<String>;

pub(super) type Section = BTreeMap<JobKey, toml::Value>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Sections {
    pub connection: Section,
    pub defaults: Section,
    pub staging: Section,
    #[serde(rename = "table")]
    pub tables: Vec<Section>,
}

const SECTION_NAMES: [&str; 4] = ["connection", "defaults", "staging", "table"];

pub(super) struct JobFile {
    /// The path as the caller gave it.
    pub name: String,
    /// The file's folder, to which the paths in it are relative.
    pub base: PathBuf,
    pub sections: Sections,
    text: String,
}

/// The name of the option that `key` stands for. A key may be written with dashes, as its flag is.
pub(super) fn option_name(key: &JobKey) -> String {
    key.get_ref().replace('-', "_")
}

impl JobFile {
    pub fn open(path: &Path) -> Result<Self> {
        let name = path.to_string_lossy().into_owned();
        let unreadable =
            |cause| Error::config(format!("cannot read the job file: {cause}")).in_file(&name);
        let text = std::fs::read_to_string(path).map_err(unreadable)?;
        let mut base = std::path::absolute(path).map_err(unreadable)?;
        base.pop();
        let base = base.canonicalize().unwrap_or(base);

        let mut file = Self { name, base, text, sections: Sections::default() };
        file.require_among(&file.parse()?, &SECTION_NAMES)?;
        file.sections = file.parse()?;
        Ok(file)
    }

    fn parse<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        // Only the message is kept. The whole error quotes the line, which may hold a secret.
        toml::from_str(&self.text).map_err(|cause| {
            let offset = cause.span().unwrap_or_default().start;
            Error::config(without_value(cause.message())).at(self.location(offset))
        })
    }

    fn location(&self, offset: usize) -> Location {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u64 + 1;
        Location { file: Some(self.name.clone()), line: Some(line), ..Location::default() }
    }

    pub fn location_of_key(&self, key: &JobKey) -> Location {
        self.location(key.span().start)
    }

    /// The line of the section's first key.
    pub fn location_of_section(&self, section: &Section) -> Location {
        self.location(section.keys().map(|key| key.span().start).min().unwrap_or(0))
    }

    /// Refuses the first key of `section` that names none of `options`.
    pub fn require_known<'a>(
        &self,
        section: &Section,
        options: impl IntoIterator<Item = &'a Declaration>,
    ) -> Result<()> {
        let mut known = Vec::new();
        for option in options {
            if option.offered != Offered::InPython {
                known.push(option.key);
                known.extend(option.aliases);
            }
        }
        self.require_among(section, &known)
    }

    fn require_among(&self, section: &Section, known: &[&str]) -> Result<()> {
        let unknown = section.keys().filter(|key| !known.contains(&&*option_name(key)));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else {
            return Ok(());
        };
        let hint = match nearest(key.get_ref(), known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the keys here are {}", known.join(", ")),
        };
        let message = format!("unknown key `{}`", key.get_ref());
        Err(Error::config(message).at(self.location_of_key(key)).with_hint(hint))
    }

    /// A `T` from those keys of `sections` that it has. A later section wins.
    pub fn read<T: Declared>(&self, sections: &[&Section]) -> Result<T> {
        let mut merged = Map::new();
        for section in sections {
            let mut values = Map::new();
            for (key, value) in *section {
                let name = option_name(key);
                let Some(option) = T::OPTIONS.iter().find(|option| option.is_named(&name)) else {
                    continue;
                };
                let located = |error: Error| error.at(self.location_of_key(key));
                let expanded = variables::expanded(value).map_err(located)?;
                let mut entry = Map::from_iter([(
                    name.clone(),
                    self.value_of(option, &expanded).map_err(located)?,
                )]);
                // A variable gives text, also where a number or a boolean belongs.
                if expanded != *value
                    && read_keys::<T>(&entry).is_err()
                    && let Some(Ok(scalar @ (Value::Number(_) | Value::Bool(_)))) =
                        expanded.as_str().map(str::parse)
                {
                    entry.insert(name, scalar);
                }
                // Each key is read alone first, so that an error has its line.
                read_keys::<T>(&entry).map_err(located)?;
                values.extend(entry);
                merged.retain(|earlier, _| !option.is_named(earlier));
            }
            merged.extend(values);
        }
        read_keys(&merged).map_err(|error| error.in_file(&self.name))
    }

    /// The value of `option`, with its paths made absolute.
    fn value_of(&self, option: &Declaration, value: &toml::Value) -> Result<Value> {
        match (option.form, value) {
            (Form::Path | Form::Paths, _) => Ok(self.paths(value)),
            (Form::Staging, toml::Value::Table(table)) => {
                let mut members = Map::new();
                for (name, value) in table {
                    let member = match Staging::OPTIONS.iter().find(|known| known.is_named(name)) {
                        Some(option) => self.value_of(option, value)?,
                        None => json(value),
                    };
                    members.insert(name.clone(), member);
                }
                Ok(members.into())
            }
            // A secret or a server's URL may be `{ file = "PATH" }`.
            (Form::Secret | Form::Text, toml::Value::Table(table)) => {
                let mut place = json(value);
                if let Some(path) = table.get("file") {
                    place["file"] = self.paths(path);
                }
                Ok(place)
            }
            // An access key's id only names the key, so it may be written out.
            (Form::Secret, _) if option.key != "access_key_id" => Err(Error::config(format!(
                "`{}`: a secret does not belong in the file; \
                 write {{ env = \"NAME\" }} or {{ file = \"PATH\" }}",
                option.key
            ))),
            _ => Ok(json(value)),
        }
    }

    /// A path or a list of paths, joined to the file's folder.
    fn paths(&self, value: &toml::Value) -> Value {
        match value {
            toml::Value::Array(items) => items.iter().map(|item| self.paths(item)).collect(),
            toml::Value::String(path) if !is_url(path) => {
                self.base.join(path).to_string_lossy().into()
            }
            _ => json(value),
        }
    }
}

/// `value`, with dates and times as text.
fn json(value: &toml::Value) -> Value {
    match value {
        toml::Value::Table(table) => table.iter().map(|(name, item)| (name, json(item))).collect(),
        toml::Value::Array(items) => items.iter().map(json).collect(),
        toml::Value::String(text) => text.as_str().into(),
        toml::Value::Integer(number) => (*number).into(),
        toml::Value::Float(number) => (*number).into(),
        toml::Value::Boolean(truth) => (*truth).into(),
        toml::Value::Datetime(time) => time.to_string().into(),
    }
}
