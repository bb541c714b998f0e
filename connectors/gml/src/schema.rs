//! The feature types that an `.xsd` file declares.

use std::path::Path;

use datumsync_connector::wkb::GeometryType::{self, *};
use datumsync_connector::{ColumnType, Result};
use datumsync_files::Options;
use datumsync_files::xml::{self, Node, Parser};

use crate::crs::References;
use crate::layer::{Content, Layer, Spatial, TEXT};
use crate::values::holds;
use crate::{Flat, Stop, require};

/// The name of a geometry property's type, what it holds, and the property of GML's own that holds the same.
const PROPERTY_TYPES: [(&str, GeometryType, &str); 13] = [
    ("GeometryPropertyType", Geometry, ""),
    ("GeometryAssociationType", Geometry, ""),
    ("PointPropertyType", Point, "pointProperty"),
    ("LineStringPropertyType", LineString, "curveProperty"),
    ("CurvePropertyType", CompoundCurve, ""),
    ("PolygonPropertyType", Polygon, "surfaceProperty"),
    ("SurfacePropertyType", CurvePolygon, ""),
    ("MultiPointPropertyType", MultiPoint, "multiPointProperty"),
    ("MultiLineStringPropertyType", MultiLineString, "multiCurveProperty"),
    ("MultiCurvePropertyType", MultiCurve, ""),
    ("MultiPolygonPropertyType", MultiPolygon, "multiSurfaceProperty"),
    ("MultiSurfacePropertyType", MultiSurface, ""),
    ("MultiGeometryPropertyType", GeometryCollection, ""),
];

fn parse(path: &Path) -> Result<Option<Node>> {
    let mut parser = Parser::new(&xml::open(path, &Options::default())?, &[])?;
    parser.next_child()?.map(|root| parser.tree(root)).transpose()
}

/// An attribute that names something, without its prefix.
fn local<'a>(node: &'a Node, attribute: &str) -> &'a str {
    node.attribute(attribute).and_then(|name| name.rsplit(':').next()).unwrap_or_default()
}

fn definition<'a>(schema: &'a Node, kind: &'a str, name: &str) -> Option<&'a Node> {
    schema.all(kind).find(|own| local(own, "name").eq_ignore_ascii_case(name))
}

pub fn layers(path: &Path, references: &mut References) -> Flat<Vec<Layer>> {
    let schema = parse(path).ok().flatten().ok_or(Stop::Beyond)?;
    let is_standard = |own: &str| own.starts_with("http://www.opengis.net/") || own.starts_with("http://www.w3.org/");
    require(schema.all("import").all(|import| import.attribute("namespace").is_some_and(is_standard)))?;
    require(schema.child("include").or(schema.child("redefine")).is_none())?;
    let is_feature = |element: &&Node| {
        ["_Feature", "AbstractFeature"].contains(&local(element, "substitutionGroup"))
            && local(element, "name") != "FeatureCollection"
            // FME's own helpers.
            && !["XyZz", "XyZ1", "XyZ2"].iter().any(|own| local(element, "name").starts_with(own))
    };
    let layers: Vec<Layer> =
        schema.all("element").filter(is_feature).map(|own| layer(&schema, own, references)).collect::<Flat<_>>()?;
    require(!layers.is_empty()).map(|()| layers)
}

fn layer(schema: &Node, element: &Node, references: &mut References) -> Flat<Layer> {
    let (name, type_name) = (local(element, "name"), local(element, "type"));
    // GDAL passes over a type that is not named after its element.
    let stem = type_name.trim_end_matches("Type");
    require(name.ends_with(stem) || [name, &format!("{name}_"), &format!("{name}Feature")].contains(&stem))?;
    let whole = element.child("complexType").or_else(|| definition(schema, "complexType", type_name));
    let sequence = whole.and_then(|whole| whole.child("complexContent")?.child("extension")?.child("sequence"));
    let mut layer = Layer::new(name, true);
    for property in sequence.ok_or(Stop::Beyond)?.children.iter().filter(|own| own.name != "annotation") {
        require(property.name == "element" && property.attribute("maxOccurs").is_none_or(|most| most == "1"))?;
        let find = |attribute, name_of: fn(&(&'static str, GeometryType, &'static str)) -> &'static str| {
            let name = property.attribute(attribute)?.strip_prefix("gml:").filter(|name| !name.is_empty())?;
            PROPERTY_TYPES.iter().find(|own| name_of(own) == name).map(|own| own.1)
        };
        if let Some(kind) = find("ref", |own| own.2) {
            // FME lists GML's own properties, and a feature has any one of them.
            let declared = &mut layer.shared_geometry(local(property, "ref"))?.declared;
            *declared = declared.filter(|&earlier| !holds(kind, earlier)).or(Some(kind));
        } else if let Some(kind) = find("type", |own| own.0) {
            // GDAL writes what a schema cannot say in comments.
            let noted = |start: &str, end: char| property.comments.split_once(start)?.1.split(end).next();
            let narrower =
                noted("restricted to ", ' ').and_then(GeometryType::from_name).filter(|&own| holds(kind, own));
            let code = noted("srsName=\"", '"').map(|name| references.resolve(name)).transpose()?.map(|own| own.0);
            let spatial = Spatial { declared: narrower.or(Some(kind)), declared_code: code, ..Spatial::default() };
            layer.add(local(property, "name"), Content::Geometry(spatial))?;
        } else {
            layer.add(local(property, "name"), Content::Value(value_type(schema, property).ok_or(Stop::Beyond)?))?;
        }
    }
    Ok(layer)
}

fn value_type(schema: &Node, property: &Node) -> Option<ColumnType> {
    match (local(property, "type"), property.child("simpleType")) {
        (_, Some(own)) => Some(restricted(own).unwrap_or(TEXT)),
        ("int", _) => Some(ColumnType::Int32),
        ("hexBinary", _) => Some(TEXT),
        (name, _) => built_in(name).or_else(|| restricted(definition(schema, "simpleType", name)?)),
    }
}

fn restricted(simple_type: &Node) -> Option<ColumnType> {
    let restriction = simple_type.child("restriction")?;
    let width = restriction.child("maxLength").and_then(|own| own.attribute("value")?.parse().ok());
    built_in(local(restriction, "base"))
        .map(|kind| if kind == TEXT { ColumnType::Text { max_chars: width.filter(|&width| width > 0) } } else { kind })
}

fn built_in(name: &str) -> Option<ColumnType> {
    Some(match name.to_ascii_lowercase().as_str() {
        "string" => TEXT,
        "boolean" => ColumnType::Boolean,
        "short" => ColumnType::Int16,
        "integer" => ColumnType::Int32,
        "long" | "unsignedlong" => ColumnType::Int64,
        "float" => ColumnType::Float32,
        "double" | "decimal" => ColumnType::Float64,
        "date" => ColumnType::Date,
        "time" => ColumnType::Time,
        // Each value has its own zone, or none.
        "datetime" => ColumnType::Timestamp { zoned: true },
        _ => return None,
    })
}
