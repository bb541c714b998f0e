//! Cuts the recorded changes into a window, and reads its net effect.

use std::collections::{BTreeMap, HashMap};

use datumsync_connector::{
    Batch, BatchBuilder, Change, Error, Key, Op, PendingChange, Position, Result, Sink, Subscription, Table,
    TableChanges, Value, Window, check_format,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::registry::{CHANGES, DELETE, FORMAT, Feed, INSERT, REFILL, Registry};
use crate::Flavour;
use crate::format::layout::Layout;
use crate::format::read::{KeySet, Reader};
use crate::sqlite::{Db, OUR_PREFIX, has_prefix, join, quote};

const DELETES_PER_MESSAGE: usize = 8192;

/// What a [`Position`] holds.
#[derive(Serialize, Deserialize)]
pub struct Place {
    format: i64,
    pub id: i64,
    token: i64,
    feeds: BTreeMap<i64, FeedPlace>,
}

#[derive(Serialize, Deserialize)]
struct FeedPlace {
    token: i64,
    /// Changes when the table or its triggers are made anew, even with the same text.
    storage: Vec<i64>,
    /// Kept only where a REPLACE can evict a row of another key, which fires no trigger.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    rows: Option<i64>,
    /// A row with a value in the last column. Dropping that column and adding it again empties it, fires no trigger
    /// and leaves the definition as it was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    witness: Option<i64>,
}

impl Place {
    pub fn parse(position: &Position) -> Result<Place> {
        check_format(position.0["format"].as_i64().unwrap_or(0), FORMAT, "the target's position")?;
        Place::deserialize(&position.0).map_err(|_| Error::needs_recopy("the target's position is not of this source"))
    }

    /// Whether the source's history passes through this place, and goes on from it.
    pub fn is_recorded(&self, db: &Db) -> Result<bool> {
        db.exists(&format!("SELECT 1 FROM {CHANGES} WHERE id = ? AND token = ?"), [self.id, self.token])
    }
}

/// A feed's share of a window.
#[derive(Clone, Copy, Default)]
struct Tally {
    first: i64,
    last: i64,
    net_inserts: i64,
    refilled: bool,
}

pub struct OpenWindow {
    feeds: Vec<(Feed, Option<Tally>)>,
}

pub fn open(
    db: &Db,
    flavour: Flavour,
    subscription: &Subscription,
    since: Option<&Position>,
    resuming: &[bool],
) -> Result<(Window, OpenWindow)> {
    let subscriber = &subscription.subscriber;
    let not_deployed = |what: &str| {
        db.fault(format!("capture is not deployed for {what}")).with_cure("run `datumsync deploy PIPELINE`")
    };
    let registry = Registry::read(db)?.filter(|registry| registry.subscribers.contains(subscriber));
    let registry = registry.ok_or_else(|| not_deployed(&format!("pipeline {subscriber}")))?;
    let schema = db.schema()?;
    let mut followed = Vec::new();
    for table in &subscription.tables {
        let feed = registry.feeds.iter().find(|feed| feed.follows(table));
        let found = feed.and_then(|feed| Some((feed, registry.token(subscriber, feed.id)?)));
        let (feed, token) = found.ok_or_else(|| not_deployed(&format!("table {}", table.name)))?;
        if !feed.is_intact(&schema) {
            let cause = format!("the triggers on table {} are missing or altered, so changes were missed", table.name);
            let cure = "run `datumsync deploy PIPELINE`, then `datumsync sync PIPELINE --recopy`";
            return Err(db.fault(cause).with_cure(cure));
        }
        followed.push((table, feed, token));
    }

    let last =
        db.query(&format!("SELECT id, token FROM {CHANGES} ORDER BY id DESC LIMIT 1"), [], |row| row.try_into())?;
    let (id, token) = last.first().copied().unwrap_or((0, 0));
    let mut end = Place { format: FORMAT, id, token, feeds: BTreeMap::new() };
    let since = since.filter(|_| resuming.contains(&true)).map(Place::parse).transpose()?;
    let tallies = since.as_ref().map(|since| tally(db, since, &end)).transpose()?.unwrap_or_default();
    let (mut tables, mut feeds) = (Vec::new(), Vec::new());
    for ((table, feed, token), &is_resuming) in followed.into_iter().zip(resuming) {
        let before = since.as_ref().and_then(|since| since.feeds.get(&feed.id)).filter(|place| place.token == token);
        if is_resuming && before.is_none() {
            let cause = format!("capture of table {} was deployed anew since the target's last run", table.name);
            return Err(Error::needs_recopy(cause).at(db.name().display()));
        }
        let tally = tallies.get(&feed.id).copied();
        let own_names = feed.triggers().map(|(name, _)| name);
        let storage = schema.objects_of(&feed.table).filter(|object| match has_prefix(&object.name, OUR_PREFIX) {
            true => own_names.contains(&object.name),
            false => object.name == object.table,
        });
        let storage: Vec<i64> = storage.map(|object| object.place[0] << 32 | object.place[1]).collect();
        let before = before.filter(|before| is_resuming && before.storage == storage);
        let was_witness = before.and_then(|before| before.witness);
        let is_current = tally.is_none() && before.is_some();
        let (witness, has_lost_value) = question_witness(db, table, was_witness, is_current)?;
        let was_emptied = has_lost_value && !is_recorded(db, feed.id, was_witness, tally)?;
        let before = before.filter(|_| !was_emptied);
        let rows = match before.and_then(|before| before.rows) {
            Some(rows) if tally.is_none() => Some(rows),
            known if known.is_some() || can_evict(db, flavour, table)? => count(db, table)?,
            _ => None,
        };
        tables.push(match (before, tally) {
            _ if !is_resuming => TableChanges::None,
            (Some(_), None) => TableChanges::None,
            (Some(before), Some(tally)) if !tally.refilled && before.rows.map(|n| n + tally.net_inserts) == rows => {
                TableChanges::Recorded
            }
            _ => TableChanges::Incomplete,
        });
        end.feeds.insert(feed.id, FeedPlace { token, storage, rows, witness });
        feeds.push((feed.clone(), tally));
    }
    let position = Position(serde_json::to_value(end).map_err(Error::system)?);
    Ok((Window { position, tables }, OpenWindow { feeds }))
}

fn tally(db: &Db, since: &Place, end: &Place) -> Result<HashMap<i64, Tally>> {
    let mut tallies: HashMap<i64, Tally> = HashMap::new();
    let mut statement = db.prepare(&format!("SELECT id, feed, op FROM {CHANGES} WHERE id > ?"))?;
    let mut rows = statement.query([Value::Int(since.id)])?;
    let mut recorded = 0;
    while rows.advance()? {
        recorded += 1;
        if let [Value::Int(id), Value::Int(feed), Value::Int(op)] = [0, 1, 2].map(|column| rows.get(column)) {
            let tally = tallies.entry(feed).or_insert(Tally { first: id, ..Tally::default() });
            tally.last = id;
            tally.net_inserts += i64::from(op == INSERT) - i64::from(op == DELETE);
            tally.refilled |= op == REFILL;
        }
    }
    if since.is_recorded(db)? && recorded == end.id - since.id {
        return Ok(tallies);
    }
    let cause = "the changes since the target's last run are no longer all there: the source or the target was \
                 restored or replaced, capture was deployed anew, or another pipeline has the same name";
    Err(Error::needs_recopy(cause).at(db.name().display()))
}

/// Returns the witness from now on, and whether the last one has lost its value. A new one is looked for among the
/// first rows, unless the table `is_unedited` since that was last tried.
fn question_witness(db: &Db, table: &Table, last: Option<i64>, is_unedited: bool) -> Result<(Option<i64>, bool)> {
    let fid = table.columns.iter().find(|column| column.is_row_id);
    let Some((fid, column)) = fid.zip(table.columns.last()) else { return Ok((None, false)) };
    let [name, key, column] = [&table.name, &fid.name, &column.name].map(|name| quote(name));
    let ask = |id| db.value::<bool>(&format!("SELECT {column} IS NULL FROM {name} WHERE {key} = ?"), [id]);
    match last.map(ask).transpose()? {
        Some(Some(false)) => Ok((last, false)),
        None if is_unedited => Ok((None, false)),
        answer => {
            let first_rows = format!("SELECT {key} AS id, typeof({column}) AS kind FROM {name} LIMIT 256");
            let search = format!("SELECT id FROM ({first_rows}) WHERE kind <> 'null' LIMIT 1");
            Ok((db.value(&search, [])?, answer == Some(Some(true))))
        }
    }
}

/// Whether the window holds a change to the row with this key.
fn is_recorded(db: &Db, feed: i64, key: Option<i64>, tally: Option<Tally>) -> Result<bool> {
    let sql = format!("SELECT 1 FROM {CHANGES} WHERE id >= ? AND feed = ? AND new_1 = ?");
    tally.map_or(Ok(false), |tally| db.exists(&sql, (tally.first, feed, key)))
}

fn can_evict(db: &Db, flavour: Flavour, table: &Table) -> Result<bool> {
    let key: Vec<&str> = table.key_names().collect();
    Ok(Layout::of(db, flavour, &table.name)?.indexes.iter().any(|index| index.unique && !index.is_exactly(&key)))
}

fn count(db: &Db, table: &Table) -> Result<Option<i64>> {
    db.value(&format!("SELECT count(*) FROM {}", quote(&table.name)), [])
}

/// The first and the last thing that happened to a key in a window.
#[derive(Clone, Copy)]
struct History {
    first: Op,
    last: Op,
}

impl OpenWindow {
    /// Visits the time, key and operation of each change to a table, oldest first.
    fn replay(&self, db: &Db, table: &Table, mut visit: impl FnMut(Value<'_>, &[u8], Op) -> Result<()>) -> Result<()> {
        let outside = || Error::system(format!("table {} is not in the open window", table.name));
        let (feed, tally) = self.feeds.iter().find(|(feed, _)| feed.follows(table)).ok_or_else(outside)?;
        let Some(tally) = tally else { return Ok(()) };
        let width = feed.key.len();
        let keys = join((1..=width).map(|number| format!("old_{number}, new_{number}")), ", ");
        let sql = format!("SELECT time, op, {keys} FROM {CHANGES} WHERE id BETWEEN ? AND ? AND feed = ?");
        let mut statement = db.prepare(&sql)?;
        let mut rows = statement.query([tally.first, tally.last, feed.id].map(Value::Int))?;
        let (mut old, mut new) = (Vec::new(), Vec::new());
        while rows.advance()? {
            for (side, key) in [&mut old, &mut new].into_iter().enumerate() {
                key.clear();
                (0..width).for_each(|part| rows.get(2 + 2 * part + side).encode(key));
            }
            let time = rows.get(0);
            match rows.get(1) {
                Value::Int(REFILL) => {}
                Value::Int(INSERT) => visit(time, &new, Op::Insert)?,
                Value::Int(DELETE) => visit(time, &old, Op::Delete)?,
                _ if old == new => visit(time, &new, Op::Update)?,
                _ => visit(time, &old, Op::Delete).and_then(|()| visit(time, &new, Op::Insert))?,
            }
        }
        Ok(())
    }

    pub fn list(&self, db: &Db, table: &Table, sink: Sink<PendingChange>) -> Result<()> {
        self.replay(db, table, |time, key, op| {
            let time = if let Value::Real(day) = time { timestamp(day) } else { None };
            sink(PendingChange { time, key: Key::from_bytes(key), op })
        })
    }

    pub fn read(&self, db: &Db, flavour: Flavour, table: &Table, retry: &[Key], sink: Sink<Change>) -> Result<()> {
        let mut keys = KeySet::default();
        self.replay(db, table, |_, key, op| {
            keys.push(key, History { first: op, last: op });
            Ok(())
        })?;
        retry.iter().for_each(|key| keys.push(key.as_bytes(), History { first: Op::Update, last: Op::Delete }));
        keys.settle(|history, later| history.last = later.last);

        // A key need not be unique, so even a deleted one may still have a row.
        let layout = Layout::of(db, flavour, &table.name)?;
        let mut is_deleted: Vec<bool> = (0..keys.len()).map(|at| keys.get(at).1.last == Op::Delete).collect();
        Reader::new(db, &layout, &table.keys_only())?.find(
            &keys,
            |history| history.last == Op::Delete,
            |at, _| {
                is_deleted[at] = false;
                Ok(())
            },
        )?;
        send_deletes(&keys, &is_deleted, sink)?;

        let mut is_due: Vec<bool> = is_deleted.iter().map(|deleted| !deleted).collect();
        let reader = Reader::new(db, &layout, table)?;
        let mut builder = BatchBuilder::new(table);
        let mut ops = Vec::new();
        let mut send = |batch: Option<Batch>, ops: &mut Vec<Op>| match batch {
            Some(batch) => sink(Change::Upsert(Batch { ops: Some(std::mem::take(ops)), ..batch })),
            None => Ok(()),
        };
        reader.find(
            &keys,
            |_| true,
            |at, row| {
                is_due[at] = false;
                ops.push(if keys.get(at).1.first == Op::Insert { Op::Insert } else { Op::Update });
                send(reader.push(row, &mut builder)?, &mut ops)
            },
        )?;
        send(builder.finish()?, &mut ops)?;
        // Only a row that was evicted without a record is still due.
        send_deletes(&keys, &is_due, sink)
    }
}

fn send_deletes(keys: &KeySet<History>, is_deleted: &[bool], sink: Sink<Change>) -> Result<()> {
    let mut deleted = (0..keys.len()).filter(|&at| is_deleted[at]).map(|at| Key::from_bytes(keys.get(at).0)).peekable();
    while deleted.peek().is_some() {
        sink(Change::Delete(deleted.by_ref().take(DELETES_PER_MESSAGE).collect()))?;
    }
    Ok(())
}

pub fn timestamp(julian_day: f64) -> Option<Timestamp> {
    const UNIX_EPOCH: f64 = 2_440_587.5;
    Timestamp::from_millisecond(((julian_day - UNIX_EPOCH) * 86_400_000.0).round() as i64).ok()
}
