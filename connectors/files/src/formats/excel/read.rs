//! Finds each sheet's header, and types its columns by all their cells.

use std::collections::BTreeMap;
use std::path::Path;

use datumsync_connector::{At, Batch, Column, ColumnType, Result, Sink, Table, Value};

use super::cells::{Cell, Sort, Workbook};
use super::spool::CellSpool;
use crate::geometry::WktSurvey;
use crate::header::{self, SAMPLE_ROWS};
use crate::{Options, Reader, Rows};

/// Excel keeps 15 digits of a number.
const LONG_NUMBER: u64 = 1_000_000_000_000_000;

pub struct ExcelReader {
    workbook: Workbook,
    options: Options,
    sheets: BTreeMap<String, Sheet>,
    notes: Vec<String>,
}

struct Sheet {
    table: Table,
    rows: CellSpool,
    /// For each of the table's columns, its place in a row, and its geometries if it holds WKT.
    columns: Vec<(usize, Option<WktSurvey>)>,
}

#[derive(Clone, Default)]
struct Survey {
    sorts: Vec<Sort>,
    has_long_number: bool,
    wkt: Option<WktSurvey>,
}

impl Survey {
    fn add(&mut self, cell: &Cell) {
        let Some(sort) = cell.sort().filter(|_| !cell.is_blank()) else { return };
        if !self.sorts.contains(&sort) {
            self.sorts.push(sort);
        }
        self.has_long_number |= matches!(cell, Cell::Integer(number) if number.unsigned_abs() >= LONG_NUMBER);
        if let Some(wkt) = &mut self.wkt {
            wkt.add(&cell.text());
        }
    }

    fn kind(&self) -> ColumnType {
        let only = |allowed: &[Sort]| self.sorts.iter().all(|sort| allowed.contains(sort));
        match self.sorts.as_slice() {
            [] => ColumnType::Text { max_chars: None },
            [Sort::Integer] => ColumnType::Int64,
            [Sort::Boolean] => ColumnType::Boolean,
            [Sort::Date] => ColumnType::Date,
            [Sort::Time] => ColumnType::Time,
            _ if only(&[Sort::Integer, Sort::Float]) => ColumnType::Float64,
            _ if only(&[Sort::Date, Sort::Timestamp]) => ColumnType::Timestamp { zoned: false },
            _ if only(&[Sort::Integer, Sort::Float, Sort::Text]) && !only(&[Sort::Text]) => ColumnType::Any,
            _ => ColumnType::Text { max_chars: None },
        }
    }
}

impl ExcelReader {
    pub fn open(path: &Path, options: &Options) -> Result<ExcelReader> {
        let workbook = Workbook::open(path)?;
        Ok(ExcelReader { workbook, options: options.clone(), sheets: BTreeMap::new(), notes: Vec::new() })
    }

    fn sheet(&mut self, name: &str) -> Result<&mut Sheet> {
        let known = self.sheets.remove(name);
        let sheet = known.map_or_else(|| self.survey(name), Ok).at(format_args!("sheet {name:?}"))?;
        Ok(self.sheets.entry(name.to_owned()).or_insert(sheet))
    }

