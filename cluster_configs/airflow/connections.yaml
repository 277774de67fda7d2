# Load with: airflow connections import cluster_configs/airflow/connections.yaml
# These values run everything on one machine. Put real credentials in a secrets backend, never here.

fs_distributed_storage:
  conn_type: generic
  description: >-
    Extra holds fsspec's storage options, such as {"endpoint_url": ...} for S3. While it is empty, the
    file system finds its own credentials, in the environment or from the machine's role.

fs_distributed_dask:
  conn_type: generic
  description: >-
    Host and port of a Dask scheduler; schema tls for a TLS one. While the host is empty, Dask runs on
    threads inside the task.

fs_distributed_spark:
  conn_type: spark
  description: The master, such as spark://127.0.0.1 with port 7077, yarn or k8s://...
  host: local[*]
  extra:
    deploy-mode: client # A standalone master refuses cluster mode for Python.
