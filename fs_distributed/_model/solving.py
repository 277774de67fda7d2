"""The solve step: checks the user's options against the counts and runs an estimator."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from fs_distributed._core.arrays import Floats, normalised
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import AmbiguousVotesError, NotEnoughDataError, OptionError, listed
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.multilabel import Labelset
from fs_distributed._core.options import GoalOptions, SolveOptions, choice, described, only
from fs_distributed._core.provenance import RELEASE, given_options
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._core.symbols import as_hierarchy
from fs_distributed._core.tags import tag_classes
from fs_distributed._core.tasks import Task, combinations, task_lfs
from fs_distributed._core.values import is_missing
from fs_distributed._core.votes.columns import normal_name
from fs_distributed._model.estimate import Estimate, Priors
from fs_distributed._model.estimators import check_limits, find_estimator
from fs_distributed._model.estimators.spans import estimate_spans, span_chain
from fs_distributed._model.estimators.symbols import estimate_symbols, with_copies
from fs_distributed._model.estimators.symbols.groups import estimate_groups
from fs_distributed._model.model import LabelModel
from fs_distributed._model.profile import Profile
from fs_distributed._model.transitions import estimate_chain
from fs_distributed._model.truth.supervising import supervise

_log = logging.getLogger(__name__)
_ZERO_NOTE = "No LF ever abstains, and 0, the commonest vote, was read as a class. Pass abstain=0 if it means no vote."


def check_solve_options(options: SolveOptions, has_truth: bool = True) -> None:
    """What can be refused before any row is read."""
    find_estimator(options.get("method", "auto"))
    _on_unknown(options)
    as_hierarchy(options.get("hierarchy"))
    if (balance := options.get("class_balance")) is not None:
        _shares(balance)
    if (goal := options.get("optimize")) is not None:
        choice("optimize", goal, ["f1"])
    if (precision := options.get("min_precision")) is not None and not (
        isinstance(precision, Real) and 0 < precision < 1
    ):
        raise OptionError(f"min_precision= lies between 0 and 1, such as 0.95; not {precision!r}.")
    if not has_truth and (goal, precision) != (None, None):
        raise OptionError("optimize= and min_precision= are set by true labels. Name their column with truth=.")


def solve_quietly(counts: VoteCounts, options: SolveOptions) -> LabelModel:
    """`solve`, with doubts left in the model's notes and not raised as warnings."""
    check_solve_options(options)
    given = counts.provenance.options | given_options(options, described(SolveOptions))
    model = (_solve_labels if counts.multilabel else _solve)(counts, options)
    return replace(model, provenance=replace(counts.provenance, release=RELEASE, options=given))


def _solve(counts: VoteCounts, options: SolveOptions) -> LabelModel:
    method, estimator = find_estimator(options.get("method", "auto"))
    space = label_space_of(counts, options)
    stats = counts.statistics(space)
    if not len(stats.key_lf):
        raise NotEnoughDataError(f"No LF votes on any of the {counts.n_rows:,} rows. Check lfs= and abstain=.")
    priors = Priors(
        class_balance=_class_balance(space, options),
        dependencies=_dependencies(counts.lfs, options.get("dependencies")),
        prior_accuracies=_accuracies(counts.lfs, "prior_accuracies", options.get("prior_accuracies")),
        fixed_accuracies=_accuracies(counts.lfs, "fixed_accuracies", options.get("fixed_accuracies")),
    )
    default = stats.silent_class if method == "auto" and not (space.symbols or options.get("spans")) else None
    if (name := options.get("default_class")) is not None:
        default = space.option_class("default_class", name)
    check_limits(stats, method)
    _log.info("Solving %d LFs and %d classes with %s", stats.n_lfs, stats.n_classes, method)
    by_symbol = counts.statistics(space, by_symbol=True) if space.symbols else stats
    _check_form(counts, space, method, options)
    if options.get("spans"):
        solved = estimate_spans(stats, priors)
    elif space.symbols and method == "auto":
        solved = estimate_symbols(by_symbol, space, with_copies(priors, stats, by_symbol, space), counts.long)
    elif not isinstance(solved := estimator(stats, priors), Estimate):
        raise OptionError(f"The estimator {method} must return an Estimate, not a {type(solved).__name__}.")
    elif space.symbols:  # Majority vote shares a vote among its classes.
        solved = replace(
            solved, scores=space.stated[by_symbol.key_class] * solved.unseen_weights[by_symbol.key_lf, None]
        )
    else:
        solved = solved.checked(stats)
    grouping = None
    if counts.groups and counts.groups.names:
        is_supervised = bool(counts.truth and counts.truth.values)
        grouping = estimate_groups(counts.groups, by_symbol, space, priors, solved, counts.long, is_supervised)
    if options.get("classes") is None and counts.abstain is not None and _zero_may_abstain(stats):
        solved = replace(solved, notes=(*solved.notes, _ZERO_NOTE))
    model = LabelModel(
        lfs=counts.lfs,
        label_space=space,
        key_lf=by_symbol.key_lf,
        key_class=by_symbol.key_class,
        estimate=solved,
        profile=Profile.of(
            stats, solved.accuracies, tuple(sorted({*priors.prior_accuracies, *priors.fixed_accuracies}))
        ),
        method=method,
        n_rows=counts.n_rows,
        columns=counts.columns,
        default_class=None if default is None else space.classes[default],
        chain=counts.lagged
        and (span_chain if options.get("spans") else estimate_chain)(stats, solved, counts.lagged, space),
        soft=counts.soft,
        grouping=grouping,
    )
    return supervise(model.with_estimate(solved), counts, priors, only(options, GoalOptions))


