"""A query as the data of a write."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True, repr=False)
class Query:
    """A `SELECT` that the server runs into staging, so that no row passes through Python."""

    sql: str
    """The query. It may hold passwords, and so is not shown."""
    params: Mapping[str, Any] = field(default_factory=dict)
    """The values of its `{name:Type}`. They win over those of the write's `params`."""

    def __repr__(self) -> str:
        return "Query(...)"
