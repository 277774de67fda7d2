"""A NumPy array of votes, with columns named by position. No pickle is ever loaded."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy

from fs_distributed._core.options import InputOptions
from fs_distributed._jobs.tables.listing import InputFile
from fs_distributed._jobs.tables.readers.split import Description, Split

_SPLIT_BYTES = 1 << 25


def describe_npy(file: InputFile, options: InputOptions) -> Description:
    if file.compression:
        raise file.error("it is compressed. Unpack it.")
    with file.open() as stream:
        try:
            read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
            shape, by_column, dtype = read_header(stream)
        except ValueError as error:
            raise file.error(f"{error}.") from error
        start, size = stream.tell(), stream.size()
    if len(shape) != 2 or dtype.kind not in "biufU":
        raise file.error(f"it holds {dtype} in the shape {shape}. Save a 2-D array of numbers or text.")
    (n_rows, n_columns), row_bytes = shape, shape[1] * dtype.itemsize
    if size != start + n_rows * row_bytes:
        raise file.error(f"its size is not that of an array of the shape {shape}. Save it again.")
    height = max(_SPLIT_BYTES // max(row_bytes, 1), 1)
    splits: list[Split] = [
        NpySplit(file, start, (n_rows, n_columns), dtype, by_column, range(first, min(first + height, n_rows)))
        for first in range(0, n_rows, height)
    ]
    return Description(pa.schema(dict.fromkeys(map(str, range(n_columns)), _arrow_type(dtype))), splits)


def _arrow_type(dtype: np.dtype[np.generic]) -> pa.DataType:
    """Spark has no unsigned or half-width numbers."""
    if dtype.kind == "u":
        return pa.int16() if dtype.itemsize == 1 else pa.int64()
    return pa.float32() if dtype.char == "e" else pa.from_numpy_dtype(dtype.newbyteorder("="))


@dataclass(frozen=True)
class NpySplit(Split):
    start: int
    shape: tuple[int, int]
    dtype: np.dtype[np.generic]
    by_column: bool
    rows: range

    @property
    def estimated_rows(self) -> int:
        return len(self.rows)

    def read(self, wanted: Mapping[str, pa.Field], as_votes: bool) -> Iterator[pa.Table]:
        (n_rows, n_columns), first, height = self.shape, self.rows.start, len(self.rows)
        runs = [(first * n_columns, height * n_columns)]
        if self.by_column:
            runs = [(column * n_rows + first, height) for column in range(n_columns)]
        with self.file.open() as stream:
            width = self.dtype.itemsize
            content = b"".join(stream.read_at(n * width, self.start + at * width) for at, n in runs)
        cells = np.frombuffer(content, self.dtype).reshape((height, n_columns), order="F" if self.by_column else "C")
        columns = np.ascontiguousarray(cells.T, self.dtype.newbyteorder("="))
        yield pa.table(list(columns), list(map(str, range(n_columns))))
