//! Judging a feed of changes against its target.
//!
//! Each key of the input gets a *verdict*: a row that says which of its changes wins, and what that does
//! to the target. The key's columns are `_chload_key0` and on, so that no name of the user's is in the
//! way.

use super::condition::{Condition, ORDINAL};
use super::partitions::stored;
use super::rows::{LAST_BLOCK, not_yet_copied};
use super::statement::Statement;
use crate::plan::{Feed, TablePlan};
use crate::schema::name::{TableId, quote, quote_all};
use crate::schema::table::Column;
use crate::schema::types::ColumnType;

/// The column of a feed's staging table that has each row's line or number in its file.
pub(crate) const POSITION: &str = "_chload_position";

/// The column of a feed's staging table that says whether a row deletes its key.
pub(crate) const DELETES: &str = "_chload_deletes";

/// What a verdict says, besides the key, the winner's [`ORDINAL`] and its version.
const FLAGS: [&str; 5] = [
    // The winner deletes the key.
    "deletes",
    // The target has a row of the key that is not marked as deleted.
    "is_held",
    // The target has a higher version, or the very same row.
    "is_stale",
    // The winner follows a delete, so there are no values to keep.
    "is_reborn",
    // The winner was sent to this shard.
    "is_local",
];

/// The queries about one feed and one target.
#[derive(Clone, Copy)]
pub(crate) struct FeedSql<'a> {
    pub plan: &'a TablePlan,
    pub feed: &'a Feed,
}

/// Rows that a feed writes.
pub(crate) struct WrittenRows {
    /// A subquery.
    pub sql: String,
    pub columns: Vec<String>,
}

impl<'a> FeedSql<'a> {
    pub fn of(plan: &'a TablePlan) -> Option<Self> {
        Some(Self { plan, feed: plan.feed.as_ref()? })
    }

    fn key_aliases(self) -> Vec<String> {
        (0..self.feed.key.len()).map(|index| format!("_chload_key{index}")).collect()
    }

    fn new_key(self) -> Vec<String> {
        self.feed.key.iter().map(|name| quote(name)).collect()
    }

    /// The column `name` in the target, before the write alters that.
    fn old(self, name: &str) -> String {
        self.plan.in_old_columns(&quote(name))
    }

    fn old_key(self) -> Vec<String> {
        self.feed.key.iter().map(|name| self.old(name)).collect()
    }

    fn new_version(self) -> String {
        self.feed
            .version
            .as_ref()
            .map_or("0".to_owned(), |name| format!("assumeNotNull({})", quote(name)))
    }

    /// The ordinal and the position of the first of the input's `rows` whose version is not a number.
    pub fn nan_version(self, rows: &str) -> Option<Statement> {
        if !self.has_float_version() {
            return None;
        }
        let version = self.new_version();
        Some(stored(format!(
            "SELECT {ORDINAL}, {POSITION} FROM {rows} WHERE isNaN({version}) ORDER BY {ORDINAL} LIMIT 1"
        )))
    }

    fn has_float_version(self) -> bool {
        let column = self.feed.version.as_ref().and_then(|name| self.plan.table.column(name));
        column.is_some_and(|column| {
            matches!(column.ty.base(), ColumnType::Float32 | ColumnType::Float64)
        })
    }

    /// A hash of the exact values that the input supplies for a row, and of whether it `deletes`.
    fn row_hash(self, deletes: &str) -> String {
        let mut values = vec![format!("toUInt8({deletes})")];
        for mapping in &self.plan.mappings {
            let name = quote(&mapping.column.name);
            // Only as text does a document have its paths in a set order.
            let is_json = mapping.column.ty.any(&|ty| matches!(ty, ColumnType::Json(_)));
            values.push(if is_json { format!("toString({name})") } else { name });
        }
        format!("hex(sipHash128(formatRowNoNewline('RowBinary', {})))", values.join(", "))
    }

