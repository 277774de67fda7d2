"""Runs labeling functions over one part of a frame."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from fs_distributed._api.functions.declaring import LabelingFunction, Preprocessor
from fs_distributed._api.functions.rows import Row, cells_of, rows_of, set_field
from fs_distributed._core.errors import LabelingFunctionError
from fs_distributed._core.values import NotAVoteError
from fs_distributed._core.votes.columns import ERRORS
from fs_distributed._core.votes.encoding import encode_dictionary
from fs_distributed._core.votes.tables import Table, get_columns

_TYPES: dict[type, pa.DataType] = {int: pa.int16(), str: pa.string(), bool: pa.bool_()}
_ROW_WISE_ROWS, _VECTORIZED_ROWS = 1 << 13, 1 << 18


def votes_schema(lfs: Sequence[LabelingFunction], tolerant: bool) -> pa.Schema:
    return pa.schema([(lf.column, _TYPES[lf.returns]) for lf in lfs] + [(ERRORS, pa.string())] * tolerant)


def run(lfs: Sequence[LabelingFunction], tolerant: bool, part: Table) -> pa.Table:
    schema = votes_schema(lfs, tolerant)
    height = _VECTORIZED_ROWS if all(lf.vectorized for lf in lfs) else _ROW_WISE_ROWS
    tables = []
    for start in range(0, len(part), height):
        rows = slice(start, start + height)
        batch = _Batch(part[rows] if isinstance(part, pa.Table) else part.iloc[rows], tolerant)
        columns = [batch.votes(lf) for lf in lfs]
        tables.append(pa.table([*columns, batch.errors()] if tolerant else columns, schema=schema))
    return pa.concat_tables(tables) if tables else schema.empty_table()


class _Batch:
    """A few thousand rows, with whatever has been preprocessed for them so far."""

    def __init__(self, table: Table, tolerant: bool) -> None:
        self._table, self._tolerant = table, tolerant
        self._fields: dict[Preprocessor, tuple[Any, set[int]]] = {}
        self._given: dict[tuple[bool, str], Preprocessor] = {}
        self._errors: dict[int, list[str]] = {}

    @cached_property
    def _rows(self) -> list[Row]:
        return rows_of(self._table)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        if not isinstance(table := self._table, pa.Table):
            return table.reset_index(drop=True)
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            # Beside a null, pandas makes floats of integers, and rounds those past 2^53.
            if pa.types.is_integer(column.type) and column.null_count and frame[name].abs().max() >= 2**53:
                frame[name] = pd.array(column.to_pylist())
        return frame

    def votes(self, lf: LabelingFunction) -> pa.Array:
        results, failed = self._results(lf)
        for row in failed:
            self._errors.setdefault(row, []).append(lf.column)
        cells = np.fromiter(results, object) if isinstance(results, list) else get_columns(results.to_frame(0), [0])[0]
        try:
            codes, values, _ = encode_dictionary(cells, lf.abstain)
        except NotAVoteError as reason:
            raise LabelingFunctionError(f"The labeling function {lf.name!r} returned {reason}.") from None
        if lf.returns is not str and (odd := [value for value in values if not _is_a(value, lf.returns)]):
            raise LabelingFunctionError(
                f"The labeling function {lf.name!r} returned {odd[0]!r}, but its votes are declared as "
                f"{'booleans' if lf.returns is bool else '16-bit integers'}. Annotate it `-> str`, or pass returns=str."
            )
        return pa.array([None, *map(lf.returns, values)], _TYPES[lf.returns]).take(codes)

    def errors(self) -> pa.Array:
        names = np.full(len(self._table), None)
        names[list(self._errors)] = ["\n".join(failed) for failed in self._errors.values()]
        return pa.array(names, pa.string())

    def _results(self, step: Preprocessor) -> tuple[Any, set[int]]:
        """A result for each row, as a list or a Series, and the rows on which it or its inputs failed."""
        failed = {row for pre in step.pre for row in self._provide(pre, step.vectorized)}
        if step.vectorized:
            frame = self._frame.drop(index=list(failed)) if failed else self._frame
            return self._by_frame(step, frame, failed).reindex(self._frame.index), failed
        return self._by_row(step, failed), failed

    def _provide(self, pre: Preprocessor, vectorized: bool) -> set[int]:
        """Puts a preprocessor's field on the frame or on the rows. Returns the rows on which it failed."""
        if pre not in self._fields:
            self._fields[pre] = self._results(pre)
        cells, failed = self._fields[pre]
        if self._given.get((vectorized, pre.name)) is not pre:
            self._given[vectorized, pre.name] = pre
            if vectorized:
                self._frame[pre.name] = pd.Series(cells)
            else:
                set_field(self._rows, pre.name, cells if isinstance(cells, list) else cells_of(cells))
        return failed

    def _by_row(self, step: Preprocessor, failed: set[int]) -> list[Any]:
        function, results = step.function, []
        for index, row in enumerate(self._rows):
            try:
                results.append(None if failed and index in failed else function(row))
            except Exception as error:
                self._fail(step.name, [index], error, failed)
                results.append(None)
        return results

    def _by_frame(self, step: Preprocessor, frame: pd.DataFrame, failed: set[int]) -> pd.Series:
        try:
            result = step.function(frame.copy(deep=False))
        except Exception as error:
            if len(frame) <= 1 or _fails_the_same(step, frame.iloc[:0], error):
                self._fail(step.name, frame.index, error, failed)
                return pd.Series(dtype=object)
            # Halving finds the rows at fault, and spares the others.
            halves = frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :]
            return pd.concat([self._by_frame(step, half, failed).astype(object) for half in halves])
        if isinstance(result, pd.Series) and len(result) != len(frame) and result.index.isin(frame.index).all():
            return result  # The rows that it leaves out abstain.
        if not hasattr(result, "__len__") or len(result) != len(frame) or getattr(result, "ndim", 1) != 1:
            raise LabelingFunctionError(f"The vectorized function {step.name!r} must return a column, a value per row.")
        aligned = isinstance(result, pd.Series) and result.index.sort_values().equals(frame.index)
        return result if aligned else pd.Series(result).set_axis(frame.index)

    def _fail(self, name: str, rows: Sequence[int], error: Exception, failed: set[int]) -> None:
        failed.update(rows)
        if self._tolerant or not len(rows):
            return
        row, table = rows[0], self._table
        place = "" if isinstance(table, pa.Table) else f"{table.index[row : row + 1].tolist()[0]!r} "
        fields = ", ".join(f"{key}={repr(cell)[:60]}" for key, cell in list(vars(self._rows[row]).items())[:6])
        message = f"The function {name!r} failed on the row {place}({fields}) with {type(error).__name__}: {error}."
        raise LabelingFunctionError(f"{' '.join(message.splitlines())} Fix it, or pass on_error='abstain'.") from error


def _is_a(value: int | str, kind: type) -> bool:
    return isinstance(value, int) and (value in (0, 1) if kind is bool else abs(value) < 1 << 15)


def _fails_the_same(step: Preprocessor, empty: pd.DataFrame, error: Exception) -> bool:
    """Whether the fault is the function's own, and no row's."""
    try:
        step.function(empty.copy(deep=False))
    except Exception as again:
        return repr(again) == repr(error)
    return False