    fn survey(&mut self, name: &str) -> Result<Sheet> {
        let (mut sample, mut numbers) = (Vec::<Vec<String>>::new(), Vec::new());
        let (named, mut has_titles) = (self.options.header_row, false);
        self.workbook.each_row(name, &mut |number, cells| {
            if number < named.unwrap_or(0) {
                has_titles = true;
            } else {
                sample.push(cells.iter().map(|cell| cell.text().into_owned()).collect());
                numbers.push(number);
            }
            Ok(sample.len() < SAMPLE_ROWS)
        })?;
        let index = header::locate(&mut sample, &mut numbers, named).map_err(|error| {
            if named.is_none() || self.workbook.sheets().len() == 1 {
                return error;
            }
            error.with_cure(
                "`header_row` (--header-row) holds for every sheet: correct it, or choose the sheets that it fits \
                 with --table or [[tables]]",
            )
        })?;
        let (headings, data, header) = (&sample[index], &sample[index + 1..], numbers[index]);
        let start = |(place, heading): (usize, &String)| {
            let cells = data.iter().filter_map(|row| Some(row.get(place)?.as_str()));
            let holds_wkt = !self.options.keeps_wkt_text && header::holds_wkt(heading.trim(), cells);
            Survey { wkt: holds_wkt.then(WktSurvey::default), ..Survey::default() }
        };
        let (mut surveys, mut rows): (Vec<Survey>, _) = (headings.iter().enumerate().map(start).collect(), 0);
        let mut spool = CellSpool::default();
        self.workbook.each_row(name, &mut |number, cells| {
            if number > header {
                rows += 1;
                spool.push(number, cells)?;
                surveys.resize(surveys.len().max(cells.len()), Survey::default());
                surveys.iter_mut().zip(cells).for_each(|(survey, cell)| survey.add(cell));
            }
            Ok(true)
        })?;

        let table =
            Table { name: name.to_owned(), estimated_rows: Some(rows), has_guessed_types: true, ..Table::default() };
        let mut sheet = Sheet { table, rows: spool, columns: Vec::new() };
        for (place, (column, survey)) in header::names(headings, surveys.len())?.iter().zip(surveys).enumerate() {
            if survey.sorts.is_empty() && headings.get(place).is_none_or(|heading| header::is_blank(heading)) {
                continue;
            }
            sheet.table.blank_columns.extend((survey.sorts.is_empty() && survey.wkt.is_none()).then(|| column.clone()));
            sheet.table.fractional_columns.extend(survey.sorts.contains(&Sort::Float).then(|| column.clone()));
            if survey.has_long_number {
                self.notes.push(format!(
                    "{column:?} in {name:?} has numbers of over 15 digits, which Excel rounds; store ids as text"
                ));
            }
            sheet
                .table
                .columns
                .push(survey.wkt.as_ref().map_or_else(|| Column::new(column, survey.kind()), |wkt| wkt.column(column)));
            sheet.columns.push((place, survey.wkt));
        }
        if index > 0 || has_titles {
            self.notes
                .push(format!("row {header} of {name:?} is read as the header, and the rows above it are not copied"));
        }
        Ok(sheet)
    }
}

impl Reader for ExcelReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        let mut names = Vec::new();
        for name in self.workbook.sheets() {
            let keep = &mut |_, _: &[Cell]| {
                names.push(name.clone());
                Ok(false)
            };
            self.workbook.each_row(&name, keep).at(format_args!("sheet {name:?}"))?;
        }
        Ok(names)
    }

    fn describe(&mut self, name: &str) -> Result<Table> {
        Ok(self.sheet(name)?.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let Sheet { table: own, rows: spool, columns } = self.sheet(&table.name)?;
        let (mut rows, mut wkb) = (Rows::new(own, table, "row", sink)?, Vec::new());
        spool.each_row(|number, cells| {
            for (index, ((place, wkt), column)) in columns.iter().zip(&own.columns).enumerate() {
                match (cells.get(*place).unwrap_or(&Cell::Empty), &column.kind, wkt) {
                    (Cell::Empty, ..) => rows.push(index, Value::Null),
                    (cell, _, Some(wkt)) => wkt.push(&mut rows, index, &column.name, &cell.text(), &mut wkb),
                    (cell, ColumnType::Text { .. }, _) => rows.push(index, Value::text(&cell.text())),
                    (cell, ColumnType::Any, _) => rows.push(index, cell.value()),
                    (cell, ..) if cell.is_blank() => rows.push(index, Value::Null),
                    (Cell::Integer(number), ColumnType::Float64, _) => rows.push(index, Value::Real(*number as f64)),
                    (Cell::Text(Sort::Date, date), ColumnType::Timestamp { .. }, _) => {
                        rows.push(index, Value::text(&format!("{date}T00:00:00")));
                    }
                    (cell, ..) => rows.push(index, cell.value()),
                }
            }
            rows.end_row(number)
        })?;
        rows.finish()
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        Ok(self.notes.clone())
    }
}
