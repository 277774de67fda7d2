"""Hive's folders, key=value, as Spark spells them."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from fs_distributed._core.errors import ColumnError
from fs_distributed._core.votes.tables import arrow_column, plain_type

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


def partitions(table: pa.Table, keys: Sequence[str]) -> Iterator[tuple[str, pa.Table]]:
    """Each folder's path, and its rows without the keys."""
    plain = [arrow_column(table, key) for key in keys]
    named = pa.table([*plain, np.arange(len(table))], [*map(str, range(len(keys))), "row"])
    groups = named.group_by(named.column_names[:-1], use_threads=False).aggregate([("row", "list")])
    values, others = groups.drop_columns("row_list").to_pylist(), table.drop_columns(list(keys))
    for group, rows in zip(values, groups["row_list"], strict=True):
        texts = [as_text(value) or _NULL for value in group.values()]
        folder = "/".join(f"{_escaped(key)}={_escaped(text)}" for key, text in zip(keys, texts, strict=True))
        yield folder, others if len(groups) == 1 else others.take(rows.values)


def _escaped(text: str) -> str:
    return _ESCAPED.sub(lambda mark: f"%{ord(mark[0]):02X}", text)
