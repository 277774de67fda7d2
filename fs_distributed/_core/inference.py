"""Tells which values are classes and which abstain. It runs once, on the merged counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fs_distributed._core.conventions import ValueCounts, check_fired_or_not, check_zero_is_a_class, is_flyingsquid
from fs_distributed._core.errors import AmbiguousVotesError, NotEnoughDataError, OptionError, listed
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.options import UNSET
from fs_distributed._core.strays import check_no_strays, plain_spelling
from fs_distributed._core.symbols import POSITION_MARK, Hierarchy, implied_classes
from fs_distributed._core.values import (
    Abstain,
    Key,
    Value,
    as_truth,
    is_missing,
    option_value,
    value_order,
)


def infer_label_space(
    keys: Sequence[Key],
    pairs: Any,
    n_rows: float,
    abstain: Abstain = UNSET,
    classes: Sequence[Any] | None = None,
    boolean: bool = False,
    n_cells: float | None = None,
    hierarchy: Hierarchy = (),
    soft: Sequence[Sequence[str]] = (),
) -> LabelSpace:
    """Tell which values are classes and which one abstains, or raise an error that names the readings.

    Parameters
    ----------
    keys : list of (str, int or str)
        Each LF's name with each value that it holds.
    pairs : array or sparse matrix of shape (keys, keys)
        The upper triangle of the rows on which two keys appear, with each key's own count on the diagonal.
    n_rows : float
        The number of rows.
    abstain, classes
        As in `fit`.
    boolean : bool
        Whether 1 and 0 stand for True and False.
    n_cells : float
        The cells of the table, if not every LF existed on every row.
    hierarchy : tuple
        Each parent, with the classes below it.
    soft : list of lists
        The classes of each LF that gives probabilities.

    Examples
    --------
    >>> keys = [("a", -1), ("a", "cat"), ("b", "dog")]
    >>> print(fsd.infer_label_space(keys, np.array([[5, 0, 5], [0, 5, 5], [0, 0, 10]]), n_rows=10))
    classes 'cat', 'dog'; -1 abstains (Snorkel's convention)
    """
    if not n_rows:
        raise NotEnoughDataError("There are no rows to fit on. Check the input's path and filters.")
    words = {value for _, value in keys if isinstance(value, str) and not is_missing(value) and value != abstain}
    truths = {as_truth(word) for word in words}
    if truths <= {False, True} or (abstain in truths and not truths >= {False, True}):
        keys = [(lf, int(truth) if isinstance(truth := as_truth(value), bool) else value) for lf, value in keys]
    counts = ValueCounts(keys, pairs, n_rows, n_cells or n_rows * len({lf for lf, _ in keys}), abstain, boolean)
    values = {value for _, value in keys}
    check_fired_or_not(counts, values, classes)
    if classes is None and (hierarchy or soft or any(isinstance(value, str) for value in values)):
        voted = {value for value in values if value != (-1 if abstain is UNSET else abstain) and not is_missing(value)}
        implied, plain = implied_classes(voted, hierarchy, [name for own in soft for name in own])
        check_no_strays(counts, plain)
        if len(implied) == 1:
            raise NotEnoughDataError(f"The votes name only the class {listed(implied)}. Name them all with classes=.")
        if classes := sorted(implied, key=value_order) or None:
            space = _checked_symbols(_given_classes(counts, values, classes, hierarchy), classes, soft)
            return space if abstain is not UNSET else replace(space, reason="no other value is left")
    if classes is not None:
        return _checked_symbols(_given_classes(counts, values, classes, hierarchy), classes, soft)
    check_zero_is_a_class(counts, values)
    words = {value for value in values if isinstance(value, str)}
    missing = {word for word in words if is_missing(word)}
    if words == missing and values - words:
        values -= missing  # Among numbers, NA is no class.
    elif missing and not isinstance(counts.abstain, str | None):
        word = min(missing)
        raise AmbiguousVotesError(
            f"{counts.holder(word)!r} holds {word!r}, which may be a class or may mean no vote. "
            f"Pass abstain={word!r}, or list it in classes=."
        )
    abstain, reason = _infer_abstain(counts, values) if counts.abstain is UNSET else (counts.abstain, "given")
    values = {value for value in values if plain_spelling(value) != plain_spelling(abstain)}
    check_no_strays(counts, values)
    if len(values) == 1:
        values = {0, 1} if counts.boolean else _both_classes(values.pop(), abstain)
    if not values:
        raise NotEnoughDataError(f"No LF votes on any of the {counts.n_rows:,} rows. Check lfs= and abstain=.")
    return LabelSpace(_typed(values, counts.boolean), abstain, reason)


def _infer_abstain(counts: ValueCounts, values: set[Value]) -> tuple[Value | None, str]:
    if -1 not in values or values == {-1, 1}:
        return None, "no value looks like an abstention"
    if not values <= {-1, 0, 1}:
        return -1, "Snorkel's convention"
    if is_flyingsquid(counts):
        return 0, "FlyingSquid's convention, borne out by the counts"
    raise AmbiguousVotesError(
        f"The votes are {listed(sorted(values))}, and the counts do not show which value abstains. Pass abstain=-1 "
        "for Snorkel's votes (classes 0 and 1), or abstain=0 for FlyingSquid's (classes -1 and 1)."
    )


def _given_classes(counts: ValueCounts, values: set[Value], classes: Sequence[Any], hierarchy: Hierarchy) -> LabelSpace:
    given = [] if isinstance(classes, str) else [option_value("classes", name) for name in classes]
    if all(isinstance(as_truth(value), bool) for value in given):
        given = list(map(as_truth, given))
    named = {value for value in given if value is not None}
    if len(named) < max(len(given), 2) or (counts.abstain in named and (counts.abstain, named) != (0, {0, 1})):
        raise OptionError(f"classes= needs two or more different classes, none of which abstains, not {classes!r}.")
    typed = _typed(named, all(isinstance(value, bool) for value in named))
    if counts.abstain is not UNSET:
        return LabelSpace(typed, counts.abstain, "given", hierarchy=hierarchy).with_symbols(
            ("", value) for value in values
        )
    strict = LabelSpace(typed, None, "every value is in classes=", hierarchy=hierarchy).with_symbols(
        ("", value) for value in values
    )
    others = [value for value in values if strict.class_of(value) is None]
    # A stray 0 abstains only beside FlyingSquid's classes; anywhere else it is a forgotten class.
    if len(others) == 1 and (others == [-1] or is_missing(others[0]) or (others, named) == ([0], {-1, 1})):
        return replace(strict, abstain=others[0], reason="it is not in classes=")
    return strict


def _checked_symbols(space: LabelSpace, classes: Sequence[Any], soft: Sequence[Sequence[str]]) -> LabelSpace:
    for parent, leaves in space.hierarchy:
        if space.class_named(parent) is not None:
            raise OptionError(f"hierarchy= has the parent {parent!r}, which is a class or abstains. Rename one.")
        for leaf in leaves:
            space.option_class("hierarchy", leaf)
    if odd := [own for own in soft if len(own) != len(space.classes)]:
        raise OptionError(f"soft= gives an LF {len(odd[0])} classes, but the classes are {listed(space.classes)}.")
    by_place = any(own[0][0] == POSITION_MARK for own in soft)
    if by_place and [space.option_class("classes", name) for name in classes] != list(range(len(classes))):
        raise OptionError(
            "classes= is not sorted, so it is unclear which class a probability is for. Sort it: one column is the "
            "second class's."
        )
    return space


def _both_classes(voted: Value, abstain: Value | None) -> set[Value]:
    for pair in ({0, 1}, {-1, 1}):
        if voted in pair and abstain not in pair:
            return set(pair)
    raise NotEnoughDataError(f"Every vote is {voted!r}. Add an LF for another class, or name them all with classes=.")


def _typed(values: set[Value], boolean: bool) -> tuple[Any, ...]:
    if any(isinstance(value, str) for value in values):
        return tuple(sorted(map(str, values)))
    return tuple(sorted(map(bool if boolean and values <= {0, 1} else int, values)))
