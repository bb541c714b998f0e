//! The features of one type, set aside while their columns are learned.

use std::collections::HashMap;

use datumsync_connector::wkb::{self, Bounds, GeometryType, Malformed};
use datumsync_connector::{Batch, Column, ColumnType, Error, GeometryColumn, Result, Sink, Table, Value};
use datumsync_files::geometry::Shapes;
use datumsync_files::xml::Node;
use datumsync_files::{Rows, Spool};

use crate::crs::References;
use crate::geometry::Reading;
use crate::values::{cast, geometry_column, typed};
use crate::{Flat, Stop, require};

pub const TEXT: ColumnType = ColumnType::Text { max_chars: None };
const MAX_COLUMNS: usize = 4000;

/// What any feature may have, whatever its schema declares.
const STANDARD: [&str; 3] = ["description", "identifier", "name"];

/// What an envelope says of the geometries within it.
#[derive(Clone, Copy)]
pub struct Defaults<'a> {
    pub srs_name: Option<&'a str>,
    pub dimension: usize,
}

#[derive(Default)]
pub struct Spatial {
    pub declared: Option<GeometryType>,
    pub declared_code: Option<i32>,
    /// The EPSG code that all its geometries have or lack, once there is one.
    pub code: Option<Option<i32>>,
    pub shapes: Shapes,
    pub extent: Option<Bounds>,
}

pub enum Content {
    /// Undeclared, and blank so far.
    Unknown,
    Value(ColumnType),
    Geometry(Spatial),
}

struct Property {
    name: String,
    content: Content,
    is_declared: bool,
    /// The last row that had it.
    row: u64,
    /// Of its longest text, in bytes.
    width: usize,
}

#[derive(Default)]
pub struct Layer {
    pub table: Table,
    pub count: u64,
    pub notes: Vec<String>,
    /// Whether a feature or a property has an XML attribute that is not copied.
    pub has_attributes: bool,
    pub has_envelopes: bool,
    pub has_geometries_side_by_side: bool,
    has_schema: bool,
    properties: Vec<Property>,
    /// Of the properties, by their elements' names.
    indexes: HashMap<String, usize>,
    shared_geometry: Option<usize>,
    ids: u64,
    /// For each column, its property, or None for the feature's id.
    origins: Vec<Option<usize>>,
    /// A row is its id, then the index and the text or geometry of each property, and then its fault.
    spool: Spool,
    row: Vec<u8>,
    scratch: Vec<u8>,
}

impl Layer {
    pub fn new(name: &str, has_schema: bool) -> Layer {
        Layer { table: Table { name: name.to_owned(), ..Table::default() }, has_schema, ..Layer::default() }
    }

    pub fn add(&mut self, name: &str, content: Content) -> Flat<usize> {
        let (index, is_declared) = (self.properties.len(), !matches!(content, Content::Unknown));
        require(!name.is_empty() && index < MAX_COLUMNS && self.indexes.insert(name.to_owned(), index).is_none())?;
        self.properties.push(Property { name: name.to_owned(), content, is_declared, row: 0, width: 0 });
        Ok(index)
    }

    /// The one column that this element and others fill.
    pub fn shared_geometry(&mut self, element: &str) -> Flat<&mut Spatial> {
        let index = self.shared_geometry.map_or_else(|| self.add("geom", Content::Geometry(Spatial::default())), Ok)?;
        self.shared_geometry = Some(index);
        self.indexes.insert(element.to_owned(), index);
        self.properties[index].spatial()
    }

    pub fn geometry_names(&self) -> impl Iterator<Item = &str> {
        self.properties.iter().filter(|own| matches!(own.content, Content::Geometry(_))).map(|own| own.name.as_str())
    }

