//! Replaces a table: rows go into a bare table, and indexes and triggers follow.

use datumsync_connector::{Batch, ColumnType, Error, Fault, Key, Result, Table, TableWriter, Value, Written};

use super::contents::{self, Seen};
use super::encode::{Encoded, Encoder, Row};
use super::links::Copied;
use super::plan::Plan;
use super::rtree::{self, Cell, Sorted};
use super::{CACHE_KIB, Transaction, adapt, annotations};
use crate::format::layout::Layout;
use crate::sqlite::ddl::{self, IndexSql};
use crate::sqlite::{
    Db, OUR_PREFIX, Object, ObjectKind, Outcome, Rejection, Statement, Trigger, has_prefix, id_parameter, join, quote,
    same_name,
};
use crate::{Flavour, capture};

const ROWS_PER_INSERT: usize = 32;
/// SQLite's default limit.
const MAX_PARAMETERS: usize = 32_766;

/// Pages of a new file that is only appended to leave at once, while they are still in the processor's cache.
const STREAMING_CACHE_KIB: i64 = 512;

/// Below this, a thread costs more than the sort.
const SORT_ASIDE_FROM: usize = 10_000;

pub struct Loader<'a> {
    db: &'a Db,
    copied: &'a mut Vec<Copied>,
    triggers: &'a mut Vec<Trigger>,
    table: &'a Table,
    plan: Plan,
    layout: Layout,
    encoder: Encoder,
    /// The indexes and triggers that the replaced table had, and that still fit.
    inherited: Vec<Object>,
    inserts: Inserts<'a>,
    blobs: Vec<u8>,
}

struct Inserts<'a> {
    db: &'a Db,
    into: String,
    width: usize,
    group: usize,
    /// For one row, and for a whole group. Each is prepared when first needed.
    statements: [Option<Statement<'a>>; 2],
    /// The slot of the row id. Without one, SQLite numbers the rows from 1.
    id_slot: Option<usize>,
    highest_id: i64,
    seen: Seen,
    cells: Vec<Cell>,
    count: u64,
    /// The first key that came twice.
    repeated: Option<Key>,
}

impl<'a> Loader<'a> {
    pub fn new(transaction: &'a mut Transaction, table: &'a Table) -> Result<Self> {
        let Transaction { db, flavour, copied, staging, triggers, .. } = transaction;
        triggers.retain(|trigger| !same_name(&trigger.table, &table.name));
        let db = &*db;
        let plan = Plan::new(db, *flavour, table)?;
        contents::forget(db, *flavour, &table.name)?;
        let inherited = drop_table(db, table, &plan)?;
        db.execute(&plan.sql.render(&table.name), [])?;
        if plan.is_registered {
            contents::register_in_geopackage(db, table, plan.definition.as_ref())?;
        } else if *flavour == Flavour::Sqlite {
            for column in &table.columns {
                if let ColumnType::Geometry(geometry) = &column.kind {
                    contents::register_plain_geometry(db, &table.name, column, geometry)?;
                }
            }
        }
        let layout = Layout::of(db, *flavour, &table.name)?;
        if staging.is_some() && layout.indexes.len() == usize::from(layout.row_id.is_some()) {
            db.batch(&format!("PRAGMA cache_size = -{STREAMING_CACHE_KIB}"))?;
        }
        let encoder = Encoder::new(db, &layout, table)?;
        let mut names: Vec<String> = encoder.quoted_names().collect();
        let width = names.len();
        names.extend(layout.row_id_name().filter(|_| width == 0).map(quote));
        let inserts = Inserts {
            db,
            // FAIL keeps the rows before a refused one, needs no statement journal, and overrides the table's own
            // conflict clauses. The type check of a STRICT table does not heed it.
            into: format!("INSERT OR FAIL INTO {} ({})", quote(&table.name), names.join(", ")),
            width,
            group: if plan.sql.strict { 1 } else { (MAX_PARAMETERS / names.len().max(1)).min(ROWS_PER_INSERT) },
            statements: [None, None],
            id_slot: encoder.slots.iter().position(|slot| slot.is_row_id),
            highest_id: 0,
            seen: Seen::default(),
            cells: Vec::new(),
            count: 0,
            repeated: None,
        };
        Ok(Loader { db, copied, triggers, table, plan, layout, encoder, inherited, inserts, blobs: Vec::new() })
    }

