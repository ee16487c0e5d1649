//! The options that make a [`Connection`].

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::connection::{Compression, Connection};
use super::declare::{Offered, declare, heading};
use super::parse::{optional_duration, scalars};
use super::spelling::Spelling;
use super::value::{Form, OptionValue, single};
use crate::base::error::{Error, Result};
use crate::base::secret::Secret;

declare! {
    #[options(heading = heading::CONNECTION)]
    /// A connection as a user describes it. What is not set comes from the `CLICKHOUSE_*` variables.
    ConnectionOptions {
        /// The server, such as `https://host:8443`; by default CLICKHOUSE_URL, or CLICKHOUSE_HOST
        /// and _PORT.
        #[option(may_hold_secret = true)]
        url: Option<ServerUrl>,
        /// The server's name, in place of `url`.
        #[option(offered = Offered::WithoutFlag)]
        host: Option<String>,
        /// The port on `host`.
        #[option(offered = Offered::WithoutFlag)]
        port: Option<u16>,
        /// Whether `host` is reached with TLS, as it is by default.
        #[option(offered = Offered::WithoutFlag)]
        secure: Option<bool>,
        /// The user; its password is CLICKHOUSE_PASSWORD or in CLICKHOUSE_PASSWORD_FILE.
        user as "user" | "username": Option<String>,
        /// That user's password.
        #[option(offered = Offered::WithoutFlag)]
        password: Option<Secret>,
        /// A file that holds the password.
        #[option(offered = Offered::InPython)]
        password_file: Option<PathBuf>,
        /// The database of tables that are named without one.
        database: Option<String>,
        /// Refuse tables in any other database.
        pin_database: bool,
        /// Also trust the certificate authorities in this PEM file.
        #[option(value_name = "FILE")]
        ca_file: Option<PathBuf>,
        /// Run a ClickHouse engine on this folder, in place of using a server.
        #[option(value_name = "DIR")]
        local: Option<PathBuf>,
        /// A ClickHouse setting for every statement.
        #[serde(deserialize_with = "scalars")]
        #[option(value_name = "K=V", may_hold_secret = true)]
        settings as "setting" | "settings": BTreeMap<String, String>,
        /// The HTTP address of a shard of a Distributed table, by its number in system.clusters.
        #[option(value_name = "N=URL", may_hold_secret = true)]
        shard_urls as "shard_url": BTreeMap<u32, String>,
        /// How rows are compressed on the wire; by default `auto`.
        compression: Option<Compression>,
        /// How long one request may go without an answer; by default 10m.
        #[serde(deserialize_with = "optional_duration")]
        #[option(value_name = "D")]
        timeout: Option<Duration>,
        /// How often a request is tried again after a passing failure; by default 7.
        #[option(value_name = "N")]
        retries: Option<usize>,
    }
}

/// A server's URL. It may hold a password, so it is kept as a secret, but it may be written out.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct ServerUrl(Secret);

impl OptionValue for ServerUrl {
    const FORM: Form = Form::Text;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        Ok(Self(Secret::literal(single(values)?)))
    }
}

impl ConnectionOptions {
    /// Refuses options that contradict each other. It reads no variable and no file.
    pub fn check(&self, spelling: Spelling) -> Result<()> {
        let servers = [
            ("url", self.url.is_some()),
            ("host", self.host.is_some()),
            ("local", self.local.is_some()),
        ];
        spelling.at_most_one("servers", &servers)?;
        let passwords = [
            ("password", self.password.is_some()),
            ("password_file", self.password_file.is_some()),
        ];
        spelling.at_most_one("passwords", &passwords)?;
        if self.host.is_none() && (self.port.is_some() || self.secure.is_some()) {
            return Err(Error::config("`port` and `secure` need `host`; a URL holds them itself"));
        }
        Ok(())
    }

    /// The connection that these options describe. A `base` takes the place of their server and of
    /// the variables; for `local`, the caller starts the engine and passes its connection.
    pub fn resolve(&self, base: Option<Connection>, spelling: Spelling) -> Result<Connection> {
        self.check(spelling)?;
        let mut connection = match base {
            Some(base) => base,
            None => match self.server_url()? {
                Some(url) => Connection::with_env(&url)?,
                None => Connection::from_env()?,
            },
        };
        if let Some(user) = &self.user {
            connection.user.clone_from(user);
        }
        if let Some(password) = &self.password {
            connection.password = password.clone();
        }
        if let Some(path) = &self.password_file {
            connection.password = Secret::file(path);
        }
        if let Some(path) = &self.ca_file {
            connection.ca_file = Some(path.clone());
        }
        Ok(self.configure(connection))
    }

    /// The URL that `url` or `host` gives.
    pub fn server_url(&self) -> Result<Option<String>> {
        if let Some(ServerUrl(url)) = &self.url {
            return url.reveal().map(Some);
        }
        let secure = self.secure.unwrap_or(true);
        Ok(self.host.as_deref().map(|host| Connection::url_of(host, self.port, secure)))
    }

    /// Applies the options that say neither where the server is nor how to log in.
    pub(crate) fn configure(&self, mut connection: Connection) -> Connection {
        // Each field is named, so that a new one cannot be forgotten.
        let Self {
            url: _,
            host: _,
            port: _,
            secure: _,
            local: _,
            user: _,
            password: _,
            password_file: _,
            ca_file: _,
            database,
            pin_database,
            settings,
            shard_urls,
            compression,
            timeout,
            retries,
        } = self;
        if let Some(database) = database {
            connection.database.clone_from(database);
        }
        connection.pin_database |= pin_database;
        connection.settings.extend(settings.clone());
        connection.shard_urls.extend(shard_urls.clone());
        connection.compression = compression.unwrap_or(connection.compression);
        connection.timeout = timeout.unwrap_or(connection.timeout);
        connection.retries = retries.unwrap_or(connection.retries);
        connection
    }
}