    pub fn push(&mut self, feature: &Node, outer: Defaults, references: &mut References) -> Flat<()> {
        let (mut defaults, mut fault, mut geometries, mut next) = (outer, None, 0, 0);
        let id = feature.attribute("gml:id").or(feature.attribute("fid"));
        (self.count, self.ids) = (self.count + 1, self.ids + u64::from(id.is_some()));
        self.has_attributes |= has_attributes(feature);
        self.row.clear();
        id.map_or(Value::Null, Value::text).encode(&mut self.row);
        for element in &feature.children {
            if element.name == "boundedBy" && !element.is_value() {
                // GDAL gives a collection's envelope heights if any feature has them.
                let is_flat =
                    element.descendant("lowerCorner").is_some_and(|own| own.text.split_whitespace().count() == 2);
                let own = outer.within(element);
                (defaults, self.has_envelopes) = (if is_flat { Defaults { dimension: 2, ..own } } else { own }, true);
                continue;
            }
            // Properties mostly come in one order.
            let expected = self.properties.get(next).filter(|own| own.name == element.name).map(|_| next);
            let known = expected.or_else(|| self.indexes.get(&element.name).copied());
            let index = known.map_or_else(|| self.add(&element.name, Content::Unknown), Ok)?;
            let property = &mut self.properties[index];
            next = index + 1;
            // A list, a link, or a value with a unit.
            let is_more = |name: &str| name.ends_with("href") || name == "uom" || name == "value";
            require(std::mem::replace(&mut property.row, self.count) < self.count)?;
            require(!element.attributes().any(|(name, _)| is_more(name)))?;
            self.has_attributes |= has_attributes(element);
            let value = match &element.children[..] {
                [] if element.text.is_empty() && !element.attributes().all(|own| own.0.starts_with("xmlns")) => {
                    continue;
                }
                [] if element.attribute("xsi:nil") == Some("true") => continue,
                [] => {
                    self.notes.extend(property.take_in(element, &mut self.scratch)?);
                    Value::text(&element.text)
                }
                [geometry] if element.text.trim().is_empty() => {
                    geometries += 1;
                    let own = property.spatial()?.take_in(geometry, defaults, references, &mut self.scratch)?;
                    fault = fault.or(own);
                    own.map_or(Value::Blob(&self.scratch), |_| Value::Null)
                }
                _ => return Err(Stop::Beyond),
            };
            Value::Int(index as i64).encode(&mut self.row);
            value.encode(&mut self.row);
        }
        self.has_geometries_side_by_side |= geometries > 1;
        fault.into_iter().for_each(|fault| Value::text(fault).encode(&mut self.row));
        Ok(self.spool.push(self.count, |out| out.extend_from_slice(&self.row))?)
    }

    /// Makes the table: the geometries, the id, and the other properties.
    pub fn settle(&mut self, id_name: Option<&str>, collection_code: Option<i32>, references: &References) {
        let mut order: Vec<usize> = (0..self.properties.len()).collect();
        order.sort_by_key(|&index| match &self.properties[index] {
            Property { content: Content::Geometry(_), .. } => STANDARD.len() + 1,
            Property { is_declared: false, name, .. } if self.has_schema => {
                STANDARD.iter().position(|own| own == name).unwrap_or(STANDARD.len())
            }
            _ => STANDARD.len(),
        });
        if let Some(name) = id_name.or((self.ids > 0).then_some("gml_id")) {
            self.table.columns.push(Column { nullable: self.ids < self.count, ..Column::new(name, TEXT) });
            self.origins.push(None);
        }
        let first = self.origins.len();
        for index in order {
            let Property { name, content, width, .. } = &self.properties[index];
            let mut name = name.clone();
            let kind = match content {
                Content::Geometry(own) => {
                    // GDAL does not survey a property of this name.
                    let declared = own.declared.or((name == "geometry").then_some(GeometryType::Geometry));
                    let crs =
                        own.code.unwrap_or(own.declared_code.or(collection_code)).and_then(|code| references.crs(code));
                    self.table.extent = self.table.extent.or(own.extent);
                    ColumnType::Geometry(GeometryColumn { crs, ..geometry_column(&own.shapes, declared) })
                }
                Content::Value(kind) if self.has_schema => kind.clone(),
                _ => {
                    while self.table.columns[first..].iter().any(|own| own.name.eq_ignore_ascii_case(&name)) {
                        name.push('_');
                    }
                    ColumnType::Text {
                        max_chars: u32::try_from(*width).ok().filter(|&own| own > 0 && !self.has_schema),
                    }
                }
            };
            self.table.columns.push(Column::new(self.table.unused_name(&name), kind));
            self.origins.push(Some(index));
        }
        // They are named last, so that other columns keep their names.
        let geometries = self.geometry_names().count();
        self.table.columns.rotate_right(geometries);
        self.origins.rotate_right(geometries);
        self.table.estimated_rows = Some(self.count);
    }

