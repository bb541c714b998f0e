"""pandas and GeoPandas objects. They go to the library as Arrow, with each geometry as the list of its vertices."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from datumsync import _arrow, _native, _secrecy
from datumsync._errors import UsageError

Part = TypeVar("Part")
Done = TypeVar("Done")

PART = 16 << 10
"""The library moves so many rows while shapely reads the next ones and makes the last ones anew."""

COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
"""Otherwise a shallow copy would let later edits of the result reach the original."""

Descriptions: TypeAlias = dict[str | None, dict[str, Any]]
"""What a transformer has said for each declared CRS, and will not change."""
# A part's first row, its columns, and its `Shapes` by their places.
_Read: TypeAlias = tuple[int, pa.Table, dict[int, Any]]
_Moved: TypeAlias = tuple[int, _arrow.Moved, dict[int, Any]]


def transform(native: _native.Transformer, known: Descriptions, data: Any, columns: _arrow.Columns) -> Any:
    if isinstance(data, pd.DataFrame):
        return _transform_frame(native, known, data, columns)
    if data.dtype.name != "geometry" or columns.rejects is not None:
        raise UsageError("a Series is not a table", "give a DataFrame, or a GeoSeries without `rejects`")
    return _transform_frame(native, known, data.to_frame("geometry"), columns)["geometry"].rename(data.name)


def _transform_frame(
    native: _native.Transformer, known: Descriptions, frame: pd.DataFrame, columns: _arrow.Columns
) -> pd.DataFrame:
    names, values = [str(name) for name in frame.columns.tolist()], _values(frame)
    kinds = [each.dtype for each in values]
    geopandas = sys.modules.get("geopandas")
    geometry_type = geopandas.array.GeometryDtype if geopandas else ()
    own = [place for place, kind in enumerate(kinds) if isinstance(kind, geometry_type)]
    chosen = [names[place] for place in own] if columns.geometries is None else columns.geometries
    for place, kind in enumerate(kinds):
        if kind.type is np.object_ and (columns.geometries is None or names[place] in chosen):
            _refuse_loose_shapes(names[place], values[place])

    wanted = {*chosen, *(name for pair in columns.coordinates for name in pair.values())}
    is_secret = native.is_secret
    # Truth values and times hold no coordinate.
    places = [
        place for place, name in enumerate(names) if name in wanted or (is_secret and kinds[place].kind not in "bmM")
    ]
    shapes = {at: values[place] for at, place in enumerate(places) if place in own and names[place] in chosen}
    headings = [names[place] for place in places]
    arrays = [None if at in shapes else _to_arrow(values[place]) for at, place in enumerate(places)]
    if is_secret and not isinstance(frame.index, pd.RangeIndex):
        for number, level in enumerate(frame.index.names):
            headings.append(f"{level} (the index)")
            arrays.append(_to_arrow(frame.index.get_level_values(number).array))
    if not wanted.issubset(names) or columns.rejects in names:
        # The library will refuse the call, and needs every name to say why.
        unread = [name for name in names if name not in headings]
        headings, arrays = headings + unread, arrays + [pa.nulls(len(frame))] * len(unread)

    declared: dict[str, str | None] = dict.fromkeys(chosen)
    if shapes:
        moved = _move_with_shapes(native, known, headings, arrays, shapes, declared, columns)
    else:
        moved = _arrow.move(native, pa.Table.from_arrays(arrays, headings), declared, columns).columns
    if is_secret:
        _secrecy.refuse_unmoved((names[place] for place in own), declared)

    result = _copy(frame, geopandas)
    for at, column in moved.items():
        if at == len(headings):
            result[columns.rejects] = column.to_pandas().array
        else:
            # Assigned by name, a column of unknown CRS would take the frame's old one.
            result.isetitem(places[at], column if at in shapes else column.to_pandas().array)
    if is_secret:
        result.attrs = {}
    return result


def _values(frame: pd.DataFrame) -> list[Any]:
    """Each column's array. The public way makes a Series of each, which takes ten times as long."""
    if hasattr(pd.DataFrame, "_iter_column_arrays"):
        return list(frame._iter_column_arrays())
    return [series.array for _, series in frame.items()]


