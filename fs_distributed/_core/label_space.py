"""Which values are classes and which abstain. Inferred once, on the merged counts, and kept in the model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fs_distributed._core.arrays import Ints
from fs_distributed._core.conventions import ValueCounts, is_flyingsquid, looks_one_sided
from fs_distributed._core.errors import AmbiguousVotesError, NotEnoughDataError, OptionError, VoteError, listed
from fs_distributed._core.options import UNSET
from fs_distributed._core.values import Abstain, Key, Value, as_vote, option_value, value_order

ABSTAIN = -1
_ENOUGH_TO_REPEAT = 30
_MISSING = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "nil", "\\n", "-", "abstain"})
"""How spreadsheets, databases and people write "no value"."""


@dataclass(frozen=True)
class LabelSpace:
    """What the values in the votes mean.

    Attributes
    ----------
    classes : tuple
        Sorted, and all of one type: integers, booleans or text.
    abstain : int, str or None
        The value that means no vote, besides null.
    reason : str
        Why that value was taken to abstain.
    """

    classes: tuple[Any, ...]
    abstain: Value | None
    reason: str

    def __str__(self) -> str:
        abstain = self.classes[self.classes.index(self.abstain)] if self.abstain in self.classes else self.abstain
        silent = "only nulls abstain" if abstain is None else f"{abstain!r} abstains"
        return f"classes {listed(self.classes)}; {silent} ({self.reason})"

    @cached_property
    def _indexes(self) -> dict[Value | None, int]:
        exact = {as_vote(name): index for index, name in enumerate(self.classes)}
        spellings = _spellings(exact)
        any_case = {key: exact[same[0]] for key, same in spellings.items() if len(same) == 1}
        text = any(isinstance(name, str) for name in self.classes)
        silent = [*(() if text else _MISSING), _casefold(self.abstain), self.abstain]
        return dict.fromkeys(silent, ABSTAIN) | any_case | exact | {self.abstain: ABSTAIN}

    def class_of(self, value: Value) -> int | None:
        """The index of the class that a vote names, -1 if it abstains, or None if it means nothing here."""
        return self._indexes.get(value, self._indexes.get(_casefold(value)))

    def class_named(self, value: Value) -> int | None:
        # For a value that is no vote, such as a true label. False may both abstain and be a class.
        return self.classes.index(value) if value in self.classes else self.class_of(value)

    def option_class(self, option: str, name: Any) -> int:
        value = option_value(option, name)
        index = None if value is None else self.class_named(value)
        if index is None or index == ABSTAIN:
            raise OptionError(f"{option}= names {name!r}, but the classes are {listed(self.classes)}.")
        return index

    def sign(self, value: Value) -> int:
        return {0: -1, 1: 1, None: 0}.get(self.class_of(value), 0)

    def key_classes(self, keys: Sequence[Key]) -> Ints:
        class_of = {value: self.class_of(value) for value in {value for _, value in keys}}
        for lf, value in keys:
            if class_of[value] is None:
                raise VoteError(
                    f"{lf!r} holds the value {value!r}, which is not among the classes {listed(self.classes)}. "
                    "Add it to classes=, or pass it as abstain=."
                )
        return np.array([class_of[value] for _, value in keys], np.int64)


def infer_label_space(
    keys: Sequence[Key],
    pairs: Any,
    n_rows: float,
    abstain: Abstain = UNSET,
    classes: Sequence[Any] | None = None,
    boolean: bool = False,
    n_cells: float | None = None,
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

    Examples
    --------
    >>> keys = [("a", -1), ("a", "cat"), ("b", "dog")]
    >>> print(fsd.infer_label_space(keys, np.array([[5, 0, 5], [0, 5, 5], [0, 0, 10]]), n_rows=10))
    classes 'cat', 'dog'; -1 abstains (Snorkel's convention)
    """
    if not n_rows:
        raise NotEnoughDataError("There are no rows to fit on. Check the input's path and filters.")
    counts = ValueCounts(keys, pairs, n_rows, n_cells or n_rows * len({lf for lf, _ in keys}), abstain, boolean)
    values = {value for _, value in keys}
    _check_fired_or_not(counts, values, classes)
    if classes is not None:
        return _given_classes(counts, values, classes)
    words = {value for value in values if isinstance(value, str)}
    missing = {word for word in words if word.casefold() in _MISSING}
    if words == missing and values - words:
        values -= missing  # Among numbers, NA is no class.
    elif missing and not isinstance(counts.abstain, str | None):
        word = min(missing)
        raise AmbiguousVotesError(
            f"{_holder(counts, word)!r} holds {word!r}, which may be a class or may mean no vote. "
            f"Pass abstain={word!r}, or list it in classes=."
        )
    abstain, reason = _infer_abstain(counts, values) if counts.abstain is UNSET else (counts.abstain, "given")
    values = {value for value in values if _casefold(value) != _casefold(abstain)}
    _check_one_kind(counts, values)
    _check_strays(counts, values)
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


