"""Long tables, with a row per (item, source, vote). They are grouped by item and never pivoted."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from fs_distributed.core.columns import check_free, find_columns
from fs_distributed.core.counting import count_votes
from fs_distributed.core.counts import VoteCounts, merge
from fs_distributed.core.errors import OptionError
from fs_distributed.core.frame import Frame
from fs_distributed.core.labeling import Output
from fs_distributed.core.listed import LongVotes
from fs_distributed.core.model import LabelModel
from fs_distributed.core.tables import Table
from fs_distributed.core.values import Abstain

Sources = str | Sequence[Any] | None


def count(frame: Frame, long: Sequence[str], lfs: Sources, abstain: Abstain) -> VoteCounts:
    frame, columns = _by_item(frame, long)
    return frame.reduce(columns, partial(_count, columns, lfs, abstain), merge)


def label(frame: Frame, long: Sequence[str], lfs: Sources, model: LabelModel, output: Output) -> Frame:
    frame, columns = _by_item(frame, long)
    check_free(columns[:1], output.schema.names, "Choose another prefix=.")
    step = partial(_label, columns, lfs, model, output)
    return frame.collapse(columns, step, output.schema)


def _by_item(frame: Frame, long: Sequence[str]) -> tuple[Frame, list[Any]]:
    if isinstance(long, str) or len(long) != 3 or len(set(long)) != 3:
        raise OptionError(f"long= takes the names of three columns: item, source and vote. It got {long!r}.")
    columns = find_columns(frame.columns, long, "long= names")
    return frame.select(columns).regroup(columns[0]), columns


def _count(columns: Sequence[Any], lfs: Sources, abstain: Abstain, part: Table) -> VoteCounts:
    return count_votes(LongVotes(part, columns, lfs), abstain)


def _label(columns: Sequence[Any], lfs: Sources, model: LabelModel, output: Output, part: Table) -> pa.Table:
    votes = LongVotes(part, columns, lfs)
    return output.label(model, votes).add_column(0, str(columns[0]), votes.items)
