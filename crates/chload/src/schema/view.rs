//! A materialized view, and what its query reads and gives. The query is as the server prints it.

use std::ops::Range;

use super::lex::{self, Lexeme, Token};
use super::name::{TableId, quote};

#[derive(Clone, Debug)]
pub(crate) struct MaterializedView {
    pub id: TableId,
    pub query: String,
    /// The table that has its rows.
    pub target: TableId,
    pub has_inner_table: bool,
    /// Whether it runs on a schedule, and not at each insert.
    pub is_refreshable: bool,
}

/// A table after `FROM` or `JOIN`.
#[derive(Clone, Debug)]
pub(crate) struct TableUse {
    pub id: TableId,
    /// The name by which the query knows it.
    pub alias: String,
    /// Its name with any alias, and after `FROM` any `FINAL`, which a view ignores.
    pub span: Range<usize>,
    pub is_joined: bool,
    /// Whether it is in a subquery.
    pub is_nested: bool,
}

/// The table after `TO` in the `definition` of a materialized view.
pub(crate) fn named_target(definition: &str) -> Option<TableId> {
    let head = head(definition);
    let to = head.iter().skip(6).position(|lexeme| lexeme.token.is_word("TO"))?;
    qualified(&head[6 + to + 1..])
}

/// The part of a definition before its columns.
fn head(definition: &str) -> Vec<Lexeme> {
    let lexemes = lex::lex(definition).unwrap_or_default().into_iter();
    lexemes.take_while(|lexeme| lexeme.token != Token::Symbol('(')).collect()
}

/// The `database.table` that `lexemes` begin with.
fn qualified(lexemes: &[Lexeme]) -> Option<TableId> {
    match lexemes {
        [database, dot, table, ..] if dot.token == Token::Symbol('.') => {
            Some(TableId::new(database.token.identifier()?, table.token.identifier()?))
        }
        _ => None,
    }
}

impl MaterializedView {
    pub fn new(id: TableId, uuid: &str, definition: &str, query: String) -> Self {
        let has_uuid = uuid.contains(|digit| !matches!(digit, '0' | '-'));
        let inner =
            if has_uuid { format!(".inner_id.{uuid}") } else { format!(".inner.{}", id.table) };
        let named = named_target(definition);
        let mut view = Self {
            has_inner_table: named.is_none(),
            target: named.unwrap_or_else(|| id.sibling(&inner)),
            // CREATE MATERIALIZED VIEW database . view REFRESH
            is_refreshable: head(definition)
                .get(6)
                .is_some_and(|word| word.token.is_word("REFRESH")),
            id,
            query,
        };
        view.shorten_columns();
        view
    }

    /// Writes `database.table.column` with the table's alias, which stays valid when a subquery takes the
    /// table's place.
    fn shorten_columns(&mut self) {
        let tables = self.tables();
        for window in self.lexemes().windows(4).rev() {
            if window[3].token == Token::Symbol('.')
                && let Some(id) = qualified(window)
                && let Some(table) = tables.iter().find(|table| table.id == id)
            {
                let span = window[0].span.start..window[2].span.end;
                self.query.replace_range(span, &quote(&table.alias));
            }
        }
    }

    fn lexemes(&self) -> Vec<Lexeme> {
        lex::lex(&self.query).unwrap_or_default()
    }

    /// The tables that the query reads, in order.
    pub fn tables(&self) -> Vec<TableUse> {
        let lexemes = self.lexemes();
        let is_word =
            |index: usize, word| lexemes.get(index).is_some_and(|l| l.token.is_word(word));
        let mut tables = Vec::new();
        for (index, keyword) in lexemes.iter().enumerate() {
            let is_joined =
                keyword.token.is_word("JOIN") && !is_word(index.wrapping_sub(1), "ARRAY");
            let named = qualified(&lexemes[index + 1..]);
            let Some(id) = named.filter(|_| is_joined || keyword.token.is_word("FROM")) else {
                continue;
            };
            let mut last = index + 3;
            if is_word(last + 1, "AS") && last + 2 < lexemes.len() {
                last += 2;
            }
            let alias = lexemes[last].token.identifier().unwrap_or_default().to_owned();
            if !is_joined && is_word(last + 1, "FINAL") {
                last += 1;
            }
            let span = lexemes[index + 1].span.start..lexemes[last].span.end;
            tables.push(TableUse { id, alias, span, is_joined, is_nested: keyword.depth > 0 });
        }
        tables
    }

    /// The table whose inserts it follows.
    pub fn source(&self) -> Option<TableUse> {
        let mut tables = self.tables();
        tables.retain(|table| !table.is_joined);
        tables.into_iter().min_by_key(|table| table.is_nested)
    }

