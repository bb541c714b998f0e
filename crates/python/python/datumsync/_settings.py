"""Turns arguments into the settings of a pipeline file, which the library reads and checks."""

import json
import os
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from datumsync._errors import UsageError


class HasWkt(Protocol):
    def to_wkt(self) -> str: ...


Path: TypeAlias = str | os.PathLike[str]
Crs: TypeAlias = Path | int | HasWkt
Names: TypeAlias = str | Iterable[str]
Pairs: TypeAlias = Iterable[Mapping[str, str | bool]] | Mapping[str, str | bool]


class TransformOptions(TypedDict, total=False):
    """The settings of `[transform]`."""

    from_crs: Crs | None
    """An EPSG code, a PROJ string, WKT, a .prj file or a pyproj CRS. Default: what the data declares."""
    to_crs: Crs | None
    parameters: Path | Mapping[str, Any] | None
    """A public document or its path, or a provider such as {"command": [...]}."""
    config: Path | None
    """A pipeline file whose `[transform]` the other settings override."""
    variables: Mapping[str, object] | None
    """Values for that file's variables."""
    inverse: bool
    override_crs: bool
    operation: str | None
    grids: Path | None
    heights: Literal["keep", "transform"] | None
    guards: bool
    model: str | None
    degree: int | None
    axes: Literal["ne", "en"] | None
    angles: Literal["degrees", "dd.mmss"] | None
    tolerance: float | Literal["none"] | None
    max_dropped: int | None


_DOCUMENT_KEYS = {"model", "steps", "parameters", "control_points"}


def transform_request(options: TransformOptions, others: Iterable[str] = ()) -> dict[str, Any]:
    """`others` are the caller's own arguments, which a misspelt one may mean too."""
    for name in options.keys() - TransformOptions.__optional_keys__:
        like = get_close_matches(name, [*TransformOptions.__optional_keys__, *others], 1)
        raise UsageError(f"there is no argument {name!r}", f"did you mean {like[0]!r}?" if like else "leave it out")
    given: dict[str, Any] = without_none(options)
    config, variables = given.pop("config", None), given.pop("variables", None)
    for side in ("from", "to"):
        if f"{side}_crs" in given:
            given[side] = _crs_text(given.pop(f"{side}_crs"))
    match given.get("parameters"):
        case str() as text if text.lstrip().startswith("{") or "\n" in text:
            # The library would quote it as a path.
            raise UsageError("`parameters` holds a document's text", "give a dict, as json.loads makes it, or a path")
        case str() | os.PathLike() as path:
            given["parameters"] = {"file": path}
        case Mapping() as document if _DOCUMENT_KEYS & document.keys():
            given["parameters"] = {"document": document}
    return {"config": config, "variables": assignments(variables), "given": given}


def _crs_text(crs: Crs) -> str:
    if isinstance(crs, os.PathLike):
        return os.fspath(crs)
    return crs.to_wkt() if hasattr(crs, "to_wkt") else str(crs)


def assignments(variables: Mapping[str, object] | None) -> list[tuple[str, str]]:
    return [(name, str(value)) for name, value in (variables or {}).items()]


def without_none(settings: Mapping[str, object]) -> dict[str, object]:
    return {name: value for name, value in settings.items() if value is not None}


def names(given: Names) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def pairs(given: Pairs, *, takes_point: bool = False) -> list[Mapping[str, Any]]:
    """Only names say which column is east, since a surveyor's X is north."""
    listed: list[Any] = [given] if isinstance(given, Mapping) else list(given)
    if not all(isinstance(pair, Mapping) and pair.keys() - {"point"} == {"east", "north"} for pair in listed):
        raise UsageError("`coordinates` does not say which is east", 'write it as [{"east": "Y", "north": "X"}]')
    if not takes_point and any("point" in pair for pair in listed):
        raise UsageError("only `datumsync.convert` makes a `point` of a pair", "leave it out")
    # A frame's columns go by the text of their labels, which may be numbers.
    return [{**pair, "east": str(pair["east"]), "north": str(pair["north"])} for pair in listed]


def to_json(request: object) -> str:
    try:
        return _ENCODER.encode(request)
    except UsageError:
        raise
    except ValueError:
        raise UsageError("an argument holds a number that is not finite", "correct it") from None


def _plain(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise UsageError(f"an argument holds a {type(value).__name__}", "give text, numbers, paths, lists and dicts")


_ENCODER = json.JSONEncoder(default=_plain, allow_nan=False)
