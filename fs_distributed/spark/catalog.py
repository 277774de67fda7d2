"""Reads and writes the tables of Spark's catalog."""

import json
import posixpath
import re
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from fs_distributed._api.frame import Frame
from fs_distributed._core.errors import ColumnError, StorageError, listed
from fs_distributed._core.files import Location, exists_error
from fs_distributed._jobs.session import Catalog, Record, Target
from fs_distributed._jobs.tables.publish import holds, publish, resolved
from fs_distributed._jobs.tables.where import Where
from fs_distributed._jobs.tables.writers import Written
from fs_distributed.spark.frame import SparkFrame
from fs_distributed.spark.parquet import spark_url
from fs_distributed.spark.where import filtered
from fs_distributed.spark.writing import quoted, row_counts

RECORD_PROPERTY = "fs_distributed.run"


def identifier(name: str) -> str:
    return ".".join(quoted(part.strip("`")) for part in name.split("."))


@dataclass
class SparkCatalog(Catalog):
    spark: Any
    locate: Callable[[str], Location]

    def read(self, name: str, where: Where | None) -> Frame:
        if not self.spark.catalog.tableExists(name):
            raise StorageError(f"The catalog has no table {name!r}.")
        return SparkFrame(filtered(self.spark.table(identifier(name)), where))

    def record(self, name: str) -> dict[str, Any]:
        properties = dict(self.spark.sql(f"SHOW TBLPROPERTIES {identifier(name)}").collect())
        content = properties.get(RECORD_PROPERTY, "")
        return dict(json.loads(content)) if content.startswith("{") else {}  # Spark hides what looks like a secret.

    def folders(self, name: str) -> list[Location]:
        folders = {posixpath.dirname(url) for url in self.read(name, None).native.inputFiles()}
        return [self.locate(unquote(url)) for url in folders]

    def target(self, name: str, source: str, inputs: Iterable[Location], overwrite: bool) -> Target:
        target = _CatalogTable(self.spark, name)
        own = target.details.get("Location")
        target.place = resolved(self.locate(own or self.spark.conf.get("spark.sql.warehouse.dir") + "/fs"))
        if target.details and not overwrite:
            raise exists_error(f"The table {name!r}")
        if target.details and (target.is_read_by(source) or any(holds(target.place, folder) for folder in inputs)):
            raise StorageError(f"Writing the table {name!r} would replace the input. Choose another output.")
        return target


class _CatalogTable(Target):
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

    def publish(self, frame: Any, label: str | None, record: Record) -> Written:
        """The rows are staged first, so that no table is touched by a job that fails on its votes."""
        rows, name = frame.in_jvm().native, identifier(self._name)
        odd = _differences(self._spark.table(name), rows) if self.details else []
        if odd and not (self._is_plain() and self.details.get("Type") == "MANAGED"):
            raise ColumnError(
                f"The table {self._name!r} is overwritten in place, and differs from the output in {listed(odd)}. "
                "Alter or drop it, or choose another output."
            )
        rows.write.parquet(staged := spark_url(self.scratch / "parts"))
        rows = self._spark.read.schema(rows.schema).parquet(staged)
        content = record(written := Written(*rows.agg(*row_counts(label)).first()))
        if not self.details:
            rows.write.saveAsTable(name)
        elif odd:
            self._replace(rows)
        elif self._is_plain():  # Spark's own overwrite removes the old rows before it has the new.
            publish(self.scratch / "parts", self.place, True)
            self._spark.catalog.refreshTable(name)
        else:
            writer = rows.select(*map(quoted, self._spark.table(name).columns)).write
            writer.option("partitionOverwriteMode", "static").insertInto(name, overwrite=True)
        self._set_record(name, content)
        return written

    def _is_plain(self) -> bool:
        """Whether it is one folder of Parquet."""
        laid_out = any(row.startswith(("# Partition", "# Clustering", "Num Buckets")) for row in self.details)
        return not laid_out and self.details.get("Provider", "").lower() == "parquet"

    def _set_record(self, table: str, content: str) -> None:
        literal = content.replace("\\", "\\\\").replace("'", "\\u0027").replace("$", "\\u0024")
        self._spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('{RECORD_PROPERTY}' = '{literal}')")

    def _replace(self, rows: Any) -> None:
        """By a table of other columns, which is written under another name and renamed."""
        sql, suffix = self._spark.sql, uuid.uuid4().hex[:12]
        name, staged, previous = (
            identifier(self._name.rstrip("`") + end) for end in ("", f"_staging_{suffix}", f"_previous_{suffix}")
        )
        try:
            rows.write.saveAsTable(staged)
            self._rename(name, previous)
            try:
                self._rename(staged, name)
            except BaseException:
                self._rename(previous, name)
                raise
            sql(f"DROP TABLE {previous}")
        finally:
            sql(f"DROP TABLE IF EXISTS {staged}")

    def _rename(self, table: str, to: str) -> None:
        """The new name may not say its catalog."""
        self._spark.sql(f"ALTER TABLE {table} RENAME TO {to.split('`.', 1)[1] if to.count('`.`') > 1 else to}")


def _differences(table: Any, rows: Any) -> list[str]:
    held, made = ({name.casefold(): kind for name, kind in one.dtypes} for one in (table, rows))
    return sorted({name for name, _ in held.items() ^ made.items()})
