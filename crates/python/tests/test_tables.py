import json
import struct
from decimal import Decimal

import geopandas
import numpy as np
import pandas as pd
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import shapely
from conftest import CRSS, DOCUMENT, FLAGS, PROJ, assert_moved, parcels, points, program

from datumsync import DataError, Transformer, UsageError, _frames

PAIR = {"east": "Y", "north": "X"}
RING = "(430000 2550000, 430090 2550000, 430090 2550090, 430000 2550000)"
HOLE = "(430050 2550010, 430080 2550010, 430080 2550040, 430050 2550010)"
FLAT = [
    f"POLYGON ({RING})",
    None,
    f"POLYGON ({RING}, {HOLE})",
    "POLYGON EMPTY",
    "POINT EMPTY",
    f"MULTIPOLYGON (({RING}), ({HOLE}))",
    f"GEOMETRYCOLLECTION (POINT (430001 2550001), LINESTRING {RING})",
]
RAISED = ["LINESTRING Z (430000 2550000 0, 430100 2550000 0)"]
MEASURED = ["POINT M (430000 2550000 7)", "POINT ZM (430000 2550000 0 8)"]


def wkb_table(count):
    frame = parcels(count)
    return pa.table({"code": frame.code, "geom": shapely.to_wkb(frame.geometry.array)})


def shapes(column):
    return shapely.from_wkb(column.to_pylist())


def test_a_frame_gets_the_bits_and_the_crs_that_the_program_writes(public, dongle, tmp_path):
    frame = parcels(20_000).rename_geometry("shape").set_index("code")
    frame.to_parquet(tmp_path / "in.parquet")
    program("convert", tmp_path / "in.parquet", tmp_path / "out.parquet", *FLAGS, "--parameters", dongle)
    moved = public.transform_table(frame)
    assert moved.to_wkb()["shape"].tolist() == pq.read_table(tmp_path / "out.parquet")["shape"].to_pylist()
    assert_moved(frame.geometry, moved.geometry)
    assert (moved.crs.to_epsg(), frame.crs.to_epsg(), moved.geometry.name) == (4547, 2435, "shape")
    pd.testing.assert_series_equal(moved.holder, frame.holder)


@pytest.mark.parametrize("texts", [FLAT, FLAT * 400 + RAISED, FLAT + MEASURED[:1], FLAT + RAISED + MEASURED, []])
def test_every_kind_of_geometry_keeps_its_structure(public, texts):
    series = geopandas.GeoSeries.from_wkt(texts, crs=2435, name="outline")
    moved = public.transform_table(series)
    assert isinstance(moved, geopandas.GeoSeries) and moved.name == "outline"
    assert_moved(series, moved)
    wkb = pa.table({"geom": pa.array(shapely.to_wkb(series.array, flavor="iso"), pa.binary())})
    assert shapely.to_wkb(moved.array, flavor="iso").tolist() == (
        public.transform_table(wkb, geometry="geom")["geom"].to_pylist()
    )


@pytest.mark.parametrize(
    "text",
    [
        *FLAT,
        *RAISED,
        f"LINEARRING {RING}",
        f"GEOMETRYCOLLECTION (LINEARRING {RING})",
        "MULTIPOINT (EMPTY, (43e4 255e4))",
    ],
)
def test_a_geometry_comes_out_the_same_from_a_short_frame_and_a_long_one(public, text):
    short, long = (public.transform_table(geopandas.GeoSeries.from_wkt([text] * rows, crs=2435)) for rows in (1, 200))
    assert shapely.to_wkt(short[0], rounding_precision=-1) == shapely.to_wkt(long[0], rounding_precision=-1)
    assert shapely.to_wkb(short[0]) == shapely.to_wkb(long[0])


