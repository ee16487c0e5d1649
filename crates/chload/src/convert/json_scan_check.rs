//! Holds the quick scan of JSON against the general parser, in tests and in fuzzing.

use super::json::members;
use super::json_scan::{scan_array, scan_object};

/// Asserts that whatever the scan finds in `text`, the general parser finds too.
#[allow(clippy::unwrap_used, reason = "it is a test")]
pub(crate) fn assert_scan_agrees(text: &str) {
    let mut parts = Vec::new();
    let expected = if scan_object(text, &mut parts) {
        members(text).unwrap()
    } else if scan_array(text, &mut parts) {
        let items: Vec<&serde_json::value::RawValue> = serde_json::from_str(text).unwrap();
        items.into_iter().map(|item| ("".into(), item.get())).collect()
    } else {
        return;
    };
    assert_eq!(parts.len(), expected.len());
    for (part, (key, value)) in parts.into_iter().zip(expected) {
        assert_eq!((&text[part.key], &text[part.value]), (&*key, value));
        if value.starts_with('"') {
            assert_eq!(part.is_verbatim, !value.contains('\\'));
        } else if part.is_verbatim && !value.contains('"') {
            assert!(!value.contains([' ', '\t', '\n', '\r']));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn valid_value() -> impl Strategy<Value = String> {
        let string = r#""([a-c é😀,:\[\]{}]|\\["\\/bn]|\\u00e9){0,20}""#;
        let number = "-?(0|[1-9][0-9]{0,20})(\\.[0-9]{1,3})?([eE][-+]?[0-9]{1,3})?";
        let scalar = prop_oneof![string, number, "null|true|false"];
        scalar.prop_recursive(3, 16, 4, |inner| {
            let items = prop::collection::vec((" ?", inner.clone()), 0..4).prop_map(|items| {
                let items: Vec<_> = items.into_iter().map(|(space, item)| space + &item).collect();
                format!("[{}]", items.join(","))
            });
            prop_oneof![items, valid_object(inner)]
        })
    }

    fn valid_object(value: impl Strategy<Value = String>) -> impl Strategy<Value = String> {
        prop::collection::vec(("\"[a-zé]{0,10}\" ?:[ \t]?", value), 0..4).prop_map(|members| {
            let members: Vec<_> = members.into_iter().map(|(key, value)| key + &value).collect();
            format!("{{{}}}", members.join(","))
        })
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(2000))]

        #[test]
        fn usual_records_are_taken_and_read_as_the_general_parser_does(text in valid_object(valid_value())) {
            prop_assert!(scan_object(&text, &mut Vec::new()));
            assert_scan_agrees(&text);
        }

        #[test]
        fn a_damaged_record_is_taken_only_if_it_is_still_valid(
            text in valid_object(valid_value()),
            place: prop::sample::Index,
            removed in 0..3usize,
            inserted in "[\"\\\\,:{}\\[\\]0.e\\-u \n\u{0}\u{1f}\u{c}]{0,2}",
        ) {
            let characters: Vec<char> = text.chars().collect();
            let (before, after) = characters.split_at(place.index(characters.len() + 1));
            let after = after.iter().skip(removed).copied();
            let damaged: String = before.iter().copied().chain(inserted.chars()).chain(after).collect();
            assert_scan_agrees(&damaged);
        }
    }

    #[test]
    fn deep_values_are_given_up_on() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        assert!(!scan_array(&deep, &mut Vec::new()));
    }
}
