"""A recording, as tables."""

from __future__ import annotations

import json
import os
from functools import cached_property
from pathlib import Path
from typing import Any

from ._command import output_of

Row = dict[str, Any]


def flattened(entry: Row, prefix: str = "") -> Row:
    row: Row = {}
    for name, value in entry.items():
        if isinstance(value, dict):
            row |= flattened(value, f"{prefix}{name}.")
        elif not isinstance(value, list):
            row[prefix + name] = value
    return row


def table(entries: list[Row], absent: int | None = None) -> list[Row]:
    """Rows that all have the same columns, none of them nested."""
    rows = [flattened(entry) for entry in entries]
    names = dict.fromkeys(name for row in rows for name in row)
    nested = {name.rpartition(".")[0] for name in names}
    columns = [name for name in names if name not in nested]
    return [{name: row.get(name, absent) for name in columns} for row in rows]


class Recording:
    """A profile or a trace. `pandas.DataFrame` and `polars.DataFrame` take its tables."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()

    def _read(self, verb: str, form: str, *arguments: str) -> str:
        return output_of(verb, "--format", form, "--", str(self.path), *arguments)

    @cached_property
    def report(self) -> Row:
        """All that `gable report --format json` prints."""
        return dict(json.loads(self._read("report", "json")))

    @cached_property
    def analysis(self) -> Row:
        """All that `gable analyze --format json` prints."""
        return dict(json.loads(self._read("analyze", "json")))

    @property
    def findings(self) -> list[Row]:
        """What to mend, costliest first."""
        return table(self.report["findings"])

    @property
    def steps(self) -> list[Row]:
        """Each step, with the parts of its time."""
        return table(self.report["steps"], absent=0)

    @property
    def operators(self) -> list[Row]:
        """PyTorch's operators, by name."""
        return table(self.report["operators"])

    @property
    def kernels(self) -> list[Row]:
        """The kernels by name. Those of a profile have their verdicts."""
        return table(self.analysis["kernels"] if self.report["kernels"] else [])

    @property
    def regions(self) -> list[Row]:
        """The ranges and other regions, by name."""
        return table(self.report["regions"])

    @property
    def hot_functions(self) -> list[Row]:
        """The functions that samples fell in, Python's too."""
        return table(self.report["hot_functions"])

    def query(self, sql: str) -> list[Row]:
        """The rows of a statement, as `gable query` runs it."""
        return list(json.loads(self._read("query", "json", sql)))

    def __str__(self) -> str:
        return self._read("report", "text")

    def __repr__(self) -> str:
        return f"gable.open({str(self.path)!r})"

    def _repr_markdown_(self) -> str:
        """What a notebook shows."""
        return self._read("report", "markdown")


def open(path: str | os.PathLike[str]) -> Recording:
    """Opens any recording that gable reads, or raises `gable.Error`."""
    recording = Recording(path)
    _ = recording.report
    return recording
