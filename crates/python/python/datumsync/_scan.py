"""Lets Spark's Python workers read plain Parquet files themselves, which spares turning each row into the JVM's form.

Spark still lists the files, prunes partitions, gives their values and makes the tasks. But it reads no column, and
hands over only every so many rows, as marks. A worker reads the row groups that its marks stand for.
Wherever Spark might read other values than pyarrow does, the rows come from Spark.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame, functions

from datumsync import _arrow
from datumsync._errors import DataError

Batches: TypeAlias = Iterable[pa.RecordBatch]
Step: TypeAlias = Callable[[Batches], Batches]

BATCH_ROWS, BATCH_BYTES = 16 << 10, 64 << 20
MARKS_PER_GROUP = 16
FOOTERS_AT_ONCE = 16

PARQUET = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
"""Delta Lake and Sedona read by classes of their own."""
LISTING_OPTIONS = {"path", "paths", "basepath", "mergeschema", "pathglobfilter", "recursivefilelookup"}
PLAIN_SETTINGS = {
    "spark.sql.files.ignoreCorruptFiles": "false",
    "spark.sql.files.ignoreMissingFiles": "false",
    "spark.sql.parquet.datetimeRebaseModeInRead": "corrected",
    "spark.sql.parquet.fieldId.read.enabled": "false",
    "spark.sql.parquet.int96RebaseModeInRead": "corrected",
    "spark.sql.parquet.int96TimestampConversion": "false",
}
SPARK_VERSION = b"org.apache.spark.version"
CODECS = {"UNCOMPRESSED", "SNAPPY", "GZIP", "ZSTD"}


def source(dataframe: DataFrame) -> tuple[DataFrame, Step]:
    """What to run `mapInArrow` on, and the step that makes the batches of `dataframe` from its batches."""
    try:
        return _marks(dataframe) or (dataframe, iter)
    except (Py4JError, PySparkException):
        # Spark Connect shows no plan, a view has no `_metadata`, and another release may have other classes.
        return dataframe, iter


def _marks(dataframe: DataFrame) -> tuple[DataFrame, Step] | None:
    if dataframe.isStreaming or (partitions := _partition_columns(dataframe)) is None:
        return None
    fields = list(dataframe.schema)
    sent = dataframe.limit(0).toArrow().schema
    stored = {field.name: field.type for field in sent if field.name.lower() not in partitions}
    if not stored or not (sizes := _group_sizes(dataframe.inputFiles(), stored)):
        return None
    stride = max(sum(sizes) // len(sizes) // MARKS_PER_GROUP, 1)
    # The nulls tell a worker the Arrow types that Spark would have sent, and tell the planner how wide a row is.
    columns = [
        functions.lit(None).cast(field.dataType)
        if field.name in stored
        else functions.col(f"`{field.name.replace('`', '``')}`")
        for field in fields
    ]
    marks = dataframe.where(f"_metadata.row_index % {stride} = 0").select(
        *(column.alias(f"c{place}") for place, column in enumerate(columns)),
        "_metadata.file_path",
        "_metadata.row_index",
    )
    return marks, _Reader([field.name for field in fields], stored, stride).read


def _partition_columns(dataframe: DataFrame) -> set[str] | None:
    """In lower case. None unless the plan only picks columns and partitions of a Parquet table."""
    # The DataFrame's own plan is made once, and may be older than its cache.
    plan = dataframe.select("*")._jdf.queryExecution().sparkPlan()
    if plan.nodeName() == "Project":
        if any(each.nodeName() != "AttributeReference" for each in items(plan.projectList())):
            return None
        plan = plan.child()
    if plan.getClass().getSimpleName() != "FileSourceScanExec" or not plan.dataFilters().isEmpty():
        return None
    relation, settings = plan.relation(), dataframe.sparkSession.conf
    is_plain = (
        is_parquet(relation)
        and {key.lower() for key in items(relation.options().keys())} <= LISTING_OPTIONS
        and all(str(settings.get(key)).lower() == value for key, value in PLAIN_SETTINGS.items())
        # Such columns would hide Spark's own.
        and {"_metadata", "_tmp_metadata_row_index"}.isdisjoint(_names(relation.schema()))
    )
    return _names(relation.partitionSchema()) if is_plain else None


def is_parquet(relation: Any) -> bool:
    return bool(relation.fileFormat().getClass().getName() == PARQUET)


def items(collection: Any) -> Iterator[Any]:
    """Of one of Scala's."""
    cursor = collection.iterator()
    return (cursor.next() for _ in range(collection.size()))


def _names(schema: Any) -> set[str]:
    return {name.lower() for name in schema.fieldNames()}


def _group_sizes(addresses: list[str], stored: dict[str, pa.DataType]) -> list[int] | None:
    """The rows in each row group of each file. None if one of the files is for Spark to read."""

    def sizes(address: str) -> list[int] | None:
        try:
            with _open(address) as file:
                return [group.num_rows for group in _groups(file)] if _is_plain(file, stored) else None
        except (OSError, pa.ArrowException):
            return None

    # Other storage is reached with Hadoop's settings and credentials, which pyarrow does not have.
    if not all(address.startswith("file:///") for address in addresses):
        return None
    found: list[int] = []
    with ThreadPoolExecutor(FOOTERS_AT_ONCE) as pool:
        for each in pool.map(sizes, addresses):
            if each is None:
                pool.shutdown(cancel_futures=True)
                return None
            found += each
    return found


