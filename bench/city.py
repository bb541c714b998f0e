"""Generates a city's parcels, the same on every run. A smaller city is the first rows of a larger one.

python -m bench.city FOLDER PEERS [ROWS] writes city.gpkg and its parameter files.
"""

import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing
from enum import Enum
from itertools import islice
from pathlib import Path

import numpy as np
from osgeo import ogr, osr

from bench.models import BURSA_WOLF, SIMILARITY, SOURCE_EPSG
from bench.peers import Peers

ROWS = 1_000_000
TABLE = "parcels"

SEED = 2435
CHUNK = 20_000
WEST, SOUTH, SIDE = 400_000.0, 2_520_000.0, 80_000.0

# Name, type, width.
FIELDS = [
    ("code", ogr.OFTString, 19),
    ("holder", ogr.OFTString, 24),
    ("address", ogr.OFTString, 60),
    ("land_use", ogr.OFTString, 24),
    ("district", ogr.OFTInteger, 0),
    ("area", ogr.OFTReal, 0),
    ("floors", ogr.OFTInteger, 0),
    ("registered", ogr.OFTDate, 0),
    ("updated_at", ogr.OFTDateTime, 0),
]
HOLDERS = [
    family + given for family in "王李张刘陈杨黄赵吴周" for given in ["伟", "芳", "秀英", "建国", "志强", "桂兰"]
]
STREETS = [
    area + road for area in ["天河区", "越秀区", "海珠区"] for road in ["中山路", "解放路", "环市东路", "江南大道"]
]
USES = ["城镇住宅用地", "商业用地", "工业用地", "公园与绿地", "教育用地", "农村宅基地"]

# GeoPackage's geometry header, followed by the start of the WKB.
HEADER = [("magic", "S2"), ("version", "u1"), ("flags", "u1"), ("srs", "<i4")]
POLYGON_HEAD = np.dtype([*HEADER, ("envelope", "<f8", 4), ("order", "u1"), ("type_rings_points", "<u4", 3)])
POINT = np.dtype([*HEADER, ("order", "u1"), ("type", "<u4"), ("position", "<f8", 2)])
LITTLE_ENDIAN, WITH_ENVELOPE = 1, 2


class Shape(Enum):
    POLYGON = ogr.wkbPolygon
    POINT = ogr.wkbPoint


def geometries(random: np.random.Generator, shape: Shape) -> list[bytes]:
    centres = random.uniform((WEST, SOUTH), (WEST + SIDE, SOUTH + SIDE), (CHUNK, 2))
    heads = np.zeros(CHUNK, POINT if shape is Shape.POINT else POLYGON_HEAD)
    heads["magic"], heads["flags"], heads["srs"], heads["order"] = b"GP", LITTLE_ENDIAN, SOURCE_EPSG, LITTLE_ENDIAN
    if shape is Shape.POINT:
        heads["type"], heads["position"] = shape.value, centres.round(4)
        return [head.tobytes() for head in heads]

    # 5 to 60 vertices, 14 on average, at uneven distances around the centre.
    counts = np.minimum(4 + random.geometric(0.1, CHUNK), 60)
    ends = counts.cumsum()
    starts = ends - counts
    owners = np.repeat(np.arange(CHUNK), counts)
    angles = (np.arange(ends[-1]) - starts[owners]) * 2 * np.pi / (counts - 1)[owners]
    radii = random.uniform(8, 40, CHUNK)[owners] * random.uniform(0.7, 1, ends[-1])
    points = (centres[owners] + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])).round(4)
    points[ends - 1] = points[starts]

    low, high = np.minimum.reduceat(points, starts), np.maximum.reduceat(points, starts)
    heads["flags"] = LITTLE_ENDIAN | WITH_ENVELOPE
    heads["envelope"] = np.column_stack([low[:, 0], high[:, 0], low[:, 1], high[:, 1]])
    heads["type_rings_points"] = (shape.value, 1, 0)
    heads["type_rings_points"][:, 2] = counts
    head_bytes, point_bytes, size = heads.tobytes(), points.astype("<f8").tobytes(), heads.itemsize
    return [
        head_bytes[size * row : size * (row + 1)] + point_bytes[16 * start : 16 * end]
        for row, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
    ]


