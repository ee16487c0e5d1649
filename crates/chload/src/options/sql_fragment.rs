//! SQL that the user typed as the value of an option.

use crate::base::error::{Error, Result};
use crate::schema::lex;

/// The user's own SQL for `option`, once it is sure not to reach beyond its place in a statement.
pub(crate) fn fragment<'a>(sql: &'a str, option: &str) -> Result<&'a str> {
    if !lex::is_fragment(sql) {
        let message = format!("{option} has {sql:?}, which is not one SQL expression");
        return Err(Error::config(message)
            .with_hint("close every quote and bracket, and leave out `;` and comments"));
    }
    Ok(sql.trim())
}
