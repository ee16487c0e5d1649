//! The library's destination.

use std::fmt::Display;
use std::sync::Mutex;

use chload::support::{Spelling, bug};
use chload::{Connection, TableName, Undo, Write};
use pyo3::prelude::*;
use serde::Serialize;

use crate::error::OrRaise;
use crate::input;
use crate::local::Server;
use crate::options::{ConnectionKeywords, RowKeywords, WriteKeywords, seconds};
use crate::process::{ProcessLocal, lock};
use crate::reader::Reader;
use crate::wait::{Call, wait};

/// A table's name, what `chload._input.adapt` made of its data, and its keywords.
type WriteArguments<'py> = (String, Bound<'py, PyAny>, Py<WriteKeywords>);

/// A report or a plan, as JSON and in words.
pub type Described = (String, String);

#[pyclass(frozen, module = "chload._native")]
pub struct Destination {
    connection: Connection,
    pooled: Mutex<ProcessLocal<chload::Destination>>,
}

impl Destination {
    /// The destination whose pooled connections are this process's.
    pub fn get(&self, py: Python<'_>) -> PyResult<chload::Destination> {
        if let Some(destination) = lock(&self.pooled).get() {
            return Ok(destination.clone());
        }
        let destination = chload::Destination::new(self.connection.clone()).or_raise(py)?;
        *lock(&self.pooled) = ProcessLocal::new(destination.clone());
        Ok(destination)
    }
}

#[pymethods]
impl Destination {
    #[new]
    fn new(
        py: Python<'_>,
        keywords: &ConnectionKeywords,
        local: Option<&Server>,
    ) -> PyResult<Self> {
        let local = local.map(|server| server.connection.clone());
        let connection = keywords.0.resolve(local, Spelling::Keyword).or_raise(py)?;
        let destination = chload::Destination::new(connection.clone()).or_raise(py)?;
        Ok(Self { connection, pooled: Mutex::new(ProcessLocal::new(destination)) })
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
        let destination = self.get(py)?;
        let mut call = Call::new(progress);
        let writes = writes.iter().map(|arguments| write(arguments, &mut call));
        let writes = writes.collect::<PyResult<Vec<_>>>()?;
        let reports = call.change(py, async move { destination.write_all(writes).await })?;
        reports.iter().map(described).collect::<chload::Result<_>>().or_raise(py)
    }

    fn plan(
        &self,
        py: Python<'_>,
        arguments: WriteArguments<'_>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Described> {
        let destination = self.get(py)?;
        let mut call = Call::new(progress);
        let write = write(&arguments, &mut call)?;
        call.wait(py, async move { described(&destination.prepare(write).await?.dry_run().await?) })
    }

    fn delete(
        &self,
        py: Python<'_>,
        table: &str,
        keywords: &RowKeywords,
        dry_run: bool,
    ) -> PyResult<Described> {
        let destination = self.get(py)?;
        let delete = keywords.delete(table).or_raise(py)?;
        if dry_run {
            return wait(py, async move { described(&destination.plan_delete(&delete).await?) });
        }
        let mut call = Call::new(None);
        let delete = delete.monitor(call.monitor());
        call.change(py, async move { described(&destination.delete(&delete).await?) })
    }

    fn undo(
        &self,
        py: Python<'_>,
        table: &str,
        load: Option<String>,
        dry_run: bool,
    ) -> PyResult<Described> {
        let destination = self.get(py)?;
        let undo = Undo::new(table.parse().or_raise(py)?).load(load);
        if dry_run {
            return wait(py, async move { described(&destination.plan_undo(&undo).await?) });
        }
        let mut call = Call::new(None);
        let undo = undo.monitor(call.monitor());
        call.change(py, async move { described(&destination.undo(&undo).await?) })
    }

    fn history(&self, py: Python<'_>, table: Option<&str>) -> PyResult<Vec<Described>> {
        let destination = self.get(py)?;
        let table = table.map(str::parse::<TableName>).transpose().or_raise(py)?;
        wait(py, async move {
            destination.history(table.as_ref()).await?.iter().map(described).collect()
        })
    }

    fn read(
        &self,
        py: Python<'_>,
        table: &str,
        keywords: &RowKeywords,
        columns: Vec<String>,
        binary: Vec<String>,
    ) -> PyResult<Reader> {
        let destination = self.get(py)?;
        let read = keywords.read(table).or_raise(py)?.columns(columns).binary(binary);
        wait(py, async move { destination.read(&read).await }).map(Reader::new)
    }

    fn count(&self, py: Python<'_>, table: &str, keywords: &RowKeywords) -> PyResult<u64> {
        let destination = self.get(py)?;
        let read = keywords.read(table).or_raise(py)?;
        wait(py, async move { destination.count(&read).await })
    }

    fn count_by(
        &self,
        py: Python<'_>,
        table: &str,
        keywords: &RowKeywords,
        column: String,
    ) -> PyResult<Vec<(Option<String>, u64)>> {
        let destination = self.get(py)?;
        let read = keywords.read(table).or_raise(py)?;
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
        let destination = self.get(py)?;
        let age = seconds("older_than", older_than).or_raise(py)?;
        if dry_run {
            return wait(py, async move { json(&destination.plan_clean(age).await?) });
        }
        wait(py, async move { json(&destination.clean(age).await?) })
    }

    fn sql(&self, py: Python<'_>, query: String, format: String) -> PyResult<String> {
        let destination = self.get(py)?;
        wait(py, async move { destination.sql(&query, &format).await?.text().await })
    }
}

fn write((table, data, keywords): &WriteArguments<'_>, call: &mut Call) -> PyResult<Write> {
    let keywords = keywords.get();
    let source = input::source(data, call.caller())?.options(keywords.input.clone());
    Ok(Write::new(table.parse().or_raise(data.py())?, source)
        .mode(keywords.mode.clone())
        .options(keywords.write.clone())
        .monitor(call.monitor()))
}

fn json(value: &impl Serialize) -> chload::Result<String> {
    serde_json::to_string(value).map_err(bug)
}

pub fn described(value: &(impl Serialize + Display)) -> chload::Result<Described> {
    Ok((json(value)?, value.to_string()))
}
