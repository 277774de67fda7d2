"""The whole job on Delta, Iceberg and S3, beside a plain copy by the same library."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.dataset
import pyarrow.parquet as pq
import s3fs
from harness import Shape, ratio, seconds, timed
from pyiceberg.catalog import load_catalog

from fs_distributed._jobs.job import Job

PARTS = 10


def label(source, output, **options):
    with Job.open(source, {"abstain": -1, "overwrite": True, **options}) as job:
        job.label(output)


@contextmanager
def s3_server():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test"}
    os.environ.update({f"AWS_{name}": value for name, value in settings.items()})
    command = [Path(sys.executable).with_name("moto_server"), "--host=127.0.0.1", f"--port={port}"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None and socket.socket().connect_ex(("127.0.0.1", port)):
                time.sleep(0.1)
            yield s3fs.S3FileSystem()
        finally:
            server.terminate()


def stores(context):
    folder = context.scratch / "delta"
    with s3_server() as store:
        store.mkdir("bucket")
        for shape in context.chosen([Shape(1_000_000), Shape(10_000_000), Shape(1_000_000, 500)]):
            part = pa.Table.from_pandas(Shape(shape.rows // PARTS, shape.lfs).votes())
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            catalog = load_catalog("own", uri=f"sqlite:///{folder}/catalog.db", warehouse=f"file://{folder}")
            catalog.create_namespace("lake")
            votes, copy = (catalog.create_table(f"lake.{name}", part.schema) for name in ("votes", "copy"))
            copy.append(part)
            for index in range(PARTS):
                votes.append(part)
                deltalake.write_deltalake(folder / "in", part, mode="append")
                pq.write_table(part, f"bucket/in/{index}.parquet", filesystem=store)

            def copy_delta():
                rows = deltalake.DeltaTable(folder / "in").to_pyarrow_dataset().scanner().to_reader()
                deltalake.write_deltalake(folder / "copy", rows, mode="overwrite")

            def copy_s3():
                rows, place = pyarrow.dataset.dataset("bucket/in", filesystem=store), {"filesystem": store}
                pyarrow.dataset.write_dataset(
                    rows, "bucket/copy", format="parquet", existing_data_behavior="delete_matching", **place
                )

            times = timed(
                3,
                copy_delta=copy_delta,
                delta=lambda: label(folder / "in", folder / "out", output_format="delta"),
                copy_iceberg=lambda: copy.overwrite(votes.scan().to_arrow()),
                iceberg=lambda: label(votes.location(), folder / "labels", output_format="iceberg"),
                copy_s3=copy_s3,
                s3=lambda: label("s3://bucket/in", "s3://bucket/out"),
            )
            yield {
                "votes": str(shape),
                "Delta copy": seconds(times["copy_delta"]),
                "Delta job": ratio(times["delta"] / times["copy_delta"]),
                "Iceberg copy": seconds(times["copy_iceberg"]),
                "Iceberg job": ratio(times["iceberg"] / times["copy_iceberg"]),
                "S3 copy": seconds(times["copy_s3"]),
                "S3 job": ratio(times["s3"] / times["copy_s3"]),
            }
