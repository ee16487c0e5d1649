//! Subscribers whose transform is a Python function.

use std::path::PathBuf;
use std::sync::Arc;

use chload::{LazyRows, Output, Rows, Source, Subscriber, Watch};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3_arrow::{PyRecordBatchReader, PyTable};

use crate::destination::{Described, Destination, described};
use crate::error::OrRaise;
use crate::input;
use crate::options::{InputKeywords, WriteKeywords, seconds};
use crate::wait::{Call, Caller};

/// A subscriber as `chload.subscribers` describes it.
#[derive(FromPyObject)]
pub struct Description {
    destination: Py<Destination>,
    inputs: Vec<PathBuf>,
    triggers: Vec<PathBuf>,
    input_keywords: Py<InputKeywords>,
    tables: Vec<String>,
    write_keywords: Py<WriteKeywords>,
    is_lazy: bool,
    /// Takes a table or `None` for each input, and gives adapted data or `None` for each result.
    transform: Py<PyAny>,
}

impl Description {
    fn build(self, py: Python<'_>, caller: Caller) -> PyResult<(chload::Destination, Subscriber)> {
        let keywords = self.write_keywords.get();
        let mut outputs = Vec::new();
        for table in &self.tables {
            let table = table.parse().or_raise(py)?;
            outputs.push(Output::new(table, keywords.mode.clone(), keywords.write.clone()));
        }
        // A result may be paths, which are read as the keywords of the write say.
        let of_results = keywords.input.clone();
        let of_inputs = self.input_keywords.get().0.clone();

        let function = Arc::new(self.transform);
        let is_lazy = self.is_lazy;
        let transform = move |inputs: Vec<Option<LazyRows>>| {
            let given =
                |rows: Option<LazyRows>| rows.map(|rows| Given::new(rows, is_lazy)).transpose();
            let inputs = inputs.into_iter().map(given).collect::<chload::Result<_>>()?;
            let function = function.clone();
            let puller = caller.clone();
            let results = caller.run(move |py| call(function.bind(py), inputs, &puller))?;
            let configured = |source: Source| source.options(of_results.clone());
            Ok(results.into_iter().map(|result| result.map(configured)).collect())
        };
        let subscriber = Subscriber::lazy(self.inputs, outputs, transform);
        let subscriber = subscriber.trigger_by(self.triggers).input_options(of_inputs);
        Ok((self.destination.get().get(py)?, subscriber))
    }
}

/// One input, as the function gets it.
enum Given {
    Whole(Rows),
    Lazy(LazyRows),
}

impl Given {
    fn new(rows: LazyRows, is_lazy: bool) -> chload::Result<Self> {
        Ok(if is_lazy { Self::Lazy(rows) } else { Self::Whole(rows.collect()?) })
    }

    fn into_python(self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self {
            Self::Whole(rows) => PyTable::try_new(rows.batches, rows.schema)?.into_py_any(py),
            Self::Lazy(rows) => Streams(rows).into_py_any(py),
        }
    }
}

/// Gives a new stream of an input's rows at each call.
#[pyclass(frozen)]
struct Streams(LazyRows);

#[pymethods]
impl Streams {
    fn __call__(&self) -> PyRecordBatchReader {
        PyRecordBatchReader::new(Box::new(self.0.reader()))
    }
}

fn call(
    function: &Bound<'_, PyAny>,
    inputs: Vec<Option<Given>>,
    caller: &Caller,
) -> PyResult<Vec<Option<Source>>> {
    let table = |given: Given| given.into_python(function.py());
    let tables = inputs.into_iter().map(|rows| rows.map(table).transpose());
    let results = function.call1((tables.collect::<PyResult<Vec<_>>>()?,))?;
    let results: Vec<Option<Bound<'_, PyAny>>> = results.extract()?;
    let source = |data| input::source(&data, caller.clone());
    results.into_iter().map(|result| result.map(source).transpose()).collect()
}

/// Runs a subscriber once.
#[pyfunction]
pub fn run_subscriber(
    py: Python<'_>,
    subscriber: Description,
    progress: Option<Py<PyAny>>,
) -> PyResult<Vec<Described>> {
    let mut call = Call::new(progress);
    let (destination, subscriber) = subscriber.build(py, call.caller())?;
    let monitor = call.monitor();
    let reports = call.change(py, async move { subscriber.run(&destination, &monitor).await })?;
    reports.iter().map(described).collect::<chload::Result<_>>().or_raise(py)
}

/// Keeps subscribers running until `tick`, which is called as a progress function, raises.
#[pyfunction]
pub fn watch(
    py: Python<'_>,
    subscribers: Vec<Description>,
    interval: f64,
    settle: f64,
    tick: Py<PyAny>,
) -> PyResult<()> {
    let mut call = Call::new(Some(tick));
    let watch = Watch::new(call.monitor())
        .interval(seconds("interval", interval).or_raise(py)?)
        .settle(seconds("settle", settle).or_raise(py)?);
    let built = subscribers.into_iter().map(|subscriber| subscriber.build(py, Caller::InPlace));
    let subscribers = built.collect::<PyResult<Vec<_>>>()?;
    call.wait(py, async move { watch.run(&subscribers).await })
}
