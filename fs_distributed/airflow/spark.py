"""The steps that read rows, as SparkSubmitOperators. `application` is pipelines/spark_job.py."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Connection

from fs_distributed._core.errors import EngineError
from fs_distributed._jobs.arguments import to_arguments
from fs_distributed.airflow.operators import CountOperator, LabelOperator

if TYPE_CHECKING:
    from fs_distributed._jobs.history.store import CountsStore


class _Submitting(SparkSubmitOperator):
    def __init__(self, *, conn_id: str = "spark_default", **kwargs: Any) -> None:
        # A step can simply be run again. The default, to reconnect to it, fails on YARN without its REST API.
        kwargs.setdefault("durable", False)
        super().__init__(conn_id=conn_id, **kwargs)
        self.spark_conn_id = conn_id

    def _submit(self, arguments: list[str], store: CountsStore, interval: str, context: Any) -> None:
        """In cluster mode, `spark-submit` can exit with 0 after a job that failed. So the job must say it ended."""
        from fs_distributed._jobs.history.scheduled import UNFINISHED

        Connection.get(self.spark_conn_id)  # Without its connection, the operator would submit to YARN.
        self.application_args = arguments
        note = store.file(interval, UNFINISHED)
        if not (self.durable and context["ti"].try_number > 1):  # A job that it reconnects to may have ended already.
            note.write(f"The step {self.task_id} was submitted, and has not ended well.".encode())
        SparkSubmitOperator.execute(self, context)
        if note.exists():
            raise EngineError(f"spark-submit ended, but its job did not finish {self.task_id}. See the driver's log.")


class SparkCountOperator(CountOperator, _Submitting):  # type: ignore[misc]
    template_fields: Sequence[str] = (*CountOperator.template_fields, *SparkSubmitOperator.template_fields)

    def _count(self, source: str, store: CountsStore, options: dict[str, Any], context: Any) -> None:
        arguments = ["count", source, self.store, f"--interval={self.interval}", "--scheduled"]
        self._submit(arguments + to_arguments(options), store, self.interval, context)


class SparkLabelOperator(LabelOperator, _Submitting):  # type: ignore[misc]
    template_fields: Sequence[str] = (*LabelOperator.template_fields, *SparkSubmitOperator.template_fields)

    def _label(self, source: str, output: str, store: CountsStore, options: dict[str, Any], context: Any) -> None:
        arguments = ["label", source, output, f"--store={self.store}", f"--interval={self.interval}"]
        self._submit(arguments + to_arguments(options), store, self.interval, context)
