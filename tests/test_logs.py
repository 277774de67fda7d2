"""Tables whose log says which rows are live: Delta, Iceberg and the output of a Spark stream."""

import json
import os
import shutil
import struct
import uuid
import zlib
from datetime import date, datetime, time
from decimal import Decimal

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import catalog as catalogs
from pyiceberg import manifest
from pyiceberg.table import StaticTable
from pyiceberg.table.update import snapshot
from pyiceberg.transforms import BucketTransform, DayTransform
from pyiceberg.typedef import Record
from pyiceberg.types import LongType
from pyiceberg.utils.config import Config
from pyroaring import BitMap64
from support import assert_same_labels, sample

import fs_distributed as fsd
from fs_distributed._core.files import locate
from fs_distributed._jobs import job

EXPECTED = fsd.label(sample(), abstain=-1)
DELETED = [0, 3, 700, 1999]


def relabeled(frame):
    return fsd.label(frame, abstain=-1)


def delta_table(url, **options):
    """Its files hold three times its rows."""
    frame = sample().assign(day=lambda f: [date(2027, 1, 1 + i % 2) for i in f.id], shop="a b/c=%")
    for _ in range(3):
        deltalake.write_deltalake(url, frame, mode="overwrite", partition_by=["day", "shop"], **options)
    return frame


def test_a_delta_table_is_read_at_one_version_while_it_changes(cli, run_cli, tmp_path, monkeypatch):
    frame, solve = delta_table(table := tmp_path / "table"), job.solve_quietly
    cli("label", table / "day=2027-01-02", tmp_path / "day", "--abstain=-1")
    assert sorted(pd.read_parquet(tmp_path / "day").id) == frame.id[1::2].tolist()
    monkeypatch.setattr(job, "solve_quietly", lambda *given: deltalake.DeltaTable(table).delete() and solve(*given))
    cli("label", table, tmp_path / "out", "--abstain=-1")
    got = pd.read_parquet(tmp_path / "out").sort_values("id")
    assert (got.pop("day").tolist(), set(got.pop("shop"))) == (frame.day.tolist(), {"a b/c=%"})
    assert_same_labels(got, EXPECTED)
    assert json.loads(run_cli("show", tmp_path / "out", "--json"))["snapshot"]["version"] == 2
    with pytest.raises(SystemExit, match="only a table of plain parts"):
        cli("label", tmp_path / "day", table, "--abstain=-1", "--prefix=new_", "--overwrite", "--output-format=csv")


def test_a_delta_output_is_replaced_in_one_commit_and_keeps_its_history(cli, tmp_path):
    moment = pd.Timestamp("2027-01-02 03:04:05.678901").as_unit("us")
    others = {"naive": moment, "zoned": moment.tz_localize("Asia/Tokyo"), "price": Decimal("1.25"), "raw": b"\xff"}
    frame = sample().assign(**others, small=np.uint8(200), tags=[["a"]] * 2000)
    frame.to_parquet(source := tmp_path / "in.parquet")
    cli("label", source, out := tmp_path / "out", "--abstain=-1", "--output-format=delta", "--partition-by=truth")
    cli("label", source, out, "--abstain=-1", "--overwrite", "--no-probabilities")
    table = deltalake.DeltaTable(out)
    assert (table.version(), table.metadata().partition_columns) == (1, ["truth"])
    got = table.to_pyarrow_table().to_pandas()
    assert [name for name in got if name.startswith("fs_")] == ["fs_label", "fs_confidence", "fs_n_votes"]
    assert got[[*others, "small"]].drop_duplicates().to_dict("records") == [others | {"small": 200}]
    assert_same_labels(deltalake.DeltaTable(out, version=0).to_pyarrow_table().to_pandas()[list(EXPECTED)], EXPECTED)
    with pytest.raises(SystemExit, match="differ from the output in 'fs_proba_0'"):
        cli("label", source, out, "--abstain=-1", "--overwrite", "--partition-by=truth")
    table.alter.add_constraint({"known": "id >= 0"})
    with pytest.raises(SystemExit, match="constraints"):
        cli("label", source, out, "--abstain=-1", "--overwrite")


