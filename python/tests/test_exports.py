"""Omitted keys, and files as pandas and DuckDB write them."""

import datetime as dt

import duckdb
import pandas as pd
import pytest

import chload

RECORDS = [{"id": 1, "state": "paid"}, {"id": 2}, {"id": 3, "state": None}]


def create(dest, columns):
    dest.sql(f"CREATE TABLE t ({columns}) ENGINE = MergeTree ORDER BY tuple()")


@pytest.mark.parametrize(
    "data",
    [
        lambda: RECORDS,
        lambda: iter([RECORDS[:1], RECORDS[1:]]),
        lambda: iter([[record] for record in RECORDS]),
        lambda: iter([RECORDS[:2], pd.DataFrame(RECORDS[2:])]),
    ],
)
def test_an_omitted_key_gets_the_default_and_none_stays_null(dest, rows, types, data):
    create(dest, "id Int64, state Nullable(String) DEFAULT 'new'")
    report = dest.append("t", data(), load_id="once", schema_evolution="add")
    assert report.values_defaulted == 1
    assert rows("SELECT * FROM t ORDER BY id") == [(1, "paid"), (2, "new"), (3, None)]
    assert list(types("t")) == ["id", "state"]


def test_an_omitted_key_does_not_make_a_column_with_a_default_nullable(dest, rows, types):
    create(dest, "id Int64, state String DEFAULT 'new'")
    dest.append("t", RECORDS[:2], schema_evolution="add")
    assert rows("SELECT * FROM t ORDER BY id") == [(1, "paid"), (2, "new")]
    assert types("t")["state"] == "String"


def test_the_keywords_that_fit_an_input_to_a_table(dest, rows):
    create(dest, "user_id Int8, at DateTime('UTC'), day Date, n Int8")
    report = dest.append(
        "t",
        [{"User ID": 1, "at": 1500, "n": None, "junk": 0}],
        match_names="loose",
        epoch={"at": "ms"},
        round="at",
        set={"day": dt.date(2024, 3, 1)},
        ignore="junk",
        null_as_default=True,
    )
    assert (report.values_rounded, report.values_defaulted) == (1, 1)
    assert rows("SELECT * FROM t") == [(1, "1970-01-01 00:00:01", "2024-03-01", 0)]


@pytest.mark.filterwarnings("ignore:.*the pandas index `__index_level_0__`")
@pytest.mark.parametrize("write", [pd.DataFrame.to_parquet, pd.DataFrame.to_feather])
def test_a_file_of_pandas_loads_as_its_frame_does(dest, rows, tmp_path, write):
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "v": list("abcd")})
    for number, data in enumerate([frame.set_index("id"), frame.iloc[[0, 1, 3]]]):
        write(data, tmp_path / "in")
        dest.append(f"file{number}", tmp_path / "in")
        dest.append(f"frame{number}", data)
        assert rows(f"SELECT id, v, * FROM file{number}") == rows(
            f"SELECT id, v, * FROM frame{number}"
        )

    write(pd.DataFrame({"month": pd.period_range("2024-01", periods=2, freq="M")}), tmp_path / "in")
    with pytest.raises(chload.SchemaError, match="period"):
        dest.append("t", tmp_path / "in")


def test_a_variant_of_duckdb_is_refused(dest, tmp_path):
    duckdb.sql("SELECT 42::VARIANT AS v").write_parquet(str(tmp_path / "in.parquet"))
    with pytest.raises(chload.SchemaError, match="VARIANT"):
        dest.append("t", tmp_path / "in.parquet")
