"""Packs votes in the JVM, eight to a long, because each column that crosses into Python costs more than its scan.

Expressions refer to columns by generated names, so no name or value of the user's is ever parsed as SQL.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import types

from fs_distributed.core.dense import DenseVotes
from fs_distributed.core.encode_kernels import Array
from fs_distributed.core.values import Abstain

_NULL, _ODD, _LOWEST, _HIGHEST = -128, -127, -126, 127
"""A byte holds a whole number from -126 to 127, or says null, or says that the value is something else."""
_NUMBERS = (types.IntegralType, types.FloatType, types.DoubleType, types.BooleanType)


def fits(value: object) -> bool:
    return isinstance(value, int) and _LOWEST <= value <= _HIGHEST


class OddVotes(Exception):
    """Some value did not fit its byte."""

    def __init__(self, lf: int, row: int) -> None:
        super().__init__(lf, row)
        self.lf, self.row = lf, row


@dataclass(frozen=True)
class Packing:
    lfs: Sequence[str]
    names: Sequence[str]
    """The generated name of each LF's column."""
    kinds: Sequence[types.DataType]
    packed: Sequence[int]
    """The LFs that are packed. The others cross as they are."""
    abstain: Abstain

    @classmethod
    def plan(
        cls,
        lfs: Sequence[str],
        names: Sequence[str],
        kinds: Sequence[types.DataType],
        abstain: Abstain,
        pack: bool,
    ) -> Packing:
        packed = [lf for lf, kind in enumerate(kinds) if pack and isinstance(kind, _NUMBERS)]
        return cls(lfs, names, kinds, packed, abstain)

    @property
    def _unpacked(self) -> Collection[int]:
        return sorted({*range(len(self.lfs))} - {*self.packed})

    def expressions(self) -> list[str]:
        fields = [f"shiftleft({self._byte(lf)} & 255L, {8 * (i % 8)})" for i, lf in enumerate(self.packed)]
        words = [" | ".join(fields[first : first + 8]) for first in range(0, len(fields), 8)]
        return words + [self.names[lf] for lf in self._unpacked]

    def first_odd_value(self) -> str:
        """For an error message: the row's first value that does not fit its byte."""
        wide = [lf for lf in self.packed if not isinstance(self.kinds[lf], types.BooleanType | types.ByteType)]
        cases = [f"IF({self._byte(lf)} = {_ODD}Y, string({self.names[lf]}), NULL)" for lf in wide]
        return f"coalesce({', '.join([*cases, 'string(NULL)'])})"

    def _byte(self, lf: int) -> str:
        name, kind = self.names[lf], self.kinds[lf]
        if isinstance(kind, types.BooleanType):
            return f"coalesce(tinyint({name}), {_NULL}Y)"
        silent, whole = f"{name} IS NULL", f"{name} >= {_LOWEST}"
        if not isinstance(kind, types.ByteType):
            whole += f" AND {name} <= {_HIGHEST}"
        if isinstance(kind, types.FractionalType):
            silent, whole = f"{silent} OR isnan({name})", f"{whole} AND {name} = rint({name})"
        if isinstance(self.abstain, int) and not fits(self.abstain):
            silent += f" OR {name} = {self.abstain:d}"
        return f"CASE WHEN {whole} THEN tinyint({name}) WHEN {silent} THEN {_NULL}Y ELSE {_ODD}Y END"

    def votes(self, crossed: Sequence[pa.Array | pa.ChunkedArray]) -> DenseVotes:
        """The votes in the results of `expressions`. Raises OddVotes."""
        n_words = -(-len(self.packed) // 8)
        if not n_words:
            return DenseVotes(self.lfs, crossed)
        words = np.column_stack([word.to_numpy() for word in crossed[:n_words]])
        rows: Array = words.astype("<i8", copy=False).view(np.int8)[:, : len(self.packed)]
        if (odd := rows == _ODD).any():
            row, position = divmod(int(odd.argmax()), len(self.packed))
            raise OddVotes(self.packed[position], row)
        cells = [
            column.view(bool) if isinstance(self.kinds[lf], types.BooleanType) else column
            for lf, column in zip(self.packed, rows.T, strict=True)
        ]
        if len(self.packed) == len(self.lfs):
            return DenseVotes(self.lfs, cells, rows, packed=True)
        cells = [pa.array(cell, mask=cell.view(np.int8) == _NULL) for cell in cells]
        return DenseVotes([self.lfs[lf] for lf in (*self.packed, *self._unpacked)], [*cells, *crossed[n_words:]])
