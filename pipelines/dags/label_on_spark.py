"""An Airflow DAG that labels each day's votes through spark-submit, with a model of the last seven days."""

import json
import os
from datetime import datetime
from pathlib import Path

from airflow.sdk import Asset

from fs_distributed.airflow import daily_dag, labeling_tasks

ROOT = "{{ var.value.fs_distributed_root }}"
APPLICATION = str(Path(__file__).resolve().parents[1] / "spark_job.py")
START = datetime.fromisoformat(os.environ.get("FS_DISTRIBUTED_START", "2027-01-01") + "T00:00Z")
OPTIONS = json.loads(os.environ.get("FS_DISTRIBUTED_OPTIONS", '{"window": 7}'))

with daily_dag("label_on_spark", start_date=START, doc_md=__doc__) as dag:
    labeling_tasks(
        source=ROOT + "/votes/day={interval}",
        labels=ROOT + "/spark/labels/day={interval}",
        store=ROOT + "/spark/store",
        outlets=[Asset("fs_distributed_spark_labels")],
        storage_conn_id="fs_distributed_storage",
        spark_submit={"application": APPLICATION, "conn_id": "fs_distributed_spark", "name": "fs-distributed"},
        **OPTIONS,
    )
