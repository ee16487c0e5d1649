//! Reading a job file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use toml::Spanned;

use super::Job;
use super::connection::ConnectionSection;
use super::subscriber::{Action, Output, Subscriber};
use crate::base::choice::choice;
use crate::base::error::{Error, Location, Result, nearest};
use crate::options::InputOptions;
use crate::options::parse::{Scalar, keys_of, list};
use crate::options::scope::Scope;
use crate::options::staging::Staging;
use crate::options::{Duplicates, Mode, WriteOptions};

/// The keys and values of a section, each key with its place in the file.
type Section = BTreeMap<Spanned<String>, toml::Value>;

#[derive(Default, Deserialize)]
#[serde(default)]
struct Sections {
    connection: Section,
    defaults: Section,
    staging: Section,
    table: Vec<Section>,
}

choice! {
    #[derive(Default)]
    ModeName {
        #[default]
        Append = "append",
        Replace = "replace",
        Upsert = "upsert",
    }
}

/// The keys of a table that are neither write options nor input options.
#[derive(Default, Deserialize)]
#[serde(default)]
struct TableSection {
    name: Option<String>,
    #[serde(alias = "inputs", deserialize_with = "list")]
    input: Vec<String>,
    mode: ModeName,
    optional: bool,
    new_files_only: bool,
    #[serde(deserialize_with = "list")]
    trigger_by: Vec<String>,
    load_id: Option<String>,
    #[serde(deserialize_with = "list")]
    key: Vec<String>,
    duplicates: Duplicates,
    all: bool,
    present: bool,
    from: Option<Scalar>,
    to: Option<Scalar>,
    until: Option<Scalar>,
    #[serde(alias = "values", deserialize_with = "list")]
    value: Vec<String>,
    on: Option<String>,
}

/// One `[[table]]`.
#[derive(Debug)]
pub(super) struct Entry {
    pub subscriber: Subscriber,
    pub on: Option<String>,
    /// Whether it is a replace that leaves its scope to the command line.
    pub lacks_scope: bool,
    location: Location,
}

impl Entry {
    pub fn subscriber(&self) -> Result<Subscriber> {
        if self.lacks_scope {
            return Err(Error::config("the replace has no scope")
                .at(self.location.clone())
                .with_hint("give it all, present, value, or from with to or until; or run it with --from and --to"));
        }
        Ok(self.subscriber.clone())
    }
}

pub(super) fn load(path: &Path) -> Result<Job> {
    let name = path.to_string_lossy();
    let unreadable =
        |cause| Error::config(format!("cannot read the job file: {cause}")).in_file(&name);
    let text = std::fs::read_to_string(path).map_err(unreadable)?;
    let base = std::path::absolute(path)
        .map_err(unreadable)?
        .parent()
        .map(Path::to_owned)
        .unwrap_or_default();
    let reader = Reader { name: &name, text: &text, base: base.canonicalize().unwrap_or(base) };

    // Only the message is kept: the error's own form quotes the line, which may hold a secret.
    let invalid = |cause: toml::de::Error| {
        Error::config(cause.message()).at(reader.locate(cause.span().unwrap_or_default().start))
    };
    reader.require_known(&toml::from_str(&text).map_err(invalid)?, &[keys_of::<Sections>()])?;
    let sections: Sections = toml::from_str(&text).map_err(invalid)?;
    reader.require_known(&sections.connection, &[keys_of::<ConnectionSection>()])?;
    reader.require_known(&sections.staging, &[keys_of::<Staging>()])?;
    let staging = (!sections.staging.is_empty())
        .then(|| reader.parse::<Staging>(&[&sections.staging]))
        .transpose()?;
    if sections.table.is_empty() {
        return Err(Error::config("the job has no [[table]]").in_file(&name));
    }
    let entry = |table| reader.entry(&[&sections.defaults, table], staging.as_ref());
    let connection: ConnectionSection = reader.parse(&[&sections.connection])?;
    connection.check().map_err(|error| error.in_file(&name))?;
    Ok(Job { connection, tables: sections.table.iter().map(entry).collect::<Result<_>>()? })
}

