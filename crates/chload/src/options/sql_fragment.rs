//! SQL that the user typed as the value of an option.

use std::collections::BTreeMap;

use crate::base::error::{Error, Result};
use crate::schema::name::escape;
use crate::schema::types::ColumnType;
use crate::schema::{lex, user_sql};

/// The user's SQL, with the values of its placeholders.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct BoundSql {
    pub text: String,
    /// In ClickHouse's escaped form, and under names that chload's own parameters do not have.
    pub params: Vec<(String, String)>,
}

impl BoundSql {
    /// The `sql` of `option`, with those of `values` that it names.
    pub fn new(sql: &str, values: &BTreeMap<String, String>, option: &str) -> Result<Self> {
        const PREFIX: &str = "user_";
        let bare = user_sql::without_comments(sql);
        if !lex::is_fragment(&bare) {
            // The text is not quoted, since it may hold a password.
            return Err(Error::config(format!("{option} is not one piece of SQL"))
                .with_hint("close every quote and bracket, and give one statement at most"));
        }
        let mut text = bare.clone();
        let mut params = BTreeMap::new();
        for placeholder in user_sql::placeholders(&bare).iter().rev() {
            let name = placeholder.name;
            let Some(value) = values.get(name) else {
                return Err(Error::config(format!("{option} has no value for `{name}`"))
                    .with_hint(format!("give it with --param {name}=VALUE")));
            };
            // The text of a list has quotes and escapes of its own.
            let is_list = matches!(
                ColumnType::parse(placeholder.ty.trim()),
                ColumnType::Array(_) | ColumnType::Tuple(_) | ColumnType::Map(..)
            );
            let value = if is_list { value.clone() } else { escape(value) };
            params.insert(format!("{PREFIX}{name}"), value);
            text.insert_str(placeholder.start, PREFIX);
        }
        Ok(Self { text, params: params.into_iter().collect() })
    }
}

impl std::fmt::Debug for BoundSql {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&user_sql::without_secrets(&self.text))
    }
}

/// The user's own SQL for `option`, once it is sure not to reach beyond its place in a statement.
pub(crate) fn fragment<'a>(sql: &'a str, option: &str) -> Result<&'a str> {
    if !lex::is_fragment(sql) {
        let message = format!("{option} has {sql:?}, which is not one SQL expression");
        return Err(Error::config(message)
            .with_hint("close every quote and bracket, and leave out `;` and comments"));
    }
    Ok(sql.trim())
}
