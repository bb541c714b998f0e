//! Keeps a file that is cut inside its last cell from overwriting the whole value of an earlier version.
//!
//! Where the target holds that value as it was written, the two are compared. Elsewhere the sign is a last row
//! whose hash has changed while it or its file has become shorter.

use datumsync_connector::{Batch, BatchBuilder, ColumnType, Error, Op, OpenRow, Result, Table, Value};

use crate::cast::cast;
use crate::plan::TablePlan;
use crate::select::without_columns;
use crate::{Job, Mode, Run};

fn seems_cut(line: u64, sign: &str) -> Error {
    Error::data(format!("the file seems cut short: its last line has no line end, and {sign}"))
        .with_cure("fetch it again; if it is whole, end its last line, or pass --allow-mass-change once")
        .at(format_args!("line {line}"))
}

/// The target's column that holds the row's last cell unchanged, under a key to find it by.
fn stored_column(job: &Job, plan: &TablePlan, row: &OpenRow) -> Option<usize> {
    let (selection, (name, _)) = (&plan.selection, row.cells.last()?);
    let index = plan.moved.column_index(name)?;
    let is_altered = plan.is_transformed(index) || selection.rule.computes(name) || selection.rule.python.is_some();
    let is_stored = job.mode != Mode::Feed && !selection.is_keyless() && !is_altered;
    plan.target.column_index(selection.rule.new_name(name)).filter(|_| is_stored)
}

impl Run<'_> {
    /// For a table that is `stored` in the target.
    pub(crate) fn refuse_cut_values(&mut self, plan: &TablePlan, stored: &Table) -> Result<()> {
        let selection = &plan.selection;
        for row in &selection.source.open_rows {
            let (Some(column), Some((_, text))) = (stored_column(self.job, plan, row), row.cells.last()) else {
                continue;
            };
            let is_other = |index: &usize| *index != column && !plan.target.key.contains(index);
            let others: Vec<usize> = (0..plan.target.columns.len()).filter(is_other).collect();
            let wanted = without_columns(plan.target.clone(), &others);
            let column = &plan.target.columns[column];
            let mut batch = as_batch(&selection.source, row)?;
            cast(&selection.typed_source(), &selection.casts, &mut batch)?;
            let (Some(index), Some(_), []) =
                (wanted.column_index(&column.name), stored.column_index(&column.name), &batch.flaws[..])
            else {
                continue;
            };
            self.target.fetch(&wanted, &batch.keys(&selection.source)?, &mut |old| {
                let cells = old.cells()?;
                match (0..old.rows).any(|at| goes_on(cells[index].get(at), text, &column.kind)) {
                    true => Err(seems_cut(row.line, "its last value is only the start of the one in the target")),
                    false => Ok(()),
                }
            })?;
        }
        Ok(())
    }
}

fn as_batch(table: &Table, row: &OpenRow) -> Result<Batch> {
    let mut builder = BatchBuilder::new(table);
    for (index, column) in table.columns.iter().enumerate() {
        let cell = row.cells.iter().find(|(name, _)| name.eq_ignore_ascii_case(&column.name));
        let cell = cell.filter(|_| !matches!(column.kind, ColumnType::Geometry(_)));
        builder.push(index, cell.map_or(Value::Null, |(_, text)| Value::text(text)));
    }
    Ok(Batch { columns: builder.finish_columns()?, rows: 1, ..Batch::default() })
}

/// Whether a stored value is the text and more. A typed column adds zeros of its own, and has its own decimal mark.
fn goes_on(stored: Value, text: &str, kind: &ColumnType) -> bool {
    let whole = if stored == Value::Null { String::new() } else { stored.to_string() };
    if matches!(kind, ColumnType::Text { .. }) {
        return whole.strip_prefix(text).is_some_and(|rest| !rest.is_empty());
    }
    let text = text.trim().replace(',', ".");
    let has_more = |rest: &str| rest.contains(|digit| ('1'..='9').contains(&digit));
    let has_lost_zeros = |rest: &str| rest.starts_with('0') && text.parse::<i64>().is_ok();
    whole.strip_prefix(&text).is_some_and(|rest| has_more(rest) || has_lost_zeros(rest))
}

/// What a comparison with the stored hashes shows of a file's open rows.
#[derive(Default)]
pub(crate) struct CutSigns {
    rows: usize,
    changed_rows: usize,
    /// The lines of the open rows that may overwrite something, as a new key does not.
    suspects: Vec<u64>,
}

impl CutSigns {
    pub fn observe(&mut self, table: &Table, batch: &Batch, ops: &[Option<Op>]) {
        let Some(places) = batch.places.as_ref().filter(|_| !table.open_rows.is_empty()) else { return };
        self.rows += batch.rows;
        for (&line, op) in places.numbers.iter().zip(ops).filter(|(_, op)| op.is_some()) {
            self.changed_rows += 1;
            if (table.key.is_empty() || *op == Some(Op::Update)) && table.open_rows.iter().any(|row| row.line == line) {
                self.suspects.push(line);
            }
        }
    }

    pub fn judge(&self, job: &Job, plan: &TablePlan) -> Result<()> {
        // Where most rows change from one version to the next, that the last one does says nothing.
        let are_changes_rare = self.changed_rows <= 1 + self.rows / 2 && !plan.selection.is_keyless();
        let is_cut = |row: &&OpenRow| {
            let is_read = row.cells.last().is_some_and(|(name, _)| plan.moved.column_index(name).is_some());
            let is_short = (row.has_shrunk && self.changed_rows == 1) || (row.falls_short && are_changes_rare);
            is_read && is_short && self.suspects.contains(&row.line) && stored_column(job, plan, row).is_none()
        };
        let cut = plan.selection.source.open_rows.iter().find(is_cut);
        cut.map_or(Ok(()), |row| Err(seems_cut(row.line, "has changed, while it or the file has become shorter")))
    }
}
