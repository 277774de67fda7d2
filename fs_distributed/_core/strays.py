"""Values that would become classes by accident: a typo, a row of totals, or what an LLM says around its answer."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from fs_distributed._core.conventions import ValueCounts
from fs_distributed._core.errors import AmbiguousVotesError, listed
from fs_distributed._core.values import Value, as_vote, value_order

_ENOUGH_ROWS = 30
_RARE, _UNCONFIRMED = 1 / 5, 1 / 5
TRAILING = " .,;:!?*`'\"\u201c\u201d\u2018\u2019"
LEADING = TRAILING.replace("!", "")
"""The punctuation around an answer. !cat is not cat."""
_CHATTER = re.compile(
    r"^(i|i'm|sorry|as an ai)[ ,].*\w|^not sure|^(the )?(answer|label)( is |:)"
    r"|\b(cannot|can't|unable to) (tell|determine|answer|say|decide)"
)
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,[0-9]+")
_REMEDY = "List the classes with classes=, and pass on_unknown=abstain if any other value means no vote."


def plain_spelling(value: Any) -> Any:
    """A value without the letter case and the punctuation around it, in which answers differ."""
    if not isinstance(value, str):
        return value
    bare = value.lstrip(LEADING).rstrip(TRAILING) or value
    return as_vote(bare) if re.fullmatch(r"-?[0-9]+(,00?)?", bare) and value[0] != "." else bare.casefold()


def spellings(values: Iterable[Any]) -> dict[Value | None, list[Value]]:
    groups = defaultdict(list)
    for value in sorted(values, key=value_order):
        groups[plain_spelling(value)].append(value)
    return groups


def check_no_strays(counts: ValueCounts, values: set[Value]) -> None:
    """`values` are those that would be the classes."""
    for same in spellings(values).values():
        if len(same) > 1:
            raise AmbiguousVotesError(
                f"The votes {listed(same)} (see {counts.holder(same[-1])!r}) differ only in letter case or "
                "punctuation. List the classes with classes=: one spelling makes them one class, and all of them keep "
                "them apart."
            )
    words = sorted(value for value in values if isinstance(value, str))
    if not words:
        return _check_far_numbers(counts, values)
    if len(values) - len(words) >= 2:
        raise AmbiguousVotesError(
            f"{counts.holder(words[0])!r} holds the text {words[0]!r} among votes that are numbers. Correct it, or "
            f"pass abstain={words[0]!r} if it means no vote. {_REMEDY}"
        )
    odd = [word for word in words if _CHATTER.search(word.casefold()) or _DECIMAL_COMMA.fullmatch(word)]
    if strays := odd or _unconfirmed(counts, sorted(values, key=value_order)):
        raise AmbiguousVotesError(
            f"{counts.holder(strays[0])!r} holds {listed(strays[:1])}, which looks like a stray answer and no class"
            f"{f', as do {listed(strays[1:], 5)}' if strays[1:] else ''}. {_REMEDY}"
        )
    return None


def _unconfirmed(counts: ValueCounts, values: list[Value]) -> list[Value]:
    """Rare values that the other LFs almost never share, from LFs that mostly say something else."""
    votes, together = counts.by_value(values)
    totals, met = votes.sum(axis=0), together.sum(axis=1)
    if counts.n_rows < _ENOUGH_ROWS or not together.trace():
        return []
    agreeing = together.trace() / met.sum()
    typical = totals[together.diagonal() >= _UNCONFIRMED * agreeing * met].mean()
    aside = (votes * (votes < _RARE * votes.sum(axis=1, keepdims=True))).sum(axis=0) > totals / 2
    stray = aside & (totals < _RARE * typical) & (together.diagonal() < _UNCONFIRMED * agreeing * met)
    return [values[index] for index in np.flatnonzero(stray)]


def _check_far_numbers(counts: ValueCounts, values: set[Value]) -> None:
    """A number far from the others that no LF casts twice."""
    repeated = {value for (_, value), n in zip(counts.keys, counts.pairs.diagonal(), strict=True) if n != 1} & values
    if counts.n_rows < _ENOUGH_ROWS or len(repeated) < 2:
        return
    low, high = int(min(repeated)), int(max(repeated))
    reach = high - low + 2
    if strays := sorted(value for value in values if not low - reach <= int(value) <= high + reach):
        raise AmbiguousVotesError(
            f"{counts.holder(strays[0])!r} holds {strays[0]} once, far from the classes {listed(sorted(repeated))}. "
            "Remove it if it is a total or a typo, or list it in classes=."
        )
