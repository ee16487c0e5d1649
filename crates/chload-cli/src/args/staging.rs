//! `--staging-secret`, the one flag for all secrets of a staging bucket.

use std::ffi::OsStr;

use chload::support::{Declared, Form};
use chload::{Result, Staging};
use clap::builder::TypedValueParser;
use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches};

const ID: &str = "--staging-secret";

fn secret_keys() -> Vec<&'static str> {
    let secrets = Staging::OPTIONS.iter().filter(|option| option.form == Form::Secret);
    secrets.map(|option| option.key).collect()
}

pub fn secret_flag() -> Arg {
    let help = format!(
        "Where a secret is, if not in the provider's usual variable: NAME=env:VARIABLE or \
         NAME=file:PATH. NAME is one of {}",
        secret_keys().join(", ")
    );
    Arg::new(ID)
        .long("staging-secret")
        .value_name("NAME=WHERE")
        .value_parser(SecretParser)
        .action(ArgAction::Append)
        .help(help)
}

pub fn apply_secrets(matches: &ArgMatches, staging: &mut Staging) -> Result<()> {
    for secret in matches.get_many::<SecretPlace>(ID).into_iter().flatten() {
        secret.apply(staging)?;
    }
    Ok(())
}

/// One use of the flag.
#[derive(Clone)]
struct SecretPlace {
    key: String,
    place: String,
}

impl SecretPlace {
    fn apply(&self, staging: &mut Staging) -> Result<()> {
        staging.set_from_flag(&self.key, &[self.place.as_ref()])
    }
}

/// The error of one of clap's own parsers would quote the value, which may be the secret itself.
#[derive(Clone)]
struct SecretParser;

impl TypedValueParser for SecretParser {
    type Value = SecretPlace;

    fn parse_ref(
        &self,
        _: &clap::Command,
        _: Option<&Arg>,
        value: &OsStr,
    ) -> Result<SecretPlace, clap::Error> {
        if let Some((key, place)) = value.to_str().and_then(|text| text.split_once('=')) {
            let secret = SecretPlace { key: key.to_owned(), place: place.to_owned() };
            if secret_keys().contains(&key) && secret.apply(&mut Staging::default()).is_ok() {
                return Ok(secret);
            }
        }
        let expected =
            "--staging-secret takes NAME=env:VARIABLE or NAME=file:PATH; --help lists the names\n";
        Err(clap::Error::raw(ErrorKind::InvalidValue, expected))
    }
}
