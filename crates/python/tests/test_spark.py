"""On a real cluster: a master, and two executors that are processes of their own."""

import json
import os
import runpy
import struct
import sys
from contextlib import suppress
from datetime import date
from pathlib import Path

import geopandas
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
import sedonadb
import shapely
from conftest import CRSS, DOCUMENT, FLAGS, VALUES, assert_moved, parcels, program
from pyspark.sql import SparkSession

import datumsync.spark
from datumsync import _scan

ROWS = 12_000
PAIR = {"east": "Y", "north": "X"}
# On a busy machine, the defaults start with one executor, replace a slow one, or give up on a socket after 15 s.
TIME_OUTS = ["spark.scheduler.maxRegisteredResourcesWaitingTime", "spark.network.timeout"]
TIME_OUTS += ["spark.python.authenticate.socketTimeout", "spark.rpc.io.connectionTimeout"]
MARKS = [form for value in VALUES.values() for form in (str(abs(value)).encode(), struct.pack(">d", value))]
MARKS += [struct.pack("<d", value) for value in VALUES.values()]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """All that Spark writes: the executors' folders and logs, its local directories, and the event log."""
    home = tmp_path_factory.mktemp("spark")
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    for name in ("conf", "local", "events"):
        (home / name).mkdir()
    (home / "RELEASE").touch()
    log = {"rootLogger.level": "info", "rootLogger.appenderRef.file.ref": "file", "appender.file.type": "File"}
    log |= {"appender.file.name": "file", "appender.file.fileName": home / "spark.log"}
    (home / "conf/log4j2.properties").write_text("".join(f"{key} = {value}\n" for key, value in log.items()))
    return home


@pytest.fixture(scope="module")
def spark(home):
    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": str(home / "events"),
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.cores.max": "2",
        "spark.worker.timeout": "900",
        "spark.task.maxFailures": "2",
        "spark.sql.warehouse.dir": str(home / "warehouse"),
        # Every port is then one that the system chose.
        "spark.master.rest.enabled": "false",
        **dict.fromkeys(TIME_OUTS, "900s"),
        # Compression would hide a leak from the search.
        **{f"spark.{what}.compress": "false" for what in ("eventLog", "broadcast", "shuffle", "shuffle.spill")},
    }
    with pytest.MonkeyPatch.context() as patch:
        places = {"SPARK_HOME": home, "SPARK_LOCAL_DIRS": home / "local", "PYSPARK_PYTHON": sys.executable}
        for name, value in (places | {"SPARK_LOCAL_IP": "127.0.0.1", "SPARK_SCALA_VERSION": "2.13"}).items():
            patch.setenv(name, str(value))
        patch.chdir(home)
        session = SparkSession.builder.master("local-cluster[2,1,1024]").config(map=settings).getOrCreate()
        yield session
        gateway = session.sparkContext._gateway
        session.stop()
        gateway.proc.stdin.close()
        gateway.proc.wait()


@pytest.fixture(scope="module")
def city(tmp_path_factory, dongle):
    """A partitioned table, and in `expected` what the program makes of the same rows."""
    folder = tmp_path_factory.mktemp("city")
    frame = parcels(ROWS).rename_geometry("geom")
    frame = frame.assign(county=frame.code % 3, X=frame.centroid.y, Y=frame.centroid.x)
    frame.loc[5, ["geom", "X", "Y"]] = None
    frame.to_parquet(folder / "whole.parquet")
    pair = ["--east", "Y", "--north", "X"]
    program("convert", folder / "whole.parquet", folder / "expected.parquet", *FLAGS, *pair, "--parameters", dongle)
    table = pa.Table.from_pandas(frame.to_wkb())
    pq.write_to_dataset(table, folder / "with-pairs", partition_cols=["county"])
    pq.write_to_dataset(table.drop_columns(["X", "Y"]), folder / "parcels", partition_cols=["county"])
    return folder


def expected(city, *columns):
    return pq.read_table(city / "expected.parquet", columns=list(columns)).to_pydict()


def leaks(home):
    def has_a_mark(file):
        # Spark's cleaner may remove a file at any time.
        with suppress(FileNotFoundError):
            content = file.read_bytes() if file.is_file() else b""
            return any(mark in content for mark in MARKS)

    return list(filter(has_a_mark, (Path(folder, name) for folder, _, names in os.walk(home) for name in names)))


def on_every_executor(rows):
    """A barrier puts a task on each executor, and allows no retry on the other one."""
    return rows.mapInArrow(lambda batches: batches, rows.schema, barrier=True)


