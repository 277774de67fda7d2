"""The counts file: a NumPy .npz archive, without pickles, whose `header` is JSON. Zip checksums catch damage.

The schema knows no class of the product, so that only an edit here can change a file. Version 2 added `truth`,
`soft`, `groups` and `multilabel`, and version 3 `provenance`.
"""

import io
import json
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from fs_distributed._core.files import check_format

FORMAT, VERSION = "fs_distributed.counts", 3
LAGGED = "steps_"
"""The arrays are `data`, `indices`, `indptr` and `segments`. Those of the lagged counts have this prefix."""
TRUTH = "truth_"
"""The prefix of the labeled rows' `indices`, `indptr`, `ranks`, `counts` and `limits`."""


GROUPS = "groups_"
"""The prefix of the groups' `n_rows` and `pairs`."""


class GroupsSchema(msgspec.Struct):
    column: str
    names: tuple[str, ...]
    keys: tuple[tuple[str, int | str], ...]


class SegmentSchema(msgspec.Struct):
    lfs: tuple[str, ...]
    n_rows: int | float
    triples: list[tuple[tuple[int | str, ...], int | float]]


class LaggedSchema(msgspec.Struct):
    counts: CountsSchema
    sequence: int | str | None
    order_by: int | str


class TruthSchema(msgspec.Struct):
    name: str
    keys: tuple[tuple[str, int | str], ...]
    values: tuple[int | str, ...]


class ProvenanceSchema(msgspec.Struct):
    release: str = ""
    inputs: tuple[dict[str, Any], ...] = ()
    intervals: tuple[str, ...] = ()
    options: dict[str, Any] = {}
    lf_versions: dict[str, str] = {}


class CountsSchema(msgspec.Struct, kw_only=True):
    lfs: tuple[str, ...]
    keys: tuple[tuple[str, int | str], ...]
    boolean: bool
    long: bool
    columns: tuple[str, ...]
    abstain: int | str | msgspec.UnsetType | None = msgspec.UNSET
    segments: list[SegmentSchema]
    lagged: LaggedSchema | None = msgspec.field(name="steps")
    truth: TruthSchema | None = None
    soft: tuple[tuple[str, tuple[str, ...], tuple[str, ...]], ...] = ()
    groups: GroupsSchema | None = None
    multilabel: bool = False
    provenance: ProvenanceSchema = msgspec.field(default_factory=ProvenanceSchema)


def dump(counts: CountsSchema, arrays: Mapping[str, Any]) -> bytes:
    header, buffer = {"format": FORMAT, "version": VERSION, **msgspec.to_builtins(counts)}, io.BytesIO()
    np.savez(buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def parse(content: bytes, source: str) -> tuple[CountsSchema, dict[str, Any]]:
    with np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        check_format(header, FORMAT, VERSION, source)
        return msgspec.convert(header, CountsSchema), dict(arrays)
