//! Type names, read and printed.

use proptest::prelude::*;

use super::ColumnType;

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
        "Array(QBit(Float32, 8))",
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
