//! A tokeniser for the SQL that the server prints: type names, keys and table definitions.

use std::ops::Range;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Token {
    /// A bare name, keyword or number.
    Word(String),
    /// A name in backticks or double quotes, unescaped.
    Name(String),
    /// A string literal, unescaped.
    Text(String),
    Symbol(char),
}

impl Token {
    /// The identifier that this token could be, quoted or not.
    pub fn identifier(&self) -> Option<&str> {
        match self {
            Self::Word(name) | Self::Name(name) => Some(name),
            _ => None,
        }
    }

    pub fn is_word(&self, word: &str) -> bool {
        matches!(self, Self::Word(text) if text == word)
    }
}

/// A token, where it stands, and how many brackets enclose it.
#[derive(Clone, Debug)]
pub(crate) struct Lexeme {
    pub token: Token,
    pub span: Range<usize>,
    pub depth: usize,
}

/// Splits `sql` into tokens; `None` if a quote or bracket is not matched.
pub(crate) fn lex(sql: &str) -> Option<Vec<Lexeme>> {
    let mut lexemes = Vec::new();
    let mut depth = 0usize;
    let mut start = 0;
    while let Some(first) = sql[start..].chars().next() {
        let rest = &sql[start..];
        if first.is_whitespace() {
            start += first.len_utf8();
            continue;
        }
        let (token, length) = match first {
            '$' => match heredoc(rest) {
                Some((text, length)) => (Token::Text(text.to_owned()), length),
                None => (Token::Symbol(first), 1),
            },
            '\'' => unquote(rest).map(|(text, length)| (Token::Text(text), length))?,
            '`' | '"' => unquote(rest).map(|(name, length)| (Token::Name(name), length))?,
            _ if is_word(first) => {
                let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
                (Token::Word(rest[..length].to_owned()), length)
            }
            _ => (Token::Symbol(first), first.len_utf8()),
        };
        if matches!(first, ')' | ']') {
            depth = depth.checked_sub(1)?;
        }
        let span = start..start + length;
        start = span.end;
        lexemes.push(Lexeme { token, span, depth });
        if matches!(first, '(' | '[') {
            depth += 1;
        }
    }
    if depth > 0 {
        return None;
    }
    Some(lexemes)
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// Reads the `$tag$text$tag$` that `sql` starts with, and how many bytes it spans.
pub(crate) fn heredoc(sql: &str) -> Option<(&str, usize)> {
    let (tag, rest) = sql.strip_prefix('$')?.split_once('$')?;
    if !tag.chars().all(is_word) {
        return None;
    }
    let mark = format!("${tag}$");
    let (text, _) = rest.split_once(&mark)?;
    Some((text, text.len() + 2 * mark.len()))
}

/// Reads the quoted text that `sql` starts with, and how many bytes it spans.
pub(crate) fn unquote(sql: &str) -> Option<(String, usize)> {
    let mut chars = sql.char_indices().peekable();
    let (_, quote) = chars.next()?;
    let mut text = String::new();
    loop {
        let (index, c) = chars.next()?;
        if c == '\\' {
            let (_, escaped) = chars.next()?;
            text.push(unescape(escaped));
        } else if c != quote {
            text.push(c);
        } else if chars.next_if(|(_, next)| *next == quote).is_some() {
            // A doubled quote stands for one.
            text.push(quote);
        } else {
            return Some((text, index + quote.len_utf8()));
        }
    }
}

/// The character that a backslash before `escaped` stands for.
fn unescape(escaped: char) -> char {
    match escaped {
        'b' => '\u{8}',
        'f' => '\u{c}',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        '0' => '\0',
        other => other,
    }
}

/// The items of a comma-separated list, trimmed. Text that does not lex is one item.
pub(crate) fn split_list(sql: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let mut start = 0;
    for lexeme in lex(sql).unwrap_or_default() {
        if lexeme.depth == 0 && lexeme.token == Token::Symbol(',') {
            items.push(sql[start..lexeme.span.start].trim());
            start = lexeme.span.end;
        }
    }
    if start > 0 || !sql.trim().is_empty() {
        items.push(sql[start..].trim());
    }
    items
}

/// Splits `name(a, b)` into its name and arguments; `(a, b)` has an empty name.
pub(crate) fn split_call(sql: &str) -> Option<(&str, Vec<&str>)> {
    let lexemes = lex(sql)?;
    let outer: Vec<&Lexeme> = lexemes.iter().filter(|lexeme| lexeme.depth == 0).collect();
    let (name, open, close) = match outer[..] {
        [open, close] => ("", open, close),
        [name, open, close] if matches!(name.token, Token::Word(_)) => {
            (&sql[name.span.clone()], open, close)
        }
        _ => return None,
    };
    if open.token != Token::Symbol('(') || close.token != Token::Symbol(')') {
        return None;
    }
    Some((name, split_list(&sql[open.span.end..close.span.start])))
}

/// Splits `sql` around the first `keyword` that no bracket encloses.
pub(crate) fn split_at_keyword<'a>(sql: &'a str, keyword: &str) -> Option<(&'a str, &'a str)> {
    let lexemes = lex(sql)?;
    let found = lexemes.iter().find(|lexeme| lexeme.depth == 0 && lexeme.token.is_word(keyword))?;
    Some((sql[..found.span.start].trim(), sql[found.span.end..].trim()))
}

