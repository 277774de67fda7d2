"""What a file's name says of its format and compression."""

import lzma
import posixpath
from typing import Any, NamedTuple

import pyarrow as pa

FORMATS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv", ".tsv", ".tab", ".txt"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
    "xlsx": (".xlsx", ".xlsm"),
    "npy": (".npy",),
}
FOLDER_FORMATS = ("parquet", "csv", "jsonl", "delta", "iceberg")
"""Those that an output folder can have."""
_FORMATS = {ending: name for name, endings in FORMATS.items() for ending in endings}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}


class FileKind(NamedTuple):
    format: str | None
    compression: str | None = None
    delimiter: str = ","
    """For writing. A reader goes by what is in the file."""

    @classmethod
    def of(cls, name: str) -> FileKind:
        stem, suffix = posixpath.splitext(name.lower().partition("?")[0])  # A signed URL ends in a query.
        if compression := _COMPRESSIONS.get(suffix):
            suffix = posixpath.splitext(stem)[1]
        return cls(_FORMATS.get(suffix), compression, "\t" if suffix in (".tsv", ".tab", ".txt") else ",")


def decompressing(source: Any, compression: str | None) -> Any:
    return pa.input_stream(lzma.open(source), None) if compression == "xz" else pa.input_stream(source, compression)


def compressing(sink: Any, compression: str | None) -> Any:
    return lzma.open(sink, "wb") if compression == "xz" else pa.output_stream(sink, compression)
