"""The five tasks of a labeling DAG."""

from collections.abc import Mapping, Sequence
from typing import Any

from airflow.sdk import Asset, chain

from fs_distributed.airflow.operators import (
    DAY,
    CountOperator,
    GateOperator,
    LabelOperator,
    PublishOperator,
    SolveOperator,
)


def labeling_tasks(
    *,
    source: str,
    labels: str,
    store: str,
    interval: str = DAY,
    outlets: Sequence[Asset] = (),
    storage_conn_id: str | None = None,
    dask_conn_id: str | None = None,
    spark_submit: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[Any]:
    """Adds count, solve, gate, label and publish to the current DAG, in that order, and returns them.

    They run on Dask, unless `spark_submit` holds arguments for SparkSubmitOperator.
    """
    shared: dict[str, Any] = {
        "store": store,
        "interval": interval,
        "options": options,
        "storage_conn_id": storage_conn_id,
    }
    count, label = CountOperator, LabelOperator
    engine: dict[str, Any] = {"source": source, "dask_conn_id": dask_conn_id}
    if spark_submit is not None:
        from fs_distributed.airflow.spark import SparkCountOperator, SparkLabelOperator

        count, label, engine = SparkCountOperator, SparkLabelOperator, {"source": source, **spark_submit}
    tasks = [
        count(task_id="count", **engine, **shared),
        # Counting may go in any order, but a window must not be solved before its earlier intervals are in.
        SolveOperator(task_id="solve", depends_on_past=True, **shared),
        GateOperator(task_id="gate", **shared),
        label(task_id="label", labels=labels, **engine, **shared),
        PublishOperator(task_id="publish", labels=labels, outlets=list(outlets), **shared),
    ]
    chain(*tasks)
    return tasks