def _given_classes(counts: ValueCounts, values: set[Value], classes: Sequence[Any]) -> LabelSpace:
    given = [] if isinstance(classes, str) else [option_value("classes", name) for name in classes]
    named = {value for value in given if value is not None}
    if len(named) < max(len(given), 2) or (counts.abstain in named and (counts.abstain, named) != (0, {0, 1})):
        raise OptionError(f"classes= needs two or more different classes, none of which abstains, not {classes!r}.")
    typed = _typed(named, all(isinstance(value, bool) for value in named))
    if counts.abstain is not UNSET:
        return LabelSpace(typed, counts.abstain, "given")
    strict = LabelSpace(typed, None, "every value is in classes=")
    others = [value for value in values if strict.class_of(value) is None]
    # A stray 0 abstains only beside FlyingSquid's classes; anywhere else it is a forgotten class.
    if len(others) == 1 and (others == [-1] or _casefold(others[0]) in _MISSING or (others, named) == ([0], {-1, 1})):
        return LabelSpace(typed, others[0], "it is not in classes=")
    return strict


def _check_fired_or_not(counts: ValueCounts, values: set[Value], classes: Sequence[Any] | None) -> None:
    """Rules written as `column.str.contains(…)` say False where they do not fire, and would outvote each other."""
    said = counts.abstain is None if counts.boolean else counts.abstain is not UNSET or classes is not None
    if values == {0, 1} and not said and looks_one_sided(counts):
        no, yes = (False, True) if counts.boolean else (0, 1)
        raise AmbiguousVotesError(
            f"Where one LF says {yes}, most others say {no}. If {no} means that a rule did not fire, pass "
            f"abstain={no}{'' if counts.boolean else ' and classes=[0, 1]'}. If it is a vote against, pass "
            "abstain=None (--abstain='')."
        )


def _check_one_kind(counts: ValueCounts, values: set[Value]) -> None:
    for same in _spellings(values).values():
        if len(same) > 1:
            raise AmbiguousVotesError(
                f"The votes {listed(same)} (see {_holder(counts, same[0])!r}) differ only in letter case. List the "
                "classes with classes=: one spelling makes them one class, and all of them keep them apart."
            )
    words = sorted(value for value in values if isinstance(value, str))
    if words and len(values) - len(words) >= 2:
        raise AmbiguousVotesError(
            f"{_holder(counts, words[0])!r} holds the text {words[0]!r} among votes that are numbers. Correct it, "
            f"pass abstain={words[0]!r} if it means no vote, or list all the classes with classes=."
        )


def _check_strays(counts: ValueCounts, values: set[Value]) -> None:
    """A row of totals or a typo must not add a class: a number far from the others that no LF casts twice."""
    repeated = {value for (_, value), n in zip(counts.keys, counts.pairs.diagonal(), strict=True) if n != 1} & values
    if counts.n_rows < _ENOUGH_TO_REPEAT or len(repeated) < 2 or not all(isinstance(v, int) for v in values):
        return
    low, high = int(min(repeated)), int(max(repeated))
    reach = high - low + 2
    if strays := sorted(value for value in values if not low - reach <= int(value) <= high + reach):
        raise AmbiguousVotesError(
            f"{_holder(counts, strays[0])!r} holds {strays[0]} once, far from the classes {listed(sorted(repeated))}. "
            "Remove it if it is a total or a typo, or list it in classes=."
        )


def _both_classes(voted: Value, abstain: Value | None) -> set[Value]:
    for pair in ({0, 1}, {-1, 1}):
        if voted in pair and abstain not in pair:
            return set(pair)
    raise NotEnoughDataError(f"Every vote is {voted!r}. Add an LF for another class, or name them all with classes=.")


def _typed(values: set[Value], boolean: bool) -> tuple[Any, ...]:
    if any(isinstance(value, str) for value in values):
        return tuple(sorted(map(str, values)))
    return tuple(sorted(map(bool if boolean and values <= {0, 1} else int, values)))


def _casefold(value: Value | None) -> Value | None:
    return value.casefold() if isinstance(value, str) else value


def _spellings(values: Iterable[Any]) -> dict[Value | None, list[Value]]:
    groups = defaultdict(list)
    for value in sorted(values, key=value_order):
        groups[_casefold(value)].append(value)
    return groups


def _holder(counts: ValueCounts, value: Value) -> str:
    return next(lf for lf, held in counts.keys if held == value)