@pytest.mark.parametrize("has_shortcuts", [True, False])
def test_a_frame_of_any_columns_is_searched_and_kept_apart_from_its_result(secret, monkeypatch, has_shortcuts):
    if not has_shortcuts:
        monkeypatch.setattr(_frames, "hasattr", lambda it, name: name[1] == "_" and hasattr(it, name), raising=False)
    frame = parcels(4).rename_geometry("outline").set_flags(allows_duplicate_labels=False)
    frame = frame.assign(geometry=pd.Categorical(list("abab")), day=pd.date_range("2020", periods=4, tz="UTC"), ok=True)
    frame = frame.assign(month=pd.period_range("2020", periods=4, freq="M"), loose=[{1}, "a", None, 2])
    before = frame.copy()
    moved = secret.transform_table(frame, rejects="why")
    assert type(moved) is geopandas.GeoDataFrame and moved.active_geometry_name == "outline"
    assert_moved(frame.outline, moved.outline)
    pd.testing.assert_frame_equal(moved.drop(columns=["outline", "why"]), frame.drop(columns="outline"))
    moved.loc[0, ["code", "holder"]] = 99, "李"
    pd.testing.assert_frame_equal(frame, before)
    places = frame.representative_point()
    for copy in (places.x, places.x.astype("Float64"), places.to_wkt(), places.to_wkt().astype("category")):
        for kind in (copy.dtype, object):
            with pytest.raises(DataError, match='column "copy"'):
                secret.transform_table(frame.assign(copy=copy.astype(kind)))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"geometry": "geomerty"}, 'did you mean "geometry"'),
        ({"rejects": "code"}, "already"),
        ({"geometry": []}, "nothing"),
    ],
)
def test_wrong_columns_of_a_frame_are_refused(public, arguments, words):
    with pytest.raises(UsageError, match=words):
        public.transform_table(parcels(2), **arguments)


@pytest.mark.parametrize("heights", [None, [5, np.nan]])
def test_a_point_of_nans_stays_blank_but_such_a_vertex_is_faulty(heights):
    transformer = Transformer(to_crs=4547)
    series = geopandas.GeoSeries(geopandas.points_from_xy([114, np.nan], [23, np.nan], heights), crs=4490)
    moved = transformer.transform_table(series)
    assert moved[0].x == pytest.approx(500_000) and moved[1].is_empty and moved[1].geom_type == "Point"
    with np.errstate(invalid="ignore"):
        line = shapely.linestrings([[114, 23], [np.nan, np.nan]])
    with pytest.raises(DataError, match="index 0"):
        transformer.transform_table(geopandas.GeoSeries([line], crs=4490))


@pytest.mark.parametrize("threads", [1, 2])
def test_a_long_frame_of_mixed_shapes_keeps_its_order_and_names_its_faulty_row(threads):
    transformer = Transformer(parameters=DOCUMENT, threads=threads, **CRSS)
    frame = parcels(40_000)
    frame = frame.assign(X=frame.centroid.y, Y=frame.centroid.x, centre=frame.centroid, edge=frame.boundary)
    frame.loc[20_000:20_006, "geometry"] = shapely.from_wkt(FLAT)
    frame.loc[39_000:39_002, "edge"] = shapely.from_wkt(RAISED + MEASURED)
    moved = transformer.transform_table(frame, coordinates=PAIR)
    for name in ("geometry", "centre", "edge"):
        assert_moved(frame[name], moved[name])
        assert moved[name].geom_type.equals(frame[name].geom_type)
    assert moved.centre.x.equals(moved.Y)
    frame.loc[35_000, "centre"] = shapely.Point(2_550_000, 430_000)
    with pytest.raises(DataError, match="index 35000"):
        transformer.transform_table(frame)
    assert transformer.transform_table(frame, rejects="why").why.dropna().index.tolist() == [35_000]


def test_all_the_rows_of_a_long_frame_choose_the_operation():
    # The first rows lie in Latvia, which has a change of datum of its own.
    east, north = np.repeat([[24.1, 60.6], [56.9, 56.8]], [20_000, 1], axis=1)
    moved = Transformer(to_crs=4326).transform_table(geopandas.GeoSeries.from_xy(east, north, crs=4284))
    expected = Transformer(from_crs=4284, to_crs=4326).transform(east, north)
    np.testing.assert_array_equal([moved.x, moved.y], expected)


