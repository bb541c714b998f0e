//! Patches coordinates where they lie in a column of WKB.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use datumsync_connector::wkb::{self, Run};
use datumsync_connector::{Error, Fault, Result};

use crate::reprojection::Reprojection;

#[derive(Default)]
pub(super) struct Mover {
    /// Points without and with a height go through the kernel apart, so neither depends on its neighbours.
    points: [Points; 2],
}

#[derive(Default)]
struct Points {
    /// Each run, placed in the whole column's bytes, with its row.
    runs: Vec<(Run, usize)>,
    east: Vec<f64>,
    north: Vec<f64>,
    height: Vec<f64>,
}

impl Mover {
    /// Without a reprojection, only checks that each geometry is whole.
    pub fn transform(
        &mut self,
        column: ArrayRef,
        reprojection: Option<&Reprojection>,
        faults: &mut Vec<Fault>,
    ) -> Result<ArrayRef> {
        let geometries = column.as_binary_opt::<i32>().cloned();
        let geometries = geometries.ok_or_else(|| Error::data("a geometry column holds values that are not WKB"))?;
        self.points.iter_mut().for_each(|points| points.runs.clear());
        for (row, geometry) in geometries.iter().enumerate() {
            let start = geometries.value_offsets()[row] as usize;
            let visit = |run: Run| {
                self.points[usize::from(run.shape.has_z)].runs.push((Run { offset: start + run.offset, ..run }, row));
            };
            if let Some(Err(reason)) = geometry.map(|geometry| wkb::walk(geometry, visit)) {
                faults.push(Fault::new(row, reason));
            }
        }
        let Some(reprojection) = reprojection else { return Ok(column) };
        // With the last other reference gone, the bytes are ours to change without a copy.
        drop(column);
        let (offsets, bytes, nulls) = geometries.into_parts();
        let mut bytes = bytes.into_vec().unwrap_or_else(|shared| shared.to_vec());
        let [flat, raised] = &mut self.points;
        flat.transform::<false>(&mut bytes, reprojection, faults)?;
        raised.transform::<true>(&mut bytes, reprojection, faults)?;
        Ok(Arc::new(BinaryArray::new(offsets, bytes.into(), nulls)))
    }
}

impl Points {
    fn transform<const Z: bool>(
        &mut self,
        bytes: &mut [u8],
        reprojection: &Reprojection,
        faults: &mut Vec<Fault>,
    ) -> Result<()> {
        let count = self.runs.iter().map(|(run, _)| run.points).sum();
        if count == 0 {
            return Ok(());
        }
        self.east.resize(count, 0.0);
        self.north.resize(count, 0.0);
        self.height.resize(count, 0.0);
        let (east, north, height) = (&mut self.east[..count], &mut self.north[..count], &mut self.height[..count]);
        let mut index = 0;
        for (run, _) in &self.runs {
            for point in bytes[run.range()].chunks_exact(run.stride()) {
                (east[index], north[index]) = (run.read(point, 0), run.read(point, 1));
                if Z {
                    height[index] = run.read(point, 2);
                }
                index += 1;
            }
        }
        let mut failed = reprojection.apply(east, north, Z.then_some(&mut *height))?.into_iter().peekable();
        index = 0;
        for &(run, row) in &self.runs {
            for point in bytes[run.range()].chunks_exact_mut(run.stride()) {
                run.write(point, 0, east[index]);
                run.write(point, 1, north[index]);
                if Z {
                    run.write(point, 2, height[index]);
                }
                index += 1;
            }
            if let Some(first) = failed.next_if(|fault| fault.index < index) {
                let fault = Fault::new(row, format!("the geometry cannot be transformed: {}", first.reason));
                faults.push(Fault {
                    cure: Some("If every row is so, check the CRSs, and that east comes first"),
                    ..fault
                });
                while failed.next_if(|fault| fault.index < index).is_some() {}
            }
        }
        Ok(())
    }
}
