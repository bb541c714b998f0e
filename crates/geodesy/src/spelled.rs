//! A horizontal CRS in GDAL's very words, for a reader that stands in for GDAL. A sync compares those from run to run.

use crate::proj::{Class, Object, with_database};

/// PROJ's confidence in an equivalent whose name is the same, and in one whose name is the same but for spelling.
const SAME: i32 = 100;
const EQUIVALENT: i32 = 90;

pub struct Spelled {
    pub name: String,
    pub epsg: Option<i32>,
    pub wkt1: String,
    pub wkt2: String,
}

impl Spelled {
    /// None for a code that is unknown, or that GDAL would replace by its successor.
    pub fn of_code(epsg: i32) -> Option<Spelled> {
        with_database(|database| Spelled::of(&database.create(&format!("EPSG:{epsg}"))?))
    }

    /// From WKT 1. None unless it is plainly one entry of the EPSG register, or plainly none.
    pub fn of_wkt(wkt: &str) -> Option<Spelled> {
        (wkt.starts_with("PROJCS[") || wkt.starts_with("GEOGCS[")).then_some(())?;
        with_database(|database| {
            let crs = database.create(wkt).filter(|crs| crs.id().is_none())?;
            match &crs.identify_in(None)[..] {
                [(entry, SAME)] => Spelled::of(entry).filter(|own| own.epsg.is_some()),
                alike if alike.iter().all(|(_, confidence)| *confidence < EQUIVALENT) => Spelled::of(&crs),
                _ => None,
            }
        })
    }

    fn of(crs: &Object) -> Option<Spelled> {
        (matches!(crs.class(), Class::Geographic | Class::Projected) && !crs.is_deprecated()).then_some(())?;
        let epsg = crs.id().filter(|(authority, _)| authority == "EPSG").and_then(|(_, code)| code.parse().ok());
        Some(Spelled { name: crs.name(), epsg, wkt1: crs.wkt1_with_axes()?, wkt2: crs.wkt2()? })
    }
}
