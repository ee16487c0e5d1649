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
    "retryable": error.is_retryable(),
        "partitions": error.partitions(),
        "file": place.file,
        "row": place.row,
        "line": place.line,
        "column": place.column,
        "value": place.value,
    });
    let arguments = (format!("{:?}", error.kind()), error.to_string(), fields.to_string());
    let built =
        py.import("chload.errors").and_then(|errors| errors.call_method1("_build", arguments));
    built.map_or_else(|failure| failure, PyErr::from_value)
}

/// The exceptions of `chload.errors` that another try with the same input would raise again.
const LASTING: [(&str, ErrorKind); 5] = [
    ("ConfigError", ErrorKind::Config),
    ("InputError", ErrorKind::Input),
    ("SchemaError", ErrorKind::Schema),
    ("DataError", ErrorKind::Data),
    ("InternalError", ErrorKind::Internal),
];

/// An exception of a watched function as the failure of its run. Any but those in [`LASTING`] may
/// pass, so the watch tries again.
pub fn failure(py: Python<'_>, raised: PyErr) -> Error {
    for (name, kind) in LASTING {
        let class = py.import("chload.errors").and_then(|errors| errors.getattr(name));
        if class.is_ok_and(|class| raised.is_instance(py, &class)) {
            return Error::new(kind, raised.value(py).to_string()).with_source(raised);
        }
    }
    let traceback = raised.traceback(py).and_then(|frames| frames.format().ok());
    let message = format!("the function raised {raised}\n{}", traceback.unwrap_or_default());
    Error::new(ErrorKind::Input, message.trim_end()).transient().with_source(raised)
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
