//! A file target's state: one transaction on a SQLite file, which also decides whether staged files count.
//!
//! The renames that publish a window are committed with its state and made afterwards. If the process dies between
//! the two, the next run finds the stage of the committed generation and finishes them.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use datumsync_connector::{Access, At, Error, ItemSink, Result, State, check_format};
use datumsync_platform::flush_folder;
use rusqlite::{Connection, ErrorCode, OpenFlags, OptionalExtension, params};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::moves::{Moves, NewFolders, remove_folder};

const FORMAT: i32 = 1;
const SCHEMA: &str =
    "CREATE TABLE items (section TEXT NOT NULL, item BLOB NOT NULL, value BLOB NOT NULL, UNIQUE (section, item))";

/// The section of our own records. The engine's never start with a slash.
const OWN: &str = "/files";

/// How long to wait for another run.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Default, Serialize, Deserialize)]
struct LastCommit {
    generation: u64,
    moves: Moves,
}

pub struct Store {
    /// Absent outside a transaction.
    open: Option<Open>,
    path: PathBuf,
}

struct Open {
    database: Connection,
    access: Access,
    /// The generation that this transaction would commit.
    generation: u64,
    staged: usize,
    /// Whether the file holds nothing but this transaction.
    is_new: bool,
    /// Last, so that the database is closed before its folder goes.
    folders: NewFolders,
}

pub fn sql(error: rusqlite::Error) -> Error {
    let is_moved =
        error.sqlite_error().is_some_and(|error| error.extended_code.get() == rusqlite::ffi::SQLITE_READONLY_DBMOVED);
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => Error::unavailable("another run is using it"),
        _ if is_moved => Error::unavailable("another run was using it"),
        Some(ErrorCode::DiskFull) => std::io::Error::from(std::io::ErrorKind::StorageFull).into(),
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => damaged(error),
        Some(ErrorCode::SystemIoFailure | ErrorCode::CannotOpen) => Error::system(error).with_cure(
            "check the disk, its free space and this user's access to the folder .datumsync, then run the command again",
        ),
        _ => Error::system(error),
    }
    .at("the target's state")
}

fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(format!("it is damaged: {cause}"))
        .with_cure("restore the folder .datumsync from a backup, or remove it and sync with `if_exists = \"adopt\"`")
}

impl Store {
    pub fn new(path: PathBuf) -> Store {
        Store { open: None, path }
    }

    pub fn database(&self) -> Result<&Connection> {
        self.open.as_ref().map(|open| &open.database).ok_or_else(super::outside_transaction)
    }

    pub fn access(&self) -> Option<Access> {
        self.open.as_ref().map(|open| open.access)
    }

    fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    /// A place beside the state for something that belongs to it.
    pub fn sibling(&self, suffix: &str) -> PathBuf {
        self.path.with_extension(suffix)
    }

    fn stage(&self, generation: u64) -> PathBuf {
        self.sibling(&format!("staged-{generation}"))
    }

    pub fn begin(&mut self, root: &Path, access: Access) -> Result<()> {
        self.rollback()?;
        let folders = if access == Access::Write { NewFolders::create(self.folder())? } else { NewFolders::default() };
        let (database, is_new) = connect(&self.path, access).at(self.path.display())?;
        self.open = Some(Open { database, access, generation: 0, staged: 0, is_new, folders });
        let last: LastCommit = self.get("commit")?;
        if let Some(open) = &mut self.open {
            open.generation = last.generation + 1;
        }
        if access == Access::Write {
            if self.stage(last.generation).exists() {
                last.moves.make(root)?;
            }
            remove_folder(&self.stage(last.generation))?;
            remove_folder(&self.stage(last.generation + 1))?;
        }
        Ok(())
    }

    /// A new path on this transaction's stage.
    pub fn staged_path(&mut self) -> Result<PathBuf> {
        let open = self.open.as_mut().filter(|open| open.access == Access::Write);
        let open = open.ok_or_else(super::outside_transaction)?;
        open.staged += 1;
        let (generation, number) = (open.generation, open.staged);
        let stage = self.stage(generation);
        fs::create_dir_all(&stage).at(stage.display())?;
        Ok(stage.join(number.to_string()))
    }