def _solve_labels(counts: VoteCounts, options: SolveOptions) -> LabelModel:
    unused = "class_balance", "default_class", "hierarchy", "tasks", "optimize", "min_precision"
    if given := [name for name in unused if options.get(name) is not None]:
        raise OptionError(f"multilabel= has no use for {listed(given)}. Threshold the labels' probabilities yourself.")
    labelset = labelset_of(counts, options)
    model = _solve(labelset.binary_counts(counts), options | {"classes": [0, 1], "on_unknown": "raise"})
    # The last notes are of true labels. An estimator's would speak of the classes 0 and 1.
    notes = tuple(note for note in model.notes if "true label" in note)
    kept = model.supervision and replace(model.supervision, n_rows=model.supervision.n_rows / len(labelset.labels))
    return replace(
        model, labelset=labelset, n_rows=counts.n_rows, estimate=replace(model.estimate, notes=notes), supervision=kept
    )


def labelset_of(counts: VoteCounts, options: SolveOptions) -> Labelset:
    return Labelset.of(counts.checked(), options.get("classes"), _on_unknown(options))


def label_space_of(counts: VoteCounts, options: SolveOptions) -> LabelSpace:
    if options.get("tasks") is not None:
        return _task_space(counts.checked(), options)
    hierarchy, classes = as_hierarchy(options.get("hierarchy")), options.get("classes")
    if options.get("spans"):
        voted = [key for key in counts.checked().keys if key[1] != -1 and not is_missing(key[1])]
        classes = tag_classes(voted if classes is None else [("classes=", tag) for tag in classes])
    return replace(counts.checked().label_space(classes, hierarchy), on_unknown=_on_unknown(options))


def _task_space(counts: VoteCounts, options: SolveOptions) -> LabelSpace:
    if counts.soft or any(options.get(name) for name in ("classes", "hierarchy", "spans")):
        raise OptionError(
            "tasks= takes plain votes, and finds each task's classes. Drop soft=, classes=, hierarchy= or spans=."
        )
    chosen = task_lfs(options.get("tasks"), counts.lfs)
    spaces = [counts.select(lfs).label_space() for lfs in chosen.values()]
    if len(silent := {space.abstain for space in spaces} - {None}) > 1:
        raise AmbiguousVotesError(f"The tasks' LFs seem to abstain with {listed(silent)}. Pass abstain=.")
    tasks = tuple(Task(name, tuple(lfs), own.classes) for (name, lfs), own in zip(chosen.items(), spaces, strict=True))
    reading = next((space for space in spaces if space.abstain is not None), spaces[0])
    space = LabelSpace(combinations(tasks), reading.abstain, reading.reason, tasks=tasks)
    return space.with_symbols(counts.keys)


