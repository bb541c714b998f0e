//! A File Geodatabase in a zip archive, which is unpacked so that it is read exactly as its folder would be.

use std::path::{Path, PathBuf};

use datumsync_connector::{Batch, Error, Result, Sink, Table};
use datumsync_files::{Archive, Entry, Reader, Scratch};
use datumsync_geodatabase::Origin;

const CATALOG: &str = "a00000001.gdbtable";

pub fn is_zip(path: &Path) -> bool {
    path.is_file() && path.extension().is_some_and(|own| own.eq_ignore_ascii_case("zip"))
}

pub struct Unpacked {
    pub folder: PathBuf,
    /// The archive's files that are no part of the geodatabase.
    others: Vec<String>,
    _scratch: Scratch,
}

impl Unpacked {
    /// None unless this is an archive that holds a geodatabase.
    pub fn of(path: &Path) -> Result<Option<Unpacked>> {
        if !is_zip(path) {
            return Ok(None);
        }
        let (mut archive, entries) = Archive::open(path)?;
        let homes: Vec<&str> = entries.iter().filter_map(|entry| entry.name.strip_suffix(CATALOG)).collect();
        let home = match homes[..] {
            [] => return Ok(None),
            [only] => only,
            _ => {
                return Err(Error::data(format!("the archive holds {} geodatabases", homes.len()))
                    .with_cure("unpack it, and convert the folder"));
            }
        };
        let (members, others): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| entry.name.starts_with(home));
        let (members, strays): (Vec<_>, Vec<_>) = members.into_iter().partition(|it| is_member(&it.name[home.len()..]));
        archive.check_size(members.iter().copied())?;
        let scratch = Scratch::new()?;
        let folder = scratch.path().join("unpacked.gdb");
        std::fs::create_dir(&folder)?;
        members.iter().try_for_each(|entry| archive.unpack(entry, &folder.join(&entry.name[home.len()..])))?;
        let is_the_users = |entry: &&Entry| entry.split(&["atx", "lock"]).is_none();
        let others = others.into_iter().chain(strays).filter(is_the_users).map(|entry| entry.name.clone()).collect();
        Ok(Some(Unpacked { folder, others, _scratch: scratch }))
    }
}

/// Such a name is safe to create. It leaves out the indexes of some fields, which a scan does not need.
fn is_member(name: &str) -> bool {
    let is_of_a_table = name.split_once('.').is_some_and(|(table, rest)| {
        table.len() == 9
            && table.bytes().all(|byte| byte.is_ascii_hexdigit())
            && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._".contains(&byte))
    });
    is_of_a_table || ["gdb", "timestamps"].contains(&name)
}

pub struct Zipped {
    pub archive: PathBuf,
    /// Closed before its files are removed.
    pub reader: Box<dyn Reader>,
    pub unpacked: Unpacked,
}

impl Reader for Zipped {
    fn tables(&mut self) -> Result<Vec<String>> {
        self.reader.tables()
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        let mut table = self.reader.describe(name)?;
        // A target may ask for the definition when the unpacked files are gone.
        table.native = Origin::of(&table).and_then(|origin| origin.native_at(&self.archive));
        Ok(table)
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.reader.scan(table, sink)
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let note = |name: &String| format!("{name} is no part of the geodatabase, and is not copied");
        Ok(self.reader.notes()?.into_iter().chain(self.unpacked.others.iter().map(note)).collect())
    }
}
