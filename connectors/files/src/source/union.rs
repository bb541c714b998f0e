//! The tables of one or more datasets. Tables of one name are one table, with the columns of them all.

use std::path::PathBuf;

use datumsync_connector::wkb::GeometryType;
use datumsync_connector::{At, Batch, BatchBuilder, Column, ColumnType, Error, Presence, Result, Sink, Table, Value};

use crate::{Habits, Reader, table_name};

#[derive(Default)]
pub struct Union {
    members: Vec<Member>,
    /// A file without one of these would pass with its coordinates unmoved, under another heading.
    coordinates: Vec<String>,
}

struct Member {
    /// For messages.
    place: String,
    reader: Box<dyn Reader>,
    /// Each table's name in the union, and in the dataset.
    names: Vec<(String, String)>,
}

impl Member {
    fn describe(&mut self, name: &str) -> Result<Option<Table>> {
        let exact = self.names.iter().find(|(shown, _)| shown == name);
        let found = exact.or_else(|| self.names.iter().find(|(shown, _)| shown.eq_ignore_ascii_case(name)));
        found.map(|(_, own)| self.reader.describe(own).at(&self.place)).transpose()
    }

    /// The sink's own errors are not about this file.
    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let mut sink_failed = false;
        let result = self.reader.scan(table, &mut |batch| sink(batch).inspect_err(|_| sink_failed = true));
        if sink_failed { result } else { result.at(&self.place) }
    }
}

impl Union {
    pub fn new(coordinates: Vec<String>) -> Union {
        Union { members: Vec::new(), coordinates }
    }

    /// With a `name`, the dataset's table goes by it.
    pub fn add(&mut self, place: String, mut reader: Box<dyn Reader>, name: Option<&str>) -> Result<()> {
        let names = reader.tables().at(&place)?.into_iter().map(|own| (name.unwrap_or(&own).to_owned(), own)).collect();
        self.members.push(Member { place, reader, names });
        Ok(())
    }

    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = Vec::new();
        for (name, _) in self.members.iter().flat_map(|member| &member.names) {
            if !names.contains(name) {
                names.push(name.clone());
            }
        }
        names
    }

    /// Of each dataset, in the order in which they were added.
    pub fn habits(&self) -> impl Iterator<Item = Habits> {
        self.members.iter().map(|member| member.reader.habits())
    }

    pub fn linked_files(&self) -> Vec<PathBuf> {
        self.members.iter().flat_map(|member| member.reader.linked_files()).collect()
    }

    pub fn notes(&mut self) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for Member { place, reader, .. } in &mut self.members {
            notes.extend(reader.notes().at(&*place)?.iter().map(|note| format!("{place}: {note}")));
        }
        Ok(notes)
    }

    pub fn describe(&mut self, name: &str) -> Result<Option<Table>> {
        let names = self.names();
        let exact = names.iter().find(|own| *own == name);
        // The only table of a file, such as a workbook's one sheet, also answers to the file's name.
        let is_stem = |member: &Member| table_name(member.place.as_ref()).eq_ignore_ascii_case(name);
        let only = || names.first().filter(|_| names.len() == 1 && self.members.iter().all(is_stem));
        let Some(name) = exact.or_else(|| names.iter().find(|own| own.eq_ignore_ascii_case(name))).or_else(only) else {
            return Ok(None);
        };
        let mut all: Option<Table> = None;
        for member in &mut self.members {
            match (member.describe(name)?, &mut all) {
                (Some(table), Some(all)) => merge(all, table).at(&member.place)?,
                (Some(table), None) => all = Some(Table { name: name.clone(), ..table }),
                (None, _) => {}
            }
        }
        Ok(all)
    }

    pub fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let are_several = self.members.len() > 1;
        for member in &mut self.members {
            let Some(own) = member.describe(&table.name)? else { continue };
            let file = are_several.then(|| member.place.as_str().into());
            let is_there = |column: &&Column| own.column_index(&column.name).is_some();
            let is_coordinate =
                |column: &&Column| self.coordinates.iter().any(|name| name.eq_ignore_ascii_case(&column.name));
            // An empty JSON file has no columns at all.
            let lacking = table.columns.iter().filter(is_coordinate).find(|column| !is_there(column));
            if let Some(column) = lacking.filter(|_| own.estimated_rows != Some(0)) {
                return Err(Error::data(format!(
                    "it lacks the coordinate column {:?} of the other files",
                    column.name
                ))
                .with_cure("give its coordinates the same headings, or read it separately")
                .at(&member.place));
            }
            let columns: Vec<Column> = table.columns.iter().filter(is_there).cloned().collect();
            let key = if columns.len() == table.columns.len() { table.key.clone() } else { Vec::new() };
            let shared = Table { name: own.name.clone(), columns, key, ..table.clone() };
            member.scan(&shared, &mut |mut batch| {
                for (index, column) in table.columns.iter().enumerate().filter(|(_, column)| !is_there(column)) {
                    let mut nulls = BatchBuilder::of_column(&column.kind);
                    (0..batch.rows).for_each(|_| nulls.push(0, Value::Null));
                    batch.columns.insert(index, nulls.finish_column()?);
                }
                batch.places.iter_mut().for_each(|places| places.file.clone_from(&file));
                sink(batch)
            })?;
        }
        Ok(())
    }
}