    /// Two of the input's `rows` that differ though they have one key and version, each as its ordinal and
    /// its position, and that key and version as text.
    pub fn conflict(self, rows: &str) -> Statement {
        let key = quote_all(&self.feed.key);
        let version = self.new_version();
        let hash = self.row_hash(DELETES);
        stored(format!(
            "SELECT arraySort([argMin(_chload_place, _chload_hash), argMax(_chload_place, _chload_hash)]) AS _chload_places, \
             toString(({key})), toString({version}) \
             FROM (SELECT *, [{ORDINAL}, {POSITION}] AS _chload_place, {hash} AS _chload_hash FROM {rows}) \
             GROUP BY {key}, {version} HAVING min(_chload_hash) != max(_chload_hash) ORDER BY _chload_places LIMIT 1"
        ))
    }

    /// The names and types of a table of verdicts.
    pub fn verdict_columns(self) -> Vec<(String, String)> {
        let type_of = |name: &String| {
            let column = self.plan.table.column(name);
            column.map_or("UInt8".to_owned(), |column| column.ty.base().to_string())
        };
        let mut columns: Vec<_> =
            self.key_aliases().into_iter().zip(self.feed.key.iter().map(type_of)).collect();
        let version_type = self.feed.version.as_ref().map_or("UInt8".to_owned(), type_of);
        columns.push(("winner".to_owned(), "UInt64".to_owned()));
        columns.push(("version".to_owned(), version_type));
        columns.extend(FLAGS.map(|flag| (flag.to_owned(), "UInt8".to_owned())));
        columns
    }

    /// The query for the verdicts. `rows` are the changes on this shard, and `all_keys`, on a cluster,
    /// has the keys, versions and ordinals of all.
    pub fn judge(self, rows: &str, all_keys: Option<&str>) -> String {
        let aliases = self.key_aliases();
        let version = self.new_version();
        let change = |from: &str, hash: &str, is_local: u8| {
            format!(
                "SELECT {}, {version} AS _chload_version, 1 AS _chload_has_version, {ORDINAL} AS _chload_ordinal, \
                 {DELETES} AS _chload_is_delete, {hash} AS _chload_hash, {is_local} AS _chload_is_local, 1 AS _chload_is_new FROM {from}",
                aliased(&self.new_key(), &aliases)
            )
        };
        let mut sources = vec![change(rows, &self.hash_if_compared(DELETES), 1)];
        sources.extend(all_keys.map(|keys| change(keys, "''", 0)));
        sources.extend(self.old_rows(all_keys.unwrap_or(rows)));

        let key = aliases.join(", ");
        let of_winner = |column: &str| {
            format!(
                "argMaxIf({column}, (_chload_version, _chload_ordinal, _chload_is_local), _chload_is_new)"
            )
        };
        let summary = [
            format!("{} AS winner", of_winner("_chload_ordinal")),
            format!("{} AS version", of_winner("_chload_version")),
            format!("{} AS deletes", of_winner("_chload_is_delete")),
            format!("{} AS is_local", of_winner("_chload_is_local")),
            format!("{} AS hash", of_winner("_chload_hash")),
            "countIf(_chload_is_new AND _chload_is_delete) > 0 AS has_delete".to_owned(),
            "maxIf(_chload_version, _chload_is_new AND _chload_is_delete) AS delete_version".to_owned(),
            "countIf(NOT _chload_is_new) AS old_rows".to_owned(),
            "countIf(NOT _chload_is_new AND _chload_has_version) > 0 AS has_old_version".to_owned(),
            "maxIf(_chload_version, NOT _chload_is_new AND _chload_has_version) AS old_version".to_owned(),
            "argMaxIf(_chload_is_delete, (_chload_version, _chload_ordinal), NOT _chload_is_new) AS is_tombstone".to_owned(),
            "anyIf(_chload_hash, NOT _chload_is_new) AS old_hash".to_owned(),
        ];
        format!(
            "SELECT {key}, winner, version, deletes, old_rows > 0 AND NOT is_tombstone AS is_held, \
             has_old_version AND (old_version > version OR (old_rows = 1 AND hash != '' AND hash = old_hash)) AS is_stale, \
             has_delete AND NOT (has_old_version AND old_version > delete_version) AS is_reborn, is_local \
             FROM (SELECT {key}, {} FROM ({}) GROUP BY {key})",
            summary.join(", "),
            sources.join(" UNION ALL ")
        )
    }

