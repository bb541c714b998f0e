//! GeoParquet's `geo` metadata, and the column of bounding boxes that may go with a geometry.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, BinaryArray, Float32Array, StructArray};
use arrow_schema::{DataType, Field, Fields};
use datumsync_connector::wkb::{self, Bounds, GeometryType, Shape};
use datumsync_connector::{Crs, Error, GeometryColumn, Presence, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};

use crate::geometry::{Shapes, coded_crs, geojson_name};

const CORNERS: [&str; 4] = ["xmin", "ymin", "xmax", "ymax"];

/// What a geometry column says of itself, apart from what its coordinates decide.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Traits {
    /// The column of bounding boxes. It is not read, since it would go stale, but written afresh.
    pub covering: Option<String>,
    pub edges: Option<String>,
    pub orientation: Option<String>,
}

/// Reads one entry of the metadata's `columns`.
pub fn read_column(entry: &Json) -> Result<(GeometryColumn, Traits)> {
    let encoding = entry["encoding"].as_str().unwrap_or("WKB");
    if !encoding.eq_ignore_ascii_case("WKB") {
        return Err(Error::data(format!("its geometry is in GeoArrow's {encoding:?} encoding, and only WKB is read"))
            .with_cure("save it with WKB, for instance with `ogr2ogr -lco GEOMETRY_ENCODING=WKB`"));
    }
    let mut shapes = Shapes::default();
    for name in entry["geometry_types"].as_array().into_iter().flatten().filter_map(Json::as_str) {
        let (name, suffix) = name.split_once(' ').unwrap_or((name, ""));
        let geometry_type = GeometryType::from_name(name).unwrap_or(GeometryType::Geometry);
        shapes.add(Shape { geometry_type, has_z: suffix.contains('Z'), has_m: suffix.contains('M') });
    }
    let mut column = shapes.column(entry.get("crs").map_or_else(|| Some(coded_crs("EPSG", 4326)), read_crs));
    if shapes.iter().next().is_none() {
        (column.z, column.m) = (Presence::Sometimes, Presence::Sometimes);
    }
    let text = |value: &Json| value.as_str().map(str::to_owned);
    let covering = text(&entry["covering"]["bbox"]["xmin"][0]);
    Ok((column, Traits { covering, edges: text(&entry["edges"]), orientation: text(&entry["orientation"]) }))
}

/// PROJJSON, or in older files and in Parquet's own geometry type, a code or WKT.
fn read_crs(crs: &Json) -> Option<Crs> {
    let coded = |authority: &str, code: &str| match (authority, code) {
        ("OGC", "CRS84") => Some(coded_crs("EPSG", 4326)),
        _ => Some(coded_crs(if authority == "srid" { "EPSG" } else { authority }, code.parse().ok()?)),
    };
    if let Some(text) = crs.as_str() {
        let defined = || Crs {
            name: text.split('"').nth(1).unwrap_or(text).to_owned(),
            wkt2: Some(text.to_owned()),
            ..Crs::default()
        };
        return text
            .split_once(':')
            .and_then(|(authority, code)| coded(authority, code))
            .or_else(|| Some(defined()))
            .filter(|_| text != "srid:0");
    }
    let (name, id) = (crs["name"].as_str()?.to_owned(), &crs["id"]);
    let code = id["code"].as_str().map_or_else(|| id["code"].to_string(), str::to_owned);
    let known = id["authority"].as_str().and_then(|authority| coded(authority, &code)).unwrap_or_default();
    let projjson = (id["authority"] != "OGC" || known.authority.is_none()).then(|| crs.to_string());
    Some(Crs { name, projjson, ..known })
}

/// Whether a field is a column of bounding boxes, declared or not.
pub fn is_covering(field: &Field) -> bool {
    let has_corners = |fields: &Fields| CORNERS.iter().all(|corner| fields.find(corner).is_some());
    field.name().ends_with("bbox") && matches!(field.data_type(), DataType::Struct(fields) if has_corners(fields))
}

