//! Keywords, which arrive as JSON, read and checked by the library.

use std::time::Duration;

use chload::support::{
    ConnectionOptions, ModeName, ModeOptions, QueryOptions, ScopeOptions, Spelling,
};
use chload::support::{Declaration, Declared, Form, Offered, heading};
use chload::support::{declare_types, missing_scope, nearest, options_of_a_write, read_keys};
use chload::{Delete, InputOptions, Mode, Query, Read, Result, Scope, Staging, WriteOptions};
use pyo3::prelude::*;
use serde_json::{Map, Value, json};

use crate::error::{OrRaise, config};
use crate::schema::DeclaredSchema;

/// The keywords of a write that the package takes out before it calls this module.
const OF_THE_PACKAGE: &[&str] = &["schema", "progress"];

struct Keywords(Map<String, Value>);

impl Keywords {
    /// Parses the keywords of `call`, and refuses any that is neither in `options` nor in `others`.
    fn parse<'a>(
        json: &str,
        call: &str,
        options: impl IntoIterator<Item = &'a Declaration>,
        others: &[&str],
    ) -> Result<Self> {
        let mut known = others.to_vec();
        for option in options {
            known.push(option.keyword());
            known.extend(option.aliases);
        }
        let mut given: Map<String, Value> =
            serde_json::from_str(json).map_err(|cause| config(cause.to_string()))?;
        if let Some(unknown) = given.keys().find(|name| !known.contains(&name.as_str())) {
            let error = config(format!("{call} has no keyword `{unknown}`"));
            if unknown == "dry_run" {
                return Err(error.with_hint("`plan` shows what a write or a delete would do"));
            }
            return Err(match nearest(unknown, known) {
                Some(near) => error.with_hint(format!("did you mean `{near}`?")),
                None => error,
            });
        }
        if let Some(bound) = given.remove("from_") {
            given.insert("from".to_owned(), bound);
        }
        Ok(Self(given))
    }

    fn read<T: Declared>(&self) -> Result<T> {
        read_keys(&self.0)
    }

    fn scope(&self) -> Result<Option<Scope>> {
        self.read::<ScopeOptions>()?.resolve(Spelling::Keyword)
    }

    fn refuse_other_modes(&self, mode: ModeName) -> Result<()> {
        for option in options_of_a_write() {
            if !option.modes.contains(&mode)
                && let Some(name) = self.0.keys().find(|name| option.is_named(name))
            {
                let name = Spelling::Keyword.of(name);
                let modes: Vec<String> = option.modes.iter().map(ModeName::to_string).collect();
                let modes = modes.join(" and ");
                return Err(config(format!("{name} is a keyword of {modes}, not of {mode}")));
            }
        }
        Ok(())
    }
}

/// The query in the JSON of a `chload.Query`.
pub fn query(json: &str) -> Result<Query> {
    let options = QueryOptions::OPTIONS.iter().chain(ScopeOptions::OPTIONS);
    let keywords = Keywords::parse(json, "Query", options, &[])?;
    let query = keywords.read::<QueryOptions>()?.resolve(&keywords.read()?);
    query.ok_or_else(|| config("a Query needs its SQL"))
}

/// The checked keywords of a write.
#[pyclass(frozen, module = "chload._native")]
pub struct WriteKeywords {
    pub mode: Mode,
    pub write: WriteOptions,
    pub input: InputOptions,
    /// The columns of `schema=`, under the names that the input has for them.
    #[pyo3(get)]
    columns: Vec<String>,
}

#[pymethods]
impl WriteKeywords {
    #[new]
    fn new(
        py: Python<'_>,
        mode: &str,
        json: &str,
        schema: Option<DeclaredSchema>,
    ) -> PyResult<Self> {
        Self::resolve(mode, json, schema).or_raise(py)
    }
}

impl WriteKeywords {
    fn resolve(mode: &str, json: &str, schema: Option<DeclaredSchema>) -> Result<Self> {
        let name: ModeName = mode.parse().map_err(|cause| config(format!("`mode`: {cause}")))?;
        let keywords = Keywords::parse(json, mode, options_of_a_write(), OF_THE_PACKAGE)?;
        keywords.refuse_other_modes(name)?;
        if keywords.0.contains_key("query") {
            return Err(
                config("a query is no keyword").with_hint("give chload.Query(sql) as the data")
            );
        }
        let scope = keywords.scope()?;
        let mode = keywords.read::<ModeOptions>()?.resolve(name, scope, Spelling::Keyword)?;
        let mut write: WriteOptions = keywords.read()?;
        let mut columns = Vec::new();
        if let Some(schema) = schema {
            let extensions = schema.extensions();
            let schema = schema.into_arrow()?;
            declare_types(&mut write, &mode, &schema, &extensions);
            for field in schema.fields() {
                let renamed = write.renames.iter().find(|(_, new)| *new == field.name());
                columns.push(renamed.map_or(field.name(), |(old, _)| old).clone());
            }
        }
        Ok(Self { mode, write, input: keywords.read()?, columns })
    }
}

