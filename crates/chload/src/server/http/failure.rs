//! What a failed request means: its kind, whether it ran, and what to do.

use reqwest::StatusCode;

use crate::base::error::{Error, ErrorKind, RUN_AGAIN, Retry, shorten};
use crate::options::Connection;

/// ClickHouse's error codes, as far as chload acts on them.
pub(crate) mod code {
    pub const BAD_ARGUMENTS: u32 = 36;
    pub const NOT_IMPLEMENTED: u32 = 48;
    pub const TABLE_ALREADY_EXISTS: u32 = 57;
    pub const UNKNOWN_TABLE: u32 = 60;
    pub const SYNTAX_ERROR: u32 = 62;
    pub const UNKNOWN_DATABASE: u32 = 81;
    pub const TIMEOUT_EXCEEDED: u32 = 159;
    pub const READONLY: u32 = 164;
    pub const ILLEGAL_AGGREGATION: u32 = 184;
    pub const QUERY_IS_RUNNING: u32 = 216;
    pub const TABLE_IS_DROPPED: u32 = 218;
    pub const REPLICA_ALREADY_EXISTS: u32 = 253;
    pub const TOO_FEW_LIVE_REPLICAS: u32 = 285;
    pub const UNFINISHED: u32 = 341;
    pub const SUPPORT_IS_DISABLED: u32 = 344;
    pub const SESSION_NOT_FOUND: u32 = 372;
    pub const SESSION_IS_LOCKED: u32 = 373;
    pub const SETTING_CONSTRAINT: u32 = 452;
    pub const ACCESS_DENIED: u32 = 497;
}

const BODY_LIMIT: &str = "raise that limit, which nginx calls client_max_body_size and sets to 1 MB; \
    or send the rows through a bucket with --staging";

/// The error for an exception's `text`, which starts `Code: 60. DB::Exception: `.
pub(super) fn exception(text: &str, header_code: Option<u32>) -> Error {
    let text = &text[text.find("Code: ").unwrap_or(0)..];
    let code_in_text =
        text.strip_prefix("Code: ").and_then(|rest| rest.split_once('.')?.0.parse().ok());
    let message = text.split_once("DB::Exception: ").map_or(text, |(_, message)| message);
    let message = message.rsplit_once(" (version ").map_or(message, |(message, _)| message);
    let message = shorten(message.trim(), 1500);
    let Some(code) = header_code.or(code_in_text) else {
        return Error::new(ErrorKind::Server, format!("the server failed: {message}"));
    };
    let server_error = |kind| Error::new(kind, format!("server error {code}: {message}"));
    match code {
        // The user is unknown, or the password is wrong or missing.
        192 | 193 | 194 | 516 => Error::new(
            ErrorKind::Access,
            format!("the server refused the user or password (server error {code})"),
        )
        .with_hint("check --user and CLICKHOUSE_PASSWORD"),
        // The user is read-only, or lacks a grant.
        code::READONLY | code::ACCESS_DENIED => server_error(ErrorKind::Access),
        code::UNKNOWN_TABLE | code::UNKNOWN_DATABASE | code::TABLE_IS_DROPPED => {
            server_error(ErrorKind::TableNotFound)
        }
        // Too many queries at once, or this replica is yet to apply another's `ALTER`.
        202 | 517 | code::SESSION_IS_LOCKED | code::SESSION_NOT_FOUND => {
            server_error(ErrorKind::Server).with_retry(Retry::Unsent)
        }
        // The body was cut on its way, one of the server's own connections broke, or the server is
        // stopping or has lost its Keeper.
        3 | 32 | 33 | 209 | 210 | 236 | 242 | 319 | 999 | code::QUERY_IS_RUNNING => {
            server_error(ErrorKind::Server).with_retry(Retry::Uncertain)
        }
        _ => server_error(ErrorKind::Server),
    }
    .with_code(code)
}

/// The error for a reply that is not a success.
pub(super) fn reply(
    status: StatusCode,
    code: Option<u32>,
    body: &str,
    connection: &Connection,
) -> Error {
    if code.is_some() || body.starts_with("Code: ") {
        return exception(body, code);
    }
    if status == StatusCode::PAYLOAD_TOO_LARGE {
        let message = format!(
            "{} answered {status}: a proxy limits the size of request bodies",
            connection.url
        );
        return Error::new(ErrorKind::Connection, message).with_hint(BODY_LIMIT);
    }
    let (kind, retry) = match status.as_u16() {
        429 => (ErrorKind::Connection, Retry::Unsent),
        408 | 500..=599 => (ErrorKind::Connection, Retry::Uncertain),
        401 | 403 | 407 => (ErrorKind::Access, Retry::Never),
        _ => (ErrorKind::Connection, Retry::Never),
    };
    let first_line = shorten(body.trim().lines().next().unwrap_or_default(), 200);
    let message = format!("{} answered {status} {first_line}", connection.url);
    let error = Error::new(kind, message.trim_end()).with_retry(retry);
    match retry {
        Retry::Never => {
            error.with_hint("check that the URL is that of ClickHouse's HTTP interface")
        }
        _ => error,
    }
}

