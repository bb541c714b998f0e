//! Which feeds and subscribers a database has, and whether their objects are whole.

use std::collections::BTreeMap;

use datumsync_connector::Result;
use jiff::Timestamp;
use serde::Deserialize;

use crate::capture::Snapshot;
use crate::capture::position::Followed;
use crate::catalog::{Attribute, Member};
use crate::check_format;
use crate::client::malformed;
use crate::codec::Codec;
use crate::session::Db;

pub const FORMAT: u32 = 1;

pub struct Registry {
    pub objects: Objects,
    pub subscribers: Vec<SubscriberRow>,
    pub feeds: Vec<Feed>,
}

#[derive(Deserialize)]
pub struct Objects {
    pub has_schema: bool,
    /// How many of the registry's three tables and one function exist.
    parts: u32,
    label: Option<String>,
    pub owner: Option<String>,
    /// The feeds that have a change table or a function, registered or not.
    pub feeds: Vec<u32>,
}

#[derive(Deserialize)]
pub struct SubscriberRow {
    pub name: String,
    pub reader: String,
    pub system: String,
    pub consumed: Snapshot,
    pub acknowledged_at: Option<Timestamp>,
}

#[derive(Deserialize)]
pub struct Feed {
    pub id: u32,
    source: u32,
    key: Vec<String>,
    /// Each one's token, which changes whenever recording was interrupted.
    pub subscribers: BTreeMap<String, String>,
    key_types: Vec<String>,
    triggers: Vec<Trigger>,
    pub is_readable: bool,
    pub bytes: Option<u64>,
}

#[derive(Deserialize)]
struct Trigger {
    table: u32,
    is_for_rows: bool,
    always_fires: bool,
    version: String,
}

const OBJECTS: &str = "
    WITH own AS (SELECT oid FROM pg_namespace WHERE nspname = 'datumsync'), objects (name, owner, label) AS (
        SELECT relname, relowner, CASE relname WHEN 'feeds' THEN obj_description(c.oid, 'pg_class') END
        FROM pg_class c WHERE relnamespace = (TABLE own) AND relkind = 'r' AND (
            relname IN ('feeds', 'subscribers', 'subscriptions') OR relname >= 'changes_' AND relname < 'changest')
        UNION ALL
        SELECT proname, proowner, NULL FROM pg_proc WHERE pronamespace = (TABLE own) AND (
            proname = 'acknowledge' OR proname >= 'record_' AND proname < 'records'))
    SELECT EXISTS (TABLE own) AS has_schema, count(*) FILTER (WHERE name !~ '_') AS parts, max(label) AS label,
        max(pg_get_userbyid(owner)::text) FILTER (WHERE name = 'feeds') AS owner,
        coalesce(array_agg(DISTINCT number) FILTER (WHERE number IS NOT NULL), '{}') AS feeds
    FROM objects, LATERAL (SELECT substring(name FROM '_(\\d{1,9})$')::int AS number) parsed";

const FEEDS: &str = "
    SELECT id, source::oid::int8, key, coalesce(has_table_privilege(changes, 'SELECT'), false) AS is_readable,
        CASE WHEN $1::bool THEN pg_total_relation_size(changes) END AS bytes,
        (SELECT coalesce(json_object_agg(subscriber, token), '{}') FROM datumsync.subscriptions WHERE feed = id)
            AS subscribers,
        ARRAY(SELECT format_type(atttypid, -1) FROM pg_attribute WHERE attrelid = changes AND attnum > 3 ORDER BY attnum)
            AS key_types,
        ARRAY(SELECT json_build_object('table', tgrelid::int8, 'is_for_rows', tgtype & 1 = 1,
                  'always_fires', tgenabled = 'A', 'version', t.xmin::text)
              FROM pg_depend JOIN pg_trigger t ON t.oid = objid AND classid = 'pg_trigger'::regclass
              WHERE refclassid = 'pg_proc'::regclass AND refobjid = recorder ORDER BY t.oid) AS triggers
    FROM datumsync.feeds, to_regclass('datumsync.changes_' || id) changes,
        to_regproc('datumsync.record_' || id) recorder
    ORDER BY id";

pub fn changes_table(feed: u32) -> String {
    format!("datumsync.changes_{feed}")
}

/// The widest of its kind, so that widening a key column cannot make an edit fail. Never the text of a date or a
/// number, which depends on the editor's settings.
pub fn stored_type(attribute: &Attribute) -> &str {
    match Codec::of(attribute) {
        Codec::Int(_) => "bigint",
        Codec::Text(_) if attribute.type_name != "bpchar" => "text",
        Codec::Enum => "text",
        _ => &attribute.cast,
    }
}

/// [`stored_type`] for whoever deploys, whose search path may be another.
pub fn qualified_stored_type(attribute: &Attribute) -> &str {
    if attribute.is_built_in || attribute.is_enum { stored_type(attribute) } else { &attribute.qualified_type }
}

/// Partitions get their row triggers from their parent.
pub fn trigger_bearers(followed: &Followed) -> impl Iterator<Item = &Member> {
    followed.relation.members.iter().filter(|member| !member.is_partition)
}

impl Objects {
    pub fn is_whole(&self) -> bool {
        self.parts == 4
    }

    pub fn is_absent(&self) -> bool {
        self.parts == 0 && self.feeds.is_empty()
    }
}

impl Registry {
    pub fn load(db: &mut Db) -> Result<Registry> {
        Self::read(db, false)
    }

    pub fn load_with_sizes(db: &mut Db) -> Result<Registry> {
        Self::read(db, true)
    }

    fn read(db: &mut Db, with_sizes: bool) -> Result<Registry> {
        let objects: Objects = db.client.records(OBJECTS, &[])?.pop().ok_or_else(malformed)?;
        check_format(objects.label.as_deref(), FORMAT, "the source's capture")?;
        if !objects.is_whole() {
            return Ok(Registry { objects, subscribers: Vec::new(), feeds: Vec::new() });
        }
        let subscribers = db.client.records("SELECT * FROM datumsync.subscribers ORDER BY name", &[])?;
        Ok(Registry { objects, subscribers, feeds: db.client.records(FEEDS, &[&with_sizes.to_string()])? })
    }

    pub fn subscriber(&self, name: &str) -> Option<&SubscriberRow> {
        self.subscribers.iter().find(|subscriber| subscriber.name == name)
    }

    pub fn feed(&self, followed: &Followed) -> Option<&Feed> {
        self.feeds.iter().find(|feed| feed.source == followed.relation.oid && feed.key == followed.key_names())
    }
}

impl Feed {
    /// Why changes may go unrecorded, if they may.
    pub fn damage(&self, followed: &Followed) -> Result<Option<&'static str>> {
        let records = |member: &Member| self.triggers.iter().any(|own| own.table == member.oid && own.is_for_rows);
        Ok(match () {
            () if self.key_types.is_empty() => Some("its change table was dropped"),
            () if !followed.relation.members.iter().all(records) => {
                Some("a trigger that records its changes is missing")
            }
            () if !self.triggers.iter().all(|own| own.always_fires) => {
                Some("the triggers that record its changes were disabled")
            }
            () if !followed.key()?.into_iter().map(stored_type).eq(&self.key_types) => {
                Some("its key has another type now")
            }
            () => None,
        })
    }

    /// Differs after a trigger was disabled and enabled again.
    pub fn trigger_versions(&self) -> String {
        crate::sql::list(self.triggers.iter().map(|trigger| &trigger.version))
    }
}
