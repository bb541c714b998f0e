//! The placemarks of one document or folder, set aside while their columns are learned.

use std::collections::{BTreeSet, HashMap};

use datumsync_connector::spelling::parse_boolean;
use datumsync_connector::{Batch, Column, ColumnType, Crs, Error, Result, Sink, Table, Value};
use datumsync_files::geometry::Shapes;
use datumsync_files::xml::Node;
use datumsync_files::{Rows, Spool, exact_number, header};

use crate::geometry;
use crate::read::left_out;

const MAX_COLUMNS: usize = 32_000;
const TEXT: ColumnType = ColumnType::Text { max_chars: None };

/// Columns, and the elements in a placemark that fill them. The first two are in every table.
const PARTS: [(&str, &[&str]); 11] = [
    ("Name", &["name"]),
    ("description", &["description"]),
    ("snippet", &["Snippet"]),
    ("snippet", &["snippet"]),
    ("visibility", &["visibility"]),
    ("open", &["open"]),
    ("address", &["address"]),
    ("phoneNumber", &["phoneNumber"]),
    ("timestamp", &["TimeStamp", "when"]),
    ("begin", &["TimeSpan", "begin"]),
    ("end", &["TimeSpan", "end"]),
];

/// Columns that the geometry's elements of the same name fill.
const SETTINGS: [&str; 5] = ["altitudeMode", "altitudeOffset", "extrude", "tessellate", "drawOrder"];

/// The names and types of the fields of each schema, by its id.
pub type Schemas = HashMap<String, Vec<(String, ColumnType)>>;

pub fn schema_fields(schema: &Node) -> Vec<(String, ColumnType)> {
    let field = |field: &Node| {
        let kind = match field.attribute("type").unwrap_or_default().trim_start_matches("xsd:") {
            "int" | "short" | "ushort" => ColumnType::Int32,
            "uint" => ColumnType::Int64,
            "float" | "double" => ColumnType::Float64,
            "bool" | "boolean" => ColumnType::Boolean,
            _ => TEXT,
        };
        Some((field.attribute("name")?.to_owned(), kind))
    };
    schema.all("SimpleField").filter_map(field).collect()
}

/// None if the type cannot hold it.
fn typed<'a>(text: &'a [u8], kind: &ColumnType) -> Option<Value<'a>> {
    let word = || str::from_utf8(text.trim_ascii()).ok();
    match kind {
        ColumnType::Text { .. } => Some(Value::Text(text)),
        _ if text.trim_ascii().is_empty() => Some(Value::Null),
        ColumnType::Boolean => parse_boolean(word()?).ok().map(|flag| Value::Int(flag.into())),
        ColumnType::Int32 => word()?.parse::<i32>().ok().map(|number| Value::Int(number.into())),
        ColumnType::Int64 => word()?.parse().ok().map(Value::Int),
        _ => match exact_number(word()?) {
            Value::Int(number) => (number.unsigned_abs() <= 1 << 53).then_some(Value::Real(number as f64)),
            Value::Real(number) => Some(Value::Real(number)),
            // NaN and INF have no digit to lose.
            _ => word()?.parse().ok().filter(|_| !text.iter().any(u8::is_ascii_digit)).map(Value::Real),
        },
    }
}

/// Whether a value is a placemark's own or in its extended data, its name, and how many so named come before it.
type Origin = (bool, String, usize);

pub struct Folder {
    pub name: Option<String>,
    pub count: u64,
    /// A row is its fault, its geometry, and then the index of a column and its text for each value that it has.
    spool: Spool,
    shapes: Shapes,
    columns: Vec<Column>,
    indexes: HashMap<Origin, usize>,
    /// For each column, the last row that filled it.
    filled: Vec<u64>,
    /// The ids of the schemas that its rows refer to.
    schemas: BTreeSet<String>,
    /// The indexes of the columns, as the table lists them.
    order: Vec<usize>,
    wkb: Vec<u8>,
}

