"""Related tasks. Their classes' combinations are the classes of one model, and a vote is the set of those it allows."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from fs_distributed._core.arrays import Floats
from fs_distributed._core.errors import LimitError, OptionError, listed
from fs_distributed._core.votes.columns import select_columns

MAX_COMBINATIONS = 256
JOIN = "/"


class Task(NamedTuple):
    name: str
    lfs: tuple[str, ...]
    classes: tuple[Any, ...]


def task_lfs(option: Any, lfs: Sequence[str]) -> dict[str, list[str]]:
    if not isinstance(option, Mapping) or len(option) < 2:
        raise OptionError(f"tasks= maps two or more tasks to their LFs, like {{'topic': 'lf_t*', …}}; not {option!r}.")
    chosen = {str(name): select_columns(lfs, own, "tasks") for name, own in option.items()}
    if idle := [lf for lf in lfs if not any(lf in own for own in chosen.values())]:
        raise OptionError(f"tasks= gives {listed(idle)} no task. Name one, or leave it out with lfs=.")
    return chosen


def combinations(tasks: Sequence[Task]) -> tuple[str, ...]:
    if (size := prod(len(task.classes) for task in tasks)) > MAX_COMBINATIONS:
        raise LimitError(f"Tasks take {MAX_COMBINATIONS} combinations of classes, and these have {size:,}. Split them.")
    return tuple(JOIN.join(map(str, names)) for names in product(*(task.classes for task in tasks)))


def margins(tasks: Sequence[Task]) -> list[Floats]:
    """By task, (its classes, the combinations): 1 where the combination has that class."""
    sizes = [len(task.classes) for task in tasks]
    return [np.eye(size)[:, own.ravel()] for size, own in zip(sizes, np.indices(sizes), strict=True)]
