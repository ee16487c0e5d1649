//! Declaring options, and what the front ends learn from a declaration.

use std::ffi::OsStr;

use serde::de::DeserializeOwned;

use super::mode::ModeName;
use super::spelling::keyword;
use super::value::Form;
use crate::base::error::Result;

/// The headings of `--help`.
pub mod heading {
    #![allow(missing_docs, reason = "each is its own text")]

    pub const INPUT: &str = "Input";
    pub const LAYOUT: &str = "Layout of a new table";
    pub const COLUMNS: &str = "Columns";
    pub const STAGING: &str = "Staging through a bucket";
    pub const CONNECTION: &str = "Connection";
    pub const RESOURCES: &str = "Resources";
    pub const SAFETY: &str = "Views, guards and undo";
    pub const SCOPE: &str = "Scope";
    /// Stands for the name of the mode, such as "Replace".
    pub const MODE: &str = "Mode";
}

/// One option. The fields from `heading` on are those that `#[option(…)]` sets.
#[derive(Clone, Copy, Debug)]
pub struct Declaration {
    /// Its name in job files and Python.
    pub key: &'static str,
    /// Other names that they accept.
    pub aliases: &'static [&'static str],
    /// Its doc comment, which is also its help.
    pub doc: &'static str,
    /// How its value is written, which follows from its type.
    pub form: Form,
    /// Where `--help` lists it.
    pub heading: &'static str,
    /// What `--help` calls its value; by default the key in capitals.
    pub value_name: &'static str,
    /// The modes of a write that take it.
    pub modes: &'static [ModeName],
    /// Whether only a write takes it, although its struct also serves reads and deletes.
    pub needs_input: bool,
    /// Whether its value may hold a password, so that no message may quote it.
    pub may_hold_secret: bool,
    /// The front ends that take it.
    pub offered: Offered,
    /// Whether one flag may give several values, with commas between them.
    pub comma_separated: bool,
    /// Whether the flag's value may be a negative number, which otherwise reads as a flag.
    pub negative_numbers: bool,
    /// Whether the flag's value may be any text that starts with a dash.
    pub leading_dash: bool,
}

/// Which of the command, job files and Python take an option.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Offered {
    /// All three. The flag is the key with dashes for underscores.
    Everywhere,
    /// All three, and the flag has this name.
    AsFlag(&'static str),
    /// Job files and Python.
    WithoutFlag,
    /// Python alone.
    InPython,
}

impl Declaration {
    /// What a declaration holds where `#[option(…)]` is silent.
    pub(crate) const fn defaults(heading: &'static str) -> Self {
        Self {
            key: "",
            aliases: &[],
            doc: "",
            form: Form::Text,
            heading,
            value_name: "",
            modes: &[ModeName::Append, ModeName::Replace, ModeName::Upsert],
            needs_input: false,
            may_hold_secret: false,
            offered: Offered::Everywhere,
            comma_separated: false,
            negative_numbers: false,
            leading_dash: false,
        }
    }

    /// Whether `name` is its key or an alias.
    pub fn is_named(&self, name: &str) -> bool {
        self.key == name || self.aliases.contains(&name)
    }

    /// Its key as Python spells it.
    pub fn keyword(&self) -> &'static str {
        keyword(self.key)
    }

    /// The name of its flag, without the leading dashes.
    pub fn flag(&self) -> Option<String> {
        match self.offered {
            Offered::Everywhere => Some(self.key.replace('_', "-")),
            Offered::AsFlag(name) => Some(name.to_owned()),
            Offered::WithoutFlag | Offered::InPython => None,
        }
    }
}

/// A struct of options, made by [`declare!`].
#[doc(hidden)]
pub trait Declared: Default + DeserializeOwned + 'static {
    /// Its options, in order.
    const OPTIONS: &'static [Declaration];

    /// Sets the option `key` from the value of each use of its flag.
    fn set_from_flag(&mut self, key: &str, values: &[&OsStr]) -> Result<()>;
}

/// Declares a struct of options, with public fields, `Deserialize` and [`Declared`].
///
/// `#[options(heading = …)]` gives the heading of fields that name none. A field has a doc comment,
/// then any `#[serde(…)]`, then any `#[option(…)]` with fields of [`Declaration`]. Its name is its
/// key, unless `as "key" | "alias"` follows. Its type must be an [`super::value::OptionValue`].
macro_rules! declare {
    (@key $field:ident) => { stringify!($field) };
    (@key $field:ident $key:literal) => { $key };
    (
        #[options(heading = $heading:expr)]
        $(#[$meta:meta])*
        $name:ident {$(
            $(#[doc = $doc:literal])+
            $(#[serde($($serde:tt)+)])?
            $(#[option($($setting:ident = $value:expr),+)])?
            $field:ident $(as $key:literal $(| $alias:literal)*)?: $ty:ty,
        )+}
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, serde::Deserialize)]
        #[serde(default, deny_unknown_fields)]
        #[non_exhaustive]
        pub struct $name {$(
            $(#[doc = $doc])+
            $(#[serde($($serde)+)])?
            $(#[serde(rename = $key $(, alias = $alias)*)])?
            pub $field: $ty,
        )+}

        impl $crate::options::declare::Declared for $name {
            const OPTIONS: &'static [$crate::options::declare::Declaration] = &[$(
                $crate::options::declare::Declaration {
                    key: $crate::options::declare::declare!(@key $field $($key)?),
                    aliases: &[$($($alias),*)?],
                    doc: concat!($($doc),+),
                    form: <$ty as $crate::options::value::OptionValue>::FORM,
                    $($($setting: $value,)+)?
                    ..$crate::options::declare::Declaration::defaults($heading)
                },
            )+];

            fn set_from_flag(
                &mut self,
                key: &str,
                values: &[&std::ffi::OsStr],
            ) -> $crate::base::error::Result<()> {
                $(if key == $crate::options::declare::declare!(@key $field $($key)?) {
                    self.$field = $crate::options::value::OptionValue::from_flag(values)?;
                })+
                Ok(())
            }
        }
    };
}
pub(crate) use declare;
