"""Spreads one in-memory table over the cores. A partition never does: its engine owns the cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

from numba import config

from fs_distributed._core.votes.blocks import Votes

_CELLS_PER_THREAD = 1 << 22


def over_rows[Result](votes: Votes, work: Callable[[int, int], Result], threaded: bool) -> list[Result]:
    """work(start, stop) for ranges that cover the rows. NUMBA_NUM_THREADS caps the threads."""
    worthwhile = min(votes.n_rows * len(votes.lfs) // _CELLS_PER_THREAD, votes.n_rows >> 14)
    n_threads = min(config.NUMBA_NUM_THREADS, worthwhile) if threaded else 1
    if n_threads <= 1:
        return [work(0, votes.n_rows)]
    edges = [votes.n_rows * i // n_threads for i in range(n_threads + 1)]
    with ThreadPoolExecutor(n_threads) as pool:
        return list(pool.map(lambda span: work(*span), pairwise(edges)))
