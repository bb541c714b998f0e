"""Files that are replaced whole, and feeds. Where Debian's GDAL has no driver, it reads only the geometries."""

import datetime
import hashlib
import json
import os
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow
import pyarrow.parquet
from osgeo import gdal, ogr

from soak.history import GEOMETRY, VERSION, Change, Table, Value
from soak.oracle import DEGREES, Cells, Feature, Record, Wrong, cell, records
from soak.stores import survey
from soak.stores.databases import source_crs
from soak.stores.store import Editable, Store


@dataclass(frozen=True)
class Format:
    extension: str
    driver: str = ""
    creation: tuple[str, ...] = ()
    loose: bool = False
    tolerance: float = Store.tolerance
    in_parts: bool = False
    # The kinds of value that the driver has no field for.
    as_text: tuple[str, ...] = ()
    # In the place of a driver.
    read: Callable[[Path], list[Record]] | None = None
    write: Callable[[Path, Table], None] | None = None


FORMATS = {
    "csv": Format("csv", "CSV", ("GEOMETRY=AS_WKT",), loose=True),
    "tsv": Format("tsv", "CSV", ("GEOMETRY=AS_WKT", "SEPARATOR=TAB"), loose=True),
    "dbase": Format("dbf", "ESRI Shapefile", ("ENCODING=UTF-8",), loose=True, in_parts=True),
    "shapefile": Format("shp", "ESRI Shapefile", ("ENCODING=UTF-8",), loose=True, in_parts=True),
    "zipped-shapefile": Format("zip", "ESRI Shapefile", loose=True),
    "geojson": Format("geojson", "GeoJSON"),
    "parquet": Format("parquet", "Parquet"),
    "filegdb": Format("gdb", "OpenFileGDB", loose=True, tolerance=1e-4, in_parts=True),
    "flatgeobuf": Format("fgb", "FlatGeobuf", loose=True),
    "gml": Format("gml", "GML", loose=True, in_parts=True),
    "xlsx": Format("xlsx", "XLSX", loose=True),
    "json": Format("json", "JSON"),
    "jsonl": Format("jsonl", "JSONL"),
    "kml": Format("kml", "LIBKML", loose=True, as_text=("date",)),
    "mapinfo": Format("tab", "MapInfo File", ("ENCODING=CP936",), loose=True, as_text=("integer",)),
    "cass": Format("dat", loose=True, tolerance=1e-3, read=survey.read_cass, write=survey.write_cass),
    "boundary": Format("txt", loose=True, tolerance=1e-3, read=survey.read_boundary, write=survey.write_boundary),
    "drawing": Format("dxf", loose=True, read=survey.read_drawing, write=survey.write_drawing),
    "dxf": Format("dxf", loose=True, read=survey.read_extended_data),
}
FIELDS = {"integer": ogr.OFTInteger64, "real": ogr.OFTReal, "text": ogr.OFTString, "date": ogr.OFTDate}
ARROW = {"integer": pyarrow.int64(), "real": pyarrow.float64(), "text": pyarrow.string(), "date": pyarrow.date32()}
GEOMETRY_NAMES = (GEOMETRY, "geometry", "WKT", "SHAPE", "geometryProperty")


def decode(geometry: bytes | str | dict[str, object]) -> object:
    if isinstance(geometry, dict):
        return ogr.CreateGeometryFromJson(json.dumps(geometry))
    return ogr.CreateGeometryFromWkb(geometry) if isinstance(geometry, bytes) else ogr.CreateGeometryFromWkt(geometry)


def read_file(path: Path, form: Format) -> list[Record]:
    if form.read:
        return form.read(path)
    if form.driver == "Parquet":
        rows: list[Record] = pyarrow.parquet.ParquetFile(path).read(use_threads=False).to_pylist()
    elif form.driver == "JSON":
        document = json.loads(path.read_bytes())
        # A copy keeps the object around an API's records.
        rows = document["data"] if isinstance(document, dict) else document
    elif form.driver == "JSONL":
        rows = [json.loads(line) for line in path.read_bytes().splitlines()]
    else:
        name = str(path)
        if path.suffix == ".zip":
            # GDAL remembers an archive's directory by its name, size and second.
            archive = path.read_bytes()
            gdal.FileFromMemBuffer(name := f"/vsimem/{hashlib.sha256(archive).hexdigest()}.shp.zip", archive)
        dataset = gdal.OpenEx(name, gdal.OF_VECTOR, [form.driver])
        layer = dataset.GetLayer(0)
        if form.driver not in ("CSV", "XLSX"):
            return records(layer)
        rows = [feature.items() for feature in layer]
    return [row | {GEOMETRY: next((decode(row[n]) for n in GEOMETRY_NAMES if row.get(n)), None)} for row in rows]


