"""The stores by name."""

from pathlib import Path

from soak.history import Table
from soak.servers import Servers
from soak.stores.databases import GeoPackage, Mysql, Postgres, Sqlite, WalGeoPackage
from soak.stores.files import FORMATS, Feed, Files, Pattern, Tree
from soak.stores.store import Editable, Store
from soak.stores.web import QUERIES, Api, WebFile

SERVERS = ["postgres", "mariadb", "mysql"]
DATABASES = ["gpkg", "gpkg-wal", "sqlite", *SERVERS]
FEEDS = ["feed-csv", "feed-parquet"]
# A "folder" is gathered into one dataset, and a "tree" is mirrored file by file.
FOLDERS = ["folder", "tree"]
WEB = ["http-csv", "http-shapefile", *(f"api-{paging}" for paging in QUERIES)]
UNAIDED = ["diff", "watermark", "full"]

CAPTURES = {
    "gpkg": ["trigger", *UNAIDED],
    "gpkg-wal": ["trigger"],
    "sqlite": ["trigger", "diff"],
    **{name: ["trigger", "log", *UNAIDED] for name in SERVERS},
    "csv": UNAIDED,
    **{name: ["diff"] for name in FORMATS if name not in ("csv", "zipped-shapefile", "dxf")},
    **{name: ["diff"] for name in ["pattern", *FOLDERS, *WEB]},
}
TARGETS = [name for name in [*DATABASES, *FORMATS, *FEEDS] if name not in ("gpkg-wal", "kml", "mapinfo")]


def editable(name: str, folder: Path, tables: list[Table], servers: Servers) -> Editable:
    if name in SERVERS:
        return (Postgres if name == "postgres" else Mysql)(name, folder, tables, servers[name])
    if name in WEB:
        kind, variant = name.split("-")
        return (Api if kind == "api" else WebFile)(variant, folder, tables)
    if name in ("pattern", *FOLDERS):
        return Pattern("csv", folder, tables) if name == "pattern" else Tree("shapefile", folder, tables)
    return {"gpkg": GeoPackage, "gpkg-wal": WalGeoPackage, "sqlite": Sqlite}.get(name, Files)(name, folder, tables)


def target(name: str, folder: Path, tables: list[Table], servers: Servers) -> Store:
    if name in FEEDS:
        return Feed(name.removeprefix("feed-"), folder, tables)
    return editable(name, folder, tables, servers)
