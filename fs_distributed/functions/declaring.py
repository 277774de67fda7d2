"""The decorators for labeling functions, shared preprocessing and per-worker resources."""

from __future__ import annotations

import re
import threading
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, TypeVar, cast, overload

from fs_distributed.core.errors import OptionError

Loaded = TypeVar("Loaded")
Function = Callable[[Any], Any]

_loaded: dict[str, Any] = {}
_loading = threading.RLock()


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Computes a field, named after it, once for all the LFs that list it in `pre`."""

    function: Function
    name: str
    vectorized: bool = False
    pre: Sequence[Preprocessor] = ()

    def __call__(self, data: Any) -> Any:
        return self.function(data)


@dataclass(frozen=True, eq=False)
class LabelingFunction:
    function: Function
    name: str
    vectorized: bool = False
    pre: Sequence[Any] = ()
    """Preprocessors, ours or Snorkel's."""
    returns: type = int
    abstain: int | None = None

    def __call__(self, data: Any) -> Any:
        return self.function(data)

    @property
    def column(self) -> str:
        return self.name if self.name.lower().startswith("lf_") else f"lf_{self.name}"


@overload
def labeling_function(function: Function, /, **settings: Any) -> LabelingFunction: ...
@overload
def labeling_function(**settings: Any) -> Callable[[Function], LabelingFunction]: ...
def labeling_function(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    vectorized: bool = False,
    pre: Sequence[Preprocessor] = (),
    returns: type | None = None,
    **unknown: Any,
) -> Any:
    """Declares an LF: a row in and a vote out or, if `vectorized`, a pandas frame in and a column out.

    None abstains. Votes are integers, unless `returns` or the return annotation says str or bool: Dask and
    Spark have to know a column's type before any row is read.
    """
    if unknown or returns not in (None, int, str, bool):
        raise OptionError("labeling_function takes name=, vectorized=, pre=, and returns= as int, str or bool.")

    def declare(function: Function) -> LabelingFunction:
        return LabelingFunction(
            function, name or function.__name__, vectorized, tuple(pre), returns or _annotated(function)
        )

    return declare if function is None else declare(function)


def _annotated(function: Function) -> type:
    words = re.findall(r"\w+", str(getattr(function, "__annotations__", {}).get("return")))
    return str if "str" in words else bool if "bool" in words else int


def preprocessor(
    function: Function | None = None, /, *, vectorized: bool = False, pre: Sequence[Preprocessor] = ()
) -> Any:
    """Declares work that several LFs share. They read its result as `row.<name>` or `frame["<name>"]`."""

    def declare(function: Function) -> Preprocessor:
        return Preprocessor(function, function.__name__, vectorized, tuple(pre))

    return declare if function is None else declare(function)


@dataclass(frozen=True)
class Resource(Generic[Loaded]):
    load: Callable[[], Loaded]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Survives pickling, so that every copy in a worker process finds the same loaded object."""

    def __call__(self) -> Loaded:
        if self.token not in _loaded:
            with _loading:
                if self.token not in _loaded:
                    _loaded[self.token] = self.load()
        return cast(Loaded, _loaded[self.token])


def resource(load: Callable[[], Loaded]) -> Resource[Loaded]:
    """Declares something large, such as a model. Calling it loads it, once per worker process."""
    return Resource(load)


def is_snorkel(candidate: Any) -> bool:
    return any(
        kind.__name__ == "LabelingFunction" and kind.__module__.startswith("snorkel")
        for kind in type(candidate).__mro__
    )


def as_labeling_function(candidate: Any) -> LabelingFunction:
    if isinstance(candidate, LabelingFunction):
        return candidate
    if is_snorkel(candidate):
        # Taken apart, so that preprocessors shared between LFs run once.
        function = partial(candidate._f, **candidate._resources) if candidate._resources else candidate._f
        return LabelingFunction(function, candidate.name, pre=tuple(candidate._pre), abstain=-1)
    if callable(candidate) and hasattr(candidate, "__name__"):
        return labeling_function(candidate)
    raise OptionError(f"{candidate!r} is not a labeling function. Declare it with @fsd.labeling_function.")
