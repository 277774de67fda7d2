"""Rows as JSON Lines."""

import json

import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.errors import ColumnError
from fs_distributed._jobs.tables.json_values import is_json, to_json


def encode(table: pa.Table, schema: pa.Schema) -> pa.Buffer:
    """`schema` says which columns hold JSON already."""
    import polars as pl

    for name, column in zip(table.column_names, table.columns, strict=True):
        if pa.types.is_floating(column.type) and pc.any(pc.is_inf(column)).as_py():
            raise ColumnError(f"Column {name!r} holds an infinite number, which JSON cannot. Write Parquet or CSV.")
    # A decimal would be written as a string, and these hold the integers past 64 bits.
    frame = pl.DataFrame(table).cast({pl.Decimal(38, 0): pl.Int128})
    if not any(map(is_json, schema)):
        return pa.py_buffer(frame.write_ndjson().encode())
    members = [
        json.dumps(field.name, ensure_ascii=False) + ":" + pl.Series(list(map(to_json, column)), dtype=pl.String)
        if is_json(field)
        else column.to_frame().to_struct().struct.json_encode().str.slice(1).str.head(-1)
        for field, column in zip(schema, frame.get_columns(), strict=True)
    ]
    lines = pl.select(pl.concat_str(members, separator=",").str.join("}\n{")).item()
    return pa.py_buffer(f"{{{lines}}}\n".encode())
