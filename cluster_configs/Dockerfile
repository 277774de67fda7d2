# Worker images. From the project's root:
#   docker build -f cluster_configs/Dockerfile -t fs-distributed:0.1.0 .
#   docker build -f cluster_configs/Dockerfile -t fs-distributed-spark:0.1.0 --target spark .

FROM apache/spark:4.3.0-java21-python3 AS spark-distribution

FROM python:3.14-slim-bookworm AS base
COPY pyproject.toml constraints.txt README.md /opt/fs-distributed/
COPY fs_distributed /opt/fs-distributed/fs_distributed
COPY pipelines /opt/fs-distributed/pipelines
RUN pip install --no-cache-dir --constraint /opt/fs-distributed/constraints.txt /opt/fs-distributed \
    && useradd --uid 1000 --create-home worker
# The engine runs a task per core, so libraries must not start threads. Kernels compile for each node's CPU.
ENV OMP_NUM_THREADS=1 NUMBA_CACHE_DIR=/tmp/numba
WORKDIR /home/worker

# Spark's own entry point starts drivers and executors on Kubernetes.
FROM base AS spark
RUN apt-get update && apt-get install -y --no-install-recommends openjdk-17-jre-headless tini procps \
    && rm -rf /var/lib/apt/lists/*
COPY --from=spark-distribution /opt/spark /opt/spark
COPY --from=spark-distribution /opt/entrypoint.sh /opt/entrypoint.sh
ENV SPARK_HOME=/opt/spark
USER 1000
ENTRYPOINT ["/opt/entrypoint.sh"]

FROM base AS dask
USER 1000
CMD ["fs-distributed", "--help"]
