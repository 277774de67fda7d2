"""VoteCounts, and the merge step."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import numpy as np
from scipy import sparse

from fs_distributed._core import counts_file
from fs_distributed._core.arrays import Array
from fs_distributed._core.counts_file import (
    GROUPS,
    LAGGED,
    TRUTH,
    CountsSchema,
    GroupsSchema,
    LaggedSchema,
    ProvenanceSchema,
    SegmentSchema,
    TruthSchema,
)
from fs_distributed._core.errors import OptionError
from fs_distributed._core.files import PathLike, locate, parsing
from fs_distributed._core.groups import GroupCounts, merge_groups
from fs_distributed._core.inference import infer_label_space
from fs_distributed._core.label_space import LabelSpace
from fs_distributed._core.limits import check_size
from fs_distributed._core.options import UNSET
from fs_distributed._core.provenance import Provenance, merge_provenance
from fs_distributed._core.segments import Segment, merge_segments
from fs_distributed._core.statistics import SufficientStatistics
from fs_distributed._core.symbols import Hierarchy
from fs_distributed._core.truth.sample import TruthSample, merge_samples
from fs_distributed._core.values import MAX_VALUES, Abstain, Key, key_order, name_order, raise_rejected, too_many_values
from fs_distributed._core.votes.soft import SoftLF
from fs_distributed._core.votes.triples import complete
from fs_distributed._core.votes.truth import marks_unknown

if TYPE_CHECKING:
    import pandas as pd

_CSR = ("data", "indices", "indptr")
BEFORE, AFTER = "0:", "1:"
"""In `lagged`, these prefix an LF's name for its vote on a row and on the next row."""


class Lagged(NamedTuple):
    """The counts of each row beside the next one in its sequence."""

    counts: VoteCounts
    sequence: Any
    order_by: Any


def _no_pairs() -> sparse.csr_array:
    return sparse.csr_array((0, 0), dtype=np.int64)


