//! The `[connection]` section of a job file.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::secret::Secret;
use crate::options::parse::{Scalar, duration, scalars};
use crate::options::{Compression, Connection};

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ConnectionSection {
    url: Option<Secret>,
    host: Option<String>,
    port: Option<u16>,
    secure: Option<bool>,
    #[serde(alias = "username")]
    user: Option<String>,
    password: Option<Secret>,
    database: Option<String>,
    pin_database: bool,
    ca_file: Option<PathBuf>,
    pub local: Option<PathBuf>,
    #[serde(alias = "settings", deserialize_with = "scalars")]
    setting: BTreeMap<String, String>,
    shard_url: BTreeMap<u32, String>,
    compression: Option<Compression>,
    timeout: Option<Seconds>,
    retries: Option<usize>,
}

/// A duration such as `90s` or `5m`; a bare number is seconds.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Scalar")]
struct Seconds(Duration);

impl TryFrom<Scalar> for Seconds {
    type Error = humantime::DurationError;

    fn try_from(Scalar(text): Scalar) -> Result<Self, Self::Error> {
        duration(&text).map(Self)
    }
}

impl ConnectionSection {
    /// Refuses keys that would have no effect.
    pub fn check(&self) -> Result<()> {
        match (&self.url, &self.host) {
            (Some(_), Some(_)) => Err(Error::config("[connection] has both `url` and `host`")),
            (_, None) if self.port.is_some() || self.secure.is_some() => {
                Err(Error::config("`port` and `secure` in [connection] need `host`"))
            }
            _ => Ok(()),
        }
    }

    pub fn resolve(&self, url: Option<&str>) -> Result<Connection> {
        let host = self
            .host
            .as_deref()
            .map(|host| Connection::url_of(host, self.port, self.secure.unwrap_or(true)));
        let own = || self.url.as_ref().map(Secret::reveal).transpose();
        let mut connection = match url.map_or_else(own, |url| Ok(Some(url.to_owned())))?.or(host) {
            Some(url) => Connection::with_env(&url)?,
            None => Connection::from_env()?,
        };
        connection.user = self.user.clone().unwrap_or(connection.user);
        connection.password = self.password.clone().unwrap_or(connection.password);
        connection.ca_file.clone_from(&self.ca_file);
        Ok(self.configure(connection))
    }

    pub fn configure(&self, mut connection: Connection) -> Connection {
        connection.database = self.database.clone().unwrap_or(connection.database);
        connection.pin_database |= self.pin_database;
        connection.settings.extend(self.setting.clone());
        connection.shard_urls.extend(self.shard_url.clone());
        connection.compression = self.compression.unwrap_or(connection.compression);
        connection.timeout = self.timeout.as_ref().map_or(connection.timeout, |timeout| timeout.0);
        connection.retries = self.retries.unwrap_or(connection.retries);
        connection
    }
}