def test_a_delta_table_on_s3_that_gained_a_column(run_cli, bucket):
    options = {"storage_options": {"aws_allow_http": "true"}}
    deltalake.write_deltalake(f"{bucket}/table", sample()[:500].drop(columns="truth"), **options)
    deltalake.write_deltalake(f"{bucket}/table", sample()[500:], mode="append", schema_mode="merge", **options)
    run_cli("label", f"{bucket}/table", f"{bucket}/out.csv", "--abstain=-1")
    got = pd.read_csv(f"{bucket}/out.csv")
    assert got.pop("truth").count() == 1500
    assert_same_labels(got, EXPECTED.drop(columns="truth"))


@pytest.mark.parametrize(
    ("log", "source", "message"),
    [
        ("metadata/00001-a.metadata.json", "table", "Cannot read the Iceberg table"),
        ("metadata/v1.metadata.json", "table/data", "part of the Iceberg table"),
        (".hoodie/hoodie.properties", "table/data/*.parquet", "Hudi"),
        ("_delta_log/00000000000000000000.json", "table", "Cannot read the Delta table"),
        ("_delta_log/00000000000000000000.json", "", "holds the Delta table"),
    ],
)
def test_a_table_that_cannot_be_read_by_its_log_is_never_read_as_loose_files(run_cli, tmp_path, log, source, message):
    for name in (log, "data/0.parquet"):
        (file := tmp_path / "lake" / "table" / name).parent.mkdir(parents=True)
        sample().to_parquet(file)
    with pytest.raises(SystemExit, match=message):
        run_cli("label", tmp_path / "lake" / source, tmp_path / "out", "--abstain=-1")


def test_orphans_beside_a_streams_log_are_left_out(cli, spark, tmp_path):
    (tmp_path / "in").mkdir()
    sample().to_parquet(tmp_path / "in" / "0.parquet")
    stream = spark.readStream.schema(spark.read.parquet(str(tmp_path / "in")).schema).parquet(str(tmp_path / "in"))
    writer = stream.writeStream.trigger(availableNow=True).partitionBy("truth")
    assert writer.start(str(tmp_path / "sink"), checkpointLocation=str(tmp_path / "checkpoint")).awaitTermination(200)
    sample().drop(columns="truth").to_parquet(tmp_path / "sink" / "truth=0" / f"part-{uuid.uuid4()}.parquet")
    cli("label", tmp_path / "sink", tmp_path / "out", "--abstain=-1")
    assert_same_labels(pd.read_parquet(tmp_path / "out")[list(EXPECTED)], EXPECTED)


