//! From the keys that changed to the rows as they are.

use std::collections::{HashMap, HashSet};

use datumsync_connector::{Batch, Change, Key, Op, Result, Sink, Table};

use crate::journal::{self, Event, Spool};
use crate::{KEYS_PER_CALL, Session};

/// Sends the net changes of some [`Event`]s, deletes first. The keys in `retry` count as changed.
pub(super) fn refetch(
    reader: &mut impl Session,
    table: &Table,
    events: &Spool,
    retry: &[Key],
    sink: Sink<Change>,
) -> Result<()> {
    let finds =
        |keys: &[Key]| existing(reader, table, keys).map(|found| keys.iter().map(|key| found.contains(key)).collect());
    let present = send_deletes(events, retry, KEYS_PER_CALL, finds, sink)?;
    in_calls(&present, KEYS_PER_CALL, |keys, ops| {
        let wanted: HashMap<&Key, Op> = keys.iter().zip(ops.iter().copied()).collect();
        reader.fetch(table, keys, &mut |batch| {
            let ops: Vec<Option<Op>> = batch.keys(table)?.iter().map(|key| wanted.get(key).copied()).collect();
            let batch = batch.filter(&ops.iter().map(Option::is_some).collect::<Vec<_>>())?;
            let ops = Some(ops.into_iter().flatten().collect());
            if batch.rows == 0 { Ok(()) } else { sink(Change::Upsert(Batch { ops, ..batch })) }
        })
    })
}

/// Sends the keys that are gone, and returns an [`Event`] for each of the others. `finds` says for each of some keys
/// whether the table has it.
pub fn send_deletes(
    events: &Spool,
    retry: &[Key],
    keys_per_call: usize,
    mut finds: impl FnMut(&[Key]) -> Result<Vec<bool>>,
    sink: Sink<Change>,
) -> Result<Spool> {
    let (mut present, mut doubtful) = (Spool::default(), Spool::default());
    journal::net(events, retry, |net| {
        let event = Event { op: if net.is_new { Op::Insert } else { Op::Update }, time: 0, key: net.key.as_bytes() };
        event.write(&[], if net.may_be_gone { &mut doubtful } else { &mut present })
    })?;
    in_calls(&doubtful, keys_per_call, |keys, ops| {
        let mut gone = Vec::new();
        for ((key, &op), is_found) in keys.iter().zip(ops).zip(finds(keys)?) {
            match is_found {
                true => Event { op, time: 0, key: key.as_bytes() }.write(&[], &mut present)?,
                false => gone.push(key.clone()),
            }
        }
        if gone.is_empty() { Ok(()) } else { sink(Change::Delete(gone)) }
    })?;
    Ok(present)
}

/// A set that has those of the keys that a table has, to the byte.
pub(crate) fn existing(session: &mut impl Session, table: &Table, keys: &[Key]) -> Result<HashSet<Key>> {
    let (keys_only, mut found) = (Table { native: table.native.clone(), ..table.keys_only() }, HashSet::new());
    for keys in keys.chunks(KEYS_PER_CALL) {
        session.fetch(&keys_only, keys, &mut |batch| batch.keys(&keys_only).map(|keys| found.extend(keys)))?;
    }
    Ok(found)
}

/// Gives `call` the keys of some [`Event`]s, and what happened to each.
pub fn in_calls(events: &Spool, keys_per_call: usize, mut call: impl FnMut(&[Key], &[Op]) -> Result<()>) -> Result<()> {
    let (mut keys, mut ops) = (Vec::new(), Vec::new());
    events.for_each(|record| {
        let event = Event::read(record)?;
        keys.push(Key::from_bytes(event.key));
        ops.push(event.op);
        if keys.len() < keys_per_call { Ok(()) } else { call(&std::mem::take(&mut keys), &std::mem::take(&mut ops)) }
    })?;
    if keys.is_empty() { Ok(()) } else { call(&keys, &ops) }
}
