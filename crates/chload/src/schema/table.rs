//! A table as the server describes it.

use std::collections::BTreeMap;

use crate::base::error::{Error, Result, brief, nearest};
use crate::schema::keeper::KeeperPath;
use crate::schema::lex::{self, Token};
use crate::schema::name::{TableId, quote_all};
use crate::schema::types::{ColumnType, Note};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Table {
    pub id: TableId,
    pub engine: Engine,
    /// Set if the engine is replicated, and names its path.
    pub keeper: Option<KeeperPath>,
    pub columns: Vec<Column>,
    pub partition_key: String,
    pub sorting_key: String,
    /// Skip indexes, projections and constraints, each as it is declared.
    pub extras: Vec<String>,
    /// The columns that have a TTL of their own, each with the SQL for when its value is due.
    pub expiring_columns: BTreeMap<String, String>,
    /// The materialized views that inserts into this table feed.
    pub views: Vec<View>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Column {
    pub name: String,
    pub ty: ColumnType,
    pub computed: Option<Computed>,
    pub note: Option<Note>,
}

/// How the server fills a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Computed {
    pub kind: ComputedKind,
    pub expression: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ComputedKind {
    Default,
    Materialized,
    Alias,
    Ephemeral,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct View {
    pub id: TableId,
    /// The view's `SELECT`. It is empty if the user may not see it.
    pub query: String,
}

/// Something in a table's definition that depends on a column.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Key,
    Ttl,
    Index(String),
    Projection(String),
    Constraint(String),
    Column(String),
    View(TableId),
}

/// A table's engine with its arguments, keys, TTL and settings: all that follows `ENGINE =`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Engine {
    pub name: String,
    pub arguments: Vec<String>,
    /// From `PARTITION BY` to the end of `TTL`.
    pub clauses: String,
    /// Each as `name = value`.
    pub settings: Vec<String>,
}

/// What copies a table's rows to other replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Replication {
    None,
    /// Its engine does, under a Keeper path. A new table in its database exists on one server only.
    ByTable,
    /// Its database does, and also creates every new table on all replicas.
    ByDatabase,
}

impl Replication {
    /// Whether the staging table for a target with this `engine` is replicated. It is a plain table
    /// unless the database would put that on every replica, each with other rows.
    pub fn covers_staging(self, engine: &Engine) -> bool {
        self == Self::ByDatabase && (engine.is_replicated() || !engine.is_merge_tree())
    }
}

impl Engine {
    pub fn parse(text: &str) -> Self {
        let (head, settings) = lex::split_at_keyword(text, "SETTINGS").unwrap_or((text, ""));
        let lexemes = lex::lex(head).unwrap_or_default();
        let outer: Vec<_> = lexemes.iter().filter(|lexeme| lexeme.depth == 0).take(3).collect();
        let end = match outer[..] {
            [_, open, close] if open.token == Token::Symbol('(') => close.span.end,
            [name, ..] => name.span.end,
            [] => head.len(),
        };
        let (call, clauses) = head.split_at(end);
        let (name, arguments) = lex::split_call(call).unwrap_or((call.trim(), Vec::new()));
        let owned = |items: Vec<&str>| items.into_iter().map(str::to_owned).collect();
        Self {
            name: name.to_owned(),
            arguments: owned(arguments),
            clauses: clauses.trim().to_owned(),
            settings: owned(lex::split_list(settings)),
        }
    }

    pub fn is_merge_tree(&self) -> bool {
        self.name.ends_with("MergeTree")
    }

    /// Whether it is one of ClickHouse Cloud's engines, whose replicas share their storage.
    pub fn is_shared(&self) -> bool {
        self.name.starts_with("Shared")
    }

    /// Whether the rows live on several replicas.
    pub fn is_replicated(&self) -> bool {
        self.is_merge_tree() && self.variant() != self.name
    }

    /// The engine's name without `Replicated` or `Shared`.
    pub fn variant(&self) -> &str {
        let name = &self.name;
        let plain = name.strip_prefix("Replicated").or(name.strip_prefix("Shared"));
        plain.unwrap_or(name)
    }

