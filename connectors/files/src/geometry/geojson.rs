//! GeoJSON geometry objects. A position's third number is Z, and a fourth is read as M.

use std::borrow::Cow;

use datumsync_connector::wkb::GeometryType::{self, *};
use datumsync_connector::wkb::{Malformed, Shape};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    MAX_NESTING, TOO_DEEP, Tokens, WkbReader, dimensions, push_empty_point, push_head, push_list, push_ordinate,
};

const NOT_GEOJSON: Malformed = "it is not a valid GeoJSON geometry";

const TYPES: [(GeometryType, &str); 7] = [
    (Point, "Point"),
    (LineString, "LineString"),
    (Polygon, "Polygon"),
    (MultiPoint, "MultiPoint"),
    (MultiLineString, "MultiLineString"),
    (MultiPolygon, "MultiPolygon"),
    (GeometryCollection, "GeometryCollection"),
];

pub fn geojson_name(geometry_type: GeometryType) -> Option<&'static str> {
    TYPES.iter().find(|(own, _)| *own == geometry_type).map(|(_, name)| *name)
}

#[derive(Deserialize)]
struct Object<'a> {
    #[serde(rename = "type", borrow)]
    name: Cow<'a, str>,
    #[serde(borrow, alias = "geometries")]
    coordinates: &'a RawValue,
}

/// The type, and the text from the start of its coordinates or members.
fn split(json: &str) -> Option<(GeometryType, &str)> {
    // Nearly every writer puts the type first, which saves a pass over the coordinates.
    let usual = || {
        let mut tokens = Tokens(json);
        let mut string =
            |before| (tokens.eat(before) && tokens.eat('"')).then(|| tokens.word()).filter(|_| tokens.eat('"'));
        let (key, name, next) = (string('{')?, string(':')?, string(',')?);
        (key == "type" && next == "coordinates" && tokens.eat(':')).then_some((Cow::Borrowed(name), tokens.0))
    };
    let any = || serde_json::from_str::<Object>(json).ok().map(|object| (object.name, object.coordinates.get()));
    let (name, body) = usual().or_else(any)?;
    Some((TYPES.iter().find(|(_, own)| own.eq_ignore_ascii_case(&name))?.0, body))
}

/// A geometry's shape, and its first position if it is not empty.
pub fn geojson_outline(json: &str) -> Option<(Shape, Option<[f64; 2]>)> {
    let (geometry_type, body) = split(json)?;
    let body = if geometry_type == GeometryCollection {
        body.split_once("\"coordinates\"").map_or("", |(_, rest)| rest)
    } else {
        body
    };
    let mut tokens = Tokens(body);
    tokens.take(|byte| matches!(byte, b':' | b'[' | b']' | b',') || byte.is_ascii_whitespace());
    let (mut position, mut count) = ([0.0; 4], 0);
    while count < 4 && (count == 0 || tokens.eat(',')) {
        let Ok(ordinate) = tokens.number().parse() else { break };
        position[count] = ordinate;
        count += 1;
    }
    Some((
        Shape { geometry_type, has_z: count > 2, has_m: count > 3 },
        (count > 1).then_some([position[0], position[1]]),
    ))
}

/// Appends a geometry, given as valid JSON, as ISO well-known binary.
pub fn read_geojson(json: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
    read_object(json, out, 0)
}

fn read_object(json: &str, out: &mut Vec<u8>, depth: usize) -> Result<(), Malformed> {
    let ((shape, _), (_, body)) = geojson_outline(json).zip(split(json)).ok_or(NOT_GEOJSON)?;
    if shape.geometry_type != GeometryCollection {
        return read_coordinates(&mut Tokens(body), shape, out);
    }
    if depth == MAX_NESTING {
        return Err(TOO_DEEP);
    }
    let members: Vec<&RawValue> = serde_json::from_str(body).map_err(|_| NOT_GEOJSON)?;
    push_head(out, shape);
    out.extend_from_slice(&(members.len() as u32).to_le_bytes());
    members.iter().try_for_each(|member| read_object(member.get(), out, depth + 1))
}

