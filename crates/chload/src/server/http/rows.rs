//! The rows in a reply to one of our own queries, each of which is a JSON array.

use serde::de::DeserializeOwned;

use crate::base::error::{Error, ErrorKind, Result};
use crate::options::Connection;

pub(super) fn parse<T: DeserializeOwned>(reply: &[u8], connection: &Connection) -> Result<Vec<T>> {
    let text = String::from_utf8_lossy(reply);
    let rows = serde_json::Deserializer::from_str(&text).into_iter();
    rows.collect::<Result<_, _>>().map_err(|cause| unexpected(&cause.to_string(), connection))
}

/// The row of a query that always gives one.
pub(super) fn first<T>(rows: Vec<T>, connection: &Connection) -> Result<T> {
    rows.into_iter().next().ok_or_else(|| unexpected("it is empty", connection))
}

fn unexpected(why: &str, connection: &Connection) -> Error {
    let message = format!("the reply of {} is not one of ClickHouse: {why}", connection.url);
    Error::new(ErrorKind::Connection, message)
        .with_hint("check that the URL is that of ClickHouse's HTTP interface")
}
