//! Lets an existing table follow its source, losing nothing.
//!
//! A column is widened only when the source's has changed since the last write. A table that a DBA made narrower than
//! the source so keeps its definition, and the rows that do not fit are refused.

use std::collections::BTreeMap;

use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{Column, ColumnType, Error, GeometryColumn, Presence, Result, Table, WriteMode};
use serde_json::json;

use super::PostgresTarget;
use super::declare::{Declaration, plain_type, planned_codec, spatial_type};
use crate::catalog::{Attribute, Extras, Relation, crs};
use crate::client::Client;
use crate::codec::{Cell, Codec};
use crate::layout::{Field, Layout};
use crate::sql::{literal, quote, tolerating};

const SECTION: &str = "postgresql/columns";

/// Each source column's type, and whether it may be NULL.
type Columns = BTreeMap<String, (serde_json::Value, bool)>;

fn columns_of(table: &Table) -> Columns {
    let entry = |column: &Column| (column.name.clone(), (json!([column.kind, column.declared]), column.nullable));
    table.columns.iter().map(entry).collect()
}

impl PostgresTarget {
    pub(super) fn remember_columns(&mut self, table: &Table) -> Result<()> {
        self.remember(SECTION, table.name.as_bytes(), json!(columns_of(table)).to_string().into_bytes())
    }

    /// Those that any pipeline of this schema has written.
    pub(super) fn synced_tables(&mut self) -> Result<Vec<String>> {
        Ok(self.remembered(SECTION)?.iter().map(|name| String::from_utf8_lossy(name).into_owned()).collect())
    }