def test_geometries_and_pairs_get_the_programs_bits_and_cannot_be_moved_twice(spark, city, provider):
    rows = spark.read.parquet(str(city / "with-pairs"))
    moved = datumsync.spark.transform(rows, geometry="geom", coordinates=PAIR, parameters=provider, **CRSS)
    columns = ["code", "holder", "geom", "X", "Y"]
    assert moved.toArrow().sort_by("code").select(columns).to_pydict() == expected(city, *columns)
    with pytest.raises(datumsync.DataError, match="may be transformed already"):
        datumsync.spark.transform(moved.filter("code > 1"), geometry="geom", parameters=provider, **CRSS)


def test_the_example_writes_geoparquet_that_sedona_and_geopandas_read(spark, city, provider):
    example = runpy.run_path(str(Path(__file__).parent.parent / "examples/convert_table.py"))
    assert example["convert_table"](spark, str(city / "parcels"), str(city / "out"), provider["command"]) == ROWS
    assert sorted(path.name for path in (city / "out").iterdir()) == ["_SUCCESS", "county=0", "county=1", "county=2"]
    sedona = sedonadb.connect()
    sedona.read_parquet([str(path) for path in (city / "out").rglob("*.parquet")]).to_view("parcels")
    read = sedona.sql("SELECT ST_AsBinary(geom) AS geom, ST_SRID(geom) AS srid FROM parcels ORDER BY code")
    read = read.to_arrow_table().to_pydict()
    assert read["geom"] == expected(city, "geom")["geom"] and set(read["srid"]) == {4547, None}
    assert geopandas.read_parquet(city / "out/county=1").crs.to_epsg() == 4547
    assert spark.read.parquet(str(city / "out")).filter("county = code % 3").count() == ROWS


def test_the_crs_of_geoparquet_is_used_checked_and_kept(spark, city, provider, tmp_path):
    settings = {"geometry": "geom", "parameters": provider}
    rows = spark.read.parquet(str(city / "whole.parquet")).select("code", "geom").where("code < 3")
    datumsync.spark.convert(rows, tmp_path / "越秀 1", to_crs=4547, **settings)
    moved = spark.read.parquet(str(tmp_path / "越秀 1"))
    assert moved.toArrow().sort_by("code")["geom"].to_pylist() == expected(city, "geom")["geom"][:3]
    with pytest.raises(datumsync.DataError, match="may be transformed already"):
        datumsync.spark.transform(moved.join(spark.range(2).toDF("code"), "code"), **settings, **CRSS)
    datumsync.spark.write_geoparquet(moved, f"file:{tmp_path}/copy", geometry="geom")
    assert geopandas.read_parquet(tmp_path / "copy").crs.to_epsg() == 4547
    computed = moved.selectExpr("coalesce(geom, X'') AS geom")
    assert datumsync.spark.transform(computed, **settings, **CRSS).count() == 3


def test_a_partition_without_a_name_is_refused(spark, tmp_path):
    rows = spark.range(0, 3, 1, 1).selectExpr("X'' AS geom", "array('a', null, '')[id] AS county")
    with pytest.raises(Exception, match="'county' holds an empty text"):
        datumsync.spark.write_geoparquet(rows, tmp_path, geometry="geom", partition_by="county")
    assert datumsync.spark.write_geoparquet(rows.limit(2), tmp_path, geometry="geom", partition_by="county") == 2


def is_read_directly(rows):
    """If so, the rows must be those that Spark reads."""
    marks, read = _scan.source(rows)
    if marks is rows:
        return False
    assert marks.mapInArrow(read, rows.schema).toArrow().sort_by("code") == rows.toArrow().sort_by("code")
    return True


def test_workers_read_each_row_group_once_however_spark_splits_the_files(spark, tmp_path):
    start = 0
    for name, sizes in {"a": [3000, 1, 0, 2, 700, 2500, 5], "b #1 %41": [1], "empty": []}.items():
        with pq.ParquetWriter(tmp_path / f"{name}.parquet", pa.schema({"code": pa.int64()})) as writer:
            for size in sizes:
                writer.write_table(pa.table({"code": pa.array(range(start, start := start + size), pa.int64())}))
    spark.conf.set("spark.sql.files.maxPartitionBytes", "12k")
    try:
        rows = spark.read.parquet(str(tmp_path))
        assert rows.rdd.getNumPartitions() > 4 and is_read_directly(rows)
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    spark.conf.set("spark.sql.files.minPartitionNum", "1")
    try:
        twice = spark.read.parquet(*[str(tmp_path / "a.parquet")] * 2)
        assert twice.rdd.getNumPartitions() == 1 and is_read_directly(twice)
    finally:
        spark.conf.unset("spark.sql.files.minPartitionNum")


