use std::fs;
use std::net::TcpListener;
use std::sync::mpsc;
use std::time::Duration;

use datumsync_connector::{Kind, Source};
use datumsync_gdal::GdalSource;

use crate::support::{Folder, assert_refused, pass, read, read_as};

fn points(count: usize) -> String {
    (0..count).fold("WKT,s\n".to_owned(), |csv, row| format!("{csv}POINT ({row} 2),row {row}\n"))
}

#[test]
fn a_file_cut_short_or_missing_never_reads_as_fewer_rows() {
    let folder = Folder::new();
    for (name, parts) in [("a.shp", &["a.shp", "a.shx", "a.dbf"][..]), ("a.fgb", &["a.fgb"]), ("a.json", &["a.json"])] {
        let path = folder.convert(&points(20), name, "-nlt POINT");
        for part in parts {
            let whole = fs::read(folder.path(part)).unwrap();
            for length in [0, 20, 100, whole.len() / 2, whole.len() - 28, whole.len() - 8] {
                folder.write(part, &whole[..length]);
                assert_refused(read_as(&path, None), &[name]);
            }
            fs::remove_file(folder.path(part)).unwrap();
            assert_refused(read_as(&path, None), &[name]);
            folder.write(part, whole);
        }
        assert_eq!(read(&path).rows.len(), 20);
    }
}

#[test]
fn a_new_shp_beside_an_old_dbf_is_refused() {
    let folder = Folder::new();
    let path = folder.convert(&points(3), "a.shp", "");
    folder.convert(&points(2), "old.shp", "");
    fs::copy(folder.path("old.dbf"), folder.path("a.dbf")).unwrap();
    assert_refused(read_as(&path, None), &["3 shapes", "2 rows"]);
}

#[test]
fn a_change_to_any_part_fails_the_pass_and_ends_the_wait() {
    let folder = Folder::new();
    let mut source = GdalSource::open(&folder.convert(&points(3), "a.shp", "-a_srs EPSG:4547"), None).unwrap();
    for part in ["a.shp", "a.dbf", "a.prj"].map(|part| folder.path(part)) {
        source.begin().unwrap();
        let modified = part.metadata().unwrap().modified().unwrap();
        fs::write(&part, fs::read(&part).unwrap()).unwrap();
        fs::File::open(&part).unwrap().set_modified(modified).unwrap();
        assert_eq!(source.end().unwrap_err().kind(), Kind::Unavailable);
        assert!(source.wait(Duration::ZERO).unwrap());

        std::thread::sleep(Duration::from_millis(20));
        assert_eq!(pass(&mut source).unwrap().rows.len(), 3);
        folder.write("a.gpkg", "the target, which is no part of the source");
        assert!(!source.wait(Duration::from_millis(1)).unwrap());
    }
    folder.convert(&points(5), "a.shp", "-overwrite");
    assert!(source.wait(Duration::ZERO).unwrap());
    assert_eq!(pass(&mut source).unwrap().rows.len(), 5);
}

#[test]
fn a_file_that_points_at_a_server_fetches_nothing() {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = server.local_addr().unwrap();
    let (report, connections) = mpsc::channel();
    std::thread::spawn(move || server.incoming().try_for_each(|_connection| report.send(())));
    let url = format!("http://{address}/a.geojson");
    let database = format!("PG:host={} port={}", address.ip(), address.port());
    let folder = Folder::new();
    for remote in [format!("/vsicurl/{url}"), format!("/vsicurl_streaming/{url}"), format!("WFS:{url}"), url, database]
    {
        let layer = format!("<OGRVRTLayer name='a'><SrcDataSource>{remote}</SrcDataSource></OGRVRTLayer>");
        let path = folder.write("a.vrt", format!("<OGRVRTDataSource>{layer}</OGRVRTDataSource>"));
        assert_refused(read_as(&path, None), &["a.vrt"]);
        assert!(connections.try_recv().is_err(), "{remote}");
    }
}

#[test]
fn reading_leaves_nothing_beside_the_source() {
    let folder = Folder::new();
    let path = folder.convert(&points(2), "a.gml", "-dsco XSISCHEMA=OFF");
    assert_eq!(read(&path).rows.len(), 2);
    assert!(!folder.path("a.gfs").exists());
}

#[test]
fn cells_and_properties_that_gdal_would_skip_stop_the_scan() {
    let folder = Folder::new();
    assert_eq!(read(&folder.write("a.csv", "a;b\n1,5;\"x;y\";\n")).rows, [["1,5", "x;y"]]);
    assert_refused(read_as(&folder.write("a.csv", "a;b\n1;2\n1;2;3\n"), None), &["a.csv", "line 3"]);
    assert_refused(read_as(&folder.write("a.csv", "Report,2024\na,b,c\n1,2,3\n"), None), &["a.csv", "line 2"]);
    let collection = r#"{"type": "FeatureCollection", "features": [
        {"type": "Feature", "geometry": null, "properties": {"a": 1}}, {"geometry": null, "properties": {"b": 2}}]}"#;
    assert_refused(read_as(&folder.write("a.geojson", collection), None), &["row 2", "Feature"]);
}
