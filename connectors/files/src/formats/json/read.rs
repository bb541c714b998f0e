//! Records and features as a table.

use std::collections::HashMap;
use std::path::Path;

use datumsync_connector::{At, Batch, ColumnType, Crs, Error, Result, Sink, Table};

use super::document::{Layout, Members};
use super::survey::{Reading, Tally};
use super::{Envelope, FAMILY, Json, LIST_NOTE, Style};
use crate::geometry::coded_crs;
use crate::header::{MAX_COLUMNS, too_many_columns};
use crate::text::TextFile;
use crate::{Format, Habits, Options, Reader, Rows, table_name};

pub struct JsonReader {
    file: TextFile,
    layout: Layout,
    has_features: bool,
    slots: Slots,
    readings: Vec<Reading>,
    table: Table,
    notes: Vec<String>,
}

/// A value's name, and whether it is a member of a feature rather than one of its properties.
type Name = (String, bool);

/// The columns in the order of their first appearance.
#[derive(Default)]
struct Slots {
    names: Vec<Name>,
    indexes: HashMap<Name, usize>,
}

impl Slots {
    /// Records mostly list their members in one order, so the slot after the last one is tried first.
    #[inline]
    fn find(&mut self, name: &str, is_member: bool, next: &mut usize) -> usize {
        let mut index = *next;
        if !self.names.get(index).is_some_and(|own| own.0 == name && own.1 == is_member) {
            let name = (name.to_owned(), is_member);
            index = *self.indexes.entry(name.clone()).or_insert(self.names.len());
            if index == self.names.len() {
                self.names.push(name);
            }
        }
        *next = index + 1;
        index
    }

    /// Moves a slot to an earlier place.
    fn advance(&mut self, slot: usize, place: usize) {
        self.names[place..=slot].rotate_right(1);
        self.indexes = self.names.iter().cloned().zip(0..).collect();
    }

    /// Visits a record's values by their slots. A feature's `bbox` is left out: it would go stale.
    fn each<'a>(
        &mut self,
        record: &Members<'a>,
        is_feature: bool,
        mut visit: impl FnMut(usize, &'a str),
    ) -> Result<()> {
        let mut next = 0;
        for (name, value) in &record.0 {
            match (is_feature, name.as_ref()) {
                (true, "type" | "bbox") => {}
                (true, "properties") if matches!(*value, "null" | "[]") => {}
                (true, "properties") => {
                    let properties: Members = serde_json::from_str(value)
                        .map_err(|_| Error::data("a feature's properties are not an object"))?;
                    properties.0.iter().for_each(|(name, value)| visit(self.find(name, false, &mut next), value));
                }
                _ => visit(self.find(name, is_feature, &mut next), value),
            }
        }
        if self.names.len() > MAX_COLUMNS { Err(too_many_columns()) } else { Ok(()) }
    }
}

impl JsonReader {
    pub fn open(format: Json, path: &Path, options: &Options) -> Result<JsonReader> {
        let file = TextFile::open(path, options)?;
        let layout = Layout::find(&file, format == Json::Lines)?;
        let (mut slots, mut tallies, mut records, mut has_features) = (Slots::default(), Vec::<Tally>::new(), 0, None);
        let envelope = layout.walk(&file, &mut |record, line| {
            records += 1;
            let is_feature = *has_features.get_or_insert_with(|| record.get("type") == Some("\"Feature\""));
            let tally = |slot: usize, value| {
                tallies.resize_with(tallies.len().max(slot + 1), Tally::default);
                tallies[slot].add(value);
            };
            slots.each(record, is_feature, tally).at(format_args!("line {line}"))
        })?;
        let has_features = has_features.unwrap_or(layout == Layout::Member(vec!["features".to_owned()]));
        if format == Json::Features && !has_features && records > 0 {
            return Err(Error::data("it holds no GeoJSON features").with_cure("save it as a FeatureCollection"));
        }
        let mut geometry = has_features.then(|| slots.find("geometry", true, &mut 0));
        tallies.resize_with(slots.names.len(), Tally::default);
        // Writers take the first geometry column for the feature's own, so no property may come before it.
        let is_geometry =
            |tally: &Tally| matches!(tally.column("", options.keeps_wkt_text).0.kind, ColumnType::Geometry(_));
        if let Some(own) = &mut geometry
            && let Some(first) = tallies[..*own].iter().position(is_geometry)
        {
            slots.advance(*own, first);
            tallies[first..=*own].rotate_right(1);
            *own = first;
        }

        let content = match &layout {
            Layout::Sequence if format == Json::Lines => Json::Lines,
            _ if has_features => Json::Features,
            _ => Json::Array,
        };
        let mut style = Style {
            format: content.info().name.to_owned(),
            has_features,
            is_named_json: format == Json::Array,
            ..Style::default()
        };
        let mut table = Table {
            name: table_name(path),
            estimated_rows: Some(records),
            has_guessed_types: true,
            ..Table::default()
        };
        let mut readings = Vec::new();
        for (slot, ((given, is_member), tally)) in slots.names.iter().zip(&tallies).enumerate() {
            let mut name = given.clone();
            if *is_member {
                // Properties keep their names.
                while slots.names.iter().any(|(other, is_member)| !is_member && other.eq_ignore_ascii_case(&name)) {
                    name.insert_str(0, "feature_");
                }
                style.members.push((name.clone(), given.clone()));
            }
            let (column, reading) = match geometry == Some(slot) {
                true => tally.geometry(&name, declared_crs(&envelope, tally)?),
                false => tally.column(&name, options.keeps_wkt_text),
            };
            table.blank_columns.extend((tally.is_blank() && geometry != Some(slot)).then(|| name.clone()));
            table.fractional_columns.extend(tally.has_fractions().then(|| name.clone()));
            if tally.is_sometimes_left_out(records) {
                style.optional.insert(name);
            }
            table.columns.push(column);
            readings.push(reading);
        }
        let mut notes: Vec<String> = file.note().into_iter().collect();
        if let (Layout::Member(path), false) = (&layout, has_features) {
            notes.push(format!("{LIST_NOTE} {:?}", path.join(".")));
        }
        table.native = crate::formats::native(FAMILY, &style, &envelope);
        Ok(JsonReader { file, layout, has_features, slots, readings, table, notes })
    }
}

