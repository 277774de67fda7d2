"""FlyingSquid weak supervision for Dask and Spark: count, merge, solve, label."""

from importlib import import_module  # noqa: I001 (sorting would give each error a line)
from typing import TYPE_CHECKING, Any

from fs_distributed._api.engines import register_engine
from fs_distributed._core.errors import (
    AmbiguousVotesError, ColumnError, DriftError, EngineError, FlyingSquidError, FlyingSquidWarning,
    LabelingFunctionError, LimitError, NoInputError, NotEnoughDataError, OptionError, StorageError, VoteError,
)  # fmt: skip
from fs_distributed._core.provenance import RELEASE, Provenance

if TYPE_CHECKING:
    from fs_distributed._api.frame import Frame
    from fs_distributed._api.functions.applying import apply, failures
    from fs_distributed._api.functions.declaring import labeling_function, preprocessor, resource
    from fs_distributed._api.functions.loading import load_functions
    from fs_distributed._api.insight.evaluation import evaluate
    from fs_distributed._api.insight.suggesting import suggest
    from fs_distributed._api.layouts import Layout
    from fs_distributed._api.online import OnlineModel
    from fs_distributed._api.steps import count, fit, label, solve
    from fs_distributed._core.counts import VoteCounts
    from fs_distributed._core.inference import infer_label_space
    from fs_distributed._core.label_space import LabelSpace
    from fs_distributed._core.statistics import SufficientStatistics
    from fs_distributed._jobs.drift import drift
    from fs_distributed._jobs.history.store import CountsStore
    from fs_distributed._model.estimate import Estimate, Estimator, Priors
    from fs_distributed._model.model import LabelModel
    from fs_distributed._model.scorer import Scorer

__version__ = RELEASE

# Loaded on first use, so that `--help` and DAG parsing do not wait for Numba.
_LAZY = {
    "_api.frame": ["Frame"],
    "_api.functions.applying": ["apply", "failures"],
    "_api.functions.declaring": ["labeling_function", "preprocessor", "resource"],
    "_api.functions.loading": ["load_functions"],
    "_api.insight.evaluation": ["evaluate"],
    "_api.insight.suggesting": ["suggest"],
    "_api.layouts": ["Layout"],
    "_api.online": ["OnlineModel"],
    "_api.steps": ["count", "fit", "label", "solve"],
    "_core.counts": ["VoteCounts"],
    "_core.label_space": ["LabelSpace"],
    "_core.inference": ["infer_label_space"],
    "_core.statistics": ["SufficientStatistics"],
    "_jobs.drift": ["drift"],
    "_jobs.history.store": ["CountsStore"],
    "_model.estimate": ["Estimate", "Estimator", "Priors"],
    "_model.model": ["LabelModel"],
    "_model.scorer": ["Scorer"],
}

__all__ = [
    "AmbiguousVotesError", "ColumnError", "CountsStore", "DriftError", "EngineError", "Estimate", "Estimator",
    "FlyingSquidError", "FlyingSquidWarning", "Frame", "LabelModel", "LabelSpace", "LabelingFunctionError", "Layout",
    "LimitError", "NoInputError", "NotEnoughDataError", "OnlineModel", "OptionError", "Priors", "Provenance",
    "Scorer", "StorageError", "SufficientStatistics", "VoteCounts", "VoteError", "apply", "count", "drift",
    "evaluate", "failures", "fit", "infer_label_space", "label", "labeling_function", "load_functions", "preprocessor",
    "register_engine", "resource", "solve", "suggest",
]  # fmt: skip

register_engine(
    "dask",
    types=["dask.dataframe:DataFrame"],
    frame="fs_distributed.dask.frame:DaskFrame",
    session="fs_distributed.dask.session:dask_session",
)
register_engine(
    "spark",
    types=["pyspark.sql:DataFrame", "pyspark.sql.connect.dataframe:DataFrame"],
    frame="fs_distributed.spark.frame:SparkFrame",
    session="fs_distributed.spark.session:spark_session",
)


def __getattr__(name: str) -> Any:
    for module, names in _LAZY.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
