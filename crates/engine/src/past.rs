//! What earlier windows have shown of a table's columns, beyond the types that the last one had.

use datumsync_connector::{Column, ColumnType};
use serde::{Deserialize, Serialize};

use crate::plan::TablePlan;
use crate::records::TableRecord;
use crate::select::Selection;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Past {
    /// The columns that a history keeps, though the source has lost them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost_columns: Vec<(String, ColumnType)>,
    /// Those that have never had a value to show their type.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub blank_columns: Vec<String>,
}

impl Past {
    pub fn after(plan: &TablePlan, old: Option<&TableRecord>, adds_to_history: bool) -> Past {
        let is_lost = |name: &str| adds_to_history && plan.target.column_index(name).is_none();
        let known = old.into_iter().flat_map(TableRecord::known_columns);
        let lost_columns = known.filter(|(name, _)| is_lost(name)).cloned().collect();
        let were_blank = old.into_iter().flat_map(|old| &old.past.blank_columns);
        let still_lost = were_blank.map(String::as_str).filter(|name| is_lost(name));
        let blank = blank_columns(&plan.selection).map(|(_, name)| name);
        let blank = blank.filter(|name| old.is_none_or(|old| old.shown_type(name).is_none()));
        Past { lost_columns, blank_columns: still_lost.chain(blank).map(str::to_owned).collect() }
    }
}

impl TableRecord {
    pub fn known_columns(&self) -> impl Iterator<Item = &(String, ColumnType)> {
        self.columns.iter().chain(&self.past.lost_columns)
    }

    /// None for a new column, and for one that has always been blank.
    pub fn shown_type(&self, name: &str) -> Option<&ColumnType> {
        let is_blank = self.past.blank_columns.iter().any(|blank| blank.eq_ignore_ascii_case(name));
        self.known_columns().find(|(own, _)| own.eq_ignore_ascii_case(name) && !is_blank).map(|(_, kind)| kind)
    }
}

/// The index in the source and the name in the target of each column whose type follows its values.
fn guessed_columns(Selection { source, rule, .. }: &Selection) -> impl Iterator<Item = (usize, &str)> {
    let is_typed = |name: &str| rule.types.keys().any(|own| own.eq_ignore_ascii_case(name));
    let names = source.columns.iter().map(|column| column.name.as_str()).enumerate();
    let guessed = names.filter(move |(_, name)| source.has_guessed_types && !is_typed(name) && !rule.computes(name));
    guessed.map(|(index, name)| (index, rule.new_name(name)))
}

fn blank_columns(selection: &Selection) -> impl Iterator<Item = (usize, &str)> {
    let source = &selection.source;
    guessed_columns(selection).filter(|(index, _)| source.blank_columns.contains(&source.columns[*index].name))
}

/// A column keeps the type that its values have shown, if it is blank today, or unless the table starts afresh.
pub(crate) fn keep_types(selection: &mut Selection, record: &TableRecord, is_afresh: bool) {
    use ColumnType::*;
    let source = &selection.source;
    // The types of a step's results say nothing of its input.
    let is_bound = !is_afresh && selection.rule.python.is_none();
    let kept = guessed_columns(selection).filter_map(|(index, name)| {
        let (shown, own) = (record.shown_type(name)?, &source.columns[index]);
        let is_kept = match (shown, &own.kind) {
            (Geometry(_), _) | (Text { .. }, Text { .. }) => false,
            _ if source.blank_columns.contains(&own.name) => true,
            (Int64, Any) if is_bound && source.fractional_columns.contains(&own.name) => return Some((index, Float64)),
            (Int64 | Float64 | Text { .. }, Any)
            | (Any | Text { .. }, Int64 | Float64)
            | (Any | Int64 | Float64 | Date | Time | Timestamp { .. }, Text { .. })
            | (Timestamp { .. }, Date)
            | (Text { .. }, Date | Time | Timestamp { .. }) => is_bound,
            _ => false,
        };
        is_kept.then(|| (index, shown.clone()))
    });
    for (index, kind) in kept.collect::<Vec<_>>() {
        let column = &mut selection.rows.columns[index + usize::from(selection.rows.has_surrogate_key)];
        *column = Column::new(&column.name, kind);
        selection.kept.push(index);
    }
}
