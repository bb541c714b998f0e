"""File formats, small and large, beside DuckDB, SedonaDB and ogr2ogr."""

import csv
import io
import json
import random
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, zip_longest
from pathlib import Path
from statistics import median

from bench import city
from bench.cases import Case
from bench.harness import Bench, Failure
from bench.models import BURSA_WOLF, GAUSS_KRUGER, SOURCE_EPSG, TARGET_EPSG
from bench.report import Row

# SedonaDB needs a newer NumPy than GDAL's bindings work with, so these get an environment of their own.
PYTHON_PEERS = ["duckdb==2.0.1", "apache-sedona[db]==1.9.1"]

ORDERS = 2_000_000
SMALL, LARGE = 100, 200_000
TOLERANCE_METRES = 1e-5

# Its Arrow path fails on a fid in text formats.
ROW_BY_ROW = ["--config", "OGR2OGR_USE_ARROW_API", "NO"]
ONE_GEOMETRY = ["-oo", "GEOM_POSSIBLE_NAMES=geom,WKT", "-oo", "KEEP_GEOM_COLUMNS=NO"]
PEER_MOVES = ["-s_srs", f"EPSG:{SOURCE_EPSG}", *BURSA_WOLF.ogr2ogr_options(), *ROW_BY_ROW]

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


def remove(dataset: Path) -> None:
    shutil.rmtree(dataset, ignore_errors=True)
    for part in dataset.parent.glob(f"{dataset.stem}.*"):
        if part.is_file():
            part.unlink()


def ogr2ogr(bench: Bench, source: Path | str, target: Path, options: Sequence[str]) -> float:
    """ogr2ogr does not flush its files, and only the flush of a main file is counted against it."""
    remove(target)
    command = bench.peers.command("ogr2ogr", *options, target, source)
    return bench.measure(command, None if target.suffix == ".gdb" else target, bench.peers.environment()).seconds


def convert(bench: Bench, source: Path, target: Path, flags: Sequence[str], on_peers_gdal: bool = False) -> float:
    remove(target)
    libraries = {"LD_LIBRARY_PATH": str(bench.peers.prefix / "lib")}
    environment = bench.peers.environment() | libraries if on_peers_gdal else None
    return bench.measure([bench.program, "convert", source, target, *flags], None, environment).seconds


def medians(bench: Bench, *contenders: Callable[[], float]) -> list[float]:
    rounds = [[run() for run in contenders] for _ in range(bench.runs)]
    return [median(times) for times in zip(*rounds, strict=True)]


def outline(row: dict[str, str]) -> str:
    return row.get("WKT") or row.get("geom") or row.get("geometry", "")


def sample(bench: Bench, path: Path) -> list[tuple[list[str], list[float]]]:
    """The texts and numbers of every hundredth parcel, as GDAL reads them."""
    options = ["-f", "CSV", "-lco", "GEOMETRY=AS_WKT", "-where", "code LIKE '%00'"]
    options += ROW_BY_ROW
    if path.suffix == ".csv":
        options += ONE_GEOMETRY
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
        remove(path)
        bench.peers.run("ogr2ogr", *options, path, source)

    return bench.input(f"{source.stem}-{suffix[1:]}{suffix}", make)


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


@dataclass(frozen=True)
class Plain:
    """Plain copies from a GeoPackage to a format, and back."""

    title: str
    suffix: str
    peer_options: Sequence[str] = ()
    our_options: Sequence[str] = ()
    written_by: str | None = "datumsync"
    read_by: str = "datumsync"

    def race(self, bench: Bench, work: str, source: Path, is_reading: bool, on_peers_gdal: bool) -> Row:
        suffix, flags, peer = self.suffix, self.our_options, self.peer_options
        if is_reading:
            suffix, flags, peer = ".gpkg", [], ONE_GEOMETRY if suffix == ".csv" else []
        ours, theirs = bench.scratch / f"ours{suffix}", bench.scratch / f"theirs{suffix}"
        our_time, their_time = medians(
            bench,
            lambda: convert(bench, source, ours, flags, on_peers_gdal),
            lambda: ogr2ogr(bench, source, theirs, peer),
        )
        compare = same_outlines if self.suffix == ".dxf" else agreement
        work += ", on the peer's GDAL" if on_peers_gdal else ""
        return Row(work, our_time, "s", "ogr2ogr", their_time, 1, note=compare(bench, ours, theirs))

    def __call__(self, bench: Bench) -> Iterator[Row]:
        for rows in (SMALL, bench.scaled(LARGE)):
            parcels = bench.generated(rows)
            own = in_format(bench, parcels, self.suffix, self.peer_options)
            for word, source, library in (("to", parcels, self.written_by), ("from", own, self.read_by)):
                for on_peers_gdal in {"datumsync": [False], "GDAL": [False, True], None: []}[library]:
                    work = f"{rows:,} parcels {word} {self.title}"
                    yield self.race(bench, work, source, word == "from", on_peers_gdal)


