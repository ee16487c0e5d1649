"""What the destinations for both lines of Tabsdata do with a subscriber's results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from . import _keywords
from .destination import Destination, Write
from .errors import ConfigError
from .options import Mode, Path
from .results import Report


@dataclass(frozen=True)
class Targets:
    """The tables of a destination, and how they are written. It holds no connection."""

    tables: Sequence[str]
    mode: Mode
    schema_evolution: str
    options: Mapping[str, Any]
    table_options: Mapping[str, Mapping[str, Any]]

    def check(self) -> None:
        """Fail when the function is registered, and not at its first run."""
        if not self.tables:
            raise ConfigError("the destination needs a table to write")
        if unknown := self.table_options.keys() - set(self.tables):
            raise ConfigError(
                f"`table_options` names {min(unknown)}, which is not one of the tables"
            )
        if self.mode == "replace" and len(set(self.tables)) < len(self.tables):
            raise ConfigError("a table is named twice, so one result would replace the other")
        for table in self.tables:
            keywords = self._options_of(table)
            if "load_id" in keywords:
                raise ConfigError("each run gets a `load_id` of its own, so it cannot be given")
            _keywords.for_write(self.mode, _keywords.for_retries(self.mode, keywords, "a run"))

    def write(
        self,
        destination: Destination,
        results: Sequence[Sequence[Path]],
        run_id: str,
        staging: Mapping[str, Any] | None,
    ) -> list[Report]:
        """Load the Parquet files of each result. One without files skips its table."""
        if len(results) != len(self.tables):
            raise ConfigError(
                f"the function gave {len(results)} results for {len(self.tables)} tables"
            )
        writes = []
        for position, (table, files) in enumerate(zip(self.tables, results, strict=True)):
            keywords = {"staging": staging, **self._options_of(table)}
            keywords = _keywords.for_retries(self.mode, keywords, f"tabsdata {run_id} {position}")
            writes.append(Write(table, list(files) or None, mode=self.mode, **keywords))
        return destination.write_all(writes, progress=False)

    def _options_of(self, table: str) -> dict[str, Any]:
        policy = "none" if self.schema_evolution == "strict" else self.schema_evolution
        given = {"nested": "native", "schema_evolution": policy, **self.options}
        return _keywords.for_results(self.mode, {**given, **self.table_options.get(table, {})})


def staging_url(scheme: str, bucket: str, path: str) -> str:
    """The URL of a folder in a bucket."""
    return f"{scheme}://{bucket}/{path.strip('/')}"
