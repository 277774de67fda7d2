"""Publishes a folder on a store that cannot rename one.

The new parts are moved in beside the old, and only then are those removed. Meanwhile the folder holds a journal, which
lists both and is named so that readers of tables fail on it. Whoever finds a dead job's journal finishes or undoes it.
"""

import json
import posixpath
import re
from collections.abc import Callable

from fs_distributed._core.errors import StorageError
from fs_distributed._core.files import Location, for_each, parsing
from fs_distributed._core.scratch import OWNER, is_abandoned, new_owner

JOURNAL = re.compile(rf"0-INCOMPLETE-{OWNER}\.[a-z.]+")
_PATIENCE = 3600


def move_in(staged: Location, target: Location, check: Callable[[list[str]], None]) -> None:
    """The staged parts have names that no other job's have. `check` is given the names that would be replaced."""
    names, old = list(staged.files()), list(target.files())
    check(old)
    parts = [name for name in names if not name.startswith("_")]
    ending = posixpath.splitext(parts[0])[1]
    # It is neither Parquet nor gzip.
    journal = target / f"0-INCOMPLETE-{new_owner()}{ending}{'.gz' * (ending != '.parquet')}"
    plan = {"staged": staged.path, "new": parts, "records": sorted(set(names) - set(parts))}
    journal.fs.pipe_file(journal.path, json.dumps(plan | {"old": old}).encode())
    try:
        # Of two jobs that get here together, each sees the other's journal.
        if set(target.files()) != {*old, journal.name}:
            raise busy_error(target)
        for_each(lambda name: (staged / name).move(target / name), parts)
    finally:
        _conclude(journal)


def recover(target: Location) -> None:
    for name in filter(JOURNAL.fullmatch, target.files()):
        if not is_abandoned(name, _PATIENCE):
            raise busy_error(target)
        _conclude(target / name)


def busy_error(target: object) -> StorageError:
    return StorageError(
        f"{target} is being written by another job. If that job was killed, run it again: it repairs the folder at "
        "once on the same host, and after an hour on any."
    )


def _conclude(journal: Location) -> None:
    """Leaves the new output if all its parts have arrived, and else the old one. It may be run again at any point."""
    target, present = journal.parent, set(journal.parent.files())
    with parsing(str(journal), "journal"):
        plan = json.loads(journal.read())
        staged, new, records, old = target.at(plan["staged"]), set(plan["new"]), plan["records"], plan["old"]
    outdated = new
    if new <= present:
        for record in (name for name in records if (staged / name).exists()):
            (staged / record).move(target / record)
        outdated = set(old) - set(records)
    for_each(target.fs.rm_file, [(target / name).path for name in outdated & present])
    journal.remove()
