"""Hive's folders, key=value, as Spark spells them."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from fs_distributed._core.errors import ColumnError
from fs_distributed._core.votes.tables import arrow_column, plain_type

type Partitioner = Callable[[pa.Table], Iterator[tuple[str, pa.Table]]]
"""Given rows: each folder's path, and what to store there."""
_NULL = "__HIVE_DEFAULT_PARTITION__"
_ESCAPED = re.compile(r"""[\x00-\x1f"#%'*/:=?\\\x7f{\[\]^]""")


def parse_folders(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = [map(unquote, folder.split("=", 1)) for folder in folders if "=" in folder]
    return {key: None if value == _NULL else value for key, value in pairs}


def as_text(value: Any) -> str | None:
    """A folder's name cannot tell the empty string from null."""
    return None if value is None else (str(value).lower() if isinstance(value, bool) else str(value)) or None


def check_keys(schema: pa.Schema, keys: Sequence[str]) -> None:
    for key in keys:
        kind = plain_type(schema.field(key).type)
        if not (pa.types.is_integer(kind) or kind in (pa.string(), pa.large_string(), pa.bool_(), pa.date32())):
            raise ColumnError(f"Column {key!r} is {kind}. Partition by text, integers, booleans or dates.")


def partitions(keys: Sequence[str], table: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    """Hive's `Partitioner`, whose files do not hold the keys."""
    return by_folder(table.drop_columns(list(keys)), table.select(keys), as_text)


def by_folder(rows: pa.Table, keys: pa.Table, spell: Callable[[Any], str | None]) -> Iterator[tuple[str, pa.Table]]:
    plain = [arrow_column(keys, key) for key in keys.column_names]
    named = pa.table([*plain, np.arange(len(rows))], [*map(str, range(len(plain))), "row"])
    groups = named.group_by(named.column_names[:-1], use_threads=False).aggregate([("row", "list")])
    for group, own in zip(groups.drop_columns("row_list").to_pylist(), groups["row_list"], strict=True):
        texts = [_NULL if text is None else text for text in map(spell, group.values())]
        steps = [f"{_escaped(key)}={_escaped(text)}" for key, text in zip(keys.column_names, texts, strict=True)]
        yield "/".join(steps), rows if len(groups) == 1 else rows.take(own.values)


def _escaped(text: str) -> str:
    return _ESCAPED.sub(lambda mark: f"%{ord(mark[0]):02X}", text)
