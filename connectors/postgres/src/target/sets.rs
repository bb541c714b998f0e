//! Rows written as sets, one statement for many. When the server refuses a set, halving it finds the rows at fault.

use std::ops::AddAssign;

use datumsync_connector::{Error, Result};

use crate::client::failure::ServerError;
use crate::client::{Client, Failure, Outcome};
use crate::layout::{Layout, Tuple, ordinal};
use crate::sql::list;

pub const START: &str = "SAVEPOINT datumsync";
pub const KEEP: &str = "RELEASE datumsync";
pub const UNDO: &str = "ROLLBACK TO datumsync; RELEASE datumsync";

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub inserted: u64,
    pub updated: u64,
}

impl AddAssign for Counts {
    fn add_assign(&mut self, other: Counts) {
        self.inserted += other.inserted;
        self.updated += other.updated;
    }
}

pub struct Refused<'a> {
    pub tuple: Tuple<'a>,
    pub error: Box<ServerError>,
}

impl Refused<'_> {
    pub fn reason(&self) -> String {
        format!("the target refuses it: {}", self.error.refusal().unwrap_or_default())
    }
}

/// Writes a set, leniently or not.
pub type Statement = fn(&Layout, &mut Client, &[Tuple], bool) -> Outcome<Counts>;

/// Ends the savepoint that [`START`] set. Returns the server's refusal of some row, if that is the outcome.
pub fn settle<T>(client: &mut Client, outcome: Outcome<T>) -> Result<Result<T, Box<ServerError>>> {
    match outcome {
        Ok(value) => client.run(KEEP).map(|()| Ok(value)),
        Err(Failure::Server(error)) if error.refusal().is_some() => client.run(UNDO).map(|()| Err(error)),
        Err(failure) => Err(failure),
    }
    .map_err(Error::from)
}

/// Writes every row that the server takes, and adds the others to `refused`.
pub fn write<'a>(
    statement: Statement,
    layout: &Layout,
    client: &mut Client,
    tuples: &[Tuple<'a>],
    refused: &mut Vec<Refused<'a>>,
) -> Result<Counts> {
    let mut counts = Counts::default();
    let mut sets = vec![(tuples, tuples.len() == 1)];
    while let Some((set, is_lenient)) = sets.pop().filter(|(set, _)| !set.is_empty()) {
        client.run(START)?;
        let outcome = statement(layout, client, set, is_lenient);
        match (settle(client, outcome)?, set) {
            (Ok(written), _) => counts += written,
            (Err(error), &[tuple]) => refused.push(Refused { tuple, error }),
            (Err(_), _) => sets.extend(set.chunks(set.len().div_ceil(2)).rev().map(|half| (half, true))),
        }
    }
    Ok(counts)
}

fn writable(layout: &Layout) -> impl Iterator<Item = usize> {
    (0..layout.fields.len()).filter(|&index| !layout.fields[index].is_generated)
}

pub fn insert(layout: &Layout, client: &mut Client, tuples: &[Tuple], is_lenient: bool) -> Outcome<Counts> {
    let sql = format!(
        "INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE SELECT {} FROM {}",
        layout.relation,
        list(writable(layout).map(|index| layout.fields[index].sql_name())),
        list(writable(layout).map(|index| layout.value(index, is_lenient))),
        layout.given()
    );
    Ok(Counts { inserted: client.stream(&sql, &layout.arrays(tuples)?, &[], &mut |_| Ok(()))?, updated: 0 })
}

/// Not `ON CONFLICT`, which needs a unique index and would build a whole new row for a table with extra columns.
pub fn upsert(layout: &Layout, client: &mut Client, tuples: &[Tuple], is_lenient: bool) -> Outcome<Counts> {
    let assignment =
        |index: usize| format!("{} = {}", layout.fields[index].sql_name(), layout.value(index, is_lenient));
    let assignments = list(writable(layout).filter(|index| !layout.key.contains(index)).map(assignment));
    let (table, given, matches) = (&layout.relation, layout.given(), layout.has_given_key());
    let sql = match assignments.is_empty() {
        true => format!("SELECT given.n FROM {given} JOIN {table} AS t ON {matches}"),
        false => format!("UPDATE {table} AS t SET {assignments} FROM {given} WHERE {matches} RETURNING given.n"),
    };
    let mut is_new = vec![true; tuples.len()];
    client.stream(&sql, &layout.arrays(tuples)?, &[true], &mut |mut row| {
        is_new[ordinal(&mut row, tuples.len())?] = false;
        Ok(())
    })?;
    let new: Vec<Tuple> = tuples.iter().zip(is_new).filter(|(_, is_new)| *is_new).map(|(tuple, _)| *tuple).collect();
    let inserted = if new.is_empty() { 0 } else { insert(layout, client, &new, is_lenient)?.inserted };
    Ok(Counts { inserted, updated: (tuples.len() - new.len()) as u64 })
}
