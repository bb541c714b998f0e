//! A sync's target: changes go to the rows in the state, and each file they touch is written anew.

mod change;
mod edits;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use datumsync_connector::{
    Access, At, Batch, Error, Fault, Key, Limitation, Result, Sink, State, Store, Table, TableWriter, Target,
    WriteMode, file_identity,
};
use serde::{Deserialize, Serialize};

use super::moves::Moves;
use super::readback::{self, Found};
use super::shadow::Shadow;
use super::signature::Signature;
use super::{Site, occupied, store, visible_table};
use crate::{Output, Writer};
use change::Change;

#[derive(Default, Serialize, Deserialize)]
struct Catalog {
    tables: Vec<Shadow>,
    /// By file name.
    written: BTreeMap<String, Signature>,
}

pub struct Mirror {
    site: Site,
    keeps_history: bool,
    state: store::Store,
    catalog: Catalog,
    /// The files that this transaction replaces, each with its folder on the stage if it is written already.
    touched: BTreeMap<String, Option<PathBuf>>,
    /// What a reader finds of each table, by its id: the shadow itself unless the file was edited.
    views: BTreeMap<usize, Shadow>,
}

impl Mirror {
    pub fn new(site: Site, keeps_history: bool) -> Mirror {
        let state = store::Store::new(site.state_path());
        Mirror {
            site,
            keeps_history,
            state,
            catalog: Catalog::default(),
            touched: BTreeMap::new(),
            views: BTreeMap::new(),
        }
    }

    fn find(&self, name: &str) -> Option<usize> {
        self.catalog.tables.iter().position(|shadow| shadow.table.name.eq_ignore_ascii_case(name))
    }

    fn own(&self, name: &str) -> Result<usize> {
        self.find(name).ok_or_else(|| Error::needs_recopy("the target's state has no rows of this table"))
    }

    /// A table keeps its file when only the letter case of its name changes.
    fn file_of(&self, name: &str) -> String {
        self.site.file_of(self.find(name).map_or(name, |index| &self.catalog.tables[index].table.name))
    }

    /// Whether a table's file is gone, and has to be written again from the rows in the state.
    fn is_restored(&self, name: &str) -> Result<bool> {
        let Some(index) = self.find(name).filter(|_| self.keeps_history) else { return Ok(false) };
        Ok(!self.site.root.join(self.file_of(name)).exists()
            && !self.catalog.tables[index].is_empty(self.state.database()?)?)
    }

    /// Starts a table's shadow afresh, in the place of whatever its file has no more room for.
    fn start_shadow(&mut self, table: Table) -> Result<usize> {
        let database = self.state.database()?;
        if self.site.file.is_some() && !self.site.is_shared() {
            self.catalog.tables.drain(..).try_for_each(|old| old.remove(database))?;
        }
        let known = self.find(&table.name);
        let tables = &mut self.catalog.tables;
        match known {
            Some(index) => {
                let table = Table { name: tables[index].table.name.clone(), ..table };
                tables[index] = Shadow::create(database, tables[index].id(), table, false)?;
            }
            None => {
                let id = tables.iter().map(Shadow::id).max().unwrap_or(0) + 1;
                tables.push(Shadow::create(database, id, table, false)?);
            }
        }
        Ok(known.unwrap_or(tables.len() - 1))
    }

    /// Writes a dataset from its tables' shadows into an empty folder.
    fn render(&self, file: &str, folder: &Path) -> Result<()> {
        let Site { format, options, .. } = &self.site;
        let mut open: Option<Box<dyn Writer>> = None;
        for shadow in self.catalog.tables.iter().filter(|shadow| self.site.file_of(&shadow.table.name) == file) {
            let table = visible_table(&shadow.table);
            let mut writer = match open.take() {
                Some(mut writer) => writer.next_table(&table).map(|()| writer)?,
                None => format.create(&Output::Path(folder.join(file)), &table, options)?,
            };
            shadow.scan(self.state.database()?, &table, &mut |batch| match writer.write(&batch)?.first() {
                Some(fault) => Err(Error::needs_recopy(format!("an earlier row no longer fits: {}", fault.reason))),
                None => Ok(()),
            })?;
            open = Some(writer);
        }
        open.map_or(Ok(()), |writer| writer.finish())
    }

    fn staged_folder(&mut self) -> Result<PathBuf> {
        let folder = self.state.staged_path()?;
        fs::create_dir(&folder).at(folder.display())?;
        Ok(folder)
    }

