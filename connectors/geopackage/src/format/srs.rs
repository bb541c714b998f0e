//! Coordinate reference systems, in `gpkg_spatial_ref_sys` or a plain database's `spatial_ref_sys`.

use datumsync_connector::{Crs, Result};
use serde_json::{Value as Json, json};

use crate::Flavour;
use crate::sqlite::{Db, Record, has_prefix, same_name};

pub const UNDEFINED_CARTESIAN: i32 = -1;
const WKT2_COLUMN: &str = "definition_12_063";

/// Where GDAL, too, starts to number systems that have no code.
const FIRST_CUSTOM_ID: i32 = 100_000;

const WGS84_WKT1: &str = "GEOGCS[\"WGS 84\",DATUM[\"WGS_1984\",SPHEROID[\"WGS 84\",6378137,298.257223563,\
    AUTHORITY[\"EPSG\",\"7030\"]],AUTHORITY[\"EPSG\",\"6326\"]],PRIMEM[\"Greenwich\",0,AUTHORITY[\"EPSG\",\"8901\"]],\
    UNIT[\"degree\",0.0174532925199433,AUTHORITY[\"EPSG\",\"9122\"]],AXIS[\"Latitude\",NORTH],\
    AXIS[\"Longitude\",EAST],AUTHORITY[\"EPSG\",\"4326\"]]";
const WGS84_WKT2: &str = "GEODCRS[\"WGS 84\",DATUM[\"World Geodetic System 1984\",\
    ELLIPSOID[\"WGS 84\",6378137,298.257223563,LENGTHUNIT[\"metre\",1]]],CS[ellipsoidal,2],\
    AXIS[\"latitude\",north,ORDER[1]],AXIS[\"longitude\",east,ORDER[2]],ANGLEUNIT[\"degree\",0.0174532925199433],\
    ID[\"EPSG\",4326]]";

/// The names of a flavour's table and columns.
struct Names {
    table: &'static str,
    id: &'static str,
    authority: &'static str,
    code: &'static str,
    wkt: &'static str,
}

fn names(flavour: Flavour) -> Names {
    let [table, id, authority, code, wkt] = match flavour {
        Flavour::GeoPackage => {
            ["gpkg_spatial_ref_sys", "srs_id", "organization", "organization_coordsys_id", "definition"]
        }
        Flavour::Sqlite => ["spatial_ref_sys", "srid", "auth_name", "auth_srid", "srtext"],
    };
    Names { table, id, authority, code, wkt }
}

pub fn read(db: &Db, flavour: Flavour, id: Option<i32>) -> Result<Option<Crs>> {
    let names = names(flavour);
    let records = db.records(names.table, &format!("{} = ?", names.id), [id])?;
    Ok(records.first().and_then(|record| crs_of(record, &names)))
}

fn crs_of(record: &Record, names: &Names) -> Option<Crs> {
    let text = |field: &str| {
        let text = record.get(field)?.as_str()?.trim();
        (!text.is_empty() && !same_name(text, "undefined") && !same_name(text, "NONE")).then(|| text.to_owned())
    };
    let code = record.get(names.code).and_then(|code| code.as_i64().or_else(|| code.as_str()?.parse().ok()));
    let authority = text(names.authority).zip(code.and_then(|code| i32::try_from(code).ok()).filter(|&code| code > 0));
    let authority = authority.map(|(name, code)| (name.to_ascii_uppercase(), code));
    let (mut wkt1, mut wkt2) = (text(names.wkt), text(WKT2_COLUMN));
    if wkt1.as_ref().and_then(|wkt| wkt.split_once('[')).is_some_and(|(keyword, _)| keyword.ends_with("CRS")) {
        wkt2 = wkt2.or(wkt1.take());
    }
    let wkt_name = wkt1.as_ref().or(wkt2.as_ref()).map(|wkt| wkt.split('"').nth(1).unwrap_or_default().to_owned());
    let is_placeholder = match &wkt_name {
        Some(name) => ["Undefined SRS", "Undefined Cartesian SRS", "Undefined geographic SRS"]
            .iter()
            .any(|placeholder| has_prefix(&name.replace('_', " "), placeholder)),
        None => authority.as_ref().is_none_or(|(name, _)| name == "GDAL"),
    };
    let name = text("srs_name").or(wkt_name).unwrap_or_default();
    (!is_placeholder).then_some(Crs { name, authority, wkt1, wkt2, projjson: None })
}

