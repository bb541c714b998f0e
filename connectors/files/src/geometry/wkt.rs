//! Well-known text, with curves, Z and M, and PostGIS's `SRID=...;` prefix.

use datumsync_connector::wkb::GeometryType::{self, *};
use datumsync_connector::wkb::{Malformed, Shape};
use datumsync_connector::{Column, ColumnType, Value};

use super::{
    CORRUPT, MAX_NESTING, Shapes, TOO_DEEP, Tokens, WkbReader, coded_crs, dimensions, push_empty_point, push_head,
    push_list, push_ordinate,
};
use crate::Rows;

const NOT_WKT: Malformed = "it is not valid WKT";

/// How a column's WKT is spelled.
#[derive(Clone, Copy, Debug)]
pub struct WktStyle {
    pub srid: Option<i32>,
    space_after_type: bool,
    space_after_comma: bool,
}

impl WktStyle {
    /// As the source spelled it, if that was WKT too.
    pub fn of(column: &Column) -> WktStyle {
        let pattern = column.declared.as_deref().filter(|declared| declared.contains("WKT")).unwrap_or("WKT (,)");
        let crs = if let ColumnType::Geometry(geometry) = &column.kind { geometry.crs.as_ref() } else { None };
        let code = crs.and_then(|crs| crs.authority.as_ref()).filter(|(authority, _)| authority == "EPSG");
        WktStyle {
            srid: code.map(|(_, code)| *code).filter(|_| pattern.starts_with("SRID")),
            space_after_type: pattern.contains(" ("),
            space_after_comma: pattern.contains(", "),
        }
    }
}

/// Learns a WKT column's definition from its cells, and then reads them.
#[derive(Clone, Debug, Default)]
pub struct WktSurvey {
    shapes: Shapes,
    /// Of the first geometry: its SRID, and whether a space follows its type.
    first: Option<(Option<i32>, bool)>,
    space_after_comma: Option<bool>,
}

impl WktSurvey {
    pub fn add(&mut self, text: &str) {
        let Some(shape) = wkt_shape(text) else { return };
        self.shapes.add(shape);
        self.first.get_or_insert_with(|| (split_srid(text).0, text.contains(" (") || !text.contains('(')));
        self.space_after_comma = self.space_after_comma.or_else(|| text.contains(',').then(|| text.contains(", ")));
    }

    pub fn column(&self, name: &str) -> Column {
        let (srid, is_spaced) = self.first.unwrap_or((None, true));
        let space = |wanted| if wanted { " " } else { "" };
        let prefix = if srid.is_some() { "SRID;" } else { "" };
        let declared = format!("{prefix}WKT{}(,{})", space(is_spaced), space(self.space_after_comma == Some(true)));
        let crs = srid.filter(|&srid| srid > 0).map(|srid| coded_crs("EPSG", srid));
        Column { declared: Some(declared), ..Column::new(name, ColumnType::Geometry(self.shapes.column(crs))) }
    }

    /// Pushes a cell as a geometry: NULL if it is blank, and a fault if it is not WKT. `wkb` is for reuse.
    pub fn push(&self, rows: &mut Rows, column: usize, name: &str, text: &str, wkb: &mut Vec<u8>) {
        if !rows.wants(column) || text.trim().is_empty() {
            return rows.push(column, Value::Null);
        }
        wkb.clear();
        let is_foreign = split_srid(text).0.is_some_and(|srid| self.first.is_some_and(|first| first.0 != Some(srid)));
        match if is_foreign { Err("its SRID is not that of the first row") } else { read_wkt(text, wkb) } {
            Ok(()) => rows.push(column, Value::Blob(wkb)),
            Err(reason) => {
                rows.fault(format!("column {name:?}: {reason}"));
                rows.push(column, Value::Null);
            }
        }
    }
}

fn split_srid(text: &str) -> (Option<i32>, &str) {
    let split = || {
        let (prefix, rest) = text.trim_ascii_start().split_at_checked(5)?;
        let (code, rest) = prefix.eq_ignore_ascii_case("SRID=").then(|| rest.split_once(';'))??;
        Some((Some(code.parse().ok()?), rest))
    };
    split().unwrap_or((None, text))
}

