//! Works out a delimited file's layout from its first rows, and reads it.

use std::path::Path;

use datumsync_connector::{Batch, Column, ColumnType, Error, OpenRow, Result, Sink, Table, Value};

use super::records::{Dialect, Record, Records};
use super::{ColumnStyle, Csv, FAMILY, LineEnd, Style};
use crate::geometry::WktSurvey;
use crate::header::{self, SAMPLE_ROWS, most_frequent};
use crate::text::{LastCells, SEEMS_CUT, TextFile};
use crate::{Format, Habits, Options, Reader, Rows, table_name};

const DELIMITERS: [u8; 4] = *b",;\t|";

const SAMPLE_BYTES: usize = 1 << 20;

pub struct CsvReader {
    file: TextFile,
    dialect: Dialect,
    table: Table,
    /// The header's line, or 0.
    header: u64,
    lacks_last_line_end: bool,
    /// See [`Habits::open_row`].
    open_lengths: Option<(usize, usize)>,
    /// The fewest cells that make a whole row.
    least_cells: usize,
    geometries: Vec<Option<WktSurvey>>,
}

/// The first records that are not blank. Of a huge cell, such as a coastline, it keeps the start.
#[derive(Default)]
struct Sample {
    rows: Vec<Vec<String>>,
    /// The cells with their quotes.
    raw: Vec<Vec<String>>,
    lines: Vec<u64>,
    /// The delimiter that Excel's `sep=` line names.
    declared: Option<u8>,
    /// The header's line, if the user names it. No record above it is taken.
    header_row: Option<u64>,
    /// Whether each of [`DELIMITERS`] occurs in the text that was read.
    occurs: [bool; DELIMITERS.len()],
}

