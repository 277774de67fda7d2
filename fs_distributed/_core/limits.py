"""The limits of size, checked as soon as the votes show them."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse

from fs_distributed._core.errors import LimitError
from fs_distributed._core.options import UNSET
from fs_distributed._core.values import Abstain, Key
from fs_distributed._core.votes.blocks import Votes

MAX_LFS, MAX_KEYS, MAX_PAIRS, MAX_SCORES = 10_000, 200_000, 150_000_000, 10_000_000
MAX_WORK = 1_000_000_000
"""Of the default method: distinct pairs of votes times classes."""
_SAMPLED_KEYS, _SAMPLING_ERROR, _FIRST_VOTES = 64, 1.1, 1 << 22


def check_lfs(n_lfs: int) -> None:
    if n_lfs > MAX_LFS:
        raise LimitError(
            f"A model takes at most {MAX_LFS:,} LFs, and these votes have {n_lfs:,}. Choose some with lfs=."
        )


def check_size(n_keys: int, n_pairs: float) -> None:
    if n_keys > MAX_KEYS or n_pairs > MAX_PAIRS:
        raise LimitError(
            f"The votes hold {n_keys:,} (LF, value) pairs, which meet in {n_pairs:,.0f} ways or more; the limits "
            f"are {MAX_KEYS:,} and {MAX_PAIRS:,}. Pass abstain= if you have not, or choose fewer LFs with lfs=."
        )


def check_scores(n_keys: int, n_classes: int) -> None:
    if n_keys * n_classes > MAX_SCORES:
        raise LimitError(
            f"A model takes at most {MAX_SCORES:,} scores, one per LF, vote and class, and these votes need "
            f"{n_keys * n_classes:,} or more. Drop or merge LFs or classes."
        )


def check_work(n_pairs: float, n_classes: int, max_work: float) -> None:
    if n_pairs * n_classes > max_work:
        raise LimitError(
            f"Method 'auto' takes at most {max_work:,} pairs of votes times classes, and these votes need "
            f"{n_pairs * n_classes:,.0f} or more. Drop or merge LFs or classes."
        )


def refuse_early(votes: Votes, abstain: Abstain, keys: Sequence[Key], max_work: float) -> None:
    """Counts the partners of a sample of `keys`, which costs little beside counting every pair and then refusing."""
    n_classes = max(Counter(lf for lf, _ in keys).values()) - (abstain is UNSET)
    check_scores(len(keys), n_classes)
    if len(keys) ** 2 / 2 <= min(MAX_PAIRS, max_work / max(n_classes, 1)):
        return
    slots = {key: slot for slot, key in enumerate(keys)}
    sample = np.random.default_rng(0).choice(len(keys), _SAMPLED_KEYS)
    met = np.zeros((len(sample), len(keys) + 1), bool)
    # The first rows are often enough.
    edges = sorted({0, min(_FIRST_VOTES // len(votes.lfs), votes.n_rows), votes.n_rows})
    for block in (block for span in pairwise(edges) for block in votes.blocks(abstain, *span)):
        own, one_hot = np.array([slots.get(key, -1) for key in block.keys], np.int64), block.one_hot()
        line, partner = (sparse.csr_array(sample[:, None] == own) @ one_hot.T @ one_hot).nonzero()
        met[line, own[partner]] = True
        n_pairs = met[:, :-1].mean() * len(keys) ** 2 / 2 / _SAMPLING_ERROR
        check_size(len(keys), n_pairs)
        check_work(n_pairs, n_classes, max_work)
