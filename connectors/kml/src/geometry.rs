//! A placemark's geometry as well-known binary.

use datumsync_connector::wkb::GeometryType::*;
use datumsync_connector::wkb::{Malformed, Shape};
use datumsync_files::geometry::{Figure, MAX_NESTING, TOO_DEEP, tuples};
use datumsync_files::xml::Node;

const BAD_POINTS: Malformed = "its coordinates are not longitude,latitude or longitude,latitude,height";

/// The last four are KML 2.0's.
const ELEMENTS: [&str; 12] = [
    "Point",
    "LineString",
    "LinearRing",
    "Polygon",
    "MultiGeometry",
    "Model",
    "Track",
    "MultiTrack",
    "GeometryCollection",
    "MultiPoint",
    "MultiLineString",
    "MultiPolygon",
];

pub fn is_geometry(node: &Node) -> bool {
    node.name == "coordinates" || (ELEMENTS.contains(&node.name.as_str()) && !node.is_value())
}

/// At any depth, except in data of another vocabulary, whose elements become columns.
pub fn holds_geometry(node: &Node) -> bool {
    let is_data = ["ExtendedData", "Metadata"].contains(&node.name.as_str());
    is_geometry(node) || (!is_data && node.children.iter().any(holds_geometry))
}

/// Appends a placemark's geometry, if it has one. Where some points have heights, the others get 0.
pub fn push(placemark: &Node, wkb: &mut Vec<u8>) -> Result<Option<Shape>, Malformed> {
    let mut has_z = false;
    let mut whole = collect(placemark, &mut has_z, 0)?;
    let figure = if whole.parts.len() > 1 { Some(whole) } else { whole.parts.pop() };
    Ok(figure.map(|figure| figure.push(has_z, false, wkb)))
}

/// The geometries in an element, as the narrowest collection that holds them.
fn collect(node: &Node, has_z: &mut bool, depth: usize) -> Result<Figure, Malformed> {
    if depth == MAX_NESTING {
        return Err(TOO_DEEP);
    }
    let members = node.children.iter().filter(|child| holds_geometry(child));
    let parts = members.map(|member| figure(member, has_z, depth + 1)).collect::<Result<Vec<_>, _>>()?;
    let holders = [(Point, MultiPoint), (LineString, MultiLineString), (Polygon, MultiPolygon)];
    let holder = holders.into_iter().find(|(kind, _)| !parts.is_empty() && parts.iter().all(|part| part.kind == *kind));
    Ok(Figure { kind: holder.map_or(GeometryCollection, |(_, holder)| holder), lists: Vec::new(), parts })
}

fn figure(node: &Node, has_z: &mut bool, depth: usize) -> Result<Figure, Malformed> {
    let mut listed = |node: &Node| points(node.child("coordinates").map_or("", |own| &own.text), has_z);
    let (kind, lists) = match node.name.as_str() {
        "Point" => {
            (Point, vec![Some(listed(node)?).filter(|list| list.len() < 2).ok_or("its point has several places")?])
        }
        "LineString" | "LinearRing" => (LineString, vec![listed(node)?]),
        "Polygon" => {
            let rings = |side| node.all(side).flat_map(|boundary| boundary.all("LinearRing"));
            (Polygon, rings("outerBoundaryIs").chain(rings("innerBoundaryIs")).map(listed).collect::<Result<_, _>>()?)
        }
        "Model" => {
            let ordinate = |name| Some(node.child("Location")?.child(name)?.text.as_str());
            let ordinates: Vec<_> = ["longitude", "latitude", "altitude"].into_iter().map_while(ordinate).collect();
            (Point, vec![points(&ordinates.join(","), has_z)?])
        }
        "Track" => {
            let tuples = node.all("coord").map(|own| own.text.split_ascii_whitespace().collect::<Vec<_>>().join(","));
            (LineString, vec![points(&tuples.collect::<Vec<_>>().join(" "), has_z)?])
        }
        "coordinates" => return Err("its geometry is of a kind that KML does not have"),
        _ => return collect(node, has_z, depth),
    };
    Ok(Figure { kind, lists, parts: Vec::new() })
}

fn points(text: &str, has_z: &mut bool) -> Result<Vec<[f64; 3]>, Malformed> {
    tuples(text, has_z).ok_or(BAD_POINTS)
}
