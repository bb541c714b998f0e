//! Writes tables as a drawing in DXF R12, which every CAD program opens.

use std::io::Write;

use datumsync_connector::wkb::{self, GeometryType, Run};
use datumsync_connector::{Batch, Column, ColumnType, Error, Fault, Limitation, Result, Table, Value};
use encoding_rs::Encoding;

use super::{loss, note, unrecorded_crs};
use crate::geometry::push_ordinate;
use crate::text::{Charset, Field, Framing, RowText, TextWriter, push_value};
use crate::{Options, Output, Writer};

/// The owner of the extended data that holds a row's attributes.
pub const APPLICATION: &str = "DATUMSYNC";

const MAX_TEXT_BYTES: usize = 255;

/// AutoCAD's limit on one entity.
const MAX_EXTENDED_BYTES: usize = 16_000;

const CLOSED: u8 = 1;
const SPATIAL: u8 = 8;
const SPATIAL_VERTEX: u8 = 32;

pub fn limitations(table: &Table) -> Vec<Limitation> {
    let mut limitations = unrecorded_crs(table);
    let mut geometries = table.geometry_columns();
    if geometries.next().is_none() {
        return vec![loss("it has no geometry, so a drawing cannot show it".to_owned())];
    }
    let other =
        |(index, _): (usize, _)| loss(format!("a drawing has no place for column {:?}", table.columns[index].name));
    limitations.extend(geometries.map(other));
    limitations.push(note(
        "each point, line and ring becomes an entity, with its row's attributes as extended data".to_owned(),
    ));
    limitations
}

pub fn create(output: &Output, table: &Table, options: &Options) -> Result<Box<dyn Writer>> {
    let charset = Charset::named(options.encoding.as_deref().unwrap_or("GBK"))?;
    let page =
        Encoding::for_label(charset.encoding.as_bytes()).and_then(|own| Some((own, codepage::from_encoding(own)?)));
    let (encoding, page) = page.filter(|(_, page)| matches!(page, 874 | 932..=950 | 1250..=1258)).ok_or_else(|| {
        Error::usage(format!("a drawing cannot be written in {}", charset.encoding))
            .with_cure("name a Windows code page, such as GBK or windows-1252")
    })?;
    let head = format!(
        "0\nSECTION\n2\nHEADER\n9\n$ACADVER\n1\nAC1009\n9\n$DWGCODEPAGE\n3\nANSI_{page}\n0\nENDSEC\n\
         0\nSECTION\n2\nTABLES\n0\nTABLE\n2\nAPPID\n70\n1\n0\nAPPID\n2\n{APPLICATION}\n70\n0\n0\nENDTAB\n0\nENDSEC\n\
         0\nSECTION\n2\nENTITIES\n"
    );
    let framing = Framing { head, tail: "0\nENDSEC\n0\nEOF\n".to_owned(), ..Framing::default() };
    Ok(Box::new(Drawing(TextWriter::create(output, &charset, framing, Entities::new(table, encoding), true)?)))
}

struct Drawing(TextWriter<Entities>);

impl Writer for Drawing {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        self.0.write(batch)
    }

    fn next_table(&mut self, table: &Table) -> Result<()> {
        let entities = self.0.rows();
        *entities = Entities::new(table, entities.encoding);
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        Box::new(self.0).finish()
    }
}

struct Entities {
    encoding: &'static Encoding,
    table: Table,
    geometry: Option<usize>,
    /// The columns in which a drawing that is read as a table has its layers and texts.
    layer: Option<usize>,
    text: Option<usize>,
}

impl Entities {
    fn new(table: &Table, encoding: &'static Encoding) -> Entities {
        let geometry = table.geometry_columns().next().map(|(index, _)| index);
        let (layer, text) = (table.column_index("Layer"), table.column_index("Text"));
        Entities { encoding, table: table.clone(), geometry, layer, text }
    }

    /// A group whose value is text. What the code page lacks, and what would end the line, is escaped.
    fn push_text(&self, code: u16, text: &str, out: &mut Vec<u8>) -> Result<(), &'static str> {
        let mut spelled = String::new();
        for letter in text.chars() {
            match letter {
                '^' => spelled.push_str("^ "),
                ..' ' => spelled.extend(['^', char::from(letter as u8 + b'@')]),
                _ if letter.is_ascii() || !self.encoding.encode(letter.encode_utf8(&mut [0; 4])).2 => {
                    spelled.push(letter)
                }
                _ => spelled.extend(letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\U+{unit:04X}"))),
            }
        }
        if spelled.len() > MAX_TEXT_BYTES && self.encoding.encode(&spelled).0.len() > MAX_TEXT_BYTES {
            return Err("a text in a drawing holds 255 bytes");
        }
        let _ = writeln!(out, "{code}\n{spelled}");
        Ok(())
    }

    /// Each attribute that is not NULL, as `name=value`.
    fn extended_data(&self, fields: &[Field], row: usize) -> Result<Vec<u8>, String> {
        let (mut data, mut pair) = (format!("1001\n{APPLICATION}\n").into_bytes(), Vec::new());
        for (index, (Column { name, kind, .. }, field)) in self.table.columns.iter().zip(fields).enumerate() {
            let value = field.cells.get(row);
            if !value.is_null() && !matches!(kind, ColumnType::Geometry(_)) && Some(index) != self.layer {
                pair.clear();
                pair.extend(name.bytes().chain([b'=']));
                push_value(&mut pair, kind, value);
                let text = str::from_utf8(&pair).map_err(|_| "it is not valid UTF-8");
                text.and_then(|text| self.push_text(1000, text, &mut data))
                    .map_err(|why| format!("column {name:?}: {why}"))?;
            }
        }
        if data.len() > MAX_EXTENDED_BYTES {
            Err("its attributes pass the 16 kB that an entity holds".to_owned())
        } else {
            Ok(data)
        }
    }
}

