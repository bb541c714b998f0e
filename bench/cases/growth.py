"""How memory and time grow from one city to ten."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path

from bench import city
from bench.cases import Case
from bench.compare import compare
from bench.harness import Bench, Failure, Run
from bench.models import BURSA_WOLF
from bench.report import Row

MEGABYTE_LIMITS = {1: 300, 10: 1000}

# Linear time, with a quarter more for noise and for sorting the index.
GROWTH_LIMIT = 12.5


def convert(bench: Bench, source: Path, target: Path) -> list[Run]:
    return [bench.convert(source, target, BURSA_WOLF)]


def sync_twice(bench: Bench, source: Path, target: Path) -> list[Run]:
    pipeline = bench.pipeline(source, target, "diff")
    return [bench.datumsync("sync", pipeline) for _ in range(2)]


def grow(work: str, run: Callable[[Bench, Path, Path], list[Run]]) -> Case:
    def case(bench: Bench) -> Iterator[Row]:
        rows, seconds, expected = bench.scaled(city.ROWS), {}, bench.scratch / "expected.gpkg"
        bench.ogr2ogr(bench.city(), expected, BURSA_WOLF)
        for cities, limit in MEGABYTE_LIMITS.items():
            target = bench.scratch / f"ours-{cities}.gpkg"
            runs = run(bench, bench.city(cities), target)
            seconds[cities] = sum(each.seconds for each in runs)
            with closing(sqlite3.connect(target)) as database:
                if database.execute(f"SELECT count(*) FROM {city.TABLE}").fetchone() != (cities * rows,):
                    raise Failure("the target has the wrong number of rows")
            note = f"{seconds[cities]:.1f} s; over the first city, {compare(target, expected, rows)}"
            peak = max(each.peak_megabytes for each in runs)
            yield Row(f"peak memory, {work}, {cities * rows:,} rows", peak, "MB", limit=limit, note=note)
        yield Row(f"time for ten times the rows, {work}", seconds[10] / seconds[1], "times", limit=GROWTH_LIMIT)

    return case


ORDER = 40
CASES: dict[str, Case] = {
    "growth-convert": grow("convert", convert),
    "growth-diff": grow("first and second sync by diff", sync_twice),
}
