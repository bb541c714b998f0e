//! Rows go in as bound parameters of prepared statements. That needs no `local_infile`, leaves the server nothing to
//! parse, and gives an error where LOAD DATA LOCAL would store a changed value with a warning.

use std::ops::Range;

use datumsync_connector::{Batch, Fault, Key, Result, Value};
use datumsync_sql::list;
use datumsync_sql::target::{Refused, bisect};

use super::declare::MARK;
use crate::catalog::{Attribute, Index, PRIMARY, Relation};
use crate::client::failure::{DUPLICATE, Failure, ServerError};
use crate::client::{Client, Parameters};
use crate::rows::{Layout, MAX_PARAMETERS, holds, statement_size};
use crate::sql::{quote, repeated};

const ROWS_PER_INSERT: usize = 256;

/// The rows that fit their columns, as parameters.
struct Bound {
    parameters: Parameters,
    /// Their numbers among those that were given.
    rows: Vec<usize>,
    refused: Vec<Refused>,
}

#[inline]
fn fit<'a>(attribute: &Attribute, value: Value<'a>, scratch: &'a mut Vec<u8>) -> Result<Value<'a>, String> {
    // The server would put the time or the next number in its place.
    if value.is_null() && !attribute.nullable {
        return Err(format!("the column {:?} may not be NULL", attribute.name));
    }
    attribute.codec.fit(value, scratch).map_err(|unfit| holds(attribute, unfit))
}

pub fn unfit_rows(attributes: &[Attribute], batch: &Batch) -> Result<Vec<Fault>> {
    let (cells, mut scratch) = (batch.cells()?, Vec::new());
    let fault = |row| {
        let mut columns = attributes.iter().zip(&cells);
        let reason = columns.find_map(|(attribute, cells)| fit(attribute, cells.get(row), &mut scratch).err())?;
        Some(Fault::new(row, reason))
    };
    Ok((0..batch.rows).filter_map(fault).collect())
}

/// `finish` may bind more after each row's cells.
fn bind<'a>(
    layout: &Layout,
    count: usize,
    cell: impl Fn(usize, usize) -> Value<'a>,
    finish: impl Fn(usize, &mut Parameters),
) -> Bound {
    let (mut parameters, mut rows, mut refused, mut scratch) =
        (Parameters::default(), Vec::new(), Vec::new(), Vec::new());
    for row in 0..count {
        let start = parameters.count();
        let outcome = layout.attributes.iter().enumerate().try_for_each(|(column, attribute)| {
            fit(attribute, cell(row, column), &mut scratch).map(|value| attribute.codec.bind(value, &mut parameters))
        });
        finish(row, &mut parameters);
        let too_large =
            || "the row is larger than the server takes; run: SET GLOBAL max_allowed_packet = 1073741824;".to_owned();
        match outcome.err().or_else(|| (!fits(layout, &parameters, start..parameters.count())).then(too_large)) {
            None => rows.push(row),
            Some(reason) => {
                parameters.truncate(start);
                refused.push(Refused { row, reason, is_clash: false });
            }
        }
    }
    Bound { parameters, rows, refused }
}

fn fits(layout: &Layout, parameters: &Parameters, range: Range<usize>) -> bool {
    100 + 3 * range.len() + parameters.data(range).len() < layout.max_packet
}

fn refusal(layout: &Layout, row: usize, error: Box<ServerError>) -> Result<Refused> {
    match error.refusal() {
        // Nothing tells an index that the source has dropped from one that the target's user has added.
        Some(reason) if error.code == DUPLICATE && layout.relation.comment.ends_with(MARK) => {
            let reason = format!("{reason}; if the source has no such index any more, run `sync --recopy`");
            Ok(Refused { row, reason, is_clash: true })
        }
        Some(reason) => Ok(Refused { row, reason, is_clash: error.is_clash() }),
        None => Err(Failure::Server(error).into()),
    }
}

pub fn insert<'a>(
    client: &mut Client,
    layout: &Layout,
    count: usize,
    cell: impl Fn(usize, usize) -> Value<'a>,
) -> Result<Vec<Refused>> {
    insert_with(client, layout, count, cell, "")
}

