"""Python objects as Arrow arrays, exactly.

PyArrow's own inference is not trusted with a whole column: it cuts datetimes to dates, nanoseconds
to microseconds and booleans to floats when kinds are mixed, and adds keys to dicts that lack them.
"""

from __future__ import annotations

import base64
import dataclasses
import datetime as dt
import enum
import itertools
import json
import math
import uuid
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from ._extras import is_instance, require
from .errors import DataError

# In order: a bool is also an int, and a datetime also a date.
_KINDS = (
    *(bool, int, float, Decimal, str, bytes),
    *(dt.datetime, dt.date, dt.time, dt.timedelta, uuid.UUID, list, dict),
)
_PLAIN = frozenset([*_KINDS, type(None)])


class _UnconvertibleError(Exception):
    """Why values do not make one array, and the position of the first that does not belong."""

    def __init__(self, why: str, position: int | None = None) -> None:
        super().__init__(why)
        self.position = position


def is_record(value: object) -> bool:
    """Whether `value` can stand for a row: a mapping, a dataclass, a model or a named tuple."""
    return (
        isinstance(value, Mapping)
        or dataclasses.is_dataclass(type(value))
        or hasattr(value, "_asdict")
        or is_instance(value, "pydantic", "BaseModel")
    )


def as_mapping(record: Any) -> Mapping[Any, Any]:
    """The fields of a value for which `is_record` holds."""
    if isinstance(record, Mapping):
        return record
    if dataclasses.is_dataclass(record):
        return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}
    return dict(record._asdict() if hasattr(record, "_asdict") else iter(record))


def column(name: str, values: Sequence[Any]) -> Any:
    """An array of `values`. Nested ones that no single Arrow type holds become JSON text."""
    pa = require("pyarrow", "loading Python objects")
    try:
        return _array(pa, values)
    except _UnconvertibleError as error:
        if any(isinstance(_plain(value), list | dict) for value in values):
            return json_column(name, values)
        raise DataError(
            str(error),
            hint="convert the column's values to one of Python's standard types",
            row=None if error.position is None else error.position + 1,
            column=name,
        ) from None


def json_column(
    name: str,
    values: Sequence[Any],
    *,
    text_is_json: bool = False,
    scalar: Callable[[Any], Any] = lambda value: value,
) -> Any:
    """An array of `values` as compact JSON text, with bytes as base64 and times in ISO 8601.

    With `text_is_json`, a value that is text is taken to be encoded already. `scalar` gives
    what is written for each value that is no list or dict.
    """
    pa = require("pyarrow", "loading Python objects")
    texts: list[str | None] = []
    try:
        for value in map(_plain, values):
            is_ready = value is None or (text_is_json and isinstance(value, str))
            texts.append(value if is_ready else _json(value, scalar))
    except _UnconvertibleError as error:
        raise DataError(str(error), row=len(texts) + 1, column=name) from None
    return column(name, texts) if set(texts) - {None} else pa.nulls(len(texts), pa.string())


def _plain(value: Any) -> Any:
    """`value` as one of `_KINDS`, if it stands for one."""
    if type(value) in _PLAIN:
        return value
    if isinstance(value, enum.Enum):
        return _plain(value.value)
    if is_instance(value, "numpy", "datetime64", "timedelta64"):
        # `tolist` gives nanoseconds as a bare int.
        return _plain(require("pyarrow", "loading NumPy values").array([value])[0].as_py())
    if is_instance(value, "numpy", "ndarray"):
        return list(value) if value.dtype.kind in "mM" else value.tolist()
    if is_instance(value, "numpy", "generic"):
        return value.tolist()
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if is_record(value):
        return dict(as_mapping(value))
    if isinstance(value, set | frozenset):
        # A set's own order differs between processes, and a rerun must see the same rows.
        return sorted(value, key=repr)
    if isinstance(value, tuple):
        return list(value)
    return bytes(value) if isinstance(value, bytearray | memoryview) else value


def _kind(cls: type) -> type:
    return next((kind for kind in _KINDS if issubclass(cls, kind)), cls)


def _first(values: Sequence[Any], test: Callable[[Any], object]) -> int | None:
    """The position of the first value that is not `None` and passes `test`."""
    for position, value in enumerate(values):
        if value is not None and test(value):
            return position
    return None


def _array(pa: Any, values: Sequence[Any]) -> Any:
    types = set(map(type, values))
    if not types <= _PLAIN:
        values = [_plain(value) for value in values]
        types = set(map(type, values))
    kinds = {_kind(cls) for cls in types - {type(None)}}
    if not kinds:
        return pa.nulls(len(values))
    if kinds not in ({int, float}, {int, Decimal}):
        first = next(_kind(type(value)) for value in values if value is not None)
        if first not in _KINDS:
            raise _UnconvertibleError(
                f"no column type holds a {first.__name__}", _first(values, lambda _: 1)
            )
        if len(kinds) > 1:
            position = _first(values, lambda value: _kind(type(value)) is not first)
            found = " and ".join(sorted(kind.__name__ for kind in kinds))
            raise _UnconvertibleError(f"the column mixes {found}", position)
    try:
        return _uniform(pa, values, kinds)
    except (pa.ArrowException, OverflowError, UnicodeError) as cause:
        raise _UnconvertibleError(f"the values cannot be converted: {cause}") from None


