"""Packs votes in the JVM, seven to a long, because each column that crosses into Python costs more than its scan.

Expressions refer to columns by generated names, so no name or value of the user's is ever parsed as SQL.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from pyspark.sql import types

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.encode import OFFSET, for_kernel
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.values import Abstain
from fs_distributed._core.votes.dense import DenseVotes

NUMBERS = (types.IntegralType, types.FloatType, types.DoubleType, types.BooleanType)
_PER_WORD, _BITS, _NULL = 7, 9, 256
"""A field is a byte, or the ninth bit alone for null. A value that fits no byte makes its whole word null."""


def fits(value: object) -> bool:
    return isinstance(value, int) and abs(value) < OFFSET


def as_byte(name: str, kind: types.DataType, fill: object = None) -> tuple[str, str]:
    """SQL for a column as a tinyint, null where it is not one; and for whether it abstains by being null or NaN."""
    if isinstance(kind, types.FractionalType):
        return f"IF({name} = rint({name}), try_cast({name} AS tinyint), NULL)", f"{name} IS NULL OR isnan({name})"
    number = f"tinyint({name})" if isinstance(kind, types.BooleanType) else name
    number, silent = (f"coalesce({number}, {fill}Y)", "FALSE") if fits(fill) else (number, f"{name} IS NULL")
    return number if _always_fits(kind) else f"try_cast({number} AS tinyint)", silent


def _always_fits(kind: types.DataType) -> bool:
    return isinstance(kind, types.BooleanType | types.ByteType)


def balanced(terms: Sequence[str], operator: str) -> str:
    """As a shallow tree, because Spark's parser and planner recurse."""
    if len(terms) == 1:
        return f"({terms[0]})"
    half = len(terms) // 2
    return f"({balanced(terms[:half], operator)} {operator} {balanced(terms[half:], operator)})"


class UnpackableVote(Exception):
    """Some value did not fit its byte."""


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
        cls, lfs: Sequence[str], names: Sequence[str], kinds: Sequence[types.DataType], abstain: Abstain, pack: bool
    ) -> Packing:
        packed = [lf for lf, kind in enumerate(kinds) if pack and isinstance(kind, NUMBERS)]
        return cls(lfs, names, kinds, packed, abstain)

    @property
    def _unpacked(self) -> Collection[int]:
        return sorted({*range(len(self.lfs))} - {*self.packed})

    def expressions(self, exact: bool = False) -> list[str]:
        """With `exact`, longs that are not packed cross as text: pandas would round them to floats beside a null."""
        fields = [f"shiftleft({self._field(lf)}, {_BITS * (i % _PER_WORD)})" for i, lf in enumerate(self.packed)]
        words = [" | ".join(fields[first : first + _PER_WORD]) for first in range(0, len(fields), _PER_WORD)]
        as_text = {lf for lf in self._unpacked if exact and isinstance(self.kinds[lf], types.LongType)}
        return words + [f"string({self.names[lf]})" if lf in as_text else self.names[lf] for lf in self._unpacked]

    def first_unpackable(self) -> str:
        """For an error message: "LF's index:value" of the row's first value that fits no byte."""
        wide = [lf for lf in self.packed if not _always_fits(self.kinds[lf])]
        cases = [f"IF({self._field(lf)} IS NULL, concat('{lf}:', string({self.names[lf]})), NULL)" for lf in wide]
        return f"coalesce({', '.join([*cases, 'string(NULL)'])})"

    def _field(self, lf: int) -> str:
        name, kind = self.names[lf], self.kinds[lf]
        byte, silent = as_byte(name, kind)
        if _always_fits(kind):
            return f"coalesce({byte} & 255L, {_NULL}L)"
        if isinstance(self.abstain, int) and not fits(self.abstain):
            silent += f" OR {name} = {self.abstain:d}"
        return f"IF({silent}, {_NULL}L, {byte} & 255L)"

    def votes(self, crossed: Sequence[pa.Array | pa.ChunkedArray]) -> DenseVotes:
        """The votes in the results of `expressions`. Raises UnpackableVote."""
        n_words = -(-len(self.packed) // _PER_WORD)
        if any(word.null_count for word in crossed[:n_words]):
            raise UnpackableVote
        cells = []
        for position, word in enumerate(crossed[:n_words]):
            values, validity = _unpack(for_kernel(word.to_numpy()))
            for field, lf in enumerate(self.packed[position * _PER_WORD :][:_PER_WORD]):
                buffers = [pa.py_buffer(np.packbits(validity[field], bitorder="little")), pa.py_buffer(values[field])]
                column = pa.Array.from_buffers(pa.int8(), len(word), buffers)
                cells.append(column.cast(pa.bool_()) if isinstance(self.kinds[lf], types.BooleanType) else column)
        return DenseVotes([self.lfs[lf] for lf in (*self.packed, *self._unpacked)], [*cells, *crossed[n_words:]])


@kernel
def _unpack(words: Array) -> tuple[Array, Array]:
    values, validity = np.empty((_PER_WORD, len(words)), np.int8), np.empty((_PER_WORD, len(words)), np.bool_)
    for field in range(_PER_WORD):
        value, valid, shift = values[field], validity[field], _BITS * field
        for row in range(len(words)):
            value[row], valid[row] = np.int8(words[row] >> shift), (words[row] >> shift) & _NULL == 0
    return values, validity
