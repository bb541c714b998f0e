//! Points that are made of a pair of coordinate columns.

use std::sync::Arc;

use arrow_array::ArrayRef;
use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{
    Batch, BatchBuilder, Cells, Column, ColumnType, Crs, Fault, GeometryColumn, Presence, Result, Table, Value,
};

use super::coordinates::{misspelt, read_pair};
use crate::reprojection::Reprojection;

pub(crate) struct PointColumn {
    pub index: usize,
    /// East, north.
    pair: [usize; 2],
    /// None in a plain copy.
    pub reprojection: Option<Arc<Reprojection>>,
}

impl PointColumn {
    /// Adds it to the table. `own_crs` is that of the table's geometry, which the pair shares.
    pub fn add(
        table: &mut Table,
        pair: [usize; 2],
        reprojection: Option<Arc<Reprojection>>,
        own_crs: Option<Crs>,
    ) -> Self {
        let crs = reprojection.as_ref().map_or(own_crs, |reprojection| reprojection.crs.clone());
        let point = GeometryColumn { geometry_type: GeometryType::Point, z: Presence::Never, m: Presence::Never, crs };
        table.columns.push(Column::new(table.unused_name("geom"), ColumnType::Geometry(point)));
        PointColumn { index: table.columns.len() - 1, pair, reprojection }
    }

    /// The points as the source has them. They are transformed apart from the pair, whose text is rounded.
    pub(super) fn read(&self, table: &Table, batch: &mut Batch) -> Result<ArrayRef> {
        let is_in_degrees = self.reprojection.as_deref().is_some_and(Reprojection::takes_degrees);
        let cells = [Cells::new(&batch.columns[self.pair[0]])?, Cells::new(&batch.columns[self.pair[1]])?];
        let mut points = BatchBuilder::of_column(&table.columns[self.index].kind);
        let mut wkb = [0; 21];
        wkb[..2].copy_from_slice(&[1, GeometryType::Point as u8]);
        for row in 0..batch.rows {
            match read_pair(&cells, row, is_in_degrees) {
                Ok(Some([east, north])) if east.value.is_finite() && north.value.is_finite() => {
                    wkb[5..13].copy_from_slice(&east.value.to_le_bytes());
                    wkb[13..].copy_from_slice(&north.value.to_le_bytes());
                    points.push(0, Value::Blob(&wkb));
                    continue;
                }
                Ok(Some(_)) => batch.faults.push(Fault::new(row, "a coordinate is not a finite number")),
                Ok(None) => {}
                Err((axis, why)) => batch.faults.push(misspelt(row, &table.columns[self.pair[axis]], why)),
            }
            points.push(0, Value::Null);
        }
        points.finish_column()
    }
}
