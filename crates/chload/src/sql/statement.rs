//! A statement, with its bound values and its settings.

use bytes::Bytes;

use super::condition::Condition;
use crate::base::error::shorten;
use crate::schema::name::escape;
use crate::schema::user_sql;

/// What every statement of ours relies on, whatever the user's profile says. A setting is sent only
/// if the server knows it and has another value.
const BASELINE: &[(&str, &str)] = &[
    // Results are whole and current, and their failures visible.
    ("limit", "0"),
    ("offset", "0"),
    ("result_overflow_mode", "throw"),
    ("read_overflow_mode", "throw"),
    ("set_overflow_mode", "throw"),
    ("distinct_overflow_mode", "throw"),
    ("group_by_overflow_mode", "throw"),
    ("timeout_overflow_mode", "throw"),
    ("use_query_cache", "0"),
    // On 26.3, this cache lets one query hide parts with deleted rows from the next.
    ("use_query_condition_cache", "0"),
    ("skip_unavailable_shards", "0"),
    ("empty_result_for_aggregation_by_empty_set", "0"),
    ("http_write_exception_in_output_format", "0"),
    ("output_format_json_quote_64bit_integers", "0"),
    ("send_progress_in_http_headers", "0"),
    // Definitions mean what they say.
    ("data_type_default_nullable", "0"),
    ("flatten_nested", "0"),
    ("show_table_uuid_in_table_create_query_if_not_nil", "0"),
    // A statement has taken effect when it returns.
    ("async_insert", "0"),
    ("distributed_foreground_insert", "1"),
    // A query id that is sent again waits for its statement, and does not cancel it.
    ("replace_running_query", "0"),
];

/// What a write's own statements rely on besides. A user's read keeps the profile's values.
const OWN_WORK: &[(&str, &str)] = &[
    // A statement runs on the replica that it was sent to, and sees all parts that are there.
    ("enable_parallel_replicas", "0"),
    ("allow_experimental_parallel_reading_from_replicas", "0"),
    ("parallel_distributed_insert_select", "0"),
    ("prefer_localhost_replica", "1"),
    ("select_sequential_consistency", "0"),
    // Rows that are copied have their lightweight updates.
    ("apply_patch_parts", "1"),
    // A replica that is down holds nothing up.
    ("insert_quorum", "0"),
    ("distributed_ddl_output_mode", "throw_only_active"),
    // Rules for people's queries do not suit those that count a table's parts.
    ("force_index_by_date", "0"),
    ("force_primary_key", "0"),
    ("force_optimize_projection", "0"),
    ("force_optimize_skip_unused_shards", "0"),
];

#[derive(Clone, Debug)]
pub(crate) struct Statement {
    pub text: String,
    /// Bound values by name, in ClickHouse's escaped form.
    pub params: Vec<(String, String)>,
    /// Parameters of the HTTP interface, sent as they are.
    pub options: Vec<(String, String)>,
    /// Rows that go with the request as a temporary table, and its name.
    pub table: Option<(String, Bytes)>,
    settings: Vec<(&'static str, String)>,
    /// Whether the parameters must stay out of the URL.
    pub(super) secret: bool,
}

impl Statement {
    /// A statement of ours. Its result, if any, is one JSON array per row.
    pub fn new(text: impl Into<String>) -> Self {
        Self::reading(text).with(OWN_WORK)
    }

    /// A query that reads rows for the user.
    pub(super) fn reading(text: impl Into<String>) -> Self {
        Self::verbatim(text, "JSONCompactEachRow").with(BASELINE)
    }

    /// The user's own statement, under the user's own settings.
    pub fn verbatim(text: impl Into<String>, format: &str) -> Self {
        Self {
            text: text.into(),
            params: Vec::new(),
            options: vec![("default_format".to_owned(), format.to_owned())],
            table: None,
            settings: Vec::new(),
            secret: false,
        }
    }

    /// Binds `{name:String}`.
    pub fn bind(mut self, name: &str, value: &str) -> Self {
        self.params.push((name.to_owned(), escape(value)));
        self
    }

    /// Binds values that are already in their escaped form.
    pub fn bind_all(mut self, params: &[(String, String)]) -> Self {
        for param in params {
            if !self.params.iter().any(|(name, _)| *name == param.0) {
                self.params.push(param.clone());
            }
        }
        self
    }

    pub fn set(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.settings.retain(|(earlier, _)| *earlier != name);
        self.settings.push((name, value.into()));
        self
    }