    pub fn scan(&mut self, wanted: &Table, sink: Sink<Batch>) -> Result<()> {
        let mut rows = Rows::new(&self.table, wanted, "row", sink)?;
        self.spool.each_row(|number, mut bytes| {
            let (mut next, mut cells) = (|| Value::decode(&mut bytes), vec![Value::Null; self.properties.len()]);
            let id = next().unwrap_or(Value::Null);
            while let Some(head) = next() {
                match head {
                    Value::Int(index) => cells[index as usize] = next().unwrap_or(Value::Null),
                    fault => rows.fault(fault.to_string()),
                }
            }
            for (place, (column, origin)) in self.table.columns.iter().zip(&self.origins).enumerate() {
                let value = match (origin.map_or(id, |index| cells[index]), &column.kind) {
                    (Value::Blob(wkb), ColumnType::Geometry(own)) => {
                        Value::Blob(cast(wkb, own.geometry_type, &mut self.scratch).map_err(Error::data)?)
                    }
                    (_, ColumnType::Geometry(_)) => Value::Null,
                    (Value::Text(text), kind) => typed(text, kind, &mut self.scratch).unwrap_or(Value::Text(text)),
                    (value, _) => value,
                };
                rows.push(place, value);
            }
            rows.end_row(number)
        })?;
        rows.finish()
    }
}

/// Other than those of XML and GML themselves.
fn has_attributes(element: &Node) -> bool {
    let is_standard = |name: &str| name == "fid" || ["xmlns", "xsi:", "gml:"].iter().any(|own| name.starts_with(own));
    !element.attributes().all(|(name, _)| is_standard(name))
}

impl<'a> Defaults<'a> {
    pub const NONE: Defaults<'a> = Defaults { srs_name: None, dimension: 2 };

    pub fn within(self, bounded_by: &'a Node) -> Defaults<'a> {
        let attribute = |name| bounded_by.children.first()?.attribute(name);
        let dimension = if attribute("srsDimension") == Some("3") { 3 } else { self.dimension };
        Defaults { srs_name: attribute("srsName").or(self.srs_name), dimension }
    }
}

impl Property {
    fn spatial(&mut self) -> Flat<&mut Spatial> {
        if let Content::Unknown = self.content {
            self.content = Content::Geometry(Spatial::default());
        }
        if let Content::Geometry(spatial) = &mut self.content { Ok(spatial) } else { Err(Stop::Beyond) }
    }

    /// A value that the column's type cannot hold makes that wider, or text, of which a note is returned.
    fn take_in(&mut self, element: &Node, scratch: &mut Vec<u8>) -> Flat<Option<String>> {
        self.width = self.width.max(element.text.len());
        match &mut self.content {
            Content::Value(kind) => {
                while typed(element.text.as_bytes(), kind, scratch).is_none() {
                    *kind =
                        if matches!(kind, ColumnType::Int16 | ColumnType::Int32) { ColumnType::Int64 } else { TEXT };
                    if *kind == TEXT {
                        let Property { name, row, .. } = self;
                        return Ok(Some(format!(
                            "{name} is read as text, since its type cannot hold the value in row {row}"
                        )));
                    }
                }
            }
            _ if !element.is_value() => {}
            Content::Unknown => self.content = Content::Value(TEXT),
            Content::Geometry(_) => return Err(Stop::Beyond),
        }
        Ok(None)
    }
}

impl Spatial {
    /// Leaves the geometry in `wkb`, unless it returns a fault.
    fn take_in(
        &mut self,
        geometry: &Node,
        defaults: Defaults,
        references: &mut References,
        wkb: &mut Vec<u8>,
    ) -> Flat<Option<Malformed>> {
        let mut reading = Reading::default();
        let figure = reading.figure(geometry, if references.is_from_gdal { 2 } else { defaults.dimension });
        let figure = if reading.fault.is_some() { return Ok(reading.fault) } else { figure? };
        let reference = reading.srs_name.or(defaults.srs_name).map(|name| references.resolve(name)).transpose()?;
        let code = reference.map(|(code, _)| code).or(self.declared_code);
        // GDAL would put them in one column without a CRS.
        if self.code.flatten().zip(code).is_some_and(|(earlier, own)| earlier != own) {
            return Ok(Some("its srsName names another CRS than that of the rows before it"));
        }
        require(*self.code.get_or_insert(code) == code && self.declared_code.is_none_or(|own| Some(own) == code))?;
        wkb.clear();
        self.shapes.add(figure.push(reading.has_z, reference.is_some_and(|(_, is_north_first)| is_north_first), wkb));
        let measured = wkb::measure(wkb);
        if let Ok((_, Some(own))) = measured {
            let all = self.extent.unwrap_or(own);
            self.extent = Some([all[0].min(own[0]), all[1].min(own[1]), all[2].max(own[2]), all[3].max(own[3])]);
        }
        Ok(measured.err())
    }
}
