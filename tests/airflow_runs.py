"""Runs a deployed DAG in real Airflow for each day read from standard input, and answers with a line of JSON."""

import json
import os
import sys
from datetime import datetime, timedelta

answers = os.fdopen(os.dup(1), "w", buffering=1)
os.dup2(2, 1)


def serve(dag_id):
    from airflow.dag_processing.dagbag import DagBag
    from airflow.models.asset import AssetEvent
    from airflow.models.xcom import XComModel
    from airflow.utils.session import create_session

    dag = DagBag().dags[dag_id]
    for task in dag.tasks:
        task.retries = 0
    for line in sys.stdin:
        day = json.loads(line)
        # A run is triggered when its day is over.
        run = dag.test(logical_date=datetime.fromisoformat(f"{day}T00:00Z") + timedelta(days=1))
        with create_session() as session:
            answer = {
                "states": {task.task_id: task.state for task in run.get_task_instances(session=session)},
                "xcoms": [row.value for row in session.query(XComModel).filter_by(run_id=run.run_id, dag_id=dag_id)],
                "events": [row.extra for row in session.query(AssetEvent).filter_by(source_run_id=run.run_id)],
            }
        print(json.dumps(answer), file=answers)


serve(sys.argv[1])
