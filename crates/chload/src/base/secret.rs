//! Passwords and keys.

use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::base::error::{Error, Result};

/// A password or key, or where to find it. It shows in no output, `Debug` included.
#[derive(Clone, Debug)]
pub struct Secret(SecretSource);

#[derive(Clone, Debug)]
enum SecretSource {
    Literal(SecretString),
    Env(String),
    File(PathBuf),
}

impl Secret {
    /// The secret itself.
    pub fn literal(secret: impl Into<String>) -> Self {
        Self(SecretSource::Literal(secret.into().into()))
    }

    /// The value of an environment variable.
    pub fn env(name: impl Into<String>) -> Self {
        Self(SecretSource::Env(name.into()))
    }

    /// The contents of a file, without a final line break.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(SecretSource::File(path.into()))
    }

    pub(crate) fn reveal(&self) -> Result<String> {
        match &self.0 {
            SecretSource::Literal(secret) => Ok(secret.expose_secret().to_owned()),
            SecretSource::Env(name) => std::env::var(name).map_err(|_| {
                Error::config(format!("the variable {name}, named for a secret, is not set"))
            }),
            SecretSource::File(path) => match std::fs::read_to_string(path) {
                Ok(text) => Ok(text.trim_end_matches(['\r', '\n']).to_owned()),
                Err(cause) => Err(Error::config(format!(
                    "cannot read the secret in {}: {cause}",
                    path.display()
                ))),
            },
        }
    }
}

/// Reads the secret itself, `{ env = "NAME" }` or `{ file = "PATH" }`.
impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        if let Some(secret) = value.as_str() {
            return Ok(Self::literal(secret));
        }
        if let Some(map) = value.as_object()
            && map.len() == 1
        {
            if let Some(name) = value["env"].as_str() {
                return Ok(Self::env(name));
            }
            if let Some(path) = value["file"].as_str() {
                return Ok(Self::file(path));
            }
        }
        // Serde's own message would quote the value.
        Err(serde::de::Error::custom(r#"expected text, { env = "NAME" } or { file = "PATH" }"#))
    }
}
