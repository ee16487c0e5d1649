//! Reading SQL that a user wrote: its comments, its secrets, and whether it gives the same result twice.

use std::ops::Range;

use super::lex::{self, Lexeme, Token};

/// `sql` with a space in place of each comment, and without a closing semicolon.
pub(crate) fn without_comments(sql: &str) -> String {
    let mut bare = String::new();
    let mut rest = sql;
    while let Some(first) = rest.chars().next() {
        let comment_end = match first {
            _ if rest.starts_with("/*") => rest.find("*/").map(|end| end + 2),
            _ if rest.starts_with("--") || rest.starts_with("# ") => {
                Some(rest.find('\n').unwrap_or(rest.len()))
            }
            _ => None,
        };
        if let Some(end) = comment_end {
            bare.push(' ');
            rest = &rest[end..];
            continue;
        }
        let length = match first {
            '\'' | '`' | '"' => lex::unquote(rest).map_or(rest.len(), |(_, length)| length),
            '$' => lex::heredoc(rest).map_or(1, |(_, length)| length),
            _ => first.len_utf8(),
        };
        bare += &rest[..length];
        rest = &rest[length..];
    }
    bare.trim().trim_end_matches(';').trim_end().to_owned()
}

/// A placeholder such as `{site:String}`.
pub(crate) struct Placeholder<'a> {
    pub name: &'a str,
    pub ty: &'a str,
    /// Where its name starts.
    pub start: usize,
}

pub(crate) fn placeholders(sql: &str) -> Vec<Placeholder<'_>> {
    let mut found = Vec::new();
    for window in lex::lex(sql).unwrap_or_default().windows(3) {
        if let [open, name, colon] = window
            && open.token == Token::Symbol('{')
            && colon.token == Token::Symbol(':')
            && matches!(name.token, Token::Word(_))
            && let Some((ty, _)) = sql[colon.span.end..].split_once('}')
        {
            found.push(Placeholder { name: &sql[name.span.clone()], ty, start: name.span.start });
        }
    }
    found
}

/// What `sql` gives to table functions that reach another system, directly or by an alias. It may hold
/// passwords.
pub(crate) fn secret_arguments(sql: &str) -> Vec<Range<usize>> {
    const HARMLESS: [&str; 8] =
        ["values", "format", "file", "numbers", "view", "merge", "clusterAllReplicas", "cluster"];
    let lexemes = lex::lex(sql).unwrap_or_default();
    let mut ranges = Vec::new();
    for (index, pair) in lexemes.windows(2).enumerate() {
        let (function, open) = (&pair[0], &pair[1]);
        if matches!(function.token, Token::Word(_))
            && open.token == Token::Symbol('(')
            && !is_any(function, &HARMLESS)
            && is_table_next(&lexemes[..index])
            && let Some(close) = lexemes[index + 2..].iter().find(|next| next.depth == open.depth)
        {
            ranges.push(open.span.end..close.span.start);
        }
    }
    let mut next = 0;
    while let Some(range) = ranges.get(next).cloned() {
        for name in lex::identifiers(&sql[range]) {
            let mut more = aliased_as(&lexemes, &name);
            more.retain(|range| !ranges.contains(range));
            ranges.extend(more);
        }
        next += 1;
    }
    ranges
}

fn is_any(lexeme: &Lexeme, words: &[&str]) -> bool {
    matches!(&lexeme.token, Token::Word(own) if words.iter().any(|word| word.eq_ignore_ascii_case(own)))
}

/// Whether what follows `before` is a table.
fn is_table_next(before: &[Lexeme]) -> bool {
    const CLAUSES: [&str; 7] = ["WITH", "SELECT", "FROM", "WHERE", "PREWHERE", "BY", "SETTINGS"];
    let Some(last) = before.last() else {
        return false;
    };
    if last.token != Token::Symbol(',') {
        return is_any(last, &["FROM", "JOIN"]);
    }
    for (index, lexeme) in before.iter().enumerate().rev() {
        if lexeme.depth < last.depth {
            let function = before[..index].last();
            return function.is_some_and(|name| is_any(name, &["cluster", "clusterAllReplicas"]));
        }
        if lexeme.depth == last.depth && is_any(lexeme, &CLAUSES) {
            return is_any(lexeme, &["FROM"]);
        }
    }
    false
}

