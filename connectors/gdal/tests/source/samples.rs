//! Real files from the folder that `DATUMSYNC_SAMPLES` names.

use std::fs;
use std::path::PathBuf;

use datumsync_connector::wkb::GeometryType;

use crate::support::{Folder, assert_refused, read, read_as};

fn sample(name: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("DATUMSYNC_SAMPLES").unwrap()).join(name)
}

#[test]
#[ignore = "needs DATUMSYNC_SAMPLES"]
fn sample_tokyo_has_its_crs_and_the_geometries_that_gdal_reads() {
    let path = sample("tokyo/tokyomet262.shp");
    let read = read(&path);
    assert_eq!(read.geometry().geometry_type, GeometryType::MultiPolygon);
    assert_eq!(read.geometry().crs.as_ref().unwrap().authority, Some(("EPSG".to_owned(), 30166)));
    let expected = Folder::new().python(&format!(
        "ds = ogr.Open({path:?})
for feature in ds.GetLayer(): print(ogr.ForceToMultiPolygon(feature.geometry()).ExportToIsoWkb(ogr.wkbNDR).hex())"
    ));
    assert_eq!(read.rows.len(), 262);
    assert!(read.column("geom") == expected.lines().collect::<Vec<_>>());
}

#[test]
#[ignore = "needs DATUMSYNC_SAMPLES"]
fn sample_provinces_need_their_encoding_once_the_cpg_is_gone() {
    let declared = read(&sample("gbk/provinces.shp"));
    assert_eq!(declared.column("繁体名称")[0], "重慶市");
    let folder = Folder::new();
    for part in ["shp", "shx", "dbf", "prj"].map(|extension| format!("provinces.{extension}")) {
        fs::copy(sample("gbk").join(&part), folder.path(&part)).unwrap();
    }
    assert_refused(read_as(&folder.path("provinces.shp"), None), &["--encoding"]);
    assert!(read_as(&folder.path("provinces.shp"), Some("GBK")).unwrap().rows == declared.rows);
}
