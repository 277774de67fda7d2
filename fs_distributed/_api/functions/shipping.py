"""LFs on their way to the workers.

They travel as bytes, and are unpickled by the task that runs them. So a module that a worker lacks is an error of that
task, with a plain message, and Dask's scheduler needs none of them.
"""

import io
import os
import pickle
import socket
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import cached_property, lru_cache
from importlib.util import find_spec
from typing import Any

import cloudpickle

from fs_distributed._api.functions.declaring import LabelingFunction
from fs_distributed._api.functions.project import MAX_BYTES, Project
from fs_distributed._core.errors import FlyingSquidWarning, LabelingFunctionError, listed

_CACHED = type(lru_cache(len))


class LabelingFunctions:
    """Iterating gives the LFs, and `versions` has the version of each by its column."""

    def __init__(self, lfs: Sequence[LabelingFunction], project: Project | None = None, folder: str = "") -> None:
        self.lfs, self.project, self._folder = lfs, project, folder
        self.versions = {lf.column: version for lf in lfs if (version := lf.version or lf.fingerprint.digest)}
        self._packages = {package: lf.name for lf in lfs for package in lf.fingerprint.packages}

    def __iter__(self) -> Iterator[LabelingFunction]:
        return iter(self.lfs)

    def __len__(self) -> int:
        return len(self.lfs)

    def only(self, lfs: Sequence[LabelingFunction]) -> LabelingFunctions:
        """A new one, so that it is pickled as the LFs' variables now stand."""
        return LabelingFunctions(lfs, self.project, self._folder)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("project", "versions", "_packages", "_pickled")}

    @cached_property
    def _pickled(self) -> bytes:
        if self.project and self.project.too_large:
            stay = f"{listed(self.project.too_large)} would be past the {MAX_BYTES >> 20} MB that travel with the LFs"
            warnings.warn(f"{stay}. Workers find them only if they share {self._folder}.", FlyingSquidWarning, 2)
        try:
            _Pickler(sink := io.BytesIO(), self._folder).dump(self.lfs)
        except Exception as error:
            raise LabelingFunctionError(
                f"The LFs cannot be sent to the workers: {error}. Make that object in a function under @fsd.resource."
            ) from None
        return sink.getvalue()

    @cached_property
    def lfs(self) -> Sequence[LabelingFunction]:
        try:
            with self.project.importable() if self.project else nullcontext("") as self._folder:
                return list(_Unpickler(io.BytesIO(self._pickled), self._folder).load())
        except ModuleNotFoundError as error:
            raise self._lacks("The LFs need", error.name) from None
        except Exception as error:
            raise LabelingFunctionError(
                f"Cannot load the LFs on {socket.gethostname()}: {type(error).__name__}: {error}"
            ) from error

    @cached_property
    def ready(self) -> Sequence[LabelingFunction]:
        """The LFs, in a process that is about to run them."""
        lfs = self.lfs
        for package, lf in self._packages.items():
            if package not in sys.modules and find_spec(package) is None:
                raise self._lacks(f"The LF {lf!r} needs", package)
        return lfs

    def check(self) -> None:
        _ = self.ready

    def _lacks(self, who: str, package: str | None) -> LabelingFunctionError:
        own = "" if self.project else " If it is your own, give the path of the LFs' file, and it travels with them."
        return LabelingFunctionError(
            f"{who} {package!r}, which is not installed on {socket.gethostname()}. Install it there.{own}"
        )


def _cached(function: Any, parameters: dict[str, Any]) -> Any:
    return lru_cache(**parameters)(function)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Takes the project's folder out of paths, such as those made from `__file__`."""

    def __init__(self, sink: io.BytesIO, folder: str) -> None:
        super().__init__(sink)
        self._folder = folder

    def reducer_override(self, value: Any) -> Any:
        """`functools.cache` pickles by name, which a worker could not look up in the file of LFs or in a script."""
        if type(value) is _CACHED and value.__module__ not in sys.modules.keys() - {"__main__"}:
            return _cached, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)

    def persistent_id(self, value: Any) -> str | None:
        is_inside = self._folder and type(value) is str and (value + os.sep).startswith(self._folder + os.sep)
        return value.removeprefix(self._folder) if is_inside else None


class _Unpickler(pickle.Unpickler):
    def __init__(self, content: io.BytesIO, folder: str) -> None:
        super().__init__(content)
        self._folder = folder

    def persistent_load(self, rest: str) -> str:
        return self._folder + rest