    /// Rows are compared with the target's only if they have versions, and if equal values of the supplied
    /// columns mean that writing them would change nothing.
    fn hash_if_compared(self, deletes: &str) -> String {
        let TablePlan { mappings, changes, table, .. } = self.plan;
        let is_reset = |column: &Column| {
            column.is_stored()
                && column.is_insertable()
                && self.plan.mapping(&column.name).is_none()
        };
        let is_comparable = changes.is_empty()
            && mappings.iter().all(|mapping| mapping.column.is_stored())
            && (self.feed.is_partial || !table.columns.iter().any(is_reset));
        if self.feed.version.is_some() && is_comparable {
            self.row_hash(deletes)
        } else {
            "''".to_owned()
        }
    }

    /// The target, if it exists. Unless the feed goes by the engine's version, the engine says which rows are
    /// superseded.
    fn old_table(self) -> Option<String> {
        let table = self.plan.before.as_ref()?;
        let shares_version = self.feed.version.is_some()
            && self.feed.version.as_ref() == table.engine.version_columns().first();
        let is_left_to_engine = table.engine.is_replacing() && !shares_version;
        let modifier = if is_left_to_engine { " FINAL" } else { "" };
        Some(format!("{}{modifier}", table.id.sql()))
    }

    /// The target's rows whose key is in `keys`, in the form in which [`Self::judge`] takes changes.
    fn old_rows(self, keys: &str) -> Option<String> {
        let target = self.old_table()?;
        let key = self.old_key().join(", ");
        let version = match &self.feed.version {
            // Neither a null nor a NaN equals itself.
            Some(name) => format!("assumeNotNull({0}), ifNull({0} = {0}, 0)", self.old(name)),
            None => "0, 0".to_owned(),
        };
        let is_tombstone = self.feed.tombstone.as_ref().map_or("0".to_owned(), |name| quote(name));
        Some(format!(
            "SELECT {key}, {version}, toUInt64({LAST_BLOCK}), toUInt8({is_tombstone}), {}, 0, 0 \
             FROM {target} WHERE ({key}) IN (SELECT {} FROM {keys})",
            self.hash_if_compared("0"),
            quote_all(&self.feed.key)
        ))
    }

    /// Fills the table `verdicts` with what [`Self::judge`] gives.
    pub fn record_verdicts(self, verdicts: &TableId, judging: &str) -> Statement {
        stored(format!(
            "INSERT INTO {} SELECT * FROM ({judging}) WHERE {}",
            verdicts.sql(),
            not_yet_copied(verdicts)
        ))
    }

