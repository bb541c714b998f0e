//! Readies an existing table for a definition. Each change commits by itself, and so must be harmless if the window
//! then fails: columns are only added, as nullable, widened, or retyped while they hold no value.

use std::mem::discriminant;

use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{Error, Result, Table, WriteMode};
use datumsync_sql::list;

use super::declare::{Declaration, MARK, declare};
use crate::catalog::{Attribute, Relation};
use crate::codec::{Codec, Length};
use crate::db::Db;
use crate::sql::quote;

/// Of a text in an index that only has to find rows.
const PREFIX_CHARS: u32 = 100;

const UNIVERSAL: &str = "utf8mb4";

/// Whether every value of the type `wanted` fits the type `own`.
fn can_hold(own: &Codec, wanted: &Codec) -> bool {
    use Codec::*;
    match (own, wanted) {
        (Int { is_unsigned: true, .. }, Int { is_unsigned: false, .. }) => false,
        (Int { .. }, Int { .. }) | (Bit(_), Bit(_)) => own.signed_bits() >= wanted.signed_bits(),
        (Int { .. }, Float { .. }) => false,
        (Float { is_single, scale }, Float { is_single: is_narrow, scale: decimals }) => {
            (!is_single || *is_narrow) && scale.is_none_or(|scale| decimals.is_some_and(|decimals| decimals <= scale))
        }
        (Decimal { precision, scale }, Decimal { precision: digits, scale: decimals }) => {
            scale >= decimals && precision + decimals >= digits + scale
        }
        (Text(Length::Fixed, _), Text(Length::Varying | Length::Long, _)) => false,
        (Bytes(Length::Fixed, _), Bytes(..)) => own == wanted,
        (Text(_, most), Text(_, needed)) | (Bytes(_, most), Bytes(_, needed)) => most >= needed,
        (Time(most), Time(needed)) | (Timestamp { decimals: most, .. }, Timestamp { decimals: needed, .. }) => {
            most >= needed
        }
        (Enum(labels), Enum(needed)) | (Set(labels), Set(needed)) => needed.iter().all(|label| labels.contains(label)),
        (Enum(_) | Set(_), _) => false,
        (Geometry { kind, .. }, Geometry { kind: needed, .. }) => kind == needed || *kind == GeometryType::Geometry,
        _ => true,
    }
}

/// A type that holds the old values as well as the new.
fn widened(own: &Attribute, wanted: &Declaration) -> String {
    match (&own.codec, wanted.codec()) {
        (old, new) if can_hold(old, &new) => own.declared.clone(),
        (Codec::Geometry { .. }, _) => "geometry".to_owned(),
        (&Codec::Decimal { precision, scale }, Codec::Decimal { precision: digits, scale: decimals }) => {
            let (whole, scale) = ((precision - scale).max(digits - decimals), scale.max(decimals));
            format!("decimal({},{scale})", (whole + scale).min(65))
        }
        _ => wanted.sql_type.clone(),
    }
}

