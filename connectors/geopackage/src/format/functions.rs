//! The SQL functions that a GeoPackage's standard triggers call.

use std::sync::atomic::Ordering;

use datumsync_connector::Result;
use datumsync_connector::wkb::{self, GeometryType};
use rusqlite::functions::{Context, FunctionFlags};

use super::blob::{Blob, is_assignable};
use crate::sqlite::Db;

pub fn register(db: &Db) -> Result<()> {
    db.check(register_on(db))
}

fn register_on(db: &Db) -> rusqlite::Result<()> {
    let (connection, is_hidden) = (db.connection(), db.hides_emptiness.clone());
    let flags = FunctionFlags::SQLITE_UTF8 | FunctionFlags::SQLITE_DETERMINISTIC | FunctionFlags::SQLITE_INNOCUOUS;
    for (side, name) in ["ST_MinX", "ST_MinY", "ST_MaxX", "ST_MaxY"].into_iter().enumerate() {
        connection.create_scalar_function(name, 1, flags, move |call| {
            Ok(geometry(call).and_then(|blob| blob.bounds()).map(|bounds| bounds[side]))
        })?;
    }
    connection.create_scalar_function("ST_IsEmpty", 1, flags, move |call| {
        Ok(geometry(call).filter(|_| !is_hidden.load(Ordering::Relaxed)).map(|blob| blob.bounds().is_none()))
    })?;
    connection.create_scalar_function("ST_SRID", 1, flags, |call| Ok(geometry(call).map(|blob| blob.srs_id)))?;
    connection.create_scalar_function("ST_GeometryType", 1, flags, |call| {
        let shape = geometry(call).and_then(|blob| wkb::walk(blob.wkb, |_| ()).ok());
        Ok(shape.map(|shape| shape.geometry_type.name().to_owned()))
    })?;
    connection.create_scalar_function("GPKG_IsAssignable", 2, flags, |call| {
        let named = |index| GeometryType::from_name(call.get_raw(index).as_str().ok()?);
        Ok(named(0).zip(named(1)).map(|(column, actual)| is_assignable(column, actual)))
    })
}

fn geometry<'a>(call: &'a Context<'_>) -> Option<Blob<'a>> {
    Blob::parse(call.get_raw(0).as_blob().ok()?).ok()
}