@dataclass(frozen=True, eq=False, repr=False)
class VoteCounts:
    """On how many rows each two votes appear together.

    Counts are immutable and add with `+`, in any order. `VoteCounts()` is the zero.

    Attributes
    ----------
    lfs : tuple of str
        The names of the LFs.
    provenance : Provenance
        What made them.

    Examples
    --------
    >>> votes = make_votes(1000, [0.9, 0.8, 0.7])
    >>> fsd.count(votes[:400], abstain=-1) + fsd.count(votes[400:], abstain=-1)
    VoteCounts(1,000 rows, 3 LFs, abstain=-1)
    """

    lfs: tuple[str, ...] = ()
    keys: tuple[Key, ...] = ()
    """The (LF, value) pairs that occur, sorted."""
    pairs: sparse.csr_array = field(default_factory=_no_pairs)
    """(keys, keys), upper triangle, with each key's own count on the diagonal."""
    segments: tuple[Segment, ...] = ()
    abstain: Abstain = UNSET
    """The value left out of `keys`. While unset, every value is kept and `solve` infers which abstains."""
    boolean: bool = True
    """Whether every vote was True or False, which `keys` hold as 1 and 0."""
    long: bool = False
    columns: tuple[str, ...] = ()
    """The LFs in the order of their columns, if that was always the same."""
    lagged: Lagged | None = None
    rejected: Mapping[str, str] = field(default_factory=dict)
    """Why a column is not votes. Workers report this, and the driver raises it."""
    truth: TruthSample | None = None
    soft: tuple[SoftLF, ...] = ()
    groups: GroupCounts | None = None
    multilabel: bool = False
    """If so, an LF may have several keys on a row, and only a `Labelset` can read them."""
    provenance: Provenance = field(default_factory=Provenance)

    def __post_init__(self) -> None:
        for array in (self.pairs.data, *(segment.key_counts for segment in self.segments)):
            array.flags.writeable = False

    @property
    def n_rows(self) -> Any:
        """The rows counted: an int, or a float once the counts have been decayed."""
        return sum(segment.n_rows for segment in self.segments)

    @property
    def agreement(self) -> pd.DataFrame:
        """The paper's N matrix, E[λi λj], over the rows on which both LFs existed."""
        import pandas as pd

        return pd.DataFrame(self.statistics(self.label_space()).agreement(), list(self.lfs), list(self.lfs))

    def label_space(self, classes: Sequence[Any] | None = None, hierarchy: Hierarchy = ()) -> LabelSpace:
        n_cells = sum(segment.n_rows * len(segment.lfs) for segment in self.segments)
        forms = hierarchy, [lf.classes for lf in self.soft]
        return infer_label_space(
            self.keys, self.pairs, self.n_rows, self.abstain, classes, self.boolean, n_cells, *forms
        )

    def statistics(self, space: LabelSpace, by_symbol: bool = False) -> SufficientStatistics:
        return SufficientStatistics.of(self.lfs, self.keys, self.pairs, self._canonical_segments(), space, by_symbol)

    def _canonical_segments(self) -> list[Segment]:
        """Triples are dropped unless they cover every row, so that partitioning leaves no trace."""
        n_values = len({value for _, value in self.keys})
        return [s._replace(triples=complete(s.triples, s.n_rows, n_values)) for s in self.segments]

    def __add__(self, other: VoteCounts) -> VoteCounts:
        return merge([self, other]) if isinstance(other, VoteCounts) else NotImplemented

    def __radd__(self, other: int) -> VoteCounts:
        return self if other == 0 else NotImplemented  # Lets sum() start.

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, VoteCounts):
            return NotImplemented

        def outline(counts: VoteCounts) -> tuple[Any, ...]:
            segments = [(s.lfs, s.n_rows, s.key_counts.tolist(), s.triples) for s in counts._canonical_segments()]
            parts = counts.lagged, counts.truth, counts.soft, counts.groups, counts.multilabel
            return counts.lfs, counts.keys, counts.abstain, counts.boolean, parts, segments

        same_code = not self.provenance.changed(other.provenance.lf_versions)
        return same_code and outline(self) == outline(other) and not (self.pairs != other.pairs).nnz

    def __repr__(self) -> str:
        truth = f", truth={self.truth.name!r}" if self.truth else ""
        return f"VoteCounts({self.n_rows:,} rows, {len(self.lfs):,} LFs, abstain={self.abstain!r}{truth})"

    def scaled(self, weight: float) -> VoteCounts:
        """As if each row had been seen `weight` times. Adding `scaled(-1)` takes these rows out again."""
        segments = tuple(segment.scaled(weight) for segment in self.segments)
        lagged = self.lagged and self.lagged._replace(counts=self.lagged.counts.scaled(weight))
        truth, groups = self.truth and self.truth.scaled(weight), self.groups and self.groups.scaled(weight)
        return replace(self, pairs=self.pairs * weight, segments=segments, lagged=lagged, truth=truth, groups=groups)

    def select(self, lfs: Iterable[str]) -> VoteCounts:
        """The counts of these LFs alone, on the same rows."""
        kept = set(lfs)
        if kept.issuperset(self.lfs):
            return self
        both_rows = [prefix + lf for lf in kept for prefix in (BEFORE, AFTER)]
        counts = self._with_keys([lf in kept for lf, _ in self.keys])
        segments = [segment.select(kept) for segment in counts.segments]
        return replace(
            counts,
            lfs=tuple(lf for lf in self.lfs if lf in kept),
            columns=tuple(lf for lf in self.columns if lf in kept),
            segments=merge_segments(segments),
            lagged=self.lagged and self.lagged._replace(counts=self.lagged.counts.select(both_rows)),
            truth=self.truth and self.truth.with_keys(lambda key: key[0] in kept),
            soft=tuple(lf for lf in self.soft if self.long or lf.name in kept),
            provenance=self.provenance.without(set(self.lfs) - kept),
        )

    def without(self, lfs: Collection[str]) -> VoteCounts:
        return replace(self.select(set(self.lfs) - set(lfs)), provenance=self.provenance.without(lfs))

    def without_faded(self, least: float, present: Iterable[str]) -> VoteCounts:
        """Without the values, LFs and true labels that weigh less than `least` rows. The LFs `present` stay."""
        counts, truth = self._with_keys(self.pairs.diagonal() >= least), self.truth
        segments = tuple(segment for segment in counts.segments if segment.n_rows >= least)
        voting = {lf for lf, _ in counts.keys} if self.long else {lf for segment in segments for lf in segment.lfs}
        if truth and (truth.counts < least).any():
            truth = merge_samples([replace(truth, counts=truth.counts * (truth.counts >= least))])
        groups = counts.groups and counts.groups.without_faded(least)
        return replace(counts, segments=segments, truth=truth, groups=groups).select({*voting, *present})

    def abstaining(self, abstain: Abstain) -> VoteCounts:
        """The counts that `count(..., abstain=abstain)` would have given."""
        if abstain is UNSET or abstain == self.abstain:
            return self
        if self.abstain is not UNSET:
            raise OptionError(
                f"Votes counted with abstain={self.abstain!r} cannot be used with abstain={abstain!r}. "
                "Count them again with one setting."
            )
        lagged = self.lagged and self.lagged._replace(counts=self.lagged.counts.abstaining(abstain))
        counts = self._with_keys([value != abstain for _, value in self.keys])
        segments = tuple(segment.without(abstain) for segment in counts.segments)
        truth = self.truth.without(abstain) if self.truth and marks_unknown(abstain) else self.truth
        truth = truth and truth.with_keys(lambda key: key[1] != abstain)
        return replace(counts, segments=segments, abstain=abstain, lagged=lagged, truth=truth)

    def _with_keys(self, keep: Sequence[bool] | Array) -> VoteCounts:
        (kept,) = np.nonzero(np.asarray(keep))
        if len(kept) == len(self.keys):
            return self
        return replace(
            self,
            keys=(keys := tuple(self.keys[i] for i in kept)),
            groups=self.groups and self.groups.with_keys(set(keys).__contains__),
            pairs=self.pairs[kept][:, kept] if len(kept) else _no_pairs(),
            segments=tuple(s._replace(key_counts=s.key_counts[kept]) for s in self.segments),
        )

    def checked(self) -> VoteCounts:
        """Raises what the workers found wrong with the votes."""
        raise_rejected({**_id_like(self, most=100, or_repeats=2), **self.rejected})
        return self

    def save(self, path: PathLike) -> None:
        """Write a counts file, atomically, to a path or an fsspec URL."""
        locate(path).write(self.to_bytes())

    @staticmethod
    def load(path: PathLike) -> VoteCounts:
        """Read a counts file of this release or an earlier one."""
        return VoteCounts.from_bytes(locate(path).read(), str(path))

    def to_bytes(self) -> bytes:
        arrays: dict[str, Any] = {}
        return counts_file.dump(_to_schema(self, arrays, ""), arrays)

    @staticmethod
    def from_bytes(content: bytes, source: str) -> VoteCounts:
        with parsing(source, "counts"):
            return _from_schema(*counts_file.parse(content, source), "")