fn read_array(
    tokens: &mut Tokens,
    out: &mut Vec<u8>,
    mut item: impl FnMut(&mut Tokens, &mut Vec<u8>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    tokens.eat('[').then_some(()).ok_or(NOT_GEOJSON)?;
    if tokens.eat(']') {
        out.extend_from_slice(&[0; 4]);
        return Ok(());
    }
    push_list(out, |out| item(tokens, out).map(|()| tokens.eat(',')))?;
    tokens.eat(']').then_some(()).ok_or(NOT_GEOJSON)
}

fn read_coordinates(tokens: &mut Tokens, shape: Shape, out: &mut Vec<u8>) -> Result<(), Malformed> {
    const UNEVEN: Malformed = "its positions do not all have the same two to four numbers";
    let position = |tokens: &mut Tokens, out: &mut Vec<u8>| {
        for index in 0..dimensions(shape) {
            tokens.eat(if index == 0 { '[' } else { ',' }).then_some(()).ok_or(if index < 2 {
                NOT_GEOJSON
            } else {
                UNEVEN
            })?;
            out.extend_from_slice(&tokens.number().parse::<f64>().map_err(|_| NOT_GEOJSON)?.to_le_bytes());
        }
        tokens.eat(']').then_some(()).ok_or(UNEVEN)
    };
    push_head(out, shape);
    let geometry_type = match shape.geometry_type {
        Point => {
            let mut ahead = *tokens;
            if !(ahead.eat('[') && ahead.eat(']')) {
                return position(tokens, out);
            }
            *tokens = ahead;
            push_empty_point(out, shape);
            return Ok(());
        }
        LineString => return read_array(tokens, out, position),
        Polygon => return read_array(tokens, out, |tokens, out| read_array(tokens, out, position)),
        MultiPoint => Point,
        MultiLineString => LineString,
        _ => Polygon,
    };
    read_array(tokens, out, |tokens, out| read_coordinates(tokens, Shape { geometry_type, ..shape }, out))
}

pub fn write_geojson(wkb: &[u8], out: &mut Vec<u8>) -> Result<(), Malformed> {
    GeoJsonWriter { wkb: WkbReader::new(wkb), out }.object(0)
}

struct GeoJsonWriter<'a> {
    wkb: WkbReader<'a>,
    out: &'a mut Vec<u8>,
}

impl GeoJsonWriter<'_> {
    fn object(&mut self, depth: usize) -> Result<(), Malformed> {
        let shape = self.wkb.head(depth)?;
        let name = geojson_name(shape.geometry_type).ok_or("GeoJSON cannot hold curves or surfaces")?;
        self.out.extend_from_slice(b"{\"type\":\"");
        self.out.extend_from_slice(name.as_bytes());
        if shape.geometry_type == GeometryCollection {
            self.out.extend_from_slice(b"\",\"geometries\":");
            self.array(|this| this.object(depth + 1))?;
        } else {
            self.out.extend_from_slice(b"\",\"coordinates\":");
            self.coordinates(shape)?;
        }
        self.out.push(b'}');
        Ok(())
    }

    fn coordinates(&mut self, shape: Shape) -> Result<(), Malformed> {
        if shape.has_m && !shape.has_z {
            return Err("GeoJSON cannot hold an M without a Z");
        }
        let member = match shape.geometry_type {
            Point if self.wkb.skips_empty_point(shape)? => {
                self.out.extend_from_slice(b"[]");
                return Ok(());
            }
            Point => return self.position(shape),
            LineString => return self.array(|this| this.position(shape)),
            Polygon => return self.array(|this| this.array(|this| this.position(shape))),
            MultiPoint => Point,
            MultiLineString => LineString,
            _ => Polygon,
        };
        self.array(|this| match this.wkb.head(0)? {
            shape if shape.geometry_type == member => this.coordinates(shape),
            _ => Err("GeoJSON cannot hold a multi-geometry with members of another type"),
        })
    }

    #[inline]
    fn position(&mut self, shape: Shape) -> Result<(), Malformed> {
        for index in 0..dimensions(shape) {
            self.out.push(if index == 0 { b'[' } else { b',' });
            let ordinate = Some(self.wkb.ordinate()?).filter(|ordinate| ordinate.is_finite());
            push_ordinate(self.out, ordinate.ok_or("GeoJSON cannot hold a coordinate that is not a finite number")?);
        }
        self.out.push(b']');
        Ok(())
    }

    fn array(&mut self, item: impl Fn(&mut Self) -> Result<(), Malformed>) -> Result<(), Malformed> {
        self.out.push(b'[');
        for index in 0..self.wkb.count()? {
            if index > 0 {
                self.out.push(b',');
            }
            item(self)?;
        }
        self.out.push(b']');
        Ok(())
    }
}
