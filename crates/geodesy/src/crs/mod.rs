//! Coordinate reference systems.

mod city_grid;
mod datum_names;
mod frame;

use std::fmt;
use std::sync::{Arc, OnceLock};

use datumsync_error::{Error, Result};
use zeroize::Zeroizing;

pub(crate) use frame::{Frame, Surface, wrapped};

use crate::area::Area;
use crate::proj::{Class, Object, with_database};

/// A coordinate reference system. Its coordinates are east, north, whatever axis order its definition has.
#[derive(Clone)]
pub struct Crs(Arc<Facts>);

struct Facts {
    /// What PROJ was given.
    definition: Zeroizing<String>,
    name: String,
    wkt2: Zeroizing<String>,
    /// In metres, or in radians for a geographic CRS.
    unit: f64,
    /// `None` for a local grid that has no known place on Earth.
    frame: Option<Frame>,
    datum: String,
    vertical: Option<Vertical>,
    /// In degrees. East exceeds 180 where the area crosses the antimeridian.
    area_of_use: Option<Area>,
    authority: OnceLock<Option<(String, i32)>>,
}

/// What a CRS says its heights are measured from.
#[derive(Clone, PartialEq)]
pub(crate) enum Vertical {
    Ellipsoidal { datum: String },
    Levelled { datum: String, unit: f64 },
}

const FORMS: &str =
    "give an EPSG code such as EPSG:4547, a PROJ string, WKT, a .prj file, or `gauss-kruger` and its terms";

impl Crs {
    /// Reads an EPSG code, a PROJ string, WKT (the text of an ESRI `.prj` file too) or a `gauss-kruger` city grid.
    /// An error quotes the text only if it is a code, since a definition may be secret.
    pub fn parse(text: &str) -> Result<Crs> {
        let definition = Zeroizing::new(definition_of(text.trim_start_matches('\u{feff}').trim())?);
        with_database(|database| {
            let crs = database.create(&definition).filter(Object::is_crs).ok_or_else(|| {
                if database.data_folder().is_none() {
                    Error::system("PROJ cannot find its database, proj.db")
                        .with_cure("install the package proj-data, or set PROJ_DATA to the folder that holds it")
                } else if is_code(&definition) {
                    Error::usage(format!("{} is not a CRS that PROJ knows", *definition)).with_cure("check the code")
                } else {
                    Error::usage("PROJ cannot read the definition of the CRS").with_cure(FORMS)
                }
            })?;
            let facts = Facts::of(&crs, &definition).ok_or_else(|| {
                Error::usage(format!("the CRS \"{}\" does not give positions that PROJ can compute with", crs.name()))
                    .with_cure(
                        "name a horizontal or geocentric CRS; if it is one, a newer PROJ may have its projection",
                    )
            })?;
            Ok(Crs(Arc::new(facts)))
        })
    }

    /// "unknown" for a PROJ string.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The authority and code of this CRS, or of the EPSG entry that is its exact equivalent.
    pub fn authority(&self) -> Option<(String, i32)> {
        self.0.authority.get_or_init(|| self.identify()).clone()
    }

    /// WKT 1 as GDAL writes it. Some CRSs, such as geographic 3D ones, have none.
    pub fn wkt1(&self) -> Option<String> {
        with_database(|database| database.create(&self.0.definition)?.wkt1())
    }

    /// WKT 1 as a `.prj` file holds it.
    pub fn wkt_esri(&self) -> Option<String> {
        with_database(|database| database.create(&self.0.definition)?.wkt_esri())
    }

    pub fn projjson(&self) -> Option<String> {
        with_database(|database| database.create(&self.0.definition)?.projjson())
    }

    pub fn wkt2(&self) -> String {
        self.0.wkt2.to_string()
    }

    pub fn is_geographic(&self) -> bool {
        matches!(self.surface(), Some(Surface::Geographic))
    }

    /// Whether the coordinates are X, Y, Z from the centre of the Earth, given as east, north and height.
    pub fn is_geocentric(&self) -> bool {
        matches!(self.surface(), Some(Surface::Geocentric))
    }

    /// Whether both have the same projection, ellipsoid and unit. Names and axis order do not count.
    pub fn same_grid(&self, other: &Crs) -> bool {
        let same_frame = match (self.frame(), other.frame()) {
            (Some(ours), Some(theirs)) => ours.matches(theirs),
            (ours, theirs) => ours.is_none() && theirs.is_none(),
        };
        same_frame && (self.0.unit / other.0.unit - 1.0).abs() < 1e-10
    }

    /// The length of one unit in metres; for an angle, along the equator.
    pub fn metres_per_unit(&self) -> f64 {
        match self.frame() {
            Some(frame) if self.is_geographic() => self.0.unit * frame.ellipsoid.a,
            _ => self.0.unit,
        }
    }

    pub(crate) fn definition(&self) -> &str {
        &self.0.definition
    }

    pub(crate) fn frame(&self) -> Option<&Frame> {
        self.0.frame.as_ref()
    }

    fn surface(&self) -> Option<&Surface> {
        self.frame().map(|frame| &frame.surface)
    }

    /// The datum's name in a form that does not depend on the dialect of WKT, or `None` if it has no real name.
    pub(crate) fn datum(&self) -> Option<&str> {
        let datum = self.0.datum.trim_end_matches(city_grid::RAISED);
        let unnamed = ["unknown", "notspecified", "unnamed", "userdefined"].iter().any(|word| datum.starts_with(word));
        (!unnamed && !datum.is_empty()).then_some(datum)
    }

    /// Whether the ellipsoid is an enlarged one about the centre of the datum's own, with latitudes recomputed on it.
    pub(crate) fn is_raised(&self) -> bool {
        self.0.datum.ends_with(city_grid::RAISED)
    }