def _copy(frame: pd.DataFrame, geopandas: Any) -> pd.DataFrame:
    """GeoPandas's own way spends half its time looking for a geometry column, whose name it then overwrites."""
    if COPIES_ON_WRITE and geopandas and type(frame) is geopandas.GeoDataFrame and hasattr(pd.DataFrame, "_from_mgr"):
        return frame._from_mgr(frame._mgr.copy(deep=False), frame.axes).__finalize__(frame, "copy")
    return frame.copy(deep=not COPIES_ON_WRITE)


def _refuse_loose_shapes(name: str, values: Any) -> None:
    if (shapely := sys.modules.get("shapely")) is None:
        return
    first = next((cell for cell in values if pd.isna(cell) is not True), None)
    if isinstance(first, shapely.Geometry):
        cause = f'column "{name}" holds shapely geometries, but is not of GeoPandas\'s geometry type'
        raise UsageError(cause, "make it a GeoSeries with its CRS, or drop it")


def _to_arrow(values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        is_direct = isinstance(values, np.ndarray) or hasattr(values, "__arrow_array__")
        array = pa.array(values if is_direct else pd.Series(values, dtype=values.dtype, copy=False), from_pandas=True)
    except (pa.ArrowException, TypeError, OverflowError):
        return pa.array([str(cell) for cell in values], pa.large_string(), mask=np.asarray(pd.isna(values)))
    return _arrow.storage(array)


def _describe(native: _native.Transformer, known: Descriptions, declared: str | None) -> dict[str, Any]:
    description = known.get(declared) or json.loads(native.describe(declared))
    if not description["is_provisional"]:
        known[declared] = description
    return description


def _move_with_shapes(
    native: _native.Transformer,
    known: Descriptions,
    names: list[str],
    arrays: list[Any],
    shapes: dict[int, Any],
    declared: dict[str, str | None],
    columns: _arrow.Columns,
) -> dict[int, Any]:
    """The columns that change, by their places: GeoPandas's arrays for `shapes`, and Arrow's for the others."""
    # Imported here, since other frames need neither GeoPandas nor shapely.
    import datumsync._shapes as _shapes

    objects = {place: np.asarray(array) for place, array in shapes.items()}
    rows = len(next(iter(objects.values())))
    declared = declared | {names[place]: _shapes.crs_text(array) for place, array in shapes.items()}
    descriptions = {place: _describe(native, known, declared[names[place]]) for place in shapes}
    # PROJ's choice of operation, and the comparison of SRIDs, take all the rows at once.
    is_whole = len(shapes) < len(declared) or any(each["is_provisional"] for each in descriptions.values())
    size = max(rows, 1) if is_whole else PART
    starts = range(0, max(rows, 1), size)

    def read(start: int) -> _Read:
        own = {place: _shapes.Shapes(array[start : start + size]) for place, array in objects.items()}
        part = [
            own[place].to_arrow() if place in own else array if rows <= size else array.slice(start, size)
            for place, array in enumerate(arrays)
        ]
        return start, pa.Table.from_arrays(part, names), own

    def move(part: _Read) -> _Moved:
        start, rows, own = part
        return start, _arrow.move(native, rows, declared, columns, start), own

    geometries = {place: np.empty(rows, object) for place in shapes}
    others: dict[int, list[pa.ChunkedArray]] = {}
    run = _one_ahead if len(starts) > 1 and native.threads > 1 else map
    with _shapes.without_collecting():
        for start, moved, own in run(move, map(read, starts)):
            for place, column in moved.columns.items():
                if place in own:
                    own[place].fill(geometries[place][start : start + size], column)
                else:
                    others.setdefault(place, []).append(column)
    return {place: _shapes.as_column(geometries[place], descriptions[place]["crs"]) for place in shapes} | {
        place: pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)
        for place, parts in others.items()
    }


def _one_ahead(work: Callable[[Part], Done], parts: Iterable[Part]) -> Iterator[Done]:
    """As `map`, but a thread works on each part while the caller deals with the one before and makes the next."""
    pool = ThreadPoolExecutor(1)
    pending: list[Future[Done]] = []
    try:
        for part in parts:
            pending.append(pool.submit(work, part))
            if len(pending) > 1:
                yield pending.pop(0).result()
        yield from (last.result() for last in pending)
    finally:
        # Ctrl-C does not wait for the part in hand.
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt | GeneratorExit), cancel_futures=True)