def test_each_geometry_column_is_moved_from_the_crs_that_it_declares(public):
    frame = parcels(5)
    frame["centre"] = frame.centroid
    moved = Transformer(to_crs=4547, parameters=DOCUMENT).transform_table(frame)
    assert_moved(frame.centre, moved.centre)
    assert moved.centre.crs == moved.crs
    with pytest.raises(DataError, match="may be transformed already"):
        public.transform_table(moved)


@pytest.mark.parametrize("kind", [pa.binary(), pa.large_binary(), pa.binary_view()])
def test_wkb_keeps_its_type_and_the_other_columns_are_not_copied(public, kind):
    table = wkb_table(20_000).cast(pa.schema({"code": pa.int64(), "geom": kind})).slice(3)
    moved = public.transform_table(table, geometry="geom")
    assert_moved(shapes(table["geom"]), shapes(moved["geom"]))
    assert moved["code"].chunk(0).buffers()[1].address == table["code"].chunk(0).buffers()[1].address
    assert getattr(moved["geom"].type, "storage_type", moved["geom"].type) == kind
    with pytest.raises(DataError, match="may be transformed already"):
        public.transform_table(moved)


def test_a_curve_stays_a_curve(public):
    arc = np.array([[430000, 2550000], [430050, 2550050], [430100, 2550000]], float)
    table = pa.table({"geom": [struct.pack("<BII", 1, 8, 3) + arc.tobytes()]})
    moved = np.column_stack(public.transform(*arc.T))
    expected = struct.pack("<BII", 1, 8, 3) + moved.tobytes()
    assert public.transform_table(table, geometry="geom")["geom"].to_pylist() == [expected]


@pytest.mark.parametrize("interleaved", [True, False])
@pytest.mark.parametrize("form", ["polygons", "points", "raised"])
def test_geoarrow_lists_are_moved_as_themselves(public, interleaved, form):
    frame = parcels(9_000)
    frame.geometry = {"polygons": frame.geometry, "points": frame.centroid, "raised": frame.force_3d(0)}[form]
    frame.loc[7, "geometry"] = None
    table = pa.table(frame.to_arrow(geometry_encoding="geoarrow", interleaved=interleaved)).slice(5)
    moved = geopandas.GeoDataFrame.from_arrow(public.transform_table(table))
    assert_moved(frame.geometry[5:], moved.geometry)
    assert moved.crs.to_epsg() == 4547 and moved.geometry[2] is None
    assert moved.has_z[0] == (form == "raised")


def test_geoparquet_metadata_is_kept_true(public, tmp_path):
    parcels(9).to_parquet(tmp_path / "in.parquet", write_covering_bbox=True)
    moved = public.transform_table(pq.read_table(tmp_path / "in.parquet"))
    entry = json.loads(moved.schema.metadata[b"geo"])["columns"]["geometry"]
    assert "bbox" not in moved.column_names and not {"bbox", "covering"} & entry.keys()
    with pytest.raises(DataError, match="bounding boxes"):
        public.transform_table(pq.read_table(tmp_path / "in.parquet").replace_schema_metadata(), geometry="geometry")
    pq.write_table(moved, tmp_path / "out.parquet")
    read = geopandas.read_parquet(tmp_path / "out.parquet")
    assert read.crs.to_epsg() == 4547
    assert_moved(parcels(9).geometry, read.geometry)


def test_batches_readers_and_other_libraries_are_taken(public):
    table = wkb_table(10_000)
    expected = public.transform_table(table, geometry="geom")["geom"].to_pylist()
    for form in (table.to_batches()[0], table.to_reader(max_chunksize=999), polars.from_arrow(table)):
        moved = public.transform_table(form, geometry="geom")
        assert moved["geom"].to_pylist() == expected
        assert isinstance(moved, pa.RecordBatch) == isinstance(form, pa.RecordBatch)
    assert public.transform_table(table.slice(0, 0), geometry="geom").column_names == table.column_names