impl Folder {
    pub fn new() -> Result<Folder> {
        let (name, count, spool, shapes, columns, indexes, filled, schemas, order, wkb) = Default::default();
        let mut folder = Folder { name, count, spool, shapes, columns, indexes, filled, schemas, order, wkb };
        PARTS[..2].iter().try_for_each(|(name, _)| folder.column(&(true, (*name).to_owned(), 0)).map(drop))?;
        Ok(folder)
    }

    fn column(&mut self, origin: &Origin) -> Result<usize> {
        if let Some(&index) = self.indexes.get(origin) {
            return Ok(index);
        }
        if self.columns.len() == MAX_COLUMNS {
            return Err(Error::data("its folder has more columns than the limit of 32,000").with_cure("split it"));
        }
        self.indexes.insert(origin.clone(), self.columns.len());
        self.columns.push(Column::new(&*origin.1, TEXT));
        self.filled.push(0);
        Ok(self.columns.len() - 1)
    }

    /// The column for a value of the present row.
    fn place(&mut self, is_own: bool, name: &str) -> Result<usize> {
        let mut origin = (is_own, name.to_owned(), 0);
        let mut index = self.column(&origin)?;
        while self.filled[index] == self.count {
            origin.2 += 1;
            if origin.2 == 100 {
                return Err(Error::data("it has over 100 values of one name").with_cure("give them their own names"));
            }
            index = self.column(&origin)?;
        }
        self.filled[index] = self.count;
        Ok(index)
    }

    /// `number` counts the placemarks of the whole file.
    pub fn push(&mut self, placemark: &Node, number: u64) -> Result<()> {
        self.count += 1;
        let part = |path: &[&str]| Some(path.iter().try_fold(placemark, |node, name| node.child(name))?.text.as_str());
        let (shapes, rest): (Vec<_>, Vec<_>) =
            placemark.children.iter().partition(|child| geometry::holds_geometry(child));
        let setting = |name| Some(shapes.iter().find_map(|shape| shape.descendant(name))?.text.as_str());
        let others = [("id", placemark.attribute("id"))].into_iter().chain(SETTINGS.map(|name| (name, setting(name))));
        let own = PARTS.iter().map(|(name, path)| (*name, part(path))).chain(others);
        let mut values: Vec<_> = own.filter_map(|(name, text)| Some((true, name, text?.trim()))).collect();
        for data in placemark.all("ExtendedData").flat_map(|extended| &extended.children) {
            let id = data.attribute("schemaUrl").and_then(|url| url.rsplit('#').next());
            self.schemas.extend(id.map(str::to_owned));
            push_data(data, &mut values);
        }
        if placemark.name != "Placemark" {
            self.schemas.insert(placemark.name.clone());
        }
        rest.into_iter().filter(|child| is_field(child)).for_each(|field| push_data(field, &mut values));
        let placed = values.into_iter().map(|(is_own, name, text)| Ok((self.place(is_own, name)?, text)));
        let placed: Vec<(usize, &str)> = placed.collect::<Result<_>>()?;
        self.wkb.clear();
        let (fault, shape) =
            geometry::push(placemark, &mut self.wkb).map_or_else(|why| (Some(why), None), |own| (None, own));
        shape.into_iter().for_each(|shape| self.shapes.add(shape));
        self.spool.push(number, |out| {
            fault.map_or(Value::Null, Value::text).encode(out);
            shape.map_or(Value::Null, |_| Value::Blob(&self.wkb)).encode(out);
            for (index, text) in placed {
                Value::Int(index as i64).encode(out);
                Value::text(text).encode(out);
            }
        })
    }

