//! Reading values that job files and Python may write in more than one way.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::schema::name::literal;

/// Parses `90s`, `5m` or `2h`; a bare number is seconds.
pub fn duration(text: &str) -> Result<Duration, humantime::DurationError> {
    text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text))
}

/// A message of serde without the text that it quotes, which may be a misplaced secret.
pub(crate) fn without_value(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((found, expected)) if found.starts_with("invalid type: string") => {
            format!("expected {expected}, not text")
        }
        _ => message.to_owned(),
    }
}

fn scalar_text<E: serde::de::Error>(value: Value) -> Result<String, E> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => Err(E::custom("expected text or a number")),
    }
}

/// Reads text, or a number or boolean that stands for its text.
pub(super) fn scalar<'de, D: Deserializer<'de>, T: From<String>>(from: D) -> Result<T, D::Error> {
    scalar_text(Value::deserialize(from)?).map(T::from)
}

pub(super) fn optional_scalar<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<String>, D::Error> {
    scalar(from).map(Some)
}

/// Reads a list of scalars, or one scalar that stands for a list of it.
pub(crate) fn list<'de, D: Deserializer<'de>, T: From<String>>(
    from: D,
) -> Result<Vec<T>, D::Error> {
    let items = match Value::deserialize(from)? {
        Value::Array(items) => items,
        item => vec![item],
    };
    items.into_iter().map(|item| scalar_text(item).map(T::from)).collect()
}

/// Like [`list`], where an empty list differs from none.
pub(super) fn optional_list<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Vec<String>>, D::Error> {
    list(from).map(Some)
}

/// Reads a map of scalars.
pub(super) fn scalars<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    let map = BTreeMap::<String, Value>::deserialize(from)?;
    map.into_iter().map(|(key, value)| Ok((key, scalar_text(value)?))).collect()
}

/// Reads the values of parameters, among which a list stands for its text in ClickHouse.
pub(super) fn params<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<BTreeMap<String, String>, D::Error> {
    fn sql(value: &Value) -> String {
        match value {
            Value::String(text) => literal(text),
            Value::Array(items) => {
                format!("[{}]", items.iter().map(sql).collect::<Vec<_>>().join(", "))
            }
            other => other.to_string(),
        }
    }
    let mut params = BTreeMap::new();
    for (name, value) in BTreeMap::<String, Value>::deserialize(from)? {
        params.insert(name, if value.is_array() { sql(&value) } else { scalar_text(value)? });
    }
    Ok(params)
}

/// Reads a number of seconds, or text for [`duration`].
pub(super) fn optional_duration<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<Option<Duration>, D::Error> {
    let value = Value::deserialize(from)?;
    let parsed = match value.as_f64() {
        Some(seconds) => Duration::try_from_secs_f64(seconds).map_err(D::Error::custom)?,
        None => duration(&scalar_text(value)?).map_err(D::Error::custom)?,
    };
    Ok(Some(parsed))
}
