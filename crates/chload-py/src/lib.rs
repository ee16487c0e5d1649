//! `chload._native`: the library as the Python package calls it.
//!
//! Options arrive as JSON and results leave as JSON; the package gives both their Python shape.

mod destination;
mod error;
mod input;
mod local;
mod options;
mod process;
mod reader;
mod schema;
mod subscriber;
mod wait;

use chload_alloc as _;
use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{destination::Destination, local::Server, reader::Reader};

    #[pymodule_export]
    use crate::options::{
        ConnectionKeywords, InputKeywords, RowKeywords, WriteKeywords, declared_options,
    };

    #[pymodule_export]
    use crate::subscriber::{run_subscriber, watch};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    /// Runs the command, and gives its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| {
            let status = chload_cli::run(arguments);
            // Only a Rust program flushes this on its way out.
            let _ = std::io::stdout().flush();
            status
        })
    }
}