def _to_schema(counts: VoteCounts, arrays: dict[str, Any], prefix: str) -> CountsSchema:
    arrays |= {prefix + name: getattr(counts.pairs, name) for name in _CSR}
    arrays[prefix + "segments"] = np.array([segment.key_counts for segment in counts.segments])
    return CountsSchema(
        lfs=counts.lfs,
        keys=counts.keys,
        boolean=counts.boolean,
        long=counts.long,
        columns=counts.columns,
        abstain=msgspec.UNSET if counts.abstain is UNSET else counts.abstain,
        segments=[
            SegmentSchema(s.lfs, s.n_rows, sorted(s.triples.items(), key=repr)) for s in counts._canonical_segments()
        ],
        lagged=(lagged := counts.lagged) and LaggedSchema(_to_schema(lagged.counts, arrays, LAGGED), *lagged[1:]),
        truth=_truth_to_schema(counts.truth, arrays) if counts.truth else None,
        soft=counts.soft,
        multilabel=counts.multilabel,
        provenance=ProvenanceSchema(**vars(counts.provenance)),
        groups=_groups_to_schema(counts.groups, arrays) if counts.groups else None,
    )


def _from_schema(file: CountsSchema, arrays: dict[str, Any], prefix: str) -> VoteCounts:
    pairs = sparse.csr_array(tuple(arrays[prefix + name] for name in _CSR), (len(file.keys),) * 2)
    pairs.check_format()
    by_segment = zip(file.segments, arrays[prefix + "segments"], strict=True)
    segments = tuple(Segment(s.lfs, s.n_rows, n.reshape(len(file.keys)), dict(s.triples)) for s, n in by_segment)
    _check_possible(pairs, segments)
    abstain, lag = UNSET if file.abstain is msgspec.UNSET else file.abstain, file.lagged
    lagged = Lagged(_from_schema(lag.counts, arrays, LAGGED), lag.sequence, lag.order_by) if lag else None
    counts = VoteCounts(file.lfs, file.keys, pairs, segments, abstain, file.boolean, file.long, file.columns, lagged)
    truth = _truth_from_schema(file.truth, arrays) if file.truth else None
    groups = _groups_from_schema(file.groups, arrays) if file.groups else None
    soft, provenance = tuple(SoftLF(*lf) for lf in file.soft), Provenance(**msgspec.structs.asdict(file.provenance))
    return replace(counts, truth=truth, soft=soft, groups=groups, multilabel=file.multilabel, provenance=provenance)


