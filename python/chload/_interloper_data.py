"""An asset's rows on their way to a table and back, as interloper-clickhouse has them."""

from __future__ import annotations

import math
import warnings
from decimal import Decimal
from typing import Any

import interloper as il
from interloper.representation import TableData
from interloper.schema import FieldSpec

from . import _input, _names, _pandas, _schema, _values
from ._extras import is_instance, require
from .errors import LoadWarning

_PURPOSE = "the interloper destination"
_KEYS = {
    "hour": "toStartOfHour",
    "day": "toDate",
    "month": "toStartOfMonth",
    "year": "toStartOfYear",
}


def layout(specs: list[FieldSpec], partitioning: il.PartitionConfig | None) -> dict[str, Any]:
    """The keywords for a new table. The other package accepts only these very partition keys."""
    fields = _schema.Fields()
    for spec in specs:
        kind = "text" if _is_json(spec) else _schema.scalar_kind(spec.type)
        fields.append(_schema.Field(kind, nullable=_is_nullable(spec), name=spec.name))
    if partitioning is None:
        return {"schema": fields}
    key = _names.quoted(partitioning.column)
    if isinstance(partitioning, il.TimePartitionConfig):
        period = partitioning.granularity.value
        is_date = any(
            field.name == partitioning.column and field.kind == "date" for field in fields
        )
        if not (is_date and period == "day"):
            key = f"{_KEYS[period]}({key})"
    return {"schema": fields, "partition_by": key}


def to_arrow(data: Any, specs: list[FieldSpec], asset: str) -> Any:
    """The schema's columns of `data`, with nested and untyped ones as JSON text."""
    pa = require("pyarrow", _PURPOSE)
    is_frame = is_instance(data, "pandas", "DataFrame")
    if is_frame:
        columns = {str(name): series for name, series in data.items()}
    else:
        columns = _input.rows_to_columns(TableData.from_data(data).rows)
    arrays = {}
    for spec in specs:
        values = columns.pop(spec.name, None)
        if values is None:
            arrays[spec.name] = pa.nulls(len(data))
        elif _is_json(spec):
            arrays[spec.name] = _json_column(
                spec.name, _pandas.objects(values) if is_frame else values
            )
        elif spec.type is float and not _is_nullable(spec):
            # Where there is no null, a NaN is a number.
            arrays[spec.name] = _values.column(spec.name, list(values))
        elif is_frame:
            arrays[spec.name] = _pandas.column(spec.name, values)
        else:
            arrays[spec.name] = _values.column(spec.name, [_unless_nan(value) for value in values])
    if columns:
        left_out = ", ".join(f"`{name}`" for name in columns)
        message = f"{asset}: the asset's schema lacks {left_out}, which is left out"
        warnings.warn(message, LoadWarning, stacklevel=2)
    return pa.table(arrays)


def may_hold_bytes(schema: Any, specs: list[FieldSpec]) -> list[str]:
    """The columns of text in the Arrow `schema` whose fields need not be text."""
    pa = require("pyarrow", _PURPOSE)
    fields = {spec.name for spec in specs if spec.type in (bytes, Any)}
    return [field.name for field in schema if field.name in fields and _is_text(pa, field.type)]


def to_frame(table: Any, specs: list[FieldSpec]) -> Any:
    """A frame with the dtypes of clickhouse-connect, on which the results of filters depend."""
    pa, pd = require("pyarrow", _PURPOSE), require("pandas", _PURPOSE)
    for position, field in enumerate(table.schema):
        if pa.types.is_date(field.type):
            table = table.set_column(position, field.name, table[position].cast(pa.timestamp("s")))
        elif pa.types.is_timestamp(field.type) and field.type.tz in ("UTC", "Etc/UTC"):
            table = table.set_column(
                position, field.name, table[position].cast(pa.timestamp(field.type.unit))
            )
    frame = _pandas.from_arrow(table)
    untyped = {spec.name for spec in specs if spec.type is Any}
    for field in table.schema:
        if pa.types.is_boolean(field.type):
            frame[field.name] = table[field.name].to_pandas()
        elif field.name in untyped and _is_binary(pa, field.type):
            values = [_text_if_valid(value) for value in table[field.name].to_pylist()]
            is_text = all(value is None or isinstance(value, str) for value in values)
            frame[field.name] = pd.Series(values, dtype="string" if is_text else None)
        elif _is_text(pa, field.type):
            frame[field.name] = frame[field.name].astype("string")
    return frame


def _is_text(pa: Any, kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def _is_binary(pa: Any, kind: Any) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view())


def _is_json(spec: FieldSpec) -> bool:
    """Whether the field is nested or untyped, and so stored as JSON text."""
    is_nested = spec.repeated or spec.fields is not None
    return is_nested or _schema.scalar_kind(spec.type) == _schema.UNKNOWN


def _is_nullable(spec: FieldSpec) -> bool:
    return bool(spec.nullable) or spec.type is Any


def _unless_nan(value: Any) -> Any:
    return None if isinstance(value, float) and math.isnan(value) else value


def _json_column(name: str, values: list[Any]) -> Any:
    """Text and bytes are stored as they are, and all else as JSON."""
    others = [None if isinstance(value, bytes) else _unless_nan(value) for value in values]
    texts = _values.json_column(name, others, text_is_json=True, scalar=_json_scalar)
    if not any(isinstance(value, bytes) for value in values):
        return texts
    pairs = zip(values, texts.to_pylist(), strict=True)
    pa = require("pyarrow", _PURPOSE)
    return pa.array(
        [value if isinstance(value, bytes) else text for value, text in pairs], pa.binary()
    )


def _json_scalar(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, Decimal) else value


def _text_if_valid(value: Any) -> Any:
    if not isinstance(value, bytes):
        return value
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value