impl RowText for Entities {
    fn is_plain(&self, _text: &[u8]) -> bool {
        false
    }

    fn push_row(&self, fields: &[Field], row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let cell = |column: Option<usize>| {
            Some(fields[column?].cells.get(row)).filter(|value| !matches!(value, Value::Null | Value::Text([])))
        };
        let (mut runs, geometry) =
            (Vec::new(), if let Some(Value::Blob(bytes)) = cell(self.geometry) { bytes } else { &[] });
        if !geometry.is_empty() {
            wkb::walk(geometry, |run| runs.extend(Some(run).filter(|run| run.points > 0)))?;
        }
        if runs.is_empty() {
            return Err("a drawing cannot hold a row without a geometry".to_owned());
        }
        let name = cell(self.layer).map_or_else(|| self.table.name.clone(), |name| name.to_string());
        let mut layer = Vec::new();
        self.push_text(
            8,
            &name.replace(
                |letter: char| letter.is_ascii() && !letter.is_ascii_alphanumeric() && !"$-".contains(letter),
                "_",
            ),
            &mut layer,
        )?;
        let data = self.extended_data(fields, row)?;
        let start = |entity: &str, out: &mut Vec<u8>| {
            out.extend(b"0\n".iter().chain(entity.as_bytes()).chain(b"\n").chain(&layer))
        };
        for run in runs {
            let mut vertices = vertices(run, geometry)?;
            if run.shape.geometry_type == GeometryType::Point {
                let text = cell(self.text);
                start(if text.is_some() { "TEXT" } else { "POINT" }, out);
                vertices[0].push(out);
                if let Some(text) = text {
                    out.extend_from_slice(b"40\n1\n");
                    self.push_text(1, &text.to_string(), out)?;
                }
                out.extend_from_slice(&data);
                continue;
            }
            let is_closed = vertices.len() > 2 && vertices[0].point == vertices[vertices.len() - 1].point;
            vertices.truncate(vertices.len() - usize::from(is_closed));
            let is_spatial = run.shape.has_z && run.shape.geometry_type != GeometryType::CircularString;
            start("POLYLINE", out);
            Vertex { point: (0.0, 0.0, Some(vertices[0].point.2.filter(|_| !is_spatial).unwrap_or(0.0))), bulge: 0.0 }
                .push(out);
            let _ = write!(out, "66\n1\n70\n{}\n", u8::from(is_closed) * CLOSED + u8::from(is_spatial) * SPATIAL);
            out.extend_from_slice(&data);
            for vertex in vertices {
                start("VERTEX", out);
                vertex.push(out);
                if is_spatial {
                    let _ = writeln!(out, "70\n{SPATIAL_VERTEX}");
                }
            }
            start("SEQEND", out);
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
struct Vertex {
    point: (f64, f64, Option<f64>),
    /// The tangent of a quarter of the arc to the next vertex, which is negative if it turns clockwise.
    bulge: f64,
}

impl Vertex {
    fn push(self, out: &mut Vec<u8>) {
        let ((east, north, height), bulge) = (self.point, Some(self.bulge).filter(|bulge| *bulge != 0.0));
        for (code, number) in [(b"10\n", Some(east)), (b"20\n", Some(north)), (b"30\n", height), (b"42\n", bulge)] {
            if let Some(number) = number {
                out.extend_from_slice(code);
                push_ordinate(out, number);
                out.push(b'\n');
            }
        }
    }
}

fn vertices(run: Run, geometry: &[u8]) -> Result<Vec<Vertex>, &'static str> {
    let read = |bytes: &[u8]| (run.read(bytes, 0), run.read(bytes, 1), run.shape.has_z.then(|| run.read(bytes, 2)));
    let points = geometry[run.range()].chunks_exact(run.stride());
    let mut vertices: Vec<Vertex> = points.map(|bytes| Vertex { point: read(bytes), bulge: 0.0 }).collect();
    if run.shape.has_m {
        return Err("a drawing cannot hold measures");
    }
    if vertices
        .iter()
        .any(|Vertex { point: (east, north, height), .. }| !(east + north + height.unwrap_or(0.0)).is_finite())
    {
        return Err("a drawing cannot hold a coordinate that is not a finite number");
    }
    if run.shape.geometry_type == GeometryType::CircularString {
        if vertices.iter().any(|vertex| vertex.point.2 != vertices[0].point.2) {
            return Err("a drawing cannot hold an arc that rises");
        }
        for first in (0..vertices.len().saturating_sub(2)).step_by(2) {
            let [start, middle, end] =
                [0, 1, 2].map(|step| vertices[first + step].point).map(|(east, north, _)| [east, north]);
            let is_circle = start == end;
            vertices[first].bulge = if is_circle { 1.0 } else { bulge(start, middle, end) };
            vertices[first + 1].bulge = if is_circle { 1.0 } else { bulge(middle, end, start) };
        }
    }
    Ok(vertices)
}

/// Of the arc between two points. Its angle is twice that under which a `third` point of the circle sees it.
fn bulge(from: [f64; 2], to: [f64; 2], third: [f64; 2]) -> f64 {
    let [[a, b], [c, d]] = [from, to].map(|[east, north]| [east - third[0], north - third[1]]);
    ((a * d - b * c).atan2(a * c + b * d) / 2.0).tan()
}
