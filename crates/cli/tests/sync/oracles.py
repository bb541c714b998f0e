"""Judges a transformed copy with GDAL and PROJ alone."""

import math
import subprocess

from osgeo import gdal, ogr
from osgeo_utils.samples import validate_gpkg


def points(geometry):
    if geometry is None or geometry.IsEmpty():
        return []
    parts = [geometry.GetGeometryRef(index) for index in range(geometry.GetGeometryCount())]
    own = [geometry.GetPointZM(index) for index in range(geometry.GetPointCount())] if not parts else []
    return own + [point for part in parts for point in points(part)]


def outline(geometry):
    """Types, dimensions and nesting, without the coordinates."""
    if geometry is None:
        return None
    parts = [outline(geometry.GetGeometryRef(index)) for index in range(geometry.GetGeometryCount())]
    return geometry.GetGeometryType(), geometry.IsEmpty(), parts or len(points(geometry))


def through_proj(pipeline, coordinates):
    text = "".join(f"{east!r} {north!r} {height!r} 0\n" for east, north, height, _ in coordinates)
    command = ["cct", "-d", "9", *pipeline.split()]
    lines = subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout.splitlines()
    return [tuple(map(float, line.split()[:2])) for line in lines]


def inspect(path):
    """The layers that GDAL lists without a warning, and what its validator objects to."""
    messages = []
    gdal.PushErrorHandler(lambda level, number, message: messages.append(message))
    dataset = ogr.Open(path)
    names = sorted(layer.GetName() for layer in dataset)
    gdal.PopErrorHandler()
    assert not messages, messages
    assert not [name for name in names if "datumsync" in name], names
    errors = validate_gpkg.check(path, abort_at_first_error=False, extra_checks=True, warning_as_error=True)
    # The validator reads the flag of an empty geometry from the wrong bit, and so faults GDAL's own files too.
    return names, sorted(error[1] for error in errors if "empty_flag" not in error[1])


def compare(source_path, target_path, pipeline, epsg):
    """Prints how many features and vertices agree: attributes exactly, positions within a micrometre."""
    source, target = ogr.Open(source_path), ogr.Open(target_path)
    assert inspect(target_path) == (sorted(layer.GetName() for layer in source), [])
    before, after, features = [], [], 0
    for ours in source:
        theirs = target.GetLayerByName(ours.GetName())
        assert ours.GetFeatureCount() == theirs.GetFeatureCount()
        assert ours.GetGeomType() == theirs.GetGeomType()
        assert ours.GetGeomType() == ogr.wkbNone or theirs.GetSpatialRef().GetAuthorityCode(None) == str(epsg)
        for feature in ours:
            copy = theirs.GetFeature(feature.GetFID())
            assert feature.items() == copy.items(), (feature.items(), copy.items())
            assert outline(feature.GetGeometryRef()) == outline(copy.GetGeometryRef())
            before += points(feature.GetGeometryRef())
            after += points(copy.GetGeometryRef())
            features += 1
    for old, new, expected in zip(before, after, through_proj(pipeline, before), strict=True):
        assert math.dist(new[:2], expected) < 1e-6, (old, new, expected)
        assert old[2:] == new[2:]
    print(features, len(before))
