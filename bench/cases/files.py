"""CSV, GeoJSON, Parquet and Excel, beside DuckDB, SedonaDB and ogr2ogr."""

import csv
import io
import json
import random
import re
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from statistics import median

from bench import city
from bench.cases import Case
from bench.harness import Bench, Failure
from bench.models import BURSA_WOLF, GAUSS_KRUGER
from bench.report import Row

# SedonaDB needs a newer NumPy than GDAL's bindings work with, so these get an environment of their own.
PYTHON_PEERS = ["duckdb==2.0.1", "apache-sedona[db]==1.9.1"]

ORDERS = 2_000_000
SMALL, LARGE = 100, 200_000
TOLERANCE_METRES = 1e-5

DUCKDB = """
import duckdb
def work(source, target):
    duckdb.sql(f"COPY (FROM read_csv('{source}', all_varchar = true)) TO '{target}' (FORMAT json)")
"""

# `towgs84` turns the other way than the coordinate-frame convention.
SEDONADB = f"""
import pyproj, sedona.db
def work(source, target):
    database = sedona.db.connect()
    parcels = database.read_parquet(source)
    parcels.to_view("parcels")
    old = "{GAUSS_KRUGER} +ellps=krass +towgs84=15.8,-154.4,-82.3,-1,2,-3,2 +type=crs"
    new = "{GAUSS_KRUGER} +ellps=GRS80 +towgs84=0,0,0 +type=crs"
    old, new = (pyproj.CRS(crs).to_json() for crs in (old, new))
    moved = f"ST_SetCRS(ST_Transform(geom, '{{old}}', '{{new}}'), 'EPSG:4547') AS geom"
    others = ", ".join(name for name in parcels.schema.names if not name.startswith("geom"))
    database.sql(f"SELECT {{moved}}, {{others}} FROM parcels").to_parquet(target)
"""

TIMER = """
import os, sys, time
start = time.perf_counter()
work(*sys.argv[1:])
os.fsync(os.open(sys.argv[2], os.O_RDONLY))
print(time.perf_counter() - start)
"""


def python_peer(bench: Bench, script: str, source: Path, target: Path) -> float:
    """Seconds until the target is on disk, without those that Python takes to start."""

    def install(folder: Path) -> None:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([folder / "bin/pip", "install", "--quiet", *PYTHON_PEERS], check=True, stdout=sys.stderr)

    python = bench.input("python-peers", install) / "bin/python"
    target.unlink(missing_ok=True)
    return float(bench.measure([python, "-I", "-c", script + TIMER, source, target]).output.split()[-1])


def ogr2ogr(bench: Bench, source: Path, target: Path, options: Sequence[str]) -> float:
    target.unlink(missing_ok=True)
    command = bench.peers.command("ogr2ogr", *options, target, source)
    return bench.measure(command, target, bench.peers.environment()).seconds


def medians(bench: Bench, *contenders: Callable[[], float]) -> list[float]:
    rounds = [[run() for run in contenders] for _ in range(bench.runs)]
    return [median(times) for times in zip(*rounds, strict=True)]


def outline(row: dict[str, str]) -> str:
    return row.get("WKT") or row.get("geom") or row.get("geometry", "")


def sample(bench: Bench, path: Path) -> list[tuple[list[str], list[float]]]:
    """The texts and numbers of every hundredth parcel, as GDAL reads them."""
    options = ["-f", "CSV", "-lco", "GEOMETRY=AS_WKT", "-where", "code LIKE '%00'"]
    options += ["--config", "OGR2OGR_USE_ARROW_API", "NO"]  # It fails on a fid when it writes WKT.
    if path.suffix == ".csv":
        options += ["-oo", "GEOM_POSSIBLE_NAMES=geom,WKT", "-oo", "KEEP_GEOM_COLUMNS=NO"]
    rows = csv.DictReader(io.StringIO(bench.peers.run("ogr2ogr", *options, "/vsistdout/", path)))
    return sorted(
        (
            [row[name] for name in ("code", "holder", "address", "land_use", "district", "floors")],
            [float(number) for number in [row["area"], *re.findall(r"[\d.]+", outline(row))]],
        )
        for row in rows
    )


def agreement(bench: Bench, ours: Path, theirs: Path) -> str:
    samples = sample(bench, ours), sample(bench, theirs)
    shapes = [[(texts, len(numbers)) for texts, numbers in rows] for rows in samples]
    if not shapes[0] or shapes[0] != shapes[1]:
        raise Failure(f"{ours.name} and {theirs.name} hold other rows")
    pairs = (pair for (_, a), (_, b) in zip(*samples, strict=True) for pair in zip(a, b, strict=True))
    largest = max(abs(a - b) for a, b in pairs)
    if largest > TOLERANCE_METRES:
        raise Failure(f"a number is {largest:g} from the peer's")
    return f"every 100th row agrees within {largest * 1e6:.2f} µm"


