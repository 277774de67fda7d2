"""What a file's name says of its format and compression."""

import posixpath
from typing import NamedTuple

FORMATS = {
    "parquet": (".parquet", ".parq", ".pq"),
    "csv": (".csv", ".tsv", ".tab"),
    "jsonl": (".jsonl", ".ndjson", ".json"),
}
_FORMATS = {ending: name for name, endings in FORMATS.items() for ending in endings}
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class FileKind(NamedTuple):
    format: str | None
    compression: str | None = None
    delimiter: str = ","
    """For writing. A reader goes by what is in the file."""

    @classmethod
    def of(cls, name: str) -> "FileKind":
        stem, suffix = posixpath.splitext(name.lower())
        if compression := _COMPRESSIONS.get(suffix):
            suffix = posixpath.splitext(stem)[1]
        return cls(_FORMATS.get(suffix), compression, "\t" if suffix in (".tsv", ".tab") else ",")
