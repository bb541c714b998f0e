"""The commands. Each returns what the program prints with --json, and Ctrl-C rolls its open window back."""

import csv
import io
import json
import logging
import os
import sys
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias, Unpack

from datumsync import _native
from datumsync._errors import IncompleteWarning, UsageError
from datumsync._settings import (
    Names,
    Pairs,
    Path,
    TransformOptions,
    assignments,
    names,
    pairs,
    to_json,
    transform_request,
    without_none,
)
from datumsync._wording import for_python

Result: TypeAlias = dict[str, Any]
Variables: TypeAlias = Mapping[str, object] | None


def convert(
    source: Path,
    target: Path,
    *,
    tables: Names = (),
    exclude: Names = (),
    where: str | None = None,
    coordinates: Pairs = (),
    columns: Mapping[str, str] | None = None,
    types: Mapping[str, str] | None = None,
    rename: Mapping[str, str] | None = None,
    drop: Names = (),
    required: Names = (),
    on_error: Literal["fail", "skip", "warn"] = "fail",
    overwrite: bool = False,
    dry_run: bool = False,
    format: str | None = None,
    encoding: str | None = None,
    header_row: int | None = None,
    schema: str | None = None,
    target_format: str | None = None,
    target_encoding: str | None = None,
    target_schema: str | None = None,
    raster: Mapping[str, object] | None = None,
    **options: Unpack[TransformOptions],
) -> Result:
    """Makes one full copy, transformed, and keeps no state. The arguments are the settings of a pipeline file."""
    reading = {"format": format, "encoding": encoding, "header_row": header_row, "schema": schema}
    writing = {"format": target_format, "encoding": target_encoding, "schema": target_schema, "on_error": on_error}
    steps = {"where": where, "columns": columns, "types": types, "rename": rename}
    job = {
        "source": {"url": source, "exclude": names(exclude), **reading},
        "target": {"url": target, "if_exists": "replace" if overwrite else "fail", **writing},
        "tables": names(tables),
        "rule": {"coordinates": pairs(coordinates, takes_point=True), "drop": names(drop), "required": names(required)}
        | without_none(steps),
        "raster": raster,
        "transform": transform_request(options, convert.__kwdefaults__ or ()),
    }
    return _warn_if_incomplete(_run("convert", job=job, dry_run=dry_run))


def fit(
    points: Path | Mapping[str, Any] | Iterable[Mapping[str, Any]] | None = None,
    *,
    convention: Literal["coordinate-frame", "position-vector"] = "coordinate-frame",
    keep_all: bool = False,
    report: Path | None = None,
    language: Literal["en", "zh"] = "en",
    **options: Unpack[TransformOptions],
) -> Result:
    """Fits a model, and returns a document that serves as `parameters`, with its accuracy and residuals.

    `points` is a file, a document, a DataFrame or a list of dicts, with the columns of a control-point table. Without
    it, the points come from the provider in `parameters`, and only accuracy and residuals are returned.
    """
    transform, path = transform_request(options, fit.__kwdefaults__ or ()), None
    if isinstance(points, str | os.PathLike):
        path = points
    elif points is not None:
        transform["given"]["parameters"] = {"document": points if isinstance(points, Mapping) else _as_csv(points)}
    settings = {"convention": convention, "keep_all": keep_all, "report": report, "language": language}
    return dict(_run("fit", transform=transform, points=path, **settings))


def sync(
    pipeline: Path,
    *,
    variables: Variables = None,
    watch: bool = False,
    recopy: bool | Names = False,
    allow_mass_change: bool = False,
) -> Result:
    """First a full copy, afterwards only changes. `recopy` is True or names tables; `watch` goes on until Ctrl-C."""
    tables = [] if recopy is True else names(recopy or ()) or None
    file = _file(pipeline, variables)
    return _warn_if_incomplete(_run("sync", file=file, watch=watch, recopy=tables, allow_mass_change=allow_mass_change))


def verify(
    pipeline: Path, *, variables: Variables = None, repair: bool = False, allow_mass_change: bool = False
) -> Result:
    """Compares every target row with the transformed source. `complete` says whether they agree."""
    return dict(_run("verify", file=_file(pipeline, variables), repair=repair, allow_mass_change=allow_mass_change))


def check(pipeline: Path, *, variables: Variables = None) -> Result:
    """Goes through a sync and writes nothing."""
    return dict(_run("check", file=_file(pipeline, variables)))


def deploy(pipeline: Path, *, variables: Variables = None) -> Result:
    """Installs capture in the source and subscribes."""
    return dict(_run("deploy", file=_file(pipeline, variables)))


def undeploy(pipeline: Path, *, variables: Variables = None) -> bool:
    """Unsubscribes, and returns whether there was anything to remove."""
    return bool(_run("undeploy", file=_file(pipeline, variables)))


def changes(pipeline: Path, *, variables: Variables = None) -> list[Result]:
    """The pending changes, which stay pending."""
    pending, whole_tables = _run("changes", file=_file(pipeline, variables))
    for table in whole_tables:
        message = "the next sync goes through all of table %r, so its changes are not listed"
        logging.getLogger("datumsync").warning(message, table)
    return list(pending)


def status(pipeline: Path, *, variables: Variables = None) -> Result:
    """The last run, the lag, and the counts of pending and rejected rows."""
    return dict(_run("status", file=_file(pipeline, variables)))


def rejects(pipeline: Path, *, variables: Variables = None) -> list[Result]:
    """The rejected rows, each with its key and reason."""
    return list(_run("rejects", file=_file(pipeline, variables)))


def _run(command: str, **arguments: object) -> Any:
    # A pipeline's Python step then sees the caller's packages.
    os.environ.setdefault("DATUMSYNC_PYTHON", sys.executable)
    result = json.loads(_native.run(to_json({command: arguments})))
    if isinstance(result, dict):
        if "notes" in result:
            result["notes"] = [for_python(note) for note in result["notes"]]
        for file in result.get("files") or ():
            if file.get("reason"):
                file["reason"] = for_python(file["reason"])
    return result


def _file(path: Path, variables: Variables) -> Result:
    return {"path": path, "variables": assignments(variables)}


def _warn_if_incomplete(report: Result) -> Result:
    if not report.get("complete", True):
        warnings.warn("the target is incomplete; see `rejects` and `files` in the report", IncompleteWarning, 3)
    return report


def _as_csv(points: Any) -> str:
    if hasattr(points, "to_csv"):
        return str(points.to_csv(index=points.index.name is not None))
    rows, text = list(points.to_pylist() if hasattr(points, "to_pylist") else points), io.StringIO()
    if not all(isinstance(row, Mapping) for row in rows):
        cure = "give a DataFrame or dicts with name, from_east, from_north, to_east and to_north"
        raise UsageError("the control points have no column names", cure)
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()
