"""FlyingSquid weak supervision for Dask and Spark: count, merge, solve, label."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fs_distributed.core.errors import (
    AmbiguousVotesError,
    ColumnError,
    DriftError,
    EngineError,
    FlyingSquidError,
    FlyingSquidWarning,
    LabelingFunctionError,
    LimitError,
    NoInputError,
    NotEnoughDataError,
    OptionError,
    StorageError,
    VoteError,
)

if TYPE_CHECKING:
    from fs_distributed.api import count, fit, label
    from fs_distributed.core.counts import VoteCounts
    from fs_distributed.core.model import LabelModel
    from fs_distributed.evaluation import evaluate
    from fs_distributed.functions.applying import apply, failures
    from fs_distributed.functions.declaring import labeling_function, preprocessor, resource
    from fs_distributed.history.drift import drift
    from fs_distributed.history.online import OnlineModel
    from fs_distributed.history.store import CountsStore
    from fs_distributed.solving import solve

__version__ = "0.1.0"

# Loaded on first use, so that `--help` and DAG parsing do not wait for Numba.
_HOMES = {
    "CountsStore": "history.store",
    "LabelModel": "core.model",
    "OnlineModel": "history.online",
    "VoteCounts": "core.counts",
    "apply": "functions.applying",
    "count": "api",
    "drift": "history.drift",
    "evaluate": "evaluation",
    "failures": "functions.applying",
    "fit": "api",
    "label": "api",
    "labeling_function": "functions.declaring",
    "preprocessor": "functions.declaring",
    "resource": "functions.declaring",
    "solve": "solving",
}

__all__ = [
    "AmbiguousVotesError", "ColumnError", "CountsStore", "DriftError", "EngineError", "FlyingSquidError",
    "FlyingSquidWarning", "LabelModel", "LabelingFunctionError", "LimitError", "NoInputError", "NotEnoughDataError",
    "OnlineModel", "OptionError", "StorageError", "VoteCounts", "VoteError", "apply", "count", "drift",
    "evaluate", "failures", "fit", "label", "labeling_function", "preprocessor", "resource", "solve",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
