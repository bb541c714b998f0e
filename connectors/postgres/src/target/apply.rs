//! Changes by key. A row that clashes with another waits for the end, when the other may have made way.

use std::collections::HashSet;

use datumsync_connector::{Batch, Error, Fault, Key, Refusal, Result, Table, TableWriter, Value, Written};
use datumsync_sql::target::{MAX_ROUNDS, retry_by_turns};

use super::cascades::Applied;
use super::sets::{self, Counts, Refused};
use super::{PostgresTarget, replace};
use crate::catalog::{Extras, Relation};
use crate::client::Client;
use crate::codec::{Cell, Codec};
use crate::layout::{Field, KEYS_PER_QUERY, Layout, Tuple, Tuples, ordinal};
use crate::sql::{joined, list};

const MAX_WAITING_BYTES: usize = 512 << 20;

pub struct Applier<'a> {
    target: &'a mut PostgresTarget,
    table: &'a Table,
    relation: Relation,
    layout: Layout,
    /// Numbered by their place in `waiting_keys`.
    waiting: Tuples,
    waiting_keys: Vec<Key>,
    /// The stored form of each key written, where two spellings of a key are one here. A row whose key was only
    /// respelled in the source must not be deleted under the old spelling.
    written_keys: Option<HashSet<Vec<u8>>>,
    counts: Counts,
    deleted: u64,
}

impl<'a> Applier<'a> {
    pub fn new(target: &'a mut PostgresTarget, table: &'a Table) -> Result<Self> {
        let layout = target.layout(table, true)?;
        if layout.key.is_empty() {
            return Err(Error::system("changes cannot be applied without a key"));
        }
        let keeps_spelling =
            |&index: &usize| matches!(layout.fields[index].codec, Codec::Int(_) | Codec::Text(_) | Codec::Bytea);
        let may_respell = Extras::of(table).is_none() && !layout.key.iter().all(keeps_spelling);
        let relation = target.existing(&table.name)?;
        let key = layout.key.iter().map(|&index| layout.fields[index].name.clone()).collect();
        target.parts()?.1.applied.push(Applied { relation: relation.clone(), key });
        Ok(Applier {
            relation,
            target,
            table,
            layout,
            waiting: Tuples::default(),
            waiting_keys: Vec::new(),
            written_keys: may_respell.then(HashSet::new),
            counts: Counts::default(),
            deleted: 0,
        })
    }
}

impl TableWriter for Applier<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (cells, mut faults, mut refused) = (batch.cells()?, Vec::new(), Vec::new());
        let tuples = self.layout.encode(&cells, batch.rows, &mut faults);
        let client = &mut self.target.session.db()?.client;
        self.counts += sets::write(sets::upsert, &self.layout, client, &tuples.all(), &mut refused)?;
        for refused in refused {
            let row = refused.tuple.number;
            if refused.error.is_conflict() {
                self.waiting.push(self.waiting_keys.len(), &[refused.tuple.bytes]);
                self.waiting_keys.push(Key::new(self.table.key.iter().map(|&column| cells[column].get(row))));
            } else {
                faults.push(Fault::new(row, refused.reason()));
            }
        }
        if self.waiting.bytes.len() > MAX_WAITING_BYTES {
            return Err(Error::needs_recopy("more than 512 MB of rows clash with other rows of the target"));
        }
        if let Some(written) = &mut self.written_keys {
            let keys = self.layout.keys_only().encode_keys(&batch.keys(self.table)?);
            written.extend(keys.all().iter().map(|tuple| tuple.bytes.to_vec()));
        }
        Ok(faults)
    }

    fn delete(&mut self, keys: &[Key]) -> Result<()> {
        let client = &mut self.target.session.db()?.client;
        let keyed = self.layout.keys_only();
        let tuples = keyed.encode_keys(keys);
        let mut tuples = tuples.all();
        tuples.retain(|tuple| self.written_keys.as_ref().is_none_or(|written| !written.contains(tuple.bytes)));
        let sql =
            format!("DELETE FROM {} AS t USING {} WHERE {}", keyed.relation, keyed.given(), keyed.has_given_key());
        for tuples in tuples.chunks(KEYS_PER_QUERY) {
            self.deleted += client.stream(&sql, &keyed.arrays(tuples)?, &[], &mut |_| Ok(())).map_err(|failure| {
                let is_referenced = failure.is("23503");
                let error = Error::from(failure);
                if is_referenced {
                    error.with_cure("make the foreign key DEFERRABLE, or delete the rows that refer")
                } else {
                    error
                }
            })?;
        }
        // Only an adopted table has rows without a key, and the source has none of them.
        if keys.iter().any(|key| key.values().any(Value::is_null)) {
            let lacks_key = joined(keyed.fields.iter().map(|field| format!("{} IS NULL", field.sql_name())), " OR ");
            let sql = format!("DELETE FROM {} WHERE {lacks_key}", keyed.relation);
            self.deleted += client.stream(&sql, &[], &[], &mut |_| Ok(()))?;
        }
        Ok(())
    }

    fn finish(mut self: Box<Self>) -> Result<Written> {
        let db = self.target.session.db()?;
        let (mut refused, mut refusals) = (Vec::new(), Vec::new());
        retry_by_turns(self.waiting.all(), |tuples| {
            refused.clear();
            for tuples in tuples.chunks(KEYS_PER_QUERY) {
                self.counts += sets::write(sets::upsert, &self.layout, &mut db.client, tuples, &mut refused)?;
            }
            Ok(refused.iter().map(|refused| refused.tuple).collect())
        })?;
        refused.sort_by_key(|refused| refused.tuple.number);
        // Deleting a row that others refer to could cascade.
        if !refused.is_empty() && replace::references(db, &self.relation)?.is_empty() {
            let exchange = Exchange::new(&self.relation, &self.layout);
            for _ in 0..MAX_ROUNDS {
                let tuples: Vec<Tuple> = refused.iter().map(|refused| refused.tuple).collect();
                db.client.run(sets::START)?;
                let (counts, stuck) = exchange.run(&mut db.client, &tuples)?;
                db.client.run(if stuck.is_empty() { sets::KEEP } else { sets::UNDO })?;
                if stuck.is_empty() {
                    self.counts += counts;
                    refused.clear();
                    break;
                }
                refusals.extend(refused.extract_if(.., |refused| stuck.contains(&refused.tuple.number)));
            }
        }
        let refusal = |row: Refused| Refusal { key: self.waiting_keys[row.tuple.number].clone(), reason: row.reason() };
        let refused = refusals.into_iter().chain(refused).map(refusal).collect();
        Ok(Written { inserted: self.counts.inserted, updated: self.counts.updated, deleted: self.deleted, refused })
    }
}

