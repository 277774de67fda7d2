"""The five tasks of a labeling DAG."""

from collections.abc import Mapping, Sequence
from typing import Any, Unpack

from airflow.sdk import Asset, chain

from fs_distributed._core.options import ScheduleOptions, takes
from fs_distributed.airflow.operators import (
    DAY,
    CountOperator,
    GateOperator,
    LabelOperator,
    PublishOperator,
    SolveOperator,
)


@takes(ScheduleOptions)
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
    **options: Unpack[ScheduleOptions],
) -> list[Any]:
    """Add count, solve, gate, label and publish to the current DAG, in that order, and return them.

    Paths are Jinja templates, in which `{interval}` also stands for the interval's name.

    Parameters
    ----------
    source, labels, store : str
        The interval's votes, its output, and the folder of the counts store.
    interval : str
        A template for the interval's name. Default: the run's parameter `interval`, or else its first day.
    outlets : list of Asset
        Emitted when an interval is published.
    storage_conn_id : str, optional
        A connection whose Extra holds fsspec's storage options.
    dask_conn_id : str, optional
        A connection whose host and port are a Dask scheduler's. Default: threads in the task.
    spark_submit : dict, optional
        Arguments for SparkSubmitOperator. With them, the rows are read by Spark.
    {options}

    Examples
    --------
    >>> from fs_distributed.airflow import daily_dag, labeling_tasks
    >>> with daily_dag("labels", start_date=pd.Timestamp("2027-01-01", tz="UTC").to_pydatetime()):
    ...     tasks = labeling_tasks(source="votes/{interval}", labels="labels/{interval}", store="store", window=7)
    >>> [task.task_id for task in tasks]
    ['count', 'solve', 'gate', 'label', 'publish']
    """
    shared: dict[str, Any] = {"store": store, "interval": interval, "storage_conn_id": storage_conn_id}
    shared["options"] = options
    count, label = CountOperator, LabelOperator
    engine: dict[str, Any] = {"source": source, "dask_conn_id": dask_conn_id}
    if spark_submit is not None:
        from fs_distributed.airflow.spark import SparkCountOperator, SparkLabelOperator

        count, label, engine = SparkCountOperator, SparkLabelOperator, {"source": source, **spark_submit}
    tasks = [
        count(task_id="count", **engine, **shared),
        SolveOperator(task_id="solve", **shared),
        GateOperator(task_id="gate", **shared),
        label(task_id="label", labels=labels, **engine, **shared),
        PublishOperator(task_id="publish", labels=labels, outlets=list(outlets), **shared),
    ]
    chain(*tasks)
    return tasks
