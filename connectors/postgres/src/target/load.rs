//! A full copy, by binary COPY.
//!
//! One bad row fails a whole COPY, so the rows go in stretches, each under a savepoint and kept until the server has
//! taken it. A stretch that fails is written again as sets.

use datumsync_connector::{Batch, Error, Fault, Key, Refusal, Result, Table, TableWriter, Value, Written};

use super::indexes::repeated_key;
use super::{PostgresTarget, sets};
use crate::codec::Codec;
use crate::layout::{Layout, Tuples};
use crate::sql::list;

const HEADER: &[u8] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const TRAILER: &[u8] = b"\xff\xff";

/// In batches of about half a megabyte.
const LONGEST_STRETCH: usize = 32;
const MAX_STRETCH_BYTES: usize = 24 << 20;

pub struct Loader<'a> {
    target: &'a mut PostgresTarget,
    table: &'a Table,
    layout: Layout,
    /// None if some column has no binary form that we can write.
    copy: Option<String>,
    primary_key: Option<String>,
    restorations: Vec<String>,
    stretch: Vec<Sent>,
    /// Starts at one batch and doubles, so that a table full of bad rows fails early.
    stretch_length: usize,
    rows_taken: usize,
    written: Written,
}

struct Sent {
    /// The key columns alone.
    keys: Batch,
    first_row: usize,
    tuples: Tuples,
}

impl<'a> Loader<'a> {
    pub fn new(target: &'a mut PostgresTarget, table: &'a Table, restorations: Vec<String>) -> Result<Self> {
        let layout = target.layout(table, true)?;
        if layout.fields.is_empty() {
            return Err(Error::data("the table has no columns").with_cure("leave it out with `exclude`"));
        }
        let columns = list(layout.fields.iter().map(|field| field.sql_name()));
        let copy = format!("{}; COPY {} ({columns}) FROM STDIN (FORMAT binary)", sets::START, layout.relation);
        Ok(Loader {
            copy: layout.fields.iter().all(|field| field.codec != Codec::Other).then_some(copy),
            primary_key: target.existing(&table.name)?.primary_key().map(|index| index.name.clone()),
            target,
            table,
            layout,
            restorations,
            stretch: Vec::new(),
            stretch_length: 1,
            rows_taken: 0,
            written: Written::default(),
        })
    }

    /// Returns the refused rows of the stretch's last batch, if `reports_last`. The others go into `written`.
    fn end_stretch(&mut self, reports_last: bool) -> Result<Vec<Fault>> {
        let client = &mut self.target.session.db()?.client;
        let stretch = std::mem::take(&mut self.stretch);
        if self.copy.is_some() && !stretch.is_empty() {
            client.send_copy(&[TRAILER])?;
            let outcome = client.end_copy();
            if sets::settle(client, outcome)?.is_ok() {
                self.written.inserted += stretch.iter().map(|sent| sent.tuples.len() as u64).sum::<u64>();
                self.stretch_length = LONGEST_STRETCH.min(2 * self.stretch_length);
                return Ok(Vec::new());
            }
        }
        self.stretch_length = 1;
        let mut faults = Vec::new();
        for (index, sent) in stretch.iter().enumerate() {
            let mut refused = Vec::new();
            self.written.inserted +=
                sets::write(sets::insert, &self.layout, client, &sent.tuples.all(), &mut refused)?.inserted;
            let cells = sent.keys.cells()?;
            for refused in refused {
                let (row, reason) = (refused.tuple.number, refused.reason());
                if self.primary_key.as_ref().is_some_and(|name| refused.error.is_about(name)) {
                    return Err(repeated_key(self.table));
                } else if reports_last && index + 1 == stretch.len() {
                    faults.push(Fault::new(row, reason));
                } else {
                    let number = cells.is_empty().then_some(Value::Int((sent.first_row + row + 1) as i64));
                    let key = Key::new(cells.iter().map(|column| column.get(row)).chain(number));
                    self.written.refused.push(Refusal { key, reason });
                }
            }
        }
        Ok(faults)
    }
}

impl TableWriter for Loader<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let mut faults = Vec::new();
        let tuples = self.layout.encode(&batch.cells()?, batch.rows, &mut faults);
        if let Some(copy) = &self.copy {
            let client = &mut self.target.session.db()?.client;
            if self.stretch.is_empty() {
                client.start_copy(copy)?;
            }
            client.send_copy(&[if self.stretch.is_empty() { HEADER } else { b"" }, &tuples.bytes])?;
        }
        let columns = self.table.key.iter().map(|&index| batch.columns[index].clone()).collect();
        let keys = Batch { columns, rows: batch.rows, ..Batch::default() };
        self.stretch.push(Sent { keys, first_row: self.rows_taken, tuples });
        self.rows_taken += batch.rows;
        let bytes: usize = self.stretch.iter().map(|sent| sent.tuples.bytes.len()).sum();
        if self.stretch.len() >= self.stretch_length || bytes >= MAX_STRETCH_BYTES {
            faults.extend(self.end_stretch(true)?);
        }
        Ok(faults)
    }

    fn delete(&mut self, _: &[Key]) -> Result<()> {
        Err(Error::system("a full copy deletes nothing"))
    }

    fn finish(mut self: Box<Self>) -> Result<Written> {
        self.end_stretch(false)?;
        self.target.build_indexes(self.table, self.restorations)?;
        Ok(self.written)
    }
}