def _check_form(counts: VoteCounts, space: LabelSpace, method: str, options: SolveOptions) -> None:
    spans = options.get("spans")
    if space.symbols and counts.lagged:
        raise OptionError("Sequences take plain votes, and these hold sets or parents. Drop order_by=.")
    if method != "auto" and (spans or counts.groups or (space.symbols and method != "majority")):
        raise OptionError(f"method={method!r} takes plain votes in one group. Use auto.")
    if spans and not (counts.lagged and counts.lagged.sequence is not None):
        raise OptionError("spans= needs sequence=, the column of sentences, and order_by=, that of the tokens' places.")
    unused = "class_balance", "prior_accuracies", "fixed_accuracies", "default_class"
    if spans and (given := [name for name in unused if options.get(name) is not None]):
        raise OptionError(f"spans= has no use for {listed(given)}. Give true labels to steer it.")


def _zero_may_abstain(stats: SufficientStatistics) -> bool:
    """LFs that fall silent on the same rows look as if they agreed on a class, so the counts cannot tell."""
    from_zero = stats.n_classes > 2 and stats.classes[0] == 0
    return bool(from_zero and np.allclose(stats.coverage, 1) and stats.by_class(stats.key_counts).sum(0).argmax() == 0)


def _on_unknown(options: SolveOptions) -> str:
    chosen = choice("on_unknown", options.get("on_unknown", "raise"), ("raise", "abstain"))
    if chosen == "abstain" and options.get("classes") is None:
        raise OptionError("on_unknown=abstain needs classes=, to say which values are known.")
    return chosen


def _shares(balance: Any) -> Floats:
    try:
        shares = np.array(list(dict(balance).values() if hasattr(balance, "keys") else balance), np.float64)
    except TypeError, ValueError:
        shares = np.zeros(0)
    if shares.ndim != 1 or not (shares > 0).all() or not abs(shares.sum() - 1) <= 0.011:
        raise OptionError(
            f"class_balance= needs a share above 0 for each class, summing to 1, such as [0.9, 0.1]; not {balance!r}."
        )
    return normalised(shares)


def _class_balance(space: LabelSpace, options: SolveOptions) -> Floats | None:
    balance, classes = options.get("class_balance"), options.get("classes")
    if balance is None:
        return None
    shares, in_order = _shares(balance), list(range(len(space.classes)))
    indexes = list(range(len(shares)))
    if hasattr(balance, "keys"):
        indexes = [space.option_class("class_balance", name) for name in balance.keys()]  # noqa: SIM118
    elif classes is not None and [space.option_class("classes", name) for name in classes] != in_order:
        raise OptionError(
            "classes= is not sorted, so the order of class_balance= is unclear. Give it as {class: share}."
        )
    if sorted(indexes) != in_order:
        raise OptionError(
            f"class_balance= has {len(shares)} shares, but the classes are {listed(space.classes)}. "
            "Give one for each, and name with classes= any class that gets no vote."
        )
    return shares[np.argsort(indexes)]


def _lf_index(lfs: Sequence[str], option: str, name: Any) -> int:
    if str(name) in lfs:
        return lfs.index(str(name))
    similar = [index for index, lf in enumerate(lfs) if normal_name(lf) == normal_name(name)]
    if len(similar) != 1:
        raise OptionError(f"{option}= names {name!r}, but the LFs are {listed(lfs)}.")
    return similar[0]


def _dependencies(lfs: Sequence[str], pairs: Sequence[Sequence[Any]] | None) -> tuple[tuple[int, int], ...]:
    edges = set()
    for pair in () if pairs is None else pairs:
        ends = sorted({_lf_index(lfs, "dependencies", name) for name in pair} if np.ndim(pair) == 1 else ())
        if len(ends) != 2:
            raise OptionError(f"dependencies= takes pairs of different LFs, like [('lf_a', 'lf_b')]; not {pair!r}.")
        edges.add((ends[0], ends[1]))
    return tuple(sorted(edges))


def _accuracies(lfs: Sequence[str], option: str, given: Mapping[Any, float] | None) -> dict[int, float]:
    """As `model.accuracies` and `evaluate` give them: NaN is unknown, and 0 or 1 means very nearly that."""
    given = {} if given is None else given
    if not hasattr(given, "items") or not all(isinstance(p, Real) and not (p < 0 or p > 1) for _, p in given.items()):
        raise OptionError(f"{option}= maps LF names to numbers from 0 to 1, not {given!r}.")
    known = {name: float(p) for name, p in given.items() if p == p}
    return {_lf_index(lfs, option, name): {0.0: 0.001, 1.0: 0.999}.get(p, p) for name, p in known.items()}
