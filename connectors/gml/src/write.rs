//! Writes GML 3.2 simple features and their schema. GDAL's own writer keeps only 15 digits.

mod geometry;

use std::collections::HashSet;
use std::fmt::Write;
use std::path::PathBuf;

use datumsync_connector::spelling::Moment;
use datumsync_connector::wkb::{self, GeometryType};
use datumsync_connector::{Batch, Column, ColumnType, Crs, Fault, Limitation, Result, Table, Value};
use datumsync_files::text::{Charset, Field, Framing, RowText, TextWriter, push_value};
use datumsync_files::{Output, Writer};
use jiff::fmt::temporal::Pieces;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::crs::directions;
use geometry::write_gml;

const XML: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
const GML: &str = "http://www.opengis.net/gml/3.2";
const OWN: &str = "urn:datumsync:features";
const IN_ADDRESS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

/// The column in which GDAL shows each feature's `gml:id`.
const ID: &str = "gml_id";

/// A name that XML allows, and that no reader takes for one of those `taken`.
fn element_name(wanted: &str, taken: &mut HashSet<String>) -> String {
    let is_allowed = |letter: char| {
        letter.is_ascii_alphanumeric() || "_-.".contains(letter) || (letter >= '\u{c0}' && letter.is_alphabetic())
    };
    let mut name = wanted.replace(|letter| !is_allowed(letter), "_");
    if !name.starts_with(|first: char| first.is_alphabetic() || first == '_') {
        name.insert(0, '_');
    }
    let numbered = (1..).map(|number| format!("{name}_{number}"));
    std::iter::once(name.clone()).chain(numbered).find(|name| taken.insert(name.to_lowercase())).unwrap_or_default()
}

fn element_names(table: &Table) -> Vec<String> {
    // Readers take this element for the feature's envelope.
    let mut taken = HashSet::from(["boundedby".to_owned()]);
    table.columns.iter().map(|column| element_name(&column.name, &mut taken)).collect()
}

/// A CRS's name in GML, and whether that puts north first. The long form means the authority's order of axes, and the
/// short form east first.
fn reference(crs: &Crs) -> Option<(String, bool)> {
    let (_, code) = crs.authority.as_ref().filter(|(authority, _)| authority == "EPSG")?;
    Some(match directions(crs)[..] {
        ["north", "east", ..] => (format!("urn:ogc:def:crs:EPSG::{code}"), true),
        _ => (format!("EPSG:{code}"), false),
    })
}

pub fn limitations(table: &Table) -> Vec<Limitation> {
    let mut notes = Vec::new();
    let layer = element_name(&table.name, &mut HashSet::new());
    notes.extend((layer != table.name).then(|| format!("it is named {layer:?}")));
    for (Column { name, kind, .. }, element) in table.columns.iter().zip(element_names(table)) {
        notes.extend((element != *name).then(|| format!("column {name:?} is named {element:?}")));
        notes.extend(match kind {
            ColumnType::Geometry(geometry) => {
                let unnamed = geometry.crs.as_ref().filter(|crs| reference(crs).is_none());
                unnamed.map(|crs| format!("the file does not record that {name:?} is in {}", crs.name))
            }
            ColumnType::Binary => Some(format!("column {name:?} is stored as hexadecimal text")),
            ColumnType::Decimal { .. } | ColumnType::Time | ColumnType::Any => {
                Some(format!("column {name:?} is stored as text"))
            }
            _ => None,
        });
    }
    notes.into_iter().map(|text| Limitation { text, loses_data: false }).collect()
}