def _uniform(pa: Any, values: Sequence[Any], kinds: set[type]) -> Any:
    if float in kinds:
        return _floats(pa, values) if int in kinds else pa.array(values, pa.float64())
    if Decimal in kinds:
        return _decimals(pa, values)
    (kind,) = kinds
    if kind is int:
        for integers in (pa.int64(), pa.uint64()):
            try:
                return pa.array(values, integers)
            except (OverflowError, pa.ArrowInvalid):
                continue
        return _decimals(pa, values)
    if kind in (dt.datetime, dt.timedelta):
        return _times(pa, values, kind)
    if kind is dt.time and (position := _first(values, lambda value: value.tzinfo)) is not None:
        raise _UnconvertibleError("no column type holds a time of day with a zone", position)
    if kind is uuid.UUID:
        return pa.array([value and value.bytes for value in values], pa.binary(16)).cast(pa.uuid())
    if kind in (list, dict):
        return _nested(pa, values, kind)
    return pa.array(values)


def _floats(pa: Any, values: Sequence[Any]) -> Any:
    floats = [None if value is None else float(value) for value in values]
    for position, (value, near) in enumerate(zip(values, floats, strict=True)):
        if isinstance(value, int) and value != near:
            raise _UnconvertibleError(
                f"the column holds floats, and no float is exactly {value}", position
            )
    return pa.array(floats, pa.float64())


def _decimals(pa: Any, values: Sequence[Any]) -> Any:
    """The precision is generous, so that the next load's values fit the table too."""
    values = [None if value is None else Decimal(value) for value in values]
    if (position := _first(values, lambda value: not value.is_finite())) is not None:
        raise _UnconvertibleError(f"no decimal column holds {values[position]}", position)
    present = [value for value in values if value is not None]
    scale = max(0, *(-value.as_tuple().exponent for value in present))
    digits = scale + max(0, *(value.adjusted() + 1 for value in present))
    if digits > 76:
        raise _UnconvertibleError(
            f"the numbers need {digits} digits, and a decimal column holds 76"
        )
    return pa.array(values, pa.decimal128(38, scale) if digits <= 38 else pa.decimal256(76, scale))


def _times(pa: Any, values: Sequence[Any], kind: type) -> Any:
    attribute = "nanosecond" if kind is dt.datetime else "nanoseconds"
    unit = "us" if _first(values, lambda value: getattr(value, attribute, 0)) is None else "ns"
    if kind is dt.timedelta:
        return pa.array(values, pa.duration(unit))
    naive = _first(values, lambda value: value.utcoffset() is None)
    aware = _first(values, lambda value: value.utcoffset() is not None)
    if naive is not None and aware is not None:
        raise _UnconvertibleError(
            "the column mixes datetimes with and without a zone", max(naive, aware)
        )
    # Instants are kept whatever their zones; the column is named after one that all share.
    zones = {getattr(value.tzinfo, "key", None) or "UTC" for value in values if value is not None}
    zone = None
    if aware is not None:
        zone = zones.pop() if len(zones) == 1 else "UTC"
    return pa.array(values, pa.timestamp(unit, zone))


def _nested(pa: Any, values: Sequence[Any], kind: type) -> Any:
    def whole(items: Sequence[Any]) -> Any:
        array = _array(pa, items)
        return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array

    present = [value for value in values if value is not None]
    mask = pa.array([value is None for value in values])
    ends = itertools.accumulate((len(value or ()) for value in values), initial=0)
    items = [item for value in present for item in value]
    if kind is list:
        return pa.ListArray.from_arrays(pa.array(ends, pa.int32()), whole(items), mask=mask)
    keys = present[0].keys()
    same_keys = all(value.keys() == keys for value in present)
    if keys and same_keys and all(isinstance(key, str) for key in keys):
        members = [whole([None if row is None else row[key] for row in values]) for key in keys]
        return pa.StructArray.from_arrays(members, list(keys), mask=mask)
    if None in items:
        raise _UnconvertibleError("a key is None")
    keys = whole(items) if items else pa.array([], pa.string())
    entries = whole([item for value in present for item in value.values()])
    return pa.MapArray.from_arrays(pa.array(ends, pa.int32()), keys, entries, mask=mask)


def _json(value: Any, scalar: Callable[[Any], Any]) -> str:
    value = _plain(value)
    if isinstance(value, list):
        return f"[{','.join(_json(item, scalar) for item in value)}]"
    if isinstance(value, dict):
        members = (f"{_json_key(key)}:{_json(item, scalar)}" for key, item in value.items())
        return f"{{{','.join(members)}}}"
    value = scalar(value)
    if isinstance(value, Decimal) and value.is_finite():
        return format(value, "f")
    if isinstance(value, float | Decimal) and not math.isfinite(value):
        value = "NaN" if math.isnan(value) else str(float(value))
    elif isinstance(value, bytes):
        value = base64.b64encode(value).decode()
    elif isinstance(value, dt.date | dt.time):
        value = value.isoformat()
    elif isinstance(value, uuid.UUID):
        value = str(value)
    elif not isinstance(value, str | int | float | None):
        raise _UnconvertibleError(f"JSON has no form for a {type(value).__name__}")
    return json.dumps(value, ensure_ascii=False)


def _json_key(key: Any) -> str:
    text = _json(key, lambda value: value)
    return text if text.startswith('"') else json.dumps(text, ensure_ascii=False)
