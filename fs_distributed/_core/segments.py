"""The rows over which the same LFs existed. Counts have one segment, unless LFs were added or retired."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.votes.triples import Triples, add_triples


class Segment(NamedTuple):
    lfs: tuple[str, ...]
    n_rows: float
    key_counts: Array
    triples: Triples

    def scaled(self, weight: float) -> Segment:
        weight = np.asarray(weight).item()  # Files take Python's own numbers.
        triples = {values: total * weight for values, total in self.triples.items()}
        return Segment(self.lfs, self.n_rows * weight, self.key_counts * weight, triples)

    def select(self, kept: set[str]) -> Segment:
        """Triples are totals over all LFs, so one cannot be taken out of them."""
        lfs = tuple(lf for lf in self.lfs if lf in kept)
        return self if lfs == self.lfs else self._replace(lfs=lfs, triples={})

    def without(self, value: object) -> Segment:
        return self._replace(triples={values: total for values, total in self.triples.items() if value not in values})


def merge_segments(segments: Iterable[Segment]) -> tuple[Segment, ...]:
    merged: dict[tuple[str, ...], Segment] = {}
    for new in segments:
        if old := merged.get(new.lfs):
            totals = old.n_rows + new.n_rows, old.key_counts + new.key_counts, add_triples(old.triples, new.triples)
            new = Segment(new.lfs, *totals)
        merged[new.lfs] = new
    return tuple(merged[lfs] for lfs in sorted(merged) if merged[lfs].n_rows)