fn insert_with<'a>(
    client: &mut Client,
    layout: &Layout,
    count: usize,
    cell: impl Fn(usize, usize) -> Value<'a>,
    ending: &str,
) -> Result<Vec<Refused>> {
    let Bound { parameters, rows, mut refused } = bind(layout, count, cell, |_, _| ());
    let width = layout.attributes.len();
    let (start, one) = (
        format!("INSERT INTO {} ({}) VALUES", layout.relation.sql_name, layout.sql_columns()),
        format!("({})", repeated("?", width)),
    );
    // InnoDB undoes a statement that fails, and no more.
    let mut attempt = |some: Range<usize>| {
        let sql = format!("{start} {}{ending}", repeated(&one, some.len()));
        match client.send_bound(&sql, &parameters, some.start * width..some.end * width, &mut |_| Ok(())) {
            Err(Failure::Server(error)) => refusal(layout, 0, error).map(Some),
            outcome => Ok(outcome.map(|_| None)?),
        }
    };
    let (mut done, mut by_server) = (0, Vec::new());
    while done < rows.len() {
        let mut size = statement_size((rows.len() - done).min(ROWS_PER_INSERT).min(MAX_PARAMETERS / width));
        while size > 1 && !fits(layout, &parameters, done * width..(done + size) * width) {
            size /= 2;
        }
        bisect(done..done + size, &mut attempt, &mut by_server)?;
        done += size;
    }
    refused.extend(by_server.into_iter().map(|own| Refused { row: rows[own.row], ..own }));
    refused.sort_by_key(|own| own.row);
    Ok(refused)
}

/// Whether inserting a row that exists is sure to meet that very row first. InnoDB tries the primary key before any
/// other index, except for MariaDB's hashed ones.
fn updates_by_insert(layout: &Layout) -> bool {
    let Relation { comment, attributes, indexes, .. } = &*layout.relation;
    let is_key = |index: &Index| {
        index.name == PRIMARY && index.parts.iter().map(|part| &part.0).eq(layout.key().map(|own| &own.name))
    };
    comment.ends_with(MARK)
        && attributes.len() == layout.attributes.len()
        && indexes.iter().any(is_key)
        && indexes.iter().all(|index| index.method != "HASH")
}

pub fn update(client: &mut Client, layout: &Layout, given: &[&[Value]]) -> Result<Vec<Refused>> {
    if updates_by_insert(layout) {
        let assignments = list(layout.attributes.iter().map(|own| format!("{0} = VALUES({0})", quote(&own.name))));
        let ending = format!(" ON DUPLICATE KEY UPDATE {assignments}");
        return insert_with(client, layout, given.len(), |row, column| given[row][column], &ending);
    }
    let tests = layout.tests()?;
    let Bound { parameters, rows, mut refused } = bind(
        layout,
        given.len(),
        |row, column| given[row][column],
        |row, parameters| {
            // A row whose key does not fit is refused for that.
            if let Some(key) = layout.fit_key(&Key::new(layout.table.key.iter().map(|&column| given[row][column]))) {
                let values: Vec<Value> = key.values().collect();
                tests.iter().for_each(|test| test.bind(&values, parameters));
            }
        },
    );
    let assignments = list(layout.attributes.iter().map(|own| format!("{} = ?", quote(&own.name))));
    let conditions: Vec<String> =
        tests.iter().map(|test| format!("{} = {}", test.subject(), test.placeholder())).collect();
    let sql = format!("UPDATE {} SET {assignments} WHERE {}", layout.relation.sql_name, conditions.join(" AND "));
    for (index, error) in client.run_each(&sql, &parameters, layout.attributes.len() + tests.len())? {
        refused.push(refusal(layout, rows[index], error)?);
    }
    Ok(refused)
}

pub fn delete(client: &mut Client, layout: &Layout, keys: &[Key]) -> Result<u64> {
    let (table, mut deleted) = (&layout.relation.sql_name, 0);
    layout.by_keys(keys, &mut |rest, parameters| {
        deleted += client.query_bound(&format!("DELETE {table} FROM {rest}"), parameters, &mut |_| Ok(()))?;
        Ok(())
    })?;
    if keys.iter().any(|key| key.values().any(Value::is_null)) {
        let tests: Vec<String> = layout.key().map(|own| format!("{} IS NULL", quote(&own.name))).collect();
        deleted += client.run(&format!("DELETE FROM {table} WHERE {}", tests.join(" OR ")))?;
    }
    Ok(deleted)
}
