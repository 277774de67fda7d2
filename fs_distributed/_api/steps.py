"""count, solve, fit and label. The frame's type picks the engine, and the options pick the layout."""

import logging
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from typing import Any, cast

from fs_distributed._api.frame import Frame
from fs_distributed._api.layouts import Layout
from fs_distributed._api.layouts.long import Long
from fs_distributed._api.layouts.sequences import Sequences
from fs_distributed._api.layouts.wide import Wide
from fs_distributed._api.local import frame_of
from fs_distributed._api.truth import truth_column, truth_of
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import ColumnError, FlyingSquidWarning, OptionError, listed
from fs_distributed._core.files import PathLike
from fs_distributed._core.label_space import ABSTAIN
from fs_distributed._core.limits import MAX_WORK
from fs_distributed._core.options import (
    PREFIX,
    UNSET,
    CountOptions,
    FitOptions,
    LabelOptions,
    SolveOptions,
    choice,
    described,
    only,
    takes,
)
from fs_distributed._core.provenance import RELEASE, Provenance, given_options
from fs_distributed._core.values import Abstain, as_abstain
from fs_distributed._core.votes.columns import Selection, check_free
from fs_distributed._core.votes.truth import TruthSource
from fs_distributed._model.chain import Chain
from fs_distributed._model.estimate import Estimator
from fs_distributed._model.model import LabelModel
from fs_distributed._model.output import Output
from fs_distributed._model.solving import check_solve_options, solve_quietly

_log = logging.getLogger(__name__)


@takes(CountOptions)
def count(
    data: Any,
    *,
    lfs: Selection = None,
    abstain: Abstain = UNSET,
    long: Sequence[str] | None = None,
    repeats: str = "raise",
    sequence: Any = UNSET,
    order_by: Any = UNSET,
    soft: Selection | Mapping[str, Any] = None,
    multilabel: bool = False,
    by: Any = None,
    truth: Any = None,
    truth_table: Any = None,
    truth_key: str | Sequence[Any] | None = None,
    layout: Layout | None = None,
) -> VoteCounts:
    """Count how often the LFs agree, in one pass that runs now.

    Parameters
    ----------
    data : array, sparse matrix, or pandas, Arrow, Polars, Dask or Spark frame
        The votes.
    {options}
    layout : Layout, optional
        Your own way to read the rows, in place of `lfs`, `long`, `sequence` and `order_by`.

    Returns
    -------
    VoteCounts

    Examples
    --------
    >>> fsd.count(make_votes(1000, [0.9, 0.8, 0.7]), abstain=-1)
    VoteCounts(1,000 rows, 3 LFs, abstain=-1)
    """
    return count_for(data, dict(locals()))


def count_for(data: Any, options: Mapping[str, Any]) -> VoteCounts:
    """`count`, within the limits of `options["method"]` if there is one."""
    chosen = layout_of(options, truth_of(frame := frame_of(data), options))
    _log.info("Counting the votes")
    counts = chosen.count(frame, as_abstain(options.get("abstain", UNSET))).checked()
    _log.info("Counted %.0f rows of %d LFs", counts.n_rows, len(counts.lfs))
    given = given_options(options, described(CountOptions))
    return replace(counts, provenance=Provenance(RELEASE, options=given, lf_versions=dict(frame.lf_versions)))


@takes(SolveOptions)
def solve(
    counts: VoteCounts,
    *,
    abstain: Abstain = UNSET,
    method: str | Estimator = "auto",
    classes: Sequence[Any] | None = None,
    hierarchy: Mapping[Any, Sequence[Any]] | None = None,
    tasks: Mapping[str, Any] | None = None,
    spans: bool = False,
    on_unknown: str = "raise",
    class_balance: Sequence[float] | Mapping[Any, float] | None = None,
    dependencies: Sequence[tuple[Any, Any]] | None = None,
    prior_accuracies: Mapping[Any, float] | None = None,
    fixed_accuracies: Mapping[Any, float] | None = None,
    default_class: int | str | None = None,
    optimize: str | None = None,
    min_precision: float | None = None,
) -> LabelModel:
    """Estimate a model from counts, on the driver. Doubts about it are raised as `FlyingSquidWarning`.

    Parameters
    ----------
    counts : VoteCounts
        The result of `count`, or a sum of such.
    abstain : int or str
        The value that means no vote, for counts that were made without it.
    {options}

    Returns
    -------
    LabelModel

    Examples
    --------
    >>> counts = fsd.count(make_votes(100_000, [0.9, 0.8, 0.7, 0.6]), abstain=-1)
    >>> fsd.solve(counts).accuracies.round(1).tolist()
    [0.9, 0.8, 0.7, 0.6]
    """
    model = solve_quietly(counts.abstaining(as_abstain(abstain)), only(locals(), SolveOptions))
    for note in model.notes:
        warnings.warn(note, FlyingSquidWarning, stacklevel=3)
    return model


