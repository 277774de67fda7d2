"""Which columns vote, and how a name given by the user or a model finds its column."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

from fs_distributed._core.errors import ColumnError, listed
from fs_distributed._core.options import PREFIX

type Selection = str | Sequence[Any] | None
"""The option `lfs`."""
ERRORS = PREFIX + "lf_errors"
"""With on_error="abstain", this column lists the LFs that failed on each row, a line each."""
_VOTING = re.compile(r"lf[_0-9]")
_MEANT_TO_VOTE = re.compile(r"(?i:^\W*(lf\W|label+ing.?f|(fl|1f|if)_)|[\W_]lf([\W_]|\d|$))|^(lf|Lf|LF)[A-Z]|[a-z]LF$")
_LISTS = "weak_labels"
"""WRENCH's column of lists of votes."""


def normal_name(name: Any) -> str:
    """A name without the differences that retyping a header brings."""
    return "_".join(str(name).casefold().strip("\ufeff\u200b").split())


def lf_name(column: Any) -> str:
    return str(column).strip()


def numbered(columns: Iterable[Any]) -> bool:
    return all(isinstance(name, Integral) or str(name).isdecimal() for name in columns)


def is_vote_name(name: Any) -> bool:
    return bool(_VOTING.match(normal_name(name)))


def matching(available: Iterable[Any], lfs: str | Iterable[Any]) -> list[Any]:
    """The names that `lfs` selects; a part of it that selects nothing is not an error here."""
    patterns = [normal_name(name) for name in ([lfs] if isinstance(lfs, str) else lfs)]
    exact, globs = set(patterns), [pattern for pattern in patterns if _is_glob(pattern)]
    return [n for n in available if normal_name(n) in exact or any(fnmatchcase(normal_name(n), g) for g in globs)]


def vote_columns(available: Sequence[Any], lfs: Selection) -> list[Any]:
    """The columns that vote. Nothing but an LF's name or `lfs` makes one, so that no id or truth does."""
    if lfs is None:
        chosen = list(available) if numbered(available) else list(filter(is_vote_name, available))
        chosen = chosen or matching(available, _LISTS)
        problem = "No column is named lf_... or lf<digit>..., so none is known to vote"
    else:
        chosen = select_columns(available, lfs, "lfs")
        problem = "lfs= is empty"
    if not chosen:
        raise ColumnError(f"{problem}. Choose among {listed(available)} with lfs= (names or a glob).")
    return find_columns(available, chosen, "lfs= names")


def select_columns(available: Sequence[Any], selection: str | Sequence[Any], option: str) -> list[Any]:
    """The columns for an option's names and globs, each of which must find one."""
    chosen, literal = [], {str(name) for name in available}
    wanted = [selection] if isinstance(selection, str) else list(selection)
    globs = [name for name in wanted if _is_glob(str(name)) and name not in literal]
    for glob in globs:
        if not (found := matching(available, glob)):
            raise ColumnError(f"{option}={glob!r} matches no column. The columns are {listed(available)}.")
        chosen += found
    chosen += find_columns(available, [name for name in wanted if name not in globs], f"{option}= names")
    return list(dict.fromkeys(chosen))


def left_out(available: Iterable[Any], voting: Iterable[Any]) -> list[Any]:
    """The columns that do not vote, though their names say that they were meant to."""
    known = {*voting, ERRORS}
    return [
        name for name in available if name not in known and (is_vote_name(name) or _MEANT_TO_VOTE.search(str(name)))
    ]


def find_columns(available: Sequence[Any], names: Iterable[Any], asker: str) -> list[Any]:
    """The column for each name: the one so spelled, or else the only one that differs in letter case."""
    exact, similar = defaultdict(list), defaultdict(list)
    for column in available:
        exact[lf_name(column)].append(column)
        similar[normal_name(column)].append(column)
    found = [(name, exact.get(lf_name(name)) or similar.get(normal_name(name), [])) for name in names]
    if missing := [name for name, columns in found if not columns]:
        raise ColumnError(
            f"{asker} {listed(missing)}, but there is no such column. Add it, or choose among {listed(available)}."
        )
    for name, columns in found:
        if len(columns) > 1:
            raise ColumnError(f"More than one column is named {name!r}: {listed(columns)}. Rename or drop one.")
    return [columns[0] for _, columns in found]


def check_free(available: Iterable[Any], added: Iterable[str], remedy: str) -> None:
    """Spark and most warehouses ignore letter case, so a column that differs only in it is taken too."""
    new = {normal_name(name) for name in added}
    if taken := [name for name in available if normal_name(name) in new]:
        raise ColumnError(f"The table already has {listed(taken)}, which would be overwritten. {remedy}")


def _is_glob(name: str) -> bool:
    return any(mark in name for mark in "*?[")