struct Reader<'a> {
    name: &'a str,
    text: &'a str,
    base: PathBuf,
}

impl Reader<'_> {
    fn locate(&self, offset: usize) -> Location {
        let line = self.text.bytes().take(offset).filter(|byte| *byte == b'\n').count() as u64 + 1;
        Location { file: Some(self.name.to_owned()), line: Some(line), ..Location::default() }
    }

    fn require_known(&self, section: &Section, known: &[&[&'static str]]) -> Result<()> {
        let known = known.concat();
        let unknown =
            section.keys().filter(|key| !known.contains(&&*key.get_ref().replace('-', "_")));
        let Some(key) = unknown.min_by_key(|key| key.span().start) else {
            return Ok(());
        };
        let hint = match nearest(key.get_ref(), known.iter().copied()) {
            Some(near) => format!("did you mean `{near}`?"),
            None => format!("the keys here are {}", known.join(", ")),
        };
        Err(Error::config(format!("unknown key `{}`", key.get_ref()))
            .at(self.locate(key.span().start))
            .with_hint(hint))
    }

    /// A `T` from those keys of `sections` that it has. A later section wins.
    fn parse<T: DeserializeOwned>(&self, sections: &[&Section]) -> Result<T> {
        let mut all = Map::new();
        for section in sections {
            let mut own = Map::new();
            for (key, value) in *section {
                let name = key.get_ref().replace('-', "_");
                if !keys_of::<T>().contains(&&*name) {
                    continue;
                }
                let bad = |why: String| {
                    Error::config(format!("`{name}`: {why}")).at(self.locate(key.span().start))
                };
                let value = self.json(&name, value).map_err(bad)?;
                // Alone first, so that an error has the line of its key.
                T::deserialize(Value::Object(Map::from_iter([(name.clone(), value.clone())])))
                    .map_err(|cause| bad(cause.to_string()))?;
                // A key and its plural, such as `type` and `types`, are the same key.
                all.retain(|earlier, _| {
                    earlier.trim_end_matches('s') != name.trim_end_matches('s')
                });
                own.insert(name, value);
            }
            all.extend(own);
        }
        T::deserialize(Value::Object(all))
            .map_err(|cause| Error::config(cause.to_string()).in_file(self.name))
    }

    /// The value of `key`, with dates as text and paths made absolute.
    fn json(&self, key: &str, value: &toml::Value) -> Result<Value, String> {
        const PATHS: [&str; 7] =
            ["input", "inputs", "trigger_by", "rejects", "ca_file", "local", "file"];
        const SECRETS: [&str; 6] = [
            "password",
            "secret_access_key",
            "session_token",
            "account_key",
            "sas",
            "service_account_key",
        ];
        // Maps by column name have keys that are not ours.
        let is_ours = SECRETS.contains(&key) || ["staging", "url", "access_key_id"].contains(&key);
        Ok(match value {
            toml::Value::Table(table) => {
                let member = |(name, value): (&String, _)| {
                    Ok((name.clone(), self.json(if is_ours { name } else { "" }, value)?))
                };
                Value::Object(table.iter().map(member).collect::<Result<_, String>>()?)
            }
            _ if SECRETS.contains(&key) => {
                return Err("a secret does not belong in the file; write { env = \"NAME\" } or { file = \"PATH\" }".to_owned());
            }
            toml::Value::Array(items) => {
                items.iter().map(|item| self.json(key, item)).collect::<Result<_, _>>()?
            }
            toml::Value::String(path)
                if PATHS.contains(&key) && !crate::input::bucket::is_bucket_url(path) =>
            {
                self.base.join(path).to_string_lossy().into()
            }
            toml::Value::String(text) => text.as_str().into(),
            toml::Value::Integer(number) => (*number).into(),
            toml::Value::Float(number) => (*number).into(),
            toml::Value::Boolean(truth) => (*truth).into(),
            toml::Value::Datetime(time) => time.to_string().into(),
        })
    }

    fn entry(&self, sections: &[&Section; 2], staging: Option<&Staging>) -> Result<Entry> {
        for section in sections {
            self.require_known(
                section,
                &[keys_of::<TableSection>(), keys_of::<WriteOptions>(), keys_of::<InputOptions>()],
            )?;
        }
        let location =
            self.locate(sections[1].keys().map(|key| key.span().start).min().unwrap_or(0));
        let bad = |error: Error| error.at(location.clone());
        // A table's own scope takes the place of the default one, as a whole.
        const SCOPES: [&str; 7] = ["all", "present", "from", "to", "until", "value", "values"];
        let is_scope = |key: &Spanned<String>| SCOPES.contains(&key.get_ref().as_str());
        let mut defaults = sections[0].clone();
        let has_scope = sections[1].keys().any(is_scope);
        defaults.retain(|key, _| !(has_scope && is_scope(key)));
        let table: TableSection = self.parse(&[&defaults, sections[1]])?;
        let own: TableSection = self.parse(&sections[1..])?;
        let mut options: WriteOptions = self.parse(sections)?;
        options.staging = options.staging.or(staging.cloned());

        let (Some(name), false) = (&table.name, table.input.is_empty()) else {
            return Err(bad(Error::config("a [[table]] needs a name and an input")));
        };
        let misplaced = [
            (has_scope, ModeName::Replace, "a scope"),
            (!own.key.is_empty(), ModeName::Upsert, "key"),
            (own.load_id.is_some(), ModeName::Append, "load_id"),
        ];
        if let Some((_, mode, what)) =
            misplaced.iter().find(|(given, mode, _)| *given && *mode != table.mode)
        {
            return Err(bad(Error::config(format!("{what} needs mode = \"{mode}\""))));
        }
        let scope = table.scope().map_err(bad)?;
        if table.new_files_only
            && (table.load_id.is_some() || (table.mode == ModeName::Replace && !table.present))
        {
            return Err(bad(Error::config(
                "new_files_only goes with an append without load_id, an upsert, or a replace with present = true",
            )));
        }
        let mode = match table.mode {
            ModeName::Append => table.load_id.clone().map_or(Mode::Append, Mode::AppendOnce),
            ModeName::Replace => Mode::Replace(scope.clone().unwrap_or_default()),
            ModeName::Upsert => {
                Mode::Upsert { key: table.key.clone(), duplicates: table.duplicates }
            }
        };
        let output = Output::new(name.parse().map_err(bad)?, mode, options);
        let action =
            Action::Load { optional: table.optional, new_files_only: table.new_files_only };
        let subscriber =
            Subscriber::of(table.input.iter().map(PathBuf::from).collect(), vec![output], action);
        let mut subscriber =
            subscriber.trigger_by(&table.trigger_by).input_options(self.parse(sections)?);
        subscriber.base.clone_from(&self.base);
        Ok(Entry {
            subscriber,
            lacks_scope: table.mode == ModeName::Replace && scope.is_none(),
            on: table.on,
            location,
        })
    }
}

impl TableSection {
    fn scope(&self) -> Result<Option<Scope>> {
        let mut scopes = Vec::new();
        scopes.extend(self.all.then(Scope::all));
        scopes.extend(self.present.then(Scope::present));
        scopes.extend((!self.value.is_empty()).then(|| Scope::values(&self.value)));
        match (&self.from, &self.to, &self.until) {
            (None, None, None) => {}
            (Some(from), Some(to), None) => scopes.push(Scope::window(&from.0, &to.0)?),
            (Some(from), None, Some(until)) => scopes.push(Scope::until(&from.0, &until.0)?),
            _ => return Err(Error::config("a window is `from` with either `to` or `until`")),
        }
        match &scopes[..] {
            [_, _, ..] => Err(Error::config("the table has more than one scope")),
            [only] if *only != Scope::all() => Ok(Some(only.or_on(self.on.as_deref()))),
            _ => Ok(scopes.pop()),
        }
    }
}
