//! Where a server is, and how to log in.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use reqwest::Url;

use crate::base::choice::choice;
use crate::base::error::{Error, Result};
use crate::base::secret::Secret;

choice! {
    /// How rows are compressed on the wire.
    #[derive(Default)]
    Compression {
        /// Zstandard, unless the link is faster than the compressor.
        #[default]
        Auto = "auto",
        /// Not at all.
        None = "none",
        /// LZ4, for links of several gigabits.
        Lz4 = "lz4",
        /// Zstandard at its fastest regular level.
        Zstd = "zstd",
    }
}

/// A server's address, the credentials for it, and what applies to every statement.
///
/// ```
/// use chload::{Connection, Secret};
///
/// let connection = Connection::new("https://ch.example.com:8443")?
///     .user("loader")
///     .password(Secret::file("/run/secrets/clickhouse"))
///     .database("raw");
/// # Ok::<(), chload::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Connection {
    /// Holds no credentials and no query.
    pub(crate) url: Url,
    pub(crate) user: String,
    pub(crate) password: Secret,
    pub(crate) database: String,
    pub(crate) pin_database: bool,
    pub(crate) ca_file: Option<PathBuf>,
    pub(crate) settings: BTreeMap<String, String>,
    pub(crate) shard_urls: BTreeMap<u32, String>,
    pub(crate) compression: Compression,
    pub(crate) timeout: Duration,
    pub(crate) retries: usize,
    /// How long a load may go without a heartbeat before it counts as dead.
    pub(crate) lease_expiry: Duration,
}

impl Connection {
    /// A connection to `url`, as the user `default` unless the URL names one.
    ///
    /// Without a scheme it is HTTPS, and without a port 8443 for HTTPS and 8123 for HTTP. A path is
    /// kept, for servers behind a proxy; name the database with `?database=` or [`Self::database`].
    pub fn new(url: &str) -> Result<Self> {
        Self::parse(url, |_| None)
    }

    /// The connection that the `CLICKHOUSE_*` variables describe.
    pub fn from_env() -> Result<Self> {
        let secure = match variable("SECURE").map(|text| text.to_lowercase()).as_deref() {
            None | Some("1" | "true" | "yes" | "on") => true,
            Some("0" | "false" | "no" | "off") => false,
            Some(_) => return Err(Error::config("CLICKHOUSE_SECURE is neither true nor false")),
        };
        let port = variable("PORT").map(|port| port.parse()).transpose();
        let port = port.map_err(|_| Error::config("CLICKHOUSE_PORT is not a port number"))?;
        match (variable("URL"), variable("HOST")) {
            (Some(url), _) if url.contains("://") => Self::with_env(&url),
            (Some(host), _) | (None, Some(host)) => {
                Self::with_env(&Self::url_of(&host, port, secure))
            }
            (None, None) => Err(Error::config("no ClickHouse server is configured").with_hint(
                "give --url or set CLICKHOUSE_URL; or use --local DIR to run one on a folder",
            )),
        }
    }

    /// A connection to `url`, with the user, password and database of the `CLICKHOUSE_*` variables
    /// where the URL has none.
    pub fn with_env(url: &str) -> Result<Self> {
        Self::parse(url, variable)
    }

    /// The URL of a server that is given by its parts.
    pub fn url_of(host: &str, port: Option<u16>, secure: bool) -> String {
        let scheme = if secure { "https://" } else { "http://" };
        let base = match host.parse::<std::net::Ipv6Addr>() {
            Ok(_) => format!("{scheme}[{host}]"),
            Err(_) if host.contains("://") => host.trim_end_matches('/').to_owned(),
            Err(_) => format!("{scheme}{host}"),
        };
        let Some(port) = port else {
            return base;
        };
        if names_port(&base) {
            return base;
        }
        let (scheme, rest) = base.split_once("://").unwrap_or_default();
        let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        format!("{scheme}://{authority}:{port}{path}")
    }

    /// Reads a URL. `variable` gives the `CLICKHOUSE_*` variables that complete it.
    fn parse(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        // The text is never quoted in an error, because it may hold a password.
        let invalid = |why: &dyn std::fmt::Display| {
            Error::config(format!("the server's URL is not valid: {why}"))
                .with_hint("write it as https://host:8443 or http://host:8123")
        };
        let text = if text.contains("://") { text.to_owned() } else { format!("https://{text}") };
        let mut url = Url::parse(&text).map_err(|cause| invalid(&cause))?;
        let usual_port = match url.scheme() {
            "https" => 8443,
            "http" => 8123,
            _ => return Err(invalid(&"its scheme is neither https nor http")),
        };
        // A `/`, `?` or `#` in a password ends the host early, and leaves the `@` behind it.
        let after_host = [Some(url.path()), url.query(), url.fragment()];
        if after_host.iter().flatten().any(|part| part.contains('@')) {
            return Err(invalid(&"special characters in its password must be percent-encoded"));
        }
        let mut parameters: BTreeMap<_, _> = url.query_pairs().into_owned().collect();
        let decoded =
            |text| percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = Some(decoded(url.username())).filter(|user| !user.is_empty());
        let user = user.or(parameters.remove("user")).or(variable("USERNAME")).or(variable("USER"));
        let password = url.password().map(decoded).or(parameters.remove("password"));
        let password = password.or(variable("PASSWORD")).map(Secret::literal);
        let password = password.or(variable("PASSWORD_FILE").map(Secret::file));
        let database = parameters.remove("database").or(variable("DATABASE"));

        let port = if names_port(&text) { url.port() } else { Some(usual_port) };
        let no_host = |()| invalid(&"it has no host");
        url.set_port(port).map_err(no_host)?;
        url.set_username("").map_err(no_host)?;
        url.set_password(None).map_err(no_host)?;
        url.set_query(None);
        url.set_fragment(None);
        Ok(Self {
            url,
            user: user.unwrap_or_else(|| "default".to_owned()),
            password: password.unwrap_or_else(|| Secret::literal("")),
            database: database.unwrap_or_else(|| "default".to_owned()),
            pin_database: false,
            ca_file: None,
            settings: parameters,
            shard_urls: BTreeMap::new(),
            compression: Compression::Auto,
            timeout: Duration::from_secs(600),
            retries: 7,
            lease_expiry: lease_expiry(),
        })
    }

