//! The library's errors as Python exceptions.

use chload::{Error, ErrorKind};
use pyo3::prelude::*;

/// The exception of `chload.errors` for `error`, with its fields.
pub fn exception(py: Python<'_>, error: &Error) -> PyErr {
    let place = error.location();
    let fields = serde_json::json!({
        "message": error.message(),
        "hint": error.hint(),
        "table": error.table(),
        "code": error.code(),
        "partitions": error.partitions(),
        "file": place.file,
        "row": place.row,
        "line": place.line,
        "column": place.column,
        "value": place.value,
    });
    let arguments = (format!("{:?}", error.kind()), error.to_string(), fields.to_string());
    let built = py.import("chload.errors").and_then(|m| m.call_method1("_build", arguments));
    built.map_or_else(|failure| failure, PyErr::from_value)
}

/// An exception as the failure of a watched run. The kind decides whether the run is tried again:
/// not if this package has refused the data, but after any other exception, which may pass.
pub fn failure(py: Python<'_>, raised: &PyErr) -> Error {
    let is_own = |name: &str| {
        let class = py.import("chload.errors").and_then(|errors| errors.getattr(name));
        class.is_ok_and(|class| raised.is_instance(py, &class))
    };
    if ["ConfigError", "InputError", "SchemaError", "DataError"].into_iter().any(is_own) {
        return Error::new(ErrorKind::Input, raised.value(py).to_string());
    }
    let traceback = raised.traceback(py).and_then(|frames| frames.format().ok());
    let message = format!("the function raised {raised}\n{}", traceback.unwrap_or_default());
    Error::new(ErrorKind::Storage, message.trim_end())
}

pub fn config(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Config, message)
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for chload::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error))
    }
}
