"""Finds the distinct strings of a column of votes, several times faster than a general hash table.

Votes are short and few, so a string's first 16 bytes and its length are its key, and no branch depends on the data.
"""

import numpy as np

from fs_distributed._core.arrays import Array
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.kernels.simd import load_word

_SLOT_BITS = 12
_MAX_DISTINCT = 1 << 10
_KEY_BYTES = 16


@kernel
def index_strings(offsets: Array, text: Array, indexes: Array) -> Array:
    """Writes each string's number, from 1, and returns a row on which each occurs; none if there are too many."""
    masks = np.zeros((_KEY_BYTES + 1, 2), np.uint64)
    for n_bytes in range(_KEY_BYTES + 1):
        masks[n_bytes].view(np.uint8)[:n_bytes] = 255
    table = np.zeros((1 << _SLOT_BITS, 4), np.uint64)
    rows, tail = np.empty(_MAX_DISTINCT, np.int64), np.zeros(2 * _KEY_BYTES, np.uint8)
    # The last strings are read from a padded copy, so that no load passes the end of the text.
    edge = max(len(text) - _KEY_BYTES, 0)
    tail[: len(text) - edge] = text[edge:]
    found = 0
    for row in range(len(indexes)):
        start, length = np.int64(offsets[row]), np.uint64(offsets[row + 1] - offsets[row])
        if start < edge:
            low, high = load_word(text, start), load_word(text, start + 8)
        else:
            low, high = load_word(tail, start - edge), load_word(tail, start - edge + 8)
        kept = np.minimum(length, np.uint64(_KEY_BYTES))
        low, high = low & masks[kept, 0], high & masks[kept, 1]
        mixed = (low + length) * np.uint64(0x9E3779B97F4A7C15) + high * np.uint64(0xC2B2AE3D27D4EB4F)
        slot = mixed >> np.uint64(64 - _SLOT_BITS)
        while True:
            number = table[slot, 3]
            if number == 0:
                if found == _MAX_DISTINCT:
                    return rows[:0]
                rows[found] = row
                found += 1
                number = np.uint64(found)
                table[slot, 0], table[slot, 1], table[slot, 2], table[slot, 3] = low, high, length, number
                break
            differs = (table[slot, 0] ^ low) | (table[slot, 1] ^ high) | (table[slot, 2] ^ length)
            if length > _KEY_BYTES:
                other = offsets[rows[np.int64(number) - 1]]
                for at in range(_KEY_BYTES, np.int64(length) if differs == 0 else 0):
                    differs |= np.uint64(text[start + at] ^ text[other + at])
            if differs == 0:
                break
            slot = (slot + np.uint64(1)) & np.uint64(len(table) - 1)
        indexes[row] = number
    return rows[:found]
