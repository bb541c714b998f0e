"""Transforms coordinates that are in memory."""

import json
import sys
from collections.abc import Sequence
from typing import Any, Literal, NoReturn, TypeAlias, Unpack, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datumsync import _native
from datumsync._errors import UsageError
from datumsync._settings import Names, Pairs, TransformOptions, names, pairs, to_json, transform_request

Doubles: TypeAlias = NDArray[np.float64]
OnError: TypeAlias = Literal["fail", "nan"]


class Transformer:
    """A transformation to use many times, from any thread. East (or longitude) always comes before north.

    `extent` is west, south, east and north of all the data to come; it chooses between PROJ's changes of datum, as
    the first data otherwise does. `threads` is the most that one call uses, by default one for each core.
    """

    __slots__ = ("_descriptions", "_native")

    def __init__(
        self,
        *,
        extent: Sequence[float] | Doubles | None = None,
        threads: int | None = None,
        **options: Unpack[TransformOptions],
    ) -> None:
        if threads is not None and not (isinstance(threads, int | np.integer) and threads > 0):
            raise UsageError("`threads` is not a positive whole number", "give 1 or more, or leave it out")
        request = {"transform": transform_request(options, ("extent", "threads")), "extent": extent, "threads": threads}
        self._native = _native.Transformer(to_json(request))
        self._descriptions: dict[str | None, dict[str, Any]] = {}

    @overload
    def transform(self, east: float, north: float, *, on_error: OnError = ...) -> tuple[float, float]: ...
    @overload
    def transform(
        self, east: float, north: float, height: float, *, on_error: OnError = ...
    ) -> tuple[float, float, float]: ...
    @overload
    def transform(self, east: ArrayLike, north: ArrayLike, *, on_error: OnError = ...) -> tuple[Doubles, Doubles]: ...
    @overload
    def transform(
        self, east: ArrayLike, north: ArrayLike, height: ArrayLike, *, on_error: OnError = ...
    ) -> tuple[Doubles, Doubles, Doubles]: ...
    def transform(self, east: Any, north: Any, height: Any = None, *, on_error: OnError = "fail") -> tuple[Any, ...]:
        """Returns numbers for numbers, and new arrays of the same shape for arrays.

        A point whose east and north are both NaN stays so. A faulty one raises DataError, or becomes NaN under
        `on_error="nan"`.
        """
        if isinstance(east, _NUMBERS) and isinstance(north, _NUMBERS) and on_error == "fail":
            if height is None:
                return self._native.point(east, north)
            if isinstance(height, _NUMBERS):
                return self._native.point_with_height(east, north, height)
        if on_error not in ("fail", "nan"):
            raise UsageError(f"`on_error` cannot be {on_error!r}", 'use "fail" or "nan"')
        east, north = _doubles(east), _doubles(north)
        if isinstance(height, _NUMBERS):
            height = np.full(east.shape, height)
        arrays = (east, north) if height is None else (east, north, _doubles(height))
        if east.shape != north.shape or east.shape != arrays[-1].shape:
            raise UsageError("the arrays differ in shape", "give each one value for every point")
        if east.ndim == 0:
            return tuple(each.item() for each in self._native.arrays(tuple(map(np.ravel, arrays)), on_error == "fail"))
        return self._native.arrays(arrays, on_error == "fail")

    def transform_table(
        self, table: Any, *, geometry: Names | None = None, coordinates: Pairs = (), rejects: str | None = None
    ) -> Any:
        """Returns a pandas or GeoPandas object, or a pyarrow RecordBatch, as one of its kind; any other as a Table.

        `geometry` names columns of WKB or EWKB; by default, those that the table marks as geometry. `coordinates`
        names pairs such as {"east": "Y", "north": "X"}. A faulty row raises DataError, unless `rejects` names a
        column to add, which then holds the reason, while the row's geometries and coordinates become null.
        """
        # Imported here, since arrays need neither pyarrow nor pandas.
        try:
            import datumsync._arrow as _arrow
        except ModuleNotFoundError as error:
            error.add_note("tables need pyarrow: install datumsync[arrow], or datumsync[geopandas]")
            raise

        if not isinstance(rejects, str | None):
            raise UsageError("`rejects` is not a column's name", 'name the column to add, as in rejects="why"')
        columns = _arrow.Columns(None if geometry is None else names(geometry), pairs(coordinates), rejects)
        pandas = sys.modules.get("pandas")
        if pandas and isinstance(table, pandas.DataFrame | pandas.Series):
            import datumsync._frames as _frames

            return _frames.transform(self._native, self._descriptions, table, columns)
        return _arrow.transform(self._native, table, columns)

    def describe(self, declared_crs: str | None = None) -> dict[str, Any]:
        """The operation and its accuracy (`text`), `notes`, and the result's `crs` unless that is secret."""
        return dict(json.loads(self._native.describe(declared_crs)))

    @property
    def is_secret(self) -> bool:
        return self._native.is_secret

    def __repr__(self) -> str:
        return f"<datumsync.Transformer{', secret' if self.is_secret else ''}>"

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Transformer cannot be pickled, since it may hold a secret; make one in each process")


_NUMBERS = (float, int)
_FLOAT64 = np.dtype(np.float64)


def _doubles(values: Any) -> Doubles:
    # NumPy would cast truth values, complex numbers and times without a word, or with a warning only.
    if (kind := getattr(values, "dtype", None)) is not _FLOAT64 and getattr(kind, "kind", "f") in "bcmM":
        raise UsageError(f"the coordinates are of type {kind}", "give real numbers, or arrays of them")
    try:
        if type(values) is not np.ndarray and np.ma.isMaskedArray(values):
            values = np.ma.filled(values.astype(np.float64), np.nan)
        array: Doubles = np.asarray(values, np.float64, "C")
    except (TypeError, ValueError):
        pass
    else:
        return array if array.flags.aligned else array.copy()
    # Raised out here, since NumPy's own error quotes the value.
    raise UsageError("the coordinates are not numbers", "give numbers, or arrays of them")
