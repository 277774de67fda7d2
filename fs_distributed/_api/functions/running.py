"""Runs labeling functions over one part of a frame."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from fs_distributed._api.functions.declaring import LabelingFunction, Preprocessor
from fs_distributed._api.functions.rows import Row, cells_of, rows_of, set_field
from fs_distributed._api.functions.shipping import LabelingFunctions
from fs_distributed._core.errors import LabelingFunctionError
from fs_distributed._core.values import NotAVoteError, Value, as_vote
from fs_distributed._core.votes.columns import ERRORS, check_free
from fs_distributed._core.votes.encoding import encode_dictionary
from fs_distributed._core.votes.tables import Table, get_columns
from fs_distributed._core.votes.versions import VERSION, VotedRecord

_TYPES: dict[type, pa.DataType] = {int: pa.int16(), str: pa.string(), bool: pa.bool_()}
_ROW_WISE_ROWS, _VECTORIZED_ROWS = 1 << 13, 1 << 18


def votes_schema(functions: LabelingFunctions, tolerant: bool) -> pa.Schema:
    marks = {lf: {VERSION: version} for lf, version in functions.versions.items()}
    fields = [pa.field(lf.column, _TYPES[lf.returns], metadata=marks.get(lf.column)) for lf in functions]
    return pa.schema(fields + [pa.field(ERRORS, pa.string())] * tolerant)


def run_on_records(
    functions: LabelingFunctions, tolerant: bool, records: Sequence[Mapping[str, Any]]
) -> list[VotedRecord]:
    batch, results = _Batch(list(records), tolerant), list(map(VotedRecord, records))
    for lf in functions.ready if records else ():
        cells, column = batch.results(lf), lf.column
        for result, cell in zip(results, cells if isinstance(cells, list) else cells_of(cells), strict=True):
            if column in result:
                check_free(result, [column], "Drop that key, or give the function another name=.")
            result[column] = None if cell is None or cell is pd.NA else _vote(lf, cell)
    for index, result in enumerate(results):
        result.lf_versions = functions.versions
        if tolerant:
            result[ERRORS] = "\n".join(batch.failed.get(index, ())) or None
    return results


def run(functions: LabelingFunctions, tolerant: bool, part: Table) -> pa.Table:
    lfs, schema = functions.ready, votes_schema(functions, tolerant)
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
        self.failed: dict[int, list[str]] = {}

    @cached_property
    def _rows(self) -> list[Row]:
        return rows_of(self._table)

    @cached_property
    def _frame(self) -> pd.DataFrame:
        if isinstance(table := self._table, list):
            return pd.DataFrame(table)
        if not isinstance(table, pa.Table):
            return table.reset_index(drop=True)
        frame = table.to_pandas()
        for name, column in zip(table.column_names, table.columns, strict=True):
            # Beside a null, pandas makes floats of integers, and rounds those past 2^53.
            if pa.types.is_integer(column.type) and column.null_count and frame[name].abs().max() >= 2**53:
                frame[name] = pd.array(column.to_pylist())
        return frame

    def results(self, lf: LabelingFunction) -> Any:
        results, failed = self._results(lf)
        for row in failed:
            self.failed.setdefault(row, []).append(lf.column)
        return results

    def votes(self, lf: LabelingFunction) -> pa.Array:
        results = self.results(lf)
        cells = np.fromiter(results, object) if isinstance(results, list) else get_columns(results.to_frame(0), [0])[0]
        codes, values, _ = _read(lf, encode_dictionary, cells, lf.abstain)
        return pa.array([None, *(_as_declared(lf, value) for value in values)], _TYPES[lf.returns]).take(codes)

    def errors(self) -> pa.Array:
        names = np.full(len(self._table), None)
        names[list(self.failed)] = ["\n".join(failed) for failed in self.failed.values()]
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
        place = "" if isinstance(table, pa.Table | list) else f"{table.index[row : row + 1].tolist()[0]!r} "
        fields = ", ".join(f"{key}={repr(cell)[:60]}" for key, cell in list(vars(self._rows[row]).items())[:6])
        message = f"The function {name!r} failed on the row {place}({fields}) with {type(error).__name__}: {error}."
        raise LabelingFunctionError(f"{' '.join(message.splitlines())} Fix it, or pass on_error='abstain'.") from error


def _vote(lf: LabelingFunction, cell: Any) -> Value | None:
    return _as_declared(lf, cell if type(cell) is int else _read(lf, as_vote, cell))


def _read[Result](lf: LabelingFunction, read: Callable[..., Result], *returned: Any) -> Result:
    try:
        return read(*returned)
    except NotAVoteError as reason:
        raise LabelingFunctionError(f"The labeling function {lf.name!r} returned {reason}.") from None


def _as_declared(lf: LabelingFunction, vote: Value | None) -> Value | None:
    if vote is None or vote == lf.abstain:
        return None
    if lf.returns is not str and not _is_a(vote, lf.returns):
        raise LabelingFunctionError(
            f"The labeling function {lf.name!r} returned {vote!r}, but its votes are declared as "
            f"{'booleans' if lf.returns is bool else '16-bit integers'}. Annotate it `-> str`, or pass returns=str."
        )
    return cast(Value, lf.returns(vote))


def _is_a(value: int | str, kind: type) -> bool:
    return isinstance(value, int) and (value in (0, 1) if kind is bool else abs(value) < 1 << 15)


def _fails_the_same(step: Preprocessor, empty: pd.DataFrame, error: Exception) -> bool:
    """Whether the fault is the function's own, and no row's."""
    try:
        step.function(empty.copy(deep=False))
    except Exception as again:
        return repr(again) == repr(error)
    return False
