"""The option `where` as Spark's own filter, which its readers push down."""

from operator import ge, gt, le, lt
from typing import Any

import pyarrow as pa
from pyspark.sql import functions
from pyspark.sql.pandas.types import from_arrow_type

from fs_distributed._jobs.tables.where import NO_VALUE, Predicate, Where
from fs_distributed.spark.batches import arrow_type
from fs_distributed.spark.errors import marked

_ORDERS = {"<": lt, "<=": le, ">": gt, ">=": ge}


def filtered(frame: Any, where: Where | None) -> Any:
    if where is None:
        return frame
    names = {column: f"c{index}" for index, column in enumerate(frame.columns)}
    kinds = {field.name: field.dataType for field in frame.schema.fields}
    condition = where.bind(frame.columns).fold(lambda one: _test(one, names[one.column], arrow_type(kinds[one.column])))
    return frame.toDF(*names.values()).filter(condition).toDF(*names)


def _test(predicate: Predicate, name: str, own: pa.DataType) -> Any:
    kind, values = predicate.operands(own)
    cell = functions.col(name) if kind == own else _parsed(predicate, name, kind)
    # Spark takes NaN for the largest number.
    missing = cell.isNull() | functions.isnan(cell) if pa.types.is_floating(kind) else cell.isNull()
    if predicate.operator == "null":
        return ~missing if predicate.negated else missing
    if predicate.operator == "like":
        passes = cell.like(values[0].as_py())
    elif predicate.operator == "in":
        passes = cell.isin(*map(_literal, values))
    else:
        passes = _ORDERS[predicate.operator](cell, _literal(values[0]))
    return ~missing & (~passes if predicate.negated else passes)


def _literal(value: pa.Scalar) -> Any:
    """Through text, because PySpark reads a datetime without a zone in this machine's."""
    return functions.lit(str(value.as_py())).cast(from_arrow_type(value.type, True))


def _parsed(predicate: Predicate, name: str, kind: pa.DataType) -> Any:
    text = functions.trim(functions.col(name).cast("string"))
    parsed = functions.expr(f"try_cast(cast({name} AS string) AS {from_arrow_type(kind).simpleString()})")
    failure = functions.raise_error(marked(predicate.unreadable(f"not {kind}")))
    return functions.when(~functions.lower(text).isin(NO_VALUE), functions.coalesce(parsed, failure))
