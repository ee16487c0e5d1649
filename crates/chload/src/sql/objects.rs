//! For `--pull`: the rows of some Parquet files that have one schema.

use super::pull::{raw, typed};
use super::remote::{Remote, TableCall};
use super::result::{ResultColumn, ResultRows, name};
use super::statement::WIDE;
use crate::base::time::{Calendar, DAY, FIRST_GREGORIAN_DAY, FIRST_SAFE_DAY};
use crate::native::ColumnData;
use crate::plan::Request;
use crate::schema::name::{escape, literal, quote};
use crate::schema::types::ColumnType;

/// The server is to read every value as it is stored, or fail.
const AS_STORED: &[(&str, &str)] = &[
    ("input_format_null_as_default", "0"),
    ("input_format_parquet_case_insensitive_column_matching", "0"),
    ("input_format_parquet_enable_json_parsing", "0"),
    ("input_format_parquet_allow_geoparquet_parser", "0"),
    ("input_format_parquet_local_time_as_utc", "1"),
    ("date_time_overflow_behavior", "ignore"),
    ("use_cache_for_count_from_files", "0"),
    ("allow_archive_path_syntax", "0"),
    ("allow_suspicious_fixed_string_types", "1"),
];

/// What numbers the rows of one file in their order.
const IN_ORDER: &[(&str, &str)] =
    &[("max_threads", "1"), ("input_format_parquet_preserve_order", "1")];

/// The key of a row's file. The server's path starts with the bucket.
const KEY: &str = "substring(_path, position(_path, '/') + 1)";

pub(crate) struct ObjectRows<'a> {
    /// Its position among the groups of the input.
    pub number: usize,
    /// It stands for all of the files.
    pub remote: &'a Remote,
    pub keys: Vec<&'a str>,
    /// The cluster whose nodes share the files.
    pub cluster: Option<&'a str>,
    pub is_in_order: bool,
    /// Whether the files have Spark's old calendar.
    pub is_legacy: bool,
    /// How many rows of the input come before these.
    pub rows_before: u64,
    pub columns: Vec<ObjectColumn>,
}

pub(crate) struct ObjectColumn {
    /// Its position in the input.
    pub input: usize,
    /// The plain type that it goes into.
    pub to: ColumnType,
    pub values: ObjectValues,
}

pub(crate) enum ObjectValues {
    /// The files have them, in this type.
    Stored(ColumnType),
    /// There is one for each file.
    ByFile(ColumnData),
    Null,
}

impl ObjectRows<'_> {
    pub fn into_result(self, request: &Request) -> ResultRows {
        // A dry run reads all files in one statement, where each group needs parameters of its own.
        let prefix = format!("p{}_", self.number);
        let mut params = Vec::new();
        let mut list = |name: &str, items: &[&str]| {
            params.push((format!("{prefix}{name}"), escape(&items.join("\n"))));
            format!("splitByChar('\\n', {{{prefix}{name}:String}})")
        };

        let mut structure = Vec::new();
        let mut columns = vec![None; request.columns.len()];
        for ObjectColumn { input, to, values } in self.columns {
            columns[input] = Some(match values {
                ObjectValues::Stored(ty) => {
                    let stored = quote(request.columns[input].field.name());
                    structure.push(format!("{stored} {ty}"));
                    let limits =
                        TimeLimits { calendar: request.rules.calendar, is_legacy: self.is_legacy };
                    ResultColumn {
                        check: limits.check(&name(input), &ty, &to, 0),
                        value: stored,
                        ty,
                    }
                }
                ObjectValues::ByFile(values) => {
                    let texts: Vec<String> =
                        (0..self.keys.len()).map(|file| as_text(&values, file)).collect();
                    let texts = list(
                        &format!("values{input}"),
                        &texts.iter().map(String::as_str).collect::<Vec<_>>(),
                    );
                    let text =
                        format!("transform({KEY}, {}, {texts}, '?')", list("keys", &self.keys));
                    ResultColumn { value: from_text(&text, &to), ty: to, check: None }
                }
                ObjectValues::Null => {
                    let ty = to.nullable().unwrap_or(to);
                    ResultColumn {
                        value: format!("CAST(NULL, {})", literal(&ty.to_string())),
                        ty,
                        check: None,
                    }
                }
            });
        }

        let call = TableCall::new(self.remote, &structure.join(", "), self.cluster, &prefix);
        let mut from = call.text.clone();
        if self.cluster.is_some() {
            // The nodes that are up take all the files. An insert into the shards must skip none.
            from += " SETTINGS skip_unavailable_shards = 1";
        }
        let settings = [AS_STORED, WIDE, if self.is_in_order { IN_ORDER } else { &[] }].concat();
        ResultRows {
            from,
            params,
            call: Some(call),
            settings,
            columns,
            file: KEY.to_owned(),
            rows_before: self.rows_before,
        }
    }
}

