//! A drawing's rows, set aside until its columns are known.

use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{Batch, Column, ColumnType, Error, GeometryColumn, Presence, Result, Sink, Table, Value};
use datumsync_files::{Reader, Rows, Spool, header};

use crate::cells::Cells;
use crate::entity::Traits;

const TEXT: ColumnType = ColumnType::Text { max_chars: None };

const GEOMETRY: GeometryColumn =
    GeometryColumn { geometry_type: GeometryType::Geometry, z: Presence::Sometimes, m: Presence::Never, crs: None };

/// Those up to `Text` are named as GDAL names them.
const COLUMNS: [(&str, ColumnType); 14] = [
    ("geom", ColumnType::Geometry(GEOMETRY)),
    ("Layer", TEXT),
    ("PaperSpace", ColumnType::Boolean),
    ("SubClasses", TEXT),
    ("Linetype", TEXT),
    ("EntityHandle", TEXT),
    ("Text", TEXT),
    ("TextHeight", ColumnType::Float64),
    ("TextAngle", ColumnType::Float64),
    ("Entity", TEXT),
    ("BlockName", TEXT),
    ("ColorIndex", ColumnType::Int32),
    ("LineWidth", ColumnType::Float64),
    ("Thickness", ColumnType::Float64),
];

#[derive(Clone, Copy)]
pub struct Row<'a> {
    /// The line or group at which its entity starts.
    pub number: u64,
    pub is_on_paper: bool,
    /// Of the entity in model space.
    pub outer: &'a Traits,
    /// Of the entity that is drawn, which may be in a block.
    pub own: &'a Traits,
    pub layer: &'a str,
    pub text: &'a str,
    /// A text's height, and its angle in degrees.
    pub lettering: Option<[f64; 2]>,
}

#[derive(Default)]
pub struct Entities {
    pub table: Table,
    pub notes: Vec<String>,
    /// What rows are counted in.
    pub unit: &'static str,
    tells_angles: bool,
    pub withheld_angles: u64,
    spool: Spool,
    count: u64,
}

impl Entities {
    pub fn new(tells_angles: bool) -> Entities {
        Entities { tells_angles, ..Entities::default() }
    }

    /// Without a geometry, it is faulty.
    pub fn push(&mut self, row: Row, geometry: Result<&[u8], &str>, cells: &Cells) -> Result<()> {
        let Row { number, is_on_paper, outer, own, layer, text: words, lettering } = row;
        let real = |number: Option<f64>| number.map_or(Value::Null, Value::Real);
        let values: [Value; COLUMNS.len()] = [
            geometry.map_or(Value::Null, Value::Blob),
            text(layer),
            if is_on_paper { Value::Int(1) } else { Value::Null },
            text(&own.subclasses),
            text(&own.linetype),
            text(&outer.handle),
            text(if cells.text.is_empty() || lettering.is_some() { words } else { &cells.text }),
            real(lettering.map(|[height, _]| height)),
            real(lettering.map(|[_, angle]| angle).filter(|_| self.tells_angles)),
            text(&own.entity),
            text(&outer.block),
            own.color.map_or(Value::Null, |color| Value::Int(color.into())),
            real(own.width),
            real(own.thickness),
        ];
        self.count += 1;
        self.withheld_angles += u64::from(lettering.is_some() && !self.tells_angles);
        self.spool.push(number, |out| {
            geometry.map_or_else(Value::text, |_| Value::Null).encode(out);
            values.iter().for_each(|value| value.encode(out));
            out.extend_from_slice(cells.encoded());
        })
    }

    pub fn settle(&mut self, name: String, cells: &Cells) -> Result<()> {
        let given: Vec<String> =
            COLUMNS.iter().map(|(name, _)| (*name).to_owned()).chain(cells.names.clone()).collect();
        let kinds = COLUMNS.into_iter().map(|(_, kind)| kind).chain(std::iter::repeat(TEXT));
        let columns = header::names(&given, given.len())?.into_iter().zip(kinds);
        let columns = columns.map(|(name, kind)| Column::new(name, kind)).collect();
        self.table = Table { name, columns, estimated_rows: Some(self.count), ..Table::default() };
        Ok(())
    }
}

fn text(text: &str) -> Value<'_> {
    if text.is_empty() { Value::Null } else { Value::text(text) }
}

impl Reader for Entities {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(vec![self.table.name.clone()])
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        (name == self.table.name).then(|| self.table.clone()).ok_or_else(|| Error::data("there is no such table"))
    }

    fn scan(&mut self, wanted: &Table, sink: Sink<Batch>) -> Result<()> {
        let (mut rows, count) = (Rows::new(&self.table, wanted, self.unit, sink)?, self.table.columns.len());
        self.spool.each_row(|number, mut bytes| {
            let mut next = || Value::decode(&mut bytes);
            if let Some(fault @ Value::Text(_)) = next() {
                rows.fault(fault.to_string());
            }
            (0..COLUMNS.len()).for_each(|column| rows.push(column, next().unwrap_or(Value::Null)));
            let mut cells = vec![Value::Null; count - COLUMNS.len()];
            while let (Some(Value::Int(column)), Some(value)) = (next(), next()) {
                cells[column as usize] = value;
            }
            cells.into_iter().zip(COLUMNS.len()..).for_each(|(value, column)| rows.push(column, value));
            rows.end_row(number)
        })?;
        rows.finish()
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        Ok(self.notes.clone())
    }
}