def test_workers_read_what_spark_wrote_as_spark_does(spark, tmp_path):
    columns = ["id AS code", "timestamp'1500-03-01 01:02:03.456789' AS built", "date'1500-03-01' AS day"]
    columns += ["timestamp_ntz'2020-01-02 03:04:05' AS local", "cast(id / 7 AS decimal(9, 2)) AS `a.b`", "1Y AS tiny"]
    columns += ["array(id, null) AS list", "map('k', named_struct('at', now(), 'b', X'00')) AS map", "id > 2 AS ok"]
    columns += ["element_at(array('x y%/', null), int(id % 2) + 1) AS `coun.ty`", "date'2020-01-01' AS since"]
    spark.range(0, 6, 1, 1).selectExpr(*columns).write.partitionBy("coun.ty", "since").parquet(str(tmp_path / "t"))
    rows = spark.read.parquet(str(tmp_path / "t"))
    assert is_read_directly(rows)
    assert is_read_directly(rows.where("`coun.ty` IS NULL").select("since", "code"))
    assert not is_read_directly(rows.where("code > 2"))
    assert not is_read_directly(rows.withColumn("code", rows.code + 1))
    assert not is_read_directly(rows.cache())
    rows.unpersist()


def test_workers_read_arrows_other_layouts_but_leave_to_spark_what_it_reads_differently(spark, tmp_path):
    def folder(name, *tables, **options):
        (tmp_path / name).mkdir()
        for number, table in enumerate(tables):
            pq.write_table(table, tmp_path / name / f"{number}.parquet", **options)
        return str(tmp_path / name)

    old = pa.table({"code": [1], "day": [date(1500, 3, 1)]})
    layouts = {"wide": pa.array(["王"], pa.large_string()), "coded": pa.array(["a"]).dictionary_encode()}
    layouts |= {"code": [1], "at": pa.array([1500], pa.timestamp("ms", "Asia/Shanghai"))}
    assert is_read_directly(spark.read.parquet(folder("layouts", pa.table(layouts))))
    julian = old.replace_schema_metadata({"org.apache.spark.version": "3.5.0", "org.apache.spark.legacyDateTime": ""})
    assert not is_read_directly(spark.read.parquet(folder("julian", julian)))
    assert not is_read_directly(spark.read.option("datetimeRebaseMode", "LEGACY").parquet(folder("option", old)))
    assert not is_read_directly(spark.read.parquet(folder("int96", pa.table(layouts), flavor="spark")))
    reserved = pa.table({"code": [1], "_tmp_metadata_row_index": [5]})
    assert not is_read_directly(spark.read.parquet(folder("reserved", reserved)))
    grown = folder("grown", old, pa.table({"code": [2]}))
    assert not is_read_directly(spark.read.option("mergeSchema", True).parquet(grown))


def test_rows_get_the_same_bits_through_the_jvm_and_a_chinese_partition_keeps_its_name(spark, city, provider, tmp_path):
    rows = spark.read.parquet(str(city / "parcels"))
    for name, each in {"direct": rows, "jvm": rows.where("code % 1 = 0")}.items():
        settings = {"geometry": "geom", "partition_by": "holder", "parameters": provider, **CRSS}
        assert datumsync.spark.convert(each, tmp_path / name, **settings) == ROWS
        written = spark.read.parquet(str(tmp_path / name)).toArrow().sort_by("code")
        assert written.select(["holder", "geom"]).to_pydict() == expected(city, "holder", "geom")
    assert pq.read_table(tmp_path / "direct").sort_by("code") == pq.read_table(tmp_path / "jvm").sort_by("code")


def test_a_retried_task_adds_no_row_and_a_failed_job_keeps_the_old_table(spark, city, provider, tmp_path):
    def failing(attempts):
        def run(batches):
            yield from batches
            if pyspark.TaskContext.get().attemptNumber() < attempts:
                raise OSError("the disk hiccuped")

        return run

    rows = spark.read.parquet(str(city / "parcels"))
    moved = datumsync.spark.transform(rows, geometry="geom", rejects="why", parameters=provider, **CRSS)
    target = tmp_path / "out"
    assert datumsync.spark.write_geoparquet(moved.mapInArrow(failing(1), moved.schema), target, geometry="geom") == ROWS
    files = sorted(target.rglob("*"))
    with pytest.raises(datumsync.UsageError, match="not empty"):
        datumsync.spark.write_geoparquet(moved, target, geometry="geom")
    with pytest.raises(datumsync.UsageError, match="more than a Parquet table"):
        datumsync.spark.write_geoparquet(moved, tmp_path, geometry="geom", overwrite=True)
    with pytest.raises(Exception, match="hiccuped"):
        failed = rows.coalesce(1).mapInArrow(failing(2), rows.schema)
        datumsync.spark.write_geoparquet(failed, target, geometry="geom", overwrite=True)
    assert sorted(target.rglob("*")) == files
    written = geopandas.read_parquet(target).sort_values("code")
    assert shapely.to_wkb(written.geom.array).tolist() == expected(city, "geom")["geom"]
    assert written.crs.to_epsg() == 4547 and written.why.isna().all()
    assert datumsync.spark.write_geoparquet(rows.limit(7), target, geometry="geom", overwrite=True) == 7
    assert len(geopandas.read_parquet(target)) == 7


