"""What living with trigger capture costs: an idle sync, the delay under --watch, and slower edits."""

import os
import random
import shutil
import sqlite3
import subprocess
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median, quantiles

from bench import city
from bench.cases import Case
from bench.editor import Editor
from bench.harness import Bench, Failure
from bench.report import Row

CHANGES_A_SECOND = 1000
WATCHED_CHANGES = 10_000
SINGLE_EDITS = 2000
PATIENCE_SECONDS = 30

# No generated parcel has this many floors, so each change can be recognised in the target.
MARK = 1000


def synced_copy(bench: Bench) -> tuple[Path, Path, Path]:
    """The source, the target and their pipeline."""
    source, target = bench.scratch / "source.gpkg", bench.scratch / "target.gpkg"
    shutil.copyfile(bench.city(), source)
    pipeline = bench.pipeline(source, target, "trigger")
    bench.datumsync("sync", pipeline)
    return source, target, pipeline


def scattered(bench: Bench, count: int) -> list[int]:
    rows = bench.scaled(city.ROWS)
    return random.Random(1).sample(range(1, rows + 1), min(count, rows))


def idle(bench: Bench) -> Iterator[Row]:
    _, _, pipeline = synced_copy(bench)
    seconds = median(bench.datumsync("sync", pipeline).seconds for _ in range(3 * bench.runs))
    yield Row("idle sync, by trigger", seconds, "s", limit=0.2)


def has_arrived(target: sqlite3.Connection, fid: int) -> bool:
    try:
        return target.execute(f"SELECT floors FROM {city.TABLE} WHERE fid = ?", [fid]).fetchall() == [(MARK,)]
    except sqlite3.OperationalError as error:
        if "locked" not in str(error):
            raise
        return False


def stream(editor: Editor, target: sqlite3.Connection, fids: list[int]) -> tuple[list[float], float]:
    """Commits each change on its own, at a steady rate. Returns their delays and the rate that was reached."""
    unsent, delays = deque(fids), []
    in_flight: deque[tuple[int, float]] = deque()
    start = last_sent = time.perf_counter()
    while unsent or in_flight:
        if unsent and time.perf_counter() >= start + (len(fids) - len(unsent)) / CHANGES_A_SECOND:
            editor.execute(f"UPDATE {city.TABLE} SET floors = {MARK} WHERE fid = {unsent[0]}")
            last_sent = time.perf_counter()
            in_flight.append((unsent.popleft(), last_sent))
        else:
            time.sleep(0.5 / CHANGES_A_SECOND)
        while in_flight and has_arrived(target, in_flight[0][0]):
            delays.append(time.perf_counter() - in_flight.popleft()[1])
        if in_flight and time.perf_counter() - in_flight[0][1] > PATIENCE_SECONDS:
            raise Failure(f"a change did not arrive within {PATIENCE_SECONDS} s")
    return delays, len(fids) / (last_sent - start)


def watch(bench: Bench) -> Iterator[Row]:
    source, target, pipeline = synced_copy(bench)
    first, *fids = scattered(bench, max(bench.scaled(WATCHED_CHANGES), CHANGES_A_SECOND) + 1)
    log = bench.scratch / "watch.log"
    with closing(Editor(source)) as editor, closing(sqlite3.connect(target, timeout=0)) as reader, log.open("w") as out:
        # QGIS edits with a write-ahead log, and no disk commits this often without one.
        editor.execute("PRAGMA journal_mode = WAL")
        editor.execute("PRAGMA synchronous = NORMAL")
        os.sync()
        with subprocess.Popen([bench.program, "sync", pipeline, "--watch"], stdout=out, stderr=out) as watcher:
            try:
                stream(editor, reader, [first])
                delays, rate = stream(editor, reader, fids)
            except Failure as failure:
                raise Failure(f"{failure}:\n{log.read_text()[-1000:]}") from failure
            finally:
                watcher.terminate()
    if rate < 0.95 * CHANGES_A_SECOND:
        raise Failure(f"the editor managed only {rate:.0f} changes a second")
    bench.datumsync("verify", pipeline)
    note = f"median {median(delays) * 1000:.0f} ms; {len(fids):,} commits at {rate:.0f} a second"
    yield Row("commit to target under --watch, p99", quantiles(delays, n=100)[-1] * 1000, "ms", limit=100, note=note)


def trigger_cost(bench: Bench) -> Iterator[Row]:
    captured, _, _ = synced_copy(bench)
    plain = shutil.copyfile(bench.city(), bench.scratch / "plain.gpkg")
    os.sync()
    with closing(Editor(plain)) as without, closing(Editor(captured)) as with_triggers:
        times: dict[Editor, list[float]] = {without: [], with_triggers: []}
        for turn, fid in enumerate(scattered(bench, SINGLE_EDITS)):
            for editor in (without, with_triggers) if turn % 2 else (with_triggers, without):
                feature = editor.moved(fid)
                start = time.perf_counter()
                editor.layer.SetFeature(feature)
                times[editor].append(time.perf_counter() - start)
    before, after = (median(each) * 1000 for each in times.values())
    note = f"{before:.2f} ms without, {after:.2f} ms with; each edit is its own commit through GDAL"
    yield Row("triggers slow a single-row edit by", 100 * (after / before - 1), "%", limit=15, note=note)


ORDER = 50
CASES: dict[str, Case] = {"idle": idle, "watch": watch, "trigger-cost": trigger_cost}