    /// The arguments other than a Keeper path and replica name.
    pub fn variant_arguments(&self) -> &[String] {
        match &self.arguments[..] {
            [path, _, rest @ ..] if self.is_replicated() && lex::text_literal(path).is_some() => {
                rest
            }
            all => all,
        }
    }

    /// Where the table `id` with this engine and this `uuid` lives in Keeper.
    pub fn keeper_path(&self, id: &TableId, uuid: &str) -> Option<KeeperPath> {
        if self.is_replicated() { KeeperPath::of(&self.arguments, id, uuid) } else { None }
    }

    /// Whether the table has a `disk(…)` of its own, whose arguments the server does not show.
    pub fn has_own_disk(&self) -> bool {
        self.setting("disk").and_then(lex::split_call).is_some()
    }

    /// Whether the engine merges rows with the same sorting key, so that their order matters.
    pub fn collapses(&self) -> bool {
        self.is_merge_tree() && self.variant() != "MergeTree"
    }

    pub fn is_replacing(&self) -> bool {
        self.variant() == "ReplacingMergeTree"
    }

    /// The columns of a `ReplacingMergeTree(version, is_deleted)`, as far as it has them.
    pub fn version_columns(&self) -> Vec<String> {
        if !self.is_replacing() {
            return Vec::new();
        }
        self.variant_arguments().iter().flat_map(|argument| lex::identifiers(argument)).collect()
    }

    /// Whether an insert may end in another table that no view names, as with `Buffer`.
    pub fn may_forward(&self) -> bool {
        let keeps_rows = ["Null", "Memory", "Log", "TinyLog", "StripeLog", "MaterializedView"];
        !self.is_merge_tree() && !keeps_rows.contains(&self.name.as_str())
    }

    /// The value of the table's own setting `name`, as SQL.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let mut pairs = self.settings.iter().filter_map(|setting| setting.split_once('='));
        pairs.find(|(key, _)| key.trim() == name).map(|(_, value)| value.trim())
    }

    pub fn ttl(&self) -> Option<&str> {
        lex::split_at_keyword(&self.clauses, "TTL").map(|(_, ttl)| ttl)
    }

    /// The TTL's rules that remove rows, each as the time at which it is due and any condition.
    pub fn expiry_rules(&self) -> Vec<(&str, Option<&str>)> {
        let mut rules = Vec::new();
        for rule in lex::split_list(self.ttl().unwrap_or_default()) {
            let before = |keyword| lex::split_at_keyword(rule, keyword).map(|(due, _)| due);
            if let Some(due) = before("GROUP") {
                // The commas that follow are those of its own lists.
                rules.push((due, None));
                break;
            }
            if before("TO").or(before("RECOMPRESS")).is_none() {
                let (due, condition) = lex::split_at_keyword(rule, "WHERE").unzip();
                rules.push((before("DELETE").or(due).unwrap_or(rule), condition));
            }
        }
        rules
    }

    /// Whether merges or a TTL may leave the table with fewer rows than were inserted.
    pub fn shrinks(&self) -> bool {
        self.collapses() || self.ttl().is_some()
    }

    pub fn sql(&self) -> String {
        let mut sql = self.name.clone();
        if !self.arguments.is_empty() {
            sql += &format!("({})", self.arguments.join(", "));
        }
        if !self.clauses.is_empty() {
            sql += &format!(" {}", self.clauses);
        }
        if !self.settings.is_empty() {
            sql += &format!(" SETTINGS {}", self.settings.join(", "));
        }
        sql
    }
}

impl Column {
    pub fn kind(&self) -> Option<ComputedKind> {
        self.computed.as_ref().map(|computed| computed.kind)
    }

    /// Whether an insert may give it a value, and an expression stands in where none is given.
    pub fn has_default(&self) -> bool {
        matches!(self.kind(), Some(ComputedKind::Default | ComputedKind::Ephemeral))
    }

    /// Whether its expression gives another value each time.
    pub fn is_volatile(&self) -> bool {
        self.computed
            .as_ref()
            .is_some_and(|computed| super::user_sql::volatile_call(&computed.expression).is_some())
    }

