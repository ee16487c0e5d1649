//! Installing the engine into the user's cache, once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use etcetera::BaseStrategy;

use crate::base::error::{Error, Result, shorten};

/// The folder that holds the `chdb` package of `version`, which is installed if need be.
pub(super) fn engine(python: &Path, version: &str) -> Result<PathBuf> {
    let cache = cache_folder()?;
    let unwritable = |cause| {
        Error::disk(format_args!("write to {}", cache.display()), cause)
            .with_hint("set CHLOAD_CACHE_DIR")
    };
    let folder =
        std::path::absolute(cache.join(format!("chdb-core-{version}"))).map_err(unwritable)?;
    if folder.is_dir() {
        return Ok(folder);
    }
    fs::create_dir_all(&cache).map_err(unwritable)?;
    let lock = File::create(cache.join("install.lock")).map_err(unwritable)?;
    lock.lock().map_err(unwritable)?;
    // Another process may have installed it while this one waited for the lock.
    if folder.is_dir() {
        return Ok(folder);
    }

    // The folder gets its name only when it is whole.
    let partial = cache.join("installing");
    let _ = fs::remove_dir_all(&partial);
    let mut pip = Command::new(python);
    pip.args(["-m", "pip", "install", "--quiet", "--no-deps", "--only-binary=:all:", "--target"]);
    pip.arg(&partial).arg(format!("chdb-core=={version}"));
    let child = pip
        .current_dir(&cache)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn();
    let child = child.map_err(|cause| no_python(python, &cause))?;
    tracing::info!(
        "installing the ClickHouse engine (chdb-core {version}, 540 MB) into {}, once",
        cache.display()
    );
    let output = child.wait_with_output().map_err(|cause| no_python(python, &cause))?;
    if !output.status.success() {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let last = shorten(stderr.trim().lines().last().unwrap_or("pip failed"), 300);
        return Err(Error::config(format!("cannot install chdb-core {version}: {last}")).with_hint(
            "--local needs pip with access to its package index, on Linux or macOS; or give a server with --url",
        ));
    }
    fs::rename(&partial, &folder).map_err(unwritable)?;
    Ok(folder)
}

fn cache_folder() -> Result<PathBuf> {
    if let Some(folder) = std::env::var_os("CHLOAD_CACHE_DIR") {
        return Ok(folder.into());
    }
    let folders = etcetera::choose_base_strategy().map_err(|cause| {
        Error::disk("find the cache folder", cause).with_hint("set CHLOAD_CACHE_DIR")
    })?;
    Ok(folders.cache_dir().join("chload"))
}

pub(super) fn no_python(python: &Path, cause: &std::io::Error) -> Error {
    Error::config(format!(
        "--local needs Python 3.9 or later, and {} does not run: {cause}",
        python.display()
    ))
    .with_hint("install Python, or name it in CHLOAD_PYTHON")
}
