//! Enums whose values users spell as words.

use std::str::FromStr;

use crate::base::error::Error;

/// An enum made by [`choice!`].
pub(crate) trait Choice: FromStr<Err = Error> {
    const WORDS: &'static [&'static str];
}

/// Declares an enum of words, spelled the same in flags, job files and Python.
macro_rules! choice {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl $name {
            /// The word for each value.
            pub const WORDS: &[&str] = &[$($word),+];
        }

        impl $crate::base::choice::Choice for $name {
            const WORDS: &'static [&'static str] = $name::WORDS;
        }

        impl std::str::FromStr for $name {
            type Err = $crate::base::error::Error;

            fn from_str(text: &str) -> $crate::base::error::Result<Self> {
                match text {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::base::error::Error::config(format!(
                        "{text:?} is not one of {}",
                        Self::WORDS.join(", ")
                    ))),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }
    };
}
pub(crate) use choice;