fn corner_fields() -> Fields {
    CORNERS.iter().map(|name| Field::new(*name, DataType::Float32, false)).collect()
}

/// What the rows written to a geometry column add up to.
pub struct Census {
    pub index: usize,
    name: String,
    crs: Option<Crs>,
    traits: Traits,
    shapes: Shapes,
    bounds: Option<Bounds>,
}

impl Census {
    pub fn new(index: usize, name: &str, column: &GeometryColumn, traits: Traits) -> Census {
        Census {
            index,
            name: name.to_owned(),
            crs: column.crs.clone(),
            traits,
            shapes: Shapes::default(),
            bounds: None,
        }
    }

    pub fn covering_field(&self) -> Option<Field> {
        self.traits.covering.as_ref().map(|name| Field::new(name, DataType::Struct(corner_fields()), true))
    }

    /// Returns the column of bounding boxes, if there is one.
    pub fn add(&mut self, geometries: &BinaryArray) -> Result<Option<ArrayRef>> {
        let mut boxes = Vec::with_capacity(geometries.len());
        for geometry in geometries {
            let measured = geometry.map(wkb::measure).transpose().map_err(Error::data)?;
            measured.iter().for_each(|(shape, _)| self.shapes.add(*shape));
            boxes.push(measured.and_then(|(_, bounds)| bounds));
        }
        let union = |a: Bounds, b: Bounds| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])];
        self.bounds = boxes.iter().flatten().copied().chain(self.bounds).reduce(union);
        if self.traits.covering.is_none() {
            return Ok(None);
        }
        let corner = |side: usize| {
            let outward = |exact: f64| match exact as f32 {
                near if side < 2 && f64::from(near) > exact => near.next_down(),
                near if side >= 2 && f64::from(near) < exact => near.next_up(),
                near => near,
            };
            Arc::new(Float32Array::from_iter_values(
                boxes.iter().map(|bounds| bounds.map_or(0.0, |bounds| outward(bounds[side]))),
            )) as _
        };
        let nulls = boxes.iter().map(Option::is_some).collect();
        let covering = StructArray::try_new(corner_fields(), (0..4).map(corner).collect(), Some(nulls));
        Ok(Some(Arc::new(covering.map_err(Error::system)?)))
    }

    fn entry(&self) -> Json {
        // The list is empty, for "unknown", if the specification has no name for one of the types.
        let name = |shape: Shape| {
            let name = geojson_name(shape.geometry_type).filter(|_| !shape.has_m)?;
            Some(format!("{name}{}", if shape.has_z { " Z" } else { "" }))
        };
        let types: Vec<String> = self.shapes.iter().map(name).collect::<Option<_>>().unwrap_or_default();
        let mut entry =
            json!({"encoding": "WKB", "geometry_types": types, "crs": self.crs.as_ref().and_then(projjson)});
        if let Some(bounds) = self.bounds.filter(|bounds| bounds.iter().all(|side| side.is_finite())) {
            entry["bbox"] = json!(bounds);
        }
        if let Some(column) = &self.traits.covering {
            CORNERS.iter().for_each(|corner| entry["covering"]["bbox"][corner] = json!([column, corner]));
        }
        for (name, value) in [("edges", &self.traits.edges), ("orientation", &self.traits.orientation)] {
            value.iter().for_each(|value| entry[name] = json!(value));
        }
        entry
    }
}

pub fn projjson(crs: &Crs) -> Option<Json> {
    serde_json::from_str(crs.projjson.as_ref()?).ok()
}

/// The value of the key `geo`.
pub fn metadata(columns: &[Census]) -> Option<String> {
    let entries: serde_json::Map<_, _> = columns.iter().map(|column| (column.name.clone(), column.entry())).collect();
    Some(json!({"version": "1.1.0", "primary_column": columns.first()?.name, "columns": entries}).to_string())
}
