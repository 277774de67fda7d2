"""`apply`: vote columns from labeling functions, on any engine."""

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

from fs_distributed._api.frame import Frame, merge_counters
from fs_distributed._api.functions.loading import as_functions
from fs_distributed._api.functions.running import run, run_on_records, votes_schema
from fs_distributed._api.functions.shipping import LabelingFunctions
from fs_distributed._api.local import frame_of
from fs_distributed._core.errors import FlyingSquidWarning
from fs_distributed._core.files import PathLike
from fs_distributed._core.options import choice
from fs_distributed._core.votes.columns import ERRORS, check_free, find_columns
from fs_distributed._core.votes.records import as_records
from fs_distributed._core.votes.tables import Table, arrow_column


def apply(data: Any, lfs: Iterable[Any] | PathLike, *, on_error: str = "raise", reuse: bool = False) -> Any:
    """Add a column `lf_<name>` of votes for each labeling function, lazily on Dask and Spark.

    Parameters
    ----------
    data : dict, list of dicts, or pandas, Arrow, Polars, Dask or Spark frame
        The raw rows. The result is of the same kind.
    lfs : list of functions, or path
        The functions, ours or Snorkel's, or a Python file that declares them.
    on_error : str
        With "abstain" a failing function abstains, and the column `fs_lf_errors` names it.
    reuse : bool
        For a frame that `apply` made: keep the votes of the LFs that have not changed, and replace all others.

    Examples
    --------
    >>> def is_large(row):
    ...     return int(row.size > 10)
    >>> fsd.apply(pd.DataFrame({"size": [3, 30]}), [is_large])["lf_is_large"].tolist()
    [0, 1]
    """
    functions = as_functions(lfs)
    if (records := as_records(data)) is not None:
        results = run_on_records(functions, _is_tolerant(on_error), records)
        return results[0] if isinstance(data, Mapping) else results
    frame, due = (
        without_stale_votes(frame_of(data), functions) if reuse else (frame_of(data), functions.only(functions.lfs))
    )
    voted = add_votes(frame, due, on_error)
    return voted if isinstance(data, Frame) else voted.native


def _is_tolerant(on_error: str) -> bool:
    return choice("on_error", on_error, ("raise", "abstain")) == "abstain"


def add_votes(frame: Frame, functions: LabelingFunctions, on_error: str) -> Frame:
    if not (schema := votes_schema(functions, tolerant := _is_tolerant(on_error))):
        return frame
    check_free(frame.columns, schema.names, "Drop those columns, or give the functions another name=.")
    voted = frame.with_columns(frame.columns, partial(run, functions, tolerant), schema)
    voted.lf_versions = {**frame.lf_versions, **functions.versions}
    if tolerant and frame.whole and (failed := failures(voted)):
        warnings.warn(failure_note(failed), FlyingSquidWarning, stacklevel=3)
    return voted


def without_stale_votes(frame: Frame, functions: LabelingFunctions) -> tuple[Frame, LabelingFunctions]:
    """With the LFs that are then due. One that failed on some row is among them, since that may have passed."""
    stored = frame.lf_versions
    kept = {lf for lf, version in stored.items() if functions.versions.get(lf) == version}
    if kept and ERRORS in frame.columns:
        kept -= failures(frame).keys()
    if stored:
        stale = {*stored, ERRORS} - kept
        frame = frame.select([name for name in frame.columns if name not in stale])
        frame.lf_versions = {lf: version for lf, version in stored.items() if lf in kept}
    return frame, functions.only([lf for lf in functions if lf.column not in kept])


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
    return dict(sorted(frame.reduce(columns, _tally, merge_counters).items()))


def failure_note(failed: dict[str, int]) -> str:
    return "Failed, and so abstained: " + ", ".join(f"{lf} on {n:,} rows" for lf, n in failed.items()) + "."


def _tally(part: Table) -> Counter[str]:
    return Counter(lf for names in arrow_column(part, ERRORS).drop_null().to_pylist() for lf in names.split("\n"))
