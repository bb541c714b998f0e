"""SQLite, GeoPackage, PostgreSQL, MariaDB and MySQL, edited in SQL and read through GDAL."""

import shutil
import struct
from abc import abstractmethod
from pathlib import Path
from typing import Any

from osgeo import gdal, ogr, osr

from bench.models import SOURCE_EPSG
from soak.faults.proxy import Proxy
from soak.history import GEOMETRY, VERSION, Change, Table, Value
from soak.oracle import Record, Wrong, records
from soak.servers import Server
from soak.stores.store import Editable


def select(dataset: Any, sql: str) -> list[Record]:
    layer = dataset.ExecuteSQL(sql)
    if layer is None:
        return []
    try:
        return records(layer)
    finally:
        dataset.ReleaseResultSet(layer)


def source_crs(code: int = SOURCE_EPSG) -> Any:
    crs = osr.SpatialReference()
    crs.ImportFromEPSG(code)
    crs.SetAxisMappingStrategy(osr.OAMS_TRADITIONAL_GIS_ORDER)
    return crs


class Database(Editable):
    types = {"integer": "BIGINT", "real": "DOUBLE PRECISION", "text": "VARCHAR(100)", "date": "DATE"}

    @abstractmethod
    def execute(self, *statements: str) -> None: ...

    @abstractmethod
    def define(self, table: Table, columns: list[str]) -> None: ...

    @abstractmethod
    def geometry(self, wkb: bytes) -> str: ...

    def literal(self, name: str, value: Value) -> str:
        if not isinstance(value, str):
            return "NULL" if value is None else repr(value)
        if name == GEOMETRY:
            return self.geometry(bytes(ogr.CreateGeometryFromWkt(value).ExportToWkb(ogr.wkbNDR)))
        return "'" + value.replace("'", "''") + "'"

    def statement(self, change: Change) -> str:
        table, which = change.table.name, f"WHERE {VERSION} = {change.version}"
        if change.row is None:
            return f"DELETE FROM {table} {which}"
        values = {name: self.literal(name, value) for name, value in change.row.items()}
        if change.version is None:
            return f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join(values.values())})"
        return f"UPDATE {table} SET {', '.join(map(' = '.join, values.items()))} {which}"

    def create(self) -> None:
        for table in self.tables:
            self.define(table, [f"{name} {self.types[kind]}" for name, kind in table.columns.items()])
        self.apply([Change(table, None, row) for table in self.tables for row in table.rows])

    def apply(self, changes: list[Change]) -> None:
        self.execute("BEGIN", *map(self.statement, changes), "COMMIT")

    def add_column(self, table: Table, name: str, default: Value) -> None:
        kind = self.types[table.columns[name]]
        self.execute(f"ALTER TABLE {table.name} ADD COLUMN {name} {kind} DEFAULT {self.literal(name, default)}")