    /// A clause by which a row of the result may depend on source rows of other groups.
    pub fn clause_across_groups(&self) -> Option<&'static str> {
        const CLAUSES: [&str; 12] = [
            "UNION",
            "INTERSECT",
            "LIMIT",
            "OFFSET",
            "ROLLUP",
            "CUBE",
            "TOTALS",
            "GROUPING",
            "FILL",
            "RIGHT",
            "FULL",
            "PASTE",
        ];
        let lexemes = self.lexemes();
        if lexemes.iter().any(|lexeme| lexeme.token.is_word("OVER")) {
            return Some("OVER");
        }
        let is_outer = |clause: &&str| {
            lexemes.iter().any(|lexeme| lexeme.depth == 0 && lexeme.token.is_word(clause))
        };
        CLAUSES.into_iter().find(is_outer)
    }

    /// The expression that gives the result's column `name`, if it names only columns of the source. It is
    /// without the source's alias.
    pub fn expression_of(&self, name: &str) -> Option<String> {
        let (with, rest) = lex::split_at_keyword(&self.query, "SELECT")?;
        let (list, _) =
            lex::split_at_keyword(rest.strip_prefix("DISTINCT ").unwrap_or(rest), "FROM")?;
        let alias = self.source()?.alias;
        let is_name =
            |sql: &str| lex::single(sql).is_some_and(|token| token.identifier() == Some(name));
        let mut aliases = self.aliases();
        let mut found = None;
        for item in lex::split_list(list) {
            match lex::split_at_keyword(item, "AS") {
                Some((expression, own)) if is_name(own) => {
                    // Inside its own expression, an alias does not hide the column.
                    aliases.remove(aliases.iter().position(|alias| alias == name)?);
                    found = Some(unqualified(expression, &alias));
                    break;
                }
                None if item == "*" && aliases.iter().any(|alias| alias == name) => {}
                None if item == "*" || is_name(&unqualified(item, &alias)) => {
                    found = Some(quote(name));
                }
                _ => {}
            }
        }
        let mut expression = found?;
        if let Some((used, expanded)) = expand(&expression, with) {
            aliases.remove(aliases.iter().position(|alias| *alias == used)?);
            expression = unqualified(&expanded, &alias);
        }
        let is_foreign = |name: &String| aliases.contains(name) || name.contains('.');
        if lex::identifiers(&expression).iter().any(is_foreign) { None } else { Some(expression) }
    }

    /// Every name that follows an `AS`.
    fn aliases(&self) -> Vec<String> {
        let lexemes = self.lexemes();
        let named = lexemes.windows(2).filter(|pair| pair[0].token.is_word("AS"));
        named.filter_map(|pair| Some(pair[1].token.identifier()?.to_owned())).collect()
    }
}

/// The first alias of the clause `with` that `expression` uses, and `expression` with that written out.
fn expand(expression: &str, with: &str) -> Option<(String, String)> {
    let lexemes = lex::lex(expression)?;
    for item in lex::split_list(with.strip_prefix("WITH ")?) {
        let (meaning, alias) = lex::split_at_keyword(item, "AS")?;
        let alias = lex::single(alias);
        let Some(alias) = alias.as_ref().and_then(Token::identifier) else {
            continue;
        };
        let mut expanded = expression.to_owned();
        for lexeme in lexemes.iter().rev().filter(|l| l.token.identifier() == Some(alias)) {
            expanded.replace_range(lexeme.span.clone(), &format!("({meaning})"));
        }
        if expanded != expression {
            return Some((alias.to_owned(), expanded));
        }
    }
    None
}

/// `sql` without `table.` before its columns.
fn unqualified(sql: &str, table: &str) -> String {
    let mut bare = sql.to_owned();
    for pair in lex::lex(sql).unwrap_or_default().windows(2).rev() {
        if pair[0].token.identifier() == Some(table) && pair[1].token == Token::Symbol('.') {
            bare.replace_range(pair[0].span.start..pair[1].span.end, "");
        }
    }
    bare
}

#[cfg(test)]
mod tests {
    use super::*;

    fn view(query: &str) -> MaterializedView {
        let definition = "CREATE MATERIALIZED VIEW db.v TO db.`to` (`n` UInt8) AS SELECT 1";
        MaterializedView::new(TableId::new("db", "v"), "0", definition, query.to_owned())
    }

    #[test]
    fn a_column_is_traced_to_the_source_unless_an_alias_is_in_the_way() {
        for (query, expected) in [
            ("SELECT toDate(at) AS day, count() FROM db.t GROUP BY day", Some("toDate(at)")),
            ("SELECT toDate(e.day) AS day FROM db.t AS e", Some("toDate(day)")),
            ("SELECT toDate(db.t.at) AS day FROM db.t", Some("toDate(at)")),
            ("WITH 1 AS n, toDate(at) AS day SELECT day FROM db.t", Some("(toDate(at))")),
            ("WITH at + 1 AS at, toDate(at) AS d SELECT d AS day FROM db.t", None),
            ("WITH toDate(at) AS day SELECT * FROM db.t", None),
            ("SELECT * FROM db.t", Some("`day`")),
            ("SELECT *, day + 1 AS day FROM db.t", Some("day + 1")),
            ("SELECT at + 1 AS at, toDate(at) AS day FROM db.t", None),
            ("SELECT day FROM db.t ARRAY JOIN days AS day", None),
            ("SELECT u.day AS day FROM db.t INNER JOIN db.u AS u USING (id)", None),
            ("SELECT id FROM db.t", None),
        ] {
            assert_eq!(view(query).expression_of("day").as_deref(), expected, "{query}");
        }
    }

    #[test]
    fn the_source_is_the_table_after_the_outer_from() {
        let view = view(
            "WITH (SELECT 1 FROM db.a) AS x SELECT x FROM db.t AS e FINAL INNER JOIN db.u USING (id)",
        );
        let source = view.source().unwrap();
        assert_eq!(&view.query[source.span], "db.t AS e FINAL");
        assert_eq!(view.tables().len(), 3);
        assert_eq!(view.target, TableId::new("db", "to"));
    }
}
