//! CASS points: `name,code,easting,northing,height`, with no header.

use std::fmt::Write;
use std::path::Path;

use datumsync_connector::wkb::{self, GeometryType};
use datumsync_connector::{
    Batch, Column, ColumnType, Error, Fault, GeometryColumn, Limitation, Presence, Result, Sink, Table, Value,
};
use datumsync_files::text::{LastCells, SEEMS_CUT, TextFile};
use datumsync_files::{Format, FormatInfo, Habits, Options, Output, Reader, Rows, Writer, table_name};
use serde::{Deserialize, Serialize};

use crate::columns::{self, Row, text_column};
use crate::lines::{self, Layout, LineWriter, Lines};

const FAMILY: &str = "cass";
const NAME: [&str; 2] = ["点名", "name"];
const CODE: [&str; 2] = ["编码", "code"];
/// Whatever follows the height.
const REST: [&str; 2] = ["其他", "rest"];

pub struct Cass;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Style {
    layout: Layout,
    /// Early versions start with the number of points.
    count_line: Option<String>,
    /// None if they vary.
    height_decimals: Option<usize>,
    lacks_height_field: bool,
}

fn is_count(line: &str) -> bool {
    line.trim().parse::<u64>().is_ok()
}

/// Easting, northing and, if there is one, height.
type Position = (f64, f64, Option<f64>);

/// Blank coordinates are no point.
fn position(fields: &[&str]) -> Result<Option<Position>, &'static str> {
    let [_, _, east, north, rest @ ..] = fields else { return Err("it is not name,code,easting,northing,height") };
    let height = rest.first().filter(|height| !height.trim().is_empty());
    if east.trim().is_empty() && north.trim().is_empty() && height.is_none() {
        return Ok(None);
    }
    let number = |text| lines::number(text).ok_or("a coordinate is not a number");
    Ok(Some((number(east)?, number(north)?, height.map(|height| number(height)).transpose()?)))
}

impl Cass {
    /// Whether a file starts as CASS points do. Many other programs write `.dat` files.
    pub fn recognises(path: &Path, encoding: Option<&str>) -> bool {
        let look = || {
            let mut text = Lines::new(&TextFile::open(path, &Options::with_encoding(encoding)).ok()?).ok()?;
            for _ in 0..5 {
                if matches!(position(&lines::fields(text.next_line().ok()??.1)), Ok(Some(_))) {
                    return Some(());
                }
            }
            None
        };
        look().is_some()
    }
}

impl Format for Cass {
    fn info(&self) -> FormatInfo {
        let (name, title) = ("cass", "CASS points");
        FormatInfo { name, title, extensions: &["dat"], reads: true, writes: true, holds_many_tables: false }
    }

    fn open(&self, path: &Path, options: &Options) -> Result<Box<dyn Reader>> {
        let file = TextFile::open_lines(path, options)?;
        let mut style = Style { layout: Layout::of(&file)?, lacks_height_field: true, ..Style::default() };
        let (mut text, mut height_decimals) = (Lines::new(&file)?, Vec::new());
        let (mut rows, mut points, mut raised, mut has_rest) = (0, 0, 0, false);
        while let Some((_, line)) = text.next_line()? {
            if rows == 0 && style.count_line.is_none() && is_count(line) {
                style.count_line = Some(line.to_owned());
                continue;
            }
            rows += 1;
            let fields = lines::fields(line);
            let Ok(Some((_, _, height))) = position(&fields) else { continue };
            fields[2..4].iter().for_each(|ordinate| style.layout.note_ordinate(ordinate));
            height_decimals
                .extend(height.map(|_| lines::decimals(fields[4])).filter(|it| !height_decimals.contains(it)));
            (points, raised) = (points + 1, raised + u64::from(height.is_some()));
            style.lacks_height_field &= fields.len() == 4;
            has_rest |= fields.len() > 5;
        }
        if rows > 0 && points == 0 {
            return Err(Error::data("no line of it is name,code,easting,northing,height")
                .with_cure("if it is not a CASS file, name its format with `format` (--format)"));
        }
        style.height_decimals = height_decimals.first().copied().filter(|_| height_decimals.len() == 1);
        let z = match raised {
            0 => Presence::Never,
            _ if raised == points => Presence::Always,
            _ => Presence::Sometimes,
        };
        let geometry = GeometryColumn { geometry_type: GeometryType::Point, z, m: Presence::Never, crs: None };
        let mut columns = vec![Column::new("geom", ColumnType::Geometry(geometry))];
        columns.extend([NAME, CODE, REST].iter().take(2 + usize::from(has_rest)).map(|names| text_column(names[0])));
        let native = columns::native(FAMILY, &style, serde_json::Value::Null);
        let table = Table { name: table_name(path), columns, estimated_rows: Some(rows), native, ..Table::default() };
        Ok(Box::new(CassReader { file, table, has_count: style.count_line.is_some() }))
    }

    fn limitations(&self, table: &Table, _options: &Options) -> Result<Vec<Limitation>> {
        let used = [NAME, CODE, REST].map(|names| columns::find(table, &names));
        Ok(columns::limitations(table, &used, "点名 (or name) and 编码 (or code)"))
    }