    /// The user to log in as.
    #[must_use]
    pub fn user(mut self, user: impl Into<String>) -> Self {
        self.user = user.into();
        self
    }

    /// That user's password.
    #[must_use]
    pub fn password(mut self, password: Secret) -> Self {
        self.password = password;
        self
    }

    /// The database of tables that are named without one.
    #[must_use]
    pub fn database(mut self, database: impl Into<String>) -> Self {
        self.database = database.into();
        self
    }

    /// Refuses tables in any other database.
    #[must_use]
    pub fn pin_database(mut self, pinned: bool) -> Self {
        self.pin_database = pinned;
        self
    }

    /// Also trusts the certificate authorities in this PEM file.
    #[must_use]
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.ca_file = Some(path.into());
        self
    }

    /// Sends a ClickHouse setting with every statement. Those that the guarantees rest on stay as
    /// chload sets them.
    #[must_use]
    pub fn setting(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.settings.insert(name.into(), value.into());
        self
    }

    /// The HTTP address of the shard with this number in `system.clusters`, for writes to a
    /// `Distributed` table. It is reached with the same credentials.
    #[must_use]
    pub fn shard_url(mut self, shard: u32, url: impl Into<String>) -> Self {
        self.shard_urls.insert(shard, url.into());
        self
    }

    /// The same user and settings at another address.
    pub(crate) fn at_url(&self, url: &str) -> Result<Self> {
        Ok(Self { url: Self::new(url)?.url, ..self.clone() })
    }

    /// The same user and settings on another host. The port stays unless one is given.
    pub(crate) fn at_host(&self, host: &str, port: Option<u16>) -> Result<Self> {
        let port = port.or(self.url.port_or_known_default());
        self.at_url(&Self::url_of(host, port, self.url.scheme() == "https"))
    }

    /// How rows are compressed on the wire.
    #[must_use]
    pub fn compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    /// How long one request may go without an answer; ten minutes by default.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// How often a request is tried again after a passing failure; 7 by default, over about 12 s.
    #[must_use]
    pub fn retries(mut self, retries: usize) -> Self {
        self.retries = retries;
        self
    }

    /// The server's address, without credentials.
    pub fn url(&self) -> &str {
        self.url.as_str()
    }

    pub(crate) fn is_loopback(&self) -> bool {
        let host = self.url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}

/// Fifteen seconds. Tests shorten it with `CHLOAD_TEST_LEASE_SECONDS`, which is no option for users:
/// all writers to a table must agree on it.
fn lease_expiry() -> Duration {
    let given = std::env::var("CHLOAD_TEST_LEASE_SECONDS").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(given.unwrap_or(15))
}

fn variable(suffix: &str) -> Option<String> {
    std::env::var(format!("CLICKHOUSE_{suffix}")).ok().filter(|value| !value.is_empty())
}

/// Whether a URL spells out a port. A parsed URL cannot tell, because it drops 80 and 443.
fn names_port(url: &str) -> bool {
    let rest = url.split_once("://").map_or(url, |(_, rest)| rest);
    let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
    authority.rsplit(['@', ']']).next().is_some_and(|host| host.contains(':'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_goes_before_the_path() {
        let url = Connection::url_of("proxy.example/ch", Some(443), true);
        assert_eq!(url, "https://proxy.example:443/ch");
    }

    #[test]
    fn tls_and_clickhouses_ports_are_the_defaults() {
        for (given, url) in [
            ("ch.example.com", "https://ch.example.com:8443/"),
            ("http://[::1]", "http://[::1]:8123/"),
            ("https://u:p@ch.example.com:443/prefix", "https://ch.example.com/prefix"),
        ] {
            assert_eq!(Connection::new(given).unwrap().url(), url);
        }
    }

    #[test]
    fn the_url_wins_over_the_environment() {
        let env = |name: &str| Some(format!("env-{name}"));
        let connection = Connection::parse("http://a%40b:p%2Fq@host?database=raw", env).unwrap();
        assert_eq!((&*connection.user, &*connection.database), ("a@b", "raw"));
        assert_eq!(connection.password.reveal().unwrap(), "p/q");
        assert_eq!(Connection::parse("host", env).unwrap().user, "env-USERNAME");
    }

    #[test]
    fn a_password_shows_in_no_output() {
        for url in [
            "http://u:hunter2@host",
            "http://host?password=hunter2",
            "ftp://u:hunter2@host",
            "http://u:1/hunter2@host",
            "http://u:hunter2@host:x",
        ] {
            assert!(!format!("{:?}", Connection::new(url)).contains("hunter2"), "{url}");
        }
    }
}