/// The error for a request that got no whole reply.
pub(super) fn transport(error: reqwest::Error, connection: &Connection) -> Error {
    let connecting = error.is_connect();
    // The URL holds bound values, which are not for messages.
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
    let cause = causes.last().map(ToString::to_string).unwrap_or_default();
    if !connecting {
        let error = broken(&cause, connection);
        if connection.url.scheme() == "http" && cause.contains("invalid HTTP") {
            return error
                .with_retry(Retry::Never)
                .with_hint("if the port speaks TLS, use https://");
        }
        return error;
    }
    // rustls's errors arrive wrapped as text, so they are told apart by it.
    let (hint, retry) = if cause.contains("certificate") {
        ("if the server has a private CA, name it with --ca-file", Retry::Never)
    } else if cause.contains("corrupt message") {
        ("this port does not speak TLS: use http:// or CLICKHOUSE_SECURE=false", Retry::Never)
    } else {
        ("check the address, and that the server is running", Retry::Unsent)
    };
    Error::new(ErrorKind::Connection, format!("cannot connect to {}: {cause}", connection.url))
        .with_hint(hint)
        .with_retry(retry)
}

/// The error for an exchange that began and did not end.
pub(super) fn broken(cause: &str, connection: &Connection) -> Error {
    Error::new(
        ErrorKind::Connection,
        format!("the connection to {} failed: {cause}", connection.url),
    )
    .with_retry(Retry::Uncertain)
}

/// The error for a request that a load balancer keeps sending to other servers.
pub(super) fn replica_unreached() -> Error {
    Error::new(ErrorKind::Connection, "the replica that this load began on is no longer reached")
        .with_hint(RUN_AGAIN)
        .with_retry(Retry::Unsent)
}

pub(super) fn timed_out(connection: &Connection) -> Error {
    broken(&format!("no answer within {:?}", connection.timeout), connection)
        .with_hint("--timeout sets how long to wait")
}

/// Whether `tail` ends as the text of an exception does, with the server's version.
pub(super) fn ends_with_version(tail: &[u8]) -> bool {
    const LONGEST_ENDING: usize = 64;
    let ending = &tail[tail.len().saturating_sub(LONGEST_ENDING)..];
    memchr::memmem::find(ending, b") (version ").is_some()
}

/// Finds the exception that a server appends when it fails after status 200. With the `tag` that
/// the server announced, data cannot be mistaken for one. Older servers have no tag, and for those
/// it is looked for only if the way that the body ended `is_suspect`.
pub(crate) fn trailer(tail: &[u8], tag: Option<&str>, is_suspect: bool) -> Option<Error> {
    let start = match tag {
        Some(tag) => {
            let opening = format!("__exception__\r\n{tag}\r\n");
            memchr::memmem::find(tail, opening.as_bytes())? + opening.len()
        }
        None if is_suspect => memchr::memmem::rfind(tail, b"Code: ")?,
        None => return None,
    };
    let text = String::from_utf8_lossy(&tail[start..]);
    if tag.is_none() && !text.contains("DB::Exception") {
        return None;
    }
    Some(exception(&text, None))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TAIL: &[u8] = b"\0\0\r\n__exception__\r\nabc\r\nCode: 395. DB::Exception: Boom. \
        (FUNCTION_THROW_IF_VALUE_IS_NON_ZERO) (version 26.11.1.1)\n99 abc\r\n__exception__\r\n";

    #[test]
    fn a_trailer_gives_its_code_and_message() {
        let error = trailer(TAIL, Some("abc"), false).unwrap();
        assert_eq!(error.code(), Some(395));
        assert_eq!(
            error.message(),
            "server error 395: Boom. (FUNCTION_THROW_IF_VALUE_IS_NON_ZERO)"
        );
    }

    #[test]
    fn data_that_looks_like_a_trailer_is_data() {
        assert!(trailer(TAIL, Some("other"), true).is_none());
        assert!(trailer(TAIL, None, false).is_none());
        assert_eq!(trailer(TAIL, None, true).unwrap().code(), Some(395));
    }
}
