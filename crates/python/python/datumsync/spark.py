"""Transforms Spark DataFrames, batch by batch on the executors.

Spark writes closures to disk, so they carry only settings: each task asks the provider itself. The driver never does.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame
from pyspark.sql.types import BinaryType, DoubleType, NumericType, StringType, StructField, StructType

from datumsync import _arrow, _declared, _errors, _geoparquet, _native, _scan, _secrecy
from datumsync._errors import ParametersError, UsageError
from datumsync._scan import Batches, Step
from datumsync._settings import Names, Pairs, Path, TransformOptions, names, pairs, to_json, transform_request

__all__ = ["convert", "transform", "write_geoparquet"]

CRS_KEY = "crs"
"""In the metadata of a geometry column: its CRS as PROJJSON, or "" if that is unknown."""


def transform(
    dataframe: DataFrame,
    *,
    geometry: Names = (),
    coordinates: Pairs = (),
    rejects: str | None = None,
    extent: Sequence[float] | None = None,
    **options: Unpack[TransformOptions],
) -> DataFrame:
    """Transforms columns of WKB, and pairs of columns such as {"east": "Y", "north": "X"}.

    One small task runs at once, to try the settings and learn the parameters' fingerprint. A later task that gets
    other parameters fails the job. The arguments are those of `Transformer` and its `transform_table`.
    """
    job, schema = _prepare(dataframe, geometry, coordinates, rejects, extent, options)
    rows, read = _scan.source(dataframe)
    return rows.mapInArrow(lambda batches: job.run(read(batches)), schema)


def write_geoparquet(
    dataframe: DataFrame, path: Path, *, geometry: Names, partition_by: Names = (), overwrite: bool = False
) -> int:
    """Writes a folder of GeoParquet, with each column's CRS. Returns the number of rows."""
    return _write(dataframe, iter, _marked_schema(dataframe), path, names(geometry), names(partition_by), overwrite)


def convert(
    dataframe: DataFrame,
    path: Path,
    *,
    geometry: Names,
    coordinates: Pairs = (),
    rejects: str | None = None,
    extent: Sequence[float] | None = None,
    partition_by: Names = (),
    overwrite: bool = False,
    **options: Unpack[TransformOptions],
) -> int:
    """As `transform` and then `write_geoparquet`, but no row goes back to the JVM."""
    geometry = names(geometry)
    job, schema = _prepare(dataframe, geometry, coordinates, rejects, extent, options)
    return _write(dataframe, job.run, schema, path, geometry, names(partition_by), overwrite)