    /// When a winner keeps values of the row that it replaces.
    fn keeps_values(self) -> &'static str {
        if self.keeps_columns() { "is_held AND NOT is_reborn" } else { "0" }
    }

    fn keeps_columns(self) -> bool {
        self.feed.is_partial && !self.plan.kept_columns().is_empty()
    }

    /// How many of the `verdicts` write a row here, write one that keeps values, update a key, delete
    /// one, and would need a row of this shard on another.
    pub fn totals(self, verdicts: &str) -> Statement {
        let keeps = self.keeps_values();
        Statement::new(format!(
            "SELECT countIf(writes AND is_local), countIf(writes AND is_local AND {keeps}), countIf(writes AND is_held), \
             countIf(deletes AND is_held AND NOT is_stale), countIf(NOT deletes AND NOT is_local AND (is_stale OR {keeps})) \
             FROM (SELECT *, NOT deletes AND NOT is_stale AS writes FROM {verdicts})"
        ))
    }

    /// A subquery of the keys whose rows the target loses, under their columns' names.
    pub fn replaced_keys(self, verdicts: &str) -> String {
        let key = aliased(&self.key_aliases(), &self.new_key());
        format!("(SELECT {key} FROM ({}))", self.applied(verdicts))
    }

    /// The keys of the changes that take effect, and their versions as `_chload_version`.
    pub fn applied(self, verdicts: &str) -> String {
        let key = self.key_aliases().join(", ");
        format!("SELECT {key}, version AS _chload_version FROM {verdicts} WHERE NOT is_stale")
    }

    fn winners(self, rows: &str, verdicts: &str, filter: &str) -> String {
        format!(
            "(SELECT * FROM {rows} WHERE {ORDINAL} IN (SELECT winner FROM {verdicts} WHERE NOT deletes AND NOT is_stale AND {filter}))"
        )
    }

    /// Those of the input's `rows` that are written as they are.
    pub fn whole_rows(self, rows: &str, verdicts: &str) -> WrittenRows {
        let filter = format!("NOT ({})", self.keeps_values());
        let columns = self.plan.mappings.iter().map(|mapping| mapping.column.name.clone());
        WrittenRows { sql: self.winners(rows, verdicts, &filter), columns: columns.collect() }
    }

    /// Those that are completed with values of the newest row of their key in the target.
    pub fn completed_rows(self, rows: &str, verdicts: &str) -> Option<WrittenRows> {
        if !self.keeps_columns() {
            return None;
        }
        let target = self.old_table()?;
        let (new_names, old_names): (Vec<String>, Vec<String>) =
            self.plan.kept_columns().into_iter().unzip();
        let quoted = |names: &[String]| names.iter().map(|name| quote(name)).collect::<Vec<_>>();
        let kept: Vec<String> =
            (0..new_names.len()).map(|index| format!("_chload_kept{index}")).collect();
        let aliases = self.key_aliases();
        let old_key = self.old_key();
        let by_version = self.feed.version.iter().map(|name| format!("{} DESC, ", self.old(name)));
        let newest = format!(
            "SELECT {}, {} FROM {target} WHERE ({}) IN (SELECT {} FROM {rows}) \
             ORDER BY {}{LAST_BLOCK} DESC, _part_offset DESC LIMIT 1 BY {}",
            aliased(&old_key, &aliases),
            aliased(&quoted(&old_names), &kept),
            old_key.join(", "),
            quote_all(&self.feed.key),
            by_version.collect::<String>(),
            aliases.join(", ")
        );

        let mut columns = self.whole_rows(rows, verdicts).columns;
        let sql = format!(
            "(SELECT {}, {} FROM {} AS _chload_new ALL INNER JOIN ({newest}) AS _chload_old ON {})",
            quote_all(&columns),
            aliased(&kept, &quoted(&new_names)),
            self.winners(rows, verdicts, self.keeps_values()),
            paired(&self.new_key(), &aliases)
        );
        columns.extend(new_names);
        Some(WrittenRows { sql, columns })
    }

    /// For a write in place: the query of [`super::in_place::marks`] that leaves out the rows which have
    /// come with a higher version since the `verdicts`. The target has its new definition by then.
    pub fn outdated_marks(self, verdicts: &str, version: &str) -> Statement {
        let key = self.new_key();
        let old_key: Vec<String> =
            (0..key.len()).map(|index| format!("_chload_old{index}")).collect();
        let mark = super::in_place::mark(&self.marked_columns());
        let in_scope = Condition::among(&key, &key, &self.replaced_keys(verdicts));
        stored(format!(
            "SELECT DISTINCT _chload_id, _chload_mark FROM \
             (SELECT _partition_id AS _chload_id, {mark} AS _chload_mark, {}, {} AS _chload_old_version FROM {} WHERE {}) AS _chload_old \
             ALL INNER JOIN ({}) AS _chload_new ON {} WHERE NOT ifNull(_chload_old_version > _chload_version, 0)",
            aliased(&key, &old_key),
            quote(version),
            self.plan.table.id.sql(),
            in_scope.bare,
            self.applied(verdicts),
            paired(&old_key, &self.key_aliases())
        ))
    }

    /// The columns by which a write in place names the rows that it deletes, as SQL.
    pub fn marked_columns(self) -> Vec<String> {
        self.feed.key.iter().chain(&self.feed.version).map(|name| quote(name)).collect()
    }
}

/// `a AS x, b AS y`
fn aliased(expressions: &[String], aliases: &[String]) -> String {
    let items = expressions.iter().zip(aliases).map(|(sql, alias)| format!("{sql} AS {alias}"));
    items.collect::<Vec<_>>().join(", ")
}

/// `a = x AND b = y`
fn paired(left: &[String], right: &[String]) -> String {
    let items = left.iter().zip(right).map(|(left, right)| format!("{left} = {right}"));
    items.collect::<Vec<_>>().join(" AND ")
}
