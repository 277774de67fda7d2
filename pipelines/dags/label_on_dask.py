"""An Airflow DAG that labels each day's votes on Dask, with a model of the last seven days."""

import json
import os
from datetime import datetime

from airflow.sdk import Asset

from fs_distributed.airflow import daily_dag, labeling_tasks

ROOT = "{{ var.value.fs_distributed_root }}"
START = datetime.fromisoformat(os.environ.get("FS_DISTRIBUTED_START", "2027-01-01") + "T00:00Z")
OPTIONS = json.loads(os.environ.get("FS_DISTRIBUTED_OPTIONS", '{"window": 7}'))

with daily_dag("label_on_dask", start_date=START, doc_md=__doc__) as dag:
    labeling_tasks(
        source=ROOT + "/votes/day={interval}",
        labels=ROOT + "/dask/labels/day={interval}",
        store=ROOT + "/dask/store",
        outlets=[Asset("fs_distributed_dask_labels")],
        storage_conn_id="fs_distributed_storage",
        dask_conn_id="fs_distributed_dask",
        **OPTIONS,
    )
