"""Loads a week of events, corrects a day, and reads the result back.

It needs `pip install 'chload[pandas]'`, and runs its own server on a temporary folder.
"""

import tempfile

import pandas as pd

import chload

week = pd.DataFrame(
    {
        "at": pd.date_range("2026-03-01", periods=14, freq="12h", tz="UTC"),
        "user": pd.array([1, 2, None, 4, 5, 6, 7] * 2, dtype="Int64"),
    }
)

with tempfile.TemporaryDirectory() as folder, chload.connect(local=folder) as dest:
    window = ("2026-03-01", "2026-03-07")
    print(dest.replace("raw.events", week, partition_by="day(at)", window=window))

    # The 2nd gets one row in place of two, and the 3rd, which has none, is cleared.
    correction = week[2:3]
    window = ("2026-03-02", "2026-03-03")
    print(dest.plan("raw.events", correction, mode="replace", window=window))
    print(dest.replace("raw.events", correction, window=window))
    print(dest.read("raw.events", window=("2026-03-01", "2026-03-03")).to_pandas())

    dest.upsert("raw.users", [{"id": 1, "name": "Ada"}, {"id": 2, "name": "Bo"}], key="id")
    changed = [{"id": 2, "name": "Bo", "country": "NO"}]
    print(dest.upsert("raw.users", changed, key="id", schema_evolution="add"))
