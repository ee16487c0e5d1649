//! Checking the options of a write against the columns of its input and its table.

use std::collections::HashSet;

use super::pull::WITHOUT_PULL;
use super::request::Request;
use crate::base::error::{Error, Result};
use crate::options::{Mode, WriteOptions, fragment};
use crate::schema::name::RESERVED;
use crate::schema::table::{Table, unknown_column};

pub(super) fn check_request(request: &Request, table: Option<&Table>) -> Result<()> {
    if request.target.table.starts_with(RESERVED) {
        return Err(Error::config(format!("names that start with {RESERVED} are reserved")));
    }
    let mut seen = HashSet::new();
    if let Some(name) = request.names().find(|name| !seen.insert(*name)) {
        return Err(Error::config(format!("--rename gives the input two columns named `{name}`")));
    }
    if request.query.is_some() {
        check_query_options(&request.options)?;
    }
    if request.options.pull {
        check_pull_options(&request.options)?;
    }
    check_column_options(request, table)?;
    check_mode(request)
}

/// Every column that an option names must be one of the input or of the table.
fn check_column_options(request: &Request, table: Option<&Table>) -> Result<()> {
    let options = &request.options;
    let mut known: Vec<&str> = request.names().collect();
    if let Some(table) = table {
        known.extend(table.columns.iter().map(|column| column.name.as_str()));
    }
    let require = |name: &str, option: &str| {
        if known.contains(&name) {
            return Ok(());
        }
        Err(unknown_column(name, option, "the input or the table", known.iter().copied()))
    };

    for (old, new) in &options.renames {
        if !known.contains(&new.as_str()) {
            require(old, "--rename")?;
        }
        if options.renames.contains_key(new) {
            let message = format!("--rename has `{new}` as both an old and a new name");
            return Err(Error::config(message));
        }
    }
    for name in options.types.keys() {
        require(name, "--type")?;
    }
    for name in options.epoch.keys() {
        require(name, "--epoch")?;
    }
    for name in &options.round {
        require(name, "--round")?;
    }
    for (name, codec) in &options.codecs {
        require(name, "--codec")?;
        fragment(codec, "--codec")?;
    }
    for name in options.defaults.keys() {
        require(name, "--default")?;
    }
    for name in &options.no_default {
        require(name, "--no-default")?;
        if options.defaults.contains_key(name) {
            return Err(Error::config(format!("`{name}` has both --default and --no-default")));
        }
    }
    Ok(())
}

/// A query says these things in SQL.
fn check_query_options(options: &WriteOptions) -> Result<()> {
    let given = [
        ("--pull", options.pull),
        ("--ignore", !options.ignore.is_empty()),
        ("--set", !options.set.is_empty()),
        ("--file-column", options.file_column.is_some()),
        ("--null-as-default", options.null_as_default),
        ("--epoch", !options.epoch.is_empty()),
        ("--round", !options.round.is_empty()),
    ];
    match given.into_iter().find(|(_, is_given)| *is_given) {
        Some((option, _)) => Err(Error::config(format!("{option} does not apply to a query"))
            .with_hint("have the query give the values that are to be stored")),
        None => Ok(()),
    }
}

/// These options have chload change single values, and count them.
fn check_pull_options(options: &WriteOptions) -> Result<()> {
    let given = [
        ("--null-as-default", options.null_as_default),
        ("--epoch", !options.epoch.is_empty()),
        ("--round", !options.round.is_empty()),
    ];
    match given.into_iter().find(|(_, is_given)| *is_given) {
        Some((option, _)) => {
            Err(Error::config(format!("{option} cannot go with --pull")).with_hint(WITHOUT_PULL))
        }
        None => Ok(()),
    }
}

fn check_mode(request: &Request) -> Result<()> {
    match &request.mode {
        Mode::AppendOnce(id) if id.is_empty() => return Err(Error::config("the load id is empty")),
        Mode::Append if request.options.trust_load_id => {
            return Err(Error::config("--trust-load-id needs --load-id"));
        }
        Mode::Upsert { key, .. } if key.is_empty() => {
            return Err(Error::config("an upsert needs --key"));
        }
        _ => {}
    }
    let options = &request.options;
    for condition in &options.asserts {
        fragment(condition, "--assert")?;
    }
    if options.in_place && options.atomic && !request.mode.is_append() {
        return Err(Error::config("give either --atomic or --in-place"));
    }
    if options.in_place && request.is_partial() {
        return Err(Error::config(
            "--partial cannot work with --in-place: a failure after the old rows are deleted would lose the values that they were to keep",
        ));
    }
    let mut needed: Vec<_> = request.mode.key().iter().map(|name| (name, "--key")).collect();
    if let Mode::Upsert { .. } = request.mode {
        needed.extend(options.version_column.iter().map(|name| (name, "--version-column")));
        needed.extend(options.delete_when.iter().map(|mark| (&mark.column, "--delete-when")));
    }
    for (name, option) in needed {
        if !request.names().any(|known| known == name) {
            return Err(unknown_column(name, option, "the input", request.names()));
        }
    }
    Ok(())
}
