//! The columns that extended data and the attributes of inserts bring.

use std::collections::{HashMap, HashSet};

use datumsync_connector::{Result, Value};
use datumsync_dxf::record::Record;
use datumsync_files::dxf::APPLICATION;

use crate::entity::words;
use crate::text::Decoder;

/// A Shapefile has room for 255 in all.
const MAX_COLUMNS: usize = 200;

/// For the values of one application or tag.
const MAX_SERIES: usize = 16;

/// Holds the values beyond those limits, as lines of `name=value`.
const OVERFLOW: &str = "MoreData";

#[derive(Default)]
pub struct Cells {
    /// In the order in which they were met.
    pub names: Vec<String>,
    /// The columns that attributes have filled.
    pub of_attributes: HashSet<usize>,
    /// For each name, the columns of its first value, its second and so on.
    series: HashMap<String, Vec<usize>>,
    overflow: Option<usize>,
    /// For each column, the last entity that filled it.
    filled: Vec<u64>,
    entity: u64,
    /// This entity's: each column's index and text, encoded.
    encoded: Vec<u8>,
    rest: String,
    /// The cell `Text` of the row that this entity was written from.
    pub text: String,
    /// How many points and binary chunks were passed over. They may hold coordinates that nothing would transform.
    pub left_out: u64,
}

impl Cells {
    /// Reads an entity's extended data, and the values of the `attributes` that follow it.
    pub fn read(&mut self, record: Record, attributes: Record, decoder: Decoder) -> Result<()> {
        self.clear();
        for data in record.split_at(record.find(1001)).1.split_before(1001) {
            self.application(data, decoder)?;
        }
        for attribute in attributes.split_before(0).filter(|part| part.name() == b"ATTRIB") {
            let column = self.push(&decoder.decode(attribute.text_of(2))?, &words(attribute, decoder)?);
            self.of_attributes.extend(column);
        }
        if !self.rest.is_empty() {
            let column = self.overflow.unwrap_or_else(|| self.add(OVERFLOW.to_owned()));
            self.overflow = Some(column);
            encode(column, self.rest.trim_end_matches('\n'), &mut self.encoded);
        }
        Ok(())
    }

    pub fn clear(&mut self) {
        self.entity += 1;
        self.encoded.clear();
        self.rest.clear();
        self.text.clear();
    }

    pub fn encoded(&self) -> &[u8] {
        &self.encoded
    }

    fn application(&mut self, data: Record, decoder: Decoder) -> Result<()> {
        let name = decoder.decode(data.name())?;
        // AutoCAD's own is formatting, such as the overrides of a dimension's style.
        if name == "ACAD" || ["ACAD_", "Acad", "AcDb", "AcCm"].iter().any(|prefix| name.starts_with(prefix)) {
            return Ok(());
        }
        for (index, code) in data.groups() {
            match code {
                1000 | 1003 | 1005 => {
                    let text = decoder.decode(data.raw(index))?;
                    match text.split_once('=').filter(|_| name == APPLICATION) {
                        Some(("Text", value)) => value.clone_into(&mut self.text),
                        Some((name, value)) => _ = self.push(name, value),
                        None => _ = self.push(&name, &text),
                    }
                }
                1040..=1042 => _ = self.push(&name, &data.field(index)?.value.to_string()),
                1070 | 1071 => _ = self.push(&name, &data.integer(index).to_string()),
                1004 | 1010..=1013 => self.left_out += 1,
                _ => {}
            }
        }
        Ok(())
    }

    /// Returns its column, if it has one of its own.
    fn push(&mut self, name: &str, value: &str) -> Option<usize> {
        let known = self.series.get(name).map_or(&[][..], Vec::as_slice);
        let column = match known.iter().find(|column| self.filled[**column] != self.entity) {
            Some(column) => *column,
            None if known.len() < MAX_SERIES && self.names.len() < MAX_COLUMNS => {
                let column =
                    self.add(if known.is_empty() { name.to_owned() } else { format!("{name}_{}", known.len() + 1) });
                self.series.entry(name.to_owned()).or_default().push(column);
                column
            }
            None => {
                self.rest.extend([name, "=", value, "\n"]);
                return None;
            }
        };
        self.filled[column] = self.entity;
        encode(column, value, &mut self.encoded);
        Some(column)
    }

    fn add(&mut self, name: String) -> usize {
        self.names.push(name);
        self.filled.push(0);
        self.names.len() - 1
    }
}

fn encode(column: usize, text: &str, out: &mut Vec<u8>) {
    Value::Int(column as i64).encode(out);
    Value::text(text).encode(out);
}
