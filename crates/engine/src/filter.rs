//! A table's `where`. It runs in the reader, so that a row that leaves the filter is a row that is gone.

use datumsync_connector::{At, Batch, Fault, GeometryColumn, Result, Table, Value};
use datumsync_expression::{Expression, Scope};

use crate::{Job, reprojection};

pub(crate) struct Filter(Expression);

impl Filter {
    pub fn new(text: &str, table: &Table, job: &Job) -> Result<Filter> {
        let crs_of = |column: &GeometryColumn| {
            let stated = job.transform.as_ref().filter(|given| given.override_crs || column.crs.is_none());
            match stated.and_then(|given| given.request.from.clone()) {
                None => column.crs.as_ref().map(reprojection::parse).transpose(),
                stated => Ok(stated),
            }
        };
        Expression::condition(text, &Scope { table, variables: &job.variables, crs_of: &crs_of })
            .map(Filter)
            .at("where")
    }

    /// Whether each row stays. One that cannot be judged does, as a faulty row.
    pub fn judge(&self, batch: &mut Batch) -> Result<Vec<bool>> {
        let (mut stays, mut faults) = (Vec::with_capacity(batch.rows), Vec::new());
        self.0.evaluate(batch, |row, outcome| {
            stays.push(!matches!(outcome, Ok(Value::Null | Value::Int(0))));
            faults.extend(outcome.err().map(|why| Fault::new(row, format!("`where` fails: {why}"))));
        })?;
        // An unreadable cell arrives as NULL.
        let cells = batch.cells()?;
        for fault in &batch.faults {
            stays[fault.row] |= self.0.columns().any(|column| cells[column].get(fault.row).is_null());
        }
        batch.faults.extend(faults);
        Ok(stays)
    }
}
