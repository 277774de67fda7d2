"""The counts file: a NumPy .npz archive, without pickles, whose `header` is JSON. Zip checksums catch damage."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from scipy import sparse

from fs_distributed.core.counts import Segment, Steps, VoteCounts
from fs_distributed.core.errors import StorageError
from fs_distributed.core.options import UNSET

FORMAT, VERSION = "fs_distributed.counts", 1


def dump_counts(counts: VoteCounts) -> bytes:
    arrays: dict[str, Any] = {}
    header = {"format": FORMAT, "version": VERSION, **_describe(counts, arrays, "")}
    buffer = io.BytesIO()
    np.savez(buffer, header=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)
    return buffer.getvalue()


def parse_counts(content: bytes, source: str) -> VoteCounts:
    with parsing(source, "counts"), np.lib.npyio.NpzFile(io.BytesIO(content), allow_pickle=False) as arrays:
        header = json.loads(arrays["header"].tobytes())
        check_format(header, FORMAT, VERSION, source)
        return _rebuild(header, arrays, "")


@contextmanager
def parsing(source: str, kind: str) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        LookupError,
        TypeError,
        OSError,
        EOFError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise StorageError(
            f"{source} is damaged, or is not a {kind} file. Restore it, or make it again from the votes."
        ) from error


def check_format(header: Any, name: str, version: int, source: str) -> None:
    if header["format"] != name:
        raise ValueError(header["format"])
    if not 1 <= header["version"] <= version:
        raise StorageError(
            f"{source} has format version {header['version']}, and this release reads versions up to {version}. "
            "Upgrade fs-distributed."
        )


def _describe(counts: VoteCounts, arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    for name in ("data", "indices", "indptr"):
        arrays[prefix + name] = getattr(counts.pairs, name)
    arrays[prefix + "segments"] = np.array([segment.key_counts for segment in counts.segments])
    steps = counts.steps and {
        **counts.steps._asdict(),
        "counts": _describe(counts.steps.counts, arrays, "steps_"),
    }
    return {
        **{name: getattr(counts, name) for name in ("lfs", "keys", "boolean", "long", "columns")},
        **({} if counts.abstain is UNSET else {"abstain": counts.abstain}),
        "segments": [
            {"lfs": segment.lfs, "n_rows": segment.n_rows, "triples": sorted(triples.items(), key=repr)}
            for segment, triples in zip(counts.segments, counts.triples(), strict=True)
        ],
        "steps": steps,
    }


def _rebuild(header: dict[str, Any], arrays: Any, prefix: str) -> VoteCounts:
    keys = tuple((lf, value) for lf, value in header["keys"])
    pairs = sparse.csr_array(tuple(arrays[prefix + n] for n in ("data", "indices", "indptr")), (len(keys),) * 2)
    pairs.check_format()
    steps = header["steps"]
    return VoteCounts(
        lfs=tuple(header["lfs"]),
        keys=keys,
        pairs=pairs,
        segments=tuple(
            Segment(
                tuple(segment["lfs"]),
                segment["n_rows"],
                key_counts.reshape(len(keys)),
                {tuple(values): total for values, total in segment["triples"]},
            )
            for segment, key_counts in zip(header["segments"], arrays[prefix + "segments"], strict=True)
        ),
        abstain=header.get("abstain", UNSET),
        boolean=header["boolean"],
        long=header["long"],
        columns=tuple(header["columns"]),
        steps=steps and Steps(_rebuild(steps["counts"], arrays, "steps_"), steps["sequence"], steps["order_by"]),
    )
