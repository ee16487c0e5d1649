"""pandas frames to Arrow tables and back, without changing a value."""

from __future__ import annotations

from typing import Any

from . import _values
from ._extras import require
from .errors import InputError


def to_arrow(frame: Any) -> Any:
    """The columns of a frame or a series, after the named levels of its index."""
    pa, pd = _modules("loading a pandas frame")
    if isinstance(frame, pd.Series):
        frame = frame.to_frame()
    if isinstance(frame.columns, pd.MultiIndex):
        raise InputError(
            "the frame's columns have several levels",
            hint='join them, as with frame.columns = frame.columns.map("_".join)',
        )
    columns = [
        (str(name), pd.Series(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns += [(str(name), series) for name, series in frame.items()]
    arrays = [column(name, series) for name, series in columns]
    return pa.Table.from_arrays(arrays, names=[name for name, _ in columns])


def objects(series: Any) -> list[Any]:
    """The values of a series, with `None` wherever pandas says that one is missing."""
    values: list[Any] = series.tolist()
    for row in series.isna().to_numpy().nonzero()[0].tolist():
        values[row] = None
    return values


def _modules(purpose: str) -> tuple[Any, Any]:
    return require("pyarrow", purpose), require("pandas", purpose)


def column(name: str, series: Any) -> Any:
    """The Arrow array of a series."""
    pa, pd = _modules("loading a pandas frame")
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.cat.codes.to_numpy()
        categories = column(name, pd.Series(dtype.categories))
        if isinstance(categories, pa.ChunkedArray):
            categories = categories.combine_chunks()
        if pa.types.is_null(categories.type):
            categories = categories.cast(pa.string())
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)
    if isinstance(dtype, pd.SparseDtype):
        return column(name, series.sparse.to_dense())
    if pd.api.types.is_object_dtype(dtype):
        return _values.column(name, objects(series))
    unsupported = InputError(
        f"no column type holds {dtype}", hint="convert it, as with astype(str)", column=name
    )
    # PyArrow would give a period as its bare ordinal, and an interval without its closed side.
    if isinstance(dtype, pd.PeriodDtype | pd.IntervalDtype):
        raise unsupported
    try:
        return pa.array(series)
    except pa.ArrowException as cause:
        raise unsupported from cause


def from_arrow(table: Any) -> Any:
    """A frame of a PyArrow table."""
    pa, pd = _modules("to_pandas")
    series = [_series(pa, pd, field, table[index]) for index, field in enumerate(table.schema)]
    frame = pd.DataFrame(dict(enumerate(series)), copy=False)
    frame.columns = table.column_names
    return frame


def _series(pa: Any, pd: Any, field: Any, array: Any) -> Any:
    kind = field.type
    if field.nullable and pa.types.is_integer(kind):
        masked = f"{'Int' if pa.types.is_signed_integer(kind) else 'UInt'}{kind.bit_width}"
        return array.to_pandas(types_mapper=lambda _: pd.api.types.pandas_dtype(masked))
    if field.nullable and pa.types.is_boolean(kind):
        return array.to_pandas(types_mapper=lambda _: pd.BooleanDtype())
    # As NumPy arrays, the integers of a list that holds a null would become floats.
    if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
        return pd.Series([_object(pa, kind, value) for value in array.to_pylist()], dtype=object)
    # NumPy cannot tell NaN from null, and Python's times have no nanoseconds.
    compute = require("pyarrow.compute", "to_pandas")
    has_nan = pa.types.is_floating(kind) and compute.any(compute.is_nan(array)).as_py()
    if has_nan or kind == pa.time64("ns"):
        return pd.Series(pd.arrays.ArrowExtensionArray(array))
    return array.to_pandas()


def _object(pa: Any, kind: Any, value: Any) -> Any:
    """`value` with its maps as dicts. One that repeats a key stays a list of pairs."""
    if value is None:
        return None
    if pa.types.is_map(kind):
        pairs = [(key, _object(pa, kind.item_type, item)) for key, item in value]
        unique = not pa.types.is_nested(kind.key_type) and len(dict(pairs)) == len(pairs)
        return dict(pairs) if unique else pairs
    if pa.types.is_struct(kind):
        return {field.name: _object(pa, field.type, value[field.name]) for field in kind}
    if pa.types.is_list(kind) and pa.types.is_nested(kind.value_type):
        return [_object(pa, kind.value_type, item) for item in value]
    return value
