"""Whole files into a new GeoPackage, beside ogr2ogr."""

from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median

from bench import city
from bench.cases import Case
from bench.compare import compare
from bench.harness import Bench
from bench.models import BURSA_WOLF, SIMILARITY, Model
from bench.report import Row


def race(work: str, make_source: Callable[[Bench], Path], model: Model | None, target_ratio: float) -> Case:
    def case(bench: Bench) -> Iterator[Row]:
        source, ours, theirs = make_source(bench), bench.scratch / "ours.gpkg", bench.scratch / "theirs.gpkg"
        our_times, their_times = [], []
        for _ in range(bench.runs):
            our_times.append(bench.convert(source, ours, model).seconds)
            their_times.append(bench.ogr2ogr(source, theirs, model).seconds)
        yield Row(
            work, median(our_times), "s", "ogr2ogr", median(their_times), target_ratio, note=compare(ours, theirs)
        )

    return case


def shapefile(bench: Bench) -> Path:
    source = bench.city()
    options = ["-overwrite", "-lco", "ENCODING=UTF-8"]
    return bench.input(f"{source.stem}.shp", lambda path: bench.peers.run("ogr2ogr", *options, path, source))


def points(bench: Bench) -> Path:
    return bench.generated(bench.scaled(city.ROWS), city.Shape.POINT)


def small_tables(bench: Bench) -> Path:
    return bench.generated(100, tables=max(bench.scaled(500), 2))


ORDER = 20
CASES: dict[str, Case] = {
    "convert-bursa-wolf": race("the city, Bursa-Wolf", Bench.city, BURSA_WOLF, 7),
    "convert-similarity": race("the city, four parameters", Bench.city, SIMILARITY, 4.5),
    "convert-plain": race("the city, no transformation", Bench.city, None, 2),
    "convert-points": race("the city as points, Bursa-Wolf", points, BURSA_WOLF, 1),
    "convert-shapefile": race("the city from a Shapefile, Bursa-Wolf", shapefile, BURSA_WOLF, 1),
    "convert-tables": race("many tables of 100 rows, Bursa-Wolf", small_tables, BURSA_WOLF, 1),
    "convert-tiny": race("10 rows, Bursa-Wolf", lambda bench: bench.generated(10), BURSA_WOLF, 1),
}
