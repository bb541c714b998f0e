//! Opening a database without disturbing it, and queries whose errors a user can act on.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use datumsync_connector::{At, Error, Kind, Result};
use rusqlite::types::{FromSql, Value as SqlValue, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, Params, Row, params_from_iter};
use serde_json::Value as Json;

use super::{Schema, Statement, join, quote, sidecar};

/// How long another program's lock is waited for.
pub const PATIENCE: Duration = Duration::from_secs(10);

/// A row of one of the format's own tables, by column name.
pub type Record = serde_json::Map<String, Json>;

pub struct Db {
    pub(super) connection: Connection,
    pub(super) schema: RefCell<Option<(i64, Arc<Schema>)>>,
    /// As the user spelled it.
    pub name: PathBuf,
    takes_locks: bool,
    /// While set, the SQL function `ST_IsEmpty` answers NULL.
    pub hides_emptiness: Arc<AtomicBool>,
}

impl Db {
    /// Starts a snapshot, leaving the journal mode as it is and no file behind.
    pub fn read(path: &Path) -> Result<Db> {
        // Only a connection that may write removes the `-wal` and `-shm` it creates. One that it finds is not ours.
        let has_wal = sidecar(path, "-wal").exists();
        let flags = if has_wal { OpenFlags::SQLITE_OPEN_READ_ONLY } else { OpenFlags::SQLITE_OPEN_READ_WRITE };
        let db = Db::open(&existing_file(path)?, path, flags)?;
        let needs_new_wal = !has_wal && db.header_says_wal();
        if !(needs_new_wal && db.is_read_only()?) {
            match db.start_snapshot() {
                Err(error) if needs_new_wal && error.kind() == Kind::System => {}
                outcome => return outcome.map(|()| db),
            }
        }
        let mut db = Db::open(&immutable_uri(&existing_file(path)?), path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        db.takes_locks = false;
        db.start_snapshot().map(|()| db)
    }

    /// Opens a file that exists. Errors call it `name`.
    pub fn write(path: &Path, name: &Path, patience: Duration) -> Result<Db> {
        let db = Db::open(&existing_file(path)?, name, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        db.set_patience(patience);
        if db.is_read_only()? {
            return Err(Error::system("the file is read-only").at(name.display()).with_cure(WRITE_CURE));
        }
        // Foreign keys would cascade, and rows come in any order. Debian's default is to zero every freed page.
        db.batch("PRAGMA foreign_keys = OFF; PRAGMA secure_delete = FAST; PRAGMA synchronous = EXTRA")?;
        Ok(db)
    }

    /// With SQLite's own settings, and read-only if the file is. ATTACH may create a file.
    pub fn for_user(path: &Path) -> Result<Db> {
        Db::open(&existing_file(path)?, path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_CREATE)
    }

    /// Takes no lock. The journal needs the folder to be writable too.
    pub fn may_write(path: &Path) -> Result<bool> {
        let file = existing_file(path)?;
        let is_read_only = Db::open(&file, path, OpenFlags::SQLITE_OPEN_READ_WRITE)?.is_read_only()?;
        Ok(!is_read_only && file.parent().is_some_and(|folder| tempfile::tempfile_in(folder).is_ok()))
    }

    pub fn in_memory(name: &Path) -> Result<Db> {
        Db::open(Path::new(":memory:"), name, OpenFlags::SQLITE_OPEN_READ_WRITE)
    }

    fn open(address: &Path, name: &Path, flags: OpenFlags) -> Result<Db> {
        if rusqlite::version_number() < 3_037_000 {
            let cause = format!("SQLite {} is too old", rusqlite::version());
            return Err(Error::system(cause).with_cure("install SQLite 3.37 or later"));
        }
        let flags = flags | OpenFlags::SQLITE_OPEN_NO_MUTEX | OpenFlags::SQLITE_OPEN_URI;
        let connection = Connection::open_with_flags(address, flags).map_err(|error| explain(error, name))?;
        connection.set_prepared_statement_cache_capacity(64);
        let db = Db {
            connection,
            schema: RefCell::default(),
            name: name.to_owned(),
            takes_locks: true,
            hides_emptiness: Arc::default(),
        };
        db.set_patience(PATIENCE);
        Ok(db)
    }

    fn start_snapshot(&self) -> Result<()> {
        self.batch("PRAGMA query_only = ON; BEGIN")?;
        self.exists("PRAGMA schema_version", []).map(drop)
    }

    fn is_read_only(&self) -> Result<bool> {
        self.check(self.connection.is_readonly("main"))
    }

    /// False for a file in WAL mode that we may not write, which is read as if nothing could change it.
    pub fn takes_locks(&self) -> bool {
        self.takes_locks
    }

    pub fn blocks_writers(&self) -> bool {
        self.takes_locks && !self.header_says_wal()
    }

    pub fn in_transaction(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub fn changes(&self) -> usize {
        self.connection.changes() as usize
    }

    pub fn total_changes(&self) -> u64 {
        self.connection.total_changes()
    }

    pub fn name(&self) -> &Path {
        &self.name
    }

    pub fn connection(&self) -> &Connection {
        &self.connection
    }

    pub fn prepare(&self, sql: &str) -> Result<Statement<'_>> {
        Statement::new(self, sql)
    }

    pub fn batch(&self, sql: &str) -> Result<()> {
        self.check(self.connection.execute_batch(sql))
    }

    /// Runs exactly one statement.
    pub fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        self.check(self.connection.prepare_cached(sql).and_then(|mut statement| statement.execute(params)))
    }

    pub fn query<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let mut statement = self.check(self.connection.prepare_cached(sql))?;
        self.check(statement.query_map(params, read).and_then(Iterator::collect))
    }

