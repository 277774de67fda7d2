"""Writes catalog tables."""

import re
import uuid
from collections.abc import Callable
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import ColumnError, StorageError, listed
from fs_distributed._jobs.session import Target
from fs_distributed._jobs.tables.writers import Written
from fs_distributed.spark.parquet import spark_url
from fs_distributed.spark.writing import observed, quoted

RECORD_PROPERTY = "fs_distributed.run"


def identifier(name: str) -> str:
    return ".".join(quoted(part.strip("`")) for part in name.split("."))


class CatalogTable(Target):
    def __init__(self, spark: Any, name: str) -> None:
        self._spark, self._name = spark, name
        described = spark.sql(f"DESCRIBE EXTENDED {identifier(name)}") if spark.catalog.tableExists(name) else None
        self.details: dict[str, str] = {row[0]: row[1] for row in described.collect()} if described else {}
        """What the catalog says of the table; nothing if there is none."""
        if self.details and spark.catalog.getTable(name).tableType in ("VIEW", "TEMPORARY"):
            raise StorageError(f"{name!r} is a view, which cannot be written. Choose another output.")

    def is_read_by(self, source: str) -> bool:
        """Whether `source` is this table, or a view of it."""
        if not source:
            return False
        table = self._spark.catalog.getTable(self._name)
        plans = self._spark.sql(f"EXPLAIN EXTENDED SELECT * FROM {identifier(source)}").first()[0].replace("`", "")
        return bool(
            re.search(rf"\b{re.escape('.'.join([*table.namespace, table.name]))}\b(?!\.)", plans, re.IGNORECASE)
        )

    def publish(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written:
        partitioned = any(row.startswith(("# Partition", "# Clustering")) for row in self.details)
        plain = self.details.get("Type") == "MANAGED" and not partitioned and "Num Buckets" not in self.details
        if self.details and not (plain and self.details.get("Provider", "").lower() == "parquet"):
            return self._fill(frame, label, record)
        return self._replace(frame, label, record)

    def _fill(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written:
        """In place, so that the table keeps its location, format and partitioning. The rows are staged first."""
        table, (rows, written) = self._spark.table(identifier(self._name)), observed(frame, label)
        held, made = ({name.casefold(): kind for name, kind in one.dtypes} for one in (table, rows))
        if odd := sorted({name for name, _ in held.items() ^ made.items()}):
            raise ColumnError(
                f"The table {self._name!r} is overwritten in place, and differs from the output in {listed(odd)}. "
                "Alter or drop it, or choose another output."
            )
        rows.write.parquet(staged := spark_url(self.scratch / "parts"))
        content, staged_rows = record(written()), self._spark.read.parquet(staged)
        writer = staged_rows.select(*map(quoted, table.columns)).write.option("partitionOverwriteMode", "static")
        writer.insertInto(identifier(self._name), overwrite=True)
        self._set_record(identifier(self._name), content)
        return written()

    def _set_record(self, table: str, content: str) -> None:
        literal = content.replace("\\", "\\\\").replace("'", "\\u0027").replace("$", "\\u0024")
        self._spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('{RECORD_PROPERTY}' = '{literal}')")

    def _replace(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written:
        """Written under another name and renamed, because overwriting in place removes the old rows first."""
        sql, suffix = self._spark.sql, uuid.uuid4().hex[:12]
        name, staged, previous = (
            identifier(self._name.rstrip("`") + end) for end in ("", f"_staging_{suffix}", f"_previous_{suffix}")
        )
        rows, written = observed(frame, label)
        try:
            rows.write.saveAsTable(staged)
            self._set_record(staged, record(written()))
            if replacing := self._spark.catalog.tableExists(name):
                self._rename(name, previous)
            try:
                self._rename(staged, name)
            except BaseException:
                if replacing:
                    self._rename(previous, name)
                raise
            sql(f"DROP TABLE IF EXISTS {previous}")
        finally:
            sql(f"DROP TABLE IF EXISTS {staged}")
        return written()

    def _rename(self, table: str, to: str) -> None:
        """The new name may not say its catalog."""
        self._spark.sql(f"ALTER TABLE {table} RENAME TO {to.split('`.', 1)[1] if to.count('`.`') > 1 else to}")
