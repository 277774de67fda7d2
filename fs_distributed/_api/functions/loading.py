"""Loads the labeling functions of a Python file."""

import sys
import types
from typing import Any

from fs_distributed._api.functions.declaring import LabelingFunction, is_snorkel
from fs_distributed._core.errors import LabelingFunctionError
from fs_distributed._core.files import Location

_MODULE = "fs_distributed_user_functions"


def load_functions(file: Location) -> list[Any]:
    """The file's list `lfs` (or `LFS`) or, without one, every LF that it declares at its top level."""
    source, module = file.read(), types.ModuleType(_MODULE)
    module.__file__ = str(file)
    if file.is_local and file.parent.path not in sys.path:
        sys.path.append(file.parent.path)
    # Importable only while it runs. Afterwards its functions pickle by value, so workers need no copy of it.
    sys.modules[_MODULE] = module
    try:
        exec(compile(source, str(file), "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise LabelingFunctionError(f"Cannot load {file}: {type(error).__name__}: {error}") from error
    finally:
        del sys.modules[_MODULE]
    names = vars(module)
    declared = {id(f): f for f in names.values() if isinstance(f, LabelingFunction) or is_snorkel(f)}
    if not (lfs := list(names.get("lfs") or names.get("LFS") or declared.values())):
        raise LabelingFunctionError(f"{file} declares no labeling function. Mark them with @fsd.labeling_function.")
    return lfs