    pub(crate) fn vertical(&self) -> Option<&Vertical> {
        self.0.vertical.as_ref()
    }

    pub(crate) fn area_of_use(&self) -> Option<Area> {
        self.0.area_of_use
    }

    /// What decides the meaning of a coordinate, for a fingerprint.
    pub(crate) fn canonical(&self) -> Zeroizing<String> {
        let frame = self.frame().map(Frame::canonical).unwrap_or_default();
        Zeroizing::new(format!("{} {:.12e} {}", self.datum().unwrap_or_default(), self.0.unit, *frame))
    }

    fn identify(&self) -> Option<(String, i32)> {
        let (claimed, alike) = with_database(|database| {
            let crs = database.create(&self.0.definition)?;
            if is_code(&self.0.definition) {
                return Some((crs.id(), Vec::new()));
            }
            let crs = unbound(crs)?;
            // 70 % is PROJ's mark for an equivalent CRS under another name.
            let alike = crs.identify().into_iter().filter(|(_, confidence)| *confidence >= 70);
            Some((None, crs.id().into_iter().chain(alike.filter_map(|(entry, _)| entry.id())).collect()))
        })?;
        // PROJ is lax about unnamed datums, and an edited text may still carry its old code.
        let is_equivalent = |(authority, code): &(String, String)| {
            Crs::parse(&format!("{authority}:{code}")).is_ok_and(|entry| {
                entry.same_grid(self) && entry.datum() == self.datum() && entry.vertical() == self.vertical()
            })
        };
        let (authority, code) = claimed.or_else(|| alike.into_iter().find(is_equivalent))?;
        Some((authority, code.parse().ok()?))
    }
}

/// Shows the name only, since a definition may be secret.
impl fmt::Debug for Crs {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_tuple("Crs").field(&self.name()).finish()
    }
}

impl Facts {
    fn of(whole: &Object, definition: &str) -> Option<Facts> {
        let crs = unbound(whole.duplicate()?)?;
        let area_of_use = crs.area_of_use().map(|[west, south, east, north]| {
            Area::from([west, south, if east < west { east + 360.0 } else { east }, north])
        });
        let (horizontal, levelled) = match crs.class() {
            Class::Compound => (unbound(crs.component(0)?)?, crs.component(1).and_then(unbound)),
            _ => (crs, None),
        };
        let (axes, unit) = horizontal.axes()?;
        let frame = if horizontal.class() == Class::Engineering { None } else { Some(Frame::of(&horizontal)?) };
        let datum = datum_of(&horizontal);
        let vertical = match levelled {
            Some(crs) => Some(Vertical::Levelled { datum: datum_of(&crs), unit: (crs.axes()?.1 * 1e9).round() / 1e9 }),
            None => (axes == 3 && frame.is_some()).then(|| Vertical::Ellipsoidal { datum: datum.clone() }),
        };
        Some(Facts {
            definition: Zeroizing::new(definition.to_owned()),
            name: whole.name(),
            wkt2: Zeroizing::new(whole.wkt2()?),
            unit,
            frame,
            datum,
            vertical,
            area_of_use,
            authority: OnceLock::new(),
        })
    }
}

/// Sheds the shift to WGS 84 that older definitions carry.
fn unbound(crs: Object) -> Option<Object> {
    if crs.class() == Class::Bound { crs.base() } else { Some(crs) }
}

fn datum_of(crs: &Object) -> String {
    let name = crs.datum().map(|datum| datum.name().to_lowercase()).unwrap_or_default();
    let name = name.trim_start_matches("d_").trim_end_matches("ensemble");
    let name: String = name.chars().filter(|letter| letter.is_alphanumeric()).collect();
    // Spellings from survey software that PROJ's own list of aliases lacks.
    match name.as_str() {
        "cgcs2000" | "chinageodeticcoordinatesystem2000" | "2000国家大地坐标系" => "china2000".to_owned(),
        "beijing54" | "北京54" => "beijing1954".to_owned(),
        "xian80" | "西安80" => "xian1980".to_owned(),
        _ => name,
    }
}

fn is_code(text: &str) -> bool {
    text.split_once(':').is_some_and(|(authority, code)| {
        authority.bytes().all(|byte| byte.is_ascii_alphabetic() || byte == b'_')
            && code.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+:".contains(&byte))
    })
}

/// What to hand to PROJ. Free text is refused, because PROJ would take the first CRS whose name resembles it.
fn definition_of(text: &str) -> Result<String> {
    if let Some(terms) = text.strip_prefix(city_grid::KEYWORD) {
        city_grid::to_wkt(terms)
    } else if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) {
        // Whoever types 2000 does not mean EPSG:2000, a grid of Anguilla.
        datum_in_place_of_crs(text).map_or_else(|| Ok(format!("EPSG:{text}")), Err)
    } else if is_code(text) {
        let (authority, code) = text.split_at(text.find(':').unwrap_or_default());
        Ok(if authority == "urn" { text.to_owned() } else { authority.to_uppercase() + code })
    } else if text.contains(['[', '{']) || text.starts_with("urn:") || text.starts_with("http") {
        Ok(text.to_owned())
    } else if text.contains("proj=") || text.contains("init=") {
        Ok(if text.contains("type=crs") { text.to_owned() } else { format!("{text} +type=crs") })
    } else {
        Err(datum_in_place_of_crs(text).unwrap_or_else(|| Error::usage("the CRS is in no known form").with_cure(FORMS)))
    }
}

fn datum_in_place_of_crs(text: &str) -> Option<Error> {
    let (name, cure) = datum_names::advice(text)?;
    Some(Error::usage(format!("{name} has many CRSs, so a code has to say which is meant")).with_cure(cure))
}