/// GeoJSON is in WGS 84 unless it has the older `crs` member, or coordinates that cannot be degrees.
fn declared_crs(envelope: &Envelope, geometries: &Tally) -> Result<Option<Crs>> {
    let Some((_, json)) = envelope.all_others().find(|(name, _)| name == "crs") else {
        return Ok((!geometries.is_projected).then(|| coded_crs("EPSG", 4326)));
    };
    let member: serde_json::Value = serde_json::from_str(json).map_err(Error::data).at("crs")?;
    let properties = &member["properties"];
    let Some(name) = properties["name"].as_str() else {
        return Ok(properties["code"].as_i64().and_then(|code| Some(coded_crs("EPSG", code.try_into().ok()?))));
    };
    let words: Vec<&str> = name.split([':', '/']).collect();
    let authority =
        ["EPSG", "ESRI"].into_iter().find(|known| words.iter().any(|word| word.eq_ignore_ascii_case(known)));
    Ok(Some(match (authority, words.last().map(|last| last.parse())) {
        (Some(authority), Some(Ok(code))) => coded_crs(authority, code),
        _ if name.ends_with("CRS84") || name.ends_with("CRS84h") => coded_crs("EPSG", 4326),
        _ => Crs {
            name: name.split('"').nth(1).unwrap_or(name).to_owned(),
            wkt2: Some(name.to_owned()),
            ..Crs::default()
        },
    }))
}

impl Reader for JsonReader {
    fn tables(&mut self) -> Result<Vec<String>> {
        Ok(vec![self.table.name.clone()])
    }

    fn describe(&mut self, _name: &str) -> Result<Table> {
        Ok(self.table.clone())
    }

    fn scan(&mut self, table: &Table, sink: Sink<Batch>) -> Result<()> {
        let mut rows = Rows::new(&self.table, table, "line", sink)?;
        let mut wkb = Vec::new();
        let walked = self.layout.walk(&self.file, &mut |record, line| {
            let mut values = vec![None; self.readings.len()];
            let mut repeated = None;
            self.slots.each(record, self.has_features, |slot, value| {
                if values.get_mut(slot).and_then(|known| known.replace(value)).is_some_and(|known| known != value) {
                    repeated = Some(slot);
                }
            })?;
            if let Some(slot) = repeated {
                rows.fault(format!("the record has two values for {:?}", self.table.columns[slot].name));
            }
            for (slot, ((reading, column), value)) in
                self.readings.iter().zip(&self.table.columns).zip(values).enumerate()
            {
                reading.push(&mut rows, slot, &column.name, value.unwrap_or("null"), &mut wkb);
            }
            rows.end_row(line)
        });
        walked.and_then(|_| rows.finish())
    }

    fn notes(&mut self) -> Result<Vec<String>> {
        Ok(self.notes.clone())
    }

    fn habits(&self) -> Habits {
        self.file.habits()
    }
}
