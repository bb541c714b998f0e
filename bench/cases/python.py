"""The Python package beside pyproj, GeoPandas and the program, and on Spark.

crates/python/benchmark.py times the work in memory. The wheel is built, unless DATUMSYNC_WHEEL names one.
"""

import json
import os
import sqlite3
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from pathlib import Path
from statistics import median

from bench import city, shapes
from bench.cases import Case
from bench.compare import compare
from bench.harness import ROOT, Bench, remove_database
from bench.models import BURSA_WOLF, TARGET_EPSG
from bench.report import Row

SECRET = "with secret parameters"
PYTHON = ROOT / "target/python-venv/bin/python"
PER_SECOND = {"s": 1, "ms": 1e3, "µs": 1e6}

# Both run the same library, so the target only allows for noise.
LIKE_THE_PROGRAM = 0.9

# The caller's Python is running already, so its start is not timed.
TIMED_CALL = """
import json, sys, time, datumsync
command, paths, options = getattr(datumsync, sys.argv[1]), sys.argv[3:], json.loads(sys.argv[2])
start = time.perf_counter()
command(*paths, **options)
print(time.perf_counter() - start)
"""

# The work, its unit, the peer and the target.
ROWS: dict[str, tuple[str, str, str, float | None]] = {
    "arrays": ("the city's vertices as NumPy arrays", "s", "pyproj", 40),
    "frame": ("the city as a GeoDataFrame", "s", "to_crs", 10),
    "one point": ("a call with one point", "µs", "pyproj", 1),
    "one point, secret": (f"a call with one point, {SECRET}", "µs", "pyproj", 1),
    "ten points": ("a call with ten points", "µs", "pyproj", 1),
    "ten points, secret": (f"a call with ten points, {SECRET}", "µs", "pyproj", 1),
    "survey arrays": ("20M points as NumPy arrays", "s", "pyproj", 40),
    "survey columns": ("20M points as columns of a DataFrame", "s", "pyproj", 1),
    "ten rows": ("a GeoDataFrame of 10 rows", "ms", "to_crs", 1),
    "points": ("a GeoDataFrame of 2M points", "s", "to_crs", 1),
    "wide": ("a GeoDataFrame of 200 columns", "s", "to_crs", 1),
    "coasts": ("a GeoDataFrame of million-vertex polygons", "s", "to_crs", 1),
    "text keys": ("a GeoDataFrame indexed by text", "s", "to_crs", 1),
    "ten rows, secret": (f"a GeoDataFrame of 10 rows, {SECRET}", "ms", "to_crs", 1),
    "wide, secret": (f"a GeoDataFrame of 200 columns, {SECRET}", "s", "to_crs", 1),
    "text keys, secret": (f"a GeoDataFrame indexed by text, {SECRET}", "s", "to_crs", 1),
    "spark convert": (f"the city on Spark, to GeoParquet, {SECRET}", "s", "pyproj and shapely", 3),
    "spark convert, filtered": ("the same, with a filter that Spark applies", "s", "pyproj and shapely", None),
    "spark transform": ("the same, by `transform` and Spark's own writer", "s", "pyproj and shapely", 3),
    "spark floor": ("the same, by a `mapInArrow` that does nothing", "s", "pyproj and shapely", None),
    "spark transform, unwritten": ("`transform` with no writer, on either side", "s", "pyproj and shapely", 3),
}


@cache
def wheel() -> str:
    subprocess.run(["bash", "-ec", 'source "$0"; setup_python_package', ROOT / "packaging/setup.sh"], check=True)
    build = [str(ROOT / "scripts/package"), "wheel"]
    return os.environ.get("DATUMSYNC_WHEEL") or subprocess.check_output(build, text=True).strip()


def with_package(bench: Bench) -> dict[str, str]:
    with zipfile.ZipFile(wheel()) as archive:
        archive.extractall(bench.scratch / "package")
    return os.environ | {"PYTHONPATH": str(bench.scratch / "package")}


def race(bench: Bench, *parts: str) -> Iterator[Row]:
    """Each part has a process of its own, since a secret changes one for good."""
    environment, timer = with_package(bench), [PYTHON, ROOT / "crates/python/benchmark.py"]
    inputs = [bench.city(), BURSA_WOLF.write(bench.scratch), bench.scratch]
    for part in parts:
        output = bench.measure([*timer, *inputs, str(bench.runs), str(bench.scale), part], None, environment).output
        for result in map(json.loads, output.splitlines()):
            work, unit, peer, target = ROWS[result["work"]]
            yield Row(work, PER_SECOND[unit] * result["ours"], unit, peer, PER_SECOND[unit] * result["peer"], target)


def commands(bench: Bench) -> Iterator[Row]:
    environment = with_package(bench)
    ours, theirs = bench.scratch / "ours.gpkg", bench.scratch / "theirs.gpkg"

    def call(command: str, *paths: Path, **options: object) -> float:
        words: list[str | Path] = [PYTHON, "-c", TIMED_CALL, command, json.dumps(options), *paths]
        return float(bench.measure(words, None, environment).output)

    def row(work: str, times: list[tuple[float, float]]) -> Row:
        package, program = map(median, zip(*times, strict=True))
        return Row(work, package, "s", "the program", program, LIKE_THE_PROGRAM, note=compare(ours, theirs))

    def convert(source: Path) -> tuple[float, float]:
        remove_database(ours)
        seconds = call("convert", source, ours, to_crs=TARGET_EPSG, parameters=str(BURSA_WOLF.write(bench.scratch)))
        return seconds, bench.convert(source, theirs, BURSA_WOLF).seconds

    for name, source in (("10 rows", bench.generated(10)), ("the city", bench.city())):
        yield row(f"`datumsync.convert` of {name}", [convert(source) for _ in range(bench.runs)])

    keyed, pipelines = bench.scratch / "keyed.gpkg", []
    shapes.text_keys(keyed, bench.scaled(city.ROWS // 5))
    for target in (ours, theirs):
        remove_database(target)
        pipelines.append(pipeline := bench.pipeline(keyed, target, "diff"))
        pipeline.write_text(f'{pipeline.read_text()}[[tables]]\nname = "{city.TABLE}"\nkey = ["guid"]\n')
        bench.datumsync("sync", pipeline)

    def sync() -> tuple[float, float]:
        with closing(sqlite3.connect(keyed)) as database, database:
            database.execute(f"UPDATE {city.TABLE} SET floors = floors + 1 WHERE fid % 100 = 1")
        return call("sync", pipelines[0]), bench.datumsync("sync", pipelines[1]).seconds

    yield row("`datumsync.sync` of 1% of rows with text keys", [sync() for _ in range(bench.runs)])


ORDER = 90
CASES: dict[str, Case] = {
    "python-city": lambda bench: race(bench, "arrays", "geodataframe", "small_calls"),
    "python-others": lambda bench: race(bench, "survey", "other_frames"),
    "python-commands": commands,
    "python-spark": lambda bench: race(bench, "spark"),
}
