"""Loads the labeling functions of a Python file."""

import os
import sys
import types
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from fs_distributed._api.functions.declaring import LabelingFunction, as_labeling_function, is_snorkel
from fs_distributed._api.functions.project import Project
from fs_distributed._api.functions.shipping import LabelingFunctions
from fs_distributed._core.errors import LabelingFunctionError, OptionError, listed
from fs_distributed._core.files import Location, PathLike, locate
from fs_distributed._core.votes.columns import normal_name

_MODULE = "fs_distributed_user_functions"


def load_functions(path: PathLike) -> LabelingFunctions:
    """Run a file of LFs once, to pass the result to `apply` many times. Its `versions` has each LF's version.

    Parameters
    ----------
    path : path or URL
        Its list `lfs` (or `LFS`) is taken or, without one, every LF that it declares at its top level.

    Examples
    --------
    >>> import fsspec
    >>> fsspec.filesystem("memory").pipe("/team/lfs.py", b"def large(row): return row.size > 10\\nlfs = [large]")
    >>> fsd.apply({"size": 30}, fsd.load_functions("memory://team/lfs.py"))
    {'size': 30, 'lf_large': 1}
    """
    return load_project(Project.around(locate(path)))


def load_project(project: Project) -> LabelingFunctions:
    module, shown = types.ModuleType(_MODULE), f"{project.folder}/{project.main}"
    with project.importable() as folder:
        module.__file__ = os.path.join(folder, project.main)
        # Importable only while it runs. Afterwards its functions pickle by value, with what its top level computed.
        sys.modules[_MODULE] = module
        try:
            exec(compile(project.files[project.main], module.__file__, "exec", dont_inherit=True), vars(module))
        except Exception as error:
            raise LabelingFunctionError(f"Cannot load {shown}: {type(error).__name__}: {error}") from error
        finally:
            del sys.modules[_MODULE]
        names = vars(module)
        declared = {id(f): f for f in names.values() if isinstance(f, LabelingFunction) or is_snorkel(f)}
        if not (lfs := list(names.get("lfs") or names.get("LFS") or declared.values())):
            raise LabelingFunctionError(
                f"{shown} declares no labeling function. Mark each with @fsd.labeling_function."
            )
        return LabelingFunctions(_checked(*map(as_labeling_function, lfs)), project, folder)


def as_functions(lfs: Iterable[Any] | PathLike) -> LabelingFunctions:
    if isinstance(lfs, LabelingFunctions):
        return lfs
    if isinstance(lfs, str | os.PathLike | Location):
        return load_functions(lfs)
    return _of_list(*map(as_labeling_function, lfs))


@lru_cache(16)
def _of_list(*lfs: LabelingFunction) -> LabelingFunctions:
    """A service passes the same list with every record."""
    return LabelingFunctions(_checked(*lfs))


def _checked(*lfs: LabelingFunction) -> tuple[LabelingFunction, ...]:
    repeated = [name for name, n in Counter(normal_name(lf.column) for lf in lfs).items() if n > 1]
    if repeated or not lfs:
        raise OptionError(f"apply() needs labeling functions, each with its own name=. Repeated: {listed(repeated)}.")
    return lfs