class Sqlite(Database):
    types = {"integer": "BIGINT", "real": "REAL", "text": "TEXT", "date": "DATE"}
    driver = "SQLite"

    @property
    def path(self) -> Path:
        return self.folder / f"city.{self.driver.lower()}"

    def open(self, path: Path) -> Any:
        return gdal.OpenEx(str(path), gdal.OF_UPDATE | gdal.OF_VECTOR, [self.driver], ["LIST_ALL_TABLES=YES"])

    def settings(self) -> str:
        return f'url = "{self.path}"'

    def execute(self, *statements: str) -> None:
        dataset = self.open(self.path)
        for statement in statements:
            # A watch may hold the file, and SQLite waits for it only before a transaction has read.
            select(dataset, {"BEGIN": "BEGIN IMMEDIATE", "COMMIT": "END"}.get(statement, statement))

    def define(self, table: Table, columns: list[str]) -> None:
        driver = ogr.GetDriverByName(self.driver)
        dataset = driver.Open(str(self.path), 1) if self.path.exists() else driver.CreateDataSource(str(self.path))
        shape = ogr.CreateGeometryFromWkt(f"{table.shape} EMPTY").GetGeometryType() if table.shape else ogr.wkbNone
        options = [f"GEOMETRY_NAME={GEOMETRY}", *["FID=code"] * table.key_is_row_id]
        dataset.CreateLayer(table.name, source_crs(), shape, options).SyncToDisk()
        del dataset
        self.execute(*(f"ALTER TABLE {table.name} ADD COLUMN {column}" for column in columns[table.key_is_row_id :]))

    def geometry(self, wkb: bytes) -> str:
        return f"x'{wkb.hex()}'"

    def read(self) -> dict[str, list[Record]]:
        if not self.path.exists():
            return {}
        folder, is_target = self.folder, self.folder.name == "target"
        if is_target:
            # A reader rolls back what a killed run left. It gets a copy, so that the next run has to do the same.
            shutil.rmtree(folder := folder.with_name("copy"), ignore_errors=True)
            shutil.copytree(self.folder, folder)
        dataset = self.open(folder / self.path.name)
        every = (dataset.GetLayer(index) for index in range(dataset.GetLayerCount()))
        layers = [layer for layer in every if layer.GetName() in (table.name for table in self.tables)]
        found = {layer.GetName(): records(layer) for layer in layers}
        if select(dataset, "SELECT * FROM pragma_integrity_check")[0]["integrity_check"] != "ok":
            raise Wrong(f"the {self.folder.name} is corrupt")
        for layer in layers if is_target else []:
            self.check_summaries(dataset, layer, found[layer.GetName()])
        return found

    def check_summaries(self, dataset: Any, layer: Any, rows: list[Record]) -> None:
        """Plain SQLite keeps none."""


class GeoPackage(Sqlite):
    types = Sqlite.types | {"integer": "INTEGER"}
    driver = "GPKG"

    def geometry(self, wkb: bytes) -> str:
        return super().geometry(struct.pack("<2sBBi", b"GP", 0, 1, SOURCE_EPSG) + wkb)

    def check_summaries(self, dataset: Any, layer: Any, rows: list[Record]) -> None:
        name, column = layer.GetName(), layer.GetGeometryColumn()
        if layer.GetFeatureCount() != len(rows):
            raise Wrong(f"{name}: its count of rows is stale")
        boxes = {row[layer.GetFIDColumn()]: row[GEOMETRY].GetEnvelope() for row in rows if row[GEOMETRY]}
        index = select(dataset, f"SELECT id + 0 AS row, minx, maxy FROM rtree_{name}_{column}") if column else []
        if boxes.keys() != {entry["row"] for entry in index} or not all(
            0 <= boxes[entry["row"]][0] - entry["minx"] < 1 and 0 <= entry["maxy"] - boxes[entry["row"]][3] < 1
            for entry in index
        ):
            raise Wrong(f"{name}: its spatial index is stale")


class WalGeoPackage(GeoPackage):
    def create(self) -> None:
        super().create()
        self.execute("PRAGMA journal_mode = WAL")


class OnServer(Database):
    """The program reaches it through a proxy; the editor and the judge directly."""

    line: Proxy

    def __init__(self, name: str, folder: Path, tables: list[Table], server: Server) -> None:
        super().__init__(name, folder, tables)
        self.server, self.database = server, folder.name
        self.line = Proxy(folder.name, server)
        self.connection: tuple[int, Any] | None = None

    @abstractmethod
    def connect(self) -> Any: ...

    @abstractmethod
    def table_names(self) -> list[str]: ...

    def ask(self, sql: str) -> list[Record]:
        self.server.wait()
        if not self.connection or self.connection[0] != self.server.starts:
            self.connection = self.server.starts, self.connect()
        return select(self.connection[1], sql)

    def execute(self, *statements: str) -> None:
        for statement in statements:
            self.ask(statement)

    def read(self) -> dict[str, list[Record]]:
        present = self.table_names()
        return {table.name: self.rows(table.name) for table in self.tables if table.name in present}

    def rows(self, table: str) -> list[Record]:
        return self.ask(f"SELECT * FROM {table}")

    def inventory(self) -> set[str]:
        return set(self.table_names())

    def close(self) -> None:
        super().close()
        self.connection = None