@dataclass(frozen=True)
class _Job:
    """All that goes to the executors."""

    request: dict[str, Any]
    declared: dict[str, str | None]
    columns: _arrow.Columns
    fingerprints: list[str] | None = None

    def open(self) -> tuple[_native.Transformer, list[dict[str, Any]]]:
        task = TaskContext.get()
        native = _native.Transformer(to_json(self.request | {"threads": max(int(task.cpus()), 1) if task else 1}))
        return native, [json.loads(native.describe(crs)) for crs in self.declared.values() or [None]]

    def probe(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """An error comes back as a row, so that the driver can raise it as itself."""
        for _ in batches:
            try:
                native, descriptions = self.open()
                answer: dict[str, Any] = {"descriptions": descriptions, "is_secret": native.is_secret}
            except _errors.Error as error:
                answer = {"error": [error.kind, error.message, error.cure]}
            yield pa.record_batch({"answer": [json.dumps(answer)]})

    def run(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        native, descriptions = self.open()
        if [description["fingerprint"] for description in descriptions] != self.fingerprints:
            cause = "this executor got other parameters, another operation or other grids than the first one did"
            raise ParametersError(cause, "give every executor the same provider and the same PROJ")
        for batch in batches:
            arrays: list[Any] = [*batch.columns, None] if self.columns.rejects else batch.columns
            moved = _arrow.move(native, _arrow.bare(pa.table(batch)), self.declared, self.columns)
            for place, column in moved.columns.items():
                arrays[place] = column
            headings = [*batch.schema.names, self.columns.rejects][: len(arrays)]
            yield from pa.table(arrays, names=headings).to_batches()


def _prepare(
    dataframe: DataFrame,
    geometry: Names,
    coordinates: Pairs,
    rejects: str | None,
    extent: Sequence[float] | None,
    options: TransformOptions,
) -> tuple[_Job, StructType]:
    request = json.loads(to_json({"transform": transform_request(options), "extent": extent}))
    _refuse_written_pin(request["transform"]["given"].get("parameters"))
    columns = _arrow.Columns(names(geometry), [dict(pair) for pair in pairs(coordinates)], rejects)
    source = _marked_schema(dataframe)
    declared = {name: _crs_of(_geometry_field(source, name)) for name in columns.geometries or ()}
    if not declared and not columns.coordinates:
        raise UsageError("nothing would be transformed", "name columns in `geometry` or `coordinates`")
    for field in source:
        if declared and isinstance(field.dataType, StructType):
            _arrow.refuse_boxes(field.name, field.dataType.names)
    ordinates = {_field(source, name).name for pair in columns.coordinates for name in pair.values()}
    job = _Job(request, declared, columns)

    [row] = dataframe.sparkSession.range(0, 1, 1, 1).mapInArrow(job.probe, "answer string").collect()
    answer = json.loads(row.answer)
    if "error" in answer:
        raise _errors.of_kind(*answer["error"])
    if any(description["is_provisional"] for description in answer["descriptions"]):
        cause = "PROJ's best change of datum depends on the place, and each task sees only its own rows"
        raise UsageError(cause, "give the `extent` of all the data, or pin an `operation`")

    descriptions = dict(zip(declared, answer["descriptions"], strict=False))
    fields = list(source)
    if answer["is_secret"]:
        _secrecy.refuse_unmoved((field.name for field in fields if CRS_KEY in field.metadata), declared)
        # Free-form metadata may hold source coordinates.
        fields = [StructField(field.name, field.dataType, field.nullable) for field in fields]
    schema = StructType([_moved_field(field, descriptions, ordinates) for field in fields])
    if rejects:
        schema.add(rejects, StringType())
    return replace(job, fingerprints=[each["fingerprint"] for each in answer["descriptions"]]), schema


def _marked_schema(dataframe: DataFrame) -> StructType:
    """With the CRS of each column that GeoParquet calls a geometry, unless the column has a note of its own."""
    notes = {name: {CRS_KEY: crs or ""} for name, crs in _declared.geometries(dataframe).items()}
    return StructType(
        [
            StructField(field.name, field.dataType, field.nullable, notes.get(field.name, {}) | field.metadata)
            for field in dataframe.schema
        ]
    )


def _refuse_written_pin(parameters: Any) -> None:
    token = parameters.get("pkcs11") if isinstance(parameters, dict) else None
    if isinstance(token, dict) and "pin" in token and not str(token["pin"]).startswith("${env:"):
        raise UsageError("Spark would write the PIN to disk", 'write it as "${env:PIN}", and set that on each worker')


def _field(schema: StructType, name: str) -> StructField:
    if name not in schema.names:
        raise UsageError(f"there is no column {name!r}", f"use one of: {', '.join(schema.names)}")
    return schema[name]


def _geometry_field(schema: StructType, name: str) -> StructField:
    field = _field(schema, name)
    if not isinstance(field.dataType, BinaryType):
        raise UsageError(f"column {name!r} is not binary", "give WKB, as ST_AsBinary makes it")
    return field


def _crs_of(field: StructField) -> str | None:
    return field.metadata.get(CRS_KEY) or None


def _moved_field(field: StructField, descriptions: Mapping[str, Any], ordinates: set[str]) -> StructField:
    if field.name in descriptions:
        crs = descriptions[field.name]["crs"] or {}
        return StructField(field.name, field.dataType, True, {CRS_KEY: crs.get("projjson") or ""})
    if field.name in ordinates:
        return StructField(field.name, DoubleType() if isinstance(field.dataType, NumericType) else StringType())
    return field


def _write(
    dataframe: DataFrame,
    step: Step,
    schema: StructType,
    path: Path,
    geometry: list[str],
    partition_by: list[str],
    overwrite: bool,
) -> int:
    if not geometry:
        raise UsageError("GeoParquet needs a geometry column", "name it in `geometry`")
    crs_by_column = {name: _crs_of(_geometry_field(schema, name)) for name in geometry}
    folder = _geoparquet.Folder(path, crs_by_column, [_field(schema, name).name for name in partition_by])
    rows, read = _scan.source(dataframe)

    def write_task(batches: Batches) -> Iterator[pa.RecordBatch]:
        yield pa.record_batch({"written": [json.dumps(folder.write_attempt(step(read(batches))))]})

    def run() -> list[_geoparquet.Written]:
        return [json.loads(row.written) for row in rows.mapInArrow(write_task, "written string").collect()]

    return folder.fill(run, overwrite)
