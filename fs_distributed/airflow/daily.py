"""The settings that a daily labeling DAG needs."""

from datetime import timedelta
from typing import Any

from airflow.sdk import DAG, Param
from airflow.timetables.interval import CronDataIntervalTimetable


def daily_dag(dag_id: str, **settings: Any) -> DAG:
    """Make a DAG that runs once a day is over, catches up on missed days, and retries each task twice.

    Parameters
    ----------
    dag_id : str
        The DAG's name.
    **settings
        Airflow's own arguments for a DAG, which replace these.

    Examples
    --------
    >>> from fs_distributed.airflow import daily_dag
    >>> daily_dag("labels", catchup=False).max_active_runs
    1
    """
    defaults: dict[str, Any] = {
        # "@daily" would give each run a data interval of no width.
        "schedule": CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
        # A day missed while Airflow was down would otherwise be missing from every window.
        "catchup": True,
        "max_active_runs": 1,
        "params": {"interval": Param(None, type=["null", "string"], description="The day to label, in a manual run.")},
        "default_args": {"retries": 2, "retry_delay": timedelta(minutes=5)},
    }
    return DAG(dag_id, **defaults | settings)