    /// Types and orders the columns, once the whole file is read: a schema may come after its placemarks. A value
    /// that its column's type cannot hold makes that wider, or text.
    pub fn settle(&mut self, schemas: &Schemas) -> Result<()> {
        let mut ranks = HashMap::new();
        for (name, kind) in std::mem::take(&mut self.schemas).iter().filter_map(|id| schemas.get(id)).flatten() {
            let (index, rank) = (self.column(&(false, name.clone(), 0))?, ranks.len());
            self.columns[index].kind = kind.clone();
            ranks.entry(index).or_insert(rank);
        }
        let rank = |is_own: bool, index: usize| (!is_own, ranks.get(&index).copied().unwrap_or(usize::MAX), index);
        let ranked: BTreeSet<_> = self.indexes.iter().map(|(origin, &index)| rank(origin.0, index)).collect();
        self.order = ranked.into_iter().map(|(_, _, index)| index).collect();
        self.spool.each_row(|_, bytes| {
            for (index, text) in decode(bytes).1 {
                let kind = &mut self.columns[index].kind;
                while typed(text, kind).is_none() {
                    *kind = if *kind == ColumnType::Int32 { ColumnType::Int64 } else { TEXT };
                }
            }
            Ok(())
        })
    }

    pub fn table(&self, name: &str) -> Result<Table> {
        let ordered = self.order.iter().map(|&index| &self.columns[index]);
        let given: Vec<String> = ordered.clone().map(|column| column.name.clone()).collect();
        let names = header::names(&given, given.len())?;
        let columns = names.into_iter().zip(ordered).map(|(name, own)| Column { name, ..own.clone() }).collect();
        let mut table = Table { name: name.to_owned(), columns, estimated_rows: Some(self.count), ..Table::default() };
        let crs = Crs { name: "WGS 84".to_owned(), authority: Some(("EPSG".to_owned(), 4326)), ..Crs::default() };
        table
            .columns
            .insert(0, Column::new(table.unused_name("geom"), ColumnType::Geometry(self.shapes.column(Some(crs)))));
        Ok(table)
    }

    pub fn scan(&mut self, wanted: &Table, sink: Sink<Batch>) -> Result<()> {
        let mut rows = Rows::new(&self.table(&wanted.name)?, wanted, "placemark", sink)?;
        self.spool.each_row(|number, bytes| {
            let (([fault, geometry], texts), mut cells) = (decode(bytes), vec![Value::Null; self.columns.len()]);
            if !fault.is_null() {
                rows.fault(fault.to_string());
            }
            rows.push(0, geometry);
            for (index, text) in texts {
                cells[index] = typed(text, &self.columns[index].kind).unwrap_or(Value::Text(text));
            }
            self.order.iter().zip(1..).for_each(|(&index, column)| rows.push(column, cells[index]));
            rows.end_row(number)
        })?;
        rows.finish()
    }
}

/// A spooled row's fault and geometry, and each of its texts with the index of its column.
fn decode(mut bytes: &[u8]) -> ([Value<'_>; 2], impl Iterator<Item = (usize, &[u8])>) {
    let head = [(); 2].map(|()| Value::decode(&mut bytes).unwrap_or(Value::Null));
    let texts = std::iter::from_fn(move || match (Value::decode(&mut bytes)?, Value::decode(&mut bytes)?) {
        (Value::Int(index), Value::Text(text)) => Some((index as usize, text)),
        _ => None,
    });
    (head, texts)
}

/// Whether a placemark's child is a value that has no place of its own, such as a field of a schema before KML 2.2.
fn is_field(node: &Node) -> bool {
    let is_part = PARTS.iter().any(|(_, path)| path[0] == node.name);
    !is_part && !["ExtendedData", "styleUrl"].contains(&node.name.as_str()) && left_out(node).is_none()
}

/// Adds the names and values in an element of extended data, which may be of any other vocabulary.
fn push_data<'a>(node: &'a Node, values: &mut Vec<(bool, &'a str, &'a str)>) {
    let name = node.attribute("name").unwrap_or(&node.name);
    match node.name.as_str() {
        "Data" => values.push((false, name, node.child("value").map_or("", |value| &value.text))),
        "SchemaData" if node.children.is_empty() => {}
        _ if node.children.is_empty() => {
            values.push((false, name, node.attribute("href").filter(|_| !node.is_value()).unwrap_or(&node.text)))
        }
        _ => node.children.iter().for_each(|child| push_data(child, values)),
    }
}