def test_coordinate_columns_of_any_type_are_moved(public):
    east, north = PROJ.transform(430_000, 2_550_000)
    for kind in (int, float, Decimal):
        table = pa.table({"X": [kind(2_550_000), None], "Y": [kind(430_000), None]})
        [moved, missing] = public.transform_table(table, coordinates=PAIR).to_pylist()
        assert moved == pytest.approx({"Y": east, "X": north}, abs=1e-6) and missing == {"X": None, "Y": None}
    text = public.transform_table(pa.table({"X": ["2550000,0000"], "Y": ["430000"]}), coordinates=[PAIR])
    assert text.to_pylist() == [{"X": f"{north:.4f}".replace(".", ","), "Y": f"{east:.3f}".replace(".", ",")}]
    frame = pd.DataFrame({"X": [2_550_000, np.nan], "Y": [430_000, np.nan], 3: [{1}, "mixed"]}, index=["b", "a"])
    moved = public.transform_table(frame, coordinates=PAIR)
    assert moved.Y["b"] == pytest.approx(east, abs=1e-6) and np.isnan(moved.Y["a"]) and frame.Y["b"] == 430_000


def test_a_faulty_row_fails_the_call_or_is_marked(public):
    geometries = wkb_table(20_000)["geom"].to_pylist()
    geometries[19_000], geometries[12_345] = b"\1\1", shapely.Point(2_550_000, 430_000).wkb
    table = pa.table({"geom": geometries})
    with pytest.raises(DataError, match="index 12345"):
        public.transform_table(table, geometry="geom")
    moved = public.transform_table(table, geometry="geom", rejects="why")
    marked = [row for row, why in enumerate(moved["why"].to_pylist()) if why]
    assert marked == [row for row, wkb in enumerate(moved["geom"].to_pylist()) if wkb is None] == [12_345, 19_000]
    frame = parcels(4)
    frame.loc[2, "geometry"] = shapely.box(1e9, 1e9, 2e9, 2e9)
    moved = public.transform_table(frame, rejects="why")
    assert moved.geometry.isna().tolist() == moved.why.notna().tolist() == [False, False, True, False]
    assert_moved(frame.geometry.drop(2), moved.geometry)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({}, "nothing would be transformed"),
        ({"geometry": "goem"}, 'did you mean "geom"'),
        ({"geometry": "code"}, "neither WKB"),
        ({"geometry": ["geom", "geom"], "rejects": "code"}, "already"),
        ({"coordinates": [("code", "code")]}, "which is east"),
        ({"coordinates": {"east": "code", "north": "code"}}, "named twice"),
    ],
)
def test_wrong_columns_are_refused(public, arguments, words):
    with pytest.raises(UsageError, match=words):
        public.transform_table(wkb_table(2), **arguments)


@pytest.mark.parametrize("form", ["floats", "decimals", "wkt", "dictionary", "struct", "list", "wkb"])
def test_secret_parameters_refuse_a_column_that_repeats_coordinates(public, secret, form):
    east, north = np.round(points(50), 3)
    places = shapely.points(east, north)
    copies = {
        "floats": lambda: east,
        "decimals": lambda: [Decimal(str(each)) for each in east],
        "wkt": lambda: pa.array(shapely.to_wkt(places), pa.large_string()),
        "dictionary": lambda: pa.array(shapely.to_wkt(places)).dictionary_encode(),
        "struct": lambda: [{"a": x, "b": y} for x, y in zip(east, north, strict=True)],
        "list": lambda: np.column_stack([east, north]).tolist(),
        "wkb": lambda: pa.array(shapely.to_wkb(places), pa.binary_view()),
    }
    table = pa.table({"geom": shapely.to_wkb(places), "ok": [True] * 50, "copy": copies[form]()})
    assert public.transform_table(table, geometry="geom").num_rows == 50
    assert secret.transform_table(table.drop_columns("copy"), geometry="geom").num_rows == 50
    with pytest.raises(DataError, match='column "copy"'):
        secret.transform_table(table, geometry="geom")


def test_secret_parameters_search_a_frames_index_and_drop_its_notes(secret):
    frame = parcels(50)
    frame.attrs["extent"] = frame.total_bounds.tolist()
    assert secret.transform_table(frame).attrs == {}
    with pytest.raises(DataError, match="the index"):
        secret.transform_table(frame.set_index(frame.centroid.x.rename("x")))
    with pytest.raises(DataError, match='column "centre"'):
        secret.transform_table(frame.assign(centre=frame.centroid), geometry="geometry")


