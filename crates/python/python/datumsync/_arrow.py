"""Arrow tables: finds their geometry columns, hands them to the library, and keeps their metadata true."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa

from datumsync import _native, _secrecy
from datumsync._errors import DataError, UsageError
from datumsync._settings import to_json

EXTENSION_NAME = b"ARROW:extension:name"
EXTENSION_METADATA = b"ARROW:extension:metadata"
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
"""Spark trusts this note over a file's own columns, so it would hide `rejects` and keep the old types and CRS."""
BOX_CORNERS = {"xmin", "ymin", "xmax", "ymax"}
BRIEF_BYTES = 1 << 20
"""So little is moved before Ctrl-C would be noticed, and is not worth a thread of its own."""
WIDER_TYPES = {pa.binary(): (pa.large_binary(), pa.binary_view()), pa.string(): (pa.large_string(), pa.string_view())}


class Columns(NamedTuple):
    geometries: list[str] | None
    """None: those that the table marks."""
    coordinates: list[Mapping[str, str]]
    rejects: str | None


class Stream:
    def __init__(self, capsule: object) -> None:
        self.capsule = capsule

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.capsule


class Moved(NamedTuple):
    columns: dict[int, pa.ChunkedArray]
    """Those that changed, by their places."""
    declared: dict[str, str | None]
    """The CRS that each geometry column, or else its SRIDs, declared."""


def move(
    native: _native.Transformer,
    table: pa.Table,
    declared: Mapping[str, str | None],
    columns: Columns,
    first_row: int = 0,
) -> Moved:
    """`table` is `bare`, and `declared` has the CRS of each geometry column to transform."""
    geometries = [{"name": name, "crs": crs} for name, crs in declared.items()]
    request = {"geometries": geometries, "coordinates": columns.coordinates, "rejects": columns.rejects}
    is_brief = table.get_total_buffer_size() <= BRIEF_BYTES
    stream = table.__arrow_c_stream__()
    capsule, places, crss = native.table(stream, to_json(request | {"first_row": first_row}), is_brief)
    moved = pa.RecordBatchReader.from_stream(Stream(capsule)).read_all()
    return Moved(dict(zip(places, moved.columns, strict=True)), dict(zip(declared, crss, strict=True)))


def bare(table: pa.Table) -> pa.Table:
    """Without metadata and extension types."""
    return pa.Table.from_arrays([storage(column) for column in table.columns], table.column_names)


def _target_crs(native: _native.Transformer, declared: str | None) -> dict[str, str | None]:
    """Its `code`, `wkt` and `projjson`. Empty if it is unknown or secret."""
    return json.loads(native.describe(declared))["crs"] or {}


def transform(native: _native.Transformer, data: Any, columns: Columns) -> pa.Table | pa.RecordBatch:
    table = _as_table(data)
    metadata = dict(table.schema.metadata or {})
    metadata.pop(SPARK_SCHEMA, None)
    geo = json.loads(metadata.get(b"geo", '{"columns": {}}'))
    marked = _marked_geometries(table.schema, geo)
    declared = marked if columns.geometries is None else {name: marked.get(name) for name in columns.geometries}
    table = table.drop_columns(_boxes(table.schema, geo, declared))
    moved = move(native, bare(table), declared, columns)

    fields, arrays = list(table.schema), table.columns
    if native.is_secret:
        _secrecy.refuse_unmoved(marked, declared)
        fields = [_secrecy.without_notes(field) for field in fields]
    for place, column in moved.columns.items():
        if place == len(table.schema):
            fields.append(pa.field(columns.rejects, column.type))
            arrays.append(column)
            continue
        field = fields[place]
        if storage(arrays[place]).type in WIDER_TYPES.get(column.type, ()):
            column = column.cast(storage(arrays[place]).type)
        fields[place] = field.with_type(column.type).with_nullable(field.nullable or columns.rejects is not None)
        arrays[place] = column
        if field.name in declared:
            projjson = json.loads(_target_crs(native, moved.declared[field.name]).get("projjson") or "null")
            fields[place] = fields[place].with_metadata(_with_crs(field, projjson, native.is_secret))
            if entry := geo["columns"].get(field.name):
                geo["columns"][field.name] = {key: entry[key] for key in entry.keys() - {"bbox", "covering", "epoch"}}
                geo["columns"][field.name]["crs"] = projjson

    if b"pandas" in metadata:
        metadata[b"pandas"] = _with_doubles(metadata[b"pandas"], [fields[place] for place in moved.columns])
    # Free-form metadata may hold source coordinates.
    kept = {} if native.is_secret else metadata
    schema = pa.schema(fields, kept | ({b"geo": json.dumps(geo)} if b"geo" in metadata else {}))
    # Importing gives back the extension types that this process has registered.
    result = pa.table(Stream(pa.Table.from_arrays(arrays, schema=schema).__arrow_c_stream__()))
    if isinstance(data, pa.RecordBatch):
        return pa.RecordBatch.from_arrays([column.combine_chunks() for column in result.columns], schema=result.schema)
    return result


