"""One step beyond pairs: how often any three LFs cast given values on the same row.

With two classes, different class balances give exactly the same counts of pairs, and these few totals tell
them apart. They are kept only while the votes have at most three values: two classes and an abstention.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import combinations_with_replacement, permutations
from math import fsum, isclose, prod
from typing import Any

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.values import Value

type Triples = Mapping[tuple[Value, ...], Any]
"""By three sorted values: the ordered triples of different LFs that cast them, summed over rows.
Under () is the number of rows that were so counted. Zeros are left out."""

MAX_TRIPLE_VALUES = 3


def count_triples(values: Sequence[Value], tallies: Array) -> Triples:
    """`tallies` is (3, rows): how many LFs cast each of the sorted `values`."""
    totals = zip(combinations_with_replacement(range(MAX_TRIPLE_VALUES), 3), _falling_products(tallies), strict=True)
    return {(): tallies.shape[1], **{tuple(values[i] for i in slots): int(total) for slots, total in totals if total}}


@kernel
def _falling_products(tallies: Array) -> tuple[int, ...]:
    aaa = aab = aac = abb = abc = acc = bbb = bbc = bcc = ccc = 0
    first, second, third = tallies[0], tallies[1], tallies[2]
    for row in range(len(first)):
        a, b, c = np.int64(first[row]), np.int64(second[row]), np.int64(third[row])
        aa, bb, cc = a * (a - 1), b * (b - 1), c * (c - 1)
        aaa, aab, aac = aaa + aa * (a - 2), aab + aa * b, aac + aa * c  # type: ignore[assignment]
        abb, bbb, bbc = abb + bb * a, bbb + bb * (b - 2), bbc + bb * c  # type: ignore[assignment]
        acc, bcc, ccc = acc + cc * a, bcc + cc * b, ccc + cc * (c - 2)  # type: ignore[assignment]
        abc += a * b * c  # type: ignore[assignment]
    return aaa, aab, aac, abb, abc, acc, bbb, bbc, bcc, ccc


def add_triples(one: Triples, other: Triples) -> Triples:
    return {key: total for key in {**one, **other} if (total := one.get(key, 0) + other.get(key, 0))}


def complete(triples: Triples, n_rows: float, n_values: int) -> Triples:
    """The triples if they cover every row however the rows were partitioned, and else none."""
    return triples if n_values <= MAX_TRIPLE_VALUES and isclose(triples.get((), 0), n_rows) else {}


def triple_totals(triples: Triples, sign: Callable[[Value], int]) -> tuple[float, float]:
    """Over rows and ordered triples of different LFs that vote: the sum of their signs' products, and their number."""
    terms = [len(set(permutations(key))) * prod(map(sign, key)) * total for key, total in triples.items() if key]
    return fsum(terms), fsum(map(abs, terms))