def _groups_to_schema(groups: GroupCounts, arrays: dict[str, Any]) -> GroupsSchema:
    arrays |= {GROUPS + "n_rows": groups.n_rows, GROUPS + "pairs": groups.pairs}
    return GroupsSchema(groups.column, groups.names, groups.keys)


def _groups_from_schema(file: GroupsSchema, arrays: dict[str, Any]) -> GroupCounts:
    return GroupCounts(
        file.column, file.names, file.keys, arrays[GROUPS + "n_rows"], arrays[GROUPS + "pairs"]
    ).checked()


def _truth_to_schema(truth: TruthSample, arrays: dict[str, Any]) -> TruthSchema:
    arrays |= {TRUTH + name: getattr(truth, name) for name in ("ranks", "counts", "limits")}
    arrays |= {TRUTH + name: getattr(truth.votes, name) for name in ("indices", "indptr")}
    return TruthSchema(truth.name, truth.keys, truth.values)


def _truth_from_schema(file: TruthSchema, arrays: dict[str, Any]) -> TruthSample:
    indices, indptr, *rest = (arrays[TRUTH + name] for name in ("indices", "indptr", "ranks", "counts", "limits"))
    votes = sparse.csr_array((np.ones(len(indices), np.uint8), indices, indptr), (len(rest[0]), len(file.keys)))
    votes.check_format()
    return TruthSample(file.name, file.keys, file.values, votes, *rest).checked()


def _check_possible(pairs: sparse.csr_array, segments: Sequence[Segment]) -> None:
    """No count is negative or infinite, and none exceeds the rows. Decayed counts are off by rounding."""
    n_rows = sum(segment.n_rows for segment in segments)
    slack, totals = 1e-6 * abs(n_rows), sum((segment.key_counts for segment in segments), np.zeros(pairs.shape[0]))
    bounded = [(pairs.data, n_rows), *((np.append(s.key_counts, s.n_rows), s.n_rows) for s in segments)]
    if not (
        np.isfinite(n_rows)
        and all(((counts >= -slack) & (counts <= rows + slack)).all() for counts, rows in bounded)
        and np.allclose(totals, pairs.diagonal(), atol=slack)
    ):
        raise ValueError("counts that no table could give")


