"""Probabilities as votes. Each row's become a symbol: the likeliest class, and a bin of its log-odds."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fs_distributed._core.arrays import Array
from fs_distributed._core.errors import ColumnError, OptionError, VoteError, listed
from fs_distributed._core.kernels.encode import for_kernel
from fs_distributed._core.kernels.jit import kernel
from fs_distributed._core.symbols import ODDS_MARK, POSITION_MARK
from fs_distributed._core.values import MAX_VALUES, MISSING, Abstain
from fs_distributed._core.votes.columns import lf_name, select_columns
from fs_distributed._core.votes.tables import Table, arrow_column, get_columns

_EDGES = np.array([0.15, 0.4, 0.8, 1.3, 2.0, 3.0, 4.5, 7.0])
_MIDDLES = 0.07, 0.27, 0.6, 1.05, 1.65, 2.5, 3.7, 5.5, 9.0
"""The bins are narrow near even odds, so that a diffident source is told apart as well as an overconfident one."""
_MAX_CLASSES = MAX_VALUES // len(_MIDDLES)
_SLACK = 1e-6
_OUTSIDE, _ABSTAINS = -2, -1


class SoftLF(NamedTuple):
    name: str
    columns: tuple[str, ...]
    classes: tuple[str, ...]
    """Those of the columns, or #0, #1… for their places among the sorted classes. One column is the second of two."""


def soft_lfs(available: Sequence[Any], option: Any) -> tuple[SoftLF, ...]:
    if option is None:
        return ()
    if isinstance(option, Mapping):
        found = [_declared(available, str(name), columns) for name, columns in option.items()]
    else:
        found = [
            lf for wanted in ([option] if isinstance(option, str) else option) for lf in _matched(available, wanted)
        ]
    if odd := [lf for lf in found if not 2 <= len(lf.classes) <= _MAX_CLASSES]:
        raise OptionError(
            f"soft= takes 2 to {_MAX_CLASSES} classes, and {odd[0].name!r} has {listed(odd[0].classes)}. If a class "
            "has a _ in its name, give soft= as a mapping."
        )
    return tuple(sorted({lf.name: lf for lf in found}.values()))


def _positions(n_columns: int) -> tuple[str, ...]:
    return tuple(f"{POSITION_MARK}{index}" for index in range(max(n_columns, 2)))


def _declared(available: Sequence[Any], name: str, columns: Any) -> SoftLF:
    chosen = select_columns(available, list(columns.values()) if isinstance(columns, Mapping) else columns, "soft")
    classes = tuple(map(str, columns)) if isinstance(columns, Mapping) else _positions(len(chosen))
    if isinstance(columns, str) and columns.count("*") == 1 and len(chosen) > 1:
        classes = tuple(_stars(columns, column)[0] for column in chosen)
    return SoftLF(name, tuple(map(lf_name, chosen)), classes)


def _matched(available: Sequence[Any], wanted: Any) -> list[SoftLF]:
    """Of two stars, the first stands for the LF and the second for the class."""
    chosen = list(map(lf_name, select_columns(available, [wanted], "soft")))
    if str(wanted).count("*") != 2 or str(wanted).startswith("*"):
        return [SoftLF(column, (column,), _positions(1)) for column in chosen]
    by_lf: dict[str, dict[str, str]] = {}
    for column in chosen:
        lf, name = _stars(wanted, column)
        by_lf.setdefault(wanted.partition("*")[0] + lf, {})[name] = column
    return [SoftLF(lf, tuple(columns.values()), tuple(columns)) for lf, columns in by_lf.items()]


def _stars(glob: str, column: Any) -> tuple[str, ...]:
    if not (found := re.fullmatch("(.+)".join(map(re.escape, glob.split("*"))), lf_name(column), re.IGNORECASE)):
        raise ColumnError(f"soft={glob!r} does not tell the class of {column!r}. Give soft= as a mapping.")
    return found.groups()


