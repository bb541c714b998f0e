"""Scattered edits carried to a copy, beside geodiff, which cannot transform them."""

import json
import os
import random
import shutil
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import pygeodiff

from bench import city
from bench.cases import Case
from bench.compare import compare
from bench.editor import Editor
from bench.harness import Bench, Failure, flush
from bench.models import BURSA_WOLF
from bench.report import Row

EDITS = 10_000


def geodiff(source: Path, copy: Path) -> float:
    """Called in this process, so that it does not pay for starting Python."""
    library, changes = pygeodiff.GeoDiff(), str(copy.with_suffix(".diff"))
    os.sync()
    start = time.perf_counter()
    library.create_changeset(str(copy), str(source), changes)
    library.apply_changeset(str(copy), changes)
    flush(copy)
    return time.perf_counter() - start


def rows_changed(output: str) -> int:
    return sum(table[kind] for table in json.loads(output)["tables"] for kind in ("inserted", "updated", "deleted"))


def race(capture: str, target_ratio: float) -> Case:
    def case(bench: Bench) -> Iterator[Row]:
        source, ours, theirs = (bench.scratch / f"{name}.gpkg" for name in ("source", "ours", "theirs"))
        for copy in (source, theirs):
            shutil.copyfile(bench.city(), copy)
        pipeline = bench.pipeline(source, ours, capture)
        bench.datumsync("sync", pipeline)

        dice, edits = random.Random(1), bench.scaled(EDITS)
        fids = dice.sample(range(1, bench.scaled(city.ROWS) + 1), edits * bench.runs)
        our_times, their_times = [], []
        for run in range(bench.runs):
            with closing(Editor(source)) as editor:
                editor.scatter(fids[run :: bench.runs], dice)
            synced = bench.datumsync("sync", pipeline, "--json")
            if rows_changed(synced.output) != edits:
                raise Failure(f"{edits} edits changed {rows_changed(synced.output)} rows")
            our_times.append(synced.seconds)
            their_times.append(geodiff(source, theirs))

        expected = bench.scratch / "expected.gpkg"
        bench.ogr2ogr(theirs, expected, BURSA_WOLF)
        work, note = f"{edits:,} scattered edits, by {capture}", compare(ours, expected)
        yield Row(work, median(our_times), "s", "geodiff", median(their_times), target_ratio, note=note)

    return case


ORDER = 30
CASES: dict[str, Case] = {"edits-trigger": race("trigger", 4), "edits-diff": race("diff", 2)}
