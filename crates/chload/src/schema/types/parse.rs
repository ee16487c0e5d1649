//! Reading type names.

use super::{ColumnType, MAX_DEPTH, Member};
use crate::schema::lex;

impl ColumnType {
    /// Reads a type name. What is not understood becomes [`ColumnType::Other`].
    pub fn parse(text: &str) -> Self {
        parse(text, 0)
    }
}

fn parse(text: &str, depth: usize) -> ColumnType {
    let text = text.trim();
    // Each level of values may sit in two wrappers.
    let known = match lex::split_call(text) {
        _ if depth > 3 * MAX_DEPTH => None,
        Some((name, arguments)) => with_arguments(name, &arguments, depth + 1),
        None => bare(text),
    };
    known.unwrap_or_else(|| ColumnType::Other(text.to_owned()))
}

fn bare(name: &str) -> Option<ColumnType> {
    Some(match name {
        "Bool" => ColumnType::Bool,
        "Float32" => ColumnType::Float32,
        "Float64" => ColumnType::Float64,
        "Date" => ColumnType::Date,
        "Date32" => ColumnType::Date32,
        "DateTime" => ColumnType::DateTime { zone: None },
        "DateTime64" => ColumnType::DateTime64 { digits: 3, zone: None },
        "String" => ColumnType::String,
        "UUID" => ColumnType::Uuid,
        "IPv4" => ColumnType::Ipv4,
        "IPv6" => ColumnType::Ipv6,
        "JSON" => ColumnType::Json(Vec::new()),
        _ => {
            let bits = name.strip_prefix('U').unwrap_or(name).strip_prefix("Int")?;
            if !["8", "16", "32", "64", "128", "256"].contains(&bits) {
                return None;
            }
            ColumnType::Int { signed: !name.starts_with('U'), bits: bits.parse().ok()? }
        }
    })
}

fn with_arguments(name: &str, arguments: &[&str], depth: usize) -> Option<ColumnType> {
    let inner = |text: &str| Box::new(parse(text, depth));
    let members = || arguments.iter().map(|text| member(text, depth)).collect();
    Some(match (name, arguments) {
        ("Decimal", [precision]) => decimal(precision, "0")?,
        ("Decimal", [precision, scale]) => decimal(precision, scale)?,
        ("Decimal32", [scale]) => decimal("9", scale)?,
        ("Decimal64", [scale]) => decimal("18", scale)?,
        ("Decimal128", [scale]) => decimal("38", scale)?,
        ("Decimal256", [scale]) => decimal("76", scale)?,
        ("DateTime", [zone]) => ColumnType::DateTime { zone: Some(lex::text_literal(zone)?) },
        ("DateTime64", [digits, zone @ ..]) if zone.len() <= 1 => ColumnType::DateTime64 {
            digits: digits.parse().ok().filter(|digits| *digits <= 9)?,
            zone: match zone {
                [zone] => Some(lex::text_literal(zone)?),
                _ => None,
            },
        },
        ("FixedString", [length]) => {
            ColumnType::FixedString(length.parse().ok().filter(|n| (1..1 << 24).contains(n))?)
        }
        ("Enum" | "Enum8" | "Enum16", [_, ..]) => enumeration(name, arguments)?,
        ("JSON", _) => ColumnType::Json(arguments.iter().map(|a| (*a).to_owned()).collect()),
        ("LowCardinality", [value]) => ColumnType::LowCardinality(inner(value)),
        ("Nullable", [value]) => match parse(value, depth).nullable()? {
            nullable @ ColumnType::Nullable(_) => nullable,
            _ => return None,
        },
        ("Array", [item]) => ColumnType::Array(inner(item)),
        ("Map", [key, value]) => ColumnType::Map(inner(key), inner(value)),
        ("Tuple", [_, ..]) => ColumnType::Tuple(members()),
        ("Nested", [_, ..]) => ColumnType::Nested(members()),
        ("SimpleAggregateFunction", [function, value]) => {
            ColumnType::SimpleAggregate { function: (*function).to_owned(), value: inner(value) }
        }
        _ => return None,
    })
}