pub fn create(output: &Output, table: &Table) -> Result<Box<dyn Writer>> {
    let schema_path = output.path().ok().map(|path| path.with_extension("xsd"));
    let location = schema_path.as_ref().and_then(|path| path.file_name()).map(|name| {
        let name = utf8_percent_encode(&name.to_string_lossy(), IN_ADDRESS).to_string();
        format!(r#" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="{OWN} {name}""#)
    });
    let namespaces = format!(r#"xmlns:app="{OWN}" xmlns:gml="{GML}"{}"#, location.unwrap_or_default());
    let head = format!("{XML}<app:FeatureCollection gml:id=\"features\" {namespaces}>\n");
    let framing = Framing { head, tail: "</app:FeatureCollection>\n".to_owned(), ..Framing::default() };
    let text = TextWriter::create(output, &Charset::default(), framing, Features::default(), true)?;
    let layers = HashSet::from(["featurecollection".to_owned()]);
    let mut writer = GmlFile { text, schema_path, types: String::new(), layers };
    writer.next_table(table)?;
    Ok(Box::new(writer))
}

struct GmlFile {
    text: TextWriter<Features>,
    schema_path: Option<PathBuf>,
    /// The schema's declaration of each table so far.
    types: String,
    layers: HashSet<String>,
}

#[derive(Default)]
struct Features {
    layer: String,
    id_column: Option<usize>,
    properties: Vec<Property>,
    /// The rows before this batch.
    count: usize,
}

struct Property {
    index: usize,
    element: String,
    column: Column,
    /// A geometry's `srsName` attribute.
    crs: String,
    is_north_first: bool,
}

impl Property {
    fn new(index: usize, element: String, column: &Column) -> Property {
        let crs = if let ColumnType::Geometry(geometry) = &column.kind { geometry.crs.as_ref() } else { None };
        let named =
            crs.and_then(reference).map(|(name, is_north_first)| (format!(" srsName=\"{name}\""), is_north_first));
        let (crs, is_north_first) = named.unwrap_or_default();
        Property { index, element, column: column.clone(), crs, is_north_first }
    }

    fn declaration(&self) -> String {
        let start = format!(r#"<xs:element name="{}" minOccurs="0""#, self.element);
        let simple = match &self.column.kind {
            ColumnType::Geometry(geometry) => {
                let (property, narrower) = property_type(geometry.geometry_type);
                // GDAL reads what a schema cannot say from these comments.
                let narrower = narrower.map(|name| format!("<!-- restricted to {name} -->")).unwrap_or_default();
                let crs = if self.crs.is_empty() { String::new() } else { format!("<!--{} -->", self.crs) };
                return format!(r#"{start} type="gml:{property}PropertyType"/>{narrower}{crs}"#);
            }
            ColumnType::Text { max_chars: Some(width) } => {
                let bounded =
                    format!(r#"<xs:restriction base="xs:string"><xs:maxLength value="{width}"/></xs:restriction>"#);
                return format!("{start}><xs:simpleType>{bounded}</xs:simpleType></xs:element>");
            }
            ColumnType::Boolean => "boolean",
            ColumnType::Int16 => "short",
            ColumnType::Int32 => "int",
            ColumnType::Int64 => "long",
            ColumnType::Float32 => "float",
            ColumnType::Float64 => "double",
            ColumnType::Date => "date",
            ColumnType::Timestamp { .. } => "dateTime",
            _ => "string",
        };
        format!(r#"{start} type="xs:{simple}"/>"#)
    }

    fn push_value(&self, value: Value, is_plain: bool, out: &mut Vec<u8>) -> Result<(), &'static str> {
        use ColumnType::*;
        match (&self.column.kind, value) {
            (Date | Timestamp { .. }, Value::Text(text)) => {
                let moment = str::from_utf8(text).ok().and_then(|text| Moment::parse(text).ok());
                let Moment { date, time, offset } = moment.ok_or("it is not a date that starts with its year")?;
                let zoned = offset.map(|offset| Pieces::from(date.to_datetime(time)).with_offset(offset).to_string());
                out.extend(match self.column.kind {
                    Date if time != jiff::civil::Time::midnight() => return Err("a date holds a time of day"),
                    Date => date.to_string().into_bytes(),
                    _ => zoned.unwrap_or_else(|| date.to_datetime(time).to_string()).into_bytes(),
                });
            }
            (Date | Timestamp { .. }, _)
            | (Boolean | Int16 | Int32 | Int64, Value::Real(_))
            | (Boolean | Int16 | Int32 | Int64 | Float32 | Float64, Value::Text(_) | Value::Blob(_)) => {
                return Err("it holds a value that its type cannot");
            }
            (_, Value::Real(number)) if number.is_infinite() => {
                out.extend(if number > 0.0 { "INF" } else { "-INF" }.bytes())
            }
            (_, Value::Text(text)) if !is_plain => escape(text, out)?,
            (kind, value) => push_value(out, kind, value),
        }
        Ok(())
    }
}

fn property_type(geometry_type: GeometryType) -> (&'static str, Option<&'static str>) {
    use GeometryType::*;
    match geometry_type {
        Point => ("Point", None),
        LineString => ("Curve", Some("LineString")),
        Polygon => ("Surface", Some("Polygon")),
        MultiPoint => ("MultiPoint", None),
        MultiLineString => ("MultiCurve", Some("MultiLineString")),
        MultiPolygon => ("MultiSurface", Some("MultiPolygon")),
        GeometryCollection => ("MultiGeometry", None),
        _ => ("Geometry", None),
    }
}

fn escape(text: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    for &byte in text {
        match byte {
            b'<' | b'>' | b'&' | b'"' | b'\t' | b'\n' | b'\r' => out.extend(format!("&#{byte};").bytes()),
            ..b' ' => return Err("XML cannot hold a control character"),
            _ => out.push(byte),
        }
    }
    Ok(())
}

impl RowText for Features {
    fn is_plain(&self, text: &[u8]) -> bool {
        !text.iter().fold(false, |found, &byte| found | matches!(byte, ..b' ' | b'<' | b'>' | b'&' | b'"'))
    }

    fn push_row(&self, fields: &[Field], row: usize, out: &mut Vec<u8>) -> Result<(), String> {
        let push =
            |out: &mut Vec<u8>, texts: &[&str]| texts.iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
        let id = format!("{}.{}", self.layer, self.count + row + 1);
        push(out, &["<app:featureMember><app:", &self.layer, " gml:id=\""]);
        match self.id_column.map(|column| fields[column].cells.get(row)) {
            Some(Value::Text(own @ [_, ..])) => escape(own, out)?,
            _ => push(out, &[&id]),
        }
        push(out, &["\">"]);
        for property in &self.properties {
            let (field, start) = (&fields[property.index], out.len());
            push(out, &["<app:", &property.element, ">"]);
            let written = match (field.cells.get(row), &property.column.kind) {
                (Value::Null, _) => Ok(false),
                (Value::Blob(wkb), ColumnType::Geometry(_)) if is_empty(wkb) => Ok(false),
                (Value::Blob(wkb), ColumnType::Geometry(_)) => {
                    let id = format!("{id}.{}", property.element);
                    write_gml(wkb, &id, &property.crs, property.is_north_first, out).map(|()| true)
                }
                (value, _) => property.push_value(value, field.is_plain, out).map(|()| true),
            };
            match written.map_err(|reason| format!("column {:?}: {reason}", property.column.name))? {
                true => push(out, &["</app:", &property.element, ">"]),
                false => out.truncate(start),
            }
        }
        push(out, &["</app:", &self.layer, "></app:featureMember>\n"]);
        Ok(())
    }
}

fn is_empty(geometry: &[u8]) -> bool {
    let mut points = 0;
    wkb::walk(geometry, |run| points += run.points).is_ok() && points == 0
}

impl Writer for GmlFile {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let faults = self.text.write(batch)?;
        self.text.rows().count += batch.rows;
        Ok(faults)
    }

    fn next_table(&mut self, table: &Table) -> Result<()> {
        let layer = element_name(&table.name, &mut self.layers);
        let id_column =
            table.columns.iter().position(|column| column.name == ID && matches!(column.kind, ColumnType::Text { .. }));
        let named =
            table.columns.iter().zip(element_names(table)).enumerate().filter(|(index, _)| Some(*index) != id_column);
        let properties: Vec<_> =
            named.map(|(index, (column, element))| Property::new(index, element, column)).collect();
        let declarations: Vec<String> = properties.iter().map(Property::declaration).collect();
        let _ = write!(
            self.types,
            r#"<xs:element name="{layer}" type="app:{layer}_Type" substitutionGroup="gml:AbstractFeature"/>
<xs:complexType name="{layer}_Type"><xs:complexContent><xs:extension base="gml:AbstractFeatureType"><xs:sequence>
  {}
</xs:sequence></xs:extension></xs:complexContent></xs:complexType>
"#,
            declarations.join("\n  ")
        );
        *self.text.rows() = Features { layer, id_column, properties, count: 0 };
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<()> {
        let GmlFile { text, schema_path, types, .. } = *self;
        Box::new(text).finish()?;
        let schema = format!(
            r#"{XML}<xs:schema xmlns:xs="http://www.w3.org/2001/XMLSchema" xmlns:gml="{GML}" xmlns:app="{OWN}"
  targetNamespace="{OWN}" elementFormDefault="qualified">
<xs:import namespace="{GML}" schemaLocation="http://schemas.opengis.net/gml/3.2.1/gml.xsd"/>
<xs:element name="FeatureCollection" type="app:FeatureCollectionType" substitutionGroup="gml:AbstractFeature"/>
<xs:complexType name="FeatureCollectionType"><xs:complexContent><xs:extension base="gml:AbstractFeatureType">
  <xs:sequence minOccurs="0" maxOccurs="unbounded"><xs:element name="featureMember"><xs:complexType><xs:complexContent>
    <xs:extension base="gml:AbstractFeatureMemberType">
      <xs:sequence><xs:element ref="gml:AbstractFeature"/></xs:sequence>
    </xs:extension>
  </xs:complexContent></xs:complexType></xs:element></xs:sequence>
</xs:extension></xs:complexContent></xs:complexType>
{types}</xs:schema>
"#
        );
        Ok(schema_path.map_or(Ok(()), |path| std::fs::write(path, schema))?)
    }
}
