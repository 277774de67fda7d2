"""The counts as an estimator sees them, and the sums that every reader of them starts from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fs_distributed._core.arrays import TINY, Floats, Ints, normalised, share
from fs_distributed._core.kernels.sums import sum_both_ends, sum_by_lf_pair, sum_rows
from fs_distributed._core.label_space import ABSTAIN, LabelSpace
from fs_distributed._core.segments import Segment
from fs_distributed._core.values import Key
from fs_distributed._core.votes.triples import triple_totals


class Overlaps(NamedTuple):
    """The pairs of LFs that vote on a common row, `first` < `second`."""

    first: NDArray[np.int32]
    second: NDArray[np.int32]
    both: Floats
    """The rows on which both vote."""
    agree: Floats
    starts: Ints
    """By LF, and one more: where the overlaps begin in which it is `first`."""


@dataclass(frozen=True, eq=False)
class SufficientStatistics:
    """What an estimator is given: the counts, with abstentions gone and values turned into class indexes.

    A *key* is an LF together with a class that it names. Keys are sorted by LF, then class, and an LF that never
    votes has none. A *segment* is a set of rows over which the same LFs existed. Counts are fractional under decay.

    Attributes
    ----------
    lfs, classes : tuple
        The names that the indexes stand for.
    key_lf, key_class : ndarray of shape (keys,)
        Each key's LF and class.
    pairs : scipy.sparse.csr_array of shape (keys, keys)
        The upper triangle of the rows on which two keys appear, with each key's own count on the diagonal.
    segment_rows : ndarray of shape (segments,)
        The number of rows.
    segment_lfs : ndarray of shape (segments, LFs)
        Whether the LF existed.
    segment_triples : ndarray of shape (segments, 2)
        With two classes voted as -1 and 1, the sum of the products of three different LFs' votes, and the number of
        those products. Both are 0 where triples were not counted.
    """

    lfs: tuple[str, ...]
    classes: tuple[Any, ...]
    key_lf: Ints
    key_class: Ints
    pairs: sparse.csr_array
    segment_rows: Floats
    segment_lfs: NDArray[np.bool_]
    segment_triples: Floats

    @staticmethod
    def of(
        lfs: tuple[str, ...],
        keys: Sequence[Key],
        pairs: Any,
        segments: Sequence[Segment],
        space: LabelSpace,
        by_symbol: bool = False,
    ) -> SufficientStatistics:
        # Unless it is `by_symbol`, a set counts as a share of a vote for each of its classes.
        classes = tuple(range(len(space.members))) if by_symbol else space.classes
        lf_index, k = {lf: index for index, lf in enumerate(lfs)}, len(classes)
        key_lf, key_class = np.array([lf_index[lf] for lf, _ in keys], np.int64), space.key_classes(keys)
        (cast,) = np.nonzero(key_class != ABSTAIN)
        named, weights = key_class[cast], np.ones(len(cast))
        if is_shared := key_class.max(initial=0) >= k:
            cast, named = np.nonzero(members := space.observe(keys)[0])
            weights = 1 / members.sum(axis=1)[cast]
        cells, merged = np.unique(key_lf[cast] * k + named, return_inverse=True)
        if is_shared or not np.array_equal(merged, np.arange(len(keys))):
            # Two values of one LF never share a row, so regrouping an LF's keys keeps the triangle upper.
            regroup = sparse.csr_array((weights, (cast, merged)), (len(keys), len(cells)))
            singles = sparse.diags_array(pairs.diagonal() @ regroup, shape=(len(cells),) * 2)
            pairs = (regroup.T @ sparse.triu(pairs, 1) @ regroup + singles).tocsr().sorted_indices()
        pairs = sparse.csr_array((pairs.data.astype(np.float64), pairs.indices, pairs.indptr), pairs.shape)
        rows = np.array([segment.n_rows for segment in segments], np.float64)
        existed = np.array([[lf in present for lf in lfs] for present in (set(s.lfs) for s in segments)], bool)
        triples = np.array(
            [triple_totals(s.triples if k == 2 and not space.symbols else {}, space.sign) for s in segments]
        )
        return SufficientStatistics(lfs, classes, cells // k, cells % k, pairs, rows, existed, triples)

    @property
    def n_lfs(self) -> int:
        return len(self.lfs)

    @property
    def n_classes(self) -> int:
        return len(self.classes)

    @cached_property
    def key_counts(self) -> Floats:
        """By key: the rows on which it appears."""
        return np.asarray(self.pairs.diagonal())

    @cached_property
    def lf_rows(self) -> Floats:
        """By LF: the rows on which it existed."""
        return np.asarray(self.segment_rows @ self.segment_lfs)

    @cached_property
    def lf_votes(self) -> Floats:
        """By LF: the rows on which it votes."""
        return np.bincount(self.key_lf, self.key_counts, self.n_lfs).astype(np.float64)

    @cached_property
    def voting(self) -> NDArray[np.bool_]:
        return self.lf_votes > 0

    @cached_property
    def coverage(self) -> Floats:
        """By LF: the share of its rows on which it votes."""
        return share(self.lf_votes, self.lf_rows)

    @cached_property
    def rate(self) -> Floats:
        """By key: the share of its LF's rows on which it appears."""
        return share(self.key_counts, self.lf_rows[self.key_lf])

    @cached_property
    def one_hot(self) -> Floats:
        """(keys, classes): 1 at the class that the key names."""
        return np.equal.outer(self.key_class, np.arange(self.n_classes)).astype(np.float64)

    @cached_property
    def vote_shares(self) -> Floats:
        """(LFs, classes): the share of the LF's votes that name each class."""
        return share(self.by_class(self.key_counts), self.lf_votes[:, None])

    @cached_property
    def sidedness(self) -> Floats:
        """By LF: 0 if it names one class, 1 if its votes vary at least a third as much as all votes do."""
        overall, impurity = normalised(self.key_counts @ self.one_hot), 1 - (self.vote_shares**2).sum(axis=1)
        return np.asarray(np.clip(3 * impurity * self.voting / max(1 - float(overall @ overall), TINY), 0, 1))

    @cached_property
    def silent_class(self) -> int | None:
        """If every vote names one of two classes, the other: it shows only as silence."""
        named = set(self.key_class.tolist())
        return 1 - named.pop() if self.n_classes == 2 and len(named) == 1 else None

    @cached_property
    def key_of(self) -> Ints:
        """(LFs, classes): the key's index, or -1."""
        return key_table(self.key_lf, self.key_class, self.n_lfs, self.n_classes)

    def by_class(self, by_key: Floats) -> Floats:
        return np.append(by_key, 0.0)[self.key_of]

    def by_lf(self, by_key_and_class: Floats) -> Floats:
        return sum_rows(by_key_and_class, self.key_lf, self.n_lfs)

    def mean_by_lf(self, by_key: Floats) -> Floats:
        return np.asarray((self.by_class(by_key) * self.vote_shares).sum(axis=1))

    def at_own_class(self, by_key_and_class: Floats) -> Floats:
        return by_key_and_class[np.arange(len(self.key_lf)), self.key_class]

    @cached_property
    def overlaps(self) -> Overlaps:
        """The pairs of LFs that vote on a common row, as the arrays `first`, `second`, `both` and `agree`."""
        pairs, starts = self.pairs, np.searchsorted(self.key_lf, np.arange(self.n_lfs + 1))
        return Overlaps(*sum_by_lf_pair(pairs.indptr, pairs.indices, pairs.data, self.key_lf, self.key_class, starts))

    def sum_overlaps(self, by_overlap: Floats, by_partner: Floats | None = None) -> Floats:
        """By LF: the sum over the overlaps that it is part of, each times `by_partner` of the other LF."""
        return sum_both_ends(*self.overlaps[:2], by_overlap, np.ones(self.n_lfs) if by_partner is None else by_partner)

    def square(self, by_overlap: Floats) -> Floats:
        """A figure for each overlap as a symmetric (LFs, LFs) table, with 0 on the diagonal."""
        table = np.zeros((self.n_lfs, self.n_lfs))
        table[self.overlaps.first, self.overlaps.second] = by_overlap
        return table + table.T

    def pair_rows(self) -> Floats:
        # Free of memory for one segment.
        if len(self.segment_rows) == 1:
            return np.broadcast_to(self.segment_rows[0], (self.n_lfs, self.n_lfs))
        return np.asarray((self.segment_lfs.T * self.segment_rows) @ self.segment_lfs)

    @cached_property
    def shared_rows(self) -> Floats:
        """By overlap: the rows on which both LFs existed."""
        if len(self.segment_rows) == 1:
            return np.full(len(self.overlaps.first), self.segment_rows[0])
        return self.pair_rows()[self.overlaps.first, self.overlaps.second]

    def sum_coexisting(self, by_lf: Floats) -> Floats:
        # For each LF, the sum of the other LFs' lines, each times the rows on which both existed.
        by_segment = self.segment_rows[:, None] * (self.segment_lfs @ by_lf)
        return np.asarray(self.segment_lfs.T @ by_segment - self.lf_rows[:, None] * by_lf)

    def agreement(self) -> Floats:
        """The paper's N matrix, E[λi λj]. With k classes a disagreement counts -1 / (k - 1)."""
        both, agree = self.overlaps.both, self.overlaps.agree
        products = self.square(agree - (both - agree) / max(self.n_classes - 1, 1)) + np.diag(self.lf_votes)
        return share(products, self.pair_rows())


def key_table(key_lf: Ints, key_class: Ints, n_lfs: int, n_classes: int) -> Ints:
    keys = np.full((n_lfs, n_classes), -1)
    keys[key_lf, key_class] = np.arange(len(key_lf))
    return keys