def write_parquet(path: Path, table: Table) -> None:
    def typed(kind: str, value: Value) -> object:
        return datetime.date.fromisoformat(str(value)) if value and kind == "date" else value

    columns = {
        name: pyarrow.array([typed(kind, row[name]) for row in table.rows], ARROW[kind])
        for name, kind in table.columns.items()
    }
    shapes = (row[GEOMETRY] and bytes(ogr.CreateGeometryFromWkt(row[GEOMETRY]).ExportToWkb()) for row in table.rows)
    column = {"encoding": "WKB", "geometry_types": [], "crs": json.loads(source_crs().ExportToPROJJSON())}
    geo = {"version": "1.1.0", "primary_column": GEOMETRY, "columns": {GEOMETRY: column}}
    whole = pyarrow.table(columns | {GEOMETRY: pyarrow.array(shapes)}, metadata={"geo": json.dumps(geo)})
    pyarrow.parquet.write_table(whole, path)


def write_json(path: Path, table: Table, form: Format) -> None:
    rows = [json.dumps({name: row[name] for name in [*table.columns, GEOMETRY]}) for row in table.rows]
    path.write_text(f"[{','.join(rows)}]" if form.driver == "JSON" else "".join(f"{row}\n" for row in rows))


def write_layer(path: Path, table: Table, form: Format) -> None:
    dataset = ogr.GetDriverByName(form.driver).CreateDataSource(str(path))
    shape = ogr.CreateGeometryFromWkt(f"{table.shape} EMPTY").GetGeometryType() if table.shape else ogr.wkbNone
    crs = source_crs(DEGREES.source) if form.driver == "LIBKML" else source_crs()
    layer = dataset.CreateLayer(table.name, crs if table.shape else None, shape, list(form.creation))
    columns = table.columns | ({GEOMETRY: "text"} if form.driver == "XLSX" else {})
    for name, kind in columns.items():
        layer.CreateField(ogr.FieldDefn(name, FIELDS["text" if kind in form.as_text else kind]))
    for row in table.rows:
        feature = ogr.Feature(layer.GetLayerDefn())
        for name in columns:
            feature.SetField(name, row[name])
        if table.shape and GEOMETRY not in columns:
            feature.SetGeometry(row[GEOMETRY] and ogr.CreateGeometryFromWkt(row[GEOMETRY]))
        layer.CreateFeature(feature)


def write_file(path: Path, table: Table, form: Format) -> None:
    if form.write:
        form.write(path, table)
    elif form.driver == "Parquet":
        write_parquet(path, table)
    elif form.driver.startswith("JSON"):
        write_json(path, table, form)
    elif form.extension == "tsv":
        # Under any other extension GDAL would make a folder.
        write_layer(path.with_suffix(".csv"), table, form)
        path.with_suffix(".csv").rename(path)
    else:
        write_layer(path, table, form)


class Folder(Store):
    transactional = False

    def __init__(self, name: str, folder: Path, tables: list[Table]) -> None:
        super().__init__(name, folder, tables)
        self.form = FORMATS[name]
        self.loose, self.tolerance = self.form.loose, self.form.tolerance
        self.may_vanish = self.form.in_parts