def probabilities(table: Table, column: Any) -> Array:
    if isinstance(own := get_columns(table, [column])[0], np.ndarray) and own.dtype in (np.float32, np.float64):
        return own
    cells = arrow_column(table, column)
    try:
        if cells.type in (pa.string(), pa.large_string(), pa.string_view()):
            text = pc.utf8_lower(pc.utf8_trim_whitespace(cells.cast(pa.large_string())))
            cells = pc.if_else(pc.is_in(text, pa.array(["", *MISSING])), None, pc.replace_substring(text, ",", "."))
        cells = cells if cells.type == pa.float32() else cells.cast(pa.float64())
    except pa.ArrowException as error:
        raise VoteError(
            f"{column!r} does not hold probabilities ({error}). Correct it, or leave it out of soft=."
        ) from None
    return np.asarray(cells.to_numpy(zero_copy_only=False))


def as_symbols(lf: SoftLF, columns: Sequence[Array], abstain: Abstain) -> pa.Array:
    """Null abstains, as do even odds, and the abstain value if it is no probability."""
    k, codes = len(lf.classes), np.empty(len(columns[0]), np.int16)
    # The edges are a hair off any round number, so that single and double precision fall into the same bin.
    edges = 1 / (1 + (k - 1) * np.exp(-_EDGES)) + _SLACK
    silent = float(abstain) if isinstance(abstain, int) and abstain not in (0, 1) else np.nan
    if len(columns) == 1:
        _bin_one(for_kernel(columns[0]), edges, silent, codes)
    else:
        _bin_many(np.array(columns, np.float64), edges, silent, codes)
    if codes.min(initial=0) == _OUTSIDE:
        cells = [float(column[codes.argmin()]) for column in columns]
        name, cell = next(pair for pair in zip(lf.columns, cells, strict=True) if abs(pair[1] - 0.5) > 0.5 + _SLACK)
        raise VoteError(f"{name!r} holds {cell:g}, and a probability lies in [0, 1]. Rescale it, or make it null.")
    symbols = [f"{name}{ODDS_MARK}{middle}" for name in lf.classes for middle in _MIDDLES]
    return pa.DictionaryArray.from_arrays(codes + np.int16(1), ["", *symbols], safe=False)


@kernel
def _bin_one(cells: Array, edges: Array, silent: float, codes: Array) -> None:
    for row in range(len(cells)):
        cell = cells[row]
        top, code = max(cell, 1 - cell), (cell > 0.5) * (len(edges) + 1)
        for index in range(len(_MIDDLES) - 1):
            code += top > edges[index]
        code = _OUTSIDE if top > 1 + _SLACK else code
        codes[row] = code if (top > 0.5 + _SLACK) & (cell != silent) else _ABSTAINS


@kernel
def _bin_many(cells: Array, edges: Array, silent: float, codes: Array) -> None:
    for row in range(cells.shape[1]):
        best, top, total, is_outside = 0, 0.0, 0.0, False
        for line in range(len(cells)):
            cell = cells[line, row]
            if cell == cell and cell != silent:
                is_outside |= abs(cell - 0.5) > 0.5 + _SLACK
                total += cell
                if cell > top + _SLACK:
                    best, top = line, cell
        top /= max(total, _SLACK)
        code = best * (len(edges) + 1)
        for edge in edges:
            code += top > edge
        codes[row] = _OUTSIDE if is_outside else code if top > 1 / len(cells) + _SLACK else _ABSTAINS


def check_not_per_class(first_rows: Mapping[str, Array]) -> None:
    """Columns for the classes of one source would otherwise pass for sources that contradict each other."""
    totals: dict[str, list[Array]] = {}
    for lf, column in first_rows.items():
        totals.setdefault(lf.rpartition("_")[0], []).append(column)
    for stem, own in totals.items():
        total = np.sum(own, axis=0)
        if len(own) > 1 and len(total := total[total >= 0]) >= 20 and (abs(total - 1) < 0.02).all():
            raise VoteError(
                f"The columns {stem}_… add up to 1, as the classes of one source do. Declare them with two stars, "
                "like soft='lf_*_*', or with a mapping of each source to its columns."
            )
