"""Finds the true labels of a frame, from the options that name them."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed._api.frame import Frame
from fs_distributed._api.local import frame_of
from fs_distributed._core.errors import LimitError, OptionError
from fs_distributed._core.votes.columns import find_columns, matching
from fs_distributed._core.votes.tables import Table, arrow_column
from fs_distributed._core.votes.truth import TruthSource, from_array, from_table

MAX_JOINED = 1_000_000
"""The most rows of a table of true labels, which is sent to every worker."""


def truth_of(frame: Frame, options: Mapping[str, Any]) -> TruthSource | None:
    truth, table, key = (options.get(name) for name in ("truth", "truth_table", "truth_key"))
    if table is not None:
        return _joined(frame, truth, table, key)
    if key is not None:
        raise OptionError("truth_key= joins a table of true labels. Give that as truth_table=.")
    if truth is None:
        return None
    if isinstance(truth, str) or not isinstance(truth, Iterable):
        return TruthSource(str(truth), find_columns(frame.columns, [truth], "truth= names"))
    if not frame.whole:
        raise OptionError("truth= takes an array only beside votes in memory. Name a column, or use truth_table=.")
    return from_array(truth)


def truth_column(frame: Frame, options: Mapping[str, Any]) -> TruthSource | None:
    """Labeling reads no true label, and new rows need have none. Their column is only kept from voting."""
    name = options.get("truth")
    return TruthSource(str(name), matching(frame.columns, [name])) if isinstance(name, str | int) else None


def _joined(frame: Frame, truth: Any, table: Any, key: Any) -> TruthSource:
    if truth is None or key is None:
        raise OptionError("truth_table= needs truth=, its column of labels, and truth_key=, the columns to join by.")
    if isinstance(table, str) or hasattr(table, "__fspath__"):
        raise OptionError("In Python, truth_table= is a frame. Read the file first.")
    if isinstance(table, Mapping):  # As Spark ML keeps a frame among its Params.
        import pandas as pd

        table = pd.DataFrame(table)
    labels, keys = frame_of(table), [key] if isinstance(key, str | int) else list(key)
    columns = find_columns(labels.columns, [*keys, truth], "In truth_table=, the options name")
    parts = labels.reduce(columns, partial(_own_columns, columns), _bounded)
    collected = pa.concat_tables(parts, promote_options="permissive")
    return from_table(str(truth), find_columns(frame.columns, keys, "truth_key= names"), collected)


def _own_columns(columns: Sequence[Any], part: Table) -> list[pa.Table]:
    check_joinable(part.shape[0])
    return [pa.table([arrow_column(part, name) for name in columns], list(map(str, columns)))]


def _bounded(parts: list[list[pa.Table]]) -> list[pa.Table]:
    tables = [table for part in parts for table in part]
    check_joinable(sum(map(len, tables)))
    return tables


def check_joinable(n_rows: int) -> None:
    if n_rows > MAX_JOINED:
        raise LimitError(f"truth_table= has over {MAX_JOINED:,} rows. Join it to the votes yourself.")
