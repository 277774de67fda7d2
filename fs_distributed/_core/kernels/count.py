"""Kernels that count the rows on which two keys appear together. All fill an upper triangle."""

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.kernels.simd import LANES, lowest_bit, match, popcount

_PLANE_WORDS = 256
"""16k rows of bit plane: four planes at a time stay in the first-level cache."""
_SPARSE_ROWS = 1 << 14


@kernel
def _overlaps(a: Array, b: Array, c: Array, d: Array, other: Array) -> tuple[int, int, int, int]:
    with_a = with_b = with_c = with_d = 0
    for i in range(len(other)):
        word = other[i]
        with_a += popcount(a[i] & word)
        with_b += popcount(b[i] & word)
        with_c += popcount(c[i] & word)
        with_d += popcount(d[i] & word)
    return with_a, with_b, with_c, with_d


@kernel
def count_planes(codes: Array, key_line: Array, key_code: Array, pairs: Array) -> None:
    """Dense votes: a bit plane per key, then AND and popcount for each pair of planes."""
    n_keys, n_words = len(key_line), codes.shape[1] // LANES
    for first_word in range(0, n_words, _PLANE_WORDS):
        width = min(_PLANE_WORDS, n_words - first_word)
        planes = np.zeros((n_keys + 3, (width + 31) // 32 * 32), np.uint64)
        for key in range(n_keys):
            line, plane = codes[key_line[key]], planes[key]
            for word in range(width if key_code[key] >= 0 else 0):
                plane[word] = match(line, (first_word + word) * LANES, key_code[key])
        _add_overlaps(planes, key_code >= 0, pairs)


@kernel
def count_listed_planes(offsets: Array, keys: Array, slots: Array, pairs: Array) -> None:
    """The same for dense votes that are listed by row."""
    present = np.zeros(len(pairs), np.bool_)
    present[slots] = True
    for first in range(0, len(offsets) - 1, _PLANE_WORDS * LANES):
        n_rows = min(_PLANE_WORDS * LANES, len(offsets) - 1 - first)
        planes = np.zeros((len(pairs) + 3, (n_rows - 1) // LANES + 1), np.uint64)
        for row in range(n_rows):
            word, bit = np.uint64(row // LANES), np.uint64(1) << np.uint64(row % LANES)
            for at in range(offsets[first + row], offsets[first + row + 1]):
                planes[np.uint64(slots[np.uint32(keys[np.uint64(at)])]), word] |= bit
        _add_overlaps(planes, present, pairs)


@kernel
def _add_overlaps(planes: Array, present: Array, pairs: Array) -> None:
    """Bands of planes that fit the second-level cache are each read from memory once."""
    for band in range(0, len(present), 128):
        band_end = min(band + 128, len(present))
        for key in range(0, band_end, 4):
            a, b, c, d = planes[key], planes[key + 1], planes[key + 2], planes[key + 3]
            for other in range(max(band, key + 1), band_end):
                if present[other]:
                    found = _overlaps(a, b, c, d, planes[other])
                    for i in range(min(4, other - key)):
                        pairs[key + i, other] += found[i]


@kernel
def list_votes(codes: Array, slots: Array, start: int, stop: int) -> tuple[Array, Array]:
    """The keys in each of the rows start:stop, as the offsets and indices of a CSR matrix."""
    offsets = np.zeros(stop - start + 2, np.int64)
    for line in codes:
        for word in range(start, stop, LANES):
            voted = ~match(line, word, 0)
            while voted:
                offsets[word - start + lowest_bit(voted) + 2] += 1
                voted &= voted - np.uint64(1)
    offsets = np.cumsum(offsets)
    keys = np.empty(offsets[-1], np.int32)
    # Short runs of rows keep the scattered writes in cache.
    for run in range(start, stop, 16 * LANES):
        for lf in range(len(codes)):
            line, slot = codes[lf], slots[lf]
            for word in range(run, min(run + 16 * LANES, stop), LANES):
                voted = ~match(line, word, 0)
                while voted:
                    row = word + lowest_bit(voted)
                    keys[offsets[row - start + 1]] = slot[line[row]]
                    offsets[row - start + 1] += 1
                    voted &= voted - np.uint64(1)
    return offsets[:-1], keys


@kernel
def _partners(offsets: Array, keys: Array, n_keys: int) -> tuple[Array, Array]:
    """By key, the stretches of `keys` that follow it within a row: spans[starts[key] : starts[key + 1]]."""
    starts = np.zeros(n_keys + 2, np.int64)
    for key in keys:
        starts[key + 2] += 1
    starts = np.cumsum(starts)
    spans = np.empty((len(keys), 2), np.uint32)
    for row in range(len(offsets) - 1):
        for at in range(offsets[row], offsets[row + 1]):
            place = starts[keys[at] + 1]
            spans[place, 0], spans[place, 1] = at + 1, offsets[row + 1]
            starts[keys[at] + 1] += 1
    return starts, spans


@kernel
def count_listed(offsets: Array, keys: Array, pairs: Array) -> None:
    """Sparse votes: enumerates each row's pairs, key by key so that one line of `pairs` is hot at a time."""
    starts, spans = _partners(offsets, keys, len(pairs))
    others = keys.view(np.uint32)  # Unsigned indexes spare Numba's test for negative ones.
    for key in range(len(pairs)):
        line = pairs[key]
        for place in range(starts[key], starts[key + 1]):
            for at in range(spans[place, 0], spans[place, 1]):
                line[others[np.uint64(at)]] += 1


@kernel
def count_sparse(offsets: Array, keys: Array, n_keys: int, room: int) -> tuple[Array, Array, Array]:
    """The same for too many keys to have a square table, as the arrays of a CSR matrix with singles on its diagonal.

    Only `room` counts are kept. The offsets say how many there are.
    """
    starts, spans = _partners(offsets, keys, n_keys)
    partners, line, met = keys.view(np.uint32), np.zeros(n_keys, np.int32), np.empty(n_keys + 1, np.int32)
    counts, others, ends = np.empty(room, np.int64), np.empty(room, np.int32), np.zeros(n_keys + 1, np.int64)
    for key in range(n_keys):
        line[key], met[0], n_met = starts[key + 1] - starts[key], key, 1
        for place in range(starts[key], starts[key + 1]):
            for at in range(spans[place, 0], spans[place, 1]):
                other = partners[np.uint64(at)]
                met[n_met] = other
                n_met += line[other] == 0
                line[other] += 1
        first = ends[key]
        ends[key + 1] = first + n_met
        found = met[:n_met]
        if first + n_met <= room:
            found = np.sort(found) if 64 * n_met < n_keys - key else (np.nonzero(line[key:])[0] + key).astype(np.int32)
            others[first : first + n_met], counts[first : first + n_met] = found, line[found]
        line[found] = 0
    return counts, others, ends


@kernel
def count_rows(codes: Array, slots: Array, pairs: Array) -> None:
    for start in range(0, codes.shape[1], _SPARSE_ROWS):
        offsets, keys = list_votes(codes, slots, start, min(start + _SPARSE_ROWS, codes.shape[1]))
        count_listed(offsets, keys, pairs)


@kernel
def set_listed_bits(offsets: Array, keys: Array, slots: Array, word: Array, bit: Array, words: Array) -> None:
    """`set_bits`, for votes that are listed by row."""
    for row in range(len(offsets) - 1):
        for key in keys[offsets[row] : offsets[row + 1]]:
            words[word[row], slots[key]] |= bit[row]


@kernel
def set_bits(codes: Array, slots: Array, word: Array, bit: Array, words: Array) -> None:
    """Short runs of rows keep their words in the cache."""
    for start in range(0, len(word), 1024):
        for lf in range(len(codes)):
            line, slot = codes[lf], slots[lf]
            for row in range(np.uint64(start), np.uint64(min(start + 1024, len(word)))):
                words[word[row], slot[line[row]]] |= bit[row]


@kernel
def compress(pairs: Array, singles: Array) -> tuple[Array, Array, Array]:
    """The upper triangle, with `singles` on its diagonal, as the three arrays of a CSR matrix."""
    n_keys = len(singles)
    offsets = np.zeros(n_keys + 1, np.int32)
    for key in range(n_keys):
        pairs[key, key] = singles[key]
        found = 0
        for count in pairs[key, key:]:
            found += count != 0
        offsets[key + 1] = offsets[key] + found
    counts, others = np.empty(offsets[-1] + 1, np.int64), np.empty(offsets[-1] + 1, np.int32)
    at = np.uint64(0)
    for key in range(n_keys):
        line = pairs[key]
        for other in range(key, n_keys):
            counts[at], others[at] = line[other], other
            at += np.uint64(line[other] != 0)
    return counts[:-1], others[:-1], offsets


@kernel
def tally_rows(codes: Array, key_line: Array, key_code: Array, key_slot: Array, tallies: Array) -> None:
    """Adds 1 to tallies[slot, row] for each key on the row."""
    for start in range(0, tallies.shape[1], 4096):
        for key in range(len(key_line)):
            line, code = codes[key_line[key]][start : start + 4096], codes.dtype.type(key_code[key])
            tally = tallies[key_slot[key]][start : start + 4096]
            for row in range(len(tally)):
                tally[row] += np.uint16(line[row] == code)
