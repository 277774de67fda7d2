"""Kernels that turn columns into codes: one line of bytes per LF, in which 0 is no vote.

A small integer v has the code v + 128. Lines are padded with zeros to whole 64-row words.
"""

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.kernels.simd import LANES, lowest_bit, match, popcount, transpose_tile

OFFSET = 128
_TILE_BYTES = 1 << 15


def for_kernel(array: Array) -> Array:
    """Contiguous and read-only, so that each type compiles once."""
    view = np.ascontiguousarray(array).view(np.int8 if array.dtype.kind == "b" else array.dtype)
    view.flags.writeable = False
    return view


@kernel
def narrow(cells: Array, silent: int, codes: Array) -> bool:
    """Encodes small whole numbers; NaN and the code `silent` become 0. False if any cell is something else."""
    wrong = np.uint8(0)
    quiet = np.uint8(silent)
    for i in range(len(cells)):
        cell = cells[i]
        small = (cell > -OFFSET) & (cell < OFFSET)
        whole = np.int8(np.int32(cell)) if small else np.int8(-OFFSET)
        wrong = np.uint8(wrong | np.uint8((cell == cell) & ((not small) | (whole != cell))))
        code = np.uint8(np.uint8(whole) ^ np.uint8(OFFSET))
        codes[i] = np.uint8(0) if code == quiet else code
    return bool(wrong == 0)


@kernel
def narrow_rows(rows: Array, silent: int, codes: Array) -> bool:
    """`narrow` for a (rows, columns) array, transposed through a tile that stays in cache.

    `codes` needs a multiple of 16 lines; those past the last column are scratch.
    """
    n_rows, width = rows.shape
    cells, target, gap = rows.reshape(-1), codes.reshape(-1), codes.shape[1]
    height = max(_TILE_BYTES // width // LANES, 1) * LANES
    tile = np.zeros(height * width + 16, np.uint8)
    fits = True
    for start in range(0, n_rows, height):
        filled = min(height, n_rows - start)
        fits &= narrow(cells[start * width : (start + filled) * width], silent, tile)
        tile[filled * width :] = 0
        for column in range(0, width, 16):
            for row in range(0, filled, 16):
                transpose_tile(tile, row * width + column, width, target, column * gap + start + row, gap)
    return fits


@kernel
def silence_nulls(validity: Array, start: int, n_rows: int, codes: Array) -> None:
    """Applies an Arrow validity bitmap whose first row is bit `start`."""
    valid = np.empty(n_rows + 16, np.uint8)
    words = valid[: len(valid) // 8 * 8].view(np.uint64)
    packed = validity[start // 8 : (start + n_rows + 7) // 8]
    for i in range(len(packed)):  # Spreads eight bits over eight bytes.
        words[i] = (np.uint64(packed[i]) * np.uint64(0x0101010101010101)) & np.uint64(0x8040201008040201)
    shifted = valid[start % 8 :]
    for i in range(n_rows):
        codes[i] = codes[i] if shifted[i] else 0


@kernel
def look_up(table: Array, indexes: Array) -> Array:
    """table[indexes], without NumPy's widening of the indexes."""
    found = np.empty(len(indexes), table.dtype)
    for i in range(len(indexes)):
        found[i] = table[indexes[i]]
    return found


@kernel
def tally(codes: Array, n_codes: int) -> tuple[Array, Array, Array]:
    """The line, code and number of rows of each vote that occurs, sorted by line and code."""
    counts = np.zeros((len(codes), n_codes), np.int32)
    length = codes.shape[1]
    for lf in range(len(codes)):
        line, seen = codes[lf], counts[lf]
        left = length
        for start in range(0, length, LANES):
            left -= popcount(match(line, start, 0))
        # One vector pass per value is cheapest while each pass accounts for many votes.
        known = np.zeros(1 if left else 0, np.int64)
        first = 0
        while left > length // 16 and len(known) <= 4:
            while line[first] == 0 or seen[line[first]]:
                first += 1
            code, found = line[first], 0
            for start in range(first - first % LANES, length, LANES):
                found += popcount(match(line, start, code))
            seen[code] = found
            left -= found
            known = np.append(known, np.int64(code))
        if left:
            for start in range(0, length, LANES):
                rest = ~np.uint64(0)
                for code in known:
                    rest &= ~match(line, start, code)
                while rest:
                    seen[line[start + lowest_bit(rest)]] += 1
                    rest &= rest - np.uint64(1)
    lines, values = np.nonzero(counts)
    totals = np.empty(len(lines), np.int64)
    for key in range(len(lines)):
        totals[key] = counts[lines[key], values[key]]
    return lines.copy(), values.copy(), totals