/// The checked keywords with which a subscriber reads its inputs.
#[pyclass(frozen, module = "chload._native")]
pub struct InputKeywords(pub InputOptions);

#[pymethods]
impl InputKeywords {
    #[new]
    fn new(py: Python<'_>, json: &str) -> PyResult<Self> {
        let keywords = Keywords::parse(json, "subscriber", InputOptions::OPTIONS, &[]);
        keywords.and_then(|keywords| keywords.read()).map(Self).or_raise(py)
    }
}

/// The checked keywords of `connect`.
#[pyclass(frozen, module = "chload._native")]
pub struct ConnectionKeywords(pub ConnectionOptions);

#[pymethods]
impl ConnectionKeywords {
    #[new]
    fn new(py: Python<'_>, json: &str) -> PyResult<Self> {
        let keywords = Keywords::parse(json, "connect", ConnectionOptions::OPTIONS, &[]);
        let options: ConnectionOptions = keywords.or_raise(py)?.read().or_raise(py)?;
        options.check(Spelling::Keyword).or_raise(py)?;
        Ok(Self(options))
    }
}

/// The checked keywords of a read, a count or a delete.
#[pyclass(frozen, module = "chload._native")]
pub struct RowKeywords {
    scope: Option<Scope>,
    /// Those that the call shares with a write.
    options: WriteOptions,
}

#[pymethods]
impl RowKeywords {
    #[new]
    fn new(py: Python<'_>, call: &str, json: &str) -> PyResult<Self> {
        Self::resolve(call, json).or_raise(py)
    }
}

impl RowKeywords {
    fn resolve(call: &str, json: &str) -> Result<Self> {
        let is_of_delete =
            |option: &&Declaration| call == "delete" && option.heading == heading::SAFETY;
        let options =
            ScopeOptions::OPTIONS.iter().chain(WriteOptions::OPTIONS.iter().filter(is_of_delete));
        let options = options.filter(|option| !option.needs_input);
        let keywords = Keywords::parse(json, call, options, &["timezone"])?;
        Ok(Self { scope: keywords.scope()?, options: keywords.read()? })
    }

    pub fn read(&self, table: &str) -> Result<Read> {
        let mut read = Read::new(table.parse()?).timezone(self.options.timezone.clone());
        if let Some(scope) = &self.scope {
            read = read.scope(scope.clone());
        }
        Ok(read)
    }

    pub fn delete(&self, table: &str) -> Result<Delete> {
        let scope = self.scope.clone().ok_or_else(|| missing_scope("delete", Spelling::Keyword))?;
        let WriteOptions { timezone, views, keep_old, no_history, .. } = self.options.clone();
        let delete = Delete::new(table.parse()?, scope).timezone(timezone);
        Ok(delete.views(views).keep_old(keep_old).no_history(no_history))
    }
}

pub fn seconds(keyword: &str, seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| config(format!("`{keyword}`: {seconds} is not a length of time")))
}

/// The library's declarations as JSON, by the section of a job file that takes them. The package
/// respells flags in hints by them, and its tests compare the type hints with them.
#[pyfunction]
pub fn declared_options() -> String {
    fn describe(option: &Declaration) -> Value {
        let words = match option.form {
            Form::Word(words) => words,
            _ => &[],
        };
        json!({
            "key": option.key,
            "keywords": ([&[option.keyword()], option.aliases].concat()),
            "flag": option.flag(),
            "in_jobs": option.offered != Offered::InPython,
            "modes": option.modes.iter().map(ModeName::to_string).collect::<Vec<_>>(),
            "words": words,
            "is_switch": matches!(option.form, Form::Switch | Form::OptionalSwitch | Form::SwitchOrText),
        })
    }
    let sections = json!({
        "defaults": options_of_a_write().map(describe).collect::<Value>(),
        "connection": ConnectionOptions::OPTIONS.iter().map(describe).collect::<Value>(),
        "staging": Staging::OPTIONS.iter().map(describe).collect::<Value>(),
    });
    sections.to_string()
}