def commit_to_delta(folder, *actions):
    """For what Spark writes and deltalake does not."""
    version = deltalake.DeltaTable(folder).version() + 1
    (folder / "_delta_log" / f"{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def first_actions(folder):
    lines = (folder / "_delta_log" / f"{0:020}.json").read_text().splitlines()
    return {name: action for line in lines for name, action in json.loads(line).items()}


def test_delta_with_deletion_vectors_and_renamed_columns(cli, tmp_path):
    settings = {"delta.enableDeletionVectors": "true", "delta.columnMapping.mode": "name"}
    frame = sample().assign(about=[{"old": [{"n": i}]} for i in range(2000)], day="a")
    properties = deltalake.WriterProperties(max_row_group_size=300)
    table = tmp_path / "a table%"
    deltalake.write_deltalake(table, frame, partition_by="day", configuration=settings, writer_properties=properties)
    first, bitmap = first_actions(table), struct.pack("<i", 1681511377) + BitMap64(DELETED).serialize()
    (file := tmp_path / "vector.bin").write_bytes(
        b"\1" + struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))
    )
    vector = {"storageType": "p", "pathOrInlineDv": file.as_uri(), "offset": 1, "sizeInBytes": len(bitmap)}
    swapped = first["metaData"]["schemaString"].replace('"lf_0"', '"x"').replace('"lf_1"', '"lf_0"')
    commit_to_delta(
        table,
        {"metaData": first["metaData"] | {"schemaString": swapped.replace('"x"', '"lf_1"').replace('"old"', '"new"')}},
        {"remove": {"path": first["add"]["path"], "dataChange": True}},
        {"add": first["add"] | {"deletionVector": vector | {"cardinality": len(DELETED)}}},
    )
    cli("label", table, tmp_path / "out", "--abstain=-1", "--where=id NOT IN (5) AND (id < 300 OR id >= 600)")
    got = pd.read_parquet(tmp_path / "out")
    expected = sample().rename(columns={"lf_0": "lf_1", "lf_1": "lf_0"}).drop([5, *DELETED, *range(300, 600)])
    assert [cell["new"][0]["n"] for cell in got.pop("about")] == got.id.tolist()
    assert (set(got.pop("day")), got.lf_0.tolist()) == ({"a"}, expected.lf_0.tolist())
    assert_same_labels(got, relabeled(expected))