    /// Leaves a setting as the user has it.
    pub(super) fn unset(mut self, name: &str) -> Self {
        self.settings.retain(|(earlier, _)| *earlier != name);
        self
    }

    /// Whether the statement gives the setting `name` this value.
    pub fn has(&self, name: &str, value: &str) -> bool {
        self.settings.iter().any(|setting| setting.0 == name && setting.1 == value)
    }

    pub fn with(mut self, settings: &[(&'static str, &str)]) -> Self {
        for (name, value) in settings {
            self = self.set(name, *value);
        }
        self
    }

    /// Adds the bound values and the setting that the statement's `condition` needs.
    pub(super) fn under(self, condition: Option<&Condition>) -> Self {
        let Some(Condition { params, matches_nulls, .. }) = condition else {
            return self;
        };
        self.bind_all(params).set("transform_null_in", if *matches_nulls { "1" } else { "0" })
    }

    /// Binds the values of a `filter` that is in one of its subqueries.
    pub fn filtered(self, filter: Option<&Condition>) -> Self {
        self.under(filter)
    }

    pub fn with_table(mut self, name: &str, structure: &str, format: &str, rows: Bytes) -> Self {
        self.options.push((format!("{name}_structure"), structure.to_owned()));
        self.options.push((format!("{name}_format"), format.to_owned()));
        self.table = Some((name.to_owned(), rows));
        self
    }

    /// The text for a person, with the bound values as a comment.
    pub fn shown(&self) -> String {
        let mut shown = String::new();
        if !self.has_secret_params() {
            for (name, value) in &self.params {
                shown += &format!("-- {name} = {}\n", shorten(value, 2000));
            }
        }
        shown + &self.public_text()
    }

    /// The text, without what the user gives to table functions.
    pub fn public_text(&self) -> String {
        if self.secret { self.text.clone() } else { user_sql::without_secrets(&self.text) }
    }

    fn has_secret_params(&self) -> bool {
        self.secret || !self.secret_params().is_empty()
    }

    /// The bound values that the user gives to table functions.
    fn secret_params(&self) -> Vec<&str> {
        if self.params.is_empty() {
            return Vec::new();
        }
        let mut values = Vec::new();
        for range in user_sql::secret_arguments(&self.text) {
            for placeholder in user_sql::placeholders(&self.text[range]) {
                let bound = self.params.iter().find(|(name, _)| name == placeholder.name);
                values.extend(bound.map(|(_, value)| value.as_str()));
            }
        }
        values
    }

    /// A `message` of the server about this statement, without what the user gives to table functions.
    pub fn redact(&self, message: &str) -> String {
        /// Shorter text is no password, and would be found all over the message.
        const SHORTEST: usize = 4;
        if self.secret {
            return message.to_owned();
        }
        let literals = user_sql::secret_literals(&self.text);
        let mut secrets = self.secret_params();
        for (span, value) in &literals {
            secrets.extend([value.as_str(), &self.text[span.start + 1..span.end - 1]]);
        }
        secrets.retain(|secret| secret.len() >= SHORTEST);
        let mut redacted = message.to_owned();
        if !secrets.is_empty()
            && let Some(start) = message.find("failed at position")
        {
            // The excerpt that follows may end in the middle of one.
            redacted.truncate(message[start..].find(" (").map_or(start, |end| start + end));
        }
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(redacted, |text, secret| text.replace(secret, "…"))
    }

    /// Whether the statement goes as a form, with its parameters in the body.
    pub fn is_form(&self) -> bool {
        // Proxies commonly take no URL of more than 8 KB, and encoding may triple a value.
        const MOST_BYTES_IN_URL: usize = 2000;
        let bytes: usize = self.params.iter().map(|(name, value)| name.len() + value.len()).sum();
        self.table.is_some() || bytes > MOST_BYTES_IN_URL || self.has_secret_params()
    }

    pub fn settings(&self) -> impl Iterator<Item = (&'static str, String)> {
        let limits = if self.text.len() > 20_000 { WIDE } else { &[] };
        let limits = limits.iter().map(|(name, value)| (*name, (*value).to_owned()));
        self.settings.iter().cloned().chain(limits)
    }
}

/// Room for the definition of a table with thousands of columns, which the server parses again
/// whenever it copies or alters it.
pub(super) const WIDE: &[(&str, &str)] = &[
    ("max_query_size", "67108864"),
    ("max_ast_elements", "5000000"),
    ("max_expanded_ast_elements", "50000000"),
];
