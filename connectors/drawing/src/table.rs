//! A drawing's rows, set aside until its columns are known.

use std::path::{Path, PathBuf};

use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{Batch, Column, ColumnType, Error, GeometryColumn, Presence, Result, Sink, Table, Value};
use datumsync_dxf::geometry::{Bounds, is_origin};
use datumsync_dxf::secrecy::Guard;
use datumsync_files::{Options, Reader, Rows, Spool, header, table_name};

use crate::cells::Cells;
use crate::entity::Traits;
use crate::prj;
use crate::secrecy::{Search, bounds_of, guilty_columns};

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
    pub is_secret: bool,
    /// Of all rows, if the parameters are secret.
    bounds: Bounds,
    /// For each column.
    searches: Vec<Search>,
    prj: Option<PathBuf>,
    pub withheld_angles: u64,
    spool: Spool,
    count: u64,
}

impl Entities {
    pub fn new(is_secret: bool) -> Entities {
        Entities { is_secret, ..Entities::default() }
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
            real(lettering.map(|[_, angle]| angle).filter(|_| !self.is_secret)),
            text(&own.entity),
            text(&outer.block),
            own.color.map_or(Value::Null, |color| Value::Int(color.into())),
            real(own.width),
            real(own.thickness),
        ];
        self.count += 1;
        self.withheld_angles += u64::from(lettering.is_some() && self.is_secret);
        let bounds = geometry.ok().filter(|_| self.is_secret).and_then(bounds_of);
        bounds.into_iter().filter(|own| !is_origin(own.centre())).for_each(|own| self.bounds.include(own));
        self.spool.push(number, |out| {
            geometry.map_or_else(Value::text, |_| Value::Null).encode(out);
            values.iter().for_each(|value| value.encode(out));
            out.extend_from_slice(cells.encoded());
        })
    }

    pub fn settle(&mut self, path: &Path, options: &Options, cells: &Cells) -> Result<()> {
        let given: Vec<String> =
            COLUMNS.iter().map(|(name, _)| (*name).to_owned()).chain(cells.names.clone()).collect();
        let kinds = COLUMNS.into_iter().map(|(_, kind)| kind).chain(std::iter::repeat(TEXT));
        let columns = header::names(&given, given.len())?.into_iter().zip(kinds);
        let mut columns: Vec<Column> = columns.map(|(name, kind)| Column::new(name, kind)).collect();
        // A Shapefile of the same name may be this drawing's transformed copy.
        self.prj = prj::own(path);
        columns[0].kind = ColumnType::Geometry(GeometryColumn { crs: prj::declared(self.prj.as_deref())?, ..GEOMETRY });
        let search = |(index, column): (usize, &Column)| match index.checked_sub(COLUMNS.len()) {
            _ if options.coordinates.iter().any(|name| name.eq_ignore_ascii_case(&column.name)) => Search::Nothing,
            None if column.name != "Text" => Search::Nothing,
            Some(cell) if !cells.of_attributes.contains(&cell) => Search::Data,
            _ => Search::Label,
        };
        self.searches = columns.iter().enumerate().map(search).collect();
        self.table = Table { name: table_name(path), columns, estimated_rows: Some(self.count), ..Table::default() };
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
        let guard = self.is_secret.then(|| Guard::around(self.bounds, 1.0));
        let search = |column| if rows.wants(column) { self.searches[column] } else { Search::Nothing };
        let searches: Vec<Search> = (0..count).map(search).collect();
        self.spool.each_row(|number, mut bytes| {
            let mut next = || Value::decode(&mut bytes);
            let (fault, mut cells) = (next(), vec![Value::Null; count]);
            cells[..COLUMNS.len()].fill_with(|| next().unwrap_or(Value::Null));
            while let (Some(Value::Int(column)), Some(value)) = (next(), next()) {
                cells[COLUMNS.len() + column as usize] = value;
            }
            let guilty = guard.as_ref().map(|guard| guilty_columns(guard, &cells, &searches)).unwrap_or_default();
            if let Some(fault @ Value::Text(_)) = fault {
                rows.fault(fault.to_string());
            } else if !guilty.is_empty() {
                let names: Vec<String> =
                    guilty.iter().map(|at| format!("{:?}", self.table.columns[*at].name)).collect();
                rows.fault(format!(
                    "its source coordinates in column {} would give the secret parameters away; leave out the column \
                     with `drop` (--drop), or such rows with `where` (--where)",
                    names.join(" and ")
                ));
            }
            cells.into_iter().enumerate().for_each(|(column, value)| rows.push(column, value));
            rows.end_row(number)
        })?;
        rows.finish()
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        Ok(self.notes.clone())
    }

    fn linked_files(&self) -> Vec<PathBuf> {
        self.prj.iter().cloned().collect()
    }
}
