//! `--pull`: having the server read the input's files into staging, a group at a time.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, StringViewArray};
use futures_util::{StreamExt, TryStreamExt, stream};

use super::planned::Planned;
use super::query;
use super::shard_plan::ShardPlan;
use super::via_bucket::explain_failed_read;
use crate::base::error::{Error, ErrorKind, Result};
use crate::convert::InputColumn;
use crate::input::{Input, PulledFile};
use crate::native::ColumnData;
use crate::options::Mode;
use crate::pipeline::Tally;
use crate::plan::{Reading, WITHOUT_PULL};
use crate::schema::types::{ColumnType, Nested};
use crate::server::http::Client;
use crate::server::replicas;
use crate::sql::objects::{ObjectColumn, ObjectRows, ObjectValues};
use crate::sql::query::QuerySql;
use crate::sql::remote::Remote;

/// What one statement reads at most, unless that is one file. It must end within the timeout, and its
/// keys must fit in one field of a request.
const MOST_BYTES: u64 = 4 << 30;
const MOST_FILES: usize = 500;
const MOST_KEY_BYTES: usize = 30_000;

/// A dry run reads all groups in one statement.
const MOST_GROUPS_IN_DRY_RUN: usize = 100;

/// How many objects are looked at again at once.
const AT_ONCE: usize = 16;

/// The files of an input, and how they are read into the staging tables.
pub(super) struct Pull<'a> {
    input: &'a Input,
    shard: &'a ShardPlan,
    cluster: Option<String>,
    /// Whether a row's place in the input matters, so that one file is read after another.
    is_in_order: bool,
    groups: Vec<Group<'a>>,
}

/// Files of one bucket and one schema, which one statement reads.
struct Group<'a> {
    files: Vec<&'a PulledFile>,
    rows_before: u64,
    number: usize,
}

impl<'a> Pull<'a> {
    pub async fn new(planned: &Planned, input: &'a Input, shard: &'a ShardPlan) -> Result<Self> {
        let is_upsert = matches!(shard.request.mode, Mode::Upsert { .. });
        let is_in_order =
            shard.plan.numbers_rows || (shard.plan.table.engine.collapses() && !is_upsert);
        let cluster =
            if is_in_order || input.pulled.len() == 1 { None } else { cluster(planned).await? };
        let mut groups = Vec::new();
        let mut rows_before = 0;
        for files in grouped(&input.pulled, if is_in_order { 1 } else { MOST_FILES }) {
            let group = Group { files, rows_before, number: groups.len() };
            rows_before += group.rows();
            groups.push(group);
        }
        Ok(Self { input, shard, cluster, is_in_order, groups })
    }

    /// Fills the staging tables. The tally has the rows that the footers declare.
    pub async fn stage(&self, planned: &Planned, client: &Client) -> Result<Tally> {
        for group in &self.groups {
            let staged = query::stage(client, self.shard, &self.sql(group).await?).await;
            // The server reads whatever is there, so a change is the cause of any other failure too.
            group.require_unchanged().await?;
            staged.map_err(|error| group.explain(error))?;
            planned.monitor.update(|progress| {
                progress.rows_read += group.rows();
                progress.rows_sent += group.rows();
            });
        }
        Ok(self.tally())
    }

    /// For a dry run: has the server check all values, and gives the SQL for each group.
    pub async fn check(&self, client: &Client) -> Result<(Vec<QuerySql<'a>>, Tally)> {
        if self.groups.len() > MOST_GROUPS_IN_DRY_RUN {
            let message = format!(
                "the load takes {} statements, and a dry run of --pull stands for at most {MOST_GROUPS_IN_DRY_RUN}",
                self.groups.len()
            );
            return Err(
                Error::config(message).with_hint("try the dry run with a part of the input")
            );
        }
        let mut results = Vec::new();
        for group in &self.groups {
            let result = self.sql(group).await?;
            let counted = query::count_checked(client, self.shard, &result).await;
            let rows = counted.map_err(|error| group.explain(error))?;
            if rows != group.rows() {
                group.require_unchanged().await?;
                return Err(Error::new(
                    ErrorKind::Server,
                    format!(
                        "the server has read {rows} rows from files that declare {}",
                        group.rows()
                    ),
                ));
            }
            results.push(result);
        }
        Ok((results, self.tally()))
    }

    fn tally(&self) -> Tally {
        let tally = Tally { sent: self.groups.iter().map(Group::rows).sum(), ..Tally::default() };
        for group in &self.groups {
            tally.places.add_file(&group.files[0].name, group.rows_before);
        }
        tally
    }

