"""`ddf.flyingsquid`."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, Unpack

from fs_distributed._api import steps
from fs_distributed._api.insight import suggesting
from fs_distributed._core.options import FitOptions, takes


def _method[**Options, Returned](
    step: Callable[Concatenate[Any, Options], Returned],
) -> Callable[Concatenate[Any, Options], Returned]:
    """The step, with its parameters and docstring, on the accessor's frame."""

    @wraps(step)
    def method(self: Any, /, *arguments: Options.args, **options: Options.kwargs) -> Returned:
        return step(self._frame, *arguments, **options)

    return method


class FlyingSquidAccessor:
    """`ddf.flyingsquid`. Its `count`, `fit`, `label` and `suggest` are those of `fs_distributed`, on the frame.

    Examples
    --------
    >>> import dask.dataframe as dd
    >>> import fs_distributed.dask
    >>> votes = dd.from_pandas(make_votes(1000, [0.9, 0.8, 0.7]), npartitions=4)
    >>> len(votes.flyingsquid.label(abstain=-1))
    1000
    """

    count, fit, label = _method(steps.count), _method(steps.fit), _method(steps.label)
    suggest = _method(suggesting.suggest)

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    @takes(FitOptions)
    def summary(self, **options: Unpack[FitOptions]) -> Any:
        """Fit, and return a row of figures for each LF."""
        return steps.fit(self._frame, **options).summary()


def register(dataframe: Any) -> None:
    from dask.dataframe.extensions import register_dataframe_accessor

    register_dataframe_accessor("flyingsquid")(FlyingSquidAccessor)
