"""Airflow 3 operators. Importing them loads no engine and touches no data."""

from fs_distributed.airflow.chain import labeling_tasks
from fs_distributed.airflow.daily import daily_dag
from fs_distributed.airflow.operators import CountOperator, GateOperator, LabelOperator, PublishOperator, SolveOperator

__all__ = [
    "CountOperator",
    "GateOperator",
    "LabelOperator",
    "PublishOperator",
    "SolveOperator",
    "daily_dag",
    "labeling_tasks",
]