impl Sample {
    /// Stops at a malformed record, which may only mean that the dialect is wrong. Reading reports it.
    fn take(file: &TextFile, dialect: Dialect, header_row: Option<u64>) -> Result<(Sample, Option<Error>)> {
        let mut sample = Sample { header_row, ..Sample::default() };
        let (mut records, mut bytes) = (Records::new(file.reader()?, dialect), 0);
        while sample.rows.len() < SAMPLE_ROWS && (bytes < SAMPLE_BYTES || sample.rows.len() < 4) {
            let record = match records.next() {
                Ok(Some(record)) => record,
                end => return Ok((sample, end.err())),
            };
            bytes += record.text.len();
            for (occurs, delimiter) in sample.occurs.iter_mut().zip(DELIMITERS) {
                *occurs = *occurs || memchr::memchr(delimiter, record.text.as_bytes()).is_some();
            }
            let bare = record.text.trim_end_matches(['\r', '\n']).trim_matches('"');
            if let (1, [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', delimiter]) = (record.line, bare.as_bytes()) {
                sample.declared = Some(*delimiter);
            } else if !record.is_blank_from(0) && record.line >= header_row.unwrap_or(0) {
                let cells = 0..record.cells.len();
                let start = |cell: &str| cell[..cell.floor_char_boundary(SAMPLE_BYTES)].to_owned();
                sample.rows.push(cells.clone().map(|index| start(record.get(index, &mut String::new()))).collect());
                sample.raw.push(cells.map(|index| start(record.raw(index))).collect());
                sample.lines.push(record.line);
            }
        }
        Ok((sample, None))
    }

    /// The index of the header, which is made up if the file has none.
    fn header(&mut self) -> Result<usize> {
        let index = header::locate(&mut self.rows, &mut self.lines, self.header_row)?;
        if self.raw.len() < self.rows.len() {
            self.raw.insert(0, self.rows[0].clone());
        }
        Ok(index)
    }

    /// The right delimiter gives the most rows, the header among them, one number of cells.
    fn score(&self) -> (bool, usize, usize) {
        let usual = most_frequent(self.rows.iter().map(Vec::len).filter(|&cells| cells > 1));
        let has_header = match self.header_row {
            Some(_) => self.rows.first().is_some_and(|row| row.len() > 1),
            None => header::find(&self.rows).is_ok_and(|index| self.rows[index].len() > 1),
        };
        let agreeing = self.rows.iter().filter(|row| row.len() == usual).count();
        // A separator that only some cells of a single column happen to hold is none.
        let is_table = has_header && ((agreeing > 1 && agreeing * 3 >= self.rows.len()) || self.rows[0].len() > 1);
        if is_table { (true, agreeing, usual) } else { (false, 0, 0) }
    }
}

fn sniff(format: Csv, file: &TextFile, header_row: Option<u64>) -> Result<(Dialect, Sample, usize)> {
    let plain = |delimiter| Dialect { delimiter, is_spaced: false };
    let mut dialect = plain(format.delimiter());
    let mut best = Sample::take(file, dialect, header_row)?;
    let declared = best.0.declared;
    let possible = DELIMITERS.into_iter().zip(best.0.occurs).filter(|&(_, occurs)| occurs || best.1.is_some());
    let possible: Vec<u8> = possible.map(|(delimiter, _)| delimiter).collect();
    for delimiter in declared.map_or(possible, |declared| vec![declared]) {
        if delimiter != format.delimiter() {
            let other = Sample::take(file, plain(delimiter), header_row)?;
            if declared.is_some() || other.0.score() > best.0.score() {
                (dialect, best) = (plain(delimiter), other);
            }
        }
    }
    let header = match (best.0.header(), best.1) {
        (Err(_), Some(malformed)) => return Err(malformed),
        (header, _) => header?,
    };
    let headings = &best.0.raw[header];
    dialect.is_spaced = headings.len() > 1 && headings[1..].iter().all(|heading| heading.starts_with(' '));
    if !dialect.is_spaced {
        return Ok((dialect, best.0, header));
    }
    let mut sample = Sample::take(file, dialect, header_row)?.0;
    sample.header().map(|header| (dialect, sample, header))
}

impl CsvReader {
    pub fn open(format: Csv, path: &Path, options: &Options) -> Result<CsvReader> {
        let file = TextFile::open_lines(path, options)?;
        let lacks_last_line_end = !file.ends_with_line_end()?;
        let (dialect, sample, header) = sniff(format, &file, options.header_row)?;
        let (headings, data) = (&sample.rows[header], &sample.rows[header + 1..]);
        let count = sample.rows[header..].iter().map(|row| header::width(row)).max().unwrap_or(0).min(headings.len());
        let count = if sample.lines[header] == 0 { headings.len() } else { count };
        let names = header::names(headings, count)?;
        let holds_wkt = |index: usize| {
            !options.keeps_wkt_text
                && header::holds_wkt(&names[index], data.iter().filter_map(|row| Some(row.get(index)?.as_str())))
        };
        let mut reader = CsvReader {
            dialect,
            table: Table { name: table_name(path), ..Table::default() },
            header: sample.lines[header],
            lacks_last_line_end,
            open_lengths: None,
            least_cells: count,
            geometries: (0..count).map(|index| holds_wkt(index).then(WktSurvey::default)).collect(),
            file,
        };
        reader.survey_geometries()?;
        let column = |(name, geometry): (&String, &Option<WktSurvey>)| match geometry {
            Some(survey) => survey.column(name),
            None => Column::new(name, ColumnType::Text { max_chars: None }),
        };
        reader.table.columns = names.iter().zip(&reader.geometries).map(column).collect();
        if lacks_last_line_end && options.habits.ends_last_line.is_some() {
            reader.table.open_rows = reader.open_row(&options.habits)?.into_iter().collect();
        }

        let (titles, line_end) = reader.read_titles()?;
        let usual_cells = most_frequent(data.iter().map(Vec::len));
        let column_style =
            |(index, name): (usize, &String)| (name.clone(), column_style(&sample.raw[header..], index, dialect));
        let style = Style {
            format: format.info().name.to_owned(),
            charset: reader.file.charset(),
            dialect,
            line_end,
            lacks_header: reader.header == 0,
            lacks_last_line_end,
            trailing: (headings.len() - count, usual_cells.saturating_sub(count)),
            columns: names.iter().enumerate().map(column_style).collect(),
        };
        reader.table.native = crate::formats::native(FAMILY, &style, &titles);
        Ok(reader)
    }

    /// The text above the header, and how the header's line ends.
    fn read_titles(&self) -> Result<(String, LineEnd)> {
        let (mut records, mut titles) = (Records::new(self.file.reader()?, self.dialect), String::new());
        while let Some(record) = records.next()? {
            match record.text.as_bytes() {
                _ if record.line < self.header => titles.push_str(record.text),
                [.., b'\r', b'\n'] => return Ok((titles, LineEnd::CrLf)),
                [.., b'\r'] => return Ok((titles, LineEnd::Cr)),
                _ => break,
            }
        }
        Ok((titles, LineEnd::Lf))
    }

    #[inline]
    fn each_row(&self, mut visit: impl FnMut(&Record) -> Result<()>) -> Result<()> {
        let mut records = Records::new(self.file.reader()?, self.dialect);
        while let Some(record) = records.next()? {
            // In a single column, only quotes tell an empty cell from an empty line.
            let is_lone_cell = || self.least_cells == 1 && record.cells[0].is_quoted;
            if record.line > self.header && (!record.is_blank_from(0) || is_lone_cell()) {
                visit(&record)?;
            }
        }
        Ok(())
    }

    fn survey_geometries(&mut self) -> Result<()> {
        let (mut surveys, mut unquoted) = (std::mem::take(&mut self.geometries), String::new());
        if surveys.iter().any(Option::is_some) {
            self.each_row(|record| {
                let surveys =
                    surveys.iter_mut().enumerate().filter_map(|(index, survey)| Some((index, survey.as_mut()?)));
                surveys.for_each(|(index, survey)| survey.add(record.get(index, &mut unquoted)));
                Ok(())
            })?;
        }
        self.geometries = surveys;
        Ok(())
    }

