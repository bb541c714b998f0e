"""Times the package beside pyproj, GeoPandas and the same Spark job written with pyproj and shapely.

`scripts/bench python` runs it. Each result is a line of JSON, and a wrong output ends it.
"""

import argparse
import json
import os
import sys
import time
import timeit
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from statistics import median
from typing import Any

import geopandas
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyogrio
import pyproj
import shapely
from pyspark.sql import SparkSession

import datumsync
import datumsync.spark

CRSS: dict[str, Any] = {"from_crs": 2435, "to_crs": 4547}
GRID = "+proj=tmerc +lon_0=114 +x_0=500000"
CALLS = 20_000
SMALL_ROWS, SMALL_RUNS = 10, 99
SPARK_FILES = 8


class Race:
    def __init__(self, city: Path, parameters: Path, scratch: Path, runs: int, scale: float) -> None:
        self.city, self.scratch, self.runs, self.scale = city, scratch, runs, scale
        self.random = np.random.default_rng(1)
        self.provider = {"command": ["cat", str(parameters)]}
        self.public = datumsync.Transformer(parameters=parameters, **CRSS)
        # `to_crs` takes parameters only inside a CRS, whose rotations have the other sign.
        values = json.loads(parameters.read_text())["parameters"]
        shift = [values[f"t{axis}"] for axis in "xyz"] + [-values[f"r{axis}_arcsec"] for axis in "xyz"]
        self.source = f"{GRID} +ellps=krass +towgs84={','.join(map(str, [*shift, values['scale_ppm']]))}"
        self.target = f"{GRID} +datum=WGS84"
        self.proj = pyproj.Transformer.from_crs(self.source, self.target)

    @cached_property
    def frame(self) -> Any:
        return pyogrio.read_dataframe(self.city)

    @cached_property
    def secret(self) -> datumsync.Transformer:
        """It changes the process for good, so public parameters are timed before it."""
        return datumsync.Transformer(parameters=self.provider, **CRSS)

    def points(self, count: int) -> tuple[Any, Any]:
        count = max(round(count * self.scale), 1)
        return self.random.uniform(400e3, 480e3, count), self.random.uniform(2520e3, 2600e3, count)

    def time(self, work: Callable[[], Any], times: int = 1) -> tuple[float, Any]:
        seconds, result = [], None
        for _ in range(times * self.runs):
            result = None
            start = time.perf_counter()
            result = work()
            seconds.append(time.perf_counter() - start)
        return median(seconds), result

    def report(self, work: str, ours: float, peer: float) -> None:
        print(json.dumps({"work": work, "ours": ours, "peer": peer}), flush=True)

    def arrays(self) -> None:
        east, north = map(np.ascontiguousarray, shapely.get_coordinates(self.frame.geometry.array).T)
        peer, expected = self.time(partial(self.proj.transform, east, north))
        ours, moved = self.time(partial(self.public.transform, east, north))
        compare(moved, expected)
        self.report("arrays", ours, peer)

    def small_calls(self) -> None:
        secret = self.secret
        calls: list[tuple[str, Any, Any]] = [("one point", 430e3, 2550e3)]
        calls.append(("ten points", np.linspace(430e3, 440e3, 10), np.linspace(2550e3, 2560e3, 10)))
        for name, east, north in calls:
            compare(secret.transform(east, north), self.proj.transform(east, north))
            peer, public, hidden = (
                min(timeit.repeat(partial(each.transform, east, north), number=CALLS, repeat=5)) / CALLS
                for each in (self.proj, self.public, secret)
            )
            self.report(name, public, peer)
            self.report(f"{name}, secret", hidden, peer)

    def survey(self) -> None:
        east, north = self.points(20_000_000)
        peer, expected = self.time(partial(self.proj.transform, east, north))
        ours, moved = self.time(partial(self.public.transform, east, north))
        compare(moved, expected)
        self.report("survey arrays", ours, peer)
        frame, pair = pd.DataFrame({"Y": east, "X": north}), {"east": "Y", "north": "X"}
        ours, moved = self.time(partial(self.public.transform_table, frame, coordinates=pair))
        compare((moved.Y, moved.X), expected)
        self.report("survey columns", ours, peer)

    def frames(self, frames: dict[str, Any], also_secret: Iterable[str] = ()) -> None:
        def run(work: Callable[[], Any], frame: Any) -> tuple[float, Any]:
            seconds, moved = self.time(work, SMALL_RUNS if len(frame) == SMALL_ROWS else 1)
            return seconds, shapely.get_coordinates(moved.geometry.array)

        def beside_peer(name: str, transformer: datumsync.Transformer, work: str) -> None:
            ours, vertices = run(partial(transformer.transform_table, frames[name]), frames[name])
            compare(vertices, peers[name][1])
            self.report(work, ours, peers[name][0])

        peers, target = {}, pyproj.CRS(self.target)
        for name, frame in frames.items():
            peers[name] = run(partial(frame.set_crs(self.source, allow_override=True).to_crs, target), frame)
            beside_peer(name, self.public, name)
        for name in also_secret:
            beside_peer(name, self.secret, f"{name}, secret")

    def geodataframe(self) -> None:
        self.frames({"frame": self.frame})

    def other_frames(self) -> None:
        parcels = pyogrio.read_dataframe(self.city, max_features=max(round(100_000 * self.scale), SMALL_ROWS + 1))
        numbers = self.random.integers(0, 1000, len(parcels))
        more = {f"c{place}": (numbers, numbers / 100, parcels.holder)[place % 3] for place in range(190)}
        turn = np.linspace(0, 2 * np.pi, 1_000_000)
        shore = 9000 * np.column_stack([np.cos(turn), np.sin(turn)])
        coasts = [shapely.Polygon(shore + centre) for centre in zip(*self.points(5), strict=True)]
        frames = {
            "ten rows": parcels[:SMALL_ROWS].copy(),
            "points": geopandas.GeoDataFrame(geometry=shapely.points(*self.points(2_000_000)), crs=parcels.crs),
            "wide": pd.concat([parcels, pd.DataFrame(more)], axis=1),
            "coasts": geopandas.GeoDataFrame(geometry=coasts, crs=parcels.crs),
            "text keys": parcels.set_index("code"),
        }
        self.frames(frames, also_secret=["ten rows", "wide", "text keys"])

    def spark(self) -> None:
        table, folder = pa.Table.from_pandas(self.frame.to_wkb()), self.scratch
        size = -(-table.num_rows // SPARK_FILES)
        (folder / "parcels").mkdir()
        for start in range(0, table.num_rows, size):
            pq.write_table(table.slice(start, size), folder / f"parcels/{start}.parquet", coerce_timestamps="us")
        os.environ |= {"PYSPARK_PYTHON": sys.executable, "SPARK_LOCAL_IP": "127.0.0.1"}
        settings: dict[str, Any] = {"spark.ui.enabled": False, "spark.driver.memory": "4g"}
        spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
        rows, source, target = spark.read.parquet(str(folder / "parcels")), self.source, self.target
        first_files = spark.read.parquet(*map(str, sorted((folder / "parcels").iterdir())[:2]))

        def with_pyproj(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            proj = pyproj.Transformer.from_crs(source, target)
            for batch in batches:
                shapes = shapely.from_wkb(batch["geometry"].to_numpy(zero_copy_only=False))
                wkb = pa.array(shapely.to_wkb(shapely.transform(shapes, proj.transform, interleaved=False)))
                yield batch.set_column(batch.schema.get_field_index("geometry"), "geometry", wkb)

        options: dict[str, Any] = CRSS | {"parameters": self.provider}
        steps: dict[str, Callable[[Any], Any]] = {
            "peer": lambda rows: rows.mapInArrow(with_pyproj, rows.schema),
            "spark transform": lambda rows: datumsync.spark.transform(rows, geometry="geometry", **options),
            "spark floor": lambda rows: rows.mapInArrow(lambda batches: batches, rows.schema),
        }

        def write(name: str, form: str, rows: Any) -> None:
            steps[name](rows).write.format(form).mode("overwrite").save(str(folder / name))

        jobs: dict[str, Callable[[Any], object]] = {name: partial(write, name, "parquet") for name in steps}
        jobs |= {f"{name}, unwritten": partial(write, name, "noop") for name in ("peer", "spark transform")}

        def convert(name: str, rows: Any) -> None:
            datumsync.spark.convert(rows, folder / name, geometry="geometry", overwrite=True, **options)

        jobs["spark convert"] = partial(convert, "spark convert")
        # A filter that only Spark can apply sends every row through the JVM.
        jobs["spark convert, filtered"] = lambda rows: convert(
            "spark convert, filtered", rows.where("length(code) > 0")
        )
        # The JVM compiles its loops, and Python's workers start.
        jobs["spark floor"](rows)
        seconds = {}
        # A secret slows a worker for good, so the jobs without one come first.
        for name in sorted(jobs, key=lambda name: name.startswith(("spark transform", "spark convert"))):
            jobs[name](first_files)
            seconds[name] = self.time(partial(jobs[name], rows))[0]
        spark.stop()
        expected = written_vertices(folder / "peer")
        for name in ("spark convert", "spark convert, filtered", "spark transform"):
            compare(written_vertices(folder / name), expected)
            self.report(name, seconds[name], seconds["peer"])
        self.report("spark floor", seconds["spark floor"], seconds["peer"])
        self.report("spark transform, unwritten", seconds["spark transform, unwritten"], seconds["peer, unwritten"])


def written_vertices(folder: Path) -> Any:
    table = pq.read_table(folder, columns=["code", "geometry"]).sort_by("code")
    return shapely.get_coordinates(shapely.from_wkb(table["geometry"].to_numpy()))


def compare(ours: Any, theirs: Any) -> None:
    """The peer ends on WGS 84's ellipsoid, which is a tenth of a millimetre from that of CGCS2000."""
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("city", "parameters", "scratch"):
        parser.add_argument(name, type=Path)
    parser.add_argument("runs", type=int)
    parser.add_argument("scale", type=float)
    parser.add_argument("part", choices=["arrays", "geodataframe", "small_calls", "survey", "other_frames", "spark"])
    arguments = parser.parse_args()
    race = Race(arguments.city, arguments.parameters, arguments.scratch, arguments.runs, arguments.scale)
    getattr(race, arguments.part)()


if __name__ == "__main__":
    main()
