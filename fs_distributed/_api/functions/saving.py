"""LFs as text, for a saved pipeline. Unlike every other file of ours, it holds code."""

import base64
import pickle
from functools import lru_cache

import msgspec

from fs_distributed._api.functions.loading import load_project
from fs_distributed._api.functions.project import Project
from fs_distributed._api.functions.shipping import LabelingFunctions


def to_text(functions: LabelingFunctions) -> str:
    if functions.project:
        return msgspec.json.encode(functions.project).decode()
    return base64.b64encode(pickle.dumps(functions.only(functions.lfs))).decode()


@lru_cache(8)
def from_text(text: str) -> LabelingFunctions:
    if text.startswith("{"):
        return load_project(msgspec.json.decode(text, type=Project))
    functions: LabelingFunctions = pickle.loads(base64.b64decode(text))
    return functions
