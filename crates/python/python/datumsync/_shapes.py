"""Shapely's geometries to Arrow and back, which takes most of a GeoDataFrame's time."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyproj
import shapely
from geopandas.array import GeometryArray
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

# As plain numbers, which NumPy compares sooner.
POINT, LINE, RING, POLYGON, COLLECTION = (
    shapely.GeometryType[name].value for name in ("POINT", "LINESTRING", "LINEARRING", "POLYGON", "GEOMETRYCOLLECTION")
)
OTHER = -1

BLOCK = 2048
"""So many geometries stay in the processor's cache from one question about them to the next."""

FEW_ROWS, FEW_VERTICES = 48, 1000
"""Up to here WKB is the quicker way: it costs more for each row and vertex, but takes a few calls in all."""


class Shapes:
    def __init__(self, geometries: Array) -> None:
        self.geometries = geometries
        self.needs_wkb = _are_few_and_flat(geometries)
        if self.needs_wkb:
            return
        self.counts = np.empty(len(geometries), np.int64)
        self.plain_types = np.empty(len(geometries), np.int8)
        """The type of each geometry that is one run of vertices and no more, and OTHER for the rest."""
        self.axes = 2
        self.blocks: list[pa.Array] = []
        if not self._read():
            self.axes, self.blocks = 3, []
            # Setting coordinates would lose measures, and curves have none to set.
            has_curves = (shapely.get_type_id(geometries) > COLLECTION).any()
            self.needs_wkb = has_curves or (shapely.geos_version >= (3, 12) and shapely.has_m(geometries).any())
            if not self.needs_wkb:
                self._read()

    def _read(self) -> bool:
        """Gives up at the first geometry that has more than `axes` can hold."""
        for start in range(0, len(self.geometries), BLOCK):
            rows = slice(start, start + BLOCK)
            block = self.geometries[rows]
            types = shapely.get_type_id(block)
            if types.max() > COLLECTION or shapely.get_coordinate_dimension(block).max() > self.axes:
                return False
            self.counts[rows] = counts = shapely.get_num_coordinates(block)
            is_polygon = (types == POLYGON) & (counts > 3) & (shapely.get_num_interior_rings(block) == 0)
            is_plain = is_polygon | ((types <= LINE) & (counts > 0))
            self.plain_types[rows] = np.where(is_plain, types, OTHER) if self.axes == 2 else OTHER
            vertices = shapely.get_coordinates(block, include_z=self.axes == 3)
            # A missing height is NaN too. `max` passes a NaN on, and is the quickest way to find one.
            if np.isnan((vertices if self.axes == 2 else vertices[:, 0]).max(initial=0)):
                # Only WKB tells a point of NaNs, which is empty, from a line's faulty vertex.
                self.needs_wkb = True
                break
            points = pa.FixedSizeListArray.from_arrays(pa.array(vertices.ravel()), self.axes)
            self.blocks.append(pa.LargeListArray.from_arrays(_offsets(counts), points))
        return True

    def to_arrow(self) -> pa.Array | pa.ChunkedArray:
        if self.needs_wkb:
            return pa.array(shapely.to_wkb(self.geometries, flavor="iso"), pa.large_binary())
        blocks, self.blocks = self.blocks, []
        return pa.chunked_array(blocks, pa.large_list(pa.list_(pa.float64(), self.axes)))

    def fill(self, result: Array, column: pa.ChunkedArray) -> None:
        """With the geometries that `to_arrow` gave, as they are in `column`."""
        start = 0
        for chunk in column.chunks:
            rows = slice(start, start + len(chunk))
            if self.needs_wkb:
                result[rows] = shapely.from_wkb(chunk.to_numpy(zero_copy_only=False))
            else:
                self._rebuild(rows, chunk, result[rows])
            start = rows.stop

    def _rebuild(self, rows: slice, chunk: pa.Array, result: Array) -> None:
        geometries, counts, types = self.geometries[rows], self.counts[rows], self.plain_types[rows]
        vertices = chunk.values.values.to_numpy(zero_copy_only=False).reshape(-1, self.axes)
        if not chunk.null_count and (types == types[0]).all():
            result[:] = _remade(int(types[0]), geometries, counts, vertices)
            return
        is_valid = chunk.is_valid().to_numpy(zero_copy_only=False)
        for kind in (POINT, LINE, POLYGON, OTHER):
            if (chosen := is_valid & (types == kind)).any():
                own = vertices[np.repeat(chosen, counts)]
                result[chosen] = _remade(kind, geometries[chosen], counts[chosen], own)


def _are_few_and_flat(geometries: Array) -> bool:
    """WKB would turn a lone ring into a line, and give a height to each part of a geometry that has one anywhere."""
    return (
        len(geometries) <= FEW_ROWS
        and shapely.count_coordinates(geometries) <= FEW_VERTICES
        and {RING, COLLECTION}.isdisjoint(shapely.get_type_id(geometries).tolist())
        and {3, 4}.isdisjoint(shapely.get_coordinate_dimension(geometries).tolist())
    )


def _remade(kind: int, geometries: Array, counts: Array, vertices: Array) -> Any:
    """A plain geometry is made from its vertices in half the time that it takes to copy and change one."""
    if kind == OTHER:
        return shapely.set_coordinates(geometries.copy(), vertices)
    if kind == POINT:
        return shapely.points(vertices)
    rings = (np.arange(len(counts) + 1),) if kind == POLYGON else ()
    return shapely.from_ragged_array(shapely.GeometryType(kind), vertices, (_offsets(counts), *rings))


def crs_text(column: GeometryArray) -> str | None:
    return None if column.crs is None else _projjson(column.crs.srs)


def as_column(geometries: Array, crs: dict[str, str | None] | None) -> GeometryArray:
    text = crs and (crs["code"] or crs["wkt"])
    return GeometryArray(geometries, _crs(text) if text else None)


# Reading and writing a CRS would take longer than a small frame does.
@lru_cache
def _crs(text: str) -> pyproj.CRS:
    return pyproj.CRS(text)


@lru_cache
def _projjson(text: str) -> str:
    return _crs(text).to_json()


def _offsets(counts: Array) -> Array:
    offsets = np.zeros(len(counts) + 1, np.int64)
    offsets[1:] = counts
    return offsets.cumsum()


@contextmanager
def without_collecting() -> Iterator[None]:
    """Geometries form no cycles, yet the collector would go through all of them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
