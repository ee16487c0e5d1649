//! The options that make a [`Scope`].

use std::collections::BTreeMap;

use super::last::Last;
use super::present::Present;
use super::rows::Scope;
use crate::base::error::{Error, Result};
use crate::options::declare::{Offered, declare, heading};
use crate::options::mode::ModeName;
use crate::options::parse::{optional_list, params, scalar};
use crate::options::spelling::Spelling;

const REPLACE: &[ModeName] = &[ModeName::Replace];

declare! {
    #[options(heading = heading::SCOPE)]
    /// Which rows a replace, a read, a count or a delete is about, as a user says it.
    ScopeOptions {
        /// Every row.
        #[option(modes = REPLACE)]
        all: bool,
        /// The start of a window, included.
        #[serde(deserialize_with = "scalar")]
        #[option(modes = REPLACE, value_name = "A", negative_numbers = true)]
        from: Option<String>,
        /// Its end, with the whole period named: 2026, 2026-03, 2026-03-07 or 2026-03-07T05.
        #[serde(deserialize_with = "scalar")]
        #[option(modes = REPLACE, value_name = "B", negative_numbers = true)]
        to: Option<String>,
        /// Its end, excluded.
        #[serde(deserialize_with = "scalar")]
        #[option(modes = REPLACE, value_name = "B", negative_numbers = true)]
        until: Option<String>,
        /// So many hours, days, months or years, the current one included: 6h, 3d, 2mo or 1y.
        #[option(modes = REPLACE, value_name = "N")]
        last: Option<Last>,
        /// The values of `from` and `to`, as a pair.
        #[option(modes = REPLACE, offered = Offered::InPython)]
        window: Option<Vec<String>>,
        /// The rows that hold this value or period; may be repeated.
        #[serde(deserialize_with = "optional_list")]
        #[option(modes = REPLACE, value_name = "V", negative_numbers = true)]
        values as "value" | "values": Option<Vec<String>>,
        /// The column that the scope applies to; by default the one in the partition key.
        #[option(modes = REPLACE, value_name = "COL")]
        on: Option<String>,
        /// The partitions that the input has rows for, or its own hours, days, months or years.
        #[option(modes = REPLACE, needs_input = true, value_name = "PERIOD")]
        present: Present,
        /// Only the rows that meet this condition. It narrows any scope, or is one by itself.
        #[option(modes = REPLACE, value_name = "SQL")]
        condition as "where": Option<String>,
        /// The value of `{NAME:Type}` in the condition or the query; may be repeated.
        #[serde(deserialize_with = "params")]
        #[option(value_name = "NAME=VALUE", may_hold_secret = true)]
        params as "param" | "params": BTreeMap<String, String>,
    }
}

impl ScopeOptions {
    /// Each way to name a scope, and whether it is used.
    fn kinds(&self) -> [(&'static str, bool); 6] {
        // Each field is named, because a forgotten one would leave a delete's scope too wide.
        let Self {
            all,
            present,
            window,
            from,
            last,
            values,
            to: _,
            until: _,
            on: _,
            condition: _,
            params: _,
        } = self;
        [
            ("all", *all),
            ("present", present.is_given()),
            ("window", window.is_some()),
            ("from", from.is_some()),
            ("last", last.is_some()),
            ("value", values.is_some()),
        ]
    }

    /// Whether the options name a scope.
    pub fn is_given(&self) -> bool {
        self.has_kind() || self.condition.is_some()
    }

    /// Whether they name one without the condition.
    pub(crate) fn has_kind(&self) -> bool {
        self.kinds().iter().any(|(_, is_used)| *is_used)
    }

    /// Refuses options that do not go together. It does not look at their values.
    pub fn check(&self, spelling: Spelling) -> Result<()> {
        spelling.at_most_one("scopes", &self.kinds())?;
        let bounds = (&self.from, &self.to, &self.until);
        if !matches!(
            bounds,
            (None, None, None) | (Some(_), Some(_), None) | (Some(_), None, Some(_))
        ) {
            let [from, to, until] = ["from", "to", "until"].map(|key| spelling.of(key));
            return Err(Error::config(format!("a window is {from} with either {to} or {until}")));
        }
        if self.on.is_some() && !self.has_kind() {
            return Err(Error::config(format!("{} needs a scope", spelling.of("on"))));
        }
        Ok(())
    }

    /// The scope that the options name. What a missing one means is for the caller to decide.
    pub fn resolve(&self, spelling: Spelling) -> Result<Option<Scope>> {
        self.check(spelling)?;
        let scope = match self {
            Self { all: true, .. } => return Ok(Some(self.narrowed(Scope::all()))),
            Self { present: Present::Yes, .. } => Scope::present(),
            Self { present: Present::By(period), .. } => Scope::present_by(*period),
            Self { last: Some(last), .. } => Scope::of_last(*last),
            Self { values: Some(values), .. } => Scope::values(values),
            Self { from: Some(from), to: Some(to), .. } => Scope::window(from, to)?,
            Self { from: Some(from), until: Some(until), .. } => Scope::until(from, until)?,
            Self { window: Some(window), .. } => match window.as_slice() {
                [from, to] => Scope::window(from, to)?,
                _ => {
                    return Err(Error::config("`window` is a pair: the first period and the last"));
                }
            },
            Self { condition: Some(_), .. } => Scope::all(),
            _ => return Ok(None),
        };
        Ok(Some(self.narrowed(scope.or_on(self.on.as_deref()))))
    }

    fn narrowed(&self, scope: Scope) -> Scope {
        match &self.condition {
            Some(sql) => scope.and(sql).with_params(&self.params),
            None => scope,
        }
    }
}

/// The error for a `replace` or a `delete` without a scope. Neither has a default, so that a
/// forgotten window cannot erase a table.
pub fn missing_scope(operation: &str, spelling: Spelling) -> Error {
    let [from, to, until, last, value, condition, all] =
        ["from", "to", "until", "last", "value", "where", "all"].map(|key| spelling.of(key));
    let mut hint = format!(
        "give {from} with {to} or {until}; or {last}; or {value}; or {condition}; or {all}"
    );
    if operation == "replace" {
        hint.push_str(&format!("; or {}", spelling.of("present")));
        if spelling == Spelling::Key {
            hint.push_str("; or run the job with --from and --to");
        }
    }
    Error::config(format!("the {operation} has no scope")).with_hint(hint)
}
