//! What the conversion of a value depends on, besides its type and the column's.

use arrow_schema::DataType;
use chrono_tz::Tz;

use super::misfit::{Converted, Misfit};
use super::notation::{Notation, PLAIN};
use crate::base::error::Result;
use crate::base::time::{self, Calendar};
use crate::schema::types::{Note, is_text};

/// What holds for every column of a load.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    /// Whether values may cross type families.
    pub cast: bool,
    /// The zone of timestamps that have none. Without it, they are in the column's zone.
    pub zone: Option<Tz>,
    pub server_zone: Tz,
    pub calendar: Calendar,
}

impl Rules {
    /// The zone of a timestamp column whose type names `zone`.
    pub fn zone_of(&self, zone: Option<&str>) -> Result<Tz> {
        zone.map_or(Ok(self.server_zone), time::zone)
    }
}

/// What the conversions of scalars are told about the array that they get.
#[derive(Clone, Copy, Debug)]
pub(super) struct ValueContext<'a> {
    pub rules: &'a Rules,
    /// Set when the values are cells of a text file.
    pub cells: Option<&'a Notation>,
    pub note: Option<Note>,
}

impl<'a> ValueContext<'a> {
    /// Whether values of this type are text. The cells of a text file come as views of bytes.
    pub fn is_text(self, input: &DataType) -> bool {
        is_text(input) || (self.cells.is_some() && input == &DataType::BinaryView)
    }

    /// Fails unless values may cross type families. Cells always may, because they have no type.
    pub fn require_cast(self) -> Converted<()> {
        if self.rules.cast || self.cells.is_some() {
            return Ok(());
        }
        Err(Misfit::Family { castable: true })
    }

    /// How text spells numbers and dates.
    pub fn notation(self) -> &'a Notation {
        self.cells.unwrap_or(&PLAIN)
    }
}