def test_a_result_of_unknown_crs_does_not_keep_the_sources():
    values = {"shift_east": 500, "shift_north": 700, "rotation_arcsec": 0, "scale_ppm": 0}
    shift, frame = Transformer(parameters={"model": "similarity", "parameters": values}), parcels(3)
    moved = shift.transform_table(frame)
    assert moved.total_bounds == pytest.approx(frame.total_bounds + [500, 700, 500, 700], abs=1e-6)
    assert moved.crs is None and shift.transform_table(frame.geometry).crs is None and frame.crs.to_epsg() == 2435


def test_shapes_in_a_column_of_objects_are_not_left_behind(public):
    frame = parcels(3)
    frame = frame.assign(centre=pd.Series([None, *frame.centroid[1:]], dtype=object))
    with pytest.raises(UsageError, match='column "centre" holds shapely'):
        public.transform_table(frame)
    assert_moved(frame.geometry, public.transform_table(frame, geometry="geometry").geometry)


def test_whole_coordinates_from_pandas_go_back_to_it(public):
    frame = pd.DataFrame({"X": [2_550_000], "Y": [430_000]}, dtype="Int64")
    expected = pytest.approx(PROJ.transform(430_000, 2_550_000)[::-1], abs=1e-6)
    assert public.transform_table(pa.table(frame), coordinates=PAIR).to_pandas().iloc[0].tolist() == expected
    numbered = public.transform_table(frame.set_axis([0, 1], axis=1), coordinates={"east": 1, "north": 0})
    assert numbered.iloc[0].tolist() == expected


def test_sparks_note_of_the_old_columns_is_dropped(public):
    notes = {"org.apache.spark.sql.parquet.row.metadata": "{}", "owner": "survey"}
    table = pa.table({"X": [2_550_000], "Y": [430_000]}, metadata=notes)
    assert public.transform_table(table, coordinates=PAIR).schema.metadata == {b"owner": b"survey"}


def test_a_lone_column_is_not_a_table(public):
    with pytest.raises(UsageError, match="not a table"):
        public.transform_table(wkb_table(2)["geom"])


@pytest.mark.parametrize(
    ("nest", "kind"),
    [
        (lambda wkb: {"srid": 1, "wkb": wkb}, None),
        (lambda wkb: [wkb], pa.large_list(pa.binary_view())),
        (lambda wkb: [{"wkb": wkb}], None),
        (lambda wkb: [("shape", wkb)], pa.map_(pa.string(), pa.binary())),
    ],
)
def test_secret_parameters_find_wkb_in_structs_lists_and_maps(secret, nest, kind):
    table = wkb_table(50)
    photos = table.append_column("photo", pa.array([None, *[nest(b"JFIF")] * 49], kind)).slice(0, 40)
    moved = secret.transform_table(photos, geometry="geom", rejects="why")
    assert moved.column_names == ["code", "geom", "photo", "why"] and moved["photo"] == photos["photo"]
    assert secret.transform_table(photos.slice(0, 0), geometry="geom").num_rows == 0
    copies = table.append_column("copy", pa.array([None, *map(nest, table["geom"].to_pylist()[1:])], kind))
    with pytest.raises(DataError, match='column "copy"'):
        secret.transform_table(copies.slice(2), geometry="geom")


def test_secret_parameters_leave_no_geometry_in_another_crs(secret):
    frame = parcels(9)
    frame["degrees"] = frame.centroid.to_crs(4214)
    for table in (frame, pa.table(frame.to_arrow())):
        with pytest.raises(DataError, match='column "degrees"'):
            secret.transform_table(table, geometry="geometry")


def test_secret_parameters_drop_the_notes_on_every_field(secret):
    table = wkb_table(3)
    noted = table.cast(table.schema.set(0, pa.field("code", pa.int64(), metadata={"origin": "430000 2550000"})))
    assert not secret.transform_table(noted, geometry="geom").schema.field("code").metadata