/// The stored bytes of a value in hexadecimal, or `N` for null.
fn as_text(values: &ColumnData, row: usize) -> String {
    if values.is_null(row) {
        return "N".to_owned();
    }
    values.bytes(row).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The value of the type `ty` that `text` stands for, which is [`as_text`] or `?` for an unknown file.
fn from_text(text: &str, ty: &ColumnType) -> String {
    let bytes = format!(
        "unhex(concat({text}, repeat('0', throwIf({text} = '?', 'the server has read a file that was not listed'))))"
    );
    let stored = match raw(ty.base()) {
        integer @ ColumnType::Int { .. } => format!("reinterpretAs{integer}({bytes})"),
        ColumnType::FixedString(width) => format!("toFixedString({bytes}, {width})"),
        _ => bytes,
    };
    let mut value = typed(ty, &stored, 0);
    if ty.is_nullable() {
        value = format!("if({text} = 'N', NULL, {value})");
    }
    format!("CAST({value}, {})", literal(&ty.to_string()))
}

/// The server stores a date or a time outside its calendar, and shows another.
#[derive(Clone, Copy)]
struct TimeLimits {
    calendar: Calendar,
    is_legacy: bool,
}

impl TimeLimits {
    /// The condition that each date and time in `value` is in the range of its place in `to`.
    fn check(
        self,
        value: &str,
        from: &ColumnType,
        to: &ColumnType,
        depth: usize,
    ) -> Option<String> {
        use ColumnType as T;
        let each = |list: String, from: &T, to: &T| {
            let item = format!("_chload_time{depth}");
            Some(format!("arrayAll({item} -> {}, {list})", self.check(&item, from, to, depth + 1)?))
        };
        let checks: Vec<_> = match (from.base(), to.base()) {
            (T::Array(from), T::Array(to)) => vec![each(value.to_owned(), from, to)],
            (T::Map(from_key, from_value), T::Map(to_key, to_value)) => {
                vec![
                    each(format!("mapKeys({value})"), from_key, to_key),
                    each(format!("mapValues({value})"), from_value, to_value),
                ]
            }
            (T::Tuple(from), T::Tuple(to)) => {
                let members = (1..).zip(from.iter().zip(to));
                members
                    .map(|(number, (from, to))| {
                        self.check(
                            &format!("tupleElement({value}, {number})"),
                            &from.ty,
                            &to.ty,
                            depth,
                        )
                    })
                    .collect()
            }
            (from, to) => vec![self.check_scalar(value, from, to)],
        };
        let checks: Vec<_> = checks.into_iter().flatten().collect();
        if checks.is_empty() { None } else { Some(checks.join(" AND ")) }
    }

    fn check_scalar(self, value: &str, from: &ColumnType, to: &ColumnType) -> Option<String> {
        let (mut least, mut greatest) = to.range(self.calendar)?;
        let (number, first_safe) = match (from.timestamp(), to.timestamp()) {
            (Some((digits, _)), Some((to_digits, _))) => {
                let per_second = 10i128.pow(digits.into());
                let to_per_second = 10i128.pow(to_digits.into());
                least = -(-least * per_second).div_euclid(to_per_second);
                greatest = (greatest * per_second).div_euclid(to_per_second);
                (
                    format!("reinterpretAsInt64({value})"),
                    i128::from(FIRST_SAFE_DAY * DAY) * per_second,
                )
            }
            _ if from.is_date() => (format!("toInt32({value})"), FIRST_GREGORIAN_DAY.into()),
            _ => return None,
        };
        if self.is_legacy {
            least = least.max(first_safe);
        }
        Some(format!(
            "ifNull({number} BETWEEN {} AND {}, 1)",
            least.max(i64::MIN.into()),
            greatest.min(i64::MAX.into())
        ))
    }
}
