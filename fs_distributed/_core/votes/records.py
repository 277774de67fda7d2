"""Rows as dicts, as a service gets them."""

from collections.abc import Mapping, Sequence
from typing import Any

from fs_distributed._core.errors import ColumnError, listed
from fs_distributed._core.votes.columns import is_vote_name, normal_name
from fs_distributed._core.votes.nested import nested_name
from fs_distributed._core.votes.tables import Table
from fs_distributed._core.votes.versions import VotedRecord, as_attrs


def as_records(data: Any) -> Sequence[Mapping[str, Any]] | None:
    """None unless it is a dict, or a list of them."""
    if isinstance(data, Mapping):
        return [data]
    return data if isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data) else None


def records_table(records: Sequence[Mapping[str, Any]], lfs: Sequence[str]) -> Table:
    """A dict lists the votes cast: an LF that it leaves out abstains, unless it seems misspelt or `apply` lacked it."""
    import pandas as pd

    table = pd.DataFrame(list(map(dict, records)), index=range(len(records)), dtype=object)
    table.attrs = as_attrs(*records[:1])
    given, own = set(map(normal_name, table)), set(map(normal_name, lfs))
    absent = [lf for lf in lfs if normal_name(lf) not in given or (lf not in table and set(table) <= set(lfs))]
    if not lfs or nested_name(lfs) in table or (given and len(absent) == len(lfs)) or VotedRecord in map(type, records):
        return table
    if absent and (odd := [name for name in table if is_vote_name(name) and normal_name(name) not in own]):
        raise ColumnError(f"The model has no LF {listed(odd)}, and {listed(absent)} is missing. Correct the name.")
    return table.reindex(columns=[*table, *absent])
