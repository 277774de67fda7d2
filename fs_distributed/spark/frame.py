"""A Spark DataFrame as a Frame. Only the DataFrame API is used, so that Spark Connect works alike."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark.sql import functions, types
from pyspark.sql.pandas.functions import pandas_udf
from pyspark.sql.pandas.types import from_arrow_schema, from_arrow_type

from fs_distributed._api.frame import Frame, Merge, Reduce, Step, reduce_parts
from fs_distributed._core.counting import count_stream, count_weighted
from fs_distributed._core.counts import VoteCounts, merge
from fs_distributed._core.provenance import Versions
from fs_distributed._core.values import Abstain, as_vote
from fs_distributed._core.votes.dense import DenseVotes
from fs_distributed._core.votes.reading import VoteColumns
from fs_distributed._core.votes.tables import append_columns, to_pandas
from fs_distributed._core.votes.truth import TruthSource
from fs_distributed._core.votes.versions import VERSION, lf_versions
from fs_distributed._jobs.tables.json_values import JSON_MARK, is_json
from fs_distributed._model.output import Output
from fs_distributed._model.scorer import Scorer
from fs_distributed.spark.batches import Stage, arrow_type, parts
from fs_distributed.spark.map_reduce import map_reduce, require_batch
from fs_distributed.spark.packing import Packing, UnpackableVote, fits
from fs_distributed.spark.settings import preferring

type _Read = Callable[[Sequence[Any]], DenseVotes]
_JSON = "fs_distributed.json"
_FEW_LFS = 12
"""So few LFs make few distinct rows, which the JVM tallies far faster than it sends rows to Python."""


class SparkFrame(Frame):
    def __init__(self, native: Any, keys: Sequence[str] = ()) -> None:
        super().__init__(native)
        self._keys = keys

    @property
    def columns(self) -> list[Any]:
        return list(self.native.columns)

    @cached_property
    def lf_versions(self) -> Versions:
        return {field.name: field.metadata[VERSION] for field in self.native.schema if VERSION in field.metadata}

    def _plain(self, columns: Sequence[str]) -> tuple[Any, list[str]]:
        """The frame under generated names, which need no quoting, and those of `columns`."""
        available = self.columns
        position = {name: index for index, name in enumerate(available)}
        return self.native.toDF(*_generated(len(available))), [f"c{position[name]}" for name in columns]

    def map_reduce[Result](self, columns: Sequence[Any], step: Reduce[Result], merge: Merge[Result]) -> Result:
        plain, names = self._plain(columns)
        return map_reduce(plain.selectExpr(*names), partial(_on_parts, columns, self._keys, step), merge)

    def with_columns(self, columns: Sequence[Any], step: Step, schema: pa.Schema) -> Frame:
        return self._map(self.columns, self.columns, partial(_with_columns, step), schema)

    def map_partitions(self, columns: Sequence[Any], step: Step, schema: pa.Schema, kept: Sequence[Any]) -> Frame:
        return self._map(list(dict.fromkeys([*kept, *columns])), kept, step, schema)

    def stream(self, stage: Stage, schema: Any) -> Any:
        """The DataFrame of the batches that `stage` makes of each partition's tables."""
        return self._plain([])[0].mapInArrow(partial(_on_parts, self.columns, (), stage), schema)

    def map_tables[Result](self, step: Reduce[Result], merge: Merge[Result]) -> Result:
        """`map_reduce` over whole rows, in the types of `schema`."""
        return self.map_reduce(self.columns, step, merge)

    def in_jvm(self) -> SparkFrame:
        return self

    @property
    def schema(self) -> pa.Schema:
        fields = self.native.schema.fields
        return pa.schema(
            [(f.name, arrow_type(f.dataType), True, JSON_MARK if _JSON in f.metadata else None) for f in fields]
        )

    def _map(self, columns: Sequence[str], kept: Sequence[str], step: Step, added: pa.Schema) -> Frame:
        plain, names = self._plain(columns)
        plain = plain.selectExpr(*names)
        fields = [*plain.schema.fields[: len(kept)], *from_arrow_schema(added).fields]
        versions = lf_versions(added.empty_table())
        for field in fields[len(kept) :]:
            field.metadata = {VERSION: versions[field.name]} if field.name in versions else {}
        outputs = _generated(len(fields))
        schema = types.StructType(
            [types.StructField(name, f.dataType, True, f.metadata) for name, f in zip(outputs, fields, strict=True)]
        )
        run = partial(_map_parts, columns, self._keys, step, outputs)
        return SparkFrame(plain.mapInArrow(run, schema).toDF(*kept, *added.names))

    def shuffle(self, keys: Sequence[Any], in_order: bool = False) -> Frame:
        require_batch(self.native)
        plain, names = self._plain(keys)
        ranked = plain.select("*", *file_order()) if in_order else plain
        moved = ranked.repartition(*names).sortWithinPartitions(*names, *ranked.columns[len(plain.columns) :])
        return SparkFrame(moved.select(*plain.columns).toDF(*self.columns), keys)

    def select(self, columns: Sequence[Any]) -> Frame:
        plain, names = self._plain(columns)
        return SparkFrame(plain.selectExpr(*names).toDF(*columns))

    def _packing(self, columns: Sequence[str], lfs: Sequence[str], abstain: Abstain, pack: bool) -> tuple[Any, Packing]:
        plain, names = self._plain(columns)
        kinds = {field.name: field.dataType for field in self.native.schema.fields}
        return plain, Packing.plan(lfs, names, [kinds[column] for column in columns], abstain, pack)

    def count(self, columns: VoteColumns, max_work: float) -> VoteCounts:
        if not columns.is_plain:
            return super().count(columns, max_work)
        lfs, abstain, truth = columns.lfs, columns.abstain, columns.truth

        def counted(pack: bool) -> VoteCounts:
            plain, packing = self._packing(columns.votes, lfs, abstain, pack)
            expressions = [*packing.expressions(), *self._plain(truth.columns if truth else [])[1]]
            packed = plain.selectExpr(*(f"{expression} AS v{index}" for index, expression in enumerate(expressions)))
            read = partial(_crossed_votes, packing, truth)
            # The key of a table of true labels would make every row distinct.
            if len(packing.packed) == len(lfs) <= _FEW_LFS and (truth is None or type(truth) is TruthSource):
                distinct = packed.groupBy(*packed.columns).count()
                return map_reduce(distinct, partial(_count_distinct, read, abstain), merge)
            return map_reduce(packed, partial(_count, read, abstain, max_work), merge)

        # HotSpot interprets any method over 8,000 bytes, ten times slower. This has Spark split the packing instead.
        small_methods = preferring(self.native.sparkSession, "spark.sql.codegen.hugeMethodLimit", "8000")
        with suppress(UnpackableVote), small_methods:
            return counted(pack=True)
        return counted(pack=False)

    def label(self, columns: VoteColumns, scorer: Scorer, output: Output) -> Frame:
        from fs_distributed.spark.scoring import can_score, score  # It loads sqlglot, which no worker needs.

        if not columns.is_plain or scorer.label_space.reads_sets:
            return super().label(columns, scorer, output)
        pack = all(fits(vote) or isinstance(vote, str) for vote in map(as_vote, scorer.label_space.classes))
        pack &= scorer.label_space.on_unknown == "raise"
        plain, packing = self._packing(columns.votes, scorer.lfs, scorer.label_space.abstain, pack)
        if can_score(scorer, packing.kinds):
            labeled = score(plain, packing.names, packing.kinds, scorer, output)
            return SparkFrame(labeled.toDF(*self.columns, *output.schema.names))

        def label_batch(*crossed: pd.Series) -> pd.DataFrame:
            return to_pandas(_label(packing, scorer, output, [pa.array(series) for series in crossed]))

        label_udf = pandas_udf(label_batch, from_arrow_schema(output.schema))  # type: ignore[call-overload]
        labels = label_udf(*map(functions.expr, [*packing.expressions(exact=True), packing.first_unpackable()]))
        labeled = plain.select("*", labels.alias("labels")).select("*", "labels.*").drop("labels")
        return SparkFrame(labeled.toDF(*self.columns, *output.schema.names))


