//! What is learned about a server when first connecting.

use std::collections::HashMap;
use std::sync::OnceLock;

use chrono_tz::Tz;
use serde::Deserialize;

use crate::base::error::{Error, Result};
use crate::base::release::Release;
use crate::base::time::Calendar;

/// What takes the place of our value of a setting on ClickHouse Cloud. Its replicas come and go, so
/// statements wait for the active ones, and each query of a write first catches up with the others.
const ON_CLOUD: [(&str, &str); 4] = [
    ("alter_sync", "3"),
    ("mutations_sync", "3"),
    ("lightweight_deletes_sync", "3"),
    ("select_sequential_consistency", "1"),
];

#[derive(Debug)]
pub(crate) struct Server {
    pub version: String,
    pub release: Release,
    pub zone: Tz,
    pub calendar: Calendar,
    /// Whether it replicates anything, so that its address may also lead to other servers.
    pub may_have_replicas: bool,
    /// Set once it has refused this user `system.parts`, so that it is asked only once.
    pub denies_system_parts: OnceLock<()>,
    /// What a proxy before it was seen to do to requests.
    pub(super) tampering: Option<&'static str>,
    /// Each setting that chload may send, by its name.
    settings: HashMap<String, UserSetting>,
}

/// A setting as the user's profile has it.
#[derive(Debug)]
struct UserSetting {
    value: String,
    is_fixed: bool,
    min: Option<u64>,
    max: Option<u64>,
}

/// The reply to [`crate::sql::catalog::greeting`].
#[derive(Default, Deserialize)]
pub(super) struct Greeting {
    version: String,
    zone: String,
    has_wide_calendar: u8,
    uses_keeper: u8,
    /// Each one's name, value, whether it is fixed, minimum and maximum.
    settings: Vec<[String; 5]>,
}

impl Server {
    pub(super) fn new(greeting: Greeting) -> Result<Self> {
        let mut settings = HashMap::new();
        for [name, value, fixed, min, max] in greeting.settings {
            let is_fixed = fixed != "0";
            let setting =
                UserSetting { value, is_fixed, min: min.parse().ok(), max: max.parse().ok() };
            settings.insert(name, setting);
        }
        let mut server = Self {
            release: require_recent(&greeting.version)?,
            version: greeting.version,
            zone: crate::base::time::zone(&greeting.zone)?,
            calendar: if greeting.has_wide_calendar == 1 {
                Calendar::WIDE
            } else {
                Calendar::NARROW
            },
            may_have_replicas: greeting.uses_keeper == 1,
            denies_system_parts: OnceLock::new(),
            tampering: None,
            settings,
        };
        server.may_have_replicas |= server.is_cloud();
        Ok(server)
    }

    pub fn is_cloud(&self) -> bool {
        self.value("cloud_mode") == Some("1")
    }

    /// The user's value of a setting; `None` if the server does not know it.
    pub fn value(&self, name: &str) -> Option<&str> {
        self.settings.get(name).map(|setting| setting.value.as_str())
    }

    /// Whether this user may do what the setting `name` allows. A server that does not know the
    /// setting has nothing against it.
    pub fn allows(&self, name: &str) -> bool {
        self.settings.get(name).is_none_or(|setting| !setting.is_fixed || setting.value == "1")
    }

    /// The value nearest to `wanted` that this user may give the setting `name`; `None` if it cannot
    /// be set.
    pub(super) fn permitted(&self, name: &str, wanted: &str) -> Option<String> {
        let setting = self.settings.get(name).filter(|setting| !setting.is_fixed)?;
        let wanted = match ON_CLOUD.iter().find(|(setting, _)| *setting == name) {
            Some((_, value)) if self.is_cloud() => value,
            _ => wanted,
        };
        let Ok(number) = wanted.parse::<u64>() else {
            return Some(wanted.to_owned());
        };
        let min = setting.min.unwrap_or(0);
        // For a limit, zero is no limit, so the nearest value is the greatest.
        if number == 0 && min > 0 && name.starts_with("max_") {
            return setting.max.map(|max| max.to_string());
        }
        Some(number.max(min).min(setting.max.unwrap_or(u64::MAX)).to_string())
    }

    /// Fails if requests do not reach the server as they are sent. A write relies on its settings to
    /// keep values and rows as they are, and on its query ids to learn that a statement has ended.
    pub fn require_untampered(&self) -> Result<()> {
        match self.tampering {
            Some(tampering) => Err(tampered(tampering)),
            None => Ok(()),
        }
    }
}

/// The error for a proxy that does `what` to requests.
pub(super) fn tampered(what: &str) -> Error {
    Error::config(format!("a proxy before the server {what}, so a write cannot be made safely"))
        .with_hint("connect to ClickHouse itself, or through a proxy that leaves URLs as they are")
}

/// The release of `version`. A version that cannot be read is taken for a new one.
pub(super) fn require_recent(version: &str) -> Result<Release> {
    let release = Release::parse(version).unwrap_or(Release(u32::MAX, 0));
    if release >= Release::OLDEST {
        return Ok(release);
    }
    let Release(oldest, _) = Release::OLDEST;
    let message = format!("the server is ClickHouse {version}, and chload needs {oldest} or later");
    Err(Error::config(message).with_hint("upgrade the server"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn greet(version: &str, settings: &[[&str; 5]]) -> Result<Server> {
        Server::new(Greeting {
            version: version.into(),
            zone: "UTC".into(),
            settings: settings.iter().map(|setting| setting.map(str::to_owned)).collect(),
            ..Greeting::default()
        })
    }

    #[test]
    fn a_server_before_24_is_refused_by_its_version() {
        assert!(greet("23.8.16.40", &[]).unwrap_err().message().contains("23.8.16.40"));
        assert_eq!(greet("24.3.1.1", &[]).unwrap().release, Release(24, 3));
    }

    #[test]
    fn on_cloud_a_statement_waits_for_the_active_replicas() {
        for (cloud_mode, alter_sync) in [("0", "1"), ("1", "3")] {
            let settings =
                [["cloud_mode", cloud_mode, "0", "", ""], ["alter_sync", "0", "0", "", ""]];
            let server = greet("25.8.1.1", &settings).unwrap();
            assert_eq!(server.permitted("alter_sync", "1").as_deref(), Some(alter_sync));
            assert_eq!(server.may_have_replicas, cloud_mode == "1");
        }
    }

    #[test]
    fn a_setting_gets_the_nearest_value_that_its_constraints_allow() {
        let settings = [
            ["max_bounded", "50", "0", "10", "100"],
            ["max_at_least", "50", "0", "10", ""],
            ["min_size", "50", "0", "10", ""],
            ["fixed", "50", "1", "", ""],
        ];
        let server = greet("25.8.1.1", &settings).unwrap();
        for (name, wanted, permitted) in [
            ("max_bounded", "20", Some("20")),
            ("max_bounded", "1", Some("10")),
            ("max_bounded", "500", Some("100")),
            ("max_bounded", "0", Some("100")),
            ("max_at_least", "0", None),
            ("min_size", "0", Some("10")),
            ("fixed", "1", None),
            ("unknown", "1", None),
        ] {
            assert_eq!(server.permitted(name, wanted).as_deref(), permitted, "{name} = {wanted}");
        }
    }
}
