"""What each value in the votes means: a class, a symbol or an abstention. A model keeps this."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from fs_distributed._core.arrays import Array, Floats, Ints, share
from fs_distributed._core.errors import OptionError, VoteError, listed
from fs_distributed._core.strays import plain_spelling, spellings
from fs_distributed._core.symbols import OR, POSITION_MARK, Hierarchy, Symbol, spelling_of
from fs_distributed._core.tasks import Task, margins
from fs_distributed._core.values import (
    MISSING,
    Key,
    Value,
    as_truth,
    as_vote,
    option_value,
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
    tasks: tuple[Task, ...] = ()
    """If there are any, the classes are their combinations, and what a value means depends on its LF."""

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

    def class_of(self, value: Value, lf: str = "") -> int | None:
        """The index of the class or symbol that a vote names, -1 if it abstains, or None if it means nothing here.

        A symbol that is not among `symbols` gets the index after the last.
        """
        index = self._look_up(value)
        if index is None and self.reads_sets and (symbol := self._compound(value, lf)):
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

    @cached_property
    def _by_task(self) -> list[tuple[Task, LabelSpace, Floats]]:
        return [
            (task, LabelSpace(task.classes, None, ""), own)
            for task, own in zip(self.tasks, margins(self.tasks), strict=True)
        ]

    def _combinations(self, value: Value, lf: str) -> Symbol | None:
        """An LF of several tasks says that each of them has the class that it names."""
        allowed = np.ones(len(self.classes))
        for task, space, margin in self._by_task:
            if lf in task.lfs:
                if (index := space.class_named(value)) is None:
                    return None
                allowed *= margin[index]
        return Symbol(tuple(np.flatnonzero(allowed).tolist()))

    def _compound(self, value: Value, lf: str) -> Symbol | None:
        if self.tasks:
            return self._combinations(value, lf)
        spelling, members, k = spelling_of(value), set[int](), len(self.classes)
        parents = {plain_spelling(parent): leaves for parent, leaves in self.hierarchy}
        places = {f"{POSITION_MARK}{index}": index for index in range(k)}
        for name in (leaf for one in spelling.names for leaf in parents.get(plain_spelling(one), [one])):
            index = places.get(str(name)) if spelling.log_odds else None
            if (index := self.class_named(name) if index is None else index) is None or index == ABSTAIN:
                return None
            members.add(index)
        return Symbol(tuple(sorted(set(range(k)) - members if spelling.negated else members)), spelling.log_odds)

    def with_symbols(self, keys: Iterable[Key]) -> LabelSpace:
        found = {self._compound(value, lf) for lf, value in keys if self._look_up(value) is None}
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
            Symbol(()) if i < 0 else known[i] if i < len(known) else self._compound(key[1], key[0])
            for key, i in indexes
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

    def classes_of(self, keys: Sequence[Key]) -> list[int | None]:
        if self.tasks:
            return [self.class_of(value, lf) for lf, value in keys]
        class_of = {value: self.class_of(value) for value in {value for _, value in keys}}
        return [class_of[value] for _, value in keys]

    def key_classes(self, keys: Sequence[Key]) -> Ints:
        indexes = self.classes_of(keys)
        for (lf, value), index in zip(keys, indexes, strict=True):
            if index is None:
                raise VoteError(
                    f"{lf!r} holds the value {value!r}, which is not among the classes {listed(self.classes)}. "
                    "Add it to classes=, pass it as abstain=, or let all such values abstain with on_unknown=abstain."
                )
        return np.array(indexes, np.int64)