def outlines(bench: Bench, path: Path) -> list[list[float]]:
    options = ["-f", "CSV", "-lco", "GEOMETRY=AS_WKT", "-dim", "XY", "-limit", "1000", *ROW_BY_ROW]
    rows = csv.DictReader(io.StringIO(bench.peers.run("ogr2ogr", *options, "/vsistdout/", path)))
    return [[float(number) for number in re.findall(r"[\d.]+", outline(row))] for row in rows]


def refuse_apart(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]], metres: float) -> str:
    if not ours or list(map(len, ours)) != list(map(len, theirs)):
        raise Failure("the outputs hold other rows")
    largest = max(abs(a - b) for pair in zip(ours, theirs, strict=True) for a, b in zip(*pair, strict=True))
    if largest > metres:
        raise Failure(f"a coordinate is {largest:g} from the peer's")
    return f"the first {len(ours):,} rows agree within {largest * 1e6:.2f} µm"


def same_outlines(bench: Bench, ours: Path, theirs: Path) -> str:
    return refuse_apart(outlines(bench, ours), outlines(bench, theirs), TOLERANCE_METRES)


def write_points(path: Path, rows: int, header: str = "") -> None:
    dice = random.Random(city.SEED)
    places = ((dice.uniform(400_000, 480_000), dice.uniform(2_520_000, 2_600_000)) for _ in range(rows))
    path.write_text(header + "".join(f"J{n},,{east:.3f},{north:.3f},12.5\n" for n, (east, north) in enumerate(places)))


def moved(bench: Bench) -> list[str]:
    parameters = str(BURSA_WOLF.write(bench.scratch))
    return ["--from", f"EPSG:{SOURCE_EPSG}", "--to", f"EPSG:{TARGET_EPSG}", "--parameters", parameters]


def peer_moves_points(bench: Bench, source: str, target: Path, options: Sequence[str]) -> float:
    return ogr2ogr(bench, source, target, [*PEER_MOVES, *options])


def columns_of(bench: Bench, source: Path | str, names: Sequence[str], options: Sequence[str]) -> list[list[float]]:
    text = bench.peers.run("ogr2ogr", "-f", "CSV", "-limit", "1000", *options, "/vsistdout/", source)
    return [[float(row[name]) for name in names] for row in csv.DictReader(io.StringIO(text))]


def cass(bench: Bench, rows: int) -> Row:
    source = bench.input(f"points-{rows}.dat", lambda path: write_points(path, rows))
    ours, theirs, headless = bench.scratch / "ours.dat", bench.scratch / "theirs.csv", ["-oo", "HEADERS=NO"]
    peer = [*headless, "-oo", "X_POSSIBLE_NAMES=field_3", "-oo", "Y_POSSIBLE_NAMES=field_4", "-lco", "GEOMETRY=AS_XY"]
    our_time, their_time = medians(
        bench,
        lambda: convert(bench, source, ours, moved(bench)),
        lambda: peer_moves_points(bench, f"CSV:{source}", theirs, peer),
    )
    found = columns_of(bench, f"CSV:{ours}", ["field_3", "field_4"], headless)
    note = refuse_apart(found, columns_of(bench, theirs, "XY", []), 1e-3)
    return Row(f"{rows:,} CASS points, Bursa-Wolf", our_time, "s", "ogr2ogr, as CSV", their_time, 1, note=note)