/// The columns that have never had a value, and so take the kind of type that the source's now shows. Integers that
/// would be rounded as reals are an error.
fn retyped(db: &mut Db, relation: &Relation, wanted: &[Declaration]) -> Result<Vec<String>> {
    use Codec::*;
    let is_plain = |codec: &Codec| {
        matches!(codec, Text(..) | Int { .. } | Float { .. } | Decimal { .. } | Date | Time(_) | Timestamp { .. })
    };
    let mut names = Vec::new();
    for wanted in wanted.iter().filter(|_| relation.comment.ends_with(MARK)) {
        let Some(own) = relation.position(&wanted.name).map(|own| &relation.attributes[own]) else { continue };
        let mut has = |condition: &str| -> Result<bool> {
            let sql = format!("SELECT 1 FROM {} WHERE {} {condition} LIMIT 1", relation.sql_name, quote(&own.name));
            Ok(db.client.first::<1>(&sql)?.is_some())
        };
        match (&own.codec, &wanted.codec()) {
            (Int { .. }, Float { is_single, .. }) => {
                let exact = 1_i64 << if *is_single { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
                if has(&format!("NOT BETWEEN -{exact} AND {exact}"))? {
                    return Err(Error::needs_recopy(format!(
                        "its column {:?} has another type in the source",
                        own.name
                    )));
                }
            }
            (Float { .. }, Int { .. }) => {}
            (old, new) if is_plain(old) && is_plain(new) && discriminant(old) != discriminant(new) => {
                names.extend((!has("IS NOT NULL")?).then(|| wanted.name.clone()));
            }
            _ => {}
        }
    }
    Ok(names)
}

/// Whether the source's column is in another character set, and the target's does not hold every character.
fn lacks_characters(own: &Attribute, wanted: &Declaration) -> bool {
    !["", UNIVERSAL].contains(&own.charset()) && !["", own.charset()].contains(&wanted.remarks.charset())
}

fn refuse_unsuitable(db: &mut Db, relation: &Relation, wanted: &[Declaration]) -> Result<()> {
    if !relation.is_transactional {
        return Err(Error::data("the target's table has no transactions, so a crash could leave half a window in it")
            .with_cure(format!("choose an InnoDB table, or run: ALTER TABLE {} ENGINE = InnoDB;", relation.sql_name)));
    }
    if let Some(name) = db.cascade_into(relation)? {
        return Err(Error::data(format!(
            "the target's foreign key {name:?} cascades, and could destroy rows that only moved"
        ))
        .with_cure("drop it, or make it RESTRICT"));
    }
    for (own, wanted) in
        wanted.iter().filter_map(|wanted| Some((&relation.attributes[relation.position(&wanted.name)?], wanted)))
    {
        if own.is_generated {
            return Err(Error::data(format!("the column {:?} is generated in the target", own.name))
                .with_cure("leave it out with `drop`"));
        }
        if let Codec::Geometry { srid: srid @ 1.., .. } = own.codec
            && srid != wanted.srid
        {
            return Err(Error::data(format!(
                "the target's {:?} is declared in the SRID {srid}, not {}",
                own.name, wanted.srid
            ))
            .with_cure("set `if_exists = \"replace\"`, or correct `to`"));
        }
    }
    Ok(())
}

/// The columns as they would be once the table is created or adapted.
pub fn planned(db: &mut Db, table: &Table, mode: WriteMode) -> Result<Vec<Attribute>> {
    let adopted = db.find(&table.name)?.filter(|own| mode == WriteMode::Apply && !own.comment.ends_with(MARK));
    let mut attributes = Vec::new();
    for (wanted, column) in declare(db, table, false)?.into_iter().zip(&table.columns) {
        let stored = adopted.as_ref().and_then(|own| Some(own.attributes[own.position(&wanted.name)?].clone()));
        let srid = wanted.srid;
        let mut attribute = stored.unwrap_or_else(|| Attribute {
            codec: wanted.codec(),
            nullable: column.nullable,
            name: wanted.name,
            declared: wanted.sql_type,
            remarks: wanted.remarks,
            ordinal: attributes.len(),
            is_generated: false,
            derivation: String::new(),
        });
        if let Codec::Geometry { half_turn, .. } = &mut attribute.codec {
            *half_turn = db.half_turn(srid)?;
        }
        attributes.push(attribute);
    }
    Ok(attributes)
}

pub fn adapt(db: &mut Db, table: &Table) -> Result<()> {
    let relation = db.relation(&table.name)?;
    let wanted = declare(db, table, false)?;
    refuse_unsuitable(db, &relation, &wanted)?;
    let retyped = retyped(db, &relation, &wanted)?;
    let needs_change = |wanted: &Declaration| match relation.position(&wanted.name).map(|own| &relation.attributes[own])
    {
        Some(own) => {
            relation.comment.ends_with(MARK)
                && (!can_hold(&own.codec, &wanted.codec())
                    || retyped.contains(&wanted.name)
                    || wanted.nullable && !own.nullable
                    || lacks_characters(own, wanted))
        }
        None => true,
    };
    if wanted.iter().any(needs_change) {
        let mut clauses = Vec::new();
        for wanted in declare(db, table, true)?.into_iter().filter(needs_change) {
            let Some(own) = relation.position(&wanted.name).map(|own| &relation.attributes[own]) else {
                clauses
                    .push(format!("ADD {}", Declaration { nullable: true, ..wanted }.definition(db.server.is_mariadb)));
                continue;
            };
            let nullable = own.nullable || wanted.nullable;
            let sql_type = if retyped.contains(&wanted.name) { wanted.sql_type.clone() } else { widened(own, &wanted) };
            let mut column = Declaration { sql_type, nullable, ..wanted };
            // The old text has to fit as well as the new.
            if !["", UNIVERSAL, own.charset()].contains(&column.remarks.charset()) {
                column.remarks.collation = db.server.exact_collation().to_owned();
            }
            clauses.push(format!("MODIFY {}", column.definition(db.server.is_mariadb)));
        }
        alter(db, &relation, &list(clauses))?;
    }
    index_key(db, table)
}

fn index_key(db: &mut Db, table: &Table) -> Result<()> {
    let layout = db.layout(table)?;
    if layout.key_index().is_some() {
        return Ok(());
    }
    let part = |own: &Attribute| match own.codec {
        Codec::Text(_, most) | Codec::Bytes(_, most) if most > PREFIX_CHARS => {
            format!("{}({PREFIX_CHARS})", quote(&own.name))
        }
        _ => quote(&own.name),
    };
    alter(db, &layout.relation, &format!("ADD INDEX ({})", list(layout.key().map(part))))
}

fn alter(db: &mut Db, relation: &Relation, clauses: &str) -> Result<()> {
    db.relations.clear();
    Ok(db.client.run(&format!("ALTER TABLE {} {clauses}", relation.sql_name)).map(drop)?)
}