    /// Whether parts hold the column's values.
    pub fn is_stored(&self) -> bool {
        !matches!(self.kind(), Some(ComputedKind::Alias | ComputedKind::Ephemeral))
    }

    /// Whether an insert may supply the column.
    pub fn is_insertable(&self) -> bool {
        !matches!(self.kind(), Some(ComputedKind::Alias | ComputedKind::Materialized))
    }
}

impl Table {
    pub fn has_projections(&self) -> bool {
        self.extras.iter().any(|extra| extra.starts_with("PROJECTION"))
    }

    /// A column whose name hides one of the virtual columns that tell where a row is stored.
    pub fn shadowing_column(&self) -> Option<&Column> {
        self.column("_partition_id").or(self.column("_part"))
    }

    /// Whether a query can tell the part and the partition of a row.
    pub fn shows_parts(&self) -> bool {
        self.engine.is_merge_tree() && self.shadowing_column().is_none()
    }

    /// Whether the table lets other clients use lightweight updates.
    pub fn takes_patches(&self) -> bool {
        let numbers_blocks = self.engine.setting("enable_block_number_column");
        numbers_blocks.is_some_and(|value| !matches!(value, "0" | "false"))
    }

    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    /// The column that `option` names.
    pub fn require(&self, name: &str, option: &str) -> Result<&Column> {
        self.column(name).ok_or_else(|| {
            let names = self.columns.iter().map(|column| column.name.as_str());
            unknown_column(name, option, &self.id.to_string(), names)
        })
    }

    /// The columns that the expression of `column` reads and that are not supplied, and those that they read.
    pub fn default_sources<'a>(
        &'a self,
        column: &'a Column,
        is_supplied: &dyn Fn(&str) -> bool,
    ) -> Vec<&'a Column> {
        let mut sources: Vec<&Column> = Vec::new();
        let mut pending: Vec<_> = column.computed.iter().collect();
        while let Some(computed) = pending.pop() {
            for source in self.columns_in(&computed.expression) {
                if !is_supplied(&source.name)
                    && !sources.iter().any(|known| known.name == source.name)
                {
                    sources.push(source);
                    pending.extend(&source.computed);
                }
            }
        }
        sources
    }

    /// The table's columns that `expression` names, each once.
    pub fn columns_in(&self, expression: &str) -> Vec<&Column> {
        let names = lex::identifiers(expression);
        let named = |column: &&Column| names.contains(&column.name);
        self.columns.iter().filter(named).collect()
    }

    /// Everything that depends on each column, as pairs of a column's name and a use.
    pub fn uses(&self) -> Vec<(String, Use)> {
        let mut uses = Vec::new();
        let mut add = |expression: &str, usage: Use| {
            let names = lex::identifiers(expression).into_iter();
            uses.extend(names.map(|name| (name, usage.clone())));
        };
        add(&self.partition_key, Use::Key);
        add(&self.sorting_key, Use::Key);
        add(&self.engine.variant_arguments().join(", "), Use::Key);
        add(self.engine.ttl().unwrap_or_default(), Use::Ttl);
        for column in &self.columns {
            if let Some(computed) = &column.computed {
                add(&computed.expression, Use::Column(column.name.clone()));
            }
        }
        // A query that takes every column, or that cannot be seen, depends on all of them.
        let all = || quote_all(self.columns.iter().map(|column| &column.name));
        let expand_star = |query: &str| {
            if query.is_empty() || selects_all(query) { all() } else { query.to_owned() }
        };
        for extra in &self.extras {
            if let [kind, name, ..] = &lex::lex(extra).unwrap_or_default()[..] {
                let body = expand_star(&extra[name.span.end..]);
                let name = name.token.identifier().unwrap_or_default().to_owned();
                match kind.token.identifier() {
                    Some("INDEX") => add(&body, Use::Index(name)),
                    Some("PROJECTION") => add(&body, Use::Projection(name)),
                    _ => add(&body, Use::Constraint(name)),
                }
            }
        }
        for view in &self.views {
            add(&expand_star(&view.query), Use::View(view.id.clone()));
        }
        uses
    }
}

