//! Tables as the server's catalog describes them.

pub mod crs;

use datumsync_connector::{Column, ColumnType, Error, Native, Result, Table};
use serde::{Deserialize, Serialize};

use crate::codec::Codec;
use crate::session::Db;
use crate::sql::{MAX_NAME_BYTES, qualified};

pub const FAMILY: &str = "postgresql";

#[derive(Clone, Deserialize)]
pub struct Relation {
    pub oid: u32,
    pub schema: String,
    pub name: String,
    /// As in `pg_class.relkind`.
    pub kind: char,
    rows: i64,
    pub owner: String,
    pub is_owned: bool,
    pub is_readable: bool,
    pub hides_rows: bool,
    comment: Option<String>,
    pub attributes: Vec<Attribute>,
    pub indexes: Vec<Index>,
    pub members: Vec<Member>,
}

/// A column. A domain counts as its base type.
#[derive(Clone, Deserialize)]
pub struct Attribute {
    pub name: String,
    pub number: i16,
    pub not_null: bool,
    pub is_generated: bool,
    pub type_name: String,
    pub is_built_in: bool,
    pub is_enum: bool,
    pub modifier: i32,
    pub declared: String,
    /// The type without its size, since a cast to a sized type cuts a value short in silence.
    pub cast: String,
    /// The same under any search path.
    pub qualified_type: String,
    /// The type's own operator, which the search path may not reach.
    pub equals: String,
    pub is_case_blind: bool,
    /// Of an enum, or of an array of one.
    pub enumeration: Option<Enumeration>,
    comment: Option<String>,
    default: Option<String>,
    /// What a constraint demands, or else what a row was found to have.
    pub checked_srid: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Enumeration {
    /// As SQL.
    pub name: String,
    pub own_name: String,
    pub labels: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Index {
    pub name: String,
    pub is_primary: bool,
    pub is_unique: bool,
    pub method: String,
    pub columns: Vec<String>,
}

/// A table that holds some of a relation's rows.
#[derive(Clone, Deserialize)]
pub struct Member {
    pub oid: u32,
    pub kind: char,
    /// Changes when the table is truncated or rewritten.
    pub storage: u32,
    /// Changes when the table leaves its parent and joins it again.
    pub attachment: Vec<String>,
    pub sql_name: String,
    pub is_partition: bool,
    pub is_logged: bool,
    /// The columns of an old row that the log holds, unless it holds them all.
    pub identity: Option<Vec<String>>,
}

/// What travels from one PostgreSQL to another beside the columns.
#[derive(Default, Serialize, Deserialize)]
pub struct Extras {
    pub schema: String,
    pub indexes: Vec<Index>,
    pub columns: Vec<ColumnExtras>,
}

#[derive(Serialize, Deserialize)]
pub struct ColumnExtras {
    pub name: String,
    pub is_built_in: bool,
    pub enumeration: Option<Enumeration>,
    pub comment: Option<String>,
    pub default: Option<String>,
}

impl Extras {
    pub fn of(table: &Table) -> Option<Extras> {
        let native = table.native.as_ref().filter(|native| native.family == FAMILY)?;
        Extras::deserialize(&native.definition).ok()
    }

    pub fn column(&self, name: &str) -> Option<&ColumnExtras> {
        self.columns.iter().find(|column| column.name == name)
    }
}

impl Relation {
    pub fn load(db: &mut Db, schema: &str, name: &str) -> Result<Option<Relation>> {
        // The server would cut the name, and find another table.
        if name.len() > MAX_NAME_BYTES || name.contains('\0') {
            return Ok(None);
        }
        Ok(db.client.records(include_str!("relation.sql"), &[schema, name])?.pop())
    }

    /// Finds `NAME` in the connection's schema or, if `elsewhere`, `SCHEMA.NAME`: as written, or else in lower case.
    pub fn find(db: &mut Db, name: &str, elsewhere: bool) -> Result<Option<Relation>> {
        let (own, folded) = (db.server.schema.clone(), name.to_ascii_lowercase());
        for name in [name].into_iter().chain((folded != name).then_some(folded.as_str())) {
            let split = name.split_once('.').filter(|(schema, _)| elsewhere || *schema == own);
            let split = split.map(|(schema, name)| (schema.trim_matches('"'), name.trim_matches('"')));
            for (schema, name) in [(own.as_str(), name)].into_iter().chain(split) {
                if let Some(relation) = Relation::load(db, schema, name)? {
                    return Ok(Some(relation));
                }
            }
        }
        Ok(None)
    }

    pub fn sql_name(&self) -> String {
        qualified(&self.schema, &self.name)
    }

    pub fn is_table(&self) -> bool {
        matches!(self.kind, 'r' | 'p')
    }

    /// By its exact name, or else by one that differs only in letter case and that `table` does not have as well.
    pub fn attribute(&self, table: &Table, name: &str) -> Option<&Attribute> {
        let is_alike = |own: &&Attribute| {
            own.name.eq_ignore_ascii_case(name) && table.columns.iter().all(|column| column.name != own.name)
        };
        self.attributes.iter().find(|own| own.name == name).or_else(|| self.attributes.iter().find(is_alike))
    }

    pub fn require(&self, table: &Table, name: &str) -> Result<&Attribute> {
        self.attribute(table, name).ok_or_else(|| Error::data(format!("{} has no column {name:?}", self.sql_name())))
    }

    pub fn primary_key(&self) -> Option<&Index> {
        self.indexes.iter().find(|index| index.is_primary)
    }

    /// The same for a table however it was reached.
    pub fn identity(&self, db: &Db) -> String {
        format!("postgresql:{}/{}/{}", db.server.system, db.server.started, self.oid)
    }

    pub fn describe(&self, db: &mut Db) -> Result<Table> {
        let mut columns = Vec::new();
        for attribute in &self.attributes {
            let codec = Codec::of(attribute);
            let mut kind = codec.kind();
            if let (ColumnType::Geometry(column), Codec::Geometry(spatial)) = (&mut kind, codec) {
                column.crs = crs::read(db, spatial.srid)?;
            }
            let declared = Some(attribute.declared.clone());
            columns.push(Column { nullable: !attribute.not_null, declared, ..Column::new(&attribute.name, kind) });
        }
        let key = self.primary_key().into_iter().flat_map(|index| &index.columns);
        let column_extras = self.attributes.iter().map(|attribute| ColumnExtras {
            name: attribute.name.clone(),
            is_built_in: attribute.is_built_in,
            enumeration: attribute.enumeration.clone(),
            comment: attribute.comment.clone(),
            default: attribute.default.clone(),
        });
        let extras =
            Extras { schema: self.schema.clone(), indexes: self.indexes.clone(), columns: column_extras.collect() };
        let is_own = self.schema == db.server.schema;
        Ok(Table {
            name: if is_own { self.name.clone() } else { format!("{}.{}", self.schema, self.name) },
            key: key.filter_map(|name| columns.iter().position(|column| column.name == *name)).collect(),
            columns,
            description: self.comment.clone(),
            estimated_rows: u64::try_from(self.rows).ok().filter(|&rows| rows > 0),
            native: Some(Native { family: FAMILY, definition: serde_json::json!(extras), ..Native::default() }),
            ..Table::default()
        })
    }
}