class Files(Folder, Editable):
    """A file for each table."""

    def path(self, table: Table) -> Path:
        return self.folder / f"{table.name}.{self.form_of(table).extension}"

    def settings(self) -> str:
        url = self.folder if self.tables[1:] else self.path(self.tables[0])
        encoding = f'\nencoding = "{survey.ENCODING}"' * (self.name in ("cass", "boundary"))
        return f'url = "{url}"\nformat = "{self.form.extension}"{encoding}'

    def files(self, table: Table) -> dict[Path, Table]:
        """Each with the rows that belong in it."""
        return {self.path(table): table}

    def form_of(self, table: Table) -> Format:
        return self.form

    def read(self) -> dict[str, list[Record]]:
        return {
            table.name: [row for path in self.files(table) for row in read_file(path, self.form_of(table))]
            for table in self.tables
            if all(path.exists() for path in self.files(table))
        }

    def create(self) -> None:
        self.wipe()
        for table in self.tables:
            for path, share in self.files(table).items():
                write_file(path, share, self.form_of(table))
        # A run would wait for a fresh file to come to rest.
        for part in self.folder.rglob("*"):
            os.utime(part, (time.time() - 60,) * 2)

    def apply(self, changes: list[Change]) -> None:
        self.create()

    def add_column(self, table: Table, name: str, default: Value) -> None:
        self.create()


class Pattern(Files):
    """One table in several files. An edit moves its row to a later one, so files come and go."""

    def settings(self) -> str:
        # A file of one row may be too short to show its encoding.
        return f'url = "{self.folder}/{self.tables[0].name}-*.{self.form.extension}"\nencoding = "UTF-8"'

    def files(self, table: Table) -> dict[Path, Table]:
        shares: dict[Path, Table] = {}
        for row in table.rows:
            path = self.path(table).with_stem(f"{table.name}-{int(row[VERSION] or 0) // 40}")
            shares.setdefault(path, replace(table, rows=[])).rows.append(row)
        return shares


class Tree(Files):
    """A folder whose second table is of another format."""

    def settings(self) -> str:
        return f'url = "{self.folder}"'

    def form_of(self, table: Table) -> Format:
        return self.form if table is self.tables[0] else FORMATS["geojson"]


class Feed(Folder):
    """Read as a consumer does, which takes each record once and expects it to follow from those before."""

    # A recopy or a new column reports every row again.
    may_repeat = False

    def settings(self) -> str:
        return f'url = "{self.folder}"\nformat = "{self.name}"\nmode = "feed"'

    def wipe(self) -> None:
        super().wipe()
        self.consumed: Counter[str] = Counter()
        self.flaws: list[str] = []
        self.rows: dict[str, list[Record]] = {}
        # The records that need not follow from those before, by table, operation and key.
        self.excused: set[tuple[str, str, Cells]] = set()

    def excuse(self, table: Table, rejects: list[Feature], is_recopy: bool) -> None:
        """A reject that a recopy left out gets an I once it is corrected, and a D once it is deleted."""
        operations = "DI" * is_recopy
        self.excused |= {(table.name, each, row.identity(table)) for each in operations for row in rejects}

    def read(self) -> dict[str, list[Record]]:
        for table in self.tables:
            for path in sorted((self.folder / table.name).glob("*")):
                self.consumed[table.name] += 1
                if int(path.stem) != self.consumed[table.name]:
                    self.flaws.append(f"{table.name}: the feed's file {self.consumed[table.name]} is {path.name}")
                self.consume(table, read_file(path, self.form))
                path.unlink()
        if self.flaws:
            raise Wrong(self.flaws[0])
        return self.rows

    def consume(self, table: Table, changes: list[Record]) -> None:
        def cells(record: Record, names: list[str]) -> list[object]:
            return [record.get(name) for name in names]

        rows, key = self.rows.setdefault(table.name, []), table.key or [VERSION]
        if self.may_repeat and not table.key and len(changes) > len(rows) / 2:
            rows[:] = rows if any(change["_op"] == "D" for change in changes) else []
        for change in changes:
            operation, identity = change["_op"], cells(change, key)
            old = next((row for row in rows if cells(row, key) == identity), None)
            if operation == "I" and not table.key:
                old = None
            is_known = old is not None and cells(old, list(table.columns)) == cells(change, list(table.columns))
            own = tuple((name, cell(table.columns[name], change[name])) for name in table.key)
            is_excused = self.may_repeat or (table.name, operation, own) in self.excused
            if not is_excused and ((operation == "I") != (old is None) or (operation == "U" and is_known)):
                self.flaws.append(f"{table.name}: {operation} of {identity} is doubled, or follows a lost record")
            rows[:] = [row for row in rows if row is not old] + [change] * (operation != "D")
