"""Rows as CSV, and the guard for cells that a spreadsheet would run."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from fs_distributed._core.votes.tables import plain_type

_NUMBER = r"[0-9.,]+([eE][+-]?[0-9]+)?%?"
_REFERENCE = r"(\w+!)?\$?[A-Za-z]{1,3}\$?[0-9]+"
_TERM = rf"[(\s]*({_NUMBER}|{_REFERENCE}|\"[^\"]*\")[)\s]*"
_FORMULAS = (
    r"=.",
    r"[-+@].*(\w\(|\|.*!)",  # A call of a function, or of another program.
    r"([-+]+[A-Za-z.]+|[-+@]\s*[A-Z.]+)\s+\(",
    rf"[-+]+\s*({_REFERENCE}\s*|{_TERM}([-+*/^&=<>:]+{_TERM})+)$",
)
_FORMULA = rf"(?s)^\s*({'|'.join(_FORMULAS)})"
_TEXT = (pa.string(), pa.large_string())


def header(names: Sequence[str], delimiter: str) -> pa.Buffer:
    return encode(pa.table([[name] for name in names], names), delimiter)


def encode(table: pa.Table, delimiter: str) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False, delimiter=delimiter))
    return sink.getvalue()


def guard_formulas(table: pa.Table) -> tuple[pa.Table, int]:
    """Puts an apostrophe, which is a spreadsheet's mark of text, before each formula. Also returns how many."""
    columns, n_guarded = [], 0
    for column in table.columns:
        if plain_type(column.type) in (*_TEXT, pa.string_view()):
            text = column if column.type in _TEXT else column.cast(pa.large_string())
            # Most columns of votes have a few distinct cells, and the pattern is slow.
            distinct = pc.unique(text)
            if len(formulas := distinct.filter(pc.match_substring_regex(distinct, _FORMULA))):
                runs = pc.is_in(text, formulas)
                column = pc.if_else(runs, pc.utf8_replace_slice(text, 0, 0, "'"), text)
                n_guarded += pc.sum(runs).as_py()
        columns.append(column)
    return pa.table(columns, table.column_names), n_guarded