def merge(parts: Iterable[VoteCounts]) -> VoteCounts:
    """The sum of the parts, aligned by LF name and value."""
    parts = [part for part in parts if part.lfs or part.segments]
    parts = [part for part in parts if part.segments] or parts
    if len(parts) <= 1:
        return parts[0] if parts else VoteCounts()
    if len({part.multilabel for part in parts}) > 1:
        raise OptionError("These counts differ in multilabel=. Count them again with one setting.")
    abstain = next((part.abstain for part in parts if part.abstain is not UNSET), UNSET)
    parts = [part.abstaining(abstain) for part in parts]
    keys = _union([part.keys for part in parts], key_order)
    parts = [_aligned(part, keys) for part in parts]
    segments = [segment for part in parts for segment in part.segments]
    lfs = _union([part.lfs for part in parts], name_order)
    if long := all(part.long for part in parts):
        segments = [segment._replace(lfs=lfs) for segment in segments]
    merged = merge_segments(segments)
    counts = VoteCounts(
        lfs=_union([segment.lfs for segment in merged], name_order) if segments else lfs,
        keys=keys,
        pairs=sum((part.pairs for part in parts[1:]), parts[0].pairs),
        segments=merged,
        abstain=abstain,
        boolean=all(part.boolean for part in parts),
        long=long,
        multilabel=parts[0].multilabel,
        columns=parts[0].columns if all(part.columns == parts[0].columns for part in parts) else (),
        lagged=_merge_lagged(parts),
        truth=merge_samples(samples) if (samples := [part.truth for part in parts if part.truth]) else None,
        soft=tuple(sorted({lf.name: lf for part in parts for lf in part.soft}.values())),
        groups=merge_groups(groups) if (groups := [part.groups for part in parts if part.groups]) else None,
        provenance=merge_provenance([part.provenance for part in parts], lfs),
        rejected={lf: why for part in reversed(parts) for lf, why in part.rejected.items()},
    )
    check_size(len(keys), counts.pairs.nnz)
    # An id column is dropped as soon as it shows, before its values swell every later merge.
    if ids := _id_like(counts, most=MAX_VALUES):
        counts = replace(counts, rejected={**ids, **counts.rejected})
    return counts._with_keys((counts.pairs.diagonal() != 0) & np.array([lf not in ids for lf, _ in keys], bool))


def _id_like(counts: VoteCounts, most: int, or_repeats: float = np.inf) -> dict[str, str]:
    """LFs with more than `most` values that, on average, are seen fewer than `or_repeats` times."""
    if len(counts.keys) <= most:
        return {}
    n_values = collections.Counter(lf for lf, _ in counts.keys)
    found = {}
    for lf in (lf for lf, n in n_values.items() if n > most):
        own = [index for index, key in enumerate(counts.keys) if key[0] == lf]
        if counts.pairs.diagonal()[own].mean() < or_repeats:
            found[lf] = too_many_values(counts.keys[own[0]][1])
    return found


def _union(groups: Sequence[tuple[Any, ...]], order: Any) -> tuple[Any, ...]:
    if groups and all(group == groups[0] for group in groups):
        return groups[0]
    return tuple(sorted({member for group in groups for member in group}, key=order))


def _aligned(counts: VoteCounts, keys: tuple[Key, ...]) -> VoteCounts:
    """The same counts over a superset of their keys. Order is kept, so the triangle stays upper."""
    if len(keys) == len(counts.keys):
        return counts
    slot_of = {key: slot for slot, key in enumerate(keys)}
    slots = np.array([slot_of[key] for key in counts.keys], np.int32)

    def spread(values: Array) -> Array:
        wide = np.zeros(len(keys), values.dtype)
        wide[slots] = values
        return wide

    offsets = np.concatenate([[0], np.cumsum(spread(np.diff(counts.pairs.indptr)))]).astype(np.int32)
    pairs = sparse.csr_array((counts.pairs.data, slots[counts.pairs.indices], offsets), (len(keys),) * 2)
    segments = tuple(s._replace(key_counts=spread(s.key_counts)) for s in counts.segments)
    return replace(counts, keys=keys, pairs=pairs, segments=segments)


def _merge_lagged(parts: Sequence[VoteCounts]) -> Lagged | None:
    orders = {part.lagged and part.lagged[1:] for part in parts}
    if len(orders) > 1:
        raise OptionError("These counts differ in sequence= or order_by=. Count them again with one setting.")
    lagged = [part.lagged for part in parts if part.lagged]
    return lagged[0]._replace(counts=merge(one.counts for one in lagged)) if lagged else None
