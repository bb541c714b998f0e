"""Shows that the judge can fail, by tampering with targets that it has passed."""

import shutil
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

from osgeo import ogr

from bench.harness import Failure
from soak.case import Case
from soak.history import GEOMETRY, VERSION
from soak.oracle import Wrong
from soak.program import Program
from soak.route import Route
from soak.servers import Servers
from soak.stores.databases import GeoPackage

FIRST = f"WHERE {VERSION} = (SELECT min({VERSION}) FROM parcels)"


def expect(flaw: str, judge: Callable[[], object]) -> None:
    try:
        judge()
    except Wrong as wrong:
        if flaw in str(wrong):
            return
    raise Failure(f"the judge does not report a target that was tampered with as {flaw!r}")


def shift(target: GeoPackage) -> None:
    """Moves one vertex by a tenth of a millimetre."""
    dataset = ogr.Open(str(target.path), 1)
    layer = dataset.GetLayer("parcels")
    feature = next(feature for feature in layer if feature.GetGeometryRef())
    path = feature.GetGeometryRef()
    while path.GetGeometryCount():
        path = path.GetGeometryRef(0)
    vertex = min(1, path.GetPointCount() - 1)
    path.SetPoint_2D(vertex, path.GetX(vertex) + 1e-4, path.GetY(vertex))
    layer.SetFeature(feature)


def tamper_with_rows(case: Case) -> None:
    target = case.target
    assert isinstance(target, GeoPackage)
    columns = ", ".join([*case.history.tables[0].columns, GEOMETRY])
    tamperings = {
        "1 lost": partial(target.execute, f"DELETE FROM parcels {FIRST}"),
        "1 doubled": partial(target.execute, f"INSERT INTO parcels ({columns}) SELECT {columns} FROM parcels {FIRST}"),
        "1 extra": partial(target.execute, f"UPDATE parcels SET c0 = NULL {FIRST}"),
        "1 misplaced": partial(shift, target),
        "spatial index": partial(target.execute, f"DELETE FROM rtree_parcels_{GEOMETRY}"),
    }
    whole, old = target.path.read_bytes(), case.held
    for flaw, tamper in tamperings.items():
        tamper()
        expect(flaw, partial(case.judge, old))
        target.path.write_bytes(whole)
    new = case.edit()
    case.recover(new)
    expect("differs", partial(case.judge, old | {"wells": new["wells"]}, new | {"wells": old["wells"]}))


def repeat_a_window(case: Case) -> None:
    expected = case.edit()
    case.start("sync").finish()
    shutil.copy(*(case.target.folder / f"wells/{number:010}.csv" for number in (2, 3)))
    expect("doubled", partial(case.judge, expected))


def prove_the_judge(program: Program, servers: Servers, folder: Path) -> None:
    for target, tamper in [("gpkg", tamper_with_rows), ("feed-csv", repeat_a_window)]:
        with closing(Case(Route("gpkg", "diff", target), 0, program, servers, folder / target)) as case:
            # Only a table without a key can hold a row twice.
            case.history.tables[0].key.clear()
            case.open()
            tamper(case)
