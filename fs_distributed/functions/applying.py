"""`apply`: vote columns from labeling functions, on any engine."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

from fs_distributed.core.columns import check_free, find_columns, folded
from fs_distributed.core.errors import FlyingSquidWarning, OptionError, listed
from fs_distributed.core.files import Location, PathLike, locate
from fs_distributed.core.frame import Frame
from fs_distributed.core.options import choice
from fs_distributed.core.tables import Table, arrow_column
from fs_distributed.engines import frame_of
from fs_distributed.functions.declaring import as_labeling_function
from fs_distributed.functions.loading import load_functions
from fs_distributed.functions.running import ERRORS, run, votes_schema


def apply(data: Any, lfs: Iterable[Any] | PathLike, *, on_error: str = "raise") -> Any:
    """`data` with an `lf_<name>` column for each function, lazily on Dask and Spark.

    `lfs` is a list of functions, or the path of a Python file that declares them.
    With on_error="abstain" a failing function abstains, and the column `fs_lf_errors` records it.
    """
    tolerant = choice("on_error", on_error, ("raise", "abstain")) == "abstain"
    lfs = load_functions(locate(lfs)) if isinstance(lfs, str | os.PathLike | Location) else lfs
    functions = [as_labeling_function(lf) for lf in lfs]
    repeated = [name for name, n in Counter(folded(lf.column) for lf in functions).items() if n > 1]
    if repeated or not functions:
        raise OptionError(f"apply() needs labeling functions, each with its own name=. Repeated: {listed(repeated)}.")
    frame, schema = frame_of(data), votes_schema(functions, tolerant)
    check_free(frame.columns, schema.names, "Drop those columns, or give the functions another name=.")
    voted = frame.extend(frame.columns, partial(run, functions, tolerant), schema)
    if tolerant and frame.whole and (failed := failures(voted)):
        warnings.warn(failure_note(failed), FlyingSquidWarning, stacklevel=2)
    return voted if isinstance(data, Frame) else voted.native


def failures(data: Any) -> dict[str, int]:
    """On how many rows each LF failed, in a frame from `apply(..., on_error="abstain")`. Computes now."""
    frame = frame_of(data)
    columns = find_columns(frame.columns, [ERRORS], "failures() counts")
    return dict(sorted(frame.reduce(columns, _tally, _merge).items()))


def failure_note(failed: dict[str, int]) -> str:
    return "Failed, and so abstained: " + ", ".join(f"{lf} on {n:,} rows" for lf, n in failed.items()) + "."


def _tally(part: Table) -> Counter[str]:
    return Counter(lf for names in arrow_column(part, ERRORS).drop_null().to_pylist() for lf in names.split("\n"))


def _merge(parts: list[Counter[str]]) -> Counter[str]:
    return sum(parts, Counter())