def spark_schema(schema: pa.Schema) -> types.StructType:
    """Under generated names."""
    return types.StructType(
        [
            types.StructField(name, from_arrow_type(field.type, True), True, {_JSON: True} if is_json(field) else None)
            for name, field in zip(_generated(len(schema)), schema, strict=True)
        ]
    )


def file_order() -> list[Any]:
    """Columns that sort rows as they stand in their files, part-2 before part-10. Spark reads the largest first."""
    padded = functions.regexp_replace(functions.input_file_name(), "([0-9]+)", "0" * 18 + "$1")
    order = functions.regexp_replace(padded, "0*([0-9]{18})", "$1"), functions.input_file_block_start()
    return [key.alias(f"order{i}") for i, key in enumerate([*order, functions.monotonically_increasing_id()])]


def _generated(n_columns: int) -> list[str]:
    return [f"c{index}" for index in range(n_columns)]


def _on_parts[Result](
    names: Sequence[str], keys: Sequence[str], step: Reduce[Result], batches: Iterable[pa.RecordBatch]
) -> Result:
    return step(parts(batches, names, keys))


def _map_parts(
    names: Sequence[str], keys: Sequence[str], step: Step, outputs: Sequence[str], batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.RecordBatch]:
    for part in parts(batches, names, keys):
        yield from step(part).rename_columns(outputs).combine_chunks().to_batches()


def _with_columns(step: Step, part: pa.Table) -> pa.Table:
    return append_columns(part, step(part))


def _crossed_votes(packing: Packing, truth: TruthSource | None, crossed: Sequence[Any]) -> DenseVotes:
    """The columns for the true labels come last."""
    end = len(crossed) - (len(truth.columns) if truth else 0)
    votes = packing.votes(crossed[:end])
    votes.truth = truth.read(pa.table(crossed[end:], truth.columns)) if truth else None
    return votes


def _count(read: _Read, abstain: Abstain, max_work: float, batches: Iterable[pa.RecordBatch]) -> VoteCounts:
    return count_stream((read(part.columns) for part in parts(batches)), abstain, max_work)


def _count_distinct(read: _Read, abstain: Abstain, batches: Iterable[pa.RecordBatch]) -> VoteCounts:
    def count_part(part: pa.Table) -> VoteCounts:
        return count_weighted(read(part.columns[:-1]), part["count"].to_numpy(), abstain)

    return reduce_parts(count_part, merge, parts(batches))


def _label(packing: Packing, scorer: Scorer, output: Output, crossed: Sequence[pa.Array]) -> pa.Table:
    with suppress(UnpackableVote):
        return output.label(scorer, packing.votes(crossed[:-1]))
    lf, value = crossed[-1].drop_null()[0].as_py().split(":", 1)
    raise scorer.unseen(packing.lfs[int(lf)], value)
