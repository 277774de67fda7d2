"""Several labels a row, as one question for each label: each row stands for as many rows of votes for 0 and 1.

An LF that gives lists votes 0 on every label that it leaves out. One that names a single label is silent on the others.
Both are linear in the keys that were counted, so the counts of every label follow from one pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from fs_distributed._core.arrays import Array
from fs_distributed._core.counts import VoteCounts
from fs_distributed._core.errors import NotEnoughDataError, VoteError, listed
from fs_distributed._core.groups import GroupCounts, cell_of, empty_table
from fs_distributed._core.label_space import ABSTAIN, LabelSpace
from fs_distributed._core.options import UNSET
from fs_distributed._core.segments import Segment
from fs_distributed._core.strays import plain_spelling
from fs_distributed._core.symbols import listed_names
from fs_distributed._core.truth.ranks import ALL, N_KINDS, addends, ranks_of
from fs_distributed._core.truth.sample import TruthSample, merge_samples
from fs_distributed._core.values import Key, Value, is_missing, option_value, value_order
from fs_distributed._core.votes.label_lists import ANSWERED, LISTED


@dataclass(frozen=True)
class Labelset:
    labels: tuple[Any, ...]
    listing: tuple[str, ...]
    """The LFs that give lists."""
    on_unknown: str = "raise"
    abstain: Value | None = None

    @staticmethod
    def of(counts: VoteCounts, classes: Sequence[Any] | None, on_unknown: str) -> Labelset:
        is_label = np.array([value not in (ANSWERED, LISTED) for _, value in counts.keys], bool)
        voted = [key[1] for key, wanted in zip(counts.keys, is_label, strict=True) if wanted]
        given: list[Any] = voted if classes is None else [option_value("classes", name) for name in classes]
        names = sorted(
            {plain_spelling(name): name for name in sorted(set(given), key=value_order)}.values(), key=value_order
        )
        if not names:
            raise NotEnoughDataError(
                f"No LF names a label on any of the {counts.n_rows:,} rows. Check lfs= and abstain=."
            )
        # In a long table a list may come as several rows, and then shows as more labels than answers.
        surplus: dict[str, float] = {}
        for (lf, value), n in zip(counts.keys, counts.pairs.diagonal().tolist(), strict=True):
            surplus[lf] = surplus.get(lf, 0) + (-n if value == ANSWERED else np.inf if value == LISTED else n)
        labels = tuple(sorted(map(str, names)) if any(isinstance(name, str) for name in names) else names)
        return Labelset(
            labels,
            tuple(lf for lf, n in surplus.items() if n > 1e-6),
            on_unknown,
            None if counts.abstain is UNSET else counts.abstain,
        )

    @cached_property
    def _space(self) -> LabelSpace:
        return LabelSpace(self.labels, None, "", self.on_unknown)

    def index(self, holder: str, value: Value) -> int:
        if (index := self._space.class_of(value)) is None:
            raise VoteError(
                f"{holder!r} holds {value!r}, which is not among the labels {listed(self.labels)}. Correct it, or fit "
                "with all labels in classes=."
            )
        return index

    def members(self, holder: str, values: Sequence[Value]) -> Array:
        """(values, labels) of 1 and 0, for lists of true labels. One that means unknown has -1 throughout."""
        members = np.zeros((len(values), len(self.labels) + 1), np.int64)
        for line, value in zip(members, values, strict=True):
            if value == -1 or is_missing(value):
                line[:] = ABSTAIN
            else:
                line[[self.index(holder, name) for name in listed_names(value)]] = 1
        return members[:, :-1]

    def as_binary(self, keys: Sequence[Key], lfs: Sequence[str]) -> list[sparse.csr_array]:
        """By label: what each of the keys adds to the LFs' votes for 0 and for 1, as (keys, 2 x LFs)."""
        place, listing, cells = {lf: index for index, lf in enumerate(lfs)}, set(self.listing), []
        for key, (lf, value) in enumerate(keys):
            if value == ANSWERED and lf in listing:
                cells += [(label, key, 2 * place[lf], 1) for label in range(len(self.labels))]
            elif value not in (ANSWERED, LISTED) and (label := self.index(lf, value)) != ABSTAIN:
                cells += [(label, key, 2 * place[lf] + 1, 1), *[(label, key, 2 * place[lf], -1)] * (lf in listing)]
        label_of, key_of, vote, sign = np.array(cells, np.int64).reshape(-1, 4).T
        stacked = sparse.csr_array(
            (sign, (label_of * len(keys) + key_of, vote)), (len(self.labels) * len(keys), 2 * len(lfs))
        )
        return [stacked[label * len(keys) : (label + 1) * len(keys)] for label in range(len(self.labels))]

    def binary_counts(self, counts: VoteCounts, by_label: bool = True) -> VoteCounts:
        """The counts of all labels' questions together, and `by_label` those of each as a group."""
        maps, full = self.as_binary(counts.keys, counts.lfs), counts.pairs + sparse.triu(counts.pairs, 1).T
        (cast,) = np.nonzero(counts.pairs.diagonal() @ sum(maps) > 1e-9)
        maps, keys = [one[:, cast] for one in maps], tuple((counts.lfs[i // 2], i % 2) for i in cast.tolist())
        pairs = [sparse.triu(one.T @ full @ one, format="csr") for one in maps]
        (total := sum(pairs[1:], pairs[0]).sorted_indices()).eliminate_zeros()
        segments = [Segment(s.lfs, s.n_rows * len(maps), s.key_counts @ sum(maps), {}) for s in counts.segments]
        truth = counts.truth and self._binary_truth(counts.truth, counts.lfs)
        binary = VoteCounts(
            counts.lfs, keys, total, tuple(segments), None, False, counts.long, counts.columns, truth=truth
        )
        if not by_label:
            return binary
        table = empty_table(len(maps), len(keys), total.dtype)
        for line, own in zip(table, map(sparse.coo_array, pairs), strict=True):
            line[cell_of(own.row.astype(np.int64), own.col, len(keys))] = own.data
        names, n_rows = tuple(map(str, self.labels)), np.full(len(maps), counts.n_rows)
        return replace(binary, groups=GroupCounts("label", names, keys, n_rows, table))

    def _binary_truth(self, sample: TruthSample, lfs: Sequence[str]) -> TruthSample:
        keys, members = tuple((lf, vote) for lf in lfs for vote in (0, 1)), self.members(sample.name, sample.values)
        (known,) = np.nonzero(members[sample.truth, 0] != ABSTAIN)
        parts, (hashes, tallies) = [], addends(keys)
        for label, one in enumerate(self.as_binary(sample.keys, lfs)):
            (votes := (sample.votes[known] @ one).astype(np.uint8)).eliminate_zeros()
            ranks = ranks_of(votes @ hashes, votes @ tallies, members[sample.truth[known], label])
            weights, limits = (sample.counts * sample.inflation)[known], np.full(2 * N_KINDS, ALL)
            parts.append(TruthSample(sample.name, keys, (0, 1), votes.sorted_indices(), ranks, weights, limits))
        return merge_samples(parts)
