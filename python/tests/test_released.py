"""What release 0.1.0 promised. An addition passes these tests; a removal or a change fails them.

`released.txt` holds what `facts` said of that release.
"""

import dataclasses
import datetime as dt
import enum
import inspect
import pathlib
import typing
import uuid
from decimal import Decimal

import pyarrow as pa
import pytest

import chload
import chload.interloper

ONE = [{"n": 1}]
PROTOCOLS = ["__call__", "__enter__", "__exit__", "__iter__"]
PROTOCOLS += ["__arrow_c_schema__", "__arrow_c_stream__"]


def parts(annotation):
    """The sets of options whose keywords are all among those of an `Unpack[…]`."""
    kinds = {name: kind for name, kind in vars(chload.options).items() if typing.is_typeddict(kind)}
    whole = kinds.get(str(annotation).removeprefix("Unpack[").removesuffix("]"))
    keywords = whole.__annotations__.keys() if whole else set()
    return [name for name, kind in kinds.items() if kind.__annotations__.keys() <= keywords]


def function_facts(name, function):
    parameters = inspect.signature(function).parameters.values()
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} requires ({', '.join(p.name for p in named if p.default is p.empty)})"
    for position, parameter in enumerate(parameters):
        bare = parameter.replace(annotation=parameter.empty)
        if parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {bare} at {position}"
        elif parameter.kind == parameter.VAR_KEYWORD:
            yield f"{name} takes **{parameter.annotation}"
            yield from (f"{name} takes **Unpack[{part}]" for part in parts(parameter.annotation))
        elif parameter.name != "self":
            yield f"{name} takes {bare}"


def class_facts(name, kind):
    for base in kind.__mro__[1:-1]:
        if not base.__name__.startswith("_"):
            package = base.__module__.partition(".")[0]
            yield f"{name} is a {package}.{base.__name__}"
    if dataclasses.is_dataclass(kind):
        yield f"{name} is frozen: {kind.__dataclass_params__.frozen}"
        for position, field in enumerate(dataclasses.fields(kind)):
            yield f"{name}.{field.name}: {field.type} at {position}"
        return
    for attribute, hint in inspect.get_annotations(kind).items():
        yield f"{name}.{attribute}: {hint}"
    for attribute, member in vars(kind).items():
        if attribute.startswith("_") and attribute not in ["__init__", *PROTOCOLS]:
            continue
        if isinstance(member, property):
            yield f"{name}.{attribute} is a property"
        elif inspect.isfunction(member):
            yield from function_facts(f"{name}.{attribute}", member)


def keyword_facts(name, kind):
    for keyword, hint in kind.__annotations__.items():
        yield f"{name} has {keyword}"
        text = hint.__forward_arg__
        if text.startswith("Literal[") or text == "Format":
            words = typing.get_args(eval(text, vars(chload.options)))
            yield from (f"{name} has {keyword}={word!r}" for word in words)


def facts():
    for name in chload.__all__:
        value = getattr(chload, name)
        yield from (class_facts if isinstance(value, type) else function_facts)(name, value)
    for name, value in vars(chload.options).items():
        if typing.is_typeddict(value) and not name.startswith("_"):
            yield from keyword_facts(f"options.{name}", value)


def test_every_name_signature_keyword_and_field_stays():
    pinned = pathlib.Path(__file__).with_name("released.txt").read_text().splitlines()
    assert sorted(set(pinned) - set(facts())) == []


def test_the_modules_aliases_and_attributes_stay(dest):
    assert isinstance(chload.__version__, str)
    homes = {
        "connection": ["connect"],
        "destination": ["Destination", "Write"],
        "errors": ["Error", "ConfigError", "LoadWarning"],
        "options": ["Bound", "Format", "Mode", "Names", "Path"],
        "progress": ["Progress"],
        "reader": ["Reader"],
        "results": ["Check", "Cleaned", "Plan", "Report", "SchemaChange"],
        "subscribers": ["Subscriber", "Tables", "subscriber", "watch"],
    }
    for module, names in homes.items():
        assert set(names) <= vars(getattr(chload, module)).keys()
    write = chload.Write("t", ONE, mode="upsert", key="n")
    assert vars(write).keys() >= {"table", "data", "mode", "options"}
    assert vars(chload.Tables(dest, "t")).keys() >= {"destination", "names", "if_table_exists"}