@takes(FitOptions)
def fit(
    data: Any,
    *,
    lfs: Selection = None,
    abstain: Abstain = UNSET,
    long: Sequence[str] | None = None,
    repeats: str = "raise",
    sequence: Any = UNSET,
    order_by: Any = UNSET,
    soft: Selection | Mapping[str, Any] = None,
    multilabel: bool = False,
    by: Any = None,
    truth: Any = None,
    truth_table: Any = None,
    truth_key: str | Sequence[Any] | None = None,
    method: str | Estimator = "auto",
    classes: Sequence[Any] | None = None,
    hierarchy: Mapping[Any, Sequence[Any]] | None = None,
    tasks: Mapping[str, Any] | None = None,
    spans: bool = False,
    on_unknown: str = "raise",
    class_balance: Sequence[float] | Mapping[Any, float] | None = None,
    dependencies: Sequence[tuple[Any, Any]] | None = None,
    prior_accuracies: Mapping[Any, float] | None = None,
    fixed_accuracies: Mapping[Any, float] | None = None,
    default_class: int | str | None = None,
    optimize: str | None = None,
    min_precision: float | None = None,
    layout: Layout | None = None,
) -> LabelModel:
    """Fit a model: `count`, then `solve`. The vote columns are read once, now.

    Parameters
    ----------
    data : array, sparse matrix, or pandas, Arrow, Polars, Dask or Spark frame
        The votes.
    {options}
    layout : Layout, optional
        Your own way to read the rows, in place of `lfs`, `long`, `sequence` and `order_by`.

    Returns
    -------
    LabelModel

    Examples
    --------
    >>> votes = make_votes(100_000, [0.9, 0.8, 0.7, 0.6], class_balance=[0.8, 0.2])
    >>> fsd.fit(votes, abstain=-1).class_balance.round(1)
    array([0.8, 0.2])
    """
    options = dict(locals())
    check_solve_options(solving := only(options, SolveOptions), has_truth=truth is not None or layout is not None)
    return solve(count_for(data, options), **solving)


@takes(LabelOptions)
def label(
    data: Any,
    *,
    model: LabelModel | PathLike | None = None,
    lfs: Selection = None,
    abstain: Abstain = UNSET,
    long: Sequence[str] | None = None,
    repeats: str = "raise",
    sequence: Any = UNSET,
    order_by: Any = UNSET,
    soft: Selection | Mapping[str, Any] = None,
    multilabel: bool = False,
    by: Any = None,
    truth: Any = None,
    truth_table: Any = None,
    truth_key: str | Sequence[Any] | None = None,
    method: str | Estimator = "auto",
    classes: Sequence[Any] | None = None,
    hierarchy: Mapping[Any, Sequence[Any]] | None = None,
    tasks: Mapping[str, Any] | None = None,
    spans: bool = False,
    on_unknown: str = "raise",
    class_balance: Sequence[float] | Mapping[Any, float] | None = None,
    dependencies: Sequence[tuple[Any, Any]] | None = None,
    prior_accuracies: Mapping[Any, float] | None = None,
    fixed_accuracies: Mapping[Any, float] | None = None,
    default_class: int | str | None = None,
    optimize: str | None = None,
    min_precision: float | None = None,
    prefix: str = PREFIX,
    probabilities: bool = True,
    layout: Layout | None = None,
) -> Any:
    """Add a label, its confidence, the number of votes and each class's probability to every row.

    Parameters
    ----------
    data : array, sparse matrix, or pandas, Arrow, Polars, Dask or Spark frame
        The votes, beside any other columns.
    model : LabelModel or path, optional
        Without it, `data` is fitted first. A model of sequences remembers `sequence` and `order_by`.
    {options}
    layout : Layout, optional
        Your own way to read the rows, in place of `lfs`, `long`, `sequence` and `order_by`.

    Returns
    -------
    frame
        Of the same kind as `data`, and lazy on Dask and Spark. An array comes back as a pandas frame.

    Examples
    --------
    >>> labeled = fsd.label(make_votes(1000, [0.9, 0.8, 0.7]), abstain=-1)
    >>> labeled.filter(like="fs_").columns.tolist()
    ['fs_label', 'fs_confidence', 'fs_n_votes', 'fs_proba_0', 'fs_proba_1']
    """
    options, frame = dict(locals()), frame_of(data)
    if is_fitted_here := model is None:
        check_output(frame, options)
    model = model_for(frame, model, options)
    for name, known in (("soft", model.soft), ("by", model.by), ("multilabel", model.labelset)):
        if options[name] not in (None, False) and not known and not is_fitted_here:
            raise OptionError(f"The model was fitted without {name}=. Fit again with it, or leave it out.")
    output = Output(model.classes, prefix, probabilities, bool(model.labelset), model.label_space.tasks)
    check_output(frame, options, output)
    labeled = layout_of(options, truth_column(frame, options), model.chain).label(frame, model, output)
    return labeled if isinstance(data, Frame) else labeled.native