    /// Takes over a file made by other means, with its rows and extra columns.
    fn adopt(&mut self, table: &Table) -> Result<usize> {
        let mut found = Found::open(&self.site, &self.site.path_of(&table.name), &table.name)?;
        if !found.is_alone()? {
            return Err(Error::data("its other tables would be lost").with_cure("choose another target"));
        }
        let mut own = Table { name: table.name.clone(), ..found.table.clone() };
        for (column, index) in table.columns.iter().zip(found.locate(table)) {
            if let Some(index) = index {
                own.columns[index].name.clone_from(&column.name);
            }
        }
        own.columns.retain(|column| !column.is_row_id || table.column_index(&column.name).is_some());
        let index = self.start_shadow(own)?;
        self.catalog.tables[index].widen(table);
        readback::import(self.state.database()?, &self.catalog.tables[index], found)?;
        Ok(index)
    }
}

impl Store for Mirror {
    fn identity(&mut self, table: &str) -> Result<String> {
        Ok(file_identity(&self.site.path_of(table)))
    }

    fn describe(&mut self, table: &str) -> Result<Option<Table>> {
        self.site.claim(table)?;
        let file = self.file_of(table);
        let is_new = self.touched.contains_key(&file);
        if !is_new && !self.site.root.join(&file).exists() && !self.is_restored(table)? {
            return Ok(None);
        }
        Ok(match self.find(table) {
            Some(index) => Some(self.catalog.tables[index].table.clone()),
            None if self.site.is_shared() && (is_new || self.catalog.written.contains_key(&file)) => None,
            // A file that is not ours would be replaced whole, so it stands in the way of any table.
            None => Some(occupied(table)),
        })
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        self.view(&table.name)?.map_or(Ok(()), |view| view.scan(self.state.database()?, table, sink))
    }
}

impl Target for Mirror {
    fn begin(&mut self, access: Access) -> Result<()> {
        self.rollback()?;
        self.state.begin(&self.site.root, access)?;
        self.catalog = self.state.get("catalog")?;
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        let mut moves = Moves::default();
        for (file, staged) in std::mem::take(&mut self.touched) {
            let folder = match staged {
                Some(folder) => folder,
                None => {
                    let folder = self.staged_folder()?;
                    self.render(&file, &folder).at(self.site.root.join(&file).display())?;
                    folder
                }
            };
            self.keep_edits(&file)?;
            let signature = Signature::take(&folder)?;
            moves.add_dataset(&self.site, &folder, &file);
            self.catalog.written.insert(file, signature);
        }
        self.state.set("catalog", &self.catalog)?;
        self.state.commit(&self.site.root, moves)
    }

    fn rollback(&mut self) -> Result<()> {
        self.catalog = Catalog::default();
        self.touched.clear();
        self.views.clear();
        self.site.occupant = None;
        self.state.rollback()
    }

    fn state(&mut self) -> &mut dyn State {
        &mut self.state
    }

    fn limitations(&mut self, table: &Table) -> Result<Vec<Limitation>> {
        let mut limitations = self.site.format.limitations(&visible_table(table), &self.site.options)?;
        let file = self.file_of(&table.name);
        limitations.extend(self.edits_to_keep(&file).map(|(_, folder)| Limitation {
            text: format!(
                "{file} is not the file that the last sync wrote, so it is replaced; what it holds now is kept in {}",
                folder.join(&file).display()
            ),
            loses_data: false,
        }));
        if self.is_restored(&table.name)? {
            let state = self.site.state_path();
            let text = format!(
                "{file} is missing, so it is written again with its history; to start afresh, remove {} too",
                state.display()
            );
            limitations.push(Limitation { text, loses_data: false });
        }
        Ok(limitations)
    }

    /// A file that is not the one we wrote counts as empty, so that the next sync puts it right.
    fn is_empty(&mut self, table: &str) -> Result<bool> {
        let Some(index) = self.find(table) else { return Ok(false) };
        Ok(self.is_edited(&self.file_of(table), false)
            || self.catalog.tables[index].is_empty(self.state.database()?)?)
    }

    fn fetch(&mut self, table: &Table, keys: &[Key], sink: Sink<Batch>) -> Result<()> {
        self.view(&table.name)?.map_or(Ok(()), |view| view.fetch(self.state.database()?, table, keys, sink))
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

    fn adapt(&mut self, table: &Table) -> Result<()> {
        let index = match self.find(&table.name) {
            Some(index) => index,
            None => self.adopt(table).at(self.site.path_of(&table.name).display())?,
        };
        let shadow = &mut self.catalog.tables[index];
        if !shadow.table.key_names().eq(table.key_names()) {
            return Err(Error::needs_recopy("its rows were written under another key"));
        }
        shadow.widen(table);
        self.touched.insert(self.file_of(&table.name), None);
        Ok(())
    }

    fn write<'a>(&'a mut self, table: &'a Table, mode: WriteMode) -> Result<Box<dyn TableWriter + 'a>> {
        self.site.claim(&table.name)?;
        let index = match mode {
            WriteMode::Replace => self.start_shadow(table.clone())?,
            WriteMode::Apply => self.own(&table.name)?,
        };
        self.catalog.tables[index].widen(table);
        Ok(Box::new(Change::start(self, table, index, mode)?))
    }
}
