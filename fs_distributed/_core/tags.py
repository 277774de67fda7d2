"""Token tags in BIO or IO form: what they mean, which may follow which, and the spans that they mark."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fs_distributed._core.arrays import Array, Ints
from fs_distributed._core.errors import NotEnoughDataError, VoteError
from fs_distributed._core.values import Key

OUTSIDE = "O"
_PREFIXED = re.compile(r"(?s)([A-Za-z])-(.+)")


def tag_classes(keys: Iterable[Key]) -> list[str]:
    """Every tag that the entity types call for. With any B- among them the form is BIO, and else IO."""
    holders = {tag: lf for lf, tag in keys if str(tag).upper() != OUTSIDE}
    parts = {tag: _PREFIXED.fullmatch(str(tag)) for tag in holders}
    prefixed = any(parts.values())
    for tag, part in parts.items():
        if not isinstance(tag, str) or (prefixed and (not part or part[1].upper() not in "BI")):
            raise VoteError(
                f"{holders[tag]!r} holds the unknown tag {tag!r}. Tags are O, B-TYPE and I-TYPE, or O and TYPE."
            )
    if not holders:
        raise NotEnoughDataError("No LF marks any entity: every tag is O.")
    names = sorted((part[2] if part else str(tag) for tag, part in parts.items()), reverse=True)
    prefixes = ["B-", "I-"] if any(part and part[1] in "Bb" for part in parts.values()) else ["I-" * prefixed]
    return [
        OUTSIDE,
        *(prefix + name for name in {name.casefold(): name for name in names}.values() for prefix in prefixes),
    ]


class Tags(NamedTuple):
    """By class."""

    types: Ints
    """0 is outside."""
    begins: Array

    @staticmethod
    def of(classes: Sequence[Any]) -> Tags:
        names = [found[2] if (found := _PREFIXED.fullmatch(tag)) else tag for tag in map(str, classes)]
        order = [OUTSIDE, *sorted(set(names) - {OUTSIDE})]
        return Tags(np.array(list(map(order.index, names))), np.array([str(tag).startswith("B-") for tag in classes]))

    @property
    def same_type(self) -> Array:
        return np.equal.outer(self.types, self.types)

    @property
    def may_start(self) -> Array:
        return np.asarray(self.begins | (self.types == 0) | (not self.begins.any()))

    @property
    def may_follow(self) -> Array:
        """(the tag before, the tag)."""
        return np.asarray(self.may_start | self.same_type)

    def spans(self, tags: Ints, starts: Array) -> Array:
        """The first token, the last and the type of each, as one number. A tag of -1 is outside.

        `starts` are the first tokens of sequences. As in CoNLL's scorer, an I- that follows no B- begins a span.
        """
        types, breaks = np.append(self.types, 0)[tags], np.append(self.begins, False)[tags]
        breaks[1:] |= types[1:] != types[:-1]
        breaks[starts[starts < len(tags)]] = True
        (first,) = np.nonzero(breaks)
        lengths, own = np.diff(first, append=len(tags)), types[first]
        return np.asarray(((first * (len(tags) + 1) + lengths) * len(self.types) + own)[own > 0])
