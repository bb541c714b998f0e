//! What a `srsName` says: a CRS, and which axis comes first.

use std::collections::HashMap;

use datumsync_connector::Crs;

use crate::{Flat, Stop};

/// The directions of the axes, in the authority's order.
pub fn directions(crs: &Crs) -> Vec<&str> {
    let axes = crs.wkt2.iter().flat_map(|wkt| wkt.split("AXIS[").skip(1));
    axes.filter_map(|axis| Some(axis.split('"').nth(2)?.split([',', ']']).nth(1)?.trim())).collect()
}

#[derive(Default)]
pub struct References {
    /// FME means the authority's order by the short form too.
    pub is_from_fme: bool,
    /// GDAL states each geometry's heights on the geometry, and its envelopes have them if any feature does.
    pub is_from_gdal: bool,
    /// By EPSG code, and whether the authority puts north first.
    known: HashMap<i32, (Crs, bool)>,
}

impl References {
    /// The EPSG code, and whether coordinates under this name have north first.
    pub fn resolve(&mut self, name: &str) -> Flat<(i32, bool)> {
        let (start, code) = name.rsplit_once([':', '/', '#']).ok_or(Stop::Beyond)?;
        let is_in_authority_order = match start.trim_end_matches(|own| matches!(own, '0'..='9' | '.' | ':' | '/')) {
            "EPSG" if start == "EPSG" => self.is_from_fme,
            "http://www.opengis.net/gml/srs/epsg.xml" => false,
            "urn:ogc:def:crs:EPSG" | "urn:x-ogc:def:crs:EPSG" => true,
            "http://www.opengis.net/def/crs/EPSG" | "https://www.opengis.net/def/crs/EPSG" => true,
            "urn:ogc:def:crs:OGC" | "http://www.opengis.net/def/crs/OGC" if code == "CRS84" => {
                return self.resolve("http://www.opengis.net/gml/srs/epsg.xml#4326");
            }
            _ => return Err(Stop::Beyond),
        };
        let code = code.parse().map_err(|_| Stop::Beyond)?;
        let is_north_first = match self.known.get(&code) {
            Some(known) => known.1,
            None => self.known.entry(code).or_insert(look_up(code).ok_or(Stop::Beyond)?).1,
        };
        Ok((code, is_north_first && is_in_authority_order))
    }

    pub fn crs(&self, code: i32) -> Option<Crs> {
        self.known.get(&code).map(|known| known.0.clone())
    }
}

/// None unless its axes are east and north alone.
fn look_up(code: i32) -> Option<(Crs, bool)> {
    let found = datumsync_geodesy::Crs::parse(&format!("EPSG:{code}")).ok()?;
    let (name, authority) = (found.name().to_owned(), Some(("EPSG".to_owned(), code)));
    let crs = Crs { name, authority, wkt1: found.wkt1(), wkt2: Some(found.wkt2()), projjson: None };
    let is_north_first = match directions(&crs)[..] {
        ["north", "east"] => true,
        ["east", "north"] => false,
        _ => return None,
    };
    Some((crs, is_north_first))
}