def test_a_delta_feature_that_changes_what_files_mean_is_refused_by_name(run_cli, tmp_path):
    deltalake.write_deltalake(table := tmp_path / "table", sample())
    features = {"readerFeatures": ["typeWidening"], "writerFeatures": ["typeWidening"]}
    commit_to_delta(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    with pytest.raises(SystemExit, match=r"(?i)typeWidening"):
        run_cli("label", table, tmp_path / "out", "--abstain=-1")


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    """PyIceberg's default, set up as a user would."""
    monkeypatch.setenv("PYICEBERG_CATALOG__DEFAULT__URI", f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setenv("PYICEBERG_CATALOG__DEFAULT__WAREHOUSE", f"file://{tmp_path}/warehouse")
    monkeypatch.setenv("PYICEBERG_CATALOG__DEFAULT__S3__ENDPOINT", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("PYICEBERG_CATALOG__DEFAULT__PY_IO_IMPL", "pyiceberg.io.fsspec.FsspecFileIO")
    monkeypatch.setattr(catalogs, "_ENV_CONFIG", Config())  # It is read once, on import.
    (made := catalogs.load_catalog()).create_namespace("lake")
    return made


def iceberg_table(catalog, frame, name="lake.votes", **options):
    rows = pa.Table.from_pandas(frame, preserve_index=False)
    table = catalog.create_table(name, rows.schema, **options)
    table.append(rows)
    return table


def folder_of(table):
    return table.location().removeprefix("file://")


def delete_by_position(table, positions, monkeypatch):
    """As Spark's merge-on-read does. PyIceberg writes no delete files, so its manifest is marked as one of them."""
    (task,) = table.scan().plan_files()
    rows = pa.table({"file_path": [task.file.file_path] * len(positions), "pos": positions})
    pq.write_table(rows, path := f"{folder_of(table)}/data/deletes.parquet")
    file = manifest.DataFile.from_args(
        content=manifest.DataFileContent.POSITION_DELETES,
        file_path=f"file://{path}",
        file_format=manifest.FileFormat.PARQUET,
        partition=Record(),
        record_count=len(rows),
        file_size_in_bytes=1,
    )
    file.spec_id = 0
    with monkeypatch.context() as patch:
        patch.setattr(manifest.ManifestWriterV2, "content", lambda self: manifest.ManifestContent.DELETES)
        patch.setattr(snapshot.SnapshotSummaryCollector, "add_file", lambda *arguments, **options: None)
        with table.transaction() as change, change.update_snapshot().fast_append() as commit:
            commit.append_data_file(file)
    assert len(table.scan().to_arrow()) == task.file.record_count - len(positions)


def test_iceberg_with_deleted_rows_and_renamed_columns_wherever_it_was_moved(cli, catalog, tmp_path, monkeypatch):
    about = [[{"old": i, "gone": 1}] * (i % 2) for i in range(2000)]
    table = iceberg_table(
        catalog, sample().assign(about=about, note=1), properties={"write.parquet.row-group-limit": "300"}
    )
    delete_by_position(table, DELETED, monkeypatch)
    with table.update_schema() as columns:
        columns.rename_column("lf_0", "lf_first").rename_column("about.old", "new")
        columns.delete_column("note").delete_column("about.gone")
    with table.update_schema() as columns:
        columns.add_column("note", LongType())
    shutil.move(folder_of(table), tmp_path / "moved")
    cli("label", tmp_path / "moved", tmp_path / "out", "--abstain=-1")
    got = pq.read_table(tmp_path / "out").sort_by("id")
    assert got["about"].to_pylist() == [[{"new": i}] * (i % 2) for i in got["id"].to_pylist()]
    assert got["note"].null_count == 1996
    expected = relabeled(sample().drop(DELETED).rename(columns={"lf_0": "lf_first"}))
    assert_same_labels(got.drop_columns(["about", "note"]).to_pandas(), expected)


def test_an_iceberg_table_is_read_at_one_version_while_it_changes(run_cli, catalog, tmp_path, monkeypatch):
    table, solve = iceberg_table(catalog, sample(100)), job.solve_quietly
    first = table.metadata_location
    table.overwrite(pa.Table.from_pandas(sample()))
    version = table.current_snapshot().snapshot_id
    assert json.loads(run_cli("count", first, tmp_path / "counts.npz", "--json"))["rows"] == 100
    monkeypatch.setattr(job, "solve_quietly", lambda *given: table.delete() or solve(*given))
    run_cli("label", "table:lake.votes", tmp_path / "out", "--abstain=-1")
    assert_same_labels(pd.read_parquet(tmp_path / "out"), EXPECTED)
    assert json.loads(run_cli("show", tmp_path / "out", "--json"))["snapshot"]["version"] == version
    with pytest.raises(SystemExit, match="no rows"):
        run_cli("fit", folder_of(table), tmp_path / "model.json")
    catalog.drop_table("lake.votes")
    iceberg_table(catalog, sample())
    with pytest.raises(SystemExit, match="Only its catalog knows"):
        run_cli("fit", folder_of(table), tmp_path / "model.json")


def test_a_catalogs_iceberg_table_keeps_its_partitioning_and_history(run_cli, catalog, tmp_path):
    frame = sample().assign(at=pd.to_datetime(np.arange(2000) % 3, unit="D").as_unit("us"))
    votes = iceberg_table(catalog, frame)
    run_cli("label", "table:default.lake.votes", "table:lake.labels", "--abstain=-1")
    with catalog.load_table("lake.labels").update_spec() as spec:
        spec.add_field("at", DayTransform()).add_field("id", BucketTransform(2))
    arguments = ("label", "table:lake.votes", "table:lake.labels", "--abstain=-1", "--overwrite")
    again = (*arguments, "--where=at >= '1970-01-03'", "--partition-by=at,id", "--method=majority")
    for refused, message in [
        (arguments[:-1], "exists"),
        (again, "earlier partitioning"),
        ((*again, "--no-probabilities"), "differ from the output in 'fs_proba_0'"),
        (("label", "table:lake.votes", "table:lake.votes", "--overwrite"), "the input"),
        (("label", "table:lake.labels", folder_of(votes), "--overwrite"), "belongs to a catalog"),
        (("label", "table:lake.votes", "table:nowhere.labels", "--abstain=-1"), "nowhere"),
    ]:
        with pytest.raises(SystemExit, match=message):
            run_cli(*refused)
    run_cli(*arguments)
    run_cli(*again)
    labels, last = catalog.load_table("lake.labels"), frame[2::3]
    assert (len(labels.snapshots()), len(labels.inspect.partitions())) == (3, 6)
    assert_same_labels(labels.scan("at < '1970-01-03T00:00:00'").to_pandas(), relabeled(frame).drop(last.index))
    expected = fsd.label(last, abstain=-1, method="majority")
    assert_same_labels(labels.scan("at >= '1970-01-03T00:00:00'").to_pandas(), expected)
    assert_same_labels(labels.scan(snapshot_id=labels.snapshots()[0].snapshot_id).to_pandas(), relabeled(frame))
    assert json.loads(run_cli("show", folder_of(labels), "--json"))["rows"] == len(last)
    for task in labels.scan("at < '1970-01-03T00:00:00'").plan_files():
        labels.io.delete(task.file.file_path)
    counted = run_cli(
        "count", "table:lake.labels", tmp_path / "counts.npz", "--json", "--where=at>'1970-01-02 23:59:59.999999'"
    )
    assert json.loads(counted)["rows"] == len(last)


def test_a_catalogs_tables_on_s3_with_functions(run_cli, catalog, bucket, tmp_path):
    catalog.create_namespace("remote", {"location": f"{bucket}/remote"})
    iceberg_table(catalog, sample().rename(columns={"lf_0": "text"}), "remote.votes")
    (lfs := tmp_path / "lfs.py").write_text(
        "import fs_distributed as fsd\nlf_0 = fsd.labeling_function(name='lf_0')(lambda row: row.text)"
    )
    for _ in range(2):
        run_cli("label", "table:remote.votes", "table:remote.labels", "--abstain=-1", "--overwrite", "--functions", lfs)
    assert_same_labels(catalog.load_table("remote.labels").scan().to_pandas()[list(EXPECTED)], EXPECTED)
    assert not [name for name in locate(bucket).files() if "staging" in name]


def test_an_iceberg_folder_is_replaced_in_one_commit_with_its_types(cli, tmp_path):
    others = {"naive": datetime(2027, 1, 2, 3, 4, 5, 678901), "price": Decimal("1.25"), "raw": b"\xff", "a.b c": ""}
    others |= {"tags": [{"a": [1]}], "small": np.uint8(200)}
    rows = pa.table({**sample(), **{name: pa.repeat(cell, 2000) for name, cell in others.items()}})
    pq.write_table(rows, source := tmp_path / "in.parquet")
    cli("label", source, out := tmp_path / "out", "--abstain=-1", "--output-format=iceberg", "--partition-by=a.b c")
    cli("label", source, out, "--abstain=-1", "--overwrite", "--no-probabilities")
    table = StaticTable.from_metadata(str(out))
    assert [task.file.partition[0] for task in table.scan().plan_files()] == [""]
    got = table.scan().to_arrow()
    assert (len(got), got.column_names[-3:]) == (2000, ["fs_label", "fs_confidence", "fs_n_votes"])
    assert got.select(others).to_pylist() == [others] * 2000
    assert_same_labels(table.scan(snapshot_id=table.snapshots()[0].snapshot_id).to_pandas()[list(EXPECTED)], EXPECTED)


def test_of_two_jobs_that_replace_an_iceberg_folder_the_later_to_commit_fails(run_cli, tmp_path, monkeypatch):
    def solve_and_lose_the_race(*given):
        monkeypatch.setattr(job, "solve_quietly", solve)
        run_cli(*arguments, "--where=id < 100")
        return solve(*given)

    sample().assign(at=time(12)).to_parquet(source := tmp_path / "in.parquet")
    run_cli(
        *(arguments := ("label", source, tmp_path / "out", "--abstain=-1", "--output-format=iceberg", "--overwrite"))
    )
    solve = job.solve_quietly
    monkeypatch.setattr(job, "solve_quietly", solve_and_lose_the_race)
    with pytest.raises(SystemExit, match="Another writer"):
        run_cli(*arguments)
    assert StaticTable.from_metadata(str(tmp_path / "out")).scan().to_pandas()["at"].tolist() == [time(12)] * 100