/// Lets rows swap unique values: all are deleted, then inserted again with what their other columns held.
struct Exchange<'a> {
    layout: &'a Layout,
    /// With those other columns at the end, as text.
    whole: Layout,
}

impl<'a> Exchange<'a> {
    fn new(relation: &Relation, layout: &'a Layout) -> Self {
        let mut whole = layout.clone();
        let others = relation.attributes.iter().filter(|own| layout.fields.iter().all(|field| field.name != own.name));
        whole.fields.extend(others.map(|own| Field { codec: Codec::Other, ..Field::new(own, Cell::AsStored) }));
        Exchange { layout, whole }
    }

    /// Returns the numbers of the rows that still clash.
    fn run(&self, client: &mut Client, tuples: &[Tuple]) -> Result<(Counts, HashSet<usize>)> {
        let Layout { relation, fields, .. } = self.layout;
        let others = self.whole.fields[fields.len()..].iter().map(|field| format!("t.{}", field.sql_name()));
        let returned = list(["given.n".to_owned()].into_iter().chain(others));
        let (given, matches) = (self.layout.given(), self.layout.has_given_key());
        let sql = format!("DELETE FROM {relation} AS t USING {given} WHERE {matches} RETURNING {returned}");
        let formats: Vec<bool> = (fields.len()..=self.whole.fields.len()).map(|index| index == fields.len()).collect();
        let (mut old, mut existed) = (Tuples::default(), HashSet::new());
        for tuples in tuples.chunks(KEYS_PER_QUERY) {
            client.stream(&sql, &self.layout.arrays(tuples)?, &formats, &mut |mut row| {
                let tuple = tuples[ordinal(&mut row, tuples.len())?];
                existed.insert(tuple.number);
                old.push(tuple.number, &[tuple.bytes, row.0]);
                Ok(())
            })?;
        }
        let new: Vec<Tuple> = tuples.iter().filter(|tuple| !existed.contains(&tuple.number)).copied().collect();
        let (old, mut refused) = (old.all(), Vec::new());
        for (layout, tuples) in [(&self.whole, &old), (self.layout, &new)] {
            for tuples in tuples.chunks(KEYS_PER_QUERY) {
                sets::write(sets::insert, layout, client, tuples, &mut refused)?;
            }
        }
        let counts = Counts { inserted: new.len() as u64, updated: old.len() as u64 };
        Ok((counts, refused.iter().map(|refused| refused.tuple.number).collect()))
    }
}
