//! The library's declared options as flags, and the flags that were given as options.

use std::ffi::{OsStr, OsString};

use chload::support::{Declaration, Declared, Form, ScopeOptions};
use chload::{Result, WriteOptions};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches};

use super::staging;

/// The flag for each option of `T` that has one. Its id is its name with the leading dashes.
pub fn flags_of<T: Declared>() -> Vec<(&'static Declaration, Arg)> {
    let flag = |option: &'static Declaration| Some((option, flag_for::<T>(option, option.flag()?)));
    T::OPTIONS.iter().filter_map(flag).collect()
}

fn flag_for<T: Declared>(option: &'static Declaration, name: String) -> Arg {
    let help = option.doc.trim().trim_end_matches('.');
    let flag = Arg::new(format!("--{name}")).long(name).help(help);
    if option.form == Form::Switch {
        return flag.action(ArgAction::SetTrue);
    }
    let value_name = match option.value_name {
        "" => option.key.to_uppercase(),
        name => name.to_owned(),
    };
    let checked = Checked { option, check: |key, value| T::default().set_from_flag(key, &[value]) };
    let mut flag = flag
        .value_name(value_name)
        .value_parser(checked)
        .allow_negative_numbers(option.negative_numbers)
        .allow_hyphen_values(option.leading_dash);
    if option.comma_separated {
        flag = flag.value_delimiter(',');
    }
    match option.form {
        Form::OptionalSwitch => flag
            .value_parser(["true", "false"])
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Form::SwitchOrText => {
            flag.num_args(0..=1).require_equals(true).default_missing_value("true")
        }
        Form::Word(words) => flag.value_parser(PossibleValuesParser::new(words)),
        Form::List | Form::Paths | Form::Pairs => flag.action(ArgAction::Append),
        _ => flag,
    }
}

/// Tries a flag's value while the command line is parsed, so that a bad one is a usage error.
#[derive(Clone)]
struct Checked {
    option: &'static Declaration,
    check: fn(&str, &OsStr) -> Result<()>,
}

impl TypedValueParser for Checked {
    type Value = OsString;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&Arg>,
        value: &OsStr,
    ) -> Result<OsString, clap::Error> {
        let Err(cause) = (self.check)(self.option.key, value) else {
            return Ok(value.to_owned());
        };
        let flag = flag.map(Arg::to_string).unwrap_or_default();
        let message = if self.option.may_hold_secret {
            format!("invalid value for '{flag}': {cause}\n")
        } else {
            format!("invalid value '{}' for '{flag}': {cause}\n", value.display())
        };
        Err(clap::Error::raw(ErrorKind::ValueValidation, message))
    }
}

/// The flags that one command was given.
#[derive(Debug)]
pub struct Flags(pub(super) ArgMatches);

impl Flags {
    /// A `T` with the options whose flags were given.
    pub fn read<T: Declared>(&self) -> Result<T> {
        let mut options = T::default();
        self.apply(&mut options)?;
        Ok(options)
    }

    /// Sets those of `options` whose flags were given, and leaves the others as they are.
    pub fn apply<T: Declared>(&self, options: &mut T) -> Result<()> {
        for option in T::OPTIONS {
            if let Some(values) = self.values(option) {
                options.set_from_flag(option.key, &values)?;
            }
        }
        Ok(())
    }

    /// The options of a write, with all that the flags say about its staging.
    pub fn write_options(&self) -> Result<WriteOptions> {
        let mut options: WriteOptions = self.read()?;
        if options.pull {
            options.staging.get_or_insert_default();
        }
        if let Some(staging) = &mut options.staging {
            self.apply(staging)?;
            staging.endpoint.clone_from(&options.staging_endpoint);
            staging::apply_secrets(&self.0, staging)?;
        }
        Ok(options)
    }

    /// The options of the scope, without an end that is ignored.
    pub fn scope_options(&self) -> Result<ScopeOptions> {
        let mut scope: ScopeOptions = self.read()?;
        if self.has_ignored_end()? {
            scope.to = None;
            scope.until = None;
        }
        Ok(scope)
    }

    /// Whether `--present` comes with `--to` or `--until`. Scripts may rely on the command taking
    /// that, so it is a warning here although job files and Python refuse it.
    pub fn has_ignored_end(&self) -> Result<bool> {
        let scope: ScopeOptions = self.read()?;
        Ok(scope.present.is_given()
            && scope.from.is_none()
            && scope.to.is_some() != scope.until.is_some())
    }

    /// `None` if the flag was not given, or the command does not have it.
    fn values(&self, option: &Declaration) -> Option<Vec<&OsStr>> {
        let id = format!("--{}", option.flag()?);
        let values = self.0.try_get_raw(&id).ok()??;
        // A switch that was not given has the value `false`.
        if self.0.value_source(&id) != Some(ValueSource::CommandLine) {
            return None;
        }
        Some(values.collect())
    }
}
