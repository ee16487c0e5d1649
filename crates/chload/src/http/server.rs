//! What is learned about a server when first connecting.

use std::collections::HashMap;

use chrono_tz::Tz;

use crate::error::Result;
use crate::time::Calendar;

#[derive(Debug)]
pub(crate) struct Server {
    pub version: String,
    pub zone: Tz,
    pub calendar: Calendar,
    /// The user's value of each setting that chload may send, and whether it is fixed.
    settings: HashMap<String, (String, bool)>,
}

/// The reply to [`crate::sql::catalog::greeting`].
pub(super) type Greeting = (String, String, u8, Vec<[String; 3]>);

impl Server {
    pub(super) fn new((version, zone, wide, settings): Greeting) -> Result<Self> {
        let setting = |[name, value, fixed]: [String; 3]| (name, (value, fixed != "0"));
        Ok(Self {
            version,
            zone: crate::time::zone(&zone)?,
            calendar: if wide == 1 { Calendar::WIDE } else { Calendar::NARROW },
            settings: settings.into_iter().map(setting).collect(),
        })
    }

    /// Whether the server knows the setting, and lets this user change it.
    pub fn accepts(&self, name: &str) -> bool {
        self.settings.get(name).is_some_and(|(_, fixed)| !fixed)
    }

    /// Whether sending the setting is allowed and would change anything.
    pub(super) fn needs(&self, name: &str, value: &str) -> bool {
        self.settings.get(name).is_some_and(|(own, fixed)| !fixed && own != value)
    }
}
