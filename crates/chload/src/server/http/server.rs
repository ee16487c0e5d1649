//! What is learned about a server when first connecting.

use std::collections::HashMap;

use chrono_tz::Tz;

use crate::base::error::{Error, Result};
use crate::base::time::Calendar;

/// The first major version that has every function and statement that chload cannot do without.
const OLDEST: u32 = 24;

#[derive(Debug)]
pub(crate) struct Server {
    pub version: String,
    pub zone: Tz,
    pub calendar: Calendar,
    /// Each setting that chload may send, by its name.
    settings: HashMap<String, UserSetting>,
}

/// A setting as the user's profile has it.
#[derive(Debug)]
struct UserSetting {
    value: String,
    is_fixed: bool,
}

/// The reply to [`crate::sql::catalog::greeting`]: the version, the time zone, whether the
/// calendar is the wide one, and the settings.
pub(super) type Greeting = (String, String, u8, Vec<[String; 3]>);

impl Server {
    pub(super) fn new((version, zone, wide, settings): Greeting) -> Result<Self> {
        require_recent(&version)?;
        let setting = |[name, value, fixed]: [String; 3]| {
            (name, UserSetting { value, is_fixed: fixed != "0" })
        };
        Ok(Self {
            version,
            zone: crate::base::time::zone(&zone)?,
            calendar: if wide == 1 { Calendar::WIDE } else { Calendar::NARROW },
            settings: settings.into_iter().map(setting).collect(),
        })
    }

    /// Whether the server knows the setting, and lets this user change it.
    pub fn accepts(&self, name: &str) -> bool {
        self.settings.get(name).is_some_and(|setting| !setting.is_fixed)
    }

    /// Whether sending the setting is allowed and would change anything.
    pub(super) fn needs(&self, name: &str, value: &str) -> bool {
        self.settings.get(name).is_some_and(|setting| !setting.is_fixed && setting.value != value)
    }
}

pub(super) fn require_recent(version: &str) -> Result<()> {
    match version.split('.').next().and_then(|major| major.parse::<u32>().ok()) {
        Some(major) if major < OLDEST => Err(Error::config(format!(
            "the server is ClickHouse {version}, and chload needs {OLDEST} or later"
        ))
        .with_hint("upgrade the server")),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_before_24_is_refused_by_its_version() {
        let greet = |version: &str| Server::new((version.into(), "UTC".into(), 0, Vec::new()));
        assert!(greet("23.8.16.40").unwrap_err().message().contains("23.8.16.40"));
        assert_eq!(greet("24.3.1.1").unwrap().calendar, Calendar::NARROW);
    }
}
