"""Life in someone else's process: other copies of PROJ and GDAL, threads, forks and Ctrl-C."""

import gc
import multiprocessing
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import CRSS, parcels, points

import datumsync

WORK = {
    "datumsync": """
import datumsync
assert round(datumsync.Transformer(from_crs=4490, to_crs=4547).transform(114, 23)[1]) == 2544538
datumsync.convert("in.xml", "out.gpkg", to_crs=4214, overwrite=True, columns={"valid": "ST_IsValid(geometryProperty)"})
""",
    "others": """
import pyproj, pyogrio, shapely
assert round(pyproj.Transformer.from_crs(4490, 4547, always_xy=True).transform(114, 23)[1]) == 2544538
assert shapely.is_valid(pyogrio.read_dataframe("in.xml").to_crs(4214).geometry.array).all()
""",
}


@pytest.mark.parametrize("order", [("datumsync", "others"), ("others", "datumsync")])
def test_the_wheels_of_pyproj_pyogrio_and_shapely_work_beside_it(order, tmp_path):
    parcels(5).to_file(tmp_path / "in.xml", driver="GML")
    script = "".join(WORK[name] for name in order) * 2 + 'assert pyogrio.read_dataframe("out.gpkg").valid.all()\n'
    script += "assert len({line.split()[-1] for line in open('/proc/self/maps') if '/libgdal' in line}) == 2"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and not done.stderr, done.stderr


def test_threads_share_a_transformer(secret):
    inputs = [points(count, seed) for seed, count in enumerate([5, 70_000] * 4)]
    with ThreadPoolExecutor(4) as pool:
        for each, moved in zip(inputs, pool.map(lambda each: secret.transform(*each), inputs), strict=True):
            np.testing.assert_array_equal(moved, secret.transform(*each))


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_still_has_its_threads(public):
    public.transform(*points(100_000))
    child = multiprocessing.get_context("fork").Process(target=public.transform, args=points(100_000))
    child.start()
    child.join()
    assert child.exitcode == 0


def test_a_large_frame_leaves_no_thread_behind(public):
    frame, before = parcels(40_000), threading.enumerate()
    public.transform_table(frame)
    assert threading.enumerate() == before and gc.isenabled()


def test_other_threads_run_while_it_waits(dongle, tmp_path):
    pipe = tmp_path / "pipe"
    subprocess.run(["mkfifo", pipe], check=True)
    with ThreadPoolExecutor(1) as pool:
        made = pool.submit(datumsync.Transformer, parameters={"command": ["cat", pipe]}, **CRSS)
        pipe.write_text(dongle.read_text())
        assert made.result().is_secret


def test_ctrl_c_stops_a_large_array_before_its_end():
    # Cassini's projection takes PROJ's exact path. The last point is faulty, so reaching it would raise DataError.
    cassini = "+proj=cass +lon_0=114 +ellps=GRS80"
    slow = datumsync.Transformer(from_crs=cassini, to_crs=4490, model="same-datum", threads=1)
    east, north = np.full(20_000_000, 1e4), np.full(20_000_000, 2.5e6)
    north[-1] = np.inf
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as caught:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            slow.transform(east, north)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert caught.value.__context__ is None


def test_ctrl_c_ends_a_watch_and_frees_its_target(tmp_path):
    parcels(5).to_file(tmp_path / "city.gpkg")
    (tmp_path / "p.toml").write_text('name = "p"\n[source]\nurl = "city.gpkg"\n[target]\nurl = "out.gpkg"\n')
    script = """
import datumsync, signal
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    datumsync.sync("p.toml", watch=True)
except KeyboardInterrupt:
    print(datumsync.sync("p.toml")["complete"])
"""
    with subprocess.Popen([sys.executable, "-c", script], cwd=tmp_path, stdout=subprocess.PIPE, text=True) as child:
        while child.poll() is None and not (tmp_path / "out.gpkg").exists():
            time.sleep(0.02)
        child.send_signal(signal.SIGINT)
        assert child.communicate()[0] == "True\n"