def test_an_executor_that_gets_other_parameters_fails_the_job(spark, city, dongle, tmp_path):
    # An executor's folder is named after its number, and the provider runs there.
    for number in range(2):
        document = DOCUMENT | {"parameters": VALUES | {"tx": VALUES["tx"] + number / 1000}}
        (tmp_path / str(number)).write_text(json.dumps(document))
    provider = {"command": ["sh", "-c", 'cat "$0/${PWD##*/}"', str(tmp_path)]}
    rows = spark.read.parquet(str(city / "parcels"))
    moved = datumsync.spark.transform(rows, geometry="geom", parameters=provider, **CRSS)
    with pytest.raises(Exception, match="this executor got other parameters") as caught:
        on_every_executor(moved).collect()
    assert not any(mark in str(caught.value).encode() for mark in MARKS)


def test_ewkb_is_held_to_its_srid(spark, provider):
    def moved(srid):
        ewkb = shapely.to_wkb(shapely.set_srid(place, srid), include_srid=True)
        rows = spark.range(0, 1, 1, 1).selectExpr(f"X'{ewkb.hex()}' AS geom")
        return datumsync.spark.transform(rows, geometry="geom", parameters=provider, **CRSS).collect()[0].geom

    place = shapely.Point(430_000, 2_550_000)
    assert_moved(place, shapely.from_wkb(bytes(moved(2435))))
    with pytest.raises(Exception, match="SRID 4547"):
        moved(4547)


def test_a_column_that_repeats_coordinates_fails_the_job(spark, city, provider):
    rows = spark.read.parquet(str(city / "with-pairs")).coalesce(1)
    with pytest.raises(Exception, match="source coordinates stand in column"):
        datumsync.spark.transform(rows, geometry="geom", parameters=provider, **CRSS).collect()


def test_secret_parameters_withhold_metadata_and_refuse_a_geometry_left_behind(spark, city, provider, tmp_path):
    rows = spark.read.parquet(str(city / "parcels")).withMetadata("holder", {"comment": "from 40120.5 28011.2"})
    moved = datumsync.spark.transform(rows, geometry="geom", parameters=provider, **CRSS)
    assert moved.schema["holder"].metadata == {}
    twice = rows.withColumn("outline", rows.geom).withMetadata("outline", {"crs": ""})
    parcels(2).rename_geometry("geom").assign(outline=parcels(2).geometry.to_crs(4214)).to_parquet(tmp_path / "two")
    for each in (twice, spark.read.parquet(str(tmp_path / "two"))):
        with pytest.raises(datumsync.DataError, match='column "outline"'):
            datumsync.spark.transform(each, geometry="geom", parameters=provider, **CRSS)


def test_what_cannot_work_is_refused_before_any_row_is_read(spark, city):
    rows = spark.read.parquet(str(city / "parcels"))
    token = {"pkcs11": {"module": "libtoken.so", "token": "survey", "label": "city", "pin": "1234"}}
    for error, words, settings in [
        (datumsync.UsageError, "PIN", {"parameters": token, **CRSS}),
        (datumsync.UsageError, "not binary", {"geometry": "code", **CRSS}),
        (datumsync.UsageError, "extent", {"from_crs": 4284, "to_crs": 4326}),
        (datumsync.ParametersError, "refused", {"parameters": {"command": ["false"]}, **CRSS}),
    ]:
        with pytest.raises(error, match=words):
            datumsync.spark.transform(rows, **{"geometry": "geom"} | settings)
    boxed = rows.selectExpr("geom", "named_struct('xmin', 0, 'ymin', 0, 'xmax', 1, 'ymax', 1) AS bbox")
    with pytest.raises(datumsync.DataError, match="bounding boxes"):
        datumsync.spark.transform(boxed, geometry="geom", parameters=DOCUMENT, **CRSS)


def test_no_parameter_is_in_sparks_folders_or_logs_and_a_planted_one_is_found(spark, city, provider, home):
    rows = spark.read.parquet(str(city / "parcels"))
    moved = datumsync.spark.transform(rows, geometry="geom", parameters=provider, **CRSS)
    stored = on_every_executor(moved).repartition(2)
    assert stored.persist(pyspark.StorageLevel.DISK_ONLY).count() == ROWS
    logs = [path.read_text() for path in home.glob("work/*/*/stderr")]
    assert len(logs) == 2 and all('"event":"released"' in log for log in logs)
    assert leaks(home) == []

    planted = spark.sparkContext.broadcast(DOCUMENT)
    assert leaks(home)
    planted.destroy()
