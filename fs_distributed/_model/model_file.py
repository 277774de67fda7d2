"""The model file: JSON, with a checksum of the model that catches a changed digit.

The schema knows no class of the product, so that only an edit here can change a file. Later versions added the fields
that have defaults, and with those defaults an earlier file gives the probabilities that it always gave.
"""

import hashlib
import json
from typing import Any, Literal

import msgspec
import numpy as np
from numpy import ndarray

from fs_distributed._core.counts_file import ProvenanceSchema
from fs_distributed._core.files import check_format

FORMAT, VERSION = "fs_distributed.model", 4


class LabelSpaceSchema(msgspec.Struct, omit_defaults=True):
    classes: tuple[int | bool | str, ...]
    abstain: int | str | None
    reason: str
    on_unknown: Literal["raise", "abstain"] = "raise"
    hierarchy: tuple[tuple[int | str, tuple[int | str, ...]], ...] = ()
    symbols: tuple[tuple[tuple[int, ...], float | None], ...] = ()
    reads_sets: bool = False
    tasks: tuple[tuple[str, tuple[str, ...], tuple[int | bool | str, ...]], ...] = ()


class EstimateSchema(msgspec.Struct):
    class_balance: ndarray
    accuracies: ndarray
    bias: ndarray
    scores: ndarray
    unseen_weights: ndarray
    dependencies: tuple[tuple[int, int], ...]
    notes: tuple[str, ...]
    vote_shares: bool
    trust: float | None = None
    sharpness: float = 1.0


class ProfileSchema(msgspec.Struct):
    votes: ndarray
    coverage: ndarray
    overlap: ndarray
    conflict: ndarray
    accuracy_error: ndarray
    duplicate_of: tuple[int, ...]
    agreement: ndarray | None = None
    given: tuple[int, ...] = ()
    truth: ndarray | None = None
    truth_is_fair: bool = False


class SupervisionSchema(msgspec.Struct):
    column: str
    n_rows: float
    chosen: str
    class_weights: ndarray
    start: EstimateSchema
    fixed: ndarray
    fingerprints: ndarray
    counts: ndarray


class DecisionSchema(msgspec.Struct):
    slopes: ndarray
    intercepts: ndarray
    min_confidence: float
    coverage: float


class GroupingSchema(msgspec.Struct):
    column: str
    names: tuple[str, ...]
    n_rows: ndarray
    class_balance: ndarray
    accuracies: ndarray
    shifts: ndarray
    slopes: ndarray
    offsets: ndarray
    bias: ndarray


class LabelsetSchema(msgspec.Struct):
    labels: tuple[int | str, ...]
    listing: tuple[str, ...]
    on_unknown: Literal["raise", "abstain"]
    abstain: int | str | None


class ChainSchema(msgspec.Struct):
    sequence: int | str | None
    order_by: int | str
    transitions: ndarray
    weights: ndarray
    spans: bool = False


class ModelSchema(msgspec.Struct, rename={"label_space": "reading"}):
    lfs: tuple[str, ...]
    label_space: LabelSpaceSchema
    key_lf: ndarray
    key_class: ndarray
    estimate: EstimateSchema
    profile: ProfileSchema
    method: str
    n_rows: int | float
    columns: tuple[str, ...]
    default_class: int | bool | str | None
    chain: ChainSchema | None
    default_probabilities: ndarray | None = None
    supervision: SupervisionSchema | None = None
    decision: DecisionSchema | None = None
    soft: tuple[tuple[str, tuple[str, ...], tuple[str, ...]], ...] = ()
    grouping: GroupingSchema | None = None
    labelset: LabelsetSchema | None = None
    provenance: ProvenanceSchema = msgspec.field(default_factory=ProvenanceSchema)


def to_json(model: Any) -> dict[str, Any]:
    """The schema's fields of `model`, as JSON data. NaN becomes null."""
    file = msgspec.convert(model, ModelSchema, from_attributes=True)
    return dict(msgspec.to_builtins(file, enc_hook=lambda a: np.where(np.isnan(a), np.array(None), a).tolist()))


def dump(model: Any) -> bytes:
    body = to_json(model)
    return json.dumps({"format": FORMAT, "version": VERSION, "sha256": _checksum(body), "model": body}).encode()


def parse(content: bytes, source: str) -> ModelSchema:
    document = json.loads(content)
    check_format(document, FORMAT, VERSION, source)
    if document["sha256"] != _checksum(document["model"]):
        raise ValueError("checksum")
    return msgspec.convert(document["model"], ModelSchema, dec_hook=_array)


def _array(kind: type, cells: Any) -> Any:
    array = np.array(cells)
    return array.astype(np.float64) if array.dtype == object else array


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()
