"""Gathers the labeled rows of block after block, in memory that does not grow with them."""

from collections.abc import Sequence

import numpy as np

from fs_distributed._core.truth.ranks import ALL, N_KINDS, addends, distinct_within, ranks_of, tightened, within
from fs_distributed._core.truth.sample import TruthSample, merge_samples
from fs_distributed._core.values import Abstain, Value
from fs_distributed._core.votes.blocks import Block
from fs_distributed._core.votes.truth import TrueLabels, marks_unknown

_HELD_VOTES = 1 << 22
_FEW = 16
"""If fewer than one row in so many has a label, those are taken out of the block before they are ranked."""


class Sampler:
    def __init__(self, name: str, abstain: Abstain) -> None:
        self._unknown = abstain if marks_unknown(abstain) else None
        self._pieces = [TruthSample.empty(name)]
        self._start(())

    def _start(self, values: Sequence[Value]) -> None:
        self._values, self._limits = values, np.full((len(values) + 1) * N_KINDS, ALL)
        self._ranks = np.zeros(0, np.int64)
        """Those that are kept so far. They set the limits, so that few rows need to be copied."""
        self._seen = np.zeros(len(values) + 1, bool)
        self._limits[:N_KINDS] = 0

    def add(self, block: Block, truth: TrueLabels) -> None:
        if truth.values != self._values:
            self._start(truth.values)
        codes = truth.codes
        if self._unknown in truth.values:
            codes = codes * (codes != truth.values.index(self._unknown) + 1)
        if not (n_known := np.count_nonzero(codes)):
            return
        if n_known * _FEW < block.n_rows:
            block, codes = block.take(rows := np.flatnonzero(codes)), codes[rows]
        ranks = ranks_of(*block.sums(*addends(block.keys)), codes)
        rows, counts = distinct_within(ranks, self._limits)
        self._seen[codes[rows]] = True
        both = np.sort(np.concatenate([self._ranks, ranks[rows]]))  # np.unique would hash, several times slower.
        self._ranks = both[np.diff(both, prepend=-1) != 0]
        self._limits = tightened(self._limits, self._ranks, max(int(self._seen.sum()), 1))
        self._ranks, kept = self._ranks[within(self._ranks, self._limits)], within(ranks[rows], self._limits)
        found = block.take(rows[kept]).one_hot().astype(np.uint8), ranks[rows[kept]], counts[kept], self._limits
        piece = TruthSample(truth.name, tuple(block.keys), ("", *truth.values), *found)  # Code 0 is no label.
        self._pieces.append(piece)
        if sum(piece.votes.nnz + len(piece.ranks) + len(piece.limits) for piece in self._pieces[1:]) > _HELD_VOTES:
            self._pieces = [self.result()]

    def result(self) -> TruthSample:
        return merge_samples(self._pieces)
