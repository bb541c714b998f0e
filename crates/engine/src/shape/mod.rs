//! Turns a batch of source rows into target rows.

mod coordinates;
mod geometry;
mod leak;
mod loose;
mod metadata;
mod point;
mod steps;

use datumsync_connector::{Batch, Cells, Fault, Result, Value};

pub(crate) use coordinates::CoordinatePair;
pub use loose::LooseRows;
pub(crate) use metadata::withhold_metadata;
pub(crate) use point::PointColumn;
pub(crate) use steps::{Steps, type_of};

use crate::flow::Piece;
use crate::plan::TablePlan;

/// One thread's buffers, reused from batch to batch.
#[derive(Default)]
pub(crate) struct Shaper {
    geometry: geometry::Mover,
}

impl Shaper {
    pub fn shape(&mut self, plan: &TablePlan, batch: Batch) -> Result<Vec<Piece<Batch>>> {
        let batch = self.shape_as_far_as_python(plan, batch)?;
        let pieces = match &plan.steps.python {
            Some(step) => step.run(batch, plan.tolerates_flaws)?,
            None => vec![Piece::Rows(batch)],
        };
        pieces.into_iter().map(|piece| piece.map_rows(|batch| Ok(plan.steps.keep_columns(batch)))).collect()
    }

    pub fn shape_as_far_as_python(&mut self, plan: &TablePlan, mut batch: Batch) -> Result<Batch> {
        let mut telling = Vec::new();
        if plan.is_secret {
            telling = leak::find_repeated_coordinates(plan, &batch)?;
            leak::refuse(&plan.moved, telling.iter().copied().filter(|&column| plan.steps.shows(column)))?;
            metadata::clean_style_rows(&plan.moved, &mut batch)?;
        }
        for &index in &plan.required {
            let cells = Cells::new(&batch.columns[index])?;
            let reason = format!("the required column {:?} is empty", plan.selection.rows.columns[index].name);
            let blank = (0..batch.rows).filter(|&row| is_blank(cells.get(row)));
            batch.flaws.extend(blank.map(|row| Fault::new(row, reason.clone())));
        }
        for (index, reprojection) in &plan.geometries {
            let column =
                self.geometry.transform(batch.columns.remove(*index), reprojection.as_deref(), &mut batch.faults)?;
            batch.columns.insert(*index, column);
        }
        for point in &plan.points {
            let column = point.read(&plan.moved, &mut batch)?;
            batch.columns.push(self.geometry.transform(column, point.reprojection.as_deref(), &mut batch.faults)?);
        }
        for pair in &plan.coordinates {
            pair.transform(&plan.moved, &mut batch)?;
        }
        plan.steps.compute(&mut batch)?;
        plan.steps.blank(&telling, &mut batch);
        Ok(batch)
    }
}

fn is_blank(value: Value) -> bool {
    match value {
        Value::Null => true,
        Value::Text(bytes) => str::from_utf8(bytes).is_ok_and(|text| text.trim().is_empty()),
        _ => false,
    }
}