def test_the_interloper_components_stay():
    connection = chload.interloper.ClickHouseConnection
    assert connection.model_fields.keys() >= {"host", "port", "username", "password", "secure"}
    assert set(dir(connection)) >= {"client", "check", "databases"}
    destination = chload.interloper.ClickHouseDestination
    assert "default_dataset" in destination.model_fields
    assert set(dir(destination)) >= {"write", "insert", "delete", "select", "count"}


class Colour(enum.Enum):
    RED = "red"


class Level(enum.IntEnum):
    ONE = 1


@pytest.mark.parametrize(
    ("mode", "keywords"),
    [
        ("append", {"load_id": "x", "atomic": None, "key": None, "all": None}),
        ("append", {"types": {"n": "Int8"}, "codecs": {"n": "ZSTD"}, "renames": {}}),
        ("append", {"defaults": {"n": 1}, "table_settings": {"index_granularity": 1024}}),
        ("append", {"order_by": ("n",), "no_default": [], "memory": 1 << 28, "threads": 1}),
        ("append", {"null": "NA", "max_errors": 0, "shard_by": None, "progress": False}),
        ("append", {"schema": pa.schema([("n", pa.int8())]), "type": {}, "types": {}}),
        ("replace", {"all": True, "on": "n", "atomic": True, "outside": "error"}),
        ("replace", {"all": False, "present": True, "on": "n", "allow_empty": False}),
        ("replace", {"window": [1, 2], "on": "n"}),
        ("replace", {"from_": 1, "until": "2", "on": "n"}),
        ("replace", {"from_": Level.ONE, "to": 1, "on": "n"}),
        ("replace", {"value": 1, "on": "n"}),
        ("replace", {"values": range(3), "on": "n"}),
        ("upsert", {"key": "n", "duplicates": "last", "atomic": False}),
        ("upsert", {"key": {"n"}}),
    ],
)
def test_these_keywords_are_accepted(dest, mode, keywords):
    assert dest.plan("t", ONE, mode=mode, **keywords).rows_written == 1


@pytest.mark.parametrize(
    ("mode", "keywords"),
    [
        ("merge", {}),
        ("append", {"no_such_keyword": 1}),
        ("append", {"atomic": True}),
        ("append", {"atomic": False}),
        ("append", {"outside": "skip"}),
        ("append", {"allow_empty": True}),
        ("append", {"duplicates": "last"}),
        ("append", {"key": "n"}),
        ("append", {"all": True}),
        ("append", {"window": (1, 2)}),
        ("append", {"on": "n"}),
        ("append", {"nested": "deep"}),
        ("append", {"threads": "many"}),
        ("append", {"schema": {"n": int}}),
        ("replace", {}),
        ("replace", {"all": False}),
        ("replace", {"all": "yes"}),
        ("replace", {"on": "n"}),
        ("replace", {"all": True, "load_id": "x"}),
        ("replace", {"all": True, "present": True}),
        ("replace", {"all": True, "values": []}),
        ("replace", {"values": [], "on": "n"}),
        ("replace", {"values": [None], "on": "n"}),
        ("replace", {"value": 1, "values": [1], "on": "n"}),
        ("replace", {"window": (1, 2), "from_": 1, "to": 2, "on": "n"}),
        ("replace", {"window": (1, 2), "to": 2, "on": "n"}),
        ("replace", {"window": "12", "on": "n"}),
        ("replace", {"from_": 1, "on": "n"}),
        ("replace", {"from_": 1, "to": 2, "until": 3, "on": "n"}),
        ("upsert", {}),
        ("upsert", {"key": []}),
        ("upsert", {"key": "n", "all": True}),
    ],
)
def test_these_keywords_are_refused(dest, tables, mode, keywords):
    with pytest.raises(chload.ConfigError):
        dest.write_all({"t": ONE}, mode=mode, **keywords)
    assert tables() == []


@pytest.mark.parametrize(
    ("call", "keywords"),
    [
        ("delete", {}),
        ("delete", {"all": False}),
        ("delete", {"on": "n"}),
        ("delete", {"values": [], "on": "n"}),
        ("delete", {"present": True}),
        ("count", {"on": "n"}),
        ("count", {"values": [], "on": "n"}),
        ("read", {"to": 1}),
        ("read", {"cast": True}),
        ("read", {"columns": [1]}),
        ("delete", {"window": {0: "a", 2: "b"}, "on": "n"}),
        ("delete", {"window": {0, 2}, "on": "n"}),
    ],
)
def test_these_scopes_are_refused(dest, call, keywords):
    dest.append("t", ONE)
    with pytest.raises(chload.ConfigError):
        getattr(dest, call)("t", **keywords)
    assert dest.count("t") == 1


