//! Keywords, which arrive as JSON, as the library's options.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use chload::support::keys_of;
use chload::{Connection, Duplicates, InputOptions, Mode, Result, Scope, Secret, WriteOptions};
use chload::{Delete, Read};
use pyo3::prelude::*;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::error::config;

/// The keywords that the library's own options of a write and of its input have.
#[pyfunction]
pub fn option_keys() -> Vec<&'static str> {
    [keys_of::<WriteOptions>(), keys_of::<InputOptions>()].concat()
}

pub struct Keywords(Map<String, Value>);

impl Keywords {
    pub fn parse(json: &str) -> Result<Self> {
        serde_json::from_str(json).map(Self).map_err(|cause| config(cause.to_string()))
    }

    /// The keywords that `T` knows, as a `T`. Every field of it must have a default.
    pub fn deal<T: DeserializeOwned>(&self) -> Result<T> {
        let own = || self.0.iter().filter(|(key, _)| keys_of::<T>().contains(&key.as_str()));
        let read = |keywords: Vec<(&String, &Value)>| {
            T::deserialize(keywords.into_iter().map(|(k, v)| (k, v.clone())).collect::<Value>())
        };
        read(own().collect()).map_err(|cause| {
            // Serde does not say which key it stumbled over.
            let alone = own().find_map(|one| Some((one.0, read(vec![one]).err()?)));
            config(alone.map_or(cause.to_string(), |(key, cause)| format!("`{key}`: {cause}")))
        })
    }

    pub fn mode(&self) -> Result<Mode> {
        let ModeKeywords { mode, load_id, key, duplicates } = self.deal()?;
        Ok(match &*mode {
            "replace" => Mode::Replace(self.scope()?),
            "upsert" => Mode::Upsert { key, duplicates },
            _ => load_id.map_or(Mode::Append, Mode::AppendOnce),
        })
    }

    fn scope(&self) -> Result<Scope> {
        let ScopeKeywords { from_, to, until, values, present, on } = self.deal()?;
        let scope = match (from_, to, until, values) {
            (Some(from), Some(to), ..) => Scope::window(from, to)?,
            (Some(from), _, Some(until), _) => Scope::until(from, until)?,
            (.., Some(values)) => Scope::values(values),
            _ if present => Scope::present(),
            _ => Scope::all(),
        };
        Ok(on.into_iter().fold(scope, Scope::on))
    }

    pub fn read(&self, table: &str) -> Result<Read> {
        let RowKeywords { timezone, columns, binary } = self.deal()?;
        let read = Read::new(table.parse()?).scope(self.scope()?);
        Ok(read.timezone(timezone).columns(columns).binary(binary))
    }

    pub fn delete(&self, table: &str) -> Result<Delete> {
        let RowKeywords { timezone, .. } = self.deal()?;
        Ok(Delete::new(table.parse()?, self.scope()?).timezone(timezone))
    }

    /// The connection to the `local` server, else to the one that the keywords or variables name.
    pub fn connection(&self, local: Option<Connection>) -> Result<Connection> {
        fn with<T>(
            connection: Connection,
            value: Option<T>,
            set: fn(Connection, T) -> Connection,
        ) -> Connection {
            value.into_iter().fold(connection, set)
        }
        let given: ConnectionKeywords = self.deal()?;
        let of_parts = |host| Connection::url_of(host, given.port, given.secure.unwrap_or(true));
        let mut connection = match (local, given.url.or(given.host.as_deref().map(of_parts))) {
            (Some(local), _) => local,
            (None, Some(url)) => Connection::with_env(&url)?,
            (None, None) => Connection::from_env()?,
        };
        let password =
            given.password.map(Secret::literal).or(given.password_file.map(Secret::file));
        let compression = given.compression.map(|word| word.parse()).transpose()?;
        let timeout = given.timeout.map(|timeout| seconds("timeout", timeout)).transpose()?;
        connection = with(connection, given.user, Connection::user);
        connection = with(connection, password, Connection::password);
        connection = with(connection, given.database, Connection::database);
        connection = with(connection, given.pin_database, Connection::pin_database);
        connection = with(connection, given.ca_file, Connection::ca_file);
        connection = with(connection, compression, Connection::compression);
        connection = with(connection, timeout, Connection::timeout);
        connection = with(connection, given.retries, Connection::retries);
        for (number, url) in &given.shard_url {
            connection = connection.shard_url(*number, url);
        }
        Ok(given.settings.into_iter().fold(connection, |all, (k, v)| all.setting(k, v)))
    }
}

pub fn seconds(keyword: &str, seconds: f64) -> Result<Duration> {
    Duration::try_from_secs_f64(seconds)
        .map_err(|_| config(format!("`{keyword}`: {seconds} is not a length of time")))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModeKeywords {
    mode: String,
    load_id: Option<String>,
    key: Vec<String>,
    duplicates: Duplicates,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ScopeKeywords {
    from_: Option<String>,
    to: Option<String>,
    until: Option<String>,
    values: Option<Vec<String>>,
    present: bool,
    on: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RowKeywords {
    timezone: Option<String>,
    columns: Vec<String>,
    binary: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ConnectionKeywords {
    url: Option<String>,
    host: Option<String>,
    port: Option<u16>,
    secure: Option<bool>,
    user: Option<String>,
    password: Option<String>,
    password_file: Option<PathBuf>,
    database: Option<String>,
    pin_database: Option<bool>,
    ca_file: Option<PathBuf>,
    shard_url: BTreeMap<u32, String>,
    settings: BTreeMap<String, String>,
    compression: Option<String>,
    timeout: Option<f64>,
    retries: Option<usize>,
}