def model_for(frame: Frame, model: LabelModel | PathLike | None, options: Mapping[str, Any]) -> LabelModel:
    """The one that was given, or else a fit."""
    if model is None:
        return fit(frame, layout=options.get("layout"), **only(options, FitOptions))
    refuse_solve_options(options)
    loaded = model if isinstance(model, LabelModel) else LabelModel.load(model)
    loaded.check_versions(frame.lf_versions, chosen=options.get("lfs") is not None)
    return _with_abstain(loaded, as_abstain(options.get("abstain", UNSET)))


def layout_of(options: Mapping[str, Any], truth: TruthSource | None = None, chain: Chain | None = None) -> Layout:
    lfs, long, own = options.get("lfs"), options.get("long"), options.get("layout")
    given = {name: value for name, value in options.items() if value is not UNSET}
    sequence, order_by = (given.get(name, getattr(chain, name, None)) for name in ("sequence", "order_by"))
    if own is not None:
        if any(given.get(name) is not None for name in ("lfs", "long", "sequence", "order_by", "soft", "by")):
            raise OptionError("layout= takes the place of lfs=, long=, sequence=, order_by=, soft= and by=. Drop them.")
        if truth:
            raise OptionError("With layout=, it is for the layout to pass truth= on to count.")
        return cast(Layout, own)
    if order_by is None and sequence is not None:
        raise ColumnError("sequence= needs order_by=, the column that orders each sequence's rows.")
    keep_last = choice("repeats", options.get("repeats", "raise"), ("raise", "last")) == "last"
    if long is None and keep_last:
        raise OptionError("repeats=last is for a table with a row per vote. Name its columns with long=.")
    soft, by, multilabel = options.get("soft"), options.get("by"), bool(options.get("multilabel"))
    if multilabel and (soft is not None or by is not None or (order_by is not None and long is None)):
        raise OptionError("multilabel= cannot be combined with soft=, by= or sequences. Drop one.")
    if long is None:
        max_work = MAX_WORK if options.get("method") == "auto" and options.get("on_unknown") != "abstain" else inf
        if order_by is None:
            return Wide(lfs, max_work=max_work, truth=truth, soft=soft, by=by, multilabel=multilabel)
        if soft is not None or by is not None:
            raise OptionError("Sequences take plain votes, in one group. Drop order_by=, or soft= and by=.")
        return Sequences(lfs, sequence, order_by, truth=truth)
    if sequence is not None or (order_by is not None and not keep_last):
        raise OptionError("A long table cannot be read as sequences. Pivot it, or drop order_by=.")
    return Long(lfs, long, keep_last, order_by, truth, soft, by, multilabel)


def check_output(frame: Frame, options: Mapping[str, Any], output: Output | None = None) -> None:
    """Without `output`, checks the columns that are known before the classes are."""
    added = (output or Output([0], options.get("prefix", PREFIX), probabilities=False)).schema.names
    kept = layout_of({**options, "sequence": None, "order_by": None}).kept_columns(frame)
    check_free(kept, added, "Choose another prefix=, or drop those columns.")


def refuse_solve_options(options: Mapping[str, Any]) -> None:
    known = described(SolveOptions)
    given = [name for name, value in only(options, SolveOptions).items() if str(value) != str(known[name].default)]
    if given:
        raise OptionError(f"{listed(given)} would have no effect on a fitted model. Pass them to fit, or drop model=.")


def _with_abstain(model: LabelModel, abstain: Abstain) -> LabelModel:
    space = model.label_space
    if abstain is UNSET or abstain == model.abstain:
        return model
    if model.labelset:
        return replace(model, labelset=replace(model.labelset, abstain=abstain))
    if abstain is not None and space.class_named(abstain) not in (None, ABSTAIN):
        raise OptionError(f"abstain={abstain!r} is a class of the model, which has {space}. Leave it unset.")
    return replace(model, label_space=replace(space, abstain=abstain, reason="given"))
