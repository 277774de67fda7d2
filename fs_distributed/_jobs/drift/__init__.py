"""Names what has moved, and what has broken, between a window and one interval."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from math import nan
from typing import Any, NamedTuple, Unpack

from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import OptionError, VoteError
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.options import SolveOptions, takes
from fs_distributed._core.votes.truth import TrueLabels
from fs_distributed._jobs.drift import labels, lfs
from fs_distributed._jobs.drift.association import association
from fs_distributed._jobs.drift.change import Change, Drift
from fs_distributed._model.solving import label_space_of, labelset_of
from fs_distributed._model.truth.examples import true_classes


class Past(NamedTuple):
    """What a store knows beyond the window's counts."""

    classes: Collection[str] = ()
    n_intervals: int = 1


@takes(SolveOptions)
def drift(counts: VoteCounts, window: VoteCounts, **options: Unpack[SolveOptions]) -> Drift:
    """Name the LFs whose votes moved, those that broke, and any jump in the labels as a whole.

    Parameters
    ----------
    counts : VoteCounts
        The counts of one interval.
    window : VoteCounts
        The counts of the intervals before it.
    {options}

    Returns
    -------
    Drift
        Its `moved`, `broken`, `added` and `retired` list LFs. Its `changes` give the figures, and `faults` are those
        of them that stop the gate.

    Examples
    --------
    >>> before, today = make_votes(5000, [0.8] * 4), make_votes(5000, [0.8] * 4, seed=1).assign(lf_2=-1)
    >>> fsd.drift(fsd.count(today, abstain=-1), fsd.count(before, abstain=-1)).broken
    ['lf_2']
    """
    return compare(counts, window, options, Past())[0]


def compare(
    counts: VoteCounts, window: VoteCounts, options: SolveOptions, past: Past, thorough: bool = True
) -> tuple[Drift, Sequence[Any]]:
    """With the classes of both. Unless `thorough`, what could stop nothing may be left out.

    Votes that cannot be read, even by themselves, are an error.
    """
    if changed := window.provenance.changed(counts.provenance.lf_versions):
        window = window.without(changed)  # Other code is another LF.
    if counts.multilabel and (window.multilabel or not window.n_rows):
        return _compare_labels(counts, window, options, past, thorough)
    counts, window = (replace(one, groups=None) for one in (counts, window))
    try:
        space = _read(window + counts, options)
    except (VoteError, OptionError) as error:
        return Drift((Change("", str(error), nan, nan, "do not match the window"),)), _read(counts, options).classes
    if not window.n_rows:
        return Drift(), space.classes
    earlier, present = set(window.lfs), set(counts.lfs)
    added, retired = (tuple(lf for lf in one.lfs if lf not in earlier & present) for one in (counts, window))
    changes = list[Change]()
    if space.tasks:
        changes += labels.new_task_classes(counts, window, space, past.classes)
    elif options.get("classes") is None:
        changes += labels.new_classes(window.statistics(space), counts.statistics(space), past.classes)
    if both := earlier & present:
        # Accuracies that the user set or linked would hide the very change that is looked for.
        plain: SolveOptions = {
            "classes": space.classes,
            "on_unknown": space.on_unknown,
            "hierarchy": dict(space.hierarchy),
        }
        if space.tasks:
            plain = {"tasks": {task.name: [lf for lf in task.lfs if lf in both] for task in space.tasks}}
        old, new = window.select(both), counts.select(both)
        changes += _of_lfs(old, new, space, {change.lf for change in changes if change.fault})
        if thorough:
            changes += lfs.accuracy(old, new, plain | {"method": options.get("method", "auto")})
        # A broken LF moves the labels too, and is the whole explanation.
        if not any(change.fault for change in changes):
            changes += labels.repeated_rows(window, counts, window.n_rows / past.n_intervals)
            changes += _of_labels(window, counts, both, space, plain)
    return Drift(tuple(sorted(changes, key=lambda change: not change.fault)), added, retired), space.classes


def _compare_labels(
    counts: VoteCounts, window: VoteCounts, options: SolveOptions, past: Past, thorough: bool
) -> tuple[Drift, Sequence[Any]]:
    """A new label is a fault. The rest is judged on the question whether a label applies, over all labels."""
    labelset = labelset_of(window + counts, options)
    new, old = (labelset.binary_counts(one, by_label=False) if one.n_rows else one for one in (counts, window))
    found, _ = compare(new, old, {"classes": [0, 1]}, past, thorough)
    known = {*past.classes, *(str(value) for _, value in window.keys)}
    unseen = [
        Change(lf, f"votes for {value!r}", 0.0, float(n), "names a new class")
        for (lf, value), n in zip(counts.keys, counts.pairs.diagonal(), strict=True)
        if window.n_rows and options.get("classes") is None and value in labelset.labels and str(value) not in known
    ]
    return replace(found, changes=(*unseen, *found.changes)), labelset.labels


def _read(counts: VoteCounts, options: SolveOptions) -> LabelSpace:
    """Raises what solving would, for a value among the votes or the true labels."""
    (space := label_space_of(counts, options)).key_classes(counts.keys)
    if truth := counts.truth:
        true_classes(space, TrueLabels(truth.name, truth.truth + 1, truth.values))
    return space


def _of_lfs(old: VoteCounts, new: VoteCounts, space: LabelSpace, broken: set[str]) -> list[Change]:
    before, after = old.statistics(space), new.statistics(space)
    changes = [*lfs.vote_shares(before, after), *lfs.agreement(before, after)]
    if not new.long:  # A crowd's members come and go, and so does who meets whom.
        changes += [*lfs.coverage(before, after), *lfs.leanings(before, after)]
        changes += association(before, after, broken | {change.lf for change in changes if change.fault})
    return changes


def _of_labels(
    old: VoteCounts, new: VoteCounts, both: set[str], space: LabelSpace, options: SolveOptions
) -> Iterator[Change]:
    if not new.long:  # An LF that is added or retired is meant to change the labels.
        old, new = old.select(both), new.select(both)
    before, after = old.statistics(space), new.statistics(space)
    yield from labels.class_shares(before, after)
    yield from labels.coverage(before, after)
    yield from labels.true_accuracy(old, new, options)