    /// The credentials are asked for anew each time, so that a long load can outlive them.
    async fn sql(&self, group: &Group<'_>) -> Result<QuerySql<'a>> {
        let ShardPlan { request, plan, .. } = self.shard;
        let PulledFile { object, schema, .. } = group.files[0];
        let keys: Vec<&str> = group.files.iter().map(|file| file.object.key()).collect();
        let mut columns = Vec::new();
        for mapping in &plan.mappings {
            columns.push(self.column(group, mapping.input, mapping.column.ty.plain())?);
        }
        if let Some(mark) = plan.feed.as_ref().and_then(|feed| feed.delete_mark)
            && !columns.iter().any(|column| column.input == mark)
        {
            let own_type = match &request.columns[mark] {
                InputColumn { cells: None, .. } => request.columns[mark].new_type(Nested::Native),
                _ => None,
            };
            let ty = own_type.unwrap_or(ColumnType::String).plain();
            columns.push(self.column(group, mark, ty.nullable().unwrap_or(ty))?);
        }
        let remote = object.bucket.remote(&pattern(&keys)).await?;
        let is_azure = matches!(remote, Remote::Azure { .. } | Remote::AzureCollection { .. });
        let can_share = !is_azure || request.release.shares_azure_reads();
        let rows = ObjectRows {
            number: group.number,
            remote: &remote,
            keys,
            cluster: if can_share { self.cluster.as_deref() } else { None },
            is_in_order: self.is_in_order,
            is_legacy: schema.is_legacy,
            rows_before: group.rows_before,
            columns,
        };
        Ok(QuerySql::new(rows.into_result(request), request, plan))
    }

    /// How the column at the position `input` is read for the type `to`.
    fn column(&self, group: &Group<'_>, input: usize, to: ColumnType) -> Result<ObjectColumn> {
        let request = &self.shard.request;
        let column = &request.columns[input];
        let reading =
            group.files[0].schema.reading(column, &to, &request.rules).map_err(|why| {
                Error::new(ErrorKind::Schema, format!("it cannot be pulled: {why}"))
                    .in_column(column.field.name())
                    .with_hint(WITHOUT_PULL)
            })?;
        let values = match reading {
            Reading::Stored(ty) => ObjectValues::Stored(ty),
            Reading::Absent => ObjectValues::Null,
            Reading::Constant => ObjectValues::ByFile(self.constants(group, input, &to)?),
        };
        Ok(ObjectColumn { input, to, values })
    }

    /// The value that each file has in an added column, converted as in any other load.
    fn constants(&self, group: &Group<'_>, input: usize, to: &ColumnType) -> Result<ColumnData> {
        let ShardPlan { request, plan, .. } = self.shard;
        let field = &request.columns[input].field;
        let texts: Vec<_> = group
            .files
            .iter()
            .map(|file| self.input.added_value(field.name(), &file.name))
            .collect();
        let cells: ArrayRef = Arc::new(StringViewArray::from(texts.clone()));
        let converter = match plan.mappings.iter().find(|mapping| mapping.input == input) {
            Some(mapping) => request.converter(input, &mapping.column),
            None => request.exact_converter(input),
        };
        converter.convert(field, &cells, to).map_err(|misfit| {
            let file = misfit.row().unwrap_or(0);
            let value = texts[file].map_or("null".to_owned(), |text| format!("{text:?}"));
            Error::data(misfit.explain(&value, field.data_type(), to))
                .in_file(&group.files[file].name)
                .in_column(field.name())
        })
    }
}

impl Group<'_> {
    fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    async fn require_unchanged(&self) -> Result<()> {
        let checks: Vec<_> =
            self.files.iter().map(|file| file.object.require_unchanged()).collect();
        stream::iter(checks).buffered(AT_ONCE).try_collect().await
    }

    /// `error` with the whole name of any file that it blames by its key.
    fn explain(&self, error: Error) -> Error {
        let PulledFile { object, name, .. } = self.files[0];
        let mut location = error.location().clone();
        location.file = location.file.map(|key| object.bucket.url(&key));
        explain_failed_read(
            error.at(location),
            &object.bucket,
            &format!("chload has read the footer of {name}"),
        )
    }
}

/// The cluster whose nodes can share the reading: that of the shards, or else that of the replicas.
async fn cluster(planned: &Planned) -> Result<Option<String>> {
    if let Some(distributed) = &planned.topology.distributed {
        return Ok(Some(distributed.cluster.name.clone()));
    }
    if !planned.shards[0].plan.table.engine.is_replicated() {
        return Ok(None);
    }
    Ok(replicas::own_shard(&planned.topology.shards[0].client).await?.map(|(cluster, _)| cluster))
}

/// `files` in groups of at most `most_files`. Groups of one keep the order of the files.
fn grouped(files: &[PulledFile], most_files: usize) -> Vec<Vec<&PulledFile>> {
    let mut groups: Vec<Vec<&PulledFile>> = Vec::new();
    let mut open: HashMap<_, usize> = HashMap::new();
    for file in files {
        // In a list of keys, the server would take these for a separator, an anchor, an escape or a range.
        let key = file.object.key();
        if key.contains([',', '$', '^', '\\']) || key.contains("..") {
            groups.push(vec![file]);
            continue;
        }
        let kind = (Arc::as_ptr(&file.object.bucket), Arc::as_ptr(&file.schema));
        let has_room = |group: &[&PulledFile]| {
            let all = || group.iter().chain([&file]);
            group.len() < most_files
                && all().map(|file| file.object.meta.size).sum::<u64>() <= MOST_BYTES
                && all().map(|file| file.name.len()).sum::<usize>() <= MOST_KEY_BYTES
        };
        match open.get(&kind) {
            Some(&position) if has_room(&groups[position]) => groups[position].push(file),
            _ => {
                open.insert(kind, groups.len());
                groups.push(vec![file]);
            }
        }
    }
    groups
}

/// The pattern that stands for exactly these `keys`. Some servers list the folder before its braces.
fn pattern(keys: &[&str]) -> String {
    let [first, _, ..] = keys else {
        return keys.concat();
    };
    let mut folders = first.rmatch_indices('/').map(|(slash, _)| &first[..=slash]);
    let folder =
        folders.find(|folder| keys.iter().all(|key| key.starts_with(folder))).unwrap_or_default();
    let names: Vec<&str> = keys.iter().map(|key| &key[folder.len()..]).collect();
    format!("{folder}{{{}}}", names.join(","))
}
