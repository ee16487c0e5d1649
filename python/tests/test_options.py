"""The flags, the job keys and the type hints against the options that the library declares."""

import inspect
import json
import re
import subprocess
import sys
import typing
from pathlib import Path

import jsonschema
import pyarrow as pa
import pytest

import chload
from chload import _native, options

DECLARED = json.loads(_native.declared_options())
HINTS = {
    "append": options.AppendOptions,
    "replace": options.ReplaceOptions,
    "upsert": options.UpsertOptions,
}
ONLY_FLAGS = {"help", "dry-run", "json", "quiet", "verbose", "staging-secret"}
ONLY_JOB_KEYS = {
    "changes",
    "name",
    "input",
    "inputs",
    "mode",
    "optional",
    "new_files_only",
    "trigger_by",
}
ONLY_KEYWORDS = {"schema", "progress"}


def command(*arguments):
    line = [sys.executable, "-m", "chload", *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def of_mode(mode):
    return [option for option in DECLARED["defaults"] if mode in option["modes"]]


def assert_hinted(declared, hints, scope):
    """Each option has a hint with all its words, and each hint has an option."""
    for option in declared:
        hinted = [name for name in option["keywords"] if name in hints]
        assert hinted, f"`{option['key']}` has no type hint"
        if option["words"]:
            hint = hints[hinted[0]]
            hint = eval(getattr(hint, "__forward_arg__", hint).removesuffix(" | None"), scope)
            assert set(typing.get_args(hint)) == set(option["words"])
    known = {name for option in declared for name in option["keywords"]}
    assert hints.keys() - known - ONLY_KEYWORDS == set()


@pytest.mark.parametrize("mode", HINTS)
def test_each_option_of_a_write_has_a_type_hint(mode):
    hints = dict(HINTS[mode].__annotations__)
    if mode == "upsert":
        hints["key"] = inspect.signature(chload.Destination.upsert).parameters["key"].annotation
    # A query is given as the data.
    declared = [option for option in of_mode(mode) if option["key"] != "query"]
    assert_hinted(declared, hints, vars(options))
    assert hints.keys() <= options.AnyWriteOptions.__annotations__.keys()


def test_each_option_of_a_connection_has_a_type_hint():
    hints = inspect.get_annotations(chload.connect)
    del hints["unknown"], hints["return"]
    assert_hinted(DECLARED["connection"], hints, vars(chload.connection))


@pytest.mark.parametrize("mode", HINTS)
def test_each_option_is_a_flag(mode):
    shown = re.findall(r"^  (?:-\w,|   ) --([a-z-]+)", command(mode, "--help").stdout, re.MULTILINE)
    declared = of_mode(mode) + DECLARED["connection"] + DECLARED["staging"]
    assert set(shown) - ONLY_FLAGS == {option["flag"] for option in declared} - {None}


@pytest.mark.parametrize("section", DECLARED)
def test_each_option_is_a_job_key(tmp_path, section):
    job = tmp_path / "job.toml"
    job.write_text(f"[{section}]\nqqq = 1\n[[table]]\nname = 't'\ninput = 'in.csv'")
    listed = command("run", job).stderr.partition("the keys here are ")[2].strip().split(", ")
    declared = [option for option in DECLARED[section] if option["in_jobs"]]
    keys = {key for option in declared for key in [option["key"], *option["keywords"][1:]]}
    assert set(listed) - ONLY_JOB_KEYS == keys


def test_a_hint_names_keywords_in_place_of_flags(dest):
    dest.append("t", [{"n": 1}])
    with pytest.raises(chload.SchemaError, match='schema_evolution="add"'):
        dest.append("t", [{"n": 1, "more": 2}])
    with pytest.raises(chload.Error, match="allow_empty=True"):
        dest.replace("t", [{"n": 1}], value=2, on="n")


def test_a_hint_respells_both_values_of_a_switch(dest, tmp_path):
    (tmp_path / "in.csv").write_text("a;b\n1,234;x\n")
    dest.append("t", [{"a": 0.5, "b": "x"}])
    with pytest.raises(chload.Error, match=r"decimal_comma=True\b.* decimal_comma=False"):
        dest.append("t", tmp_path / "in.csv")


def test_a_schema_keeps_a_column_nullable_whose_name_is_part_of_a_key(dest):
    schema = pa.schema([("user id", pa.int64()), ("id", pa.int64())])
    dest.upsert("t", [{"user id": 1, "id": None}], key="user id", schema=schema)
    assert dest.sql("SELECT * FROM t") == "1\t\\N\n"


@pytest.mark.parametrize(
    "keywords",
    [
        {"password": ["hunter2"]},
        {"shard_url": "http://user:hunter2@127.0.0.1"},
    ],
)
def test_a_misplaced_secret_is_not_shown(keywords):
    with pytest.raises(chload.ConfigError, match=f"`{next(iter(keywords))}`") as caught:
        chload.connect("http://127.0.0.1", **keywords)
    assert "hunter2" not in str(caught.value)


def test_the_schema_of_job_files_takes_the_manual_s_jobs_and_no_misspelt_key():
    tomllib = pytest.importorskip("tomllib")
    root = Path(__file__).parents[2]
    schema = json.loads((root / "docs/job.schema.json").read_text())
    pages = "".join(page.read_text() for page in root.glob("docs/**/*.md"))
    jobs = [text for text in re.findall(r"```toml\n(.*?)```", pages, re.S) if "[[table]]" in text]
    assert jobs
    for text in [*jobs, (root / "examples/job.toml").read_text()]:
        jsonschema.validate(json.loads(json.dumps(tomllib.loads(text), default=str)), schema)
    for wrong in [{"nmae": "t"}, {"mode": "merge"}, {"atomic": "yes"}]:
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate({"table": [wrong]}, schema)
