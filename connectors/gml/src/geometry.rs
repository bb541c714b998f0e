//! A geometry element as a figure, of the plainest type that holds it.

use datumsync_connector::wkb::GeometryType::{self, *};
use datumsync_connector::wkb::Malformed;
use datumsync_files::geometry::{Figure, tuples};
use datumsync_files::xml::Node;

use crate::{Flat, Stop, require};

/// What the elements of one geometry say of all of it.
#[derive(Default)]
pub struct Reading<'a> {
    pub srs_name: Option<&'a str>,
    pub has_z: bool,
    /// The figure is of no use if there is one.
    pub fault: Option<Malformed>,
}

impl<'a> Reading<'a> {
    /// `dimension` is the number of ordinates in a point, unless the element says otherwise.
    pub fn figure(&mut self, node: &'a Node, dimension: usize) -> Flat<Figure> {
        let dimension = self.enter(node, dimension)?;
        let mut members = |names: &[&str]| self.members(node, names, dimension);
        match node.name.as_str() {
            "Point" => self.listed(Point, node, dimension, |count| count == 1),
            "LineString" | "LineStringSegment" | "LinearRing" => self.listed(LineString, node, dimension, |_| true),
            "Arc" | "ArcString" => self.listed(CircularString, node, dimension, |count| count > 1 && count % 2 == 1),
            "Curve" => alone_or(members(&["segments"])?, joined),
            "Ring" => alone_or(members(&["curveMember"])?, joined),
            "CompositeCurve" => joined(members(&["curveMember"])?),
            "Polygon" | "PolygonPatch" => {
                let is_outer = |side: &Node| ["exterior", "outerBoundaryIs"].contains(&side.name.as_str());
                require(node.children.iter().enumerate().all(|(index, side)| is_outer(side) == (index == 0)))?;
                let rings = members(&["exterior", "interior", "outerBoundaryIs", "innerBoundaryIs"])?;
                let mut polygon = collected(rings, &[Polygon, CurvePolygon], is_curve)?;
                if polygon.kind == Polygon {
                    polygon.lists = polygon.parts.drain(..).flat_map(|ring| ring.lists).collect();
                }
                Ok(polygon)
            }
            "Surface" => alone_or(members(&["patches"])?, surfaces),
            "MultiPolygon" | "MultiSurface" | "CompositeSurface" => {
                surfaces(members(&["polygonMember", "surfaceMember", "surfaceMembers"])?)
            }
            "MultiLineString" | "MultiCurve" => {
                let curves = members(&["lineStringMember", "curveMember", "curveMembers"])?;
                collected(curves, &[MultiLineString, MultiCurve], is_curve)
            }
            "MultiPoint" => collected(members(&["pointMember", "pointMembers"])?, &[MultiPoint], |kind| kind == Point),
            "MultiGeometry" => {
                collected(members(&["geometryMember", "geometryMembers"])?, &[GeometryCollection], |_| true)
            }
            _ => Err(Stop::Beyond),
        }
    }

    /// Notes an element's CRS, and returns its dimension.
    fn enter(&mut self, node: &'a Node, dimension: usize) -> Flat<usize> {
        if let Some(name) = node.attribute("srsName") {
            require(*self.srs_name.get_or_insert(name) == name)?;
        }
        match node.attribute("srsDimension").or(node.attribute("dimension")) {
            None => Ok(dimension),
            Some("2") => Ok(2),
            Some("3") => Ok(3),
            Some(_) => Err(Stop::Beyond),
        }
    }

    /// The geometries in its children, which have one of these names. An empty child may be a link.
    fn members(&mut self, node: &'a Node, names: &[&str], dimension: usize) -> Flat<Vec<Figure>> {
        let is_member = |child: &Node| names.contains(&child.name.as_str()) && !child.children.is_empty();
        require(!node.children.is_empty() && node.children.iter().all(is_member))?;
        node.children.iter().flat_map(|child| &child.children).map(|part| self.figure(part, dimension)).collect()
    }

