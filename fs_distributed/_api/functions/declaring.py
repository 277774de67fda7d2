"""The decorators for labeling functions, shared preprocessing and per-worker resources."""

import re
import threading
import uuid
from annotationlib import Format, get_annotations
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, cast, overload

from fs_distributed._api.functions.fingerprints import Fingerprint, fingerprint
from fs_distributed._core.errors import OptionError
from fs_distributed._core.limits import MAX_LFS
from fs_distributed._core.options import takes
from fs_distributed._core.votes.tables import is_from

Function = Callable[[Any], Any]
type Pre = Sequence[Preprocessor]

_loaded: dict[str, Any] = {}
_loading = threading.RLock()


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """Computes a field, named after it, once for all the LFs that list it in `pre`."""

    function: Function
    name: str
    vectorized: bool = False
    pre: Pre = ()

    def __call__(self, data: Any) -> Any:
        return self.function(data)


@dataclass(frozen=True, eq=False)
class LabelingFunction(Preprocessor):
    """Computes a field that is a vote."""

    returns: type = int
    abstain: int | None = None
    version: str | None = None

    @cached_property
    def fingerprint(self) -> Fingerprint:
        """Taken once, before it first runs and fills any cache of its own."""
        return fingerprint(self, getattr(self.function, "__module__", None) or "")

    @cached_property
    def column(self) -> str:
        return self.name if self.name.lower().startswith("lf_") else f"lf_{self.name}"


@overload
def labeling_function(
    function: Function,
    /,
    *,
    name: str | None = None,
    vectorized: bool = False,
    pre: Pre = (),
    returns: Any = None,
    version: str | int | None = None,
) -> LabelingFunction: ...
@overload
def labeling_function(
    *,
    name: str | None = None,
    vectorized: bool = False,
    pre: Pre = (),
    returns: Any = None,
    version: str | int | None = None,
) -> Callable[[Function], LabelingFunction]: ...
@takes()
def labeling_function(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    vectorized: bool = False,
    pre: Pre = (),
    returns: Any = None,
    version: str | int | None = None,
) -> Any:
    """Declare a labeling function: a row in and a vote out. None abstains.

    Parameters
    ----------
    name : str, optional
        Its column is `lf_<name>`. Default: the function's name.
    vectorized : bool
        Whether it takes a pandas frame and returns a column, which is far faster.
    pre : list of preprocessors
        Those whose fields it reads.
    returns : int, str or bool, optional
        The type of its votes, which Dask and Spark need before any row is read. Default: its annotation, or int.
    version : str or int, optional
        Change it whenever the votes change. Default: a fingerprint of its code.

    Examples
    --------
    >>> @fsd.labeling_function
    ... def has_link(row):
    ...     return 1 if "http" in row.text else None
    >>> fsd.apply(pd.DataFrame({"text": ["hello", "http://x"]}), [has_link])["lf_has_link"].tolist()
    [<NA>, 1]
    """
    if returns not in (None, int, str, bool):
        raise OptionError(f"returns= is int, str or bool; not {returns!r}.")

    def declare(function: Function) -> LabelingFunction:
        kind, given = returns or _annotated(function), None if version is None else str(version)
        return LabelingFunction(function, name or function.__name__, vectorized, tuple(pre), kind, version=given)

    return declare if function is None else declare(function)


def _annotated(function: Function) -> type:
    words = re.findall(r"\w+", get_annotations(function, format=Format.STRING).get("return", ""))
    return str if "str" in words else bool if "bool" in words else int


def preprocessor(function: Function | None = None, /, *, vectorized: bool = False, pre: Pre = ()) -> Any:
    """Declare work that several LFs share. It runs once, and they read it as `row.<name>` or `frame["<name>"]`.

    Parameters
    ----------
    vectorized : bool
        Whether it takes a pandas frame and returns a column.
    pre : list of preprocessors
        Those whose fields it reads.

    Examples
    --------
    >>> @fsd.preprocessor
    ... def words(row):
    ...     return row.text.split()
    >>> short = fsd.labeling_function(lambda row: int(len(row.words) < 2), name="short", pre=[words])
    >>> fsd.apply(pd.DataFrame({"text": ["hello", "hello there"]}), [short])["lf_short"].tolist()
    [1, 0]
    """

    def declare(function: Function) -> Preprocessor:
        return Preprocessor(function, function.__name__, vectorized, tuple(pre))

    return declare if function is None else declare(function)


@dataclass(frozen=True)
class Resource[Loaded]:
    load: Callable[[], Loaded]
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Survives pickling, so that every copy in a worker process finds the same loaded object."""

    def __call__(self) -> Loaded:
        if self.token not in _loaded:
            with _loading:
                if self.token not in _loaded:
                    _loaded[self.token] = self.load()
        return cast(Loaded, _loaded[self.token])


def resource[Loaded](load: Callable[[], Loaded]) -> Resource[Loaded]:
    """Declare something large, such as a model. Calling the result loads it, once per worker process.

    Parameters
    ----------
    load : callable
        Takes no argument, and returns the thing.

    Examples
    --------
    >>> greetings = fsd.resource(lambda: {"hi", "hello"})
    >>> greetings() is greetings()
    True
    """
    return Resource(load)


def is_snorkel(candidate: Any) -> bool:
    return is_from(candidate, "snorkel.labeling", "LabelingFunction")


def as_labeling_function(candidate: Any) -> LabelingFunction:
    if isinstance(candidate, LabelingFunction):
        return candidate
    return (_declared if isinstance(candidate, Hashable) else _declared.__wrapped__)(candidate)


@lru_cache(MAX_LFS)
def _declared(candidate: Any) -> LabelingFunction:
    if is_snorkel(candidate):
        return LabelingFunction(candidate.__call__, candidate.name, abstain=-1)
    if callable(candidate) and hasattr(candidate, "__name__"):
        return labeling_function(candidate)
    raise OptionError(f"{candidate!r} is not a labeling function. Declare it with @fsd.labeling_function.")