    pub fn commit(&mut self, root: &Path, mut moves: Moves) -> Result<()> {
        moves.flush()?;
        let generation = self.open.as_ref().ok_or_else(super::outside_transaction)?.generation;
        let (stage, commit) = (self.stage(generation), LastCommit { generation, moves });
        self.set("commit", &commit)?;
        flush_folder(&stage).and_then(|()| flush_folder(self.folder())).at(stage.display())?;
        // From here on the stage may count, so only the next run can tell whether to remove it.
        let open = self.open.take().ok_or_else(super::outside_transaction)?;
        open.folders.flush()?;
        open.database.execute_batch("COMMIT").map_err(sql)?;
        commit.moves.make(root)?;
        remove_folder(&stage)
    }

    pub fn rollback(&mut self) -> Result<()> {
        let Some(open) = self.open.take().filter(|open| open.access == Access::Write) else { return Ok(()) };
        if open.staged > 0 {
            remove_folder(&self.stage(open.generation))?;
        }
        if open.is_new {
            let _ = open.database.execute_batch("ROLLBACK");
            // Removed under the lock where the system allows it. An empty file does no harm where it does not.
            let _ = fs::remove_file(&self.path);
        }
        Ok(())
    }

    /// One of our own records, or its default.
    pub fn get<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        let query = "SELECT value FROM items WHERE section = ? AND item = ?";
        let json = self.database()?.query_row(query, params![OWN, name.as_bytes()], |row| row.get::<_, Vec<u8>>(0));
        let Some(json) = json.optional().map_err(sql)? else { return Ok(T::default()) };
        serde_json::from_slice(&json).map_err(damaged).at(self.path.display())
    }

    pub fn set(&mut self, name: &str, record: &impl Serialize) -> Result<()> {
        self.save(OWN, name.as_bytes(), &serde_json::to_vec(record).map_err(Error::system)?)
    }

    fn change(&self, statement: &str, values: impl rusqlite::Params) -> Result<()> {
        if self.access() != Some(Access::Write) {
            return Err(Error::system("the target's state is not open for writing"));
        }
        self.database()?.execute(statement, values).map(drop).map_err(sql)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let _ = self.rollback();
    }
}

/// Returns the database in a transaction, and whether it is new. Without a file, a reader gets an empty one.
fn connect(path: &Path, access: Access) -> Result<(Connection, bool)> {
    if access == Access::Write || path.is_file() {
        let mut flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        flags.set(OpenFlags::SQLITE_OPEN_CREATE, access == Access::Write);
        let database = Connection::open_with_flags(path, flags).map_err(sql)?;
        database.pragma_update(None, "busy_timeout", PATIENCE.as_millis() as i64).map_err(sql)?;
        // The exclusive mode keeps the lock past the commit, until the files are in place too.
        let begin = match access {
            Access::Write => "PRAGMA page_size = 16384; BEGIN IMMEDIATE; PRAGMA locking_mode = EXCLUSIVE",
            Access::Read => "BEGIN",
        };
        database.execute_batch(&format!("PRAGMA cache_size = -32768; {begin}")).map_err(sql)?;
        let format = database.query_row("PRAGMA user_version", [], |row| row.get(0)).map_err(sql)?;
        check_format(format, FORMAT, "it")?;
        match format {
            0 if access == Access::Read => {}
            0 => {
                database.execute_batch(&format!("{SCHEMA}; PRAGMA user_version = {FORMAT}")).map_err(sql)?;
                return Ok((database, true));
            }
            _ => return Ok((database, false)),
        }
    }
    let database = Connection::open_in_memory().map_err(sql)?;
    database.execute_batch(SCHEMA).map_err(sql)?;
    Ok((database, true))
}

impl State for Store {
    fn load(&mut self, section: &str, visit: ItemSink) -> Result<()> {
        let query = "SELECT item, value FROM items WHERE section = ? ORDER BY item";
        let mut statement = self.database()?.prepare(query).map_err(sql)?;
        let mut rows = statement.query([section]).map_err(sql)?;
        while let Some(row) = rows.next().map_err(sql)? {
            visit((blob(row, 0)?, blob(row, 1)?))?;
        }
        Ok(())
    }

    fn save(&mut self, section: &str, item: &[u8], value: &[u8]) -> Result<()> {
        self.change("REPLACE INTO items VALUES (?, ?, ?)", params![section, item, value])
    }

    fn remove(&mut self, section: &str, item: &[u8]) -> Result<()> {
        self.change("DELETE FROM items WHERE section = ? AND item = ?", params![section, item])
    }

    fn clear(&mut self, section: &str) -> Result<()> {
        self.change("DELETE FROM items WHERE section = ?", [section])
    }
}

pub fn blob<'a>(row: &'a rusqlite::Row, column: usize) -> Result<&'a [u8]> {
    row.get_ref(column).map_err(sql)?.as_blob().map_err(damaged)
}
