"""What a target should hold, by GDAL and PROJ, and how what it holds differs from that."""

import math
import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

from osgeo import gdal, ogr, osr

from bench.models import BURSA_WOLF, SOURCE_EPSG, TARGET_EPSG, Model
from soak.history import GEOMETRY, Row, Table, Value

gdal.UseExceptions()
ogr.UseExceptions()
osr.UseExceptions()
gdal.PushErrorHandler("CPLQuietErrorHandler")
gdal.SetConfigOption("SPATIALITE_LOAD", "NO")
gdal.SetConfigOption("OGR_XLSX_HEADERS", "FORCE")
gdal.SetConfigOption("SQLITE_BUSY_TIMEOUT", "180000")
gdal.SetConfigOption("OGR_SQLITE_SYNCHRONOUS", "OFF")

# A geodatabase holds a date as a time.
MIDNIGHT = re.compile(r"[ T]00:00:00(\.0+)?(Z|\+00(:00)?)?$")

# A row as a reader gives it, with an OGR geometry.
Record = dict[str, Any]
Cells = tuple[tuple[str, Value], ...]


class Wrong(Exception):
    """The product broke a promise."""


@dataclass(frozen=True)
class Move:
    """A transformation: as the pipeline names it, and as steps for PROJ."""

    source: int
    target: int
    model: Model | None
    proj_steps: list[str]


GRID = Move(SOURCE_EPSG, TARGET_EPSG, BURSA_WOLF, BURSA_WOLF.proj_steps)
DEGREES = Move(4326, 32650, None, ["+proj=unitconvert +xy_in=deg +xy_out=rad", "+proj=utm +zone=50 +ellps=WGS84"])


@dataclass(frozen=True)
class Feature:
    cells: Cells
    shape: str
    paths: list[list[tuple[float, ...]]]

    @property
    def row(self) -> Row:
        return dict(self.cells)

    def identity(self, table: Table) -> Cells:
        """Its key, or without one all its cells."""
        return tuple(cell for cell in self.cells if cell[0] in table.key or not table.key)


# A table that does not exist is left out.
Content = dict[str, list[Feature]]


def records(layer: Any) -> list[Record]:
    row_id = layer.GetFIDColumn()
    definition = layer.GetLayerDefn()
    names = [definition.GetFieldDefn(index).GetName() for index in range(definition.GetFieldCount())]
    found = []
    for feature in layer:
        geometry = feature.GetGeometryRef()
        record = {row_id: feature.GetFID()} | {name: feature.GetField(index) for index, name in enumerate(names)}
        found.append(record | {GEOMETRY: geometry.Clone() if geometry else None})
    return found


def cell(kind: str, value: Any) -> Value:
    if kind == "date":
        return MIDNIGHT.sub("", str(value).replace("/", "-"))
    return str(value) if kind == "text" else float(value)


def paths(geometry: Any) -> list[list[tuple[float, ...]]]:
    parts = [geometry.GetGeometryRef(index) for index in range(geometry.GetGeometryCount())]
    return [path for part in parts for path in paths(part)] if parts else [geometry.GetPoints() or []]


class Oracle:
    """`loose` allows for formats that tell neither empty text from NULL, nor one part from a collection of one."""

    def __init__(self, tables: list[Table], move: Move, loose: bool, tolerance: float) -> None:
        self.tables, self.loose, self.tolerance = tables, loose, tolerance
        options = osr.CoordinateTransformationOptions()
        options.SetOperation(" +step ".join(["+proj=pipeline", *move.proj_steps]))
        self.proj = osr.CoordinateTransformation(None, None, options)

    def feature(self, table: Table, record: Record) -> Feature:
        blanks = (None, "") if self.loose else (None,)
        filled = ((name, kind) for name, kind in table.columns.items() if record.get(name) not in blanks)
        geometry = record.get(GEOMETRY)
        shape = geometry.GetGeometryName() if geometry else ""
        return Feature(
            tuple((name, cell(kind, record[name])) for name, kind in filled),
            shape.removeprefix("MULTI") if self.loose else shape,
            paths(geometry) if geometry else [],
        )

    def content(self, found: dict[str, list[Record]]) -> Content:
        present = (table for table in self.tables if table.name in found)
        return {table.name: [self.feature(table, record) for record in found[table.name]] for table in present}

    def transformed(self, content: Content) -> Content:
        def move(feature: Feature) -> Feature:
            moved = [[point[:2] for point in self.proj.TransformPoints(path)] for path in feature.paths]
            return Feature(feature.cells, feature.shape, moved)

        return {name: [move(feature) for feature in features] for name, features in content.items()}

    def is_at(self, found: Feature, expected: Feature) -> bool:
        if found.shape != expected.shape or list(map(len, found.paths)) != list(map(len, expected.paths)):
            return False
        pairs = zip(sum(found.paths, []), sum(expected.paths, []), strict=True)
        return all(math.dist(ours[:2], theirs) <= self.tolerance for ours, theirs in pairs)

    def differences(self, name: str, found: Content, expected: Content) -> list[str]:
        if name not in found or name not in expected:
            return [f"{name} is lost"] * (name in expected) + [f"{name} is there too early"] * (name in found)
        ours, theirs = (Counter(feature.cells for feature in side[name]) for side in (found, expected))
        places = {feature.cells: feature for feature in expected[name]}
        strays = (row for row in found[name] if row.cells in places and not self.is_at(row, places[row.cells]))
        flawed = {
            "lost": list(theirs - ours),
            "doubled": [cells for cells in ours - theirs if cells in theirs],
            "extra": [cells for cells in ours if cells not in theirs],
            "misplaced": [row.cells for row in strays],
        }
        return [f"{name}: {len(rows)} {flaw}, as {dict(min(rows, key=repr))}" for flaw, rows in flawed.items() if rows]

    def demand(self, found: Content, windows: list[Content], together: bool = True) -> Content:
        """Returns the one of the windows that `found` is whole: the same one in all tables if `together`."""
        names = [table.name for table in self.tables]
        shown: Content = {}
        for group in [names] if together else [[name] for name in names]:
            flaws = [[flaw for name in group for flaw in self.differences(name, found, window)] for window in windows]
            if all(flaws):
                reports = ("\n    ".join([f"against window {n + 1}:", *each]) for n, each in enumerate(flaws))
                raise Wrong("\n  ".join(["the target differs from the oracle", *reports]))
            shown |= {name: rows for name, rows in windows[flaws.index([])].items() if name in group}
        return shown
