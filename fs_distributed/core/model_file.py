"""The model file: JSON, with a checksum of the model that catches a changed digit."""

from __future__ import annotations

import hashlib
import json
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fs_distributed.core.counts_file import check_format, parsing
from fs_distributed.core.evidence import Estimate
from fs_distributed.core.model import LabelModel
from fs_distributed.core.profile import Profile
from fs_distributed.core.reading import Reading
from fs_distributed.core.sequences import Chain

FORMAT, VERSION = "fs_distributed.model", 2


def describe(part: Any) -> Any:
    """A model, or any part of it, as JSON data. NaN becomes null."""
    if is_dataclass(part):
        return {field.name: describe(getattr(part, field.name)) for field in fields(part)}
    if isinstance(part, np.ndarray):
        return np.where(np.isnan(part), np.array(None), part).tolist()
    if isinstance(part, tuple):
        return [describe(member) for member in part]
    return part.item() if isinstance(part, np.generic) else part


def dump_model(model: LabelModel) -> bytes:
    body = describe(model)
    return json.dumps({"format": FORMAT, "version": VERSION, "sha256": _checksum(body), "model": body}).encode()


def parse_model(content: bytes, source: str) -> LabelModel:
    with parsing(source, "model"):
        document = json.loads(content)
        check_format(document, FORMAT, VERSION, source)
        body = document["model"]
        if document["sha256"] != _checksum(body):
            raise ValueError("checksum")
        estimate = _arrays(body["estimate"], "class_balance", "accuracies", "bias", "scores", "unseen_weights")
        profile = _arrays(body["profile"], "votes", "coverage", "overlap", "conflict", "accuracy_error")
        parts: dict[str, Any] = {
            "reading": Reading(**_arrays(body["reading"])),
            "estimate": Estimate(**estimate),
            "profile": Profile(**profile),
            "chain": body["chain"] and Chain(**_arrays(body["chain"], "transitions", "weights")),
            "default_probabilities": (shares := body.get("default_probabilities")) and np.array(shares),
            "key_lf": np.array(body["key_lf"], np.int64),
            "key_class": np.array(body["key_class"], np.int64),
        }
        return LabelModel(**{name: _tuples(value) for name, value in body.items()} | parts)


def _checksum(body: Any) -> str:
    return hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest()


def _arrays(part: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: np.array(value, np.float64) if name in names else _tuples(value) for name, value in part.items()}


def _tuples(value: Any) -> Any:
    return tuple(map(_tuples, value)) if isinstance(value, list) else value