/// The expressions that have the alias `name`.
fn aliased_as(lexemes: &[Lexeme], name: &str) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    for (index, pair) in lexemes.windows(2).enumerate() {
        let keyword = &pair[0];
        if !is_any(keyword, &["AS"]) || pair[1].token.identifier() != Some(name) {
            continue;
        }
        let is_outside = |lexeme: &&Lexeme| {
            let separates =
                lexeme.token == Token::Symbol(',') || is_any(lexeme, &["WITH", "SELECT"]);
            lexeme.depth < keyword.depth || (lexeme.depth == keyword.depth && separates)
        };
        let start = lexemes[..index].iter().rfind(is_outside).map_or(0, |lexeme| lexeme.span.end);
        ranges.push(start..keyword.span.start);
    }
    ranges
}

/// `sql` without the text among its [`secret_arguments`].
pub(crate) fn without_secrets(sql: &str) -> String {
    let mut shown = sql.to_owned();
    for (span, _) in secret_literals(sql).into_iter().rev() {
        shown.replace_range(span, "'…'");
    }
    shown
}

/// The place and the value of each string literal among the [`secret_arguments`] of `sql`.
pub(crate) fn secret_literals(sql: &str) -> Vec<(Range<usize>, String)> {
    let arguments = secret_arguments(sql);
    let mut literals = Vec::new();
    for lexeme in lex::lex(sql).unwrap_or_default() {
        if let Token::Text(text) = lexeme.token
            && arguments.iter().any(|range| range.contains(&lexeme.span.start))
        {
            literals.push((lexeme.span, text));
        }
    }
    literals
}

/// Whether `sql` may read a table of this `name`: it has that name where a table can stand.
pub(crate) fn may_read(sql: &str, name: &str) -> bool {
    let lexemes = lex::lex(&without_comments(sql)).unwrap_or_default();
    let first_source = lexemes.iter().position(|lexeme| is_any(lexeme, &["FROM", "IN"]));
    let rest = &lexemes[first_source.unwrap_or(lexemes.len())..];
    rest.iter().any(|lexeme| lexeme.token.identifier() == Some(name))
}

/// The functions that `sql` calls.
pub(crate) fn calls(sql: &str) -> Vec<&str> {
    let lexemes = lex::lex(sql).unwrap_or_default();
    let mut names = Vec::new();
    for pair in lexemes.windows(2) {
        if matches!(pair[0].token, Token::Word(_)) && pair[1].token == Token::Symbol('(') {
            names.push(&sql[pair[0].span.clone()]);
        }
    }
    names
}

/// A function in `sql` whose result depends on when it is called.
pub(crate) fn volatile_call(sql: &str) -> Option<&str> {
    const STARTS: [&str; 12] = [
        "now",
        "today",
        "yesterday",
        "curdate",
        "current_",
        "utctimestamp",
        "rand",
        "generate",
        "rownumber",
        "arrayshuffle",
        "arraypartialshuffle",
        "arrayrandom",
    ];
    let is_volatile =
        |name: &&str| STARTS.iter().any(|start| name.to_lowercase().starts_with(start));
    calls(sql).into_iter().find(is_volatile)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_go_and_text_that_looks_like_one_stays() {
        let sql = "SELECT '--a', `/*b*/` -- it's\nFROM /* ; */ t; ";
        assert_eq!(without_comments(sql), "SELECT '--a', `/*b*/`  \nFROM   t");
    }

    #[test]
    fn only_the_text_in_a_remote_table_function_is_hidden() {
        let sql =
            "SELECT 'a' FROM s3('url', concat('k', 'ey')) JOIN file('f') USING (x) WHERE y = 'b'";
        assert_eq!(
            without_secrets(sql),
            "SELECT 'a' FROM s3('…', concat('…', '…')) JOIN file('f') USING (x) WHERE y = 'b'"
        );
        for sql in [
            "SELECT f(1), g('a') FROM numbers(1) n, url('key') u",
            "SELECT 'a' FROM url($$it's (key$$, $x$key$x$)",
            "with 'key' as k, concat(k, 'key') as pw, 'a' as b select b from url(pw)",
            "SELECT 'a' FROM cluster('c', s3('key'))",
        ] {
            let shown = without_secrets(sql);
            assert!(shown.contains("'a'") && !shown.contains("key"), "{shown}");
        }
    }
}