    fn recall_columns(&mut self, table: &Table) -> Result<Columns> {
        let recalled = self.recall(SECTION, table.name.as_bytes())?;
        Ok(recalled.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
    }

    /// The columns as they would be once the table is created or has evolved. It serves only for encoding.
    pub(super) fn planned_layout(&mut self, table: &Table, mode: WriteMode) -> Result<Layout> {
        let stored = self.relation(&table.name)?.filter(|_| mode == WriteMode::Apply);
        let (before, now, extras) = (self.recall_columns(table)?, columns_of(table), Extras::of(table));
        let field = |column: &Column| {
            let stays = before.get(&column.name).is_none_or(|was| was.0 == now[&column.name].0);
            let kept = stored.as_ref().and_then(|stored| stored.attribute(table, &column.name)).filter(|_| stays);
            let codec = kept.map_or_else(|| planned_codec(table, extras.as_ref(), column), Codec::of);
            Field { name: column.name.clone(), ..Field::bare(codec, Cell::AsStored) }
        };
        Ok(Layout { relation: String::new(), fields: table.columns.iter().map(field).collect(), key: Vec::new() })
    }

    pub(super) fn evolve(&mut self, table: &Table) -> Result<()> {
        let stored = self.existing(&table.name)?;
        refuse_generated(&stored, table)?;
        let (before, now) = (self.recall_columns(table)?, columns_of(table));
        if before == now && table.columns.iter().all(|column| stored.attribute(table, &column.name).is_some()) {
            return Ok(());
        }
        let extras = Extras::of(table);
        let (mut actions, mut disturbed) = (Vec::new(), Vec::new());
        for (index, column) in table.columns.iter().enumerate() {
            let Some(attribute) = stored.attribute(table, &column.name) else {
                if before.is_empty() {
                    self.refuse_misnamed(&stored, table, index)?;
                }
                let wanted = self.declare(&stored.schema, table, extras.as_ref(), column)?;
                // The rows come from the source, so a default would only rewrite the table.
                actions.push(format!("ADD {}", Declaration { default: None, ..wanted }.definition(false)));
                continue;
            };
            let (name, Some((was, was_nullable))) = (quote(&attribute.name), before.get(&column.name)) else {
                continue;
            };
            if *was != now[&column.name].0 {
                let wanted = self.declare(&stored.schema, table, extras.as_ref(), column)?;
                let retyped = self.retyped(&stored, attribute, column, &wanted.sql_type)?;
                if let Some(wider) = retyped.or(widened(attribute, column, &wanted.sql_type)?) {
                    if let (Codec::Geometry(spatial), "geometry", None) =
                        (Codec::of(attribute), &*wider, attribute.checked_srid)
                    {
                        actions.push(format!("ADD CHECK (st_srid({name}) = {})", spatial.srid));
                    }
                    actions.push(format!("ALTER {name} TYPE {wider}"));
                    disturbed.push(attribute.number);
                }
            }
            if column.nullable && !was_nullable && attribute.not_null && !table.key.contains(&index) {
                actions.push(format!("ALTER {name} DROP NOT NULL"));
            }
        }
        self.alter_under_views(&stored, &disturbed, &[actions])?;
        self.remember_columns(table)
    }

    /// The change to another kind of type, which a source that is typed by its values asks for.
    fn retyped(&mut self, stored: &Relation, own: &Attribute, column: &Column, wanted: &str) -> Result<Option<String>> {
        let mut has = |condition: &str| -> Result<bool> {
            let sql =
                format!("SELECT EXISTS (SELECT FROM {} WHERE {} {condition})", stored.sql_name(), quote(&own.name));
            Ok(self.session.db()?.client.is_true(&sql)?)
        };
        Ok(match (Codec::of(own), &column.kind) {
            (Codec::Text(_), ColumnType::Text { .. }) => None,
            (Codec::Text(_), _) if !has("IS NOT NULL")? => Some(format!("{wanted} USING NULL")),
            (Codec::Int(_), ColumnType::Float32 | ColumnType::Float64) => {
                if has("NOT BETWEEN -9007199254740992 AND 9007199254740992")? {
                    return Err(another_type(column));
                }
                Some("double precision".to_owned())
            }
            _ => None,
        })
    }

    /// Adding a key or a geometry to a table that has its own under another name would leave that one stale.
    fn refuse_misnamed(&mut self, stored: &Relation, table: &Table, index: usize) -> Result<()> {
        let Column { name, kind, .. } = &table.columns[index];
        if table.key.contains(&index) && !table.has_surrogate_key {
            let sql = format!("SELECT EXISTS (SELECT FROM {})", stored.sql_name());
            if self.session.db()?.client.is_true(&sql)? {
                return Err(Error::data(format!("the target's table has no column {name:?}, which is the key"))
                    .with_cure("set `key` to columns that both tables have, or `rename` it"));
            }
        }
        let is_spare = |own: &&Attribute| {
            matches!(Codec::of(own), Codec::Geometry(_)) && !own.is_generated && table.column_index(&own.name).is_none()
        };
        match stored.attributes.iter().find(is_spare) {
            Some(own) if matches!(kind, ColumnType::Geometry(_)) => {
                Err(Error::data(format!("the target's geometry column is called {:?}, not {name:?}", own.name))
                    .with_cure(format!("set `rename = {{ {name:?} = {:?} }}`", own.name)))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn refuse_other_crs(&mut self, table: &Table) -> Result<()> {
        let stored = self.existing(&table.name)?;
        let db = self.session.db()?;
        for (index, column) in table.geometry_columns() {
            let name = &table.columns[index].name;
            let own = match stored.attribute(table, name).map(Codec::of) {
                Some(Codec::Geometry(spatial)) => crs::read(db, spatial.srid)?,
                Some(_) => {
                    let error = Error::data(format!("the target's column {name:?} is not a geometry"));
                    return Err(error.with_cure("change its type, or choose another target"));
                }
                None => None,
            };
            // Two definitions without a code cannot be told apart by their text.
            if let Some((own, wanted)) = own.zip(column.crs.as_ref())
                && crs::code(&own).is_some()
                && crs::code(&own) != crs::code(wanted)
                && own.wkt1 != wanted.wkt1
            {
                let cause = format!("the target's column {name:?} is in {:?}, not {:?}", own.name, wanted.name);
                return Err(Error::data(cause).with_cure("correct `to`, or change the column with UpdateGeometrySRID"));
            }
        }
        Ok(())
    }

    /// A transaction cannot use an enum label that it added, so another connection adds them.
    pub(super) fn add_labels(&mut self, table: &Table) -> Result<()> {
        let stored = self.existing(&table.name)?;
        let mut statements = Vec::new();
        for column in Extras::of(table).into_iter().flat_map(|extras| extras.columns) {
            let own = stored.attribute(table, &column.name).and_then(|attribute| attribute.enumeration.as_ref());
            let (Some(own), Some(wanted)) = (own, column.enumeration) else { continue };
            for (place, label) in wanted.labels.iter().enumerate().filter(|(_, label)| !own.labels.contains(label)) {
                let next = wanted.labels[place..].iter().find(|next| own.labels.contains(next));
                let place = next.map_or(String::new(), |next| format!(" BEFORE {}", literal(next)));
                let statement = format!("ALTER TYPE {} ADD VALUE IF NOT EXISTS {}{place}", own.name, literal(label));
                statements.push(tolerating(&statement, "insufficient_privilege OR undefined_object"));
            }
        }
        if !statements.is_empty() {
            Client::connect(&self.session.address, &[])?.run(&statements.join(";"))?;
        }
        Ok(())
    }
}

fn refuse_generated(stored: &Relation, table: &Table) -> Result<()> {
    let mut written = table.columns.iter().filter_map(|column| stored.attribute(table, &column.name));
    let Some(Attribute { name, .. }) = written.find(|own| own.is_generated) else { return Ok(()) };
    let cause = format!("the target's column {name:?} is generated, so it cannot take the source's values");
    Err(Error::data(cause).with_cure(format!(
        "leave the column out with `drop`, or run ALTER TABLE {} ALTER {} DROP EXPRESSION",
        stored.sql_name(),
        quote(name)
    )))
}

/// The type that holds both the stored values and the source's, unless the stored type does.
fn widened(stored: &Attribute, column: &Column, wanted: &str) -> Result<Option<String>> {
    let wider = match (Codec::of(stored), &column.kind) {
        (Codec::Int(2), ColumnType::Int32) | (Codec::Int(2 | 4), ColumnType::Int64) => wanted.to_owned(),
        (Codec::Float4, ColumnType::Float64) => wanted.to_owned(),
        (Codec::Text(Some(own)), ColumnType::Text { max_chars }) if max_chars.is_none_or(|most| most >= own) => {
            wanted.to_owned()
        }
        (Codec::Numeric(Some((own_precision, own_scale))), &ColumnType::Decimal { precision, scale }) => {
            let whole = precision.zip(scale).map(|(precision, scale)| precision.cast_signed() - scale);
            let whole = whole.map(|whole| whole.max(own_precision.cast_signed() - own_scale));
            let scale = scale.map(|scale| scale.max(own_scale));
            let precision = whole.zip(scale).map(|(whole, scale)| (whole + scale).cast_unsigned());
            plain_type(&ColumnType::Decimal { precision, scale })
        }
        (Codec::Time(..6) | Codec::Timestamp { decimals: ..6, .. }, _) => stored.cast.clone(),
        (Codec::Geometry(spatial), ColumnType::Geometry(new)) => {
            let old = spatial.column();
            let either = |old: Presence, new: Presence| if old == new { old } else { Presence::Sometimes };
            let geometry_type =
                if old.geometry_type == new.geometry_type { old.geometry_type } else { GeometryType::Geometry };
            let both = GeometryColumn { geometry_type, z: either(old.z, new.z), m: either(old.m, new.m), crs: None };
            spatial_type(&both, Some(&stored.declared), spatial.srid)
        }
        (Codec::Other | Codec::Enum, _) if without_size(&stored.declared) != without_size(wanted) => {
            return Err(another_type(column));
        }
        (Codec::Other, _) if !stored.declared.eq_ignore_ascii_case(wanted) => stored.cast.clone(),
        _ => return Ok(None),
    };
    Ok(Some(wider).filter(|wider| !wider.eq_ignore_ascii_case(&stored.declared)))
}

fn another_type(column: &Column) -> Error {
    Error::needs_recopy(format!("its column {:?} has another type in the source", column.name))
}

fn without_size(declared: &str) -> String {
    declared.split(['(', ')']).step_by(2).collect()
}