    pub fn column<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.query(sql, params, |row| row.get(0))
    }

    /// The one cell of a query, unless it is NULL or there is no row.
    pub fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.column::<Option<T>>(sql, params)?.into_iter().next().flatten())
    }

    pub fn exists(&self, sql: &str, params: impl Params) -> Result<bool> {
        self.check(self.connection.prepare_cached(sql).and_then(|mut statement| statement.exists(params)))
    }

    /// Whether there is such a table or view. Costs the same however many there are.
    pub fn has_table(&self, name: &str) -> Result<bool> {
        match self.known_schema()? {
            Some(schema) => Ok(schema.table(name).is_some()),
            None => self.exists("SELECT 1 FROM pragma_table_xinfo(?, 'main')", [name]),
        }
    }

    pub fn has_column(&self, table: &str, column: &str) -> Result<bool> {
        if self.known_schema()?.is_some_and(|schema| schema.table(table).is_none()) {
            return Ok(false);
        }
        self.exists("SELECT 1 FROM pragma_table_xinfo(?, 'main') WHERE name = ? COLLATE NOCASE", [table, column])
    }

    /// The rows of a table that meet a condition. A table that is not there has none.
    pub fn records(&self, table: &str, condition: &str, params: impl Params) -> Result<Vec<Record>> {
        if !self.has_table(table)? {
            return Ok(Vec::new());
        }
        self.query(&format!("SELECT * FROM {} WHERE {condition}", quote(table)), params, |row| {
            let names = row.as_ref().column_names().enumerate();
            names.map(|(index, name)| Ok((name.to_owned(), to_json(row.get_ref(index)?)))).collect()
        })
    }

    /// Inserts the fields that the table has columns for, unless a constraint forbids it. Returns the new row id.
    pub fn insert_record(&self, table: &str, record: &Record) -> Result<Option<i64>> {
        let columns: Vec<String> = self.column("SELECT name FROM pragma_table_info(?, 'main')", [table])?;
        let fields: Vec<_> = record.iter().filter(|(name, _)| super::has_name(&columns, name)).collect();
        let names = join(fields.iter().map(|(name, _)| quote(name)), ", ");
        let marks = vec!["?"; fields.len()].join(", ");
        let sql = format!("INSERT OR IGNORE INTO {} ({names}) VALUES ({marks})", quote(table));
        let inserted = self.execute(&sql, params_from_iter(fields.iter().map(|(_, value)| from_json(value))))?;
        Ok((inserted > 0).then(|| self.connection.last_insert_rowid()))
    }

    pub fn check<T>(&self, outcome: rusqlite::Result<T>) -> Result<T> {
        outcome.map_err(|error| self.failure(error))
    }

    pub(super) fn failure(&self, error: rusqlite::Error) -> Error {
        explain(error, &self.name)
    }

    /// An error about what the file holds.
    pub fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::data(cause).at(self.name.display())
    }
}

