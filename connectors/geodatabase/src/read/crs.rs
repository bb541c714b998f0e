//! The CRS in an item's definition.

use std::collections::HashMap;

use datumsync_connector::Crs;
use datumsync_geodesy::Spelled;

use super::bytes::{Parsed, Trouble, usual};
use crate::xml::{each_element, element};

/// Codes from here on are Esri's own.
const FIRST_ESRI_CODE: i32 = 32_768;

/// An unknown CRS has a class id in braces.
pub fn is_definition(wkt: &str) -> bool {
    !wkt.is_empty() && !wkt.starts_with('{')
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Stated {
    Code(i32),
    Text(String),
}

impl Stated {
    /// Releases of GDAL differ over vertical CRSs and Esri's codes, so those are unusual.
    pub fn of(definition: &str) -> Parsed<Option<Stated>> {
        // The extent has a CRS too.
        let rest = definition.rsplit_once("</Extent>").map_or(definition, |(_, rest)| rest);
        let Some(xml) = each_element(rest, "SpatialReference").next() else { return Ok(None) };
        usual(!["VCSWKID", "VERTCS", "&#"].iter().any(|word| xml.contains(word)))?;
        let code = |name| element(xml, name)?.trim().parse().ok().filter(|&code| code > 0);
        match code("LatestWKID").or_else(|| code("WKID")) {
            Some(code) => usual(code < FIRST_ESRI_CODE).map(|()| Some(Stated::Code(code))),
            None => Ok(element(xml, "WKT").filter(|wkt| is_definition(wkt)).map(Stated::Text)),
        }
    }
}

/// PROJ takes milliseconds to answer, and many layers share one CRS.
#[derive(Default)]
pub struct Known(HashMap<Stated, Option<Crs>>);

impl Known {
    pub fn get(&mut self, stated: Stated) -> Parsed<Crs> {
        let ask = |stated: &Stated| {
            let Spelled { name, epsg, wkt1, wkt2 } = match stated {
                Stated::Code(code) => Spelled::of_code(*code),
                Stated::Text(wkt) => Spelled::of_wkt(wkt),
            }?;
            let authority = epsg.map(|code| ("EPSG".to_owned(), code));
            Some(Crs { name, authority, wkt1: Some(wkt1), wkt2: Some(wkt2), projjson: None })
        };
        self.0.entry(stated).or_insert_with_key(ask).clone().ok_or(Trouble::Unusual)
    }
}
