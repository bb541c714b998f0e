use std::fs;

use datumsync_connector::{Source, Store};
use datumsync_gdal::GdalSource;

use crate::support::{Folder, assert_refused, read, read_as};

const CHINESE: &str = "WKT,name\nPOINT (1 2),plain\nPOINT (1 2),重慶市\n";

/// Where a .dbf file has its language byte.
const LANGUAGE: usize = 29;

#[test]
fn gbk_is_read_when_declared_or_named_and_refused_otherwise() {
    let folder = Folder::new();
    let path = folder.convert(CHINESE, "a.shp", "-lco ENCODING=GBK");
    for declared in ["GBK", "936", "CP936", "ANSI 936", "gb2312\r\n", "\u{feff}GBK"] {
        folder.write("a.cpg", declared);
        assert_eq!(read(&path).column("name"), ["plain", "重慶市"], "{declared}");
    }
    for wrong in ["UTF-8", "nonsense"] {
        folder.write("a.cpg", wrong);
        assert_refused(read_as(&path, None), &["a.shp", "--encoding"]);
        assert_eq!(read_as(&path, Some("gbk")).unwrap().column("name")[1], "重慶市");
    }

    fs::remove_file(folder.path("a.cpg")).unwrap();
    let mut table = fs::read(folder.path("a.dbf")).unwrap();
    for undeclared in [0, 87] {
        table[LANGUAGE] = undeclared;
        folder.write("a.dbf", &table);
        assert_refused(read_as(&path, None), &["a.shp", "row 2", "column name", "--encoding"]);
    }
    table[LANGUAGE] = 77;
    folder.write("a.dbf", &table);
    assert_eq!(read(&path).column("name")[1], "重慶市");
}

#[test]
fn western_and_dos_code_pages_are_read() {
    let folder = Folder::new();
    for (name, options) in [("ansi.shp", ""), ("dos.shp", "-lco ENCODING=CP850")] {
        let path = folder.convert("WKT,größe\nPOINT (1 2),Müller été\n", name, options);
        assert_eq!(read(&path).column("größe"), ["Müller été"]);
    }
}

#[test]
fn column_names_are_decoded_too() {
    let folder = Folder::new();
    let path = folder.write("a.csv", b"\xc3\xfb\xb3\xc6,n\n\xb5\xd8,1\n");
    assert_refused(read_as(&path, None), &["the name of a column", "--encoding"]);
    assert_refused(read_as(&path, Some("klingon")), &["klingon", "--encoding"]);
    assert_eq!(read_as(&path, Some("GBK")).unwrap().column("名称"), ["地"]);
}

#[test]
fn text_cut_inside_a_character_spoils_only_its_row() {
    let folder = Folder::new();
    folder.write("a.csvt", "String(5),Integer");
    let mut source =
        GdalSource::open(&folder.write("a.csv", b"s,n\nwhole,1\n\xb5\xd8\xb5\xd8\xb5,2\n"), Some("GBK")).unwrap();
    source.begin().unwrap();
    let table = source.describe("a").unwrap().unwrap();
    let mut faults = Vec::new();
    source
        .scan(&table, &mut |batch| {
            faults.extend(batch.faults);
            Ok(())
        })
        .unwrap();
    assert_eq!(faults.iter().map(|fault| fault.row).collect::<Vec<_>>(), [1]);
    assert!(faults[0].reason.starts_with("s is cut off"));
}