    /// Whether nothing follows the text of the last column: no quote, delimiter or line end. WKT has its brackets.
    fn is_open(&self, record: &Record) -> bool {
        !record.has_line_end()
            && record.cells.len() == self.geometries.len()
            && record.cells.last().is_some_and(|cell| !cell.is_quoted)
            && matches!(self.geometries.last(), Some(None))
    }

    fn open_row(&self, earlier: &Habits) -> Result<Option<OpenRow>> {
        let (mut found, has_shrunk) = (None, self.file.habits().length < earlier.length);
        self.each_row(|record| {
            if self.is_open(record) {
                let cell = |(index, column): (usize, &Column)| {
                    (column.name.clone(), record.get(index, &mut String::new()).to_owned())
                };
                let cells = self.table.columns.iter().enumerate().map(cell).collect();
                let (before, within) = lengths(record);
                let falls_short =
                    earlier.open_row.filter(|old| old.0 == before).map_or(has_shrunk, |old| within < old.1);
                found = Some(OpenRow { line: record.line, cells, has_shrunk, falls_short });
            }
            Ok(())
        })?;
        Ok(found)
    }

    #[cold]
    fn misfit(&self, record: &Record) -> Result<String> {
        let (cells, columns) = (record.cells.len(), self.table.columns.len());
        let cause = format!("the row has {cells} cells, but the header has {columns}");
        if cells < columns && !record.has_line_end() {
            let error = Error::data(format!("the file is cut short: {cause}")).at(format_args!("line {}", record.line));
            return Err(error.with_cure("wait until it is written whole, or fetch it again"));
        }
        Ok(cause)
    }
}

/// The bytes before the last cell, and in it.
fn lengths(record: &Record) -> (usize, usize) {
    let within = record.raw(record.cells.len().saturating_sub(1)).len();
    (record.text.len() - within, within)
}

/// `raw` is the header and some rows, with their quotes.
fn column_style(raw: &[Vec<String>], index: usize, dialect: Dialect) -> ColumnStyle {
    let cells = || raw[1..].iter().filter_map(|row| row.get(index).map(String::as_str));
    let needs_quotes = |cell: &str| cell.trim_matches('"').contains([char::from(dialect.delimiter), '"', '\n', '\r']);
    let mut free = cells().filter(|cell| !matches!(*cell, "" | "\"\"") && !needs_quotes(cell)).peekable();
    let quotes_text = free.peek().is_some() && free.all(|cell| cell.starts_with('"'));
    let quotes_empty = cells().find(|cell| matches!(*cell, "" | "\"\"")).map_or(quotes_text, |cell| !cell.is_empty());
    ColumnStyle { heading: raw[0][index].clone(), quotes_text, quotes_empty }
}

impl Reader for CsvReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(vec![self.table.name.clone()])
    }

    fn describe(&mut self, _name: &str) -> Result<Table> {
        Ok(self.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let mut rows = Rows::new(&self.table, table, "line", sink)?;
        let (mut unquoted, mut wkb) = (String::new(), Vec::new());
        let last = self.geometries.len().saturating_sub(1);
        let mut above =
            (self.lacks_last_line_end && !self.geometries.is_empty() && rows.wants(last)).then(LastCells::default);
        let mut open_lengths = None;
        self.each_row(|record| {
            if record.cells.len() < self.least_cells || !record.is_blank_from(self.geometries.len()) {
                rows.fault(self.misfit(record)?);
            }
            if let Some(above) = &mut above {
                let cell = record.get(last, &mut unquoted);
                open_lengths = self.is_open(record).then(|| lengths(record));
                // A row without coordinates ends in two blanks.
                if open_lengths.is_some() && !record.is_blank_from(last.saturating_sub(1)) && above.is_cut(cell) {
                    rows.flaw(SEEMS_CUT, "If the file is whole and not yours to edit, `warn` writes the row");
                }
                above.add(cell);
            }
            for (index, geometry) in self.geometries.iter().enumerate() {
                let text = record.get(index, &mut unquoted);
                match geometry {
                    None => rows.push(index, Value::text(text)),
                    Some(survey) => survey.push(&mut rows, index, &self.table.columns[index].name, text, &mut wkb),
                }
            }
            rows.end_row(record.line)
        })?;
        self.open_lengths = open_lengths;
        rows.finish()
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        let header = (self.header > 1).then(|| format!("line {} is read as the header", self.header));
        let cut = "its last line has no line end; if the file was cut short, its last value is too";
        Ok(self.file.note().into_iter().chain(header).chain(self.lacks_last_line_end.then(|| cut.to_owned())).collect())
    }

    fn habits(&self) -> Habits {
        Habits { open_row: self.open_lengths, ..self.file.habits() }
    }
}
