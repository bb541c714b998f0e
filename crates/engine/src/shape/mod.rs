//! Turns a batch of source rows into target rows.

mod coordinates;
mod geometry;
mod leak;
mod metadata;

use datumsync_connector::{Batch, Cells, Fault, Result, Value};

pub(crate) use coordinates::CoordinatePair;
pub(crate) use metadata::withhold_metadata;

use crate::plan::TablePlan;

/// One thread's buffers, reused from batch to batch.
#[derive(Default)]
pub(crate) struct Shaper {
    geometry: geometry::Mover,
}

impl Shaper {
    pub fn shape(&mut self, plan: &TablePlan, mut batch: Batch) -> Result<Batch> {
        if plan.is_secret {
            leak::refuse_repeated_coordinates(plan, &batch)?;
            metadata::clean_style_rows(&plan.target, &mut batch)?;
        }
        for &index in &plan.required {
            let cells = Cells::new(&batch.columns[index])?;
            let reason = format!("the required column {:?} is empty", plan.selection.rows.columns[index].name);
            let blank = (0..batch.rows).filter(|&row| is_blank(cells.get(row)));
            batch.flaws.extend(blank.map(|row| Fault { row, reason: reason.clone() }));
        }
        for (index, reprojection) in &plan.geometries {
            let column =
                self.geometry.transform(batch.columns.remove(*index), reprojection.as_deref(), &mut batch.faults)?;
            batch.columns.insert(*index, column);
        }
        for pair in &plan.coordinates {
            pair.transform(&plan.target, &mut batch)?;
        }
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
