//! A new table's TTL, for servers that take only a `Date` or a `DateTime` there.

use crate::schema::lex;
use crate::schema::table::Column;
use crate::schema::types::ColumnType;

/// The words that end the time of a TTL rule, and begin its action.
const ACTIONS: [&str; 5] = ["DELETE", "TO", "RECOMPRESS", "WHERE", "GROUP"];

/// `ttl`, with each time that comes from a `Date32` or `DateTime64` among `columns` as a `DateTime`.
pub(super) fn narrowed(ttl: &str, columns: &[Column]) -> String {
    let is_wide = |name: &String| {
        let column = columns.iter().find(|column| column.name == *name);
        column.is_some_and(|column| {
            matches!(column.ty.base(), ColumnType::Date32 | ColumnType::DateTime64 { .. })
        })
    };
    let mut rules = Vec::new();
    // The commas after a `GROUP BY` may be its own.
    let mut is_in_group = false;
    for rule in lex::split_list(ttl) {
        let times = ACTIONS.iter().filter_map(|action| lex::split_at_keyword(rule, action));
        let end = times.map(|(time, _)| time.len()).min().unwrap_or(rule.len());
        let (time, action) = rule.split_at(end);
        if !is_in_group && lex::identifiers(time).iter().any(is_wide) {
            // A plain `toDateTime` would wrap a time after 2106 into the past, and its row expire.
            let seconds = format!("toInt64(toDateTime64({time}, 0))");
            rules.push(format!("toDateTime(least(greatest({seconds}, 1), {})){action}", u32::MAX));
        } else {
            rules.push(rule.to_owned());
        }
        is_in_group |= lex::split_at_keyword(rule, "GROUP").is_some();
    }
    rules.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::tests::table;

    #[test]
    fn only_the_time_of_a_rule_on_a_wide_column_is_converted() {
        let columns = table("MergeTree", &["wide Date32", "narrow Date", "id Int32"]).columns;
        assert_eq!(
            narrowed("narrow TO DISK 'a', wide + 1 DELETE WHERE wide > 0", &columns),
            "narrow TO DISK 'a', \
             toDateTime(least(greatest(toInt64(toDateTime64(wide + 1, 0)), 1), 4294967295)) \
             DELETE WHERE wide > 0"
        );
        assert_eq!(narrowed("narrow GROUP BY id, wide", &columns), "narrow GROUP BY id, wide");
    }
}
