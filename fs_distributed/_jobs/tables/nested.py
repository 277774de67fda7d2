"""The fields within a struct, a list or a map."""

from collections.abc import Callable, Iterator

import pyarrow as pa


def with_children(kind: pa.DataType, change: Callable[[pa.Field], pa.Field]) -> pa.DataType:
    """Writers name a list's and a map's fields as they please. `change` gets the names that Parquet prescribes."""
    if pa.types.is_struct(kind):
        return pa.struct(map(change, kind))
    if pa.types.is_map(kind):
        key = change(kind.key_field.with_name("key")).with_nullable(False)
        return pa.map_(key, change(kind.item_field.with_name("value")))
    if pa.types.is_large_list(kind):
        return pa.large_list(change(kind.value_field.with_name("element")))
    if pa.types.is_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.list_(change(kind.value_field.with_name("element")), getattr(kind, "list_size", -1))
    return kind


def leaves(kind: pa.DataType) -> Iterator[pa.DataType]:
    if not pa.types.is_nested(kind):
        yield kind
    for index in range(kind.num_fields):
        yield from leaves(kind.field(index).type)
