"""`suggest`: the rows to give a true label next."""

from numbers import Integral
from typing import Any, Unpack

import numpy as np
import pandas as pd

from fs_distributed._api import steps
from fs_distributed._api.insight.pool import draw_pool, is_new
from fs_distributed._api.local import frame_of
from fs_distributed._core.errors import LimitError, OptionError
from fs_distributed._core.files import PathLike
from fs_distributed._core.options import FitOptions, takes
from fs_distributed._model.model import LabelModel

MAX_SUGGESTED = 100_000
_POOL_PER_ROW, _LEAST_POOL = 10, 2_000


@takes(FitOptions)
def suggest(
    data: Any, *, model: LabelModel | PathLike | None = None, n: int = 100, seed: int = 0, **options: Unpack[FitOptions]
) -> pd.DataFrame:
    """Choose the rows to label by hand next, in one pass that runs now and brings only a sample to the driver.

    They are spread evenly over the model's classes and confidences, as those occur. That helps the next fit more than
    the least confident rows do, and their labels are a fair test.

    Parameters
    ----------
    data : array, sparse matrix, or pandas, Arrow, Polars, Dask or Spark frame
        The votes, beside whatever a person needs to see. Rows with a true label or without a vote are passed over.
    model : LabelModel or path, optional
        Without it, `data` is fitted first. If it was fitted on a column of `data`, that is the default for `truth`.
    n : int
        How many rows.
    seed : int
        Another gives other rows.
    {options}

    Returns
    -------
    pandas.DataFrame
        The rows in random order, under their own index or their positions. Of a long table, the items.

    Examples
    --------
    >>> votes = make_votes(10_000, [0.9, 0.8, 0.7]).drop(columns="truth")
    >>> fsd.suggest(votes, n=50, abstain=-1).shape
    (50, 3)
    """
    check_suggestion(n, seed)
    frame = frame_of(data)
    model = steps.model_for(frame, model, options)
    if options.get("truth") is None and model.supervision and model.supervision.column in frame.columns:
        options["truth"] = model.supervision.column
    pool = draw_pool(frame, model, options, max(_POOL_PER_ROW * n, _LEAST_POOL), seed, new=True)
    if not len(pool.items):
        return pool.items
    labels, rng = model.scorer.label(pool.votes), np.random.default_rng(seed)
    rows = rng.permutation(np.flatnonzero(is_new(pool.votes, model.scorer)))
    rows = rows[np.lexsort((labels.confidence[rows], labels.probabilities.argmax(axis=0)[rows]))]
    if len(rows) > n:
        rows = rows[((np.arange(n) + rng.random()) * len(rows) / n).astype(np.int64)]
    return pool.items.iloc[rng.permutation(rows)]


def check_suggestion(n: int, seed: int) -> None:
    if not isinstance(n, Integral) or n < 1 or not isinstance(seed, Integral) or seed < 0:
        raise OptionError(f"n= is a number of rows, and seed= a whole number from 0; not {n!r} and {seed!r}.")
    if n > MAX_SUGGESTED:
        raise LimitError(f"suggest returns at most {MAX_SUGGESTED:,} rows, not {n:,}. Sample the table yourself.")