/// The one token that `sql` consists of.
pub(crate) fn single(sql: &str) -> Option<Token> {
    let [only] = <[Lexeme; 1]>::try_from(lex(sql)?).ok()?;
    Some(only.token)
}

/// The value of `sql`, if it is one string literal.
pub(crate) fn text_literal(sql: &str) -> Option<String> {
    match single(sql)? {
        Token::Text(text) => Some(text),
        _ => None,
    }
}

/// Every name in `sql` that could be a column. Names of functions are left out, and `a.b` gives
/// `a`, `a.b` and `b`.
pub(crate) fn identifiers(sql: &str) -> Vec<String> {
    let lexemes = lex(sql).unwrap_or_default();
    let token = |index: usize| lexemes.get(index).map(|lexeme| &lexeme.token);
    let mut names = Vec::new();
    for (index, lexeme) in lexemes.iter().enumerate() {
        let Some(name) = lexeme.token.identifier() else {
            continue;
        };
        let is_call = lexemes.get(index + 1).is_some_and(|next| {
            next.token == Token::Symbol('(') && next.span.start == lexeme.span.end
        });
        if !is_call {
            names.push(name.to_owned());
        }
        if token(index + 1) == Some(&Token::Symbol('.'))
            && let Some(member) = token(index + 2).and_then(Token::identifier)
        {
            names.push(format!("{name}.{member}"));
        }
    }
    names
}

/// `sql` with `replacement` wherever the quoted name `name` stands.
pub(crate) fn replace_name(sql: &str, name: &str, replacement: &str) -> String {
    let mut replaced = sql.to_owned();
    for lexeme in lex(sql).unwrap_or_default().into_iter().rev() {
        if matches!(&lexeme.token, Token::Name(found) if found == name) {
            replaced.replace_range(lexeme.span, replacement);
        }
    }
    replaced
}

/// Whether two expressions differ only in spacing and in the quoting of names.
pub(crate) fn same_expression(a: &str, b: &str) -> bool {
    let tokens = |sql| {
        let unquoted = |lexeme: Lexeme| match lexeme.token {
            Token::Name(name) => Token::Word(name),
            other => other,
        };
        lex(sql).map(|lexemes| lexemes.into_iter().map(unquoted).collect::<Vec<_>>())
    };
    tokens(a) == tokens(b)
}

/// Whether `sql` can stand inside a statement without ending it or hiding what follows.
pub(crate) fn is_fragment(sql: &str) -> bool {
    let ends_or_comments = |lexeme: &Lexeme| {
        let rest = &sql[lexeme.span.start..];
        [";", "#", "--", "/*", "//"].iter().any(|mark| rest.starts_with(mark))
    };
    lex(sql).is_some_and(|lexemes| !lexemes.is_empty() && !lexemes.iter().any(ends_or_comments))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_split_only_at_outer_commas() {
        assert_eq!(
            split_list("a, f(b, c), 'd,e', `f,g`, [1, 2]"),
            ["a", "f(b, c)", "'d,e'", "`f,g`", "[1, 2]"]
        );
        assert!(split_list(" ").is_empty());
    }

    #[test]
    fn only_a_whole_call_is_a_call() {
        assert_eq!(split_call("f(a, g(b))"), Some(("f", vec!["a", "g(b)"])));
        assert_eq!(split_call("(a, b)"), Some(("", vec!["a", "b"])));
        assert_eq!(split_call("f(a) + g(b)"), None);
    }

    #[test]
    fn function_names_and_literals_are_not_columns() {
        assert_eq!(identifiers("day(at) + `a b` + n.x + 'c'"), ["at", "a b", "n", "n.x", "x"]);
    }

    #[test]
    fn fragments_cannot_escape_their_place() {
        assert!(is_fragment("at + INTERVAL 1 DAY WHERE s = ';--'"));
        for bad in ["a; DROP TABLE t", "a) ENGINE = Null (", "a -- b", "'a", ""] {
            assert!(!is_fragment(bad), "{bad}");
        }
    }
}