/// Whether two declarations are known to mean the same.
pub fn is_same(one: &Crs, other: &Crs) -> bool {
    let bare = |wkt: &Option<String>| wkt.as_ref().map(|wkt| wkt.split_whitespace().collect::<String>());
    let same_text = |one: &Option<String>, other| one.is_some() && bare(one) == bare(other);
    let same_definition = same_text(&one.wkt1, &other.wkt1) || same_text(&one.wkt2, &other.wkt2);
    match (&one.authority, &other.authority) {
        // Any other authority may be a file's own numbering.
        (Some(a), Some(b)) if a.1 == b.1 && same_name(&a.0, &b.0) && same_name(&a.0, "EPSG") => true,
        (a, b) if one.wkt1.is_none() && one.wkt2.is_none() => a.is_some() && a == b,
        _ => same_definition,
    }
}

/// The id of a row for this CRS, which is added unless an equal one is there.
pub fn register(db: &Db, flavour: Flavour, crs: &Crs) -> Result<i32> {
    let names = names(flavour);
    let records = db.records(names.table, "1", [])?;
    let id_of = |record: &Record| record.get(names.id).and_then(Json::as_i64).map(|id| id as i32);
    let is_equal = |known: Crs| is_same(crs, &known) && known.authority.is_some() == crs.authority.is_some();
    if let Some(id) = records.iter().filter(|record| crs_of(record, &names).is_some_and(is_equal)).find_map(id_of) {
        return Ok(id);
    }
    let code = crs.authority.as_ref().map(|authority| authority.1);
    let is_free = |id: &i32| *id > 0 && !records.iter().any(|record| id_of(record) == Some(*id));
    let id = code.into_iter().chain(FIRST_CUSTOM_ID..i32::MAX).find(is_free).unwrap_or(i32::MAX);
    let authority = crs.authority.as_ref().map(|authority| authority.0.as_str());
    if flavour == Flavour::Sqlite {
        let sql = "INSERT INTO spatial_ref_sys (srid, auth_name, auth_srid, srtext) VALUES (?, ?, ?, ?)";
        return db.execute(sql, (id, authority, code, crs.wkt1.as_ref().or(crs.wkt2.as_ref()))).map(|_| id);
    }
    if crs.wkt1.is_none() && crs.wkt2.is_some() && !db.has_column(names.table, WKT2_COLUMN)? {
        add_wkt2_column(db, records)?;
    }
    let [wkt1, wkt2] = [&crs.wkt1, &crs.wkt2].map(|wkt| wkt.as_deref().unwrap_or("undefined"));
    insert(db, id, &crs.name, (authority.unwrap_or("NONE"), code.unwrap_or(id)), [wkt1, wkt2]).map(|()| id)
}

/// Creates the table with the three rows that every GeoPackage has.
pub fn create_table(db: &Db) -> Result<()> {
    create_empty_table(db, "")?;
    insert(db, UNDEFINED_CARTESIAN, "Undefined Cartesian SRS", ("NONE", -1), ["undefined"; 2])?;
    insert(db, 0, "Undefined geographic SRS", ("NONE", 0), ["undefined"; 2])?;
    insert(db, 4326, "WGS 84 geodetic", ("EPSG", 4326), [WGS84_WKT1, WGS84_WKT2])
}

fn create_empty_table(db: &Db, more_columns: &str) -> Result<()> {
    db.batch(&format!(
        "CREATE TABLE gpkg_spatial_ref_sys (srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, \
         organization TEXT NOT NULL, organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, \
         description TEXT{more_columns})"
    ))
}

fn insert(db: &Db, id: i32, name: &str, (authority, code): (&str, i32), [wkt1, wkt2]: [&str; 2]) -> Result<()> {
    let fields = [
        ("srs_name", json!(name)),
        ("srs_id", json!(id)),
        ("organization", json!(authority)),
        ("organization_coordsys_id", json!(code)),
        ("definition", json!(wkt1)),
        (WKT2_COLUMN, json!(wkt2)),
    ];
    let record = fields.into_iter().map(|(field, value)| (field.to_owned(), value)).collect();
    let inserted = db.insert_record("gpkg_spatial_ref_sys", &record)?;
    inserted.map(drop).ok_or_else(|| db.fault(format!("gpkg_spatial_ref_sys does not accept a row for {name}")))
}

/// The column is NOT NULL without a default, which `ALTER TABLE` cannot add.
fn add_wkt2_column(db: &Db, records: Vec<Record>) -> Result<()> {
    db.batch("DROP TABLE gpkg_spatial_ref_sys")?;
    create_empty_table(db, &format!(", {WKT2_COLUMN} TEXT NOT NULL"))?;
    for mut record in records {
        let wkt2 = if record.get("srs_id") == Some(&json!(4326)) { WGS84_WKT2 } else { "undefined" };
        record.insert(WKT2_COLUMN.to_owned(), wkt2.into());
        db.insert_record("gpkg_spatial_ref_sys", &record)?;
    }
    super::catalog::declare_extension(db, "gpkg_spatial_ref_sys", Some(WKT2_COLUMN), "gpkg_crs_wkt")
}
