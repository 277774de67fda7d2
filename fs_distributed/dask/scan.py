"""A table as Dask tasks that each stream Arrow tables from a source."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import pyarrow as pa

Reader: TypeAlias = Callable[[Any, Sequence[str], bool], Iterable[pa.Table]]
"""Given a source, column names, and whether they are only read as votes: the source's tables."""


@dataclass(frozen=True)
class Scan:
    schema: pa.Schema
    graph: Mapping[Any, Any]
    sources: Sequence[Any]
    """The keys in `graph` of what each task reads."""
    reader: Reader
