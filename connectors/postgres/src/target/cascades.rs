//! Foreign keys that change rows by themselves. Tables are written one by one and rows in no order, so such a key
//! would delete or blank a row that the source has only moved to another parent.

use datumsync_connector::{Error, Result};
use serde::Deserialize;
use serde_json::json;

use super::PostgresTarget;
use crate::catalog::Relation;
use crate::sql::list;

/// A table that was changed by key.
pub struct Applied {
    pub relation: Relation,
    pub key: Vec<String>,
}

#[derive(Deserialize)]
struct Cascade {
    name: String,
    holder: u32,
}

/// Also through other tables. A key is never updated, so an action on that alone never runs.
const CASCADES: &str = "
    WITH RECURSIVE cascades (name, holder) AS (
        SELECT conname, conrelid FROM pg_constraint
        WHERE confrelid = ANY ($1::oid[]) AND (confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd') AND EXISTS (
            SELECT FROM pg_attribute WHERE attrelid = confrelid AND attnum = ANY (confkey) AND NOT $2::jsonb ? attname::text))
        UNION
        SELECT conname, conrelid FROM cascades JOIN pg_constraint ON confrelid = holder
        WHERE confdeltype IN ('c', 'n', 'd') OR confupdtype IN ('c', 'n', 'd'))
    SELECT name, holder::int8 FROM cascades";

impl PostgresTarget {
    /// Runs before the commit, since only then are all tables of a first window known.
    pub(super) fn refuse_cascades(&mut self) -> Result<()> {
        let (db, transaction) = self.parts()?;
        let mut cascades: Vec<Cascade> = Vec::new();
        for Applied { relation, key } in &transaction.applied {
            let members = format!("{{{}}}", list(relation.members.iter().map(|member| member.oid)));
            cascades.extend(db.client.records(CASCADES, &[&members, &json!(key).to_string()])?);
        }
        if cascades.is_empty() {
            return Ok(());
        }
        for name in self.synced_tables()? {
            let Some(synced) = self.relation(&name)? else { continue };
            let is_held = |cascade: &&Cascade| synced.members.iter().any(|member| member.oid == cascade.holder);
            if let Some(Cascade { name, .. }) = cascades.iter().find(is_held) {
                return Err(Error::data(format!(
                    "the foreign key {name:?} of {} cascades or sets values, and could destroy rows that the source \
                     still has",
                    synced.sql_name()
                ))
                .with_cure("make it NO ACTION and DEFERRABLE in the target; the source's own cascades are synced"));
            }
        }
        Ok(())
    }
}
