"""The count step: one partition's votes to VoteCounts."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.counts import AFTER, BEFORE, Lagged, VoteCounts, check_size, merge
from fs_distributed._core.kernels.count import compress
from fs_distributed._core.segments import Segment
from fs_distributed._core.values import Abstain, Key, key_order
from fs_distributed._core.votes.blocks import Block, Votes
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.ordered import OrderedVotes
from fs_distributed._core.votes.threads import over_rows
from fs_distributed._core.votes.triples import Triples, add_triples

_DENSE_KEYS = 8192
"""Up to here pairs are summed in a square table, which then takes 256 MB."""
_TABLE_ROWS = 1 << 30
"""That table is int32, and is emptied before it can overflow."""


def count_votes(votes: Votes, abstain: Abstain, *, threaded: bool = False) -> VoteCounts:
    def count_range(start: int, stop: int) -> VoteCounts:
        total = Accumulator(abstain)
        total.add(votes, start, stop)
        return total.result()

    return merge(over_rows(votes, count_range, threaded))


def count_stream(stream: Iterable[Votes], abstain: Abstain) -> VoteCounts:
    """The counts of batch after batch of the same LFs."""
    total = Accumulator(abstain)
    for votes in stream:
        total.add(votes)
    return total.result()


def count_weighted(votes: DenseVotes, weights: Array, abstain: Abstain) -> VoteCounts:
    """As if each row stood `weights` times: one exact count for each binary digit of the weights."""
    digits = range(int(weights.max()).bit_length())
    return merge(count_votes(votes.take(np.flatnonzero(weights >> d & 1)), abstain).scaled(1 << d) for d in digits)


def count_lagged(before: DenseVotes, after: DenseVotes, abstain: Abstain, threaded: bool = False) -> VoteCounts:
    """The counts of each row of `before` beside the same row of `after`."""
    both = before.take(slice(None), BEFORE).beside(after.take(slice(None), AFTER))
    return count_votes(both, abstain, threaded=threaded)


def count_ordered(ordered: OrderedVotes, abstain: Abstain, threaded: bool = False) -> VoteCounts:
    votes, breaks = ordered.votes, ordered.starts[1:-1]
    # Slices cost nothing, so count every neighbouring pair and take out those that straddle two sequences.
    lagged = count_lagged(votes.take(slice(None, -1)), votes.take(slice(1, None)), abstain, threaded)
    lagged = merge([lagged, count_lagged(votes.take(breaks - 1), votes.take(breaks), abstain).scaled(-1)])
    return replace(count_votes(votes, abstain, threaded=threaded), lagged=Lagged(lagged, *ordered.columns[2:]))


class Accumulator:
    """Counts block after block of the same LFs into one table, in memory that does not grow with the rows."""

    def __init__(self, abstain: Abstain) -> None:
        self._header = VoteCounts(abstain=abstain)
        self._done = VoteCounts()
        self._start([])

    def _start(self, keys: list[Key]) -> None:
        self._slots = {key: slot for slot, key in enumerate(keys)}
        self._pairs = np.zeros((len(keys), len(keys)), np.int32)
        self._singles = np.zeros(len(keys), np.int64)
        self._triples: Triples = {}
        self._n_rows = 0

    def add(self, votes: Votes, start: int = 0, stop: int | None = None) -> None:
        self._header = replace(self._header, lfs=votes.lfs, columns=votes.columns, long=votes.long)
        for block in votes.blocks(self._header.abstain, start, votes.n_rows if stop is None else stop):
            if block.rejected or block.boolean < self._header.boolean:
                rejected, boolean = {**block.rejected, **self._header.rejected}, self._header.boolean
                self._header = replace(self._header, rejected=rejected, boolean=boolean and block.boolean)
            self._add(block)

    def _add(self, block: Block) -> None:
        if len(block.keys) > _DENSE_KEYS:
            one_hot = block.one_hot()
            per_row = np.diff(one_hot.indptr).astype(np.float64)
            check_size(len(block.keys), min(per_row @ per_row, len(block.keys) ** 2) / 2)
            self._keep(block.keys, sparse.triu(one_hot.T @ one_hot, format="csr"), block.n_rows, block.triples())
            return
        if self._n_rows > _TABLE_ROWS or not all(key in self._slots for key in block.keys):
            self._flush()
            keys = sorted({*self._slots, *block.keys}, key=key_order) if self._slots else block.keys
            self._start(keys if len(keys) <= _DENSE_KEYS else block.keys)
        slots = np.array([self._slots[key] for key in block.keys], np.int64)
        if block.keys:
            block.add_pairs(slots, self._pairs)
        self._singles[slots] += block.key_counts
        self._triples = add_triples(self._triples, block.triples())
        self._n_rows += block.n_rows

    def _flush(self) -> None:
        if self._n_rows:
            pairs = sparse.csr_array(compress(self._pairs, self._singles), self._pairs.shape)
            self._keep(list(self._slots), pairs, self._n_rows, self._triples)
            self._n_rows = 0

    def _keep(self, keys: list[Key], pairs: sparse.csr_array, n_rows: int, triples: Triples) -> None:
        segment = Segment(self._header.lfs, n_rows, pairs.diagonal(), triples)
        self._done += replace(self._header, keys=tuple(keys), pairs=pairs, segments=(segment,))

    def result(self) -> VoteCounts:
        self._flush()
        self._start([])
        return self._done if self._done.segments else self._header
