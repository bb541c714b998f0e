"""A folder of GeoParquet that many tasks write. Spark's own writer cannot put `geo` in a file's footer.

Each attempt at a task writes aside, under a name that readers skip. The driver moves the files of the attempts that
counted into place once all have ended, so a retry adds no row and a failed job leaves the folder as it was.
"""

import json
import os
import posixpath
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import TypedDict
from urllib.parse import unquote
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute
import pyarrow.dataset
from pyarrow.fs import FileSelector, FileSystem, FileType

from datumsync._errors import DataError, UsageError
from datumsync._settings import Path

ROWS_PER_GROUP = 64 << 10
ASIDE = "_temporary-"
SUCCESS = "_SUCCESS"


class Written(TypedDict):
    attempt: str
    files: list[str]
    """Relative to the attempt's folder."""
    rows: int


def _spelt_out(path: str) -> str:
    """pyarrow escapes each byte of a letter beyond ASCII, and Spark would read each as a letter of its own."""
    return re.sub("(%[89A-F][0-9A-F])+", lambda escaped: unquote(escaped[0]), path)


class Folder:
    def __init__(self, path: Path, crs_by_column: Mapping[str, str | None], partition_by: list[str]) -> None:
        path = os.fspath(path)
        # Spark itself writes "file:/data".
        self.address = path if re.match(r"[a-zA-Z][\w+.-]+:/", path) else os.path.abspath(path)
        self.aside = ASIDE + uuid4().hex
        self.partition_by = partition_by
        columns = {
            name: {"encoding": "WKB", "geometry_types": [], "crs": json.loads(crs or "null")}
            for name, crs in crs_by_column.items()
        }
        self.geometries = list(columns)
        self.geo = json.dumps({"version": "1.1.0", "primary_column": self.geometries[0], "columns": columns})

    def _open(self) -> tuple[FileSystem, str]:
        system, root = FileSystem.from_uri(self.address)
        return system, root.rstrip("/")

    def write_attempt(self, batches: Iterable[pa.RecordBatch]) -> Written:
        """Runs on an executor."""
        system, root = self._open()
        name = uuid4().hex
        written = Written(attempt=f"{root}/{self.aside}/{name}", files=[], rows=0)
        batches = iter(batches)
        if (first := next(batches, None)) is None:
            return written

        def note(file: pyarrow.dataset.WrittenFile) -> None:
            written["files"].append(posixpath.relpath(file.path, written["attempt"]))
            written["rows"] += file.metadata.num_rows

        parquet = pyarrow.dataset.ParquetFileFormat()
        # Geometries seldom repeat, and their least and greatest bytes help no reader.
        others = [column for column in first.schema.names if column not in self.geometries]
        pyarrow.dataset.write_dataset(
            map(self._with_nameable_partitions, chain([first], batches)),
            written["attempt"],
            schema=first.schema.with_metadata({"geo": self.geo}),
            filesystem=system,
            format=parquet,
            file_options=parquet.make_write_options(use_dictionary=others, write_statistics=others),
            basename_template=f"part-{name}-{{i}}.parquet",
            partitioning=self.partition_by or None,
            partitioning_flavor="hive" if self.partition_by else None,
            # Rows that wait for a group to fill are held for every partition at once.
            min_rows_per_group=0 if self.partition_by else ROWS_PER_GROUP,
            max_rows_per_group=2 * ROWS_PER_GROUP,
            max_partitions=ROWS_PER_GROUP,
            use_threads=False,
            file_visitor=note,
        )
        return written

    def _with_nameable_partitions(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """One folder without a value would keep Spark from reading any of the table."""
        for name in self.partition_by:
            column = batch[name]
            if column.type in (pa.string(), pa.large_string()) and pyarrow.compute.index(column, "").as_py() >= 0:
                cause = f"column {name!r} holds an empty text, which cannot name a partition"
                raise DataError(cause, f"make it null, as nullif({name}, '') does, or give it a value")
        return batch

    def fill(self, run_tasks: Callable[[], list[Written]], overwrite: bool) -> int:
        """Runs on the driver, and returns the number of rows."""
        system, root = self._open()
        old = self._old_entries(system, root, overwrite)
        system.create_dir(f"{root}/{self.aside}")
        try:
            attempts = run_tasks()
            files = [(each["attempt"], file) for each in attempts for file in each["files"]]
            moves = [(f"{attempt}/{file}", f"{root}/{_spelt_out(file)}") for attempt, file in files]
            if any(info.type != FileType.File for info in system.get_file_info([made for made, _ in moves])):
                cause = f"{self.address}: the driver cannot see what the executors wrote"
                raise UsageError(cause, "write to storage that they share")
        except BaseException:
            system.delete_dir(f"{root}/{self.aside}")
            raise
        # The mark of a whole table goes first and comes back last.
        for entry in sorted(old, key=lambda entry: entry.base_name != SUCCESS):
            (system.delete_dir if entry.type == FileType.Directory else system.delete_file)(entry.path)
        for made, place in moves:
            system.create_dir(posixpath.dirname(place))
            system.move(made, place)
        system.delete_dir(f"{root}/{self.aside}")
        system.open_output_stream(f"{root}/{SUCCESS}").close()
        return sum(each["rows"] for each in attempts)

    def _old_entries(self, system: FileSystem, root: str, overwrite: bool) -> list[pyarrow.fs.FileInfo]:
        if system.get_file_info(root).type == FileType.File:
            raise UsageError(f"{self.address} is a file", "name a folder")
        entries = list(system.get_file_info(FileSelector(root, allow_not_found=True)))
        visible = [entry for entry in entries if not entry.base_name.startswith(("_", "."))]
        if visible and not overwrite:
            raise UsageError(f"{self.address} is not empty", "name another folder, or pass overwrite=True")
        is_table = all(entry.extension == "parquet" or "=" in entry.base_name for entry in visible)
        if not is_table or any(
            entry.type == FileType.Directory and entry.base_name == "_delta_log" for entry in entries
        ):
            raise UsageError(f"{self.address} holds more than a Parquet table", "name another folder")
        return visible + [entry for entry in entries if entry.base_name.startswith((SUCCESS, ASIDE))]
