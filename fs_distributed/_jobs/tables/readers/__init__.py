"""Each format's reader. Both engines read through these, so a file means the same on both."""

from collections.abc import Callable

from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers.delimited import describe_csv
from fs_distributed._jobs.tables.readers.excel import describe_xlsx
from fs_distributed._jobs.tables.readers.json_rows import describe_json
from fs_distributed._jobs.tables.readers.npy import describe_npy
from fs_distributed._jobs.tables.readers.parquet import describe_parquet
from fs_distributed._jobs.tables.readers.split import Description

_READERS: dict[str, Callable[[InputFile, InputOptions], Description]] = {
    "parquet": describe_parquet,
    "csv": describe_csv,
    "jsonl": describe_json,
    "xlsx": describe_xlsx,
    "npy": describe_npy,
}


def describe(options: InputOptions, file: InputFile) -> Description:
    return _READERS[file.format](file, options)


def merge_descriptions(parts: list[list[Description]]) -> list[Description]:
    """Keeps one schema for each run of files that share it."""
    merged: list[Description] = []
    for new in (described for part in parts for described in part):
        if merged and (merged[-1].schema, merged[-1].shapes) == (new.schema, new.shapes):
            new = Description(new.schema, merged.pop().splits + new.splits, new.shapes)
        merged.append(new)
    return merged