def test_a_key_may_be_any_iterable_and_a_mode_and_a_password_are_text(dest, tmp_path):
    assert dest.upsert("t", ONE, key={"n": "unused"}).rows_written == 1
    with pytest.raises(chload.ConfigError):
        dest.write_all({"t": ONE}, mode=None)
    with pytest.raises(chload.ConfigError):
        chload.connect("http://127.0.0.1:1", password=tmp_path)


def test_a_schema_declares_an_extension_as_text_only_if_pyarrow_knows_it(dest):
    unknown = pa.field("at", pa.timestamp("us"), metadata={"ARROW:extension:name": "shop.time"})
    members = pa.struct([("flag", pa.bool8()), unknown])
    schema = pa.schema([unknown, ("flag", pa.bool8()), ("members", members)])
    dest.append("t", [], schema=schema, nested="native")
    types = dest.sql(
        "SELECT type FROM system.columns WHERE database = currentDatabase() AND table = 't' "
        "FORMAT TSVRaw"
    )
    time = "Nullable(DateTime64(6, 'UTC'))"
    assert types.splitlines() == [
        time,
        "Nullable(String)",
        f"Tuple(flag Nullable(String), at {time})",
    ]


def test_the_keywords_of_a_subscriber_are_checked_at_once(dest):
    for keywords in [{"atomic": True}, {"if_table_exists": "upsert"}, {"no_such_keyword": 1}]:
        with pytest.raises(chload.ConfigError):
            chload.Tables(dest, "t", **keywords)


def test_the_keywords_of_connect(login, folder, tmp_path):
    secret = tmp_path / "password"
    secret.write_text(login["password"] + "\n")
    address = {"host": login["host"], "port": login["port"], "secure": False, "user": "chload"}
    settings = {"max_threads": 3, "log_comment": "x", "use_query_cache": False}
    for timeout in [30, 30.5, dt.timedelta(minutes=1)]:
        with chload.connect(
            **address, password_file=secret, settings=settings, timeout=timeout, retries=0
        ) as dest:
            assert dest.sql("SELECT getSetting('max_threads')") == "3\n"
    with chload.connect(local=folder, user="chload", password=login["password"]) as dest:
        assert dest.check().user == "chload"
    url = f"http://127.0.0.1:{login['port']}"
    for keywords in [
        {"url": url, "host": "127.0.0.1"},
        {"url": url, "local": tmp_path / "never"},
        {"host": "127.0.0.1", "local": tmp_path / "never"},
        {"url": url, "port": 1},
        {"url": url, "secure": False},
        {"url": url, "password": 1},
        {"url": url, "password": "a", "password_file": secret},
        {"url": url, "compression": "gzip"},
        {"url": url, "timeout": -1},
        {"url": url, "no_such_keyword": 1},
    ]:
        with pytest.raises(chload.ConfigError):
            chload.connect(**keywords)
    assert not (tmp_path / "never").exists()


# Each with the column type of a field that may not be null; for nested ones, under `native`.
ARROW_TYPES = [
    (pa.bool_(), "Bool"),
    (pa.int8(), "Int8"),
    (pa.uint64(), "UInt64"),
    (pa.float16(), "Float32"),
    (pa.float32(), "Float32"),
    (pa.float64(), "Float64"),
    (pa.decimal128(10, 2), "Decimal(10, 2)"),
    (pa.decimal256(50, 0), "Decimal(50, 0)"),
    (pa.string(), "String"),
    (pa.large_string(), "String"),
    (pa.string_view(), "String"),
    (pa.binary(), "String"),
    (pa.binary(4), "FixedString(4)"),
    (pa.uuid(), "UUID"),
    (pa.date32(), "Date32"),
    (pa.date64(), "Date32"),
    (pa.timestamp("s"), "DateTime64(0, 'UTC')"),
    (pa.timestamp("ms", "+02:00"), "DateTime64(3, 'UTC')"),
    (pa.timestamp("ns", "Europe/Oslo"), "DateTime64(9, 'Europe/Oslo')"),
    (pa.dictionary(pa.int8(), pa.string()), "LowCardinality(String)"),
    (pa.dictionary(pa.int8(), pa.large_string()), "LowCardinality(String)"),
    (pa.dictionary(pa.int8(), pa.string_view()), "String"),
    (pa.dictionary(pa.int8(), pa.int16()), "Int16"),
    (pa.run_end_encoded(pa.int32(), pa.int16()), "String"),
    (pa.month_day_nano_interval(), "String"),
    (pa.bool8(), "String"),
    (pa.list_(pa.int8()), "Array(Nullable(Int8))"),
    (pa.large_list(pa.field("item", pa.int8(), False)), "Array(Int8)"),
    (pa.list_(pa.list_(pa.string()), 2), "Array(Array(Nullable(String)))"),
    (pa.list_(pa.time32("s")), "Array(Nullable(String))"),
    (pa.list_(pa.null()), "Array(Nullable(String))"),
    (pa.map_(pa.string(), pa.duration("s")), "Map(String, Nullable(String))"),
    (pa.struct([("a b", pa.int8())]), "Tuple(`a b` Nullable(Int8))"),
]