/// The shape of a text that starts like WKT.
pub fn wkt_shape(text: &str) -> Option<Shape> {
    let mut tokens = Tokens(split_srid(text).1);
    let shape = read_type(&mut tokens, None)?;
    let starts_well = |mut rest: Tokens| {
        let first = rest.take(|byte| matches!(byte, b'(' | b' '));
        let is_number = |text: &str| text.parse::<f64>().is_ok();
        let has_member = read_type(&mut { rest }, None).is_some() || { rest }.word().eq_ignore_ascii_case("EMPTY");
        first.starts_with('(') && (has_member || (is_number(rest.number()) && is_number(rest.number())))
    };
    (tokens.0.trim().eq_ignore_ascii_case("EMPTY") || starts_well(tokens)).then_some(shape)
}

/// Without a Z or an M after the type, the dimensions are the parent's, or those of the first point.
fn read_type(tokens: &mut Tokens, parent: Option<Shape>) -> Option<Shape> {
    let word = tokens.word();
    let split = |length: usize| {
        let (name, suffix) = word.split_at_checked(word.len().checked_sub(length)?)?;
        let is_concrete = |found: &GeometryType| !matches!(found, Geometry | Curve | Surface);
        Some((GeometryType::from_name(name).filter(is_concrete)?, suffix))
    };
    let (geometry_type, mut suffix) = (0..3).find_map(split)?;
    if suffix.is_empty() && (1..=2).contains(&{ *tokens }.word().len()) {
        suffix = tokens.word();
    }
    let (has_z, has_m) = match suffix.as_bytes() {
        [b'Z' | b'z'] => (true, false),
        [b'M' | b'm'] => (false, true),
        [b'Z' | b'z', b'M' | b'm'] => (true, true),
        [] => parent.map_or_else(|| guess_dimensions(tokens.0), |parent| (parent.has_z, parent.has_m)),
        _ => return None,
    };
    Some(Shape { geometry_type, has_z, has_m })
}

fn guess_dimensions(text: &str) -> (bool, bool) {
    let start = text.bytes().position(|byte| byte.is_ascii_digit()).unwrap_or(text.len());
    let mut tokens = Tokens(&text[start..]);
    let count = (0..4).take_while(|_| !tokens.number().is_empty()).count();
    (count > 2, count > 3)
}

/// The type of the members that are written without theirs.
fn plain_member(parent: GeometryType) -> Option<GeometryType> {
    match parent {
        MultiPoint => Some(Point),
        MultiLineString | CompoundCurve | CurvePolygon | MultiCurve => Some(LineString),
        MultiPolygon | MultiSurface | PolyhedralSurface => Some(Polygon),
        Tin => Some(Triangle),
        _ => None,
    }
}

/// Appends a geometry as ISO well-known binary.
pub fn read_wkt(text: &str, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let mut tokens = Tokens(split_srid(text).1);
    let shape = read_type(&mut tokens, None).ok_or(NOT_WKT)?;
    read_body(&mut tokens, shape, out, 0)?;
    if tokens.0.trim().is_empty() { Ok(()) } else { Err(NOT_WKT) }
}

fn eats_empty(tokens: &mut Tokens) -> bool {
    let mut ahead = *tokens;
    ahead.word().eq_ignore_ascii_case("EMPTY").then(|| *tokens = ahead).is_some()
}

fn read_list(
    tokens: &mut Tokens,
    out: &mut Vec<u8>,
    mut item: impl FnMut(&mut Tokens, &mut Vec<u8>) -> Result<(), Malformed>,
) -> Result<(), Malformed> {
    if !tokens.eat('(') {
        return eats_empty(tokens).then(|| out.extend_from_slice(&[0; 4])).ok_or(NOT_WKT);
    }
    push_list(out, |out| item(tokens, out).map(|()| tokens.eat(',')))?;
    tokens.eat(')').then_some(()).ok_or(NOT_WKT)
}

