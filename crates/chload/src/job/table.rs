//! One `[[table]]` of a job file, with what it takes from `[defaults]` and `[staging]`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::file::{JobFile, JobKey, Section, option_name};
use super::subscriber::{Output, Subscriber, SubscriberAction};
use crate::base::error::{Error, Location, Result};
use crate::options::declare::{Declaration, Declared, declare};
use crate::options::keys::options_of_a_write;
use crate::options::parse::list;
use crate::options::scope::{Scope, ScopeOptions};
use crate::options::spelling::Spelling;
use crate::options::staging::Staging;
use crate::options::{InputOptions, ModeName, ModeOptions, Query, QueryOptions, WriteOptions};
use crate::schema::name::TableName;

declare! {
    #[options(heading = "")]
    /// The keys that only a job file has.
    JobTableOptions {
        /// The table.
        name: Option<String>,
        /// Files, globs, folders or bucket prefixes.
        #[serde(deserialize_with = "list")]
        inputs as "input" | "inputs": Vec<PathBuf>,
        /// What becomes of the table's rows.
        mode: ModeName,
        /// An absent input skips the table.
        optional: bool,
        /// Each file lands exactly once.
        new_files_only: bool,
        /// Each commit of a Delta table lands exactly once.
        changes: bool,

        /// A watch runs only when one of these paths has a new version.
        #[serde(deserialize_with = "list")]
        trigger_by: Vec<PathBuf>,
    }
}

#[derive(Debug)]
pub(super) struct JobTable {
    pub name: TableName,
    job: JobTableOptions,
    input: InputOptions,
    query: Option<Query>,
    pub write: WriteOptions,
    mode: ModeOptions,
    /// A replace may have none, and get one from a backfill.
    scope: Option<Scope>,
    /// Whether it says `all = true`, which a backfill leaves as it is.
    replaces_all: bool,
    /// The column for the scope of a backfill.
    on: Option<String>,
    is_backfill: bool,
    pub backfill_warning: Option<String>,
    base: PathBuf,
    location: Location,
    warnings: Vec<String>,
}

/// Reads and checks all tables of `file`.
pub(super) fn read_tables(file: &JobFile) -> Result<Vec<JobTable>> {
    let sections = &file.sections;
    file.require_known(&sections.staging, Staging::OPTIONS)?;
    let staging: Staging = file.read(&[&sections.staging])?;
    if sections.tables.is_empty() {
        return Err(Error::config("the job has no [[table]]").in_file(&file.name));
    }
    let known = JobTableOptions::OPTIONS.iter().chain(options_of_a_write());
    file.require_known(&sections.defaults, known.clone())?;

    let mut tables = Vec::new();
    for section in &sections.tables {
        file.require_known(section, known.clone())?;
        let mut table = JobTable::read(file, section)?;
        if table.write.staging.is_none() && !sections.staging.is_empty() {
            table.write.staging = Some(staging.clone());
        }
        let follows_the_same = |other: &JobTable| {
            other.job.changes && other.name == table.name && other.job.inputs == table.job.inputs
        };
        if table.job.changes && tables.iter().any(follows_the_same) {
            return Err(Error::config(
                "an earlier [[table]] already loads these changes into this table",
            )
            .at(table.location));
        }
        tables.push(table);
    }

    // A default may serve only some of the tables, but one that serves none is a mistake.
    let modes: Vec<ModeName> = tables.iter().map(|table| table.job.mode).collect();
    let warnings = keys_without_effect(file, &sections.defaults, &modes);
    for table in &mut tables {
        table.warnings.extend_from_slice(&warnings);
    }
    Ok(tables)
}

impl JobTable {
    fn read(file: &JobFile, section: &Section) -> Result<Self> {
        let location = file.location_of_section(section);
        let located = |error: Error| error.at(location.clone());
        let mut defaults = file.sections.defaults.clone();
        // A table's own scope takes the place of the default one, as a whole.
        if section.keys().any(names_a_scope) {
            defaults.retain(|key, _| !names_a_scope(key));
        }
        let sections = [&defaults, section];
        let job: JobTableOptions = file.read(&sections)?;
        let input = file.read(&sections)?;
        let write = file.read(&sections)?;
        let mode: ModeOptions = file.read(&sections)?;
        let mut scope: ScopeOptions = file.read(&sections)?;

        // A table's own parameters add to the default ones.
        let mut params = file.read::<ScopeOptions>(&[&defaults])?.params;
        params.append(&mut scope.params);
        scope.params = params;
        let query = file.read::<QueryOptions>(&sections)?.resolve(&scope);

        let name = match &job.name {
            Some(_)
                if query.is_some()
                    && (!job.inputs.is_empty() || job.new_files_only || job.changes) =>
            {
                return Err(located(Error::config("a [[table]] with a query takes no files")));
            }
            Some(name) if query.is_some() || !job.inputs.is_empty() => {
                name.parse().map_err(located)?
            }
            _ => return Err(located(Error::config("a [[table]] needs a name and an input"))),
        };
        check_mode_is_meant(section, &file.read(&[section])?, job.mode).map_err(located)?;
        check_new_files_only(&job, &mode, &scope).map_err(located)?;
        check_changes(&job, &mode, &write).map_err(located)?;
        // An empty list of values and a lone `on` both leave the scope to a backfill.
        scope.values.take_if(|values| values.is_empty());
        let on = scope.on.clone();
        if !scope.has_kind() {
            scope.on = None;
        }
        Ok(Self {
            name,
            input,
            query,
            replaces_all: scope.all,
            write,
            mode,
            scope: scope.resolve(Spelling::Key).map_err(located)?,
            on,
            is_backfill: false,
            backfill_warning: None,
            base: file.base.clone(),
            warnings: keys_without_effect(file, section, &[job.mode]),
            job,
            location,
        })
    }