CLASS_TYPES = [
    (bool, "Bool"),
    (int, "Int64"),
    (float, "Float64"),
    (Decimal, "Decimal(38, 9)"),
    (str, "String"),
    (bytes, "String"),
    (str | bytes, "String"),
    (dt.datetime, "DateTime64(6, 'UTC')"),
    (dt.date, "Date32"),
    (dt.time, "Int64"),
    (dt.timedelta, "Int64"),
    (uuid.UUID, "UUID"),
    (Colour, "String"),
    (Level, "Int64"),
    (typing.Literal[1, 2], "Int64"),
    (typing.Annotated[float, "metres"], "Float64"),
    (list[int], "Array(Int64)"),
    (set[str | None], "Array(Nullable(String))"),
    (dict[str, list[uuid.UUID]], "Map(String, Array(UUID))"),
]


def expected_type(kind, nested, optional):
    if kind.startswith(("Array", "Map", "Tuple")):
        if nested == "native":
            return kind
        kind = "String"
    if not optional:
        return kind
    return "LowCardinality(Nullable(String))" if "LowCardinality" in kind else f"Nullable({kind})"


@pytest.mark.parametrize("nested", ["json", "native"])
@pytest.mark.parametrize("optional", [False, True])
def test_a_schema_gives_the_same_column_types(dest, types, nested, optional):
    fields = [pa.field(f"c{n}", kind, optional) for n, (kind, _) in enumerate(ARROW_TYPES)]
    hints = [
        (f"c{n}", hint | None if optional else hint) for n, (hint, _) in enumerate(CLASS_TYPES)
    ]
    for table, schema, pinned in [
        ("of_arrow", pa.schema(fields), ARROW_TYPES),
        ("of_class", dataclasses.make_dataclass("Row", hints), CLASS_TYPES),
    ]:
        dest.append(table, [], schema=schema, nested=nested)
        found = [" ".join(kind.split()).replace("( ", "(") for kind in types(table).values()]
        assert found == [expected_type(kind, nested, optional) for _, kind in pinned]


def test_fields_without_a_column_type_follow_the_data(dest, types):
    data = pa.table({"a": pa.array([1], pa.time32("s")), "b": [1], "c": [1.5]})
    schema = pa.schema([("a", pa.time64("ns")), ("b", pa.null()), ("c", pa.duration("s"))])
    dest.append("of_arrow", data, schema=schema)
    hints = [("a", typing.Any), ("b", int | str), ("c", list[object])]
    dest.append("of_class", data, schema=dataclasses.make_dataclass("R", hints), nested="native")
    followed = {"a": "Nullable(Int32)", "b": "Nullable(Int64)", "c": "Nullable(Float64)"}
    assert types("of_arrow") == types("of_class") == followed


@pytest.mark.parametrize(
    ("keywords", "required"),
    [
        ({}, []),
        ({"mode": "upsert", "key": ["id"], "order_by": "id, day"}, ["id", "day"]),
        ({"partition_by": "day(at)"}, ["at"]),
        ({"order_by": ["intHash32(id)", "a b"]}, ["id", "a b"]),
        ({"engine": "ReplacingMergeTree(version)"}, ["version"]),
        ({"ttl": "toDateTime(at) + INTERVAL 1 YEAR"}, ["at"]),
        ({"type": {"id": "Int8"}}, ["id"]),
        ({"rename": {"old": "id"}, "order_by": "id"}, ["id"]),
    ],
)
def test_a_field_of_a_schema_that_a_key_uses_is_not_nullable(dest, types, keywords, required):
    numbers = [(name, pa.uint32()) for name in ["id", "day", "version", "a b"]]
    dest.write_all({"t": []}, schema=pa.schema([*numbers, ("at", pa.timestamp("s"))]), **keywords)
    assert [name for name, kind in types("t").items() if "Nullable" not in kind] == required
