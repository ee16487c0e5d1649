//! The value of `--last`: some periods up to the current one.

use std::ffi::OsStr;
use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, Days, Months, TimeDelta, Timelike};
use chrono_tz::Tz;

use super::window::Window;
use crate::base::error::{Error, Result, counted};
use crate::options::value::{Form, OptionValue, single};
use crate::schema::partition::Period;

/// So many hours, days, months or years, the current one included.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(try_from = "String")]
pub struct Last {
    count: u32,
    period: Period,
}

impl Last {
    pub(super) fn new(count: u32, period: Period) -> Result<Self> {
        if !(1..=1000).contains(&count) {
            return Err(Error::config("--last takes 1 to 1,000 periods"));
        }
        Ok(Self { count, period })
    }

    /// The window that it is at the time `now`.
    pub(super) fn window(self, now: DateTime<Tz>) -> Window {
        let back = self.count - 1;
        let (first, pattern) = match self.period {
            Period::Hour => return self.hours(now),
            Period::Day => (now.date_naive() - Days::new(back.into()), "%Y-%m-%d"),
            Period::Month => (now.date_naive() - Months::new(back), "%Y-%m"),
            Period::Year => (now.date_naive() - Months::new(12 * back), "%Y"),
        };
        Window {
            from: first.format(pattern).to_string(),
            end: now.format(pattern).to_string(),
            includes_end: true,
        }
    }

    /// The bounds are instants, since clocks may show an hour twice.
    fn hours(self, now: DateTime<Tz>) -> Window {
        let past_the_hour = TimeDelta::seconds((now.minute() * 60 + now.second()).into());
        let end = now.to_utc() - past_the_hour + TimeDelta::hours(1);
        let from = end - TimeDelta::hours(self.count.into());
        let [from, end] = [from, end].map(|time| time.format("%Y-%m-%dT%H:%MZ").to_string());
        Window { from, end, includes_end: false }
    }
}

impl FromStr for Last {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        for (unit, period) in
            [("h", Period::Hour), ("d", Period::Day), ("mo", Period::Month), ("y", Period::Year)]
        {
            if let Some(Ok(count)) = text.strip_suffix(unit).map(str::parse) {
                return Self::new(count, period);
            }
        }
        Err(Error::config("expected a number and h, d, mo or y, such as 3d"))
    }
}

impl TryFrom<String> for Last {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl OptionValue for Last {
    const FORM: Form = Form::Text;

    fn from_flag(values: &[&OsStr]) -> Result<Self> {
        single(values)?.parse()
    }
}

impl fmt::Display for Last {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the last {}", counted(self.count.into(), self.period.word()))
    }
}

#[cfg(test)]
mod tests {
    use chrono_tz::{Asia, Europe};

    use super::*;

    #[test]
    fn the_current_period_of_the_zone_is_the_last() {
        for (last, now, zone, expected) in [
            ("3d", "2026-02-28T23:30:00Z", Europe::Berlin, ["2026-02-27", "2026-03-01"]),
            ("1d", "2026-02-28T23:30:00Z", Tz::UTC, ["2026-02-28", "2026-02-28"]),
            ("2mo", "2026-03-31T12:00:00Z", Tz::UTC, ["2026-02", "2026-03"]),
            ("2y", "2024-02-29T12:00:00Z", Tz::UTC, ["2023", "2024"]),
            (
                "2h",
                "2026-10-25T01:10:59Z",
                Europe::Berlin,
                ["2026-10-25T00:00Z", "2026-10-25T02:00Z"],
            ),
            (
                "1h",
                "2026-03-01T00:10:00Z",
                Asia::Kolkata,
                ["2026-02-28T23:30Z", "2026-03-01T00:30Z"],
            ),
        ] {
            let now = DateTime::parse_from_rfc3339(now).unwrap().with_timezone(&zone);
            let window = last.parse::<Last>().unwrap().window(now);
            assert_eq!([window.from, window.end], expected, "{last}");
        }
        for wrong in ["0d", "3", "3m", "-1d", "1001d", "d"] {
            assert!(wrong.parse::<Last>().is_err(), "{wrong}");
        }
    }
}