class Postgres(OnServer):
    def settings(self) -> str:
        return f'url = "postgresql://postgres@127.0.0.1:{self.line.port}/{self.database}?sslmode=disable"'

    def connect(self) -> Any:
        address = f"PG:host=127.0.0.1 port={self.server.port} user=postgres dbname={self.database}"
        return gdal.OpenEx(address, gdal.OF_UPDATE | gdal.OF_VECTOR, ["PostgreSQL"])

    def table_names(self) -> list[str]:
        own = "SELECT tablename::text AS name FROM pg_tables WHERE schemaname = 'public'"
        return [row["name"] for row in self.ask(own) if row["name"] != "spatial_ref_sys"]

    def wipe(self) -> None:
        self.execute("DROP SCHEMA IF EXISTS datumsync CASCADE", *(f"DROP TABLE {name}" for name in self.table_names()))
        self.execute(*(f"DROP PUBLICATION {row['pubname']}" for row in self.ask("SELECT pubname FROM pg_publication")))
        self.ask(
            f"SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE database = '{self.database}'"
        )

    def define(self, table: Table, columns: list[str]) -> None:
        columns += [f"{GEOMETRY} geometry({table.shape}, {SOURCE_EPSG})"] * bool(table.shape)
        columns += [f"PRIMARY KEY ({', '.join(table.key)})"] * bool(table.key)
        self.execute(f"CREATE TABLE {table.name} ({', '.join(columns)})")

    def geometry(self, wkb: bytes) -> str:
        return f"'SRID={SOURCE_EPSG};{wkb.hex()}'"

    def apply(self, changes: list[Change]) -> None:
        self.execute("; ".join(map(self.statement, changes)))


class Mysql(OnServer):
    def settings(self) -> str:
        return f'url = "mysql://root@127.0.0.1:{self.line.port}/{self.database}?ssl-mode=disabled"'

    def connect(self) -> Any:
        address = f"MYSQL:sys,host=127.0.0.1,port={self.server.port},user=root,tables=sys_config"
        dataset = gdal.OpenEx(address, gdal.OF_UPDATE | gdal.OF_VECTOR, ["MySQL"])
        select(dataset, "SET NAMES utf8mb4, sql_mode = 'STRICT_ALL_TABLES,NO_BACKSLASH_ESCAPES'")
        select(dataset, f"CREATE DATABASE IF NOT EXISTS {self.database}")
        select(dataset, f"USE {self.database}")
        return dataset

    def table_names(self) -> list[str]:
        own = "SELECT CAST(table_name AS CHAR) AS name FROM information_schema.tables WHERE table_schema = DATABASE()"
        return [row["name"] for row in self.ask(own)]

    def rows(self, table: str) -> list[Record]:
        # GDAL would cut a query's BIGINT to 32 bits.
        columns = self.ask(
            "SELECT CAST(column_name AS CHAR) AS name, data_type = 'bigint' AS wide FROM information_schema.columns"
            f" WHERE table_schema = DATABASE() AND table_name = '{table}'"
        )
        cells = (("CAST({name} AS CHAR) AS {name}" if each["wide"] else "{name}").format(**each) for each in columns)
        return self.ask(f"SELECT {', '.join(cells)} FROM {table}")

    def wipe(self) -> None:
        self.execute(*(f"DROP TABLE {name}" for name in self.table_names()))

    def define(self, table: Table, columns: list[str]) -> None:
        srid = "REF_SYSTEM_ID =" if self.name == "mariadb" else "SRID"
        columns += [f"{GEOMETRY} {table.shape} {srid} {SOURCE_EPSG}"] * bool(table.shape)
        columns += [f"PRIMARY KEY ({', '.join(table.key)})"] * bool(table.key)
        self.execute(f"CREATE TABLE {table.name} ({', '.join(columns)})")

    def geometry(self, wkb: bytes) -> str:
        return f"x'{(struct.pack('<i', SOURCE_EPSG) + wkb).hex()}'"
