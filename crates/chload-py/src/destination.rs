//! The library's destination.

use std::fmt::Display;
use std::sync::Mutex;

use chload::{Connection, Source, TableName, Write};
use pyo3::prelude::*;
use serde::Serialize;

use crate::error::{OrRaise, config};
use crate::input;
use crate::local::Server;
use crate::options::{Keywords, seconds};
use crate::process::{ProcessLocal, lock};
use crate::reader::Reader;
use crate::wait::{Call, wait};

/// A table's name, what `chload._input.adapt` made of its data, and its keywords.
type WriteArguments<'py> = (String, Bound<'py, PyAny>, String);

/// A report or a plan, as JSON and in words.
pub type Described = (String, String);

#[pyclass(frozen, module = "chload._native")]
pub struct Destination {
    connection: Connection,
    own: Mutex<ProcessLocal<chload::Destination>>,
}

impl Destination {
    /// The destination whose pooled connections are this process's.
    pub fn get(&self, py: Python<'_>) -> PyResult<chload::Destination> {
        if let Some(destination) = lock(&self.own).get() {
            return Ok(destination.clone());
        }
        let destination = chload::Destination::new(self.connection.clone()).or_raise(py)?;
        *lock(&self.own) = ProcessLocal::new(destination.clone());
        Ok(destination)
    }
}

#[pymethods]
impl Destination {
    #[new]
    fn new(py: Python<'_>, keywords: &str, local: Option<&Server>) -> PyResult<Self> {
        let local = local.map(|server| server.connection.clone());
        let connection =
            Keywords::parse(keywords).and_then(|k| k.connection(local)).or_raise(py)?;
        let destination = chload::Destination::new(connection.clone()).or_raise(py)?;
        Ok(Self { connection, own: Mutex::new(ProcessLocal::new(destination)) })
    }

    #[getter]
    fn url(&self) -> &str {
        self.connection.url()
    }

    fn write_all(
        &self,
        py: Python<'_>,
        writes: Vec<WriteArguments<'_>>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Vec<Described>> {
        let (destination, mut call) = (self.get(py)?, Call::new(progress));
        let writes =
            writes.iter().map(|one| write(one, &mut call)).collect::<PyResult<Vec<_>>>()?;
        let reports = call.change(py, async move { destination.write_all(writes).await })?;
        reports.iter().map(described).collect::<chload::Result<_>>().or_raise(py)
    }

    fn plan(
        &self,
        py: Python<'_>,
        arguments: WriteArguments<'_>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Described> {
        let (destination, mut call) = (self.get(py)?, Call::new(progress));
        let write = write(&arguments, &mut call)?;
        call.wait(py, async move { described(&destination.prepare(write).await?.dry_run().await?) })
    }

    fn delete(
        &self,
        py: Python<'_>,
        table: &str,
        keywords: &str,
        dry_run: bool,
    ) -> PyResult<Described> {
        let (destination, mut call) = (self.get(py)?, Call::new(None));
        let delete = Keywords::parse(keywords).and_then(|k| k.delete(table)).or_raise(py)?;
        if dry_run {
            return wait(py, async move { described(&destination.plan_delete(&delete).await?) });
        }
        let delete = delete.monitor(call.monitor());
        call.change(py, async move { described(&destination.delete(&delete).await?) })
    }

    fn read(&self, py: Python<'_>, table: &str, keywords: &str) -> PyResult<Reader> {
        let (destination, read) = (self.get(py)?, read(py, table, keywords)?);
        wait(py, async move { destination.read(&read).await }).map(Reader::new)
    }

    fn count(&self, py: Python<'_>, table: &str, keywords: &str) -> PyResult<u64> {
        let (destination, read) = (self.get(py)?, read(py, table, keywords)?);
        wait(py, async move { destination.count(&read).await })
    }

    fn count_by(
        &self,
        py: Python<'_>,
        table: &str,
        keywords: &str,
        column: String,
    ) -> PyResult<Vec<(Option<String>, u64)>> {
        let (destination, read) = (self.get(py)?, read(py, table, keywords)?);
        wait(py, async move { destination.count_by(&read, &column).await })
    }

    fn check(&self, py: Python<'_>, table: Option<&str>) -> PyResult<String> {
        let destination = self.get(py)?;
        let table = table.map(str::parse::<TableName>).transpose().or_raise(py)?;
        wait(py, async move { json(&destination.check(table.as_ref()).await?) })
    }

    fn databases(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let destination = self.get(py)?;
        wait(py, async move { destination.databases().await })
    }

    fn clean(&self, py: Python<'_>, older_than: f64, dry_run: bool) -> PyResult<String> {
        let (destination, age) = (self.get(py)?, seconds("older_than", older_than).or_raise(py)?);
        wait(py, async move {
            json(&match dry_run {
                true => destination.plan_clean(age).await?,
                false => destination.clean(age).await?,
            })
        })
    }

    fn sql(&self, py: Python<'_>, query: String, format: String) -> PyResult<String> {
        let destination = self.get(py)?;
        wait(py, async move { destination.sql(&query, &format).await?.text().await })
    }
}

fn write((table, data, keywords): &WriteArguments<'_>, call: &mut Call) -> PyResult<Write> {
    let configure = |source: Source| {
        let keywords = Keywords::parse(keywords)?;
        let write = Write::new(table.parse()?, source.options(keywords.deal()?));
        Ok(write.mode(keywords.mode()?).options(keywords.deal()?))
    };
    let write: chload::Result<Write> = configure(input::source(data, call.caller())?);
    Ok(write.or_raise(data.py())?.monitor(call.monitor()))
}

fn read(py: Python<'_>, table: &str, keywords: &str) -> PyResult<chload::Read> {
    Keywords::parse(keywords).and_then(|keywords| keywords.read(table)).or_raise(py)
}

fn json(value: &impl Serialize) -> chload::Result<String> {
    serde_json::to_string(value).map_err(|cause| config(cause.to_string()))
}

pub fn described(value: &(impl Serialize + Display)) -> chload::Result<Described> {
    Ok((json(value)?, value.to_string()))
}