def workbook(bench: Bench, rows: int) -> Row:
    points = bench.input(f"points-{rows}.csv", lambda path: write_points(path, rows, "name,code,east,north,height\n"))
    source = in_format(bench, points, ".xlsx", ["-oo", "AUTODETECT_TYPE=YES", "-nln", "points", *ROW_BY_ROW])
    ours, theirs = bench.scratch / "ours.xlsx", bench.scratch / "theirs.xlsx"
    flags = [*moved(bench), "--east", "east", "--north", "north"]
    # ogr2ogr cannot put coordinates back into cells, so it only copies them, and is asked for the answer apart.
    our_time, their_time = medians(
        bench, lambda: convert(bench, source, ours, flags), lambda: ogr2ogr(bench, source, theirs, ROW_BY_ROW)
    )
    located = ["-oo", "X_POSSIBLE_NAMES=east", "-oo", "Y_POSSIBLE_NAMES=north", "-lco", "GEOMETRY=AS_XY"]
    expected = columns_of(bench, points, "XY", [*located, *PEER_MOVES])
    note = refuse_apart(columns_of(bench, ours, ["east", "north"], []), expected, 1e-3)
    work = f"{rows:,} points rewritten in their workbook, Bursa-Wolf"
    return Row(work, our_time, "s", "ogr2ogr, a plain copy", their_time, 1, note=note)


def boundary_text(bench: Bench, rows: int) -> Row:
    """GDAL does not know the format, so it gets the same parcels as WKT."""
    options: list[str | Path] = ["-select", "code", "-lco", "GEOMETRY=AS_WKT", *ROW_BY_ROW]
    parcels = bench.generated(rows)
    outlined = bench.input(f"outlines-{rows}.csv", lambda path: bench.peers.run("ogr2ogr", *options, path, parcels))
    source = bench.input(f"parcels-{rows}.txt", lambda path: convert(bench, outlined, path, []))
    ours, theirs = bench.scratch / "ours.txt", bench.scratch / "theirs.csv"
    our_time, their_time = medians(
        bench,
        lambda: convert(bench, source, ours, moved(bench)),
        lambda: peer_moves_points(bench, str(outlined), theirs, ["-lco", "GEOMETRY=AS_WKT", *ONE_GEOMETRY]),
    )
    points = [line.split(",") for line in ours.read_text("gbk").splitlines() if re.match(r"J\d+,", line)]
    expected = outlines(bench, theirs)
    ordinates = iter(float(point[index]) for point in points for index in (3, 2))
    note = refuse_apart([list(islice(ordinates, len(row))) for row in expected], expected, 2e-3)
    work = f"{rows:,} parcels of boundary-point text, Bursa-Wolf"
    return Row(work, our_time, "s", "ogr2ogr, as WKT", their_time, 1, note=note)


def small_and_large(race: Callable[[Bench, int], Row]) -> Case:
    return lambda bench: (race(bench, rows) for rows in (SMALL, bench.scaled(LARGE)))


POLYLINES = ["--config", "DXF_WRITE_HATCH", "NO", "-select", "", *ROW_BY_ROW]

ORDER = 60
CASES: dict[str, Case] = {
    "files-orders": orders,
    "files-geoparquet": geoparquet,
    "files-plain-csv": Plain("CSV", ".csv", ["-lco", "GEOMETRY=AS_WKT"]),
    "files-plain-geojson": Plain("GeoJSON", ".geojson"),
    "files-plain-parquet": Plain("GeoParquet", ".parquet"),
    # ogr2ogr leaves the geometry out of a workbook.
    "files-plain-excel": Plain("Excel", ".xlsx", our_options=["--drop", "geom"]),
    "files-plain-shapefile": Plain("a Shapefile", ".shp", ["-lco", "ENCODING=UTF-8"]),
    "files-plain-filegdb": Plain("a File Geodatabase", ".gdb"),
    "files-plain-flatgeobuf": Plain("FlatGeobuf", ".fgb"),
    "files-plain-gml": Plain("GML", ".gml", ["-f", "GML", *ROW_BY_ROW]),
    "files-plain-dxf": Plain("DXF", ".dxf", POLYLINES),
    "files-plain-mapinfo": Plain("MapInfo", ".tab", ROW_BY_ROW, written_by=None, read_by="GDAL"),
    "files-plain-kml": Plain("KML", ".kml", ["-f", "KML", *ROW_BY_ROW], written_by=None),
    "files-cass": small_and_large(cass),
    "files-boundary-text": small_and_large(boundary_text),
    "files-workbook": small_and_large(workbook),
}
