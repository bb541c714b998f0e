//! A conversion's target: rows stream to a staged file, which takes the old one's place at the commit.

use std::fs;
use std::path::PathBuf;

use datumsync_connector::{
    Access, At, Batch, Error, Fault, Key, Limitation, Result, Sink, State, Store, Table, TableWriter, Target,
    WriteMode, Written, file_identity,
};
use datumsync_platform::Stage;

use super::moves::{Moves, NewFolders};
use super::{Site, occupied, store};
use crate::{Output, Writer};

pub struct Export {
    site: Site,
    /// Only read, so that the engine can tell if a pipeline owns the file.
    state: store::Store,
    /// The dataset being written, and its place for messages.
    writer: Option<(Box<dyn Writer>, String)>,
    /// Beside the first dataset. It serves them all, since each stage keeps a file open.
    stage: Option<Stage>,
    /// Each dataset's folder on the stage, and its name.
    staged: Vec<(PathBuf, String)>,
    folders: Option<NewFolders>,
}

impl Export {
    pub fn new(site: Site) -> Export {
        let (writer, stage, staged, folders) = Default::default();
        Export { state: store::Store::new(site.state_path()), site, writer, stage, staged, folders }
    }

    fn close(&mut self) -> Result<()> {
        self.writer.take().map_or(Ok(()), |(writer, place)| writer.finish().at(place))
    }

    fn start(&mut self, table: &Table) -> Result<Box<dyn Writer>> {
        let site = &self.site;
        let mut output = Output::Stdout;
        if !site.is_stdout {
            if self.folders.is_none() {
                self.folders = Some(NewFolders::create(&site.root)?);
            }
            let file = site.file_of(&table.name);
            let stage = match &mut self.stage {
                Some(stage) => stage,
                none => none.insert(Stage::beside(&site.root.join(&file))?),
            };
            let folder = stage.folder().join(self.staged.len().to_string());
            fs::create_dir(&folder)?;
            output = Output::Path(folder.join(&file));
            self.staged.push((folder, file));
        }
        site.format.create(&output, table, &site.options)
    }
}

fn only_written() -> Error {
    Error::usage("a conversion can only write a file whole").with_cure("use a pipeline and `datumsync sync`")
}

impl Store for Export {
    fn identity(&mut self, table: &str) -> Result<String> {
        Ok(if self.site.is_stdout { "-".to_owned() } else { file_identity(&self.site.path_of(table)) })
    }

    /// A file that is there would be replaced whole, so it stands in the way of any table.
    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        self.site.claim(table)?;
        Ok((!self.site.is_stdout && self.site.path_of(table).exists()).then(|| occupied(table)))
    }

    fn scan(&mut self, _table: &Table, _sink: Sink<Batch>) -> Result<()> {
        Err(only_written())
    }
}

impl Target for Export {
    fn begin(&mut self, _access: Access) -> Result<()> {
        self.rollback()?;
        self.state.begin(&self.site.root, Access::Read)
    }

    fn commit(&mut self) -> Result<()> {
        self.close()?;
        let mut moves = Moves::default();
        self.staged.iter().for_each(|(folder, file)| moves.add_dataset(&self.site, folder, file));
        moves.flush()?;
        if let Some(folders) = &self.folders {
            moves.make(&self.site.root)?;
            folders.flush()?;
        }
        self.rollback()
    }

    fn rollback(&mut self) -> Result<()> {
        self.writer = None;
        self.staged.clear();
        self.stage = None;
        self.folders = None;
        self.site.occupant = None;
        self.state.rollback()
    }

    fn state(&mut self) -> &mut dyn State {
        &mut self.state
    }

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        self.site.format.limitations(table, &self.site.options)
    }

    fn is_empty(&mut self, _table: &str) -> Result<bool> {
        Err(only_written())
    }

    fn fetch(&mut self, _table: &Table, _keys: &[Key], _sink: Sink<Batch>) -> Result<()> {
        Err(only_written())
    }

    fn as_stored(&mut self, _table: &Table, _batch: &Batch) -> Result<Option<Batch>> {
        Ok(None)
    }

    fn stored_keys(&mut self, _table: &Table, keys: Vec<Key>) -> Result<Vec<Key>> {
        Ok(keys)
    }

    fn unfit_rows(&mut self, table: &Table, _mode: WriteMode, batch: &Batch) -> Result<Vec<Fault>> {
        self.site.unfit_rows(table, batch)
    }

    fn adapt(&mut self, _table: &Table) -> Result<()> {
        Err(only_written())
    }

    fn write<'a>(&'a mut self, table: &'a Table, mode: WriteMode) -> Result<Box<dyn TableWriter + 'a>> {
        if mode != WriteMode::Replace {
            return Err(only_written());
        }
        self.site.claim(&table.name)?;
        if !self.site.is_shared() {
            self.close()?;
        }
        let (writer, place) = match self.writer.take() {
            Some((mut writer, place)) => writer.next_table(table).at(&place).map(|()| (writer, place))?,
            None => {
                let place = self.site.path_of(&table.name).display().to_string();
                (self.start(table).at(&place)?, place)
            }
        };
        let (writer, place) = self.writer.insert((writer, place));
        Ok(Box::new(Stream { writer: writer.as_mut(), place, inserted: 0 }))
    }
}

struct Stream<'a> {
    writer: &'a mut dyn Writer,
    place: &'a str,
    inserted: u64,
}

impl TableWriter for Stream<'_> {
    fn upsert(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let faults = self.writer.write(batch).at(self.place)?;
        self.inserted += super::accepted(batch, &faults).count() as u64;
        Ok(faults)
    }

    fn delete(&mut self, _keys: &[Key]) -> Result<()> {
        Err(only_written())
    }

    fn finish(self: Box<Self>) -> Result<Written> {
        Ok(Written { inserted: self.inserted, ..Written::default() })
    }
}