    fn create(&self, output: &Output, table: &Table, options: &Options) -> Result<Box<dyn Writer>> {
        let style: Style = columns::style_of(table, FAMILY).unwrap_or_default();
        let mut lines = LineWriter::create(output, style.layout.clone(), options)?;
        style.count_line.iter().try_for_each(|line| lines.write_head(line))?;
        let (geometry, column) = table.geometry_columns().next().unzip();
        let decimals = style.layout.decimals_for(column.and_then(|column| column.crs.as_ref()));
        let fields = [NAME, CODE, REST].map(|names| columns::find(table, &names));
        Ok(Box::new(CassWriter { lines, speller: Speller { style, geometry, fields, decimals, count: 0 } }))
    }
}

struct CassReader {
    file: TextFile,
    table: Table,
    has_count: bool,
}

impl Reader for CassReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(vec![self.table.name.clone()])
    }

    fn describe(&mut self, _name: &str) -> Result<Table> {
        Ok(self.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let mut rows = Rows::new(&self.table, table, "line", sink)?;
        let (mut text, mut wkb) = (Lines::new(&self.file)?, Vec::new());
        if self.has_count {
            text.next_line()?;
        }
        // A line ends in its northing or its height.
        let mut above = (!self.file.ends_with_line_end()?).then(<[LastCells; 2]>::default);
        let mut rows_left = self.table.estimated_rows.unwrap_or_default();
        while let Some((number, line)) = text.next_line()? {
            let fields = lines::fields(line);
            rows_left = rows_left.saturating_sub(1);
            for (above, (index, field)) in above.iter_mut().flatten().zip(fields.iter().enumerate().skip(3)) {
                if rows_left == 0 && index + 1 == fields.len() && !field.is_empty() && above.is_cut(field) {
                    rows.fault(SEEMS_CUT);
                }
                above.add(field);
            }
            wkb.clear();
            match position(&fields) {
                Ok(Some((east, north, height))) => {
                    wkb.push(1);
                    wkb.extend((GeometryType::Point as u32 + 1000 * u32::from(height.is_some())).to_le_bytes());
                    wkb.extend([east, north].into_iter().chain(height).flat_map(f64::to_le_bytes));
                }
                Ok(None) => {}
                Err(reason) => rows.fault(reason),
            }
            rows.push(0, if wkb.is_empty() { Value::Null } else { Value::Blob(&wkb) });
            let rest = fields.get(5..).filter(|rest| !rest.is_empty()).map(|rest| rest.join(","));
            let texts = [fields.first().copied(), fields.get(1).copied(), rest.as_deref()];
            for (column, text) in (1..self.table.columns.len()).zip(texts) {
                rows.push(column, text.map_or(Value::Null, Value::text));
            }
            rows.end_row(number)?;
        }
        rows.finish()
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        Ok(self.file.note().into_iter().collect())
    }

    fn habits(&self) -> Habits {
        self.file.habits()
    }
}

struct CassWriter {
    lines: LineWriter,
    speller: Speller,
}

struct Speller {
    style: Style,
    geometry: Option<usize>,
    fields: [Option<usize>; 3],
    decimals: usize,
    count: u64,
}

impl Speller {
    fn spell(&mut self, row: Row, out: &mut String) -> Result<(), String> {
        let (mut point, decimals) = (None, self.decimals);
        if let Some(geometry) = row.geometry(self.geometry) {
            let mut points = 0;
            let shape = wkb::walk(geometry, |run| {
                (points, point) = (points + run.points, Some((run, &geometry[run.range()])))
            })?;
            if points > 1 || shape.has_m || point.is_some_and(|(run, _)| run.shape.geometry_type != GeometryType::Point)
            {
                return Err("a CASS file holds single points, without measures".to_owned());
            }
        }
        self.count += 1;
        let [name, code, rest] = self.fields;
        let name = if name.is_some() { row.field(name)?.unwrap_or_default() } else { self.count.to_string() };
        let _ = write!(out, "{name},{},", row.field(code)?.unwrap_or_default());
        let _ = match point {
            Some((run, bytes)) => write!(out, "{:.decimals$},{:.decimals$}", run.read(bytes, 0), run.read(bytes, 1)),
            None => write!(out, ","),
        };
        let height = point.filter(|(run, _)| run.shape.has_z).map(|(run, bytes)| run.read(bytes, 2));
        let _ = match (height, self.style.height_decimals) {
            (Some(height), Some(own)) if format!("{height:.own$}").parse() == Ok(height) => {
                write!(out, ",{height:.own$}")
            }
            (Some(height), _) if lines::decimals(&height.to_string()) <= 6 => write!(out, ",{height}"),
            (Some(height), _) => write!(out, ",{height:.4}"),
            (None, _) => out.write_str(if self.style.lacks_height_field { "" } else { "," }),
        };
        out.extend(row.list(rest)?.map(|rest| format!(",{rest}")));
        Ok(())
    }
}

impl Writer for CassWriter {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        columns::write_rows(batch, &mut self.lines, |row, out| self.speller.spell(row, out))
    }

    fn finish(self: Box<Self>) -> Result<()> {
        self.lines.finish()
    }
}
