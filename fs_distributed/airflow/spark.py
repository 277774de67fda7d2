"""The steps that read rows, as SparkSubmitOperators. `application` is pipelines/spark_job.py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Connection

from fs_distributed._jobs.arguments import to_arguments
from fs_distributed.airflow.operators import CountOperator, LabelOperator

if TYPE_CHECKING:
    from fs_distributed._core.files import Location
    from fs_distributed._jobs.store import CountsStore


class _Submitting(SparkSubmitOperator):
    def __init__(self, *, conn_id: str = "spark_default", **kwargs: Any) -> None:
        super().__init__(conn_id=conn_id, **kwargs)
        self.spark_conn_id = conn_id

    def _submit(self, arguments: list[str], context: Any) -> None:
        Connection.get(self.spark_conn_id)  # Without its connection, the operator would submit to YARN.
        self.application_args = arguments
        SparkSubmitOperator.execute(self, context)


class SparkCountOperator(CountOperator, _Submitting):  # type: ignore[misc]
    template_fields: Sequence[str] = (*CountOperator.template_fields, *SparkSubmitOperator.template_fields)

    def _count(self, source: str, store: CountsStore, options: dict[str, Any], context: Any) -> None:
        arguments = ["count", source, self.store, f"--interval={self.interval}", "--scheduled"]
        self._submit(arguments + to_arguments(options), context)


class SparkLabelOperator(LabelOperator, _Submitting):  # type: ignore[misc]
    template_fields: Sequence[str] = (*LabelOperator.template_fields, *SparkSubmitOperator.template_fields)

    def _label(self, source: str, output: str, model: Location, options: dict[str, Any], context: Any) -> None:
        self._submit(["label", source, output, f"--model={model}", *to_arguments(options)], context)
