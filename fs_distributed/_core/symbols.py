"""The observation model: a vote is a symbol that is compatible with some classes.

A plain vote names one class. A set or a parent names several. A probability names its likeliest class, with the
log-odds that it gives that class over any other. Symbols are counted as text, like any vote, and read here.
"""

import re
from collections.abc import Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any, NamedTuple

from fs_distributed._core.errors import AmbiguousVotesError, OptionError, listed
from fs_distributed._core.values import Value, as_name, option_value, value_order

type Hierarchy = tuple[tuple[Value, tuple[Value, ...]], ...]
"""Each parent, with all the classes below it."""
ODDS_MARK, POSITION_MARK, OR = " \N{ALMOST EQUAL TO}", "#", "|"
_NOT, _OR = re.compile(r"(?i)not\s+|!\s*"), re.compile(r"(?i)\s*\|\s*|\s+or\s+")
_ITEM = re.compile(r""""([^"]*)"|'([^']*)'|([^\s,\[\]]+)""")
_SOFT = re.compile(rf"(?s)(.+){ODDS_MARK}([0-9]+\.[0-9]+)")


class Symbol(NamedTuple):
    members: tuple[int, ...]
    """The indexes of the classes."""
    log_odds: float | None = None
    """Of a probability."""


class Spelling(NamedTuple):
    """A symbol before its names are looked up."""

    names: tuple[Value, ...]
    negated: bool = False
    log_odds: float | None = None


def spelling_of(value: Value) -> Spelling:
    if not isinstance(value, str):
        return Spelling((value,))
    if soft := _SOFT.fullmatch(value):
        return Spelling(_votes([soft[1]]), log_odds=float(soft[2]))
    if value.startswith("["):
        return Spelling(listed_names(value))
    negation = _NOT.match(value)
    return Spelling(_votes(_OR.split(value[negation.end() :].strip("()") if negation else value)), bool(negation))


def listed_names(value: Value) -> tuple[Value, ...]:
    """Of a list as CSV holds it and as Dask turns it into text, or written as a|b."""
    if not isinstance(value, str):
        return (value,)
    is_list = value.startswith("[") and value.endswith("]")
    return _votes(map("".join, _ITEM.findall(value)) if is_list else value.split(OR))


def _votes(names: Iterable[str]) -> tuple[Value, ...]:
    return tuple(vote for vote in map(as_name, names) if vote is not None)


def as_hierarchy(option: Any) -> Hierarchy:
    if option is None:
        return ()
    if not isinstance(option, Mapping) or not all(
        isinstance(below, list | tuple | set) and below for below in option.values()
    ):
        raise OptionError(f"hierarchy= maps each parent to a list, like {{'animal': ['cat', 'dog']}}; not {option!r}.")
    children = {_name(parent): list(map(_name, below)) for parent, below in option.items()}
    leaves: dict[Value, set[Value]] = {}
    try:
        for name in TopologicalSorter(children).static_order():
            leaves[name] = {leaf for child in children[name] for leaf in leaves[child]} if name in children else {name}
    except CycleError as error:
        raise OptionError(f"hierarchy= has a cycle: {' > '.join(map(repr, error.args[1][::-1]))}.") from None
    return tuple((name, tuple(sorted(leaves[name], key=value_order))) for name in sorted(children, key=value_order))


def _name(given: Any) -> Value:
    if (name := option_value("hierarchy", given)) is None:
        raise OptionError("hierarchy= has an empty name.")
    return name


def implied_classes(values: set[Value], hierarchy: Hierarchy, soft: Iterable[str]) -> tuple[set[Value], set[Value]]:
    """The classes, and those of them that are plain votes; or nothing, if every vote is plain.

    `values` do not abstain, and `soft` are the classes of the probabilities' columns. A class may well be called
    "not spam" or "yes or no", so such a value is a set only if the other values bear that out.
    """
    parents, spelled = dict(hierarchy), {value: spelling_of(value) for value in values}
    spelled = {value: one for value, one in spelled.items() if one.log_odds is None and value not in parents}
    named = {leaf for _, leaves in hierarchy for leaf in leaves} | {*_votes(n for n in soft if n[0] != POSITION_MARK)}
    compound = {value: one for value, one in spelled.items() if one.names != (value,) and value not in named}
    plain = set(spelled) - set(compound)
    sets = {
        value: one
        for value, one in compound.items()
        if _is_set(
            value, one, plain | named | set(parents), [o for other, o in compound.items() if other != value], plain
        )
    }
    classes = plain | named | {name for one in sets.values() for name in one.names if name not in parents}
    if not named and all(one.negated for one in sets.values()):
        if len(classes) < 3:
            sets, classes = {}, plain
        elif len(sets) == 1:
            raise AmbiguousVotesError(
                f"The vote {listed(sets)} may be a class, or may rule one out. List the classes with classes=."
            )
    plain |= set(compound) - set(sets)
    n_positions = len({name for name in soft if name[0] == POSITION_MARK})
    if n_positions and (classes | plain) <= set(range(n_positions)):
        classes |= set(range(n_positions))
    return (classes | plain, plain) if sets or named or n_positions else (set(), set())


def _is_set(value: Value, own: Spelling, known: set[Value], others: list[Spelling], plain: set[Value]) -> bool:
    elsewhere = known | {name for other in others for name in other.names}
    if OR in str(value) or str(value).startswith("["):
        return not own.names or not elsewhere.isdisjoint(own.names)
    return elsewhere.issuperset(own.names) or (own.negated and not plain)