fn decimal(precision: &str, scale: &str) -> Option<ColumnType> {
    let (precision, scale) = (precision.parse().ok()?, scale.parse().ok()?);
    ((1..=76).contains(&precision) && scale <= precision)
        .then_some(ColumnType::Decimal { precision, scale })
}

fn enumeration(name: &str, arguments: &[&str]) -> Option<ColumnType> {
    let mut members: Vec<(String, i16)> = Vec::new();
    for argument in arguments {
        let (label, length) = lex::unquote(argument).filter(|_| argument.starts_with('\''))?;
        let value = match argument[length..].trim() {
            "" => members.last().map_or(Some(1), |last| last.1.checked_add(1))?,
            rest => rest.strip_prefix('=')?.trim().parse().ok()?,
        };
        members.push((label, value));
    }
    members.sort_by_key(|(_, value)| *value);
    let small = members.iter().all(|(_, value)| i8::try_from(*value).is_ok());
    let bits = match name {
        "Enum" | "Enum8" if small => 8,
        "Enum8" => return None,
        _ => 16,
    };
    Some(ColumnType::Enum { bits, members })
}

/// `name Type` or `Type`.
fn member(text: &str, depth: usize) -> Member {
    let lexemes = lex::lex(text).unwrap_or_default();
    let (name, ty) = match &lexemes[..] {
        [name, ty, ..] if matches!(ty.token, lex::Token::Word(_)) => {
            (name.token.identifier(), &text[ty.span.start..])
        }
        _ => (None, text),
    };
    Member { name: name.map(str::to_owned), ty: parse(ty, depth) }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_print_as_they_were_read() {
        for name in [
            "UInt256",
            "Decimal(76, 10)",
            "DateTime('America/Chicago')",
            "LowCardinality(Nullable(FixedString(2)))",
            "Enum8('it\\'s, (odd)' = -1, 'b' = 2)",
            "Map(String, Array(Tuple(`a b` Int8, `c` DateTime64(9, 'UTC'))))",
            "Nested(`x` Int8, `y` String)",
            "SimpleAggregateFunction(groupUniqArrayArray(10), Array(String))",
            "JSON(max_dynamic_paths=8, a.b UInt8)",
        ] {
            let parsed = ColumnType::parse(name);
            assert!(parsed.is_writable(), "{name}");
            assert_eq!(parsed.to_string(), name);
        }
    }

    #[test]
    fn shorthands_become_what_the_server_would_print() {
        let normal = |name| ColumnType::parse(name).to_string();
        assert_eq!(normal("Decimal64(2)"), "Decimal(18, 2)");
        assert_eq!(normal("Enum('a','b')"), "Enum8('a' = 1, 'b' = 2)");
    }

    #[test]
    fn unknown_types_are_kept_but_not_writable() {
        for name in [
            "AggregateFunction(uniq, String)",
            "Array(Variant(String, Int8))",
            "Nullable(Array(Int8))",
            "Decimal(77, 0)",
            "Int7",
        ] {
            let parsed = ColumnType::parse(name);
            assert!(!parsed.is_writable(), "{name}");
            assert_eq!(parsed.to_string(), name);
        }
        let deep = format!("{}Int8{}", "Array(".repeat(500), ")".repeat(500));
        assert!(!ColumnType::parse(&deep).is_writable());
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(1024))]

        #[test]
        fn printing_is_stable_for_any_text(
            text in "(Array|Tuple|Map|Enum8|Nullable|Decimal|Int8|a|[(),'`= 1é\\\\]){0,12}"
        ) {
            let parsed = ColumnType::parse(&text);
            if parsed.is_writable() {
                prop_assert_eq!(ColumnType::parse(&parsed.to_string()), parsed);
            }
        }
    }
}
