"""The versions of the LFs that made a table's columns. They ride in Arrow's field metadata, and in pandas' attrs."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from fs_distributed._core.provenance import Versions

VERSION = "fs_distributed.lf_version"


class VotedRecord(dict[str, Any]):
    """A dict with its votes."""

    lf_versions: Versions


def lf_versions(table: Any) -> Versions:
    if isinstance(table, Mapping):
        return getattr(table, "lf_versions", {})
    if isinstance(table, pa.Table):
        key = VERSION.encode()
        return {field.name: field.metadata[key].decode() for field in table.schema if key in (field.metadata or {})}
    kept = json.loads(getattr(table, "attrs", {}).get(VERSION, "{}"))
    return {lf: version for lf, version in kept.items() if lf in table}


def as_attrs(*tables: Any) -> dict[str, str]:
    """One text, because pandas copies attrs deeply in every operation."""
    versions = {lf: version for table in tables for lf, version in lf_versions(table).items()}
    return {VERSION: json.dumps(versions)} if versions else {}