    /// Gives `scope` to a replace, unless it replaces all rows. The conditions of both scopes hold, and a
    /// scope of nothing else only narrows the table's own.
    pub fn backfill(&mut self, scope: &Scope) {
        let lands_once = self.job.new_files_only || self.job.changes || self.mode.load_id.is_some();
        if self.job.mode == ModeName::Append && !lands_once {
            let name = &self.name;
            self.backfill_warning = Some(format!(
                "the backfill appends all of the input of {name} again, whatever the scope; --only names the tables to load"
            ));
        }
        if self.job.mode != ModeName::Replace || self.replaces_all {
            return;
        }
        let given = scope.or_on(self.on.as_deref());
        self.scope = Some(match self.scope.take() {
            Some(own) if given.has_sql() && given.is_only_conditions() => own.within(&given),
            Some(own) => given.within(&own),
            None => given,
        });
        self.is_backfill = true;
    }

    /// Gives `params` to the table's query and condition, in place of its own values.
    pub fn bind(&mut self, params: &BTreeMap<String, String>) {
        self.query = self.query.take().map(|query| query.with_params(params));
        self.scope = self.scope.take().map(|scope| scope.with_params(params));
    }

    pub fn subscriber(&self) -> Result<Subscriber> {
        let job = &self.job;
        let mode = match job.mode {
            // The write refuses a missing key, so that a table which is skipped fails no job.
            ModeName::Upsert => Ok(self.mode.upsert()),
            name => self.mode.resolve(name, self.scope.clone(), Spelling::Key),
        };
        let mode = mode.map_err(|error| error.at(self.location.clone()))?;
        let output = Output::new(self.name.clone(), mode, self.write.clone());
        let action = match &self.query {
            Some(query) => SubscriberAction::Query(query.clone()),
            None if job.changes => SubscriberAction::Changes { optional: job.optional },
            None => SubscriberAction::Load {
                optional: job.optional,
                new_files_only: job.new_files_only,
            },
        };
        let mut subscriber = Subscriber::of(job.inputs.clone(), vec![output], action)
            .trigger_by(&job.trigger_by)
            .input_options(self.input.clone());
        subscriber.base.clone_from(&self.base);
        subscriber.is_backfill = self.is_backfill;
        subscriber.warnings.clone_from(&self.warnings);
        subscriber.warnings.extend(self.backfill_warning.clone());
        Ok(subscriber)
    }
}

/// Whether `key` gives a scope that takes the place of another. `on` only names the column of one, and
/// `where` narrows any.
fn names_a_scope(key: &JobKey) -> bool {
    let name = option_name(key);
    !["on", "where", "param", "params"].contains(&name.as_str())
        && ScopeOptions::OPTIONS.iter().any(|option| option.is_named(&name))
}

/// Refuses a table's own scope, key or load id if `mode` does not take it. Such a key shows that
/// another mode was meant, so going ahead would write the wrong rows.
fn check_mode_is_meant(section: &Section, given: &ModeOptions, mode: ModeName) -> Result<()> {
    for (what, is_given, meant) in [
        ("a scope", section.keys().any(names_a_scope), ModeName::Replace),
        ("where", section.keys().any(|key| option_name(key) == "where"), ModeName::Replace),
        ("key", !given.key.is_empty(), ModeName::Upsert),
        ("load_id", given.load_id.is_some(), ModeName::Append),
    ] {
        if is_given && mode != meant {
            return Err(Error::config(format!("{what} needs mode = \"{meant}\"")));
        }
    }
    Ok(())
}

fn check_new_files_only(
    job: &JobTableOptions,
    mode: &ModeOptions,
    scope: &ScopeOptions,
) -> Result<()> {
    let replaces_a_fixed_scope = job.mode == ModeName::Replace && !scope.present.is_given();
    if job.new_files_only && (mode.load_id.is_some() || replaces_a_fixed_scope) {
        return Err(Error::config(
            "new_files_only goes with an append without load_id, an upsert, \
             or a replace with present = true",
        ));
    }
    Ok(())
}

fn check_changes(job: &JobTableOptions, mode: &ModeOptions, write: &WriteOptions) -> Result<()> {
    if !job.changes {
        return Ok(());
    }
    if job.mode == ModeName::Replace || job.inputs.len() != 1 {
        return Err(Error::config("changes goes with an append or an upsert of one Delta table"));
    }
    let is_upsert = job.mode == ModeName::Upsert;
    for (key, is_given) in [
        ("new_files_only", job.new_files_only),
        ("load_id", !is_upsert && mode.load_id.is_some()),
        ("version_column", is_upsert && write.version_column.is_some()),
        ("delete_when", is_upsert && write.delete_when.is_some()),
        ("partial", is_upsert && write.partial),
    ] {
        if is_given {
            return Err(Error::config(format!(
                "{key} cannot go with changes, since the commits decide which rows land"
            )));
        }
    }
    Ok(())
}

/// A warning for each key of `section` that none of `modes` takes.
fn keys_without_effect(file: &JobFile, section: &Section, modes: &[ModeName]) -> Vec<String> {
    let is_taken = |option: &Declaration| modes.iter().any(|mode| option.modes.contains(mode));
    let mut warnings = Vec::new();
    for key in section.keys() {
        let name = option_name(key);
        if let Some(option) = options_of_a_write().find(|option| option.is_named(&name))
            && !is_taken(option)
        {
            let needed: Vec<String> =
                option.modes.iter().map(|mode| format!("\"{mode}\"")).collect();
            warnings.push(format!(
                "{}: `{name}` has no effect without mode = {}",
                file.location_of_key(key),
                needed.join(" or ")
            ));
        }
    }
    warnings
}