    fn create_indexes(&self) -> Result<()> {
        let (db, table) = (self.db, &self.table.name);
        let inherited = self.inherited.iter().filter(|object| object.kind == ObjectKind::Index);
        let inherited: Vec<IndexSql> = inherited.filter_map(|index| IndexSql::parse(&index.sql)).collect();
        for index in self.plan.indexes.iter().chain(&inherited) {
            let failed = |error: Error| error.at(format!("index {} of table {table}", index.name));
            db.execute(&index.render(&adapt::unused_index_name(db, &index.name)?, table), []).map_err(failed)?;
        }
        adapt::index_key(db, &Layout::of(db, self.layout.flavour, table)?, self.table)
    }
}

/// Drops the table of that name, and returns what its users added to it that the new one can keep.
fn drop_table(db: &Db, table: &Table, plan: &Plan) -> Result<Vec<Object>> {
    if !db.has_table(&table.name)? {
        return Ok(Vec::new());
    }
    let mut objects = db.objects_of(&table.name)?;
    let mut vanished: Vec<String> = db.column("SELECT name FROM pragma_table_xinfo(?, 'main')", [&table.name])?;
    vanished.retain(|name| plan.sql.column(name).is_none());
    let is_view = objects.iter().any(|object| object.kind == ObjectKind::View);
    db.batch(&format!("DROP {} main.{}", if is_view { "VIEW" } else { "TABLE" }, quote(&table.name)))?;
    let is_standard = |name: &str| {
        let counts = ["trigger_insert_feature_count_", "trigger_delete_feature_count_"];
        let of_format = ["rtree_", "fgti_", "fgtu_", "fgsi_", "fgsu_", "gpkg_"].iter().chain(&counts);
        of_format.into_iter().any(|prefix| has_prefix(name, prefix)) && !has_prefix(name, OUR_PREFIX)
    };
    objects.retain(|object| {
        let is_own = match object.kind {
            ObjectKind::Trigger => !is_view && !is_standard(&object.name),
            // A unique index may be one that the source no longer has.
            ObjectKind::Index => IndexSql::parse(&object.sql)
                .is_some_and(|index| !index.unique && !plan.indexes.iter().any(|planned| planned.body == index.body)),
            _ => false,
        };
        is_own && !ddl::mentions(&object.sql, &vanished)
    });
    Ok(objects)
}

impl Inserts<'_> {
    /// Inserts the first row or the first group, and returns how many rows went in and why the next did not.
    fn insert(&mut self, encoded: &Encoded<'_>, rows: &[Row], alone: bool) -> Result<(usize, Option<Rejection>)> {
        let size = if rows.len() >= self.group && !alone { self.group } else { 1 };
        let statement = match &mut self.statements[usize::from(size > 1)] {
            Some(statement) => statement,
            none => {
                let row = format!("({})", vec!["?"; self.width.max(1)].join(","));
                none.insert(self.db.prepare(&format!("{} VALUES {}", self.into, vec![row; size].join(",")))?)
            }
        };
        let id_of = |row: &Row, number: usize| match self.id_slot.map(|slot| encoded.value(row, slot)) {
            Some(Value::Int(id)) => id,
            _ => (self.count + number as u64 + 1).cast_signed(),
        };
        let before = self.db.total_changes();
        let outcome = statement.run_with(|parameters| {
            let mut highest = self.highest_id;
            for (number, row) in rows[..size].iter().enumerate() {
                let id = id_of(row, number);
                let id_value = id_parameter(id, &mut highest);
                for slot in 0..self.width {
                    parameters.push(if Some(slot) == self.id_slot { id_value } else { encoded.value(row, slot) });
                }
            }
        })?;
        let (done, rejection) = match outcome {
            Outcome::Changed(_) => (size, None),
            Outcome::Rejected(rejection) => ((self.db.total_changes() - before) as usize, Some(rejection)),
        };
        for (number, row) in rows[..done].iter().enumerate() {
            let id = id_of(row, number);
            self.highest_id = self.highest_id.max(id);
            self.seen.add(row.measure);
            if let Some(bounds) = row.measure.and_then(|measure| measure.bounds) {
                self.cells.push(Cell::new(id, bounds));
            }
        }
        self.count += done as u64;
        Ok((done, rejection))
    }
}

