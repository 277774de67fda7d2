import os
import sys
import uuid
import warnings
from pathlib import Path

import pytest
from hypothesis import settings
from support import ENGINES, free_port, started, wait_for_port

from fs_distributed.cli import main

settings.register_profile("quick", max_examples=40, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
os.environ.update(PYSPARK_PYTHON=sys.executable, SPARK_LOCAL_IP="127.0.0.1")
os.environ["SPARK_CONF_DIR"] = str(Path(__file__).parent / "spark_conf")

# Set before any JVM or worker starts, so that none of them can reach another S3 than the tests' own.
S3_PORT = free_port()
os.environ.update(AWS_ENDPOINT_URL=f"http://127.0.0.1:{S3_PORT}", AWS_EC2_METADATA_DISABLED="true")
os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test-secret", AWS_REGION="us-east-1")


# Spark reads and writes these with the code that the tests run on Dask, and each case costs it seconds.
_SLOW_ON_SPARK = {"test_files", "test_where", "test_logs", "test_docs", "test_stores"}
# These go through the operations of a frame, which the conformance tests run on Spark.
_SLOW_ON_SPARK |= {"test_extending", "test_forms", "test_multilabel", "test_spans"}


def pytest_collection_modifyitems(items):
    for item in items:
        case, module = item.name.partition("[")[2], item.module.__name__
        repeats_classic_spark = "spark-connect" in case and not case.endswith(("ties]", "mixed types]"))
        if repeats_classic_spark or ("spark" in case and module in _SLOW_ON_SPARK):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public data is not beside this checkout")
    return folder


@pytest.fixture(scope="session")
def cluster():
    import dask
    from distributed import LocalCluster

    # Idle workers would otherwise spend a tenth of a core on watching themselves.
    quiet = {"worker.profile.enabled": False, "worker.memory.monitor-interval": "10s", "admin.tick.interval": "1s"}
    quiet |= {"admin.system-monitor.interval": "10s", "admin.system-monitor.gil.enabled": False}
    with dask.config.set({f"distributed.{name}": value for name, value in quiet.items()}):
        local = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0")
    with local:
        yield local


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    warehouse = str(tmp_path_factory.mktemp("warehouse"))
    session = SparkSession.builder.master("local[2]").config("spark.sql.warehouse.dir", warehouse).getOrCreate()
    yield session
    session.stop()


@pytest.fixture(scope="session")
def connect_session(tmp_path_factory):
    from pyspark.sql.connect.session import SparkSession

    port, folder = free_port(), tmp_path_factory.mktemp("connect")
    command = ["spark-submit", "--master=local[2]", "--class=org.apache.spark.sql.connect.service.SparkConnectServer"]
    command += [f"--conf=spark.connect.grpc.binding.{setting}" for setting in ("address=127.0.0.1", f"port={port}")]
    with started(command, folder):
        wait_for_port(port)
        session = SparkSession(f"sc://127.0.0.1:{port}")
        os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)
        yield session
        session.stop()


@pytest.fixture
def connect(connect_session, monkeypatch):
    """PySpark picks its back end by this variable, which lets one process test both."""
    monkeypatch.setenv("SPARK_CONNECT_MODE_ENABLED", "1")
    monkeypatch.setattr(type(connect_session), "_default_session", connect_session)
    monkeypatch.setattr(type(connect_session)._active_session, "session", connect_session, raising=False)
    return connect_session


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with started(["moto_server", "--host=127.0.0.1", f"--port={S3_PORT}"], tmp_path_factory.mktemp("s3")):
        wait_for_port(S3_PORT)
        yield


@pytest.fixture
def bucket(s3_server):
    """The URL of a new bucket on a real S3 server, which this process and its children reach."""
    import s3fs

    s3fs.S3FileSystem().mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


@pytest.fixture(params=ENGINES)
def engine(request):
    with ENGINES[request.param](request) as chosen:
        yield chosen


@pytest.fixture(params=["dask", "spark"])
def cli(request, run_cli):
    """The command line on each engine."""
    if request.param == "spark":
        request.getfixturevalue("spark")
    return lambda *arguments: run_cli(*arguments, f"--engine={request.param}")


@pytest.fixture
def run_cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process. Returns what it printed, or raises SystemExit with its error."""
    monkeypatch.setattr("signal.signal", lambda *arguments: None)

    def run(*arguments):
        capsys.readouterr()
        with warnings.catch_warnings():
            try:
                main(list(map(str, arguments)))
            except SystemExit as stop:
                if stop.code:
                    raise
        return capsys.readouterr().out

    return run
