"""The count step: one partition's votes to VoteCounts."""

from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from math import inf, isqrt

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.counts import AFTER, BEFORE, Lagged, VoteCounts, merge
from fs_distributed._core.groups import GroupCounter
from fs_distributed._core.kernels.count import compress, count_sparse
from fs_distributed._core.limits import MAX_PAIRS, check_size, refuse_early
from fs_distributed._core.segments import Segment
from fs_distributed._core.truth.sampler import Sampler
from fs_distributed._core.values import Abstain, Key, key_order
from fs_distributed._core.votes.blocks import Block, Votes
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.ordered import OrderedVotes
from fs_distributed._core.votes.threads import over_rows
from fs_distributed._core.votes.triples import Triples, add_triples

_SMALL_TABLE_KEYS, _TABLE_KEYS = 4096, isqrt(2 * MAX_PAIRS)
"""Pairs are summed in a square table if it is small, or if they would fill much of it and it is within the limit."""
_HELD_VOTES = 1 << 23
"""Otherwise so many votes are listed and counted together, since each merge goes through all the pairs so far."""
_TABLE_ROWS = 1 << 30
"""That table is int32, and is emptied before it can overflow."""


def count_votes(votes: Votes, abstain: Abstain, *, threaded: bool = False, max_work: float = inf) -> VoteCounts:
    def count_range(start: int, stop: int) -> VoteCounts:
        total = Accumulator(abstain, max_work)
        total.add(votes, start, stop)
        return total.result()

    return merge(over_rows(votes, count_range, threaded))


def count_stream(stream: Iterable[Votes], abstain: Abstain, max_work: float = inf) -> VoteCounts:
    """The counts of batch after batch of the same LFs."""
    total = Accumulator(abstain, max_work)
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
    votes, breaks, order = ordered.votes, ordered.starts[1:-1], (ordered.columns.sequence, ordered.columns.order_by)
    # Slices cost nothing, so count every neighbouring pair and take out those that straddle two sequences.
    lagged = count_lagged(votes.take(slice(None, -1)), votes.take(slice(1, None)), abstain, threaded)
    lagged = merge([lagged, count_lagged(votes.take(breaks - 1), votes.take(breaks), abstain).scaled(-1)])
    return replace(count_votes(votes, abstain, threaded=threaded), lagged=Lagged(lagged, *order))


class Accumulator:
    """Counts block after block of the same LFs into one table, in memory that does not grow with the rows."""

    def __init__(self, abstain: Abstain, max_work: float = inf) -> None:
        self._header, self._max_work, self._is_sized = VoteCounts(abstain=abstain), max_work, False
        self._done = VoteCounts()
        self._sampler: Sampler | None = None
        self._groups: GroupCounter | None = None
        self._held: list[tuple[list[Key], sparse.csr_array, Triples]] = []
        self._start([])

    def _start(self, keys: list[Key]) -> None:
        self._slots = {key: slot for slot, key in enumerate(keys)}
        self._pairs = np.zeros((len(keys), len(keys)), np.int32)
        self._singles = np.zeros(len(keys), np.int64)
        self._triples: Triples = {}
        self._n_rows = 0

    def add(self, votes: Votes, start: int = 0, stop: int | None = None) -> None:
        if votes.n_rows == 0 and self._header.lfs:
            return
        if votes.lfs != self._header.lfs:
            self._flush()
            self._start([])
        self._header = replace(self._header, lfs=votes.lfs, columns=votes.columns, long=votes.long)
        if votes.truth and not self._sampler:
            self._sampler = Sampler(votes.truth.name, self._header.abstain)
        if votes.groups:
            self._groups = self._groups or GroupCounter(votes.groups.column)
            slots = self._groups.slots(votes.groups)
        for block in votes.blocks(self._header.abstain, start, votes.n_rows if stop is None else stop):
            if block.rejected or block.boolean < self._header.boolean:
                rejected, boolean = {**block.rejected, **self._header.rejected}, self._header.boolean
                self._header = replace(self._header, rejected=rejected, boolean=boolean and block.boolean)
            if len(block.keys) > _SMALL_TABLE_KEYS and not self._is_sized:
                refuse_early(votes, self._header.abstain, block.keys, self._max_work)
                self._is_sized = True
            self._add(block)
            rows = slice(start, start := start + block.n_rows)
            if votes.truth and self._sampler:
                self._sampler.add(block, votes.truth.take(rows))
            if votes.groups and self._groups:
                self._groups.add(block, slots[rows])

    def _add(self, block: Block) -> None:
        n_keys = len(block.keys)
        if n_keys > _SMALL_TABLE_KEYS:
            enumerated = block.key_counts.sum() ** 2 / block.n_rows
            if n_keys > _TABLE_KEYS or (64 * enumerated < n_keys**2 and len(self._slots) < n_keys / 2):
                return self._hold(block)
        if self._n_rows > _TABLE_ROWS or not all(key in self._slots for key in block.keys):
            self._flush()
            keys = sorted({*self._slots, *block.keys}, key=key_order) if self._slots else block.keys
            self._start(keys if len(keys) <= min(_TABLE_KEYS, max(2 * n_keys, _SMALL_TABLE_KEYS)) else block.keys)
        slots = np.array([self._slots[key] for key in block.keys], np.int64)
        if block.keys:
            block.add_pairs(slots, self._pairs)
        self._singles[slots] += block.key_counts
        self._triples = add_triples(self._triples, block.triples())
        self._n_rows += block.n_rows
        return None

    def _hold(self, block: Block) -> None:
        self._held.append((block.keys, block.one_hot(), block.triples()))
        if sum(one_hot.nnz + one_hot.shape[0] for _, one_hot, _ in self._held) > _HELD_VOTES:
            self._count_held()

    def _count_held(self) -> None:
        if not self._held:
            return
        (groups, one_hots, triples), self._held = zip(*self._held, strict=True), []
        keys = sorted({key for group in groups for key in group}, key=key_order)
        slot_of = {key: slot for slot, key in enumerate(keys)}
        slots = (np.array([slot_of[key] for key in group], np.int32) for group in groups)
        listed = np.concatenate([own[one_hot.indices] for own, one_hot in zip(slots, one_hots, strict=True)])
        offsets = np.cumsum(np.concatenate([[0], *(np.diff(one_hot.indptr) for one_hot in one_hots)]))
        del one_hots
        per_row = np.diff(offsets)
        counts, others, ends = count_sparse(offsets, listed, len(keys), min(per_row @ (per_row + 1) // 2, MAX_PAIRS))
        check_size(len(keys), n_pairs := int(ends[-1]))
        pairs = sparse.csr_array((counts[:n_pairs], others[:n_pairs], ends.astype(np.int32)), (len(keys),) * 2)
        self._keep(keys, pairs, len(offsets) - 1, reduce(add_triples, triples))

    def _flush(self) -> None:
        self._count_held()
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
        counts = self._done if self._done.segments else self._header
        return replace(
            counts,
            truth=self._sampler.result() if self._sampler else None,
            groups=self._groups.result() if self._groups else None,
        )
