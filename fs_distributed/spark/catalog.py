"""Writes catalog tables."""

import uuid
from collections.abc import Callable
from typing import Any

from fs_distributed._api.frame import Frame
from fs_distributed._jobs.session import Target
from fs_distributed._jobs.tables.writers import Written
from fs_distributed.spark.writing import observed, quoted

RECORD_PROPERTY = "fs_distributed.run"


def identifier(name: str) -> str:
    return ".".join(quoted(part.strip("`")) for part in name.split("."))


class CatalogTable(Target):
    """Written under another name and renamed, because overwriting a table in place drops it first."""

    def __init__(self, spark: Any, name: str) -> None:
        self._spark, self._name = spark, name

    def publish(self, frame: Frame, label: str | None, record: Callable[[Written], str]) -> Written:
        sql, suffix = self._spark.sql, uuid.uuid4().hex[:12]
        name, staged, previous = (
            identifier(self._name.rstrip("`") + end) for end in ("", f"_staging_{suffix}", f"_previous_{suffix}")
        )
        rows, written = observed(frame, label)
        try:
            rows.write.saveAsTable(staged)
            literal = record(written()).replace("\\", "\\\\").replace("'", "\\u0027").replace("$", "\\u0024")
            sql(f"ALTER TABLE {staged} SET TBLPROPERTIES ('{RECORD_PROPERTY}' = '{literal}')")
            if replacing := self._spark.catalog.tableExists(name):
                sql(f"ALTER TABLE {name} RENAME TO {previous}")
            try:
                sql(f"ALTER TABLE {staged} RENAME TO {name}")
            except BaseException:
                if replacing:
                    sql(f"ALTER TABLE {previous} RENAME TO {name}")
                raise
            sql(f"DROP TABLE IF EXISTS {previous}")
        finally:
            sql(f"DROP TABLE IF EXISTS {staged}")
        return written()