fn merge(all: &mut Table, next: Table) -> Result<()> {
    // What identifies a row in one file does not among several.
    all.key.clear();
    all.columns.retain(|column| !column.is_row_id);
    all.extent = None;
    all.open_rows.extend_from_slice(&next.open_rows);
    all.has_guessed_types &= next.has_guessed_types;
    all.estimated_rows = all.estimated_rows.zip(next.estimated_rows).map(|(a, b)| a + b);
    for column in &mut all.columns {
        column.nullable |= next.column_index(&column.name).is_none();
    }
    for column in next.columns.into_iter().filter(|column| !column.is_row_id) {
        let is_blank = next.blank_columns.contains(&column.name);
        let has_fractions = next.fractional_columns.contains(&column.name);
        let Some(index) = all.column_index(&column.name) else {
            all.blank_columns.extend(is_blank.then(|| column.name.clone()));
            all.fractional_columns.extend(has_fractions.then(|| column.name.clone()));
            all.columns.push(Column { nullable: true, ..column });
            continue;
        };
        let known = &mut all.columns[index];
        known.nullable |= column.nullable;
        all.fractional_columns.extend(has_fractions.then(|| known.name.clone()));
        // A file in which it is blank says nothing of its type.
        if is_blank {
            continue;
        } else if let Some(place) = all.blank_columns.iter().position(|name| *name == known.name) {
            all.blank_columns.remove(place);
            (known.kind, known.declared) = (column.kind, column.declared);
        } else if (&known.kind, &known.declared) != (&column.kind, &column.declared) {
            known.kind = widest(&known.kind, &column.kind).at(format_args!("column {:?}", column.name))?;
            known.declared = None;
        }
    }
    Ok(())
}

fn widest(a: &ColumnType, b: &ColumnType) -> Result<ColumnType> {
    use ColumnType::*;
    let differs = |what| Error::data(format!("{what} in the files before it")).with_cure("read these files separately");
    Ok(match (a, b) {
        _ if a == b => a.clone(),
        (Geometry(a), Geometry(b)) if a.crs != b.crs => return Err(differs("it has another CRS")),
        (Geometry(a), Geometry(b)) => {
            let mut both = a.clone();
            if a.geometry_type != b.geometry_type {
                both.geometry_type = GeometryType::Geometry;
            }
            both.z = if a.z == b.z { a.z } else { Presence::Sometimes };
            both.m = if a.m == b.m { a.m } else { Presence::Sometimes };
            Geometry(both)
        }
        (Geometry(_), _) | (_, Geometry(_)) => return Err(differs("it is a geometry only here, or only")),
        (Int16 | Int32 | Int64, Int16 | Int32 | Int64) => Int64,
        (Float32 | Float64, Float32 | Float64) => Float64,
        (Text { max_chars: a }, Text { max_chars: b }) => Text { max_chars: a.zip(*b).map(|(a, b)| a.max(b)) },
        _ => Any,
    })
}
