"""Judges the table that a drawing became, by the geometry that ezdxf and GDAL give its entities."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
from ezdxf.filemanagement import readfile
from ezdxf.math import Vec3
from ezdxf.path import from_hatch, make_path
from ezdxf.render import MeshBuilder
from judge import distance
from osgeo import gdal, ogr

FINE = 1e-4
TEXTS = ("TEXT", "ATTRIB", "MTEXT")


def features(path: str) -> list[Any]:
    data = ogr.Open(path)
    return list(data.GetLayer(0))


def lines_of(geometry: Any) -> list[Any]:
    if geometry.HasCurveGeometry():
        geometry = geometry.GetLinearGeometry(0.1)
    if geometry.GetGeometryCount():
        return [line for part in geometry for line in lines_of(part)]
    return [np.array([geometry.GetPoint(index) for index in range(geometry.GetPointCount())])]


def shapes_by_handle(path: str) -> dict[str, list[Any]]:
    found = defaultdict(list)
    for row in features(path):
        if not row["Text"] or "Hatch" in (row["SubClasses"] or "") or "MPolygon" in (row["SubClasses"] or ""):
            found[row["EntityHandle"]] += lines_of(row.geometry())
    return found


def drawn(entity: Any) -> Iterator[Any]:
    kind = entity.dxftype()
    if kind in (*TEXTS, "ATTDEF") or entity.dxf.layer == "Defpoints":
        return
    if kind == "INSERT" and entity.mcount > 1:
        yield from (line for each in entity.multi_insert() for line in drawn(each))
    elif kind == "INSERT":
        # By its matrix, since ezdxf cannot explode an insert that another one skews.
        lines = (line for part in entity.block() for line in drawn(part))
        yield from (list(entity.matrix44().transform_vertices(line)) for line in lines)
    elif kind == "MESH" or (kind == "POLYLINE" and (entity.is_poly_face_mesh or entity.is_polygon_mesh)):
        mesh = MeshBuilder.from_mesh(entity) if kind == "MESH" else MeshBuilder.from_polyface(entity)
        yield from ([*face, face[0]] for face in mesh.faces_as_vertices())
    elif kind in ("LWPOLYLINE", "POLYLINE", "MLINE", "MULTILEADER") or kind.endswith("DIMENSION"):
        # A leader's arrowheads are no part of its line.
        parts = [
            part
            for part in entity.virtual_entities()
            if kind != "MULTILEADER" or not (part.dxftype() == "INSERT" and part.dxf.name.startswith("_"))
        ]
        yield from (line for part in parts for line in drawn(part))
    elif kind in ("ARC", "CIRCLE", "ELLIPSE", "SPLINE", "HELIX"):
        yield list(entity.flattening(FINE))
    elif kind in ("HATCH", "MPOLYGON"):
        yield from (list(part.flattening(FINE)) for path in from_hatch(entity) for part in path.sub_paths())
    elif kind == "POINT":
        yield [entity.dxf.location]
    elif kind == "LEADER":
        yield entity.vertices
    elif kind == "WIPEOUT":
        yield entity.boundary_path_wcs()
    else:
        yield list(make_path(entity).flattening(FINE))


def gap(ours: list[Any], theirs: list[Any]) -> float:
    return max(distance(ours, theirs), distance(theirs, ours))


def assert_as_ezdxf_draws(source: str, target: str) -> None:
    """To the millimetre of a chord, and the third of one by which ezdxf's paths miss an arc."""
    ours, rows, wrong = shapes_by_handle(target), features(target), {}
    for entity in readfile(source).modelspace():
        kind, handle = entity.dxftype(), entity.dxf.handle
        if kind in ("XLINE", "RAY", "IMAGE", "PDFUNDERLAY"):
            assert handle not in ours
        elif kind in (*TEXTS, "SHAPE", "TOLERANCE"):
            [row] = [row for row in rows if row["EntityHandle"] == handle]
            place = entity.ocs().to_wcs(entity.get_placement()[1]) if kind == "TEXT" else entity.dxf.insert
            assert Vec3(row.geometry().GetPoint()).distance(place) < 1e-6, entity
            assert kind not in TEXTS or row["Text"] == entity.plain_text(), entity
        else:
            theirs = [np.array([Vec3(point).xyz for point in line]) for line in drawn(entity)]
            # ezdxf stops a leader short of its arrowhead.
            error = distance(theirs, ours[handle]) if kind == "MULTILEADER" else gap(ours[handle], theirs)
            if error > 0.0014:
                wrong[str(entity)] = error
    assert not wrong, (source, target, wrong)


def assert_as_gdal_reads(source: str, target: str) -> int:
    """Returns how many entities were compared."""
    gdal.SetConfigOption("OGR_ARC_STEPSIZE", "0.1")
    ours, theirs = shapes_by_handle(target), shapes_by_handle(source)
    wrong = {handle: error for handle, lines in theirs.items() if (error := gap(ours[handle], lines)) > 1e-4}
    assert not wrong, wrong
    columns = ("Layer", "PaperSpace", "SubClasses", "Linetype", "EntityHandle", "Text")
    cells = [[[row[name] for name in columns] for row in features(path)] for path in (source, target)]
    assert cells[0] == cells[1], cells
    return len(theirs)
