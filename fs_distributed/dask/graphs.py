"""Map and tree-reduce on a given Dask scheduler, or the current one."""

import operator
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

from dask.base import compute
from dask.delayed import Delayed
from dask.task_spec import DataNode, Task, TaskRef

_FAN_IN = 8


def shared(value: Any) -> Delayed:
    """One node of the graph, sent to each worker once. A literal would be copied into every task."""
    name = f"fs-shared-{uuid.uuid4().hex}"
    return Delayed(name, {name: DataNode(name, value)})


def tree_reduce[Result](
    graph: Mapping[Any, Any],
    parts: Sequence[Any],
    step: Callable[[Any], Result],
    merge: Callable[[list[Result]], Result],
    scheduler: Callable[..., Any] | None = None,
) -> Result:
    """Merges step(part) over the keys `parts` of `graph`, a few at a time, so that no task holds them all."""
    token, sent = uuid.uuid4().hex, shared(step)
    tasks = {**graph, **sent.dask}

    def add(name: str, work: Callable[..., Any], first: Any, groups: Sequence[Sequence[Any]]) -> list[Any]:
        keys = [(f"fs-{name}-{token}", index) for index in range(len(groups))]
        for key, group in zip(keys, groups, strict=True):
            tasks[key] = Task(key, work, first, *map(TaskRef, group))
        return keys

    level = add("map", operator.call, TaskRef(sent.key), [[part] for part in parts])
    depth = 0
    while len(level) > 1:
        depth += 1
        level = add(f"merge{depth}", _merge, merge, [level[i : i + _FAN_IN] for i in range(0, len(level), _FAN_IN)])
    (result,) = compute(Delayed(level[0], tasks), optimize_graph=False, scheduler=scheduler)
    return cast(Result, result)


def _merge[Result](merge: Callable[[list[Result]], Result], *results: Result) -> Result:
    return merge(list(results))


def literals(values: Sequence[Any]) -> dict[Any, Any]:
    """A graph with a key for each value. They are tasks, so that a lost worker's share is simply run again."""
    name = f"fs-source-{uuid.uuid4().hex}"
    return {f"{name}-{i}": Task(f"{name}-{i}", _identity, DataNode(None, value)) for i, value in enumerate(values)}


def _identity(value: Any) -> Any:
    return value