const WRITE_CURE: &str = "give this user access to the file and to its folder";

fn explain(error: rusqlite::Error, file: &Path) -> Error {
    let (code, message) = match &error {
        rusqlite::Error::SqlInputError { error, msg, .. } => (Some(error.code), msg.clone()),
        other => (other.sqlite_error_code(), other.to_string()),
    };
    let error = match code {
        Some(ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed) => {
            Error::unavailable("the file is locked by another program")
                .with_cure("let that program finish, or save its edits and close the file, then run the command again")
        }
        Some(ErrorCode::NotADatabase) => Error::data("the file is not a GeoPackage or SQLite database")
            .with_cure("check the path, and that the file is whole and not encrypted"),
        Some(ErrorCode::DatabaseCorrupt) => Error::data(format!("the file is corrupt: {message}"))
            .with_cure("restore it from a backup, or salvage it with the `.recover` command of `sqlite3`"),
        Some(ErrorCode::DiskFull) => {
            Error::system("the disk is full").with_cure("free some disk space, then run the command again")
        }
        Some(ErrorCode::SystemIoFailure) => Error::system("the disk failed to read or write the file")
            .with_cure("check the disk, its free space and any limit on file size, then run the command again"),
        Some(ErrorCode::ReadOnly | ErrorCode::PermissionDenied) => {
            Error::system("the file or its folder is read-only").with_cure(WRITE_CURE)
        }
        Some(ErrorCode::CannotOpen) => Error::system("the file cannot be opened").with_cure(WRITE_CURE),
        Some(ErrorCode::OutOfMemory) => Error::system(message),
        _ => Error::data(message),
    };
    error.at(file.display())
}

/// An absolute path is never mistaken for `:memory:` or a URI.
fn existing_file(path: &Path) -> Result<PathBuf> {
    let file = path.canonicalize().at(path.display())?;
    match file.is_file() {
        true => Ok(file),
        false => Err(Error::data("this is not a file").at(path.display()).with_cure("check the path")),
    }
}

fn immutable_uri(path: &Path) -> PathBuf {
    let escaped = join(path.as_os_str().as_encoded_bytes().iter().map(|byte| format!("%{byte:02x}")), "");
    format!("file:{escaped}?immutable=1").into()
}

fn to_json(value: ValueRef<'_>) -> Json {
    match value {
        ValueRef::Null => Json::Null,
        ValueRef::Integer(number) => number.into(),
        ValueRef::Real(number) if number.is_finite() => number.into(),
        // JSON has no infinity, which is the open end of a range. A numeric column reads this as one.
        ValueRef::Real(number) => if number > 0.0 { "9e999" } else { "-9e999" }.into(),
        ValueRef::Text(text) => String::from_utf8_lossy(text).into(),
        ValueRef::Blob(bytes) => bytes.into(),
    }
}

fn from_json(value: &Json) -> SqlValue {
    match value {
        Json::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into(), SqlValue::Integer),
        Json::String(text) => SqlValue::Text(text.clone()),
        Json::Array(bytes) => SqlValue::Blob(bytes.iter().filter_map(Json::as_u64).map(|byte| byte as u8).collect()),
        _ => SqlValue::Null,
    }
}
