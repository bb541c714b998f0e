//! A full copy: a new table with only its primary key is filled, and then indexed.

use datumsync_connector::{At, Batch, Error, Fault, Key, Result, Table, TableWriter, Written};
use datumsync_sql::{Session, list};

use super::declare::{Declaration, MARK, declare};
use super::{spatial_index, write};
use crate::catalog::{Extras, Index, PRIMARY, same_name};
use crate::codec::{Codec, Length};
use crate::db::{Db, TABLE_OPTIONS};
use crate::rows::Layout;
use crate::sql::{literal, quote};

/// Bounds the server's undo log, and its cache of the binary log.
const BYTES_PER_COMMIT: usize = 16 << 20;

const MAX_COMMENT_CHARS: usize = 2000;

pub struct Loader<'a> {
    db: &'a mut Db,
    layout: Layout<'a>,
    /// Clauses of ALTER TABLE, and whether each may share a statement with others.
    indexes: Vec<(String, bool)>,
    inserted: u64,
    uncommitted_bytes: usize,
}

/// The indexes of the table that is replaced. What a swap would lose or mislead stops the run.
fn inherited(db: &mut Db, table: &Table) -> Result<Vec<Index>> {
    let Some(old) = db.find(&table.name)? else { return Ok(Vec::new()) };
    if !old.is_table {
        return Err(Error::data("the target has a view of that name").with_cure("drop it, or choose another `target`"));
    }
    let own_key = db.foreign_keys(&old)?.pop().map(|_| "a foreign key".to_owned());
    if let Some(attached) = db.attachment(&old)?.or(own_key) {
        return Err(Error::data(format!(
            "the target's table cannot be replaced, since {attached} would go with the old one"
        ))
        .with_cure("drop that first, or sync with `if_exists = \"adopt\"`, which mends the table in place"));
    }
    Ok(old.indexes.clone())
}

/// None if the index does not suit these columns.
fn clause(index: &Index, columns: &[Declaration]) -> Option<String> {
    let mut parts = Vec::new();
    for (name, suffix) in &index.parts {
        let column = columns.iter().find(|column| same_name(&column.name, name))?;
        let prefix = suffix.split(['(', ')']).nth(1).and_then(|length| length.parse::<u32>().ok());
        let is_possible = match (index.method.as_str(), column.codec()) {
            ("FULLTEXT", codec) => matches!(codec, Codec::Text(..)),
            ("BTREE", Codec::Text(Length::Long, _) | Codec::Bytes(Length::Long, _)) => prefix.is_some(),
            ("BTREE", Codec::Text(_, most) | Codec::Bytes(_, most)) => prefix.is_none_or(|prefix| prefix <= most),
            ("BTREE", codec) => prefix.is_none() && !matches!(codec, Codec::Json | Codec::Geometry { .. }),
            _ => false,
        };
        parts.push(is_possible.then(|| format!("{}{suffix}", quote(&column.name)))?);
    }
    let kind = if index.method == "FULLTEXT" {
        "FULLTEXT "
    } else if index.is_unique {
        "UNIQUE "
    } else {
        ""
    };
    Some(format!("ADD {kind}INDEX {} ({})", quote(&index.name), list(parts)))
}

impl<'a> Loader<'a> {
    pub fn new(db: &'a mut Db, table: &'a Table, staged: &str) -> Result<Self> {
        let mut wanted = Extras::of(table).unwrap_or_default().indexes;
        let mut old = inherited(db, table)?;
        old.retain(|old| wanted.iter().all(|own| !same_name(&own.name, &old.name)));
        // The source may have dropped a unique index that an earlier copy took from it.
        wanted.extend(old.into_iter().map(|old| Index { is_unique: false, ..old }));
        let columns = declare(db, table, true)?;
        wanted.retain(|index| {
            index.name != PRIMARY && !index.parts.iter().map(|part| part.0.as_str()).eq(table.key_names())
        });
        let indexes =
            wanted.iter().filter_map(|index| Some((clause(index, &columns)?, index.method == "BTREE"))).collect();

        let key = (!table.key.is_empty()).then(|| format!("PRIMARY KEY ({})", list(table.key_names().map(quote))));
        let definitions = list(columns.iter().map(|column| column.definition(db.server.is_mariadb)).chain(key));
        let description = table.description.as_deref().unwrap_or_default().trim_end_matches(MARK).trim_end();
        let description: String =
            description.chars().filter(|letter| letter.len_utf8() < 4).take(MAX_COMMENT_CHARS).collect();
        let comment = literal(format!("{description} {MARK}").trim_start());
        db.client.run(&format!("CREATE TABLE {staged} ({definitions}) {TABLE_OPTIONS} COMMENT = {comment}"))?;
        Ok(Loader { layout: db.layout_in(staged, table)?, db, indexes, inserted: 0, uncommitted_bytes: 0 })
    }
}

impl TableWriter for Loader<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (cells, table) = (batch.cells()?, self.layout.table);
        let cell = |row, column: usize| cells[column].get(row);
        if let Some(sql) = spatial_index::removal(&self.layout, self.db.server.is_mariadb, batch.rows, cell) {
            self.db.client.run(&sql)?;
            self.db.relations.clear();
            self.layout = self.db.layout_in(&self.layout.relation.name, table)?;
        }
        let refused = write::insert(&mut self.db.client, &self.layout, batch.rows, cell)?;
        if let Some(clash) = refused.iter().find(|refused| refused.is_clash) {
            let key = Key::new(table.key.iter().map(|&column| cells[column].get(clash.row)));
            return Err(Error::data(format!("two rows have the key {}", key.describe(table)))
                .with_cure("correct the source, or choose another `key`"));
        }
        self.inserted += (batch.rows - refused.len()) as u64;
        self.uncommitted_bytes += batch.bytes();
        if self.uncommitted_bytes > BYTES_PER_COMMIT {
            self.uncommitted_bytes = 0;
            self.db.commit()?;
        }
        Ok(refused.into_iter().map(|refused| Fault::new(refused.row, refused.reason)).collect())
    }

    fn delete(&mut self, _keys: &[Key]) -> Result<()> {
        Err(Error::system("a table that is being replaced has no rows to delete"))
    }

    fn finish(self: Box<Self>) -> Result<Written> {
        self.db.commit()?;
        let (together, alone): (Vec<_>, Vec<_>) = self.indexes.into_iter().partition(|index| index.1);
        let together = list(together.into_iter().map(|index| index.0));
        let alone = alone.into_iter().map(|index| index.0).chain(spatial_index::additions(&self.layout));
        for clauses in [together].into_iter().chain(alone).filter(|clauses| !clauses.is_empty()) {
            self.db
                .client
                .run(&format!("ALTER TABLE {} {clauses}", self.layout.relation.sql_name))
                .at("its indexes")?;
        }
        // Until its statistics are renewed, the server plans as for an empty table.
        self.db.client.run(&format!("ANALYZE TABLE {}", self.layout.relation.sql_name))?;
        Ok(Written { inserted: self.inserted, ..Written::default() })
    }
}
