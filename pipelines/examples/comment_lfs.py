"""Labeling functions for comment spam, over a column `text`.

fs-distributed label comments.csv labeled --functions pipelines/examples/comment_lfs.py
"""

import re
from typing import Any

import fs_distributed as fsd

HAM, SPAM = 0, 1


@fsd.preprocessor
def words(row: Any) -> list[str]:
    return re.findall(r"[a-z']+", (row.text or "").lower())


@fsd.resource
def praise_words() -> frozenset[str]:
    """Loaded once in each worker, as a large model would be."""
    return frozenset({"love", "awesome", "amazing", "best", "beautiful", "great", "cool", "wow"})


def mentions(name: str, pattern: str, vote: int) -> Any:
    def matches(frame: Any) -> Any:
        return frame["text"].str.contains(pattern, case=False, na=False).map({True: vote})

    return fsd.labeling_function(matches, name=name, vectorized=True)


link = mentions("link", r"https?:|www\.|\.com\b", SPAM)
subscribe = mentions("subscribe", r"subscri|\bsubs?\b", SPAM)
check_out = mentions("check_out", r"check .{0,12}out", SPAM)
money = mentions("money", r"money|\bfree\b|\bearn|gift ?card", SPAM)
song = mentions("song", r"\bsong", HAM)
views = mentions("views", r"\bviews\b|billion", HAM)


@fsd.labeling_function(pre=[words])
def self_promotion(row: Any) -> int | None:
    return SPAM if "my" in row.words and {"channel", "video", "videos", "page", "music"} & set(row.words) else None


@fsd.labeling_function(pre=[words])
def pleading(row: Any) -> int | None:
    return SPAM if {"please", "plz", "pls"} & set(row.words) else None


@fsd.labeling_function(pre=[words])
def short(row: Any) -> int | None:
    return HAM if len(row.words) < 5 else None


@fsd.labeling_function(pre=[words])
def praise(row: Any) -> int | None:
    return HAM if praise_words() & set(row.words) else None
