//! A subscriber's place, as the target stores it, and the tables it follows.

use std::collections::BTreeMap;

use datumsync_connector::{Error, Position, Result, Table};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Snapshot;
use crate::catalog::{Attribute, Relation};
use crate::check_format;
use crate::session::Db;
use crate::sql::{digest, list};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    pub system: String,
    /// Every transaction that it sees is consumed.
    pub snapshot: Snapshot,
    /// By [`Followed::id`].
    pub tables: BTreeMap<String, Mark>,
    #[serde(flatten)]
    pub method: Method,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// Changes when recording was interrupted.
    pub recording: String,
    /// Changes when rows may have changed without a record.
    pub storage: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// Until it is acknowledged, the last window must still be in the source, or else the source was restored.
    Trigger {
        previous: Snapshot,
        digests: BTreeMap<String, String>,
    },
    Log(LogPlace),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogPlace {
    /// Every commit before this position is consumed.
    pub resume: u64,
    /// So is each one before this that the snapshot sees. A commit is logged a moment before anyone sees it.
    pub end: u64,
    pub witness: Witness,
}

/// The last commit of a published change before the end, which a restored source would not have.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Witness {
    pub position: u64,
    /// None if there was no such commit from `position` on.
    pub time: Option<i64>,
}

impl Place {
    /// None if another kind of store made the position.
    pub fn parse(position: &Position) -> Result<Option<Place>> {
        check_format(Some(&position.0["postgresql"].to_string()), FORMAT, "the target's position")?;
        Ok(Place::deserialize(&position.0).ok())
    }

    pub fn to_position(&self) -> Position {
        let mut stored = json!(self);
        stored["postgresql"] = FORMAT.into();
        Position(stored)
    }
}

pub fn restored_source() -> Error {
    Error::needs_recopy(
        "the source was restored or replaced since the last sync, and lacks changes that the target has",
    )
}

/// A table of a subscription.
pub struct Followed {
    pub table: Table,
    pub relation: Relation,
}

pub fn table_id(table: &Table) -> String {
    format!("{} ({})", table.name, list(table.key_names()))
}

impl Followed {
    pub fn id(&self) -> String {
        table_id(&self.table)
    }

    pub fn key(&self) -> Result<Vec<&Attribute>> {
        self.table.key_names().map(|name| self.relation.require(&self.table, name)).collect()
    }

    pub fn key_names(&self) -> Vec<String> {
        self.table.key_names().map(str::to_owned).collect()
    }

    pub fn place(&self) -> String {
        format!("table {:?}", self.table.name)
    }

    /// Sums up all that changes rows with no record: TRUNCATE, a rewrite, a partition that comes or goes, a column
    /// made anew, a renamed label, and the crash that empties an unlogged table. `more` is the method's own share.
    pub fn storage(&self, db: &Db, more: &str) -> String {
        let Relation { members, attributes, .. } = &self.relation;
        let members: Vec<_> = members
            .iter()
            .map(|member| {
                (member.oid, member.storage, &member.attachment, (!member.is_logged).then_some(&db.server.started))
            })
            .collect();
        let columns: Vec<_> = attributes
            .iter()
            .filter(|attribute| self.table.columns.iter().any(|column| column.name == attribute.name))
            .map(|own| (&own.name, own.number, &own.type_name, own.enumeration.as_ref().map(|own| &own.labels)))
            .collect();
        digest(&json!([members, columns, more]).to_string())
    }

    pub fn refuse_other_than_tables(&self) -> Result<()> {
        if self.relation.members.iter().all(|member| matches!(member.kind, 'r' | 'p')) {
            return Ok(());
        }
        let error = Error::data("its changes cannot be recorded, since it is a view or has a foreign table");
        Err(error.at(self.place()).with_cure("set `capture = \"diff\"` for it"))
    }
}