fn read_body(tokens: &mut Tokens, shape: Shape, out: &mut Vec<u8>, depth: usize) -> Result<(), Malformed> {
    let point = |tokens: &mut Tokens, out: &mut Vec<u8>| {
        for _ in 0..dimensions(shape) {
            out.extend_from_slice(&tokens.number().parse::<f64>().map_err(|_| NOT_WKT)?.to_le_bytes());
        }
        Ok(())
    };
    push_head(out, shape);
    match shape.geometry_type {
        Point if eats_empty(tokens) => push_empty_point(out, shape),
        Point => {
            // Those of a MULTIPOINT may go without brackets.
            let has_brackets = tokens.eat('(');
            point(tokens, out)?;
            if if has_brackets { !tokens.eat(')') } else { depth == 0 } {
                return Err(NOT_WKT);
            }
        }
        LineString | CircularString => read_list(tokens, out, point)?,
        Polygon | Triangle => read_list(tokens, out, |tokens, out| read_list(tokens, out, point))?,
        _ if depth == MAX_NESTING => return Err(TOO_DEEP),
        parent => read_list(tokens, out, |tokens, out| {
            let mut ahead = *tokens;
            let member = match read_type(&mut ahead, Some(shape)) {
                Some(member) => {
                    *tokens = ahead;
                    member
                }
                None => Shape { geometry_type: plain_member(parent).ok_or(NOT_WKT)?, ..shape },
            };
            read_body(tokens, member, out, depth + 1)
        })?,
    }
    Ok(())
}

pub fn write_wkt(wkb: &[u8], style: WktStyle, out: &mut Vec<u8>) -> Result<(), Malformed> {
    if let Some(srid) = style.srid {
        out.extend_from_slice(format!("SRID={srid};").as_bytes());
    }
    WktWriter { wkb: WkbReader::new(wkb), style, out }.geometry(None, 0)
}

struct WktWriter<'a> {
    wkb: WkbReader<'a>,
    style: WktStyle,
    out: &'a mut Vec<u8>,
}

impl WktWriter<'_> {
    fn geometry(&mut self, plain: Option<Shape>, depth: usize) -> Result<(), Malformed> {
        let shape = self.wkb.head(depth)?;
        if plain != Some(shape) {
            self.out.extend_from_slice(shape.geometry_type.name().as_bytes());
            let suffix = ["", " Z", " M", " ZM"][usize::from(shape.has_z) + 2 * usize::from(shape.has_m)];
            self.out.extend_from_slice(suffix.as_bytes());
            if self.style.space_after_type || !suffix.is_empty() {
                self.out.push(b' ');
            }
        }
        match shape.geometry_type {
            Point if self.wkb.skips_empty_point(shape)? => self.list(0, |_| Ok(())),
            Point => self.list(1, |this| this.point(shape)),
            LineString | CircularString => self.counted(|this| this.point(shape)),
            Polygon | Triangle => self.counted(|this| this.counted(|this| this.point(shape))),
            Geometry | Curve | Surface => Err(CORRUPT),
            parent => {
                let plain = plain_member(parent).map(|geometry_type| Shape { geometry_type, ..shape });
                self.counted(|this| this.geometry(plain, depth + 1))
            }
        }
    }

    #[inline]
    fn point(&mut self, shape: Shape) -> Result<(), Malformed> {
        for index in 0..dimensions(shape) {
            if index > 0 {
                self.out.push(b' ');
            }
            push_ordinate(self.out, self.wkb.ordinate()?);
        }
        Ok(())
    }

    fn counted(&mut self, item: impl Fn(&mut Self) -> Result<(), Malformed>) -> Result<(), Malformed> {
        self.wkb.count().and_then(|count| self.list(count, item))
    }

    fn list(&mut self, count: u32, item: impl Fn(&mut Self) -> Result<(), Malformed>) -> Result<(), Malformed> {
        if count == 0 {
            let follows_type = self.out.last().is_some_and(u8::is_ascii_alphabetic);
            self.out.extend_from_slice(if follows_type { b" EMPTY" } else { b"EMPTY" });
            return Ok(());
        }
        for index in 0..count {
            self.out.push(if index == 0 { b'(' } else { b',' });
            if index > 0 && self.style.space_after_comma {
                self.out.push(b' ');
            }
            item(self)?;
        }
        self.out.push(b')');
        Ok(())
    }
}
