"""Which values are classes and which abstain. Inferred once, on the merged counts, and kept in the model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from fs_distributed._core.arrays import Array, Floats, Ints, share
from fs_distributed._core.conventions import ValueCounts, check_fired_or_not, check_zero_is_a_class, is_flyingsquid
from fs_distributed._core.errors import AmbiguousVotesError, NotEnoughDataError, OptionError, VoteError, listed
from fs_distributed._core.options import UNSET
from fs_distributed._core.strays import check_no_strays, plain_spelling, spellings
from fs_distributed._core.symbols import OR, POSITION_MARK, Hierarchy, Symbol, implied_classes, spelling_of
from fs_distributed._core.values import (
    MISSING,
    Abstain,
    Key,
    Value,
    as_truth,
    as_vote,
    is_missing,
    option_value,
    value_order,
)

ABSTAIN = -1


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
    on_unknown : str
        What any other value does: raise or abstain.
    hierarchy : tuple
        Each parent, with the classes below it.
    symbols : tuple
        The sets and probabilities that were voted. They are numbered after the classes.
    """

    classes: tuple[Any, ...]
    abstain: Value | None
    reason: str
    on_unknown: str = "raise"
    hierarchy: Hierarchy = ()
    symbols: tuple[Symbol, ...] = ()
    reads_sets: bool = False
    """Whether a value that is no class may be a symbol. A model that met none takes it for a stray."""

    def __str__(self) -> str:
        abstain = self.classes[self.classes.index(self.abstain)] if self.abstain in self.classes else self.abstain
        silent = "only nulls abstain" if abstain is None else f"{abstain!r} abstains"
        others = ", and so does any other value" * (self.on_unknown == "abstain")
        return f"classes {listed(self.classes)}; {silent} ({self.reason}){others}"

    @cached_property
    def _indexes(self) -> dict[Value | None, int]:
        exact = {as_vote(name): index for index, name in enumerate(self.classes)}
        respelled = {key: exact[same[0]] for key, same in spellings(exact).items() if len(same) == 1}
        text = any(isinstance(name, str) for name in self.classes)
        silent = dict.fromkeys([*(() if text else MISSING), plain_spelling(self.abstain)], ABSTAIN)
        known = silent | respelled | exact | {self.abstain: ABSTAIN}
        twins = [pair for word, number in (("false", 0), ("true", 1)) for pair in ((word, number), (number, word))]
        return {twin: known[value] for value, twin in twins if value in known} | known

    def _look_up(self, value: Value) -> int | None:
        return self._indexes.get(value, self._indexes.get(plain_spelling(value)))

    def class_of(self, value: Value) -> int | None:
        """The index of the class or symbol that a vote names, -1 if it abstains, or None if it means nothing here.

        A symbol that is not among `symbols` gets the index after the last.
        """
        index = self._look_up(value)
        if index is None and self.reads_sets and (symbol := self._compound(value)):
            index = self._symbol_indexes.get(symbol, len(self.members))
        return ABSTAIN if index is None and self.on_unknown == "abstain" else index

    @cached_property
    def _symbol_indexes(self) -> dict[Symbol, int]:
        k = len(self.classes)
        silent = dict.fromkeys([Symbol(()), Symbol(tuple(range(k)))], ABSTAIN)
        return silent | {symbol: index for index, symbol in enumerate(self._all_symbols)}

    @property
    def _all_symbols(self) -> list[Symbol]:
        return [*(Symbol((index,)) for index in range(len(self.classes))), *self.symbols]

    def _compound(self, value: Value) -> Symbol | None:
        spelling, members, k = spelling_of(value), set[int](), len(self.classes)
        parents = {plain_spelling(parent): leaves for parent, leaves in self.hierarchy}
        places = {f"{POSITION_MARK}{index}": index for index in range(k)}
        for name in (leaf for one in spelling.names for leaf in parents.get(plain_spelling(one), [one])):
            index = places.get(str(name)) if spelling.log_odds else None
            if (index := self.class_named(name) if index is None else index) is None or index == ABSTAIN:
                return None
            members.add(index)
        return Symbol(tuple(sorted(set(range(k)) - members if spelling.negated else members)), spelling.log_odds)

    def with_symbols(self, values: Iterable[Value]) -> LabelSpace:
        found = {self._compound(value) for value in values if self._look_up(value) is None}
        symbols = [symbol for symbol in found if symbol and symbol not in self._symbol_indexes]
        symbols.sort(key=lambda one: (one.members, one.log_odds or 0))
        return replace(self, symbols=tuple(symbols), reads_sets=any(found) or bool(self.hierarchy))

    @cached_property
    def members(self) -> Floats:
        """(classes and symbols, classes): 1 where a vote is compatible with the class."""
        return self._members(self._all_symbols)

    @cached_property
    def stated(self) -> Floats:
        """The same, as the probabilities that each vote states."""
        return self._stated(self._all_symbols)

    @cached_property
    def is_soft(self) -> Array:
        return np.array([symbol.log_odds is not None for symbol in self._all_symbols])

    def _members(self, symbols: Sequence[Symbol]) -> Floats:
        members = np.zeros((len(symbols), len(self.classes)))
        for line, symbol in zip(members, symbols, strict=True):
            line[list(symbol.members)] = 1
        return members

    def _stated(self, symbols: Sequence[Symbol]) -> Floats:
        rest = np.array([0 if symbol.log_odds is None else np.exp(-symbol.log_odds) for symbol in symbols])
        stated = np.maximum(self._members(symbols), rest[:, None])
        return share(stated, stated.sum(axis=1, keepdims=True))

    def observe(self, keys: Sequence[Key]) -> tuple[Floats, Floats]:
        """`members` and `stated` by key, for any symbol. Those of an abstention are 0."""
        known = self._all_symbols
        indexes = zip(keys, self.key_classes(keys).tolist(), strict=True)
        symbols = [
            Symbol(()) if i < 0 else known[i] if i < len(known) else self._compound(key[1]) for key, i in indexes
        ]
        return self._members(cast(list[Symbol], symbols)), self._stated(cast(list[Symbol], symbols))

    def spelled(self, index: int) -> Any:
        """A class or a symbol, as a person would read it."""
        members, log_odds = self._all_symbols[index]
        if index < len(self.classes):
            return self.classes[index]
        names = OR.join(str(self.classes[member]) for member in members)
        return names if log_odds is None else f"{names} ({self.stated[index].max():.0%})"

    def class_named(self, value: Value) -> int | None:
        # For a value that is no vote, such as a true label. False may both abstain and be a class.
        named = next((name for name in (value, as_truth(value)) if name in self.classes), None)
        return self._look_up(value) if named is None else self.classes.index(named)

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
                    "Add it to classes=, pass it as abstain=, or let all such values abstain with on_unknown=abstain."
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
        voted = {value for value in values if value not in (abstain, -1) and not is_missing(value)}
        implied, plain = implied_classes(voted, hierarchy, [name for own in soft for name in own])
        check_no_strays(counts, plain)
        classes = sorted(implied, key=value_order) or None
    if classes is not None:
        return _checked_symbols(_given_classes(counts, values, classes, hierarchy), soft)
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
        return LabelSpace(typed, counts.abstain, "given", hierarchy=hierarchy).with_symbols(values)
    strict = LabelSpace(typed, None, "every value is in classes=", hierarchy=hierarchy).with_symbols(values)
    others = [value for value in values if strict.class_of(value) is None]
    # A stray 0 abstains only beside FlyingSquid's classes; anywhere else it is a forgotten class.
    if len(others) == 1 and (others == [-1] or is_missing(others[0]) or (others, named) == ([0], {-1, 1})):
        return replace(strict, abstain=others[0], reason="it is not in classes=")
    return strict


def _checked_symbols(space: LabelSpace, soft: Sequence[Sequence[str]]) -> LabelSpace:
    for parent, leaves in space.hierarchy:
        if space.class_named(parent) is not None:
            raise OptionError(f"hierarchy= has the parent {parent!r}, which is a class or abstains. Rename one.")
        for leaf in leaves:
            space.option_class("hierarchy", leaf)
    if odd := [own for own in soft if len(own) != len(space.classes)]:
        raise OptionError(f"soft= gives an LF {len(odd[0])} classes, but the classes are {listed(space.classes)}.")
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
