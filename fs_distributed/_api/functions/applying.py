"""`apply`: vote columns from labeling functions, on any engine."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._api.functions.declaring import as_labeling_function
from fs_distributed._api.functions.loading import load_functions
from fs_distributed._api.functions.running import run, votes_schema
from fs_distributed._api.local import frame_of
from fs_distributed._core.errors import FlyingSquidWarning, OptionError, listed
from fs_distributed._core.files import Location, PathLike, locate
from fs_distributed._core.options import choice
from fs_distributed._core.votes.columns import ERRORS, check_free, find_columns, normal_name
from fs_distributed._core.votes.tables import Table, arrow_column


def apply(data: Any, lfs: Iterable[Any] | PathLike, *, on_error: str = "raise") -> Any:
    """Add a column `lf_<name>` of votes for each labeling function, lazily on Dask and Spark.

    Parameters
    ----------
    data : pandas, Arrow, Polars, Dask or Spark frame
        The raw rows.
    lfs : list of functions, or path
        The functions, ours or Snorkel's, or a Python file that declares them.
    on_error : str
        With "abstain" a failing function abstains, and the column `fs_lf_errors` names it.

    Examples
    --------
    >>> def is_large(row):
    ...     return int(row.size > 10)
    >>> fsd.apply(pd.DataFrame({"size": [3, 30]}), [is_large])["lf_is_large"].tolist()
    [0, 1]
    """
    tolerant = choice("on_error", on_error, ("raise", "abstain")) == "abstain"
    lfs = load_functions(locate(lfs)) if isinstance(lfs, str | os.PathLike | Location) else lfs
    functions = [as_labeling_function(lf) for lf in lfs]
    repeated = [name for name, n in Counter(normal_name(lf.column) for lf in functions).items() if n > 1]
    if repeated or not functions:
        raise OptionError(f"apply() needs labeling functions, each with its own name=. Repeated: {listed(repeated)}.")
    frame, schema = frame_of(data), votes_schema(functions, tolerant)
    check_free(frame.columns, schema.names, "Drop those columns, or give the functions another name=.")
    voted = frame.with_columns(frame.columns, partial(run, functions, tolerant), schema)
    if tolerant and frame.whole and (failed := failures(voted)):
        warnings.warn(failure_note(failed), FlyingSquidWarning, stacklevel=2)
    return voted if isinstance(data, Frame) else voted.native


def failures(data: Any) -> dict[str, int]:
    """Count, now, the rows on which each labeling function failed.

    Parameters
    ----------
    data : frame
        A result of `apply(..., on_error="abstain")`.

    Examples
    --------
    >>> def inverse(row):
    ...     return 1 // row.x
    >>> fsd.failures(fsd.apply(pd.DataFrame({"x": [0, 1]}), [inverse], on_error="abstain"))
    {'lf_inverse': 1}
    """
    frame = frame_of(data)
    columns = find_columns(frame.columns, [ERRORS], "failures() counts")
    return dict(sorted(frame.reduce(columns, _tally, _merge).items()))


def failure_note(failed: dict[str, int]) -> str:
    return "Failed, and so abstained: " + ", ".join(f"{lf} on {n:,} rows" for lf, n in failed.items()) + "."


def _tally(part: Table) -> Counter[str]:
    return Counter(lf for names in arrow_column(part, ERRORS).drop_null().to_pylist() for lf in names.split("\n"))


def _merge(parts: list[Counter[str]]) -> Counter[str]:
    return sum(parts, Counter())