impl TableWriter for Loader<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let (encoded, mut faults) = self.encoder.encode(batch, &mut self.blobs)?;
        let key_columns = || join(self.table.key_names().map(|name| format!("{}.{name}", self.table.name)), ", ");
        let (mut rows, mut alone) = (&encoded.rows[..], false);
        while !rows.is_empty() {
            let (done, rejection) = self.inserts.insert(&encoded, rows, alone)?;
            rows = &rows[done..];
            // Only a row that is refused on its own is certainly the one at fault.
            if let Some(Rejection { reason, is_conflict }) = rejection.as_ref().filter(|_| alone) {
                if *is_conflict && reason.ends_with(&format!(": {}", key_columns())) {
                    self.inserts.repeated.get_or_insert_with(|| encoded.key(&rows[0], self.table));
                } else {
                    faults.push(Fault::new(rows[0].index, reason.clone()));
                }
                rows = &rows[1..];
            }
            alone = rejection.is_some();
        }
        faults.sort_by_key(|fault| fault.row);
        Ok(faults)
    }

    fn delete(&mut self, keys: &[Key]) -> Result<()> {
        match keys {
            [] => Ok(()),
            _ => Err(Error::system("rows cannot be deleted from a table that is being replaced")),
        }
    }

    fn finish(mut self: Box<Self>) -> Result<Written> {
        let (db, table) = (self.db, self.table);
        self.inserts.statements = [None, None];
        if let Some(key) = &self.inserts.repeated {
            return Err(adapt::repeated_key(table, key));
        }
        let cells = std::mem::take(&mut self.inserts.cells);
        let sorted = std::thread::scope(|scope| {
            let is_worth_it = cells.len() >= SORT_ASIDE_FROM;
            let sort = || Sorted::new(cells);
            let sorted = if is_worth_it { Err(scope.spawn(sort)) } else { Ok(sort()) };
            self.create_indexes()?;
            sorted.unwrap_or_else(|thread| thread.join().unwrap_or_else(|_| Err(Error::system("sorting failed"))))
        })?;
        if let Some(((column, _), row_id)) = self.layout.feature_geometry().zip(self.layout.row_id_name()) {
            rtree::create(db, &table.name, column, sorted)?;
            self.triggers.extend(rtree::triggers(db, &table.name, column, row_id)?);
        }
        if self.plan.is_registered {
            self.triggers.extend(contents::start_counting(db, &table.name)?);
            self.inserts.seen.declare(db, &self.layout)?;
            contents::touch(db, &table.name, self.inserts.seen.extent, Some(self.inserts.count))?;
            annotations::write(db, table, self.plan.definition.as_ref(), &self.layout)?;
        }
        for trigger in self.inherited.iter().filter(|object| object.kind == ObjectKind::Trigger) {
            db.execute(&trigger.sql, [])?;
        }
        capture::record_refill(db, &table.name)?;
        db.batch(&format!("PRAGMA cache_size = -{CACHE_KIB}"))?;
        self.copied.push(Copied::new(table, self.plan));
        Ok(Written { inserted: self.inserts.count, ..Written::default() })
    }
}