def _as_table(data: Any) -> pa.Table:
    if isinstance(data, pa.Table):
        return data
    if hasattr(data, "__arrow_c_stream__") or hasattr(data, "__arrow_c_array__"):
        try:
            return pa.table(data)
        except pa.ArrowInvalid as error:
            if "non-struct type" not in str(error):
                raise
    raise UsageError(f"a {type(data).__name__} is not a table", "give an Arrow table or a GeoDataFrame")


def _with_doubles(pandas_metadata: bytes, moved: list[pa.Field]) -> str:
    """`to_pandas` casts each column to the type noted here, which may be that of whole numbers."""
    notes, doubles = json.loads(pandas_metadata), {field.name for field in moved if field.type == pa.float64()}
    for entry in notes["columns"]:
        if entry.get("field_name") in doubles:
            entry.update(pandas_type="float64", numpy_type="float64", metadata=None)
    return json.dumps(notes)


def storage(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    if not isinstance(column.type, pa.BaseExtensionType):
        return column
    if isinstance(column, pa.Array):
        return column.storage
    return pa.chunked_array([chunk.storage for chunk in column.chunks], column.type.storage_type)


def _field_metadata(field: pa.Field) -> dict[bytes, bytes]:
    """With the name and the settings of its extension type, whether or not that is registered."""
    metadata = dict(field.metadata or {})
    if isinstance(field.type, pa.ExtensionType):
        metadata[EXTENSION_NAME] = field.type.extension_name.encode()
        metadata[EXTENSION_METADATA] = field.type.__arrow_ext_serialize__()
    return metadata


def _marked_geometries(schema: pa.Schema, geo: Mapping[str, Any]) -> dict[str, str | None]:
    """Each column that GeoParquet or GeoArrow calls a geometry, with its CRS."""
    marked = {}
    for field in schema:
        metadata = _field_metadata(field)
        extension, crs = metadata.get(EXTENSION_NAME, b""), None
        if extension.startswith((b"geoarrow.", b"ogc.wkb")) and extension != b"geoarrow.box":
            crs = json.loads(metadata.get(EXTENSION_METADATA) or "{}").get("crs")
        elif field.name not in geo["columns"]:
            continue
        if crs is None and field.name in geo["columns"]:
            crs = geoparquet_crs(geo["columns"][field.name])
        marked[field.name] = _as_text(crs)
    return marked


def geoparquet_crs(entry: Mapping[str, Any]) -> str | None:
    return _as_text(entry.get("crs", "OGC:CRS84"))


def _as_text(crs: dict[str, Any] | str | None) -> str | None:
    return json.dumps(crs) if isinstance(crs, dict) else crs


def _boxes(schema: pa.Schema, geo: Mapping[str, Any], moved: Mapping[str, object]) -> list[str]:
    """GeoParquet's columns of bounding boxes, which would go stale. Any other such column is refused."""
    coverings = [entry["covering"] for name, entry in geo["columns"].items() if name in moved and "covering" in entry]
    boxes = {covering["bbox"]["xmin"][0] for covering in coverings}
    for field in schema:
        if pa.types.is_struct(field.type) and moved and field.name not in boxes:
            refuse_boxes(field.name, [member.name for member in field.type])
    return [name for name in schema.names if name in boxes]


def refuse_boxes(column: str, members: list[str]) -> None:
    if set(members) >= BOX_CORNERS:
        raise DataError(f"column {column!r} holds bounding boxes, which would go stale", "drop it first")


def _with_crs(field: pa.Field, projjson: object, is_secret: bool) -> dict[bytes, bytes]:
    metadata = _field_metadata(field)
    settings = json.loads(metadata.get(EXTENSION_METADATA) or "{}")
    settings = {key: settings[key] for key in settings.keys() - {"crs", "crs_type"}}
    if projjson is not None:
        settings |= {"crs": projjson, "crs_type": "projjson"}
    own = {
        EXTENSION_NAME: metadata.get(EXTENSION_NAME, b"geoarrow.wkb"),
        EXTENSION_METADATA: json.dumps(settings).encode(),
    }
    if EXTENSION_NAME not in metadata and pa.types.is_nested(field.type):
        own = {}
    return own if is_secret else metadata | own
