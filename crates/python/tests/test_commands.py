import sqlite3
from contextlib import closing

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from conftest import CRSS, DOCUMENT, assert_moved, parcels, points

import datumsync


@pytest.fixture
def city(tmp_path):
    parcels(30).to_file(tmp_path / "city.gpkg", layer="parcels")
    return tmp_path / "city.gpkg"


def test_convert_takes_the_settings_of_a_pipeline(city, provider):
    target = city.with_name("out.gpkg")
    settings = {"to_crs": 4547, "parameters": provider, "where": "code < 10", "drop": "holder"}
    datumsync.convert(city, target, dry_run=True, **settings)
    assert not target.exists()
    report = datumsync.convert(city, target, columns={"twice": "2 * code"}, **settings)
    assert report["complete"] and report["tables"][0]["inserted"] == 10
    written = geopandas.read_file(target)
    assert_moved(parcels(30).geometry[:10], written.geometry)
    assert written.columns.tolist() == ["code", "twice", "geometry"] and written.crs.to_epsg() == 4547
    with pytest.raises(datumsync.Error, match="overwrite"):
        datumsync.convert(city, target, **settings)
    assert datumsync.convert(city, target, overwrite=True, tables="parcels")["tables"][0]["inserted"] == 30


def test_rejected_rows_are_listed_and_warned_of(tmp_path):
    (tmp_path / "marks.csv").write_text("name,X,Y\na,2550000,430000\nb,2550000,none\n")
    settings = {"coordinates": {"east": "Y", "north": "X"}, "parameters": DOCUMENT, **CRSS}
    with pytest.raises(datumsync.DataError, match="line 3"):
        datumsync.convert(tmp_path / "marks.csv", tmp_path / "out.csv", **settings)
    with pytest.warns(datumsync.IncompleteWarning):
        report = datumsync.convert(tmp_path / "marks.csv", tmp_path / "out.csv", on_error="skip", **settings)
    assert not report["complete"] and "line 3" in report["rejects"][0]["reason"]


def test_only_convert_makes_a_point_of_a_pair(tmp_path, public):
    (tmp_path / "marks.csv").write_text("name,X,Y\na,2550000,430000\n")
    pair = {"east": "Y", "north": "X", "point": True}
    datumsync.convert(tmp_path / "marks.csv", tmp_path / "out.gpkg", coordinates=pair, parameters=DOCUMENT, **CRSS)
    [point] = geopandas.read_file(tmp_path / "out.gpkg").geometry
    assert (point.x, point.y) == pytest.approx(public.transform(430_000, 2_550_000), abs=1e-3)
    with pytest.raises(datumsync.UsageError, match="`point`"):
        public.transform_table(pd.read_csv(tmp_path / "marks.csv"), coordinates=pair)


def test_a_pipeline_is_deployed_synced_verified_and_undeployed(city, dongle):
    pipeline = city.with_name("pipeline.toml")
    pipeline.write_text(
        'name = "city"\n[variables]\nTO = "EPSG:4490"\n[source]\nurl = "city.gpkg"\ncapture = "trigger"\n'
        f'[target]\nurl = "out.gpkg"\n[transform]\nto = "${{TO}}"\nparameters = {{ command = ["cat", "{dongle}"] }}\n'
    )
    variables = {"variables": {"TO": "EPSG:4547"}}
    assert datumsync.deploy(pipeline)["tables"] == ["parcels"]
    assert datumsync.check(pipeline)["tables"][0]["name"] == "parcels"
    assert datumsync.sync(pipeline, **variables)["tables"][0]["inserted"] == 30
    with closing(sqlite3.connect(city)) as editor, editor:
        editor.execute("DELETE FROM parcels WHERE fid = 30")
    assert [(change["key"], change["op"]) for change in datumsync.changes(pipeline, **variables)] == [
        ({"fid": 30}, "D")
    ]
    assert datumsync.status(pipeline, **variables)["pending"] == 1
    assert datumsync.sync(pipeline, **variables)["tables"][0]["deleted"] == 1
    assert datumsync.verify(pipeline, **variables)["complete"] and datumsync.rejects(pipeline) == []
    assert_moved(parcels(30).geometry[:29], geopandas.read_file(city.with_name("out.gpkg")).geometry)

    transformer = datumsync.Transformer(config=pipeline, from_crs=2435, **variables)
    assert transformer.is_secret
    assert_moved(shapely.Point(430_000, 2_550_000), shapely.Point(transformer.transform(430_000, 2_550_000)))
    with pytest.raises(datumsync.NeedsRecopyError):
        datumsync.sync(pipeline)
    assert datumsync.sync(pipeline, recopy=True)["tables"][0]["copied"]
    assert datumsync.undeploy(pipeline) and not datumsync.undeploy(pipeline)


def test_a_fit_serves_as_parameters_and_a_providers_fit_shows_none(tmp_path):
    east, north = points(8)
    known = {"to_east": 0.6 * east + 0.8 * north + 100, "to_north": 0.6 * north - 0.8 * east + 200}
    table = pd.DataFrame({"name": list("ABCDEFGH"), "from_east": east, "from_north": north, **known})
    table.to_csv(tmp_path / "points.csv", index=False)
    fitted = datumsync.fit(table, model="similarity", report=tmp_path / "fit.html")
    assert fitted["accuracy"]["mp"] < 1e-6 and "<html" in (tmp_path / "fit.html").read_text()
    for form in (tmp_path / "points.csv", table.to_dict("records"), table.set_index("name")):
        assert datumsync.fit(form, model="similarity") == fitted
    moved = datumsync.Transformer(parameters=fitted).transform(east, north)
    np.testing.assert_allclose(moved, list(known.values()), rtol=0, atol=1e-6)
    hidden = datumsync.fit(parameters={"command": ["cat", tmp_path / "points.csv"]}, model="similarity")
    assert "accuracy" in hidden and "parameters" not in hidden
    with pytest.raises(datumsync.ParametersError):
        datumsync.fit(table.assign(to_east=table.to_east + [0, 1] * 4), model="similarity", tolerance=0.01)
