//! `${NAME}` in the values of a job file.

use crate::base::error::{Error, Result};

/// `value` with the environment's variables in all its text.
pub(super) fn expanded(value: &toml::Value) -> Result<toml::Value> {
    Ok(match value {
        toml::Value::String(text) => expand(text, |name| std::env::var(name).ok())?.into(),
        toml::Value::Array(items) => {
            toml::Value::Array(items.iter().map(expanded).collect::<Result<_>>()?)
        }
        toml::Value::Table(table) => {
            // The secret would become a variable's name, which errors show.
            if table.len() == 1
                && let Some(name) = table.get("env").and_then(lone_name)
            {
                return Err(Error::config("`env` takes the name of a variable")
                    .with_hint(format!("write {{ env = \"{name}\" }}")));
            }
            let members = table.iter().map(|(key, item)| Ok((key.clone(), expanded(item)?)));
            toml::Value::Table(members.collect::<Result<_>>()?)
        }
        other => other.clone(),
    })
}

/// `$${NAME}` stands for the text `${NAME}`. Any other dollar sign is itself, and a variable's value is
/// not looked at again.
fn expand(text: &str, variable: impl Fn(&str) -> Option<String>) -> Result<String> {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    let mut before = expanded.clone();
    for piece in pieces {
        let is_variable = |inside: &str| inside.split(":-").next().is_some_and(is_name);
        match piece.split_once('}').filter(|(inside, _)| is_variable(inside)) {
            Some(_) if before.ends_with('$') => expanded += &format!("{{{piece}"),
            Some((inside, _)) if !is_name(inside) => {
                return Err(Error::config("a variable cannot have a default, as in ${NAME:-text}")
                    .with_hint("set the variable, or write $${NAME:-text} for that text itself"));
            }
            Some((name, rest)) => {
                // An empty one would turn `${FOLDER}/*` into the root folder.
                let value = variable(name).filter(|value| !value.is_empty()).ok_or_else(|| {
                    Error::config(format!("the variable {name} is not set, or is empty"))
                        .with_hint(format!("set it, or write $${{{name}}} for that text itself"))
                })?;
                expanded += &value;
                expanded += rest;
            }
            None => expanded += &format!("${{{piece}"),
        }
        piece.clone_into(&mut before);
    }
    Ok(expanded)
}

/// The variable that `value` is, if it is nothing else.
fn lone_name(value: &toml::Value) -> Option<&str> {
    value.as_str()?.strip_prefix("${")?.strip_suffix('}').filter(|name| is_name(name))
}

fn is_name(text: &str) -> bool {
    text.starts_with(|first: char| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_in_braces_is_expanded_and_only_once() {
        let variable = |name: &str| Some(if name == "A" { "${B}$" } else { "b" }.to_owned());
        for (text, expected) in [
            ("${A}${B}/x", "${B}$b/x"),
            ("$${A} $$${A} $${A:-x}", "${A} $${A} ${A:-x}"),
            (
                "$A ${} ${1} ${a b} $${1} {x:String} $ ${",
                "$A ${} ${1} ${a b} $${1} {x:String} $ ${",
            ),
        ] {
            assert_eq!(expand(text, variable).unwrap(), expected);
        }
        assert!(expand("${A:-x}", variable).is_err());
    }
}
