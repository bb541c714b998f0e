//! The tables and triggers of capture, as they stand in a file.
//!
//! A feed is a table followed by one key: three triggers that append to the one change table. Change ids have no
//! gaps, and the last consumed change stays behind, emptied. So ids are never reused, without the page that
//! AUTOINCREMENT would add to every edit, and a position proves itself by that row's random token.

use datumsync_connector::{At, Result, Table, check_format};

use crate::sqlite::{Db, OUR_PREFIX, ObjectKind, Schema, has_prefix, join, quote, same_name};

pub const FORMAT: i64 = 1;
pub const CHANGES: &str = "gpkg_datumsync_changes";

/// Names and columns. No constraint guards the changes, so no conflict clause of an editor's can skip one.
pub const TABLES: [(&str, &str); 5] = [
    ("gpkg_datumsync_capture", "(format INTEGER NOT NULL)"),
    (CHANGES, "(id INTEGER PRIMARY KEY, token, time, feed, op, old_1, new_1)"),
    ("gpkg_datumsync_feeds", "(id INTEGER PRIMARY KEY, table_name TEXT NOT NULL, key_columns TEXT NOT NULL)"),
    (
        "gpkg_datumsync_subscribers",
        "(name TEXT PRIMARY KEY, acknowledged INTEGER NOT NULL, acknowledged_at REAL) WITHOUT ROWID",
    ),
    (
        "gpkg_datumsync_subscriptions",
        "(subscriber TEXT, feed INTEGER, token INTEGER NOT NULL, PRIMARY KEY (subscriber, feed)) WITHOUT ROWID",
    ),
];

/// The values of the change table's `op`. They are small integers, which take the least room and time.
pub const INSERT: i64 = 0;
pub const UPDATE: i64 = 1;
pub const DELETE: i64 = 2;
/// Every row was replaced at once.
pub const REFILL: i64 = 3;

#[derive(Clone)]
pub struct Feed {
    pub id: i64,
    pub table: String,
    pub key: Vec<String>,
}

impl Feed {
    pub fn follows(&self, table: &Table) -> bool {
        same_name(&self.table, &table.name)
            && self.key.len() == table.key.len()
            && self.key.iter().zip(table.key_names()).all(|(own, other)| same_name(own, other))
    }

    /// Names and statements.
    pub fn triggers(&self) -> [(String, String); 3] {
        let events: [(&str, i64, &[&str]); 3] =
            [("insert", INSERT, &["new"]), ("update", UPDATE, &["old", "new"]), ("delete", DELETE, &["old"])];
        events.map(|(event, op, sides)| {
            let cells = || sides.iter().flat_map(|side| (1..).zip(&self.key).map(move |column| (side, column)));
            let name = format!("{OUR_PREFIX}{}_{event}", self.id);
            let sql = format!(
                "CREATE TRIGGER {name} AFTER {} ON {} BEGIN INSERT INTO {CHANGES} (token, time, feed, op, {}) \
                 VALUES (random(), julianday(), {}, {op}, {}); END",
                event.to_ascii_uppercase(),
                quote(&self.table),
                join(cells().map(|(side, (number, _))| format!("{side}_{number}")), ", "),
                self.id,
                join(cells().map(|(side, (_, column))| format!("{side}.{}", quote(column))), ", "),
            );
            (name, sql)
        })
    }

    pub fn is_intact(&self, schema: &Schema) -> bool {
        self.triggers().iter().all(|(_, sql)| schema.objects_of(&self.table).any(|object| object.sql == *sql))
    }
}

pub struct Follower {
    pub subscriber: String,
    pub feed: i64,
    /// Renewed whenever changes may have gone unrecorded.
    pub token: i64,
}

pub struct Registry {
    pub feeds: Vec<Feed>,
    pub followers: Vec<Follower>,
    pub subscribers: Vec<String>,
}

impl Registry {
    /// None unless all of it is there.
    pub fn read(db: &Db) -> Result<Option<Registry>> {
        if !is_installed(db)? {
            return Ok(None);
        }
        let lost_changes =
            format!("SELECT 1 FROM gpkg_datumsync_subscribers WHERE acknowledged NOT IN (SELECT id FROM {CHANGES})");
        if db.exists(&lost_changes, [])? {
            return Ok(None);
        }
        let feeds = db.query("SELECT id, table_name, key_columns FROM gpkg_datumsync_feeds", [], |row| {
            let key = serde_json::from_str(&row.get::<_, String>(2)?).unwrap_or_default();
            Ok(Feed { id: row.get(0)?, table: row.get(1)?, key })
        })?;
        let followers = db.query("SELECT subscriber, feed, token FROM gpkg_datumsync_subscriptions", [], |row| {
            Ok(Follower { subscriber: row.get(0)?, feed: row.get(1)?, token: row.get(2)? })
        })?;
        Ok(Some(Registry {
            feeds,
            followers,
            subscribers: db.column("SELECT name FROM gpkg_datumsync_subscribers", [])?,
        }))
    }

    pub fn token(&self, subscriber: &str, feed: i64) -> Option<i64> {
        self.followers.iter().find(|each| each.feed == feed && each.subscriber == subscriber).map(|each| each.token)
    }
}

pub fn is_installed(db: &Db) -> Result<bool> {
    if !db.has_table(TABLES[0].0)? {
        return Ok(false);
    }
    let format: Option<i64> = db.value("SELECT max(format) FROM gpkg_datumsync_capture", [])?;
    check_format(format.unwrap_or(0), FORMAT, "its capture").at(db.name.display())?;
    TABLES.iter().try_fold(format.is_some(), |so_far, (name, _)| Ok(so_far && db.has_table(name)?))
}

pub fn our_triggers(schema: &Schema) -> impl Iterator<Item = &str> {
    let triggers = schema.objects.iter().filter(|object| object.kind == ObjectKind::Trigger);
    triggers.map(|trigger| trigger.name.as_str()).filter(|name| has_prefix(name, OUR_PREFIX))
}

/// Tells the subscribers of a table that its rows were replaced while its triggers were away.
pub fn record_refill(db: &Db, table: &str) -> Result<()> {
    if is_installed(db)? {
        let sql = format!(
            "INSERT INTO {CHANGES} (token, time, feed, op) \
             SELECT random(), julianday(), id, {REFILL} FROM gpkg_datumsync_feeds WHERE table_name = ? COLLATE NOCASE"
        );
        db.execute(&sql, [table])?;
    }
    Ok(())
}
