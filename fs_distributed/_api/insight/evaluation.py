"""`evaluate`: how good the labels are, on the rows whose true class is known."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isclose
from typing import Any, Unpack

import numpy as np
import pandas as pd
import pyarrow as pa

from fs_distributed._api import steps
from fs_distributed._api.frame import Frame
from fs_distributed._api.insight.label_lists import tally_lists
from fs_distributed._api.insight.scores import Evaluation, Tally, add_tallies, brier, tables, tally
from fs_distributed._api.insight.spans import span_f1
from fs_distributed._api.local import frame_of
from fs_distributed._api.truth import truth_of
from fs_distributed._core.arrays import Array, Floats, share
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import ColumnError, FlyingSquidWarning, NotEnoughDataError, OptionError
from fs_distributed._core.files import PathLike
from fs_distributed._core.label_space import ABSTAIN, LabelSpace
from fs_distributed._core.options import PREFIX, FitOptions, MethodOptions, SolveOptions, only, takes
from fs_distributed._core.values import as_vote
from fs_distributed._core.votes.columns import find_columns, is_vote_name
from fs_distributed._core.votes.reading import VoteColumns
from fs_distributed._core.votes.tables import Table, arrow_column, take_rows
from fs_distributed._core.votes.truth import TruthSource
from fs_distributed._model.model import LabelModel
from fs_distributed._model.multilabel import MultiScorer
from fs_distributed._model.scorer import Labels, Scorer
from fs_distributed._model.solving import solve_quietly
from fs_distributed._model.truth.examples import Examples, true_classes
from fs_distributed._model.truth.selection import RANDOM, UNFAIR, find_selection
from fs_distributed._model.truth.supervising import fitted_among, out_of_fold

_MAYBE_SEEN = (
    "The model was fitted on true labels, and some of these may be among them. If so, the scores are too high."
)
_ROW_BY_ROW = "These scores leave out what a row gains from its neighbours or its group. `evaluate` includes that."
_OTHER_MODEL = "The labels are not those of a fit with these options. Pass model=, to score it out of fold if need be."


@dataclass(frozen=True)
class _Plan:
    label_space: LabelSpace
    truth: TruthSource
    label: Any
    n_votes: Any
    confidence: Any
    probabilities: Sequence[Any]
    votes: VoteColumns | None


@takes(FitOptions)
def evaluate(
    labeled: Any, *, model: LabelModel | PathLike | None = None, prefix: str = PREFIX, **options: Unpack[FitOptions]
) -> Evaluation:
    """Score labels against true ones, beside majority vote. It runs now.

    Parameters
    ----------
    labeled : frame
        A result of `label`, on any engine.
    model : LabelModel or path, optional
        The one that made the labels. Without it, the votes are fitted again with the options below.
    prefix : str
        The prefix that `label` was given.
    {options}

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> labeled = fsd.label(make_votes(10_000, [0.95, 0.7, 0.6, 0.6]), abstain=-1)
    >>> fsd.evaluate(labeled, truth="truth", abstain=-1).comparison.verdict["accuracy"]
    'better'
    """
    frame = frame_of(labeled)
    if (truth := truth_of(frame, options)) is None:
        raise OptionError("evaluate needs truth=, the column of true labels, and truth_table= if they are apart.")
    available, start = [name for name in frame.columns if name not in truth.columns], f"{prefix}proba_"
    own = find_columns(available, [prefix + name for name in ("label", "n_votes", "confidence")], "evaluate() needs")
    names = [str(column).removeprefix(start) for column in available if str(column).startswith(start)]
    has_votes = any(options.get(name) is not None for name in ("lfs", "soft")) or any(map(is_vote_name, available))
    model = model if model is None or isinstance(model, LabelModel) else LabelModel.load(model)
    counts, votes, is_refitted = None, None, model is None and has_votes
    if is_refitted:
        options.setdefault("classes", names or None)
        counts = steps.count_for(frame, options)
        model = solve_quietly(replace(counts, truth=None), only(options, MethodOptions))
    if model is None and not names:
        raise ColumnError("The frame has neither votes nor probabilities, so its classes are unknown. Pass model=.")
    with suppress(*() if has_votes else [ColumnError]):  # An output need not keep its votes.
        votes = model.vote_columns(available, options.get("lfs"), options.get("by")) if model else None
    if model and isinstance(model.scorer, MultiScorer):
        columns = find_columns(available, [f"{start}{name}" for name in model.classes if names], "evaluate() needs")
        needed = [*truth.columns, own[0], *columns, *(votes.needed if votes else ())]
        total = frame.reduce(needed, partial(tally_lists, model.scorer, truth, own[0], columns, votes), add_tallies)
        if not total:
            raise NotEnoughDataError(f"No row has true labels in {truth.name!r}.")
        found = _result(total, None, RANDOM, False, [_MAYBE_SEEN] * bool(model.supervision))
        return _warned(replace(found, n_rows=found.n_rows // len(model.classes)))
    if votes and not counts:
        counts = replace(frame.count(votes._replace(truth=truth, by=None), inf), soft=tuple(votes.soft)).checked()
    space = model.label_space if model else LabelSpace(tuple(map(as_vote, names)), None, "given")
    probabilities = find_columns(available, [f"{start}{name}" for name in space.classes if names], "evaluate() needs")
    plan = _Plan(space, truth, own[0], own[1], own[2], probabilities, votes and votes._replace(by=None))
    total, notes = _tally_frame(frame, plan), list[str]()
    if model and counts and is_refitted and not (model.chain or model.grouping):
        model, notes = _maker(total, model, counts, options)
    evaluation = _evaluation(total, model, counts, notes)
    if model and model.chain and model.chain.spans:
        evaluation = replace(
            evaluation, scores=evaluation.scores.assign(span_f1=span_f1(frame, model, votes, truth, own[0]))
        )
    return _warned(evaluation)


def _warned(evaluation: Evaluation) -> Evaluation:
    for note in evaluation.notes:
        warnings.warn(note, FlyingSquidWarning, stacklevel=4)
    return evaluation


def folds_of(model: LabelModel, counts: VoteCounts) -> list[tuple[Examples, Scorer]]:
    """The labeled rows of the counts that the model was solved from, each fold with a model that has not seen it."""
    if not (counts.truth and model.supervision):
        return []
    return list(out_of_fold(model, Examples.of(counts.truth, model.scorer).reweighted(model.supervision.class_weights)))


def evaluate_folds(model: LabelModel, folds: Iterable[tuple[Examples, Scorer]]) -> Evaluation:
    assert model.supervision
    total = _tally_examples(model, folds, as_counted=False)
    return _result(total, model, model.supervision.chosen, True, [_ROW_BY_ROW] * bool(model.chain or model.grouping))


def _tally_frame(frame: Frame, plan: _Plan) -> Tally:
    columns = [*plan.truth.columns, plan.label, plan.n_votes, plan.confidence, *plan.probabilities]
    columns += plan.votes.needed if plan.votes else []
    total = frame.reduce(list(dict.fromkeys(columns)), partial(_tally_part, plan), add_tallies)
    if not total or not total["model bands"][0].sum():
        raise NotEnoughDataError(f"No row has both a vote and a true class in {plan.truth.name!r}.")
    return total


def _tally_part(plan: _Plan, part: Table) -> Tally:
    truth = true_classes(plan.label_space, plan.truth.read(part))
    (known,) = np.nonzero(truth != ABSTAIN)
    if not len(known):
        return {}
    part, truth = take_rows(part, known), truth[known]

    def numbers(name: Any) -> Floats:
        return np.asarray(arrow_column(part, name).cast(pa.float64()))

    probabilities = np.full((len(plan.label_space.classes), len(truth)), np.nan)
    if plan.probabilities:
        probabilities = np.array([numbers(name) for name in plan.probabilities])
    chosen = true_classes(plan.label_space, TruthSource(str(plan.label), [plan.label]).read(part))
    labels = Labels(probabilities, chosen, numbers(plan.confidence), numbers(plan.n_votes))
    if not plan.votes:
        return tally(truth, np.ones(len(truth)), labels, None)
    shares, by_lf = _read_votes(plan.votes, plan.label_space, part, truth)
    return tally(truth, np.ones(len(truth)), labels, shares) | {"lfs": by_lf}


def _read_votes(columns: VoteColumns, space: LabelSpace, part: Table, truth: Array) -> tuple[Floats, Floats]:
    """Each row's vote shares, and each LF's votes and right votes."""
    votes, n_lfs = columns.read(part), len(columns.lfs)
    majority = Scorer.majority(tuple(columns.lfs), space).admitting(votes.lfs)
    shares, per_lf = np.empty((len(majority.bias), len(truth))), np.zeros((2, n_lfs))
    for rows, block, scores, _ in majority.blocks(votes, 0, len(truth)):
        shares[:, rows], members = scores, space.observe(block.keys)[0]
        lf, by_truth = majority.indexes(block.keys)[0], block.one_hot().T @ np.eye(len(shares))[truth[rows]]
        for line, per_key in enumerate((block.key_counts * members.any(axis=1), (by_truth * members).sum(axis=1))):
            per_lf[line] += np.bincount(lf, per_key, n_lfs)[:n_lfs]
    return shares, per_lf


def _tally_examples(model: LabelModel, folds: Iterable[tuple[Examples, Scorer]], as_counted: bool = True) -> Tally:
    """Unless they are taken `as_counted`, the rows are weighed to stand for the table."""
    tallies = []
    majority = replace(Scorer.majority(model.lfs, model.label_space), scores=model.label_space.stated[model.key_class])
    for rows, scorer in folds:
        weights = rows.counts if as_counted else rows.weights
        tallies.append(tally(rows.truth, weights, rows.label(scorer), rows.label(majority).probabilities))
    return add_tallies(tallies)


def _maker(
    total: Tally, start: LabelModel, counts: VoteCounts, options: Mapping[str, Any]
) -> tuple[LabelModel, list[str]]:
    """The frame does not say whether its labels were fitted on these true ones, but its confidences do."""
    assert counts.truth
    examples = Examples.of(counts.truth, start.scorer)
    for model in (start, None):
        model = model or solve_quietly(counts, only(options, SolveOptions))
        own = _tally_examples(model, [(examples, model.scorer)])
        if isclose(_mark(own, total), _mark(total, total), rel_tol=1e-7):
            return model, []
    return start, [_OTHER_MODEL] * bool((examples.importance == 1).all())


def _mark(total: Tally, frames: Tally) -> float:
    return float(total["model bands"][1].sum()) if np.isnan(brier(frames)) else brier(total)


def _evaluation(total: Tally, model: LabelModel | None, counts: VoteCounts | None, notes: list[str]) -> Evaluation:
    kept = model and model.supervision
    if not (model and counts and counts.truth):
        return _result(total, model, kept.chosen if kept else RANDOM, False, [_MAYBE_SEEN] * bool(kept))
    examples = Examples.of(counts.truth, model.scorer)
    if kept and (fitted := fitted_among(model, examples)):
        # What the model makes of the rows that it saw is exchanged for what it makes of them out of fold.
        seen = _tally_examples(model, [(fitted, model.scorer)])
        unseen = _tally_examples(model, out_of_fold(model, fitted))
        has_other_bands = model.chain or model.grouping
        exchanged = [name for name in seen if not (has_other_bands and name.endswith("bands"))]
        total = total | {name: total[name] + unseen[name] - seen[name] for name in exchanged if name in total}
        if fitted.counts.sum() >= examples.counts.sum():
            return _result(total, model, kept.chosen, True, notes)
    elif kept and np.isin(examples.fingerprints, kept.fingerprints).mean() > 0.5 and kept.column == counts.truth.name:
        notes = [*notes, _MAYBE_SEEN]
    start = replace(model, estimate=kept.start) if kept else model
    chosen = find_selection(start, counts, examples, balance_given=False).chosen
    return _result(total, model, chosen, bool(kept and fitted), notes)


def _result(total: Tally, model: LabelModel | None, chosen: str, is_out_of_fold: bool, notes: list[str]) -> Evaluation:
    lfs = pd.DataFrame(columns=["coverage", "true_accuracy", "estimated_accuracy"], index=pd.Index([], name="lf"))
    if model and "lfs" in total:
        votes, right = total["lfs"]
        figures = votes / total["rows"], np.where(votes > 0, share(right, votes), np.nan), model.accuracies
        lfs = pd.DataFrame(dict(zip(lfs.columns, figures, strict=True)))
    if chosen != RANDOM:
        notes = [
            *notes,
            f"{UNFAIR[chosen]}. The scores hold for those rows, and are no fair test of the table's labels.",
        ]
    positive = model.decision.positive if model and model.decision else None
    found = tables(total, 1 if positive is None else positive, chosen == RANDOM)
    return Evaluation(round(total["rows"]), lfs=lfs, out_of_fold=is_out_of_fold, notes=tuple(notes), **found)
