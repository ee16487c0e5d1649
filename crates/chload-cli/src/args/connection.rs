//! The flags that say which server to use.

use std::path::PathBuf;
use std::time::Duration;

use chload::{Compression, Connection, Job, Local, LocalServer, Result};
use clap::Args;

use super::{duration, pair, word};

#[derive(Debug, Args)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionArgs {
    /// The server, such as https://host:8443 [default: CLICKHOUSE_URL, or CLICKHOUSE_HOST and _PORT]
    #[arg(long)]
    url: Option<String>,
    /// The user; its password is CLICKHOUSE_PASSWORD or in CLICKHOUSE_PASSWORD_FILE
    #[arg(long)]
    user: Option<String>,
    /// The database of tables that are named without one
    #[arg(long)]
    database: Option<String>,
    /// Refuse tables in any other database
    #[arg(long)]
    pin_database: bool,
    /// Also trust the certificate authorities in this PEM file
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
    /// Run a ClickHouse engine on this folder, in place of using a server
    #[arg(long, value_name = "DIR", conflicts_with_all = ["url", "user", "ca_file"])]
    local: Option<PathBuf>,
    /// A ClickHouse setting for every statement
    #[arg(long, value_name = "K=V", value_parser = pair)]
    setting: Vec<(String, String)>,
    /// The HTTP address of a shard of a Distributed table, by its number in system.clusters
    #[arg(long, value_name = "N=URL", value_parser = shard)]
    shard_url: Vec<(u32, String)>,
    /// How rows are compressed on the wire [default: auto]
    #[arg(long, value_parser = word::<Compression>(Compression::WORDS))]
    compression: Option<Compression>,
    /// How long one request may go without an answer [default: 10m]
    #[arg(long, value_name = "D", value_parser = duration)]
    timeout: Option<Duration>,
    /// How often a request is tried again after a passing failure [default: 7]
    #[arg(long, value_name = "N")]
    retries: Option<usize>,
}

fn shard(text: &str) -> Result<(u32, String), String> {
    let (number, url) = pair(text)?;
    Ok((number.parse().map_err(|_| "expected a shard's number before the =")?, url))
}

impl ConnectionArgs {
    /// The connection, and the local server that it leads to if one was asked for. Flags win over a
    /// job file, and that over the environment.
    pub fn connect(&self, job: Option<&Job>) -> Result<(Connection, Option<LocalServer>)> {
        let folder =
            self.local.as_deref().or(job.and_then(Job::local).filter(|_| self.url.is_none()));
        let server = folder.map(|folder| Local::new(folder).start()).transpose()?;
        let mut connection = match (&server, job, self.url.as_deref()) {
            (Some(server), Some(job), _) => job.configure(server.connection()),
            (Some(server), None, _) => server.connection(),
            (None, Some(job), url) => job.connection(url)?,
            (None, None, Some(url)) => Connection::with_env(url)?,
            (None, None, None) => Connection::from_env()?,
        };
        fn with<T: Clone>(
            connection: Connection,
            value: &Option<T>,
            set: fn(Connection, T) -> Connection,
        ) -> Connection {
            value.iter().cloned().fold(connection, set)
        }
        connection = with(connection, &self.user, Connection::user);
        connection = with(connection, &self.database, Connection::database);
        connection = with(connection, &self.ca_file, Connection::ca_file);
        connection = with(connection, &self.compression, Connection::compression);
        connection = with(connection, &self.timeout, Connection::timeout);
        connection = with(connection, &self.retries, Connection::retries);
        for (name, value) in &self.setting {
            connection = connection.setting(name, value);
        }
        for (number, url) in &self.shard_url {
            connection = connection.shard_url(*number, url);
        }
        if self.pin_database {
            connection = connection.pin_database(true);
        }
        Ok((connection, server))
    }
}
