//! Files at `http://` and `https://` URLs. Each is downloaded once, so all passes see the same bytes.

use std::io::Write;
use std::path::Path;
use std::time::Duration;

use reqwest::{StatusCode, Url};
use twox_hash::XxHash3_128 as Hasher;

use crate::base::error::{Error, ErrorKind, Result};
use crate::input::file::{InputFile, temporary_file};

/// How long a server may stay silent.
const PATIENCE: Duration = Duration::from_secs(60);

pub(super) fn is_url(path: &Path) -> bool {
    path.to_str()
        .and_then(|text| text.split_once("://"))
        .is_some_and(|(scheme, _)| matches!(&*scheme.to_ascii_lowercase(), "http" | "https"))
}

pub(super) fn download(url: &str) -> Result<InputFile> {
    let url = Url::parse(url)
        .map_err(|cause| Error::config(format!("the URL of an input is not valid: {cause}")))?;
    let name = shown(&url);
    let runtime = tokio::runtime::Handle::try_current()
        .map_err(|_| Error::config("reading a URL needs a Tokio runtime"))?;
    runtime.block_on(fetch(url, &name)).map_err(|error| error.in_file(&name))
}

/// `url` without what may be secret. A hash stands for its query, since that may choose the file.
fn shown(url: &Url) -> String {
    let name = format!("{}{}", url.origin().ascii_serialization(), url.path());
    match url.query() {
        Some(query) => format!("{name}?{:016x}", Hasher::oneshot(query.as_bytes()) as u64),
        None => name,
    }
}

async fn fetch(url: Url, name: &str) -> Result<InputFile> {
    let mut builder = reqwest::Client::builder()
        .user_agent(concat!("chload/", env!("CARGO_PKG_VERSION")))
        .referer(false)
        .connect_timeout(PATIENCE)
        .read_timeout(PATIENCE)
        .https_only(url.scheme() == "https");
    if matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
        builder = builder.no_proxy();
    }
    let mut response = builder.build().map_err(failed)?.get(url).send().await.map_err(failed)?;
    let status = response.status();
    if status != StatusCode::OK {
        let may_pass = status.is_server_error()
            || matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::NOT_FOUND);
        let error = Error::input(format!("the server answers {status}"));
        return Err(if may_pass { error.transient() } else { error });
    }

    let mut file = temporary_file()?;
    let mut hasher = Hasher::new();
    let mut length = 0;
    while let Some(bytes) = response.chunk().await.map_err(failed)? {
        file.write_all(&bytes).map_err(Error::temporary)?;
        hasher.write(&bytes);
        length += bytes.len() as u64;
    }
    Ok(InputFile::downloaded(name, file, length, hasher.finish_128()))
}

fn failed(cause: reqwest::Error) -> Error {
    let cause = cause.without_url();
    let mut innermost: &dyn std::error::Error = &cause;
    while let Some(source) = innermost.source() {
        innermost = source;
    }
    Error::new(ErrorKind::Storage, format!("cannot download the file: {innermost}")).transient()
}
