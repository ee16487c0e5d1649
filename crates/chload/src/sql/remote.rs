//! The table functions by which the server reads Parquet from a bucket.

use super::statement::Statement;
use crate::schema::name::{escape, literal, quote};

/// An object or a pattern, and how the server gets at it. It holds secrets, and so has no `Debug`.
pub(crate) enum Remote {
    /// With no keys, the server uses its own credentials, and with those assumes any `role`.
    S3 {
        url: String,
        keys: Vec<String>,
        role: Option<String>,
    },
    S3Collection {
        name: String,
        path: String,
    },
    Azure {
        connection: String,
        container: String,
        path: String,
    },
    AzureCollection {
        name: String,
        path: String,
    },
}

/// Nothing is quietly absent, and an unreachable store does not stall the load.
const STRICT: &[(&str, &str)] = &[
    ("s3_throw_on_zero_files_match", "1"),
    ("azure_throw_on_zero_files_match", "1"),
    ("s3_ignore_file_doesnt_exist", "0"),
    ("azure_ignore_file_doesnt_exist", "0"),
    ("input_format_parquet_allow_missing_columns", "0"),
    ("use_hive_partitioning", "0"),
    ("s3_retry_attempts", "2"),
    ("azure_sdk_max_retries", "2"),
    ("azure_max_single_read_retries", "2"),
];

/// A call of a table function. Its secrets are parameters, which no error echoes.
#[derive(Clone)]
pub(super) struct TableCall {
    pub text: String,
    params: Vec<(String, String)>,
    uses_own_credentials: bool,
}

impl TableCall {
    /// Reads `remote` with the columns of `structure`, on all nodes of any `cluster`. The names of the
    /// parameters start with `prefix`.
    pub fn new(remote: &Remote, structure: &str, cluster: Option<&str>, prefix: &str) -> Self {
        let mut params = Vec::new();
        let mut bind = |value: &str| {
            let name = format!("{prefix}{}", params.len());
            params.push((name.clone(), escape(value)));
            format!("{{{name}:String}}")
        };
        let structure = literal(structure);
        let by_name = format!("format = 'Parquet', structure = {structure}");
        let (function, arguments) = match remote {
            Remote::S3 { url, keys, role } => {
                let mut arguments = vec![bind(url)];
                arguments.extend(keys.iter().map(|key| bind(key)));
                arguments.extend(["'Parquet'".to_owned(), structure]);
                arguments.extend(
                    role.iter().map(|role| format!("extra_credentials(role_arn = {})", bind(role))),
                );
                ("s3", arguments.join(", "))
            }
            Remote::S3Collection { name, path } => {
                ("s3", format!("{}, filename = {}, {by_name}", quote(name), bind(path)))
            }
            Remote::Azure { connection, container, path } => {
                let place = [connection, container, path].map(|value| bind(value)).join(", ");
                ("azureBlobStorage", format!("{place}, 'Parquet', 'auto', {structure}"))
            }
            Remote::AzureCollection { name, path } => (
                "azureBlobStorage",
                format!("{}, blob_path = {}, {by_name}", quote(name), bind(path)),
            ),
        };
        let text = match cluster {
            Some(cluster) => format!("{function}Cluster({}, {arguments})", literal(cluster)),
            None => format!("{function}({arguments})"),
        };
        let uses_own_credentials = matches!(remote, Remote::S3 { keys, .. } if keys.is_empty());
        Self { text, params, uses_own_credentials }
    }

    /// Gives `statement`, which holds the call, its parameters and settings.
    pub fn complete(&self, statement: Statement) -> Statement {
        let mut statement = statement.bind_all(&self.params).with(STRICT);
        if self.uses_own_credentials {
            statement = statement.set("s3_allow_server_credentials_in_user_queries", "1");
        }
        statement.secret = true;
        statement
    }
}