    fn listed(
        &mut self,
        kind: GeometryType,
        node: &'a Node,
        dimension: usize,
        may_count: fn(usize) -> bool,
    ) -> Flat<Figure> {
        let mut points = Vec::new();
        for child in &node.children {
            let dimension = self.enter(child, dimension)?;
            require(child.children.is_empty() || child.name == "coord")?;
            match child.name.as_str() {
                "posList" => self.push_points(&child.text, Some(dimension), &mut points)?,
                "pos" => self.push_points(&child.text, None, &mut points)?,
                "coord" => {
                    let ordinates = ["X", "Y", "Z"].into_iter().map_while(|axis| Some(&*child.child(axis)?.text));
                    self.push_points(&ordinates.collect::<Vec<_>>().join(" "), None, &mut points)?;
                }
                "coordinates" => {
                    let is_usual = |(mark, usual)| child.attribute(mark).is_none_or(|own| own == usual);
                    require([("decimal", "."), ("cs", ","), ("ts", " ")].into_iter().all(is_usual))?;
                    match tuples(&child.text, &mut self.has_z) {
                        Some(list) => points.extend(list),
                        None => self.refuse(&child.text)?,
                    }
                }
                _ => return Err(Stop::Beyond),
            }
        }
        require(!points.is_empty() && may_count(points.len()))?;
        Ok(Figure { kind, lists: vec![points], parts: Vec::new() })
    }

    /// Without a `dimension`, the text is one point.
    fn push_points(&mut self, text: &str, dimension: Option<usize>, points: &mut Vec<[f64; 3]>) -> Flat<()> {
        let dimension = dimension.unwrap_or_else(|| text.split_ascii_whitespace().count());
        require(matches!(dimension, 2 | 3))?;
        self.has_z |= dimension == 3;
        let (mut rest, mut point, mut axis) = (text.as_bytes().trim_ascii(), [0.0; 3], 0);
        points.reserve(rest.len() / 20);
        while !rest.is_empty() {
            let is_whole = |&(ordinate, length): &(f64, usize)| {
                ordinate.is_finite() && rest.get(length).is_none_or(u8::is_ascii_whitespace)
            };
            let Some((ordinate, length)) = fast_float2::parse_partial(rest).ok().filter(is_whole) else {
                return self.refuse(text);
            };
            (point[axis], axis, rest) = (ordinate, axis + 1, rest[length..].trim_ascii_start());
            if axis == dimension {
                points.push(point);
                axis = 0;
            }
        }
        self.fault =
            self.fault.or((axis > 0).then_some("its last point lacks a coordinate, or its srsDimension is wrong"));
        Ok(())
    }

    /// Numbers that are only parted in some other way are no fault.
    fn refuse(&mut self, text: &str) -> Flat<()> {
        require(text.split([',', ' ', '\t', '\n']).any(|word| !word.is_empty() && word.parse::<f64>().is_err()))?;
        self.fault = Some("one of its coordinates is not a number");
        Ok(())
    }
}

fn is_curve(kind: GeometryType) -> bool {
    matches!(kind, LineString | CircularString | CompoundCurve)
}

fn alone_or(mut parts: Vec<Figure>, combine: fn(Vec<Figure>) -> Flat<Figure>) -> Flat<Figure> {
    if parts.len() == 1 { Ok(parts.remove(0)) } else { combine(parts) }
}

/// `kinds` are the collection's type if it has no arcs, and then its type if it has.
fn collected(parts: Vec<Figure>, kinds: &[GeometryType], is_part: fn(GeometryType) -> bool) -> Flat<Figure> {
    require(parts.iter().all(|part| is_part(part.kind)))?;
    let is_straight = parts.iter().all(|part| matches!(part.kind, LineString | Polygon));
    Ok(Figure { kind: kinds[if is_straight { 0 } else { kinds.len() - 1 }], lists: Vec::new(), parts })
}

fn flattened(parts: Vec<Figure>, wrappers: &[GeometryType]) -> Vec<Figure> {
    parts.into_iter().flat_map(|part| if wrappers.contains(&part.kind) { part.parts } else { vec![part] }).collect()
}

fn surfaces(parts: Vec<Figure>) -> Flat<Figure> {
    let kinds = &[MultiPolygon, MultiSurface];
    collected(flattened(parts, kinds), kinds, |kind| matches!(kind, Polygon | CurvePolygon))
}

/// Curves that each start where the last one ends.
fn joined(parts: Vec<Figure>) -> Flat<Figure> {
    let mut curve = collected(flattened(parts, &[CompoundCurve]), &[LineString, CompoundCurve], is_curve)?;
    let lists = || curve.parts.iter().flat_map(|part| &part.lists);
    require(lists().zip(lists().skip(1)).all(|(earlier, later)| earlier.last() == later.first()))?;
    if curve.kind == LineString {
        let points = lists().enumerate().flat_map(|(index, list)| list.iter().skip(index.min(1)));
        (curve.lists, curve.parts) = (vec![points.copied().collect()], Vec::new());
    }
    Ok(curve)
}
