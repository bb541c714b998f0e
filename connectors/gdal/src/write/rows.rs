//! Which rows a layer takes, whoever writes it.

use datumsync_connector::wkb::{self, Shape};
use datumsync_connector::{Cells, ColumnType, Table, Value};
use datumsync_geodatabase::Origin;

use super::fit;
use crate::ffi::FieldType;

pub struct Slot {
    pub column: usize,
    /// Its index in the layer.
    pub field: i32,
    pub kind: FieldType,
    /// 0 for any.
    pub width: u32,
}

/// A layer, as its table and its first rows decide it.
pub struct Plan {
    pub slots: Vec<Slot>,
    pub shape: Option<Shape>,
    /// Whether its coordinates may be degrees, though no CRS says so.
    pub may_be_degrees: bool,
    pub id: Option<usize>,
    checks_arcs: bool,
}

/// Each row's geometry, in a table that has such a column.
pub fn geometries<'a>(table: &Table, cells: &[Cells<'a>], rows: usize) -> Vec<Option<&'a [u8]>> {
    let column = table.geometry_columns().next().map(|(index, _)| &cells[index]);
    (0..rows).map(|row| if let Value::Blob(wkb) = column?.get(row) { Some(wkb) } else { None }).collect()
}

impl Plan {
    pub fn new(table: &Table, first: &[Option<&[u8]>]) -> Plan {
        let (geometry, id) = (table.geometry_columns().next().map(|(_, column)| column), fit::id_column(table));
        let (shapes, bounds): (Vec<_>, Vec<_>) =
            first.iter().flatten().filter_map(|own| wkb::measure(own).ok()).unzip();
        let mut sides = bounds.into_iter().flatten().flatten().peekable();
        let may_be_degrees = geometry.is_some_and(|column| column.crs.is_none())
            && sides.peek().is_some()
            && sides.all(|side| side.abs() <= 360.0);
        let mut slots = Vec::new();
        for (index, column) in table.columns.iter().enumerate().filter(|(index, _)| Some(*index) != id) {
            let width = if let ColumnType::Text { max_chars: Some(width) } = column.kind { width } else { 0 };
            let field = slots.len() as i32;
            slots.extend(fit::field_type(column).map(|kind| Slot { column: index, field, kind, width }));
        }
        let shape = geometry.map(|column| fit::layer_shape(column, &shapes));
        // GDAL makes up the heights in the middle of a geodatabase's own arcs.
        let checks_arcs = shape.is_some_and(|shape| shape.has_z || shape.has_m) && Origin::of(table).is_none();
        Plan { slots, shape, may_be_degrees, id, checks_arcs }
    }

    pub fn admit_geometry(&self, geometry: Option<&[u8]>) -> Result<(), String> {
        let Some((shape, geometry)) = self.shape.zip(geometry) else { return Ok(()) };
        let refusal =
            fit::geometry_refusal(shape, geometry).or_else(|| fit::arc_refusal(self.checks_arcs.then_some(geometry)?));
        refusal.map_or(Ok(()), Err)
    }

    /// Has each field of a row `set`, and returns its object id or why the layer cannot hold it.
    #[inline]
    pub fn admit_fields(
        &self,
        table: &Table,
        cells: &[Cells],
        row: usize,
        mut set: impl FnMut(&Slot, Value) -> Result<(), &'static str>,
    ) -> Result<Option<u32>, String> {
        let mut text = String::new();
        for slot in &self.slots {
            let taken = fit::value(slot.kind, slot.width, cells[slot.column].get(row), &mut text)
                .and_then(|own| set(slot, own));
            taken.map_err(|why| format!("column {:?} {why}", table.columns[slot.column].name))?;
        }
        match self.id.map(|column| cells[column].get(row)) {
            None => Ok(None),
            Some(Value::Int(id @ 1..=0x7fff_ffff)) => Ok(Some(id as u32)),
            Some(_) => Err("an object id lies between 1 and 2,147,483,647; `drop` the column".to_owned()),
        }
    }
}
