//! Coordinates that stand in a pair of columns. Text stays text, with its decimal mark and its decimals.

use std::sync::Arc;

use datumsync_connector::{Batch, BatchBuilder, Cells, Column, Error, Fault, Result, Table, Value};

use super::is_blank;
use crate::reprojection::Reprojection;
use datumsync_connector::spelling::{Misspelt, Number};

/// A millimetre, and about a tenth of one.
const LEAST_DECIMALS_IN_METRES: usize = 3;
const LEAST_DECIMALS_IN_DEGREES: usize = 9;

/// How far blank or dropped columns may have moved a column from its position in the file.
const MOST_SKIPPED_COLUMNS: usize = 16;

pub(crate) struct CoordinatePair {
    /// East, north.
    pub columns: [usize; 2],
    pub reprojection: Arc<Reprojection>,
}

/// A cell's number and, if it was text, its decimals and their mark.
#[derive(Clone, Copy)]
pub(super) struct Ordinate {
    pub value: f64,
    spelling: Option<(usize, char)>,
}

impl CoordinatePair {
    /// Refuses a column that has a coordinate's heading but is in no pair, and so would keep its old values.
    pub(crate) fn refuse_twins(pairs: &[CoordinatePair], table: &Table) -> Result<()> {
        let named: Vec<usize> = pairs.iter().flat_map(|pair| pair.columns).collect();
        for (index, column) in table.columns.iter().enumerate().filter(|(index, _)| !named.contains(index)) {
            // Readers add its position to a repeated heading. `X_2000` is a name of its own.
            let is_position =
                |n: &str| n.parse::<usize>().is_ok_and(|n| (index..=index + MOST_SKIPPED_COLUMNS).contains(&n));
            let heading = column.name.rsplit_once('_').filter(|(_, n)| is_position(n)).map(|(heading, _)| heading);
            let is_twin =
                |own: &&String| heading.into_iter().chain([&*column.name]).any(|name| own.eq_ignore_ascii_case(name));
            if let Some(own) = named.iter().map(|&index| &table.columns[index].name).find(is_twin) {
                let cause =
                    format!("column {:?} repeats the heading {own:?}, and would not be transformed", column.name);
                return Err(Error::data(cause).with_cure("add its pair to `coordinates`, drop it, or rename it"));
            }
        }
        Ok(())
    }

    pub(super) fn read(&self, cells: &[Cells; 2], row: usize) -> Result<Option<[Ordinate; 2]>, (usize, Misspelt)> {
        read_pair(cells, row, self.reprojection.takes_degrees())
    }

    pub(super) fn cells<'a>(&self, batch: &'a Batch) -> Result<[Cells<'a>; 2]> {
        Ok([Cells::new(&batch.columns[self.columns[0]])?, Cells::new(&batch.columns[self.columns[1]])?])
    }

    pub(super) fn transform(&self, target: &Table, batch: &mut Batch) -> Result<()> {
        let cells = self.cells(batch)?;
        let (mut faults, mut points) = (Vec::new(), Vec::new());
        for row in 0..batch.rows {
            match self.read(&cells, row) {
                Ok(point) => points.extend(point.map(|point| (row, point))),
                Err((axis, why)) => faults.push(misspelt(row, &target.columns[self.columns[axis]], why)),
            }
        }
        drop(cells);
        let [mut east, mut north] =
            [0, 1].map(|axis| points.iter().map(|(_, point)| point[axis].value).collect::<Vec<_>>());
        if !points.is_empty() {
            faults.extend(self.reprojection.apply(&mut east, &mut north, None)?.iter().map(|fault| Fault {
                cure: Some("If every row is so, swap the east and north columns (--east, --north), or check the CRSs"),
                ..Fault::new(points[fault.index].0, format!("the coordinates cannot be transformed: {}", fault.reason))
            }));
        }
        let least_decimals =
            if self.reprojection.gives_degrees() { LEAST_DECIMALS_IN_DEGREES } else { LEAST_DECIMALS_IN_METRES };
        // A whole number shows no mark of its own, and takes that of its neighbours.
        let mut spellings = points.iter().flat_map(|(_, point)| point).filter_map(|ordinate| ordinate.spelling);
        let usual_mark = spellings.find(|(decimals, _)| *decimals > 0).map_or('.', |(_, mark)| mark);
        for (axis, values) in [east, north].iter().enumerate() {
            let index = self.columns[axis];
            let (cells, mut builder) =
                (Cells::new(&batch.columns[index])?, BatchBuilder::of_column(&target.columns[index].kind));
            let mut moved = points.iter().zip(values).peekable();
            for row in 0..batch.rows {
                match moved.next_if(|((at, _), _)| *at == row).map(|((_, point), value)| (point[axis].spelling, *value))
                {
                    None => builder.push(0, cells.get(row)),
                    Some((None, value)) => builder.push(0, Value::Real(value)),
                    Some((Some((decimals, mark)), value)) => {
                        let text = format!("{value:.0$}", decimals.max(least_decimals));
                        let has_comma = (if decimals > 0 { mark } else { usual_mark }) == ',';
                        builder.push(0, Value::text(&if has_comma { text.replace('.', ",") } else { text }));
                    }
                }
            }
            batch.columns[index] = builder.finish_column()?;
        }
        batch.faults.extend(faults);
        Ok(())
    }
}

/// The row's point, or the axis at fault. A row with both cells blank has none.
pub(super) fn read_pair(
    cells: &[Cells; 2],
    row: usize,
    is_in_degrees: bool,
) -> Result<Option<[Ordinate; 2]>, (usize, Misspelt)> {
    let ordinate = |axis: usize| match cells[axis].get(row) {
        value if is_blank(value) => Err((axis, "is empty")),
        Value::Int(value) => Ok(Ordinate { value: value as f64, spelling: None }),
        Value::Real(value) => Ok(Ordinate { value, spelling: None }),
        Value::Text([b'#', ..]) => Err((axis, "is a formula that failed or was never calculated")),
        Value::Text(text) => Number::parse(&String::from_utf8_lossy(text), is_in_degrees)
            .map(|number| Ordinate { value: number.value(), spelling: Some((number.decimals(), number.mark)) })
            .map_err(|why| (axis, why)),
        Value::Null | Value::Blob(_) => Err((axis, "is not a number")),
    };
    if cells.iter().all(|cells| is_blank(cells.get(row))) { Ok(None) } else { Ok(Some([ordinate(0)?, ordinate(1)?])) }
}

pub(super) fn misspelt(row: usize, column: &Column, why: Misspelt) -> Fault {
    Fault::new(row, format!("the coordinate in column {:?} {why}", column.name))
}