def write_orders(path: Path, rows: int) -> None:
    dice = random.Random(city.SEED)
    with path.open("w") as file:
        file.write("OrderID,CustomerID,OrderDate,Amount,Status\n")
        for number in range(rows):
            day = f"2024-{dice.randint(1, 12):02}-{dice.randint(1, 28):02}"
            status = dice.choice(["Shipped", "Pending", "Cancelled", "已发货"])
            file.write(f"{number + 101},C{dice.randrange(10**5):05},{day},{dice.uniform(1, 5000):.2f},{status}\n")


def orders(bench: Bench) -> Iterator[Row]:
    rows = bench.scaled(ORDERS)
    source = bench.input(f"orders-{rows}.csv", lambda path: write_orders(path, rows))
    ours, theirs = bench.scratch / "ours.jsonl", bench.scratch / "theirs.jsonl"
    our_time, their_time = medians(
        bench, lambda: bench.convert(source, ours, None).seconds, lambda: python_peer(bench, DUCKDB, source, theirs)
    )
    with ours.open() as our_lines, theirs.open() as their_lines:
        for a, b in zip_longest(our_lines, their_lines, fillvalue="null"):
            if a != b and json.loads(a) != json.loads(b):
                raise Failure(f"the records differ: {a} and {b}")
    yield Row(
        f"{rows:,} orders, CSV to JSON Lines", our_time, "s", "DuckDB", their_time, 2, note="outputs are identical"
    )


def in_format(bench: Bench, source: Path, suffix: str, options: Sequence[str]) -> Path:
    def make(path: Path) -> None:
        path.unlink(missing_ok=True)
        bench.peers.run("ogr2ogr", *options, path, source)

    return bench.input(source.stem + suffix, make)


def geoparquet(bench: Bench) -> Iterator[Row]:
    source = in_format(bench, bench.city(), ".parquet", [])
    ours, by_sedona, by_gdal = (bench.scratch / f"{name}.parquet" for name in ("ours", "sedona", "gdal"))
    our_time, sedona_time, gdal_time = medians(
        bench,
        lambda: bench.convert(source, ours, BURSA_WOLF).seconds,
        lambda: python_peer(bench, SEDONADB, source, by_sedona),
        lambda: ogr2ogr(bench, source, by_gdal, BURSA_WOLF.ogr2ogr_options()),
    )
    work = "the city, GeoParquet to GeoParquet, Bursa-Wolf"
    yield Row(work, our_time, "s", "SedonaDB", sedona_time, 4, note=agreement(bench, ours, by_sedona))
    yield Row(work, our_time, "s", "ogr2ogr", gdal_time, 1, note=agreement(bench, ours, by_gdal))


def both_ways(title: str, suffix: str, options: Sequence[str], our_options: Sequence[str] = ()) -> Case:
    """Plain copies from a GeoPackage to a format, and back."""

    def race(bench: Bench, work: str, source: Path, suffix: str, flags: Sequence[str], peer: Sequence[str]) -> Row:
        ours, theirs = bench.scratch / f"ours{suffix}", bench.scratch / f"theirs{suffix}"

        def convert() -> float:
            ours.unlink(missing_ok=True)
            return bench.measure([bench.program, "convert", source, ours, *flags], ours).seconds

        our_time, their_time = medians(bench, convert, lambda: ogr2ogr(bench, source, theirs, peer))
        return Row(work, our_time, "s", "ogr2ogr", their_time, 1, note=agreement(bench, ours, theirs))

    def case(bench: Bench) -> Iterator[Row]:
        for rows in (SMALL, bench.scaled(LARGE)):
            parcels = bench.generated(rows)
            yield race(bench, f"{rows:,} parcels to {title}", parcels, suffix, our_options, options)
            source = in_format(bench, parcels, suffix, options)
            reading = ["-oo", "KEEP_GEOM_COLUMNS=NO"] if suffix == ".csv" else []
            yield race(bench, f"{rows:,} parcels from {title}", source, ".gpkg", [], reading)

    return case


ORDER = 60
CASES: dict[str, Case] = {
    "files-orders": orders,
    "files-geoparquet": geoparquet,
    "files-plain-csv": both_ways("CSV", ".csv", ["-lco", "GEOMETRY=AS_WKT"]),
    "files-plain-geojson": both_ways("GeoJSON", ".geojson", []),
    "files-plain-parquet": both_ways("GeoParquet", ".parquet", []),
    # ogr2ogr leaves the geometry out of a workbook.
    "files-plain-excel": both_ways("Excel", ".xlsx", [], ["--drop", "geom"]),
}
