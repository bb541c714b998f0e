//! Coordinate reference systems in `spatial_ref_sys`.

use datumsync_connector::{Crs, Error, Result};
use serde::Deserialize;

use crate::session::Db;
use crate::sql::literal;

/// Authorities whose codes mean the same in every database.
const REGISTRIES: [&str; 3] = ["EPSG", "ESRI", "IGNF"];

#[derive(Deserialize)]
struct Entry {
    auth_name: Option<String>,
    auth_srid: Option<i32>,
    srtext: Option<String>,
    proj4text: Option<String>,
}

pub fn read(db: &mut Db, srid: i32) -> Result<Option<Crs>> {
    if srid <= 0 {
        return Ok(None);
    }
    if let Some(crs) = db.systems.get(&srid) {
        return Ok(Some(crs.clone()));
    }
    let sql = "SELECT auth_name, auth_srid, srtext, proj4text FROM spatial_ref_sys WHERE srid = $1";
    let Some(entry) = db.client.records::<Entry>(sql, &[&srid.to_string()])?.pop() else { return Ok(None) };
    let filled = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
    let authority = filled(entry.auth_name).map(|name| name.to_ascii_uppercase()).zip(entry.auth_srid);
    let authority = authority.filter(|(name, _)| REGISTRIES.contains(&name.as_str()));
    let Some(text) = filled(entry.srtext).or(filled(entry.proj4text)) else { return Ok(None) };
    let name = text.split('"').nth(1).map_or_else(|| format!("SRID {srid}"), str::to_owned);
    let is_wkt2 = text.split_once('[').is_some_and(|(keyword, _)| keyword.ends_with("CRS"));
    let (wkt1, wkt2) = if is_wkt2 { (None, Some(text)) } else { (Some(text), None) };
    Ok(Some(db.systems.entry(srid).or_insert(Crs { name, authority, wkt1, wkt2, ..Crs::default() }).clone()))
}

fn definition(crs: &Crs) -> &str {
    crs.wkt1.as_deref().or(crs.wkt2.as_deref()).unwrap_or_default()
}

pub fn code(crs: &Crs) -> Option<&(String, i32)> {
    crs.authority.as_ref().filter(|(name, _)| REGISTRIES.contains(&name.as_str()))
}

pub fn is_geographic(crs: &Crs) -> bool {
    definition(crs).starts_with("GEOG")
}

pub fn find(db: &mut Db, crs: &Crs) -> Result<Option<i32>> {
    if let Some((authority, code)) = code(crs) {
        let by_id =
            "SELECT srid AS value FROM spatial_ref_sys WHERE srid = $2 AND auth_srid = $2 AND upper(auth_name) = $1";
        let by_code =
            "SELECT srid AS value FROM spatial_ref_sys WHERE auth_srid = $2 AND upper(auth_name) = $1 ORDER BY 1";
        let parameters = [authority.as_str(), &code.to_string()];
        return match db.client.value(by_id, &parameters)? {
            None => Ok(db.client.value(by_code, &parameters)?),
            found => Ok(found),
        };
    }
    let sql = "SELECT srid AS value FROM spatial_ref_sys WHERE $1 IN (srtext, proj4text) AND $1 <> '' ORDER BY 1";
    Ok(db.client.value(sql, &[definition(crs)])?)
}

/// Adds a system under its code, or else in the range that PostGIS keeps for users across upgrades.
pub fn registration(crs: &Crs) -> String {
    let next = "(SELECT coalesce(max(srid), 910000) + 1 FROM spatial_ref_sys WHERE srid BETWEEN 910000 AND 989999)";
    let identifiers = match code(crs) {
        Some((authority, code)) => format!(
            "CASE WHEN {code} > 998999 OR EXISTS (SELECT FROM spatial_ref_sys WHERE srid = {code}) THEN {next} \
             ELSE {code} END, {}, {code}",
            literal(authority)
        ),
        None => format!("{next}, NULL, NULL"),
    };
    let column = if definition(crs).starts_with('+') { "proj4text" } else { "srtext" };
    format!(
        "INSERT INTO spatial_ref_sys (srid, auth_name, auth_srid, {column}) VALUES ({identifiers}, {})",
        literal(definition(crs))
    )
}

/// The SRID of a system, which is added unless the database has it.
pub fn register(db: &mut Db, crs: Option<&Crs>) -> Result<i32> {
    let Some(crs) = crs.filter(|crs| code(crs).is_some() || !definition(crs).is_empty()) else { return Ok(0) };
    if let Some(srid) = find(db, crs)? {
        return Ok(srid);
    }
    let added = db.client.run(&registration(crs));
    added.map_err(|failure| Error::from(failure).at(format_args!("adding {:?} to spatial_ref_sys", crs.name)))?;
    Ok(find(db, crs)?.unwrap_or(0))
}