def _open(address: str) -> pq.ParquetFile:
    return pq.ParquetFile(
        unquote(address.removeprefix("file:").removeprefix("//")),
        buffer_size=1 << 20,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )


def _groups(file: pq.ParquetFile) -> Iterator[pq.RowGroupMetaData]:
    return map(file.metadata.row_group, range(file.num_row_groups))


def _is_plain(file: pq.ParquetFile, stored: dict[str, pa.DataType]) -> bool:
    notes, schema = file.metadata.metadata or {}, file.schema_arrow
    # Spark shifts the old dates in such files from the Julian calendar.
    is_julian = notes.get(SPARK_VERSION, b"4") < b"3.1" or any(
        key.startswith(b"org.apache.spark.legacy") for key in notes
    )
    first = next(_groups(file), None)
    chunks = [first.column(place) for place in range(first.num_columns)] if first else []
    # Older releases of pyarrow give times before 1970 a negative time of day, which only Spark reads back rightly.
    has_foreign_int96 = SPARK_VERSION not in notes and any(chunk.physical_type == "INT96" for chunk in chunks)
    places = {name: schema.get_field_index(name) for name in stored}
    return (
        not is_julian
        and not has_foreign_int96
        and all(chunk.compression in CODECS for chunk in chunks)
        and all(place >= 0 and _is_same(schema.field(place).type, stored[name]) for name, place in places.items())
    )


def _is_same(own: pa.DataType, sparks: pa.DataType) -> bool:
    """Whether a cast to Spark's type changes only the layout."""
    if isinstance(own, pa.BaseExtensionType):
        return _is_same(own.storage_type, sparks)
    if pa.types.is_dictionary(own):
        return _is_same(own.value_type, sparks)
    if pa.types.is_timestamp(own) and pa.types.is_timestamp(sparks):
        return own.unit in ("ms", "us") and (own.tz is None or sparks.tz is not None)
    if (pa.types.is_list(own) or pa.types.is_large_list(own)) and pa.types.is_list(sparks):
        return _is_same(own.value_type, sparks.value_type)
    if pa.types.is_struct(own) and pa.types.is_struct(sparks):
        pairs = zip(own, sparks, strict=True)
        return own.names == sparks.names and all(_is_same(ours.type, theirs.type) for ours, theirs in pairs)
    if pa.types.is_map(own) and pa.types.is_map(sparks):
        return _is_same(own.key_type, sparks.key_type) and _is_same(own.item_type, sparks.item_type)
    return bool(own == sparks) or own in _arrow.WIDER_TYPES.get(sparks, ())


def _runs(batches: Batches) -> Iterator[tuple[str, set[int], list[pa.Scalar]]]:
    """A file, its neighbouring marks, and their other columns. A file that is listed twice has two runs."""
    run: tuple[str, set[int], list[pa.Scalar]] | None = None
    for batch in batches:
        *columns, addresses, rows = batch.columns
        for place, (address, row) in enumerate(zip(addresses.to_pylist(), rows.to_pylist(), strict=True)):
            if run and (address != run[0] or row in run[1]):
                yield run
                run = None
            run = run or (address, set(), [column[place] for column in columns])
            run[1].add(row)
    if run:
        yield run


@dataclass(frozen=True)
class _Reader:
    names: list[str]
    stored: dict[str, pa.DataType]
    """The columns that are in the files. The others are those of partitions."""
    stride: int

    def read(self, batches: Batches) -> Iterator[pa.RecordBatch]:
        """Runs on an executor."""
        for address, marks, values in _runs(batches):
            yield from self._read_file(address, marks, values)

    def _read_file(self, address: str, marks: set[int], values: list[pa.Scalar]) -> Iterator[pa.RecordBatch]:
        with _open(address) as file:
            if not _is_plain(file, self.stored):
                raise DataError(f"{address} has changed since the job was planned", "read the table again")
            end = 0
            for number, group in enumerate(_groups(file)):
                end += group.num_rows
                # A group goes with the last mark before its end, which exactly one task has.
                if group.num_rows and (end - 1) // self.stride * self.stride in marks:
                    size = min(BATCH_ROWS, 1 + group.num_rows * BATCH_BYTES // max(group.total_byte_size, 1))
                    for batch in file.iter_batches(size, [number], list(self.stored), use_threads=False):
                        yield self._as_sparks(batch, values)

    def _as_sparks(self, batch: pa.RecordBatch, values: list[pa.Scalar]) -> pa.RecordBatch:
        columns = [
            batch[name].cast(value.type) if name in self.stored else pa.repeat(value, len(batch))
            for name, value in zip(self.names, values, strict=True)
        ]
        return pa.RecordBatch.from_arrays(columns, self.names)