/// Whether `query` has a `*` that stands for columns, unlike that of `count(*)` or `a * b`.
fn selects_all(query: &str) -> bool {
    lex::lex(query).unwrap_or_default().windows(2).any(|pair| {
        let before = &pair[0].token;
        pair[1].token == Token::Symbol('*')
            && (matches!(before, Token::Symbol(',' | '.'))
                || before.is_word("SELECT")
                || before.is_word("DISTINCT"))
    })
}

/// The skip indexes, projections and constraints in a `CREATE TABLE` statement.
pub(crate) fn extras_of(create_query: &str) -> Vec<String> {
    let is_extra = |item: &&str| {
        let kinds = ["INDEX ", "PROJECTION ", "CONSTRAINT "];
        kinds.iter().any(|kind| item.starts_with(kind))
    };
    declarations(create_query).into_iter().filter(is_extra).map(str::to_owned).collect()
}

/// The columns that a `CREATE TABLE` statement gives a TTL.
pub(crate) fn expiring_columns_of(create_query: &str) -> BTreeMap<String, String> {
    let mut columns = BTreeMap::new();
    for declaration in declarations(create_query) {
        if declaration.starts_with('`')
            && let Some((name, _)) = lex::unquote(declaration)
            && let Some((_, rest)) = lex::split_at_keyword(declaration, "TTL")
        {
            let due = lex::split_at_keyword(rest, "SETTINGS").map_or(rest, |(due, _)| due);
            columns.insert(name, due.to_owned());
        }
    }
    columns
}

/// The items between the outer brackets of a `CREATE TABLE` statement.
fn declarations(create_query: &str) -> Vec<&str> {
    let lexemes = lex::lex(create_query).unwrap_or_default();
    let bracket =
        |c| lexemes.iter().find(|lexeme| lexeme.depth == 0 && lexeme.token == Token::Symbol(c));
    let Some(open) = bracket('(') else {
        return Vec::new();
    };
    let Some(close) = bracket(')') else {
        return Vec::new();
    };
    lex::split_list(create_query.get(open.span.end..close.span.start).unwrap_or_default())
}

/// The error for an `option` that names a column which `owner` lacks.
pub(crate) fn unknown_column<'a>(
    name: &str,
    option: &str,
    owner: &str,
    known: impl Iterator<Item = &'a str> + Clone,
) -> Error {
    let hint = match nearest(name, known.clone()) {
        Some(near) => format!("did you mean `{near}`?"),
        None => format!("its columns are {}", brief(known)),
    };
    Error::config(format!("{option} names `{name}`, which is not a column of {owner}"))
        .with_hint(hint)
}

impl std::fmt::Display for Use {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Key => f.write_str("the table's key"),
            Self::Ttl => f.write_str("the table's TTL"),
            Self::Index(name) => write!(f, "the index `{name}`"),
            Self::Projection(name) => write!(f, "the projection `{name}`"),
            Self::Constraint(name) => write!(f, "the constraint `{name}`"),
            Self::Column(name) => write!(f, "the column `{name}`"),
            Self::View(id) => write!(f, "the materialized view {id}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_engine_clause_splits_and_prints_back() {
        let text = "ReplicatedReplacingMergeTree('/ch/{shard}/t', '{replica}', ver) \
            PARTITION BY toYYYYMM(d) ORDER BY (id, d) TTL d + toIntervalDay(1) SETTINGS a = 1, b = 'x,y'";
        let engine = Engine::parse(text);
        assert_eq!(engine.variant(), "ReplacingMergeTree");
        assert_eq!(engine.variant_arguments(), ["ver"]);
        assert_eq!(engine.ttl(), Some("d + toIntervalDay(1)"));
        assert_eq!(engine.settings, ["a = 1", "b = 'x,y'"]);
        assert_eq!(engine.sql(), text);
        assert_eq!(Engine::parse("MergeTree ORDER BY (a)").clauses, "ORDER BY (a)");
    }

    #[test]
    fn only_a_star_for_columns_selects_all() {
        assert!(selects_all("SELECT a, t.* FROM t"));
        assert!(!selects_all("SELECT count(*), a * b FROM t"));
    }
}
