//! A local server.

use std::path::PathBuf;
use std::sync::Mutex;

use chload::{Connection, Local, LocalServer};
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::process::lock;
use crate::wait::{blocking, wait};

#[pyclass(frozen, module = "chload._native")]
pub struct Server {
    pub connection: Connection,
    #[pyo3(get)]
    password: String,
    server: Mutex<Option<LocalServer>>,
}

#[pymethods]
impl Server {
    #[new]
    fn new(
        py: Python<'_>,
        folder: PathBuf,
        python: PathBuf,
        site_packages: Option<PathBuf>,
    ) -> PyResult<Self> {
        let mut local = Local::new(folder).python(python);
        if let Some(folder) = site_packages {
            local = local.site_packages(folder);
        }
        let server = wait(py, blocking(move || local.start()))?;
        let password = server.password().or_raise(py)?;
        Ok(Self { connection: server.connection(), password, server: Mutex::new(Some(server)) })
    }

    /// Closes this process's end of the pipe that keeps the server alive. The process that started
    /// it then waits for it to stop; a forked child cannot wait for it, and leaves it running.
    fn release(&self, py: Python<'_>) {
        let server = lock(&self.server).take();
        py.detach(|| drop(server));
    }
}