def chunk(number: int, shape: Shape) -> Iterator[tuple[object, ...]]:
    random = np.random.default_rng([SEED, number])

    def numbers(low: int, high: int) -> list[int]:
        return list(random.integers(low, high, CHUNK).tolist())

    def picks(words: list[str]) -> list[str]:
        return [words[index] for index in numbers(0, len(words))]

    districts = numbers(440103, 440119)
    # Never a whole second, which ogr2ogr would spell differently.
    times = np.datetime64("2020", "ms") + (random.integers(0, 10**11, CHUNK) | 1)
    return zip(
        geometries(random, shape),
        [f"{district}GB{serial:011}" for serial, district in enumerate(districts, number * CHUNK)],
        picks(HOLDERS),
        [f"{street}{house}号" for street, house in zip(picks(STREETS), numbers(1, 1000), strict=True)],
        picks(USES),
        districts,
        random.uniform(100, 4000, CHUNK).round(2).tolist(),
        [floors or None for floors in numbers(0, 34)],
        (np.datetime64("1990-01-01") + random.integers(0, 12_000, CHUNK)).astype(str).tolist(),
        [f"{time}Z" for time in times.astype(str).tolist()],
        strict=True,
    )


def parcels(shape: Shape) -> Iterator[tuple[object, ...]]:
    for number in range(sys.maxsize):
        yield from chunk(number, shape)


def create_tables(path: Path, tables: list[str], shape: Shape) -> None:
    ogr.UseExceptions()
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(SOURCE_EPSG)
    dataset = ogr.GetDriverByName("GPKG").CreateDataSource(str(path))
    dataset.StartTransaction()
    for table in tables:
        layer = dataset.CreateLayer(table, crs, shape.value, ["SPATIAL_INDEX=NO"])
        for name, kind, width in FIELDS:
            field = ogr.FieldDefn(name, kind)
            field.SetWidth(width)
            layer.CreateField(field)
        layer.SyncToDisk()
    dataset.CommitTransaction()


def generate(path: Path, peers: Peers, rows: int, shape: Shape = Shape.POLYGON, table_count: int = 1) -> None:
    """Writes a GeoPackage whose tables have `rows` rows each, and an R-tree."""
    tables = [TABLE] if table_count == 1 else [f"{TABLE}_{number:03}" for number in range(table_count)]
    draft = path.with_name(f"draft-{path.name}")
    draft.unlink(missing_ok=True)
    create_tables(draft, tables, shape)
    supply = parcels(shape)
    with closing(sqlite3.connect(draft)) as database, database:
        database.execute("PRAGMA journal_mode = OFF")
        for table in tables:
            database.executemany(f"INSERT INTO {table} VALUES (NULL, ?{', ?' * len(FIELDS)})", islice(supply, rows))
        database.execute("UPDATE gpkg_ogr_contents SET feature_count = ?", [rows])
    # A current GDAL builds an R-tree in bulk, many times faster than SQLite does row by row.
    index = (
        "import sys; from osgeo import ogr; ogr.UseExceptions(); file = ogr.Open(sys.argv[1], 1)\n"
        "for name in sys.argv[2:]:\n"
        "    file.ReleaseResultSet(file.ExecuteSQL(f\"SELECT CreateSpatialIndex('{name}', 'geom')\"))\n"
        "    file.ExecuteSQL(f'RECOMPUTE EXTENT ON {name}')\n"
        "file.Close()"
    )
    peers.run("python", "-c", index, draft, *tables)
    draft.replace(path)


def main(folder: str, peers: str, rows: str = str(ROWS)) -> None:
    Path(folder).mkdir(parents=True, exist_ok=True)
    generate(Path(folder, "city.gpkg"), Peers.install(Path(peers)), int(rows))
    for model in (BURSA_WOLF, SIMILARITY):
        model.write(Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
