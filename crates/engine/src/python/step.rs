//! Passes batches through one function, and holds what comes back to the table's definition and to its keys.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{Array, ArrayRef};
use datumsync_connector::{
    At, Batch, BatchBuilder, Cells, Column, ColumnType, Error, Fault, Key, Op, Places, Result, Table, Value, wkb,
};

use super::Returns;
use super::child::{Interpreter, Reply, Returned};
use crate::cast::{cast, cast_cells};
use crate::flow::Piece;
use crate::shape::type_of;
use crate::{PythonFunction, TableRule};

pub(crate) struct Step {
    interpreter: Arc<Interpreter>,
    pub function: PythonFunction,
    pub code: Vec<u8>,
    pub input: Table,
    /// The input's columns that the function keeps, then those that it adds.
    pub output: Table,
    /// Those of the output that `types` names.
    casts: Vec<usize>,
    returns: Returns,
}

/// The type that a column of this type has in Python.
fn as_sent(kind: &ColumnType) -> ColumnType {
    match kind {
        ColumnType::Boolean => ColumnType::Boolean,
        ColumnType::Int16 | ColumnType::Int32 | ColumnType::Int64 => ColumnType::Int64,
        ColumnType::Float32 | ColumnType::Float64 => ColumnType::Float64,
        ColumnType::Binary | ColumnType::Geometry(_) => ColumnType::Binary,
        _ => ColumnType::Text { max_chars: None },
    }
}

/// Whether its values travel as text, of which only some is valid.
fn has_a_spelling(kind: &ColumnType) -> bool {
    use ColumnType::*;
    matches!(kind, Date | Time | Timestamp { .. } | Decimal { .. } | Uuid | Json)
}

/// Whether each row is fit to be written, and so to be shown to the function.
fn fitness(batch: &Batch, tolerates_flaws: bool) -> Vec<bool> {
    let mut is_fit = vec![true; batch.rows];
    batch.faults.iter().chain(batch.flaws.iter().filter(|_| !tolerates_flaws)).for_each(|it| is_fit[it.row] = false);
    is_fit
}

impl Step {
    pub(super) fn new(interpreter: Arc<Interpreter>, function: PythonFunction, code: Vec<u8>, input: Table) -> Step {
        Step {
            interpreter,
            function,
            code,
            output: input.clone(),
            input,
            casts: Vec::new(),
            returns: Returns::default(),
        }
    }

    pub fn has_seen_rows(&self) -> bool {
        self.returns.has_seen_rows
    }

    pub fn to_remember(&self) -> Option<Returns> {
        self.has_seen_rows().then(|| self.returns.clone())
    }

    fn call(&self, batch: &Batch) -> Result<Reply> {
        self.interpreter.call(&self.function, &self.input, batch).at(&self.function)
    }

    fn position(table: &Table, name: &str) -> Option<usize> {
        table.columns.iter().position(|column| column.name == name)
    }

    pub(super) fn observe(&self, batch: Batch, tolerates_flaws: bool, returns: &mut Returns) -> Result<()> {
        let is_fit = fitness(&batch, tolerates_flaws);
        if is_fit.contains(&true) {
            Self::note(&self.call(&batch.filter(&is_fit)?)?, returns);
        }
        Ok(())
    }

    /// A function need not cope with no rows, but it must exist.
    pub(super) fn observe_nothing(&self, no_rows: &Batch, returns: &mut Returns) -> Result<()> {
        match self.call(no_rows) {
            Ok(reply) => Self::note(&reply, returns),
            Err(error) if error.kind() != datumsync_connector::Kind::Data => return Err(error),
            Err(_) => returns.columns = self.input.columns.iter().map(|column| (column.name.clone(), None)).collect(),
        }
        Ok(())
    }

    fn note(reply: &Reply, returns: &mut Returns) {
        if !returns.has_seen_rows {
            returns.columns = reply.columns.iter().map(|column| (column.name.clone(), None)).collect();
            returns.has_seen_rows = reply.rows > 0;
        }
        for (name, kind) in returns.columns.iter_mut().filter(|(_, kind)| kind.is_none()) {
            let found = reply.columns.iter().find(|column| column.name == *name && !column.is_untouched);
            *kind = found.and_then(|column| column.kind.clone());
        }
    }

    pub(super) fn is_settled(&self, returns: &Returns, rule: &TableRule) -> bool {
        let has_type = |(name, kind): &(String, Option<ColumnType>)| {
            kind.is_some() || Self::position(&self.input, name).is_some() || type_of(rule, name).is_some()
        };
        returns.has_seen_rows && returns.columns.iter().all(has_type)
    }

    /// Defines the output.
    pub(super) fn expect(&mut self, returns: Returns, rule: &TableRule) -> Result<()> {
        let found = |name: &str| returns.columns.iter().find(|(own, _)| own == name).map(|(_, kind)| kind);
        let mut columns = Vec::new();
        for (index, column) in self.input.columns.iter().enumerate() {
            let is_key = self.input.key.contains(&index);
            match found(&column.name) {
                None if is_key => return Err(self.altered_key("leaves out", column)),
                None => {}
                Some(Some(kind)) if ![&as_sent(&column.kind), &column.kind, &ColumnType::Any].contains(&kind) => {
                    if is_key {
                        return Err(self.altered_key("changes the type of", column));
                    }
                    columns.push(Column::new(&column.name, kind.clone()));
                }
                Some(_) => columns.push(column.clone()),
            }
        }
        for (name, kind) in returns.columns.iter().filter(|(name, _)| Self::position(&self.input, name).is_none()) {
            if columns.iter().any(|column| column.name.eq_ignore_ascii_case(name)) {
                let cause = format!("it returns two columns named {name:?}, letter case aside");
                return Err(Error::data(cause).with_cure("rename one of them").at(&self.function));
            }
            // Until rows have been seen, a column of no type waits to be added.
            let text = returns.has_seen_rows.then_some(ColumnType::Text { max_chars: None });
            columns.extend(kind.clone().or(type_of(rule, name)).or(text).map(|kind| Column::new(name, kind)));
        }
        self.output = Table { columns, ..self.input.clone() };
        self.output.key = self.input.key_names().filter_map(|name| Self::position(&self.output, name)).collect();
        for (index, column) in self.output.columns.iter_mut().enumerate() {
            if let Some(kind) = type_of(rule, &column.name).filter(|_| !self.output.key.contains(&index)) {
                column.kind = kind;
                self.casts.push(index);
            }
        }
        self.returns = returns;
        Ok(())
    }

    fn altered_key(&self, how: &str, column: &Column) -> Error {
        let whose =
            if self.input.has_surrogate_key { ", which stands in for a key" } else { ", which is part of the key" };
        Error::data(format!("it {how} column {:?}{whose}", column.name))
            .with_cure("return that column as it came; a step may drop rows, but not add or repeat any")
            .at(&self.function)
    }

    pub fn run(&self, batch: Batch, tolerates_flaws: bool) -> Result<Vec<Piece<Batch>>> {
        let is_fit = fitness(&batch, tolerates_flaws);
        let mut pieces = Vec::new();
        if is_fit.contains(&false) {
            let unfit = batch.clone().filter(&is_fit.iter().map(|is_fit| !is_fit).collect::<Vec<_>>())?;
            pieces.push(Piece::Rows(self.keys_alone(unfit)?));
        }
        if is_fit.contains(&true) {
            let sent = batch.filter(&is_fit)?;
            let (rows, removed) = self.trace(&sent, self.conform(self.call(&sent)?, &sent)?)?;
            pieces.extend((rows.rows > 0).then_some(Piece::Rows(rows)));
            pieces.extend((!removed.is_empty()).then_some(Piece::Removed(removed)));
        }
        Ok(pieces)
    }

    /// Rows that are only to be rejected, in the shape of the output.
    fn keys_alone(&self, batch: Batch) -> Result<Batch> {
        let mut builder = BatchBuilder::new(&self.output);
        (0..self.output.columns.len())
            .for_each(|column| (0..batch.rows).for_each(|_| builder.push(column, Value::Null)));
        let mut columns = builder.finish_columns()?;
        self.input.key.iter().zip(&self.output.key).for_each(|(&from, &to)| columns[to] = batch.columns[from].clone());
        Ok(Batch { columns, ..batch })
    }

    /// The reply's columns in the output's order and types.
    fn conform(&self, reply: Reply, sent: &Batch) -> Result<Batch> {
        let mut batch = Batch { rows: reply.rows, ..Batch::default() };
        if reply.rows == 0 {
            return Ok(Batch { columns: BatchBuilder::new(&self.output).finish_columns()?, ..batch });
        }
        let stray = reply.columns.iter().find(|column| Self::position(&self.output, &column.name).is_none());
        if let Some(Returned { name, .. }) = stray {
            return Err(self.unforeseen(format_args!("column {name:?} for some rows only")));
        }
        let mut casts = Vec::new();
        for (index, column) in self.output.columns.iter().enumerate() {
            let Some(returned) = reply.columns.iter().find(|returned| returned.name == column.name) else {
                return Err(self.unforeseen(format_args!("column {:?} for some rows only", column.name)));
            };
            let is_as_sent = Self::position(&self.input, &column.name).is_some_and(|own| {
                self.input.columns[own].kind == column.kind && Arc::ptr_eq(&sent.columns[own], &returned.values)
            });
            batch.columns.push(match is_as_sent || self.casts.contains(&index) {
                true => returned.values.clone(),
                false => self.as_type_of(column, returned)?,
            });
            casts.extend(self.casts.contains(&index).then_some(index).filter(|_| !is_as_sent));
            let is_typed = is_as_sent || self.casts.contains(&index) || returned.kind.as_ref() == Some(&column.kind);
            if has_a_spelling(&column.kind) && !is_typed {
                self.cast_new_values(index, sent, &mut batch)?;
            }
            if matches!(column.kind, ColumnType::Geometry(_)) && !is_as_sent {
                let cells = Cells::new(&batch.columns[index])?;
                let fault = |row| match cells.get(row) {
                    Value::Blob(bytes) => {
                        wkb::walk(bytes, drop).err().map(|why| Fault::new(row, format!("after Python, {why}")))
                    }
                    _ => None,
                };
                batch.faults.extend((0..batch.rows).filter_map(fault));
            }
        }
        cast(&self.output, &casts, &mut batch).map(|()| batch)
    }

    /// Holds the values that the function made to their column's type. Those of the source pass, as without a step.
    fn cast_new_values(&self, index: usize, sent: &Batch, batch: &mut Batch) -> Result<()> {
        let mut old = HashSet::new();
        if let Some(own) = Self::position(&self.input, &self.output.columns[index].name) {
            let cells = Cells::new(&sent.columns[own])?;
            old.extend((0..sent.rows).map(|row| Key::new([cells.get(row)])));
        }
        cast_cells(&self.output, index, batch, |value| !old.contains(&Key::new([value])))
    }

    /// A list of Python numbers is of integers or of floats as its values happen to be.
    fn as_type_of(&self, column: &Column, returned: &Returned) -> Result<ArrayRef> {
        let wanted = as_sent(&column.kind);
        let is_mixed = returned.kind == Some(ColumnType::Any) || column.kind == ColumnType::Any;
        if returned.kind.as_ref().is_some_and(|kind| as_sent(kind) == wanted)
            || (is_mixed && wanted != ColumnType::Binary)
        {
            return Ok(returned.values.clone());
        }
        let (cells, mut builder) = (Cells::new(&returned.values)?, BatchBuilder::of_column(&column.kind));
        for row in 0..returned.values.len() {
            builder.push(
                0,
                match (cells.get(row), &wanted) {
                    (Value::Null, _) => Value::Null,
                    (Value::Int(number), ColumnType::Float64) => Value::Real(number as f64),
                    (Value::Real(number), ColumnType::Int64)
                        if number.fract() == 0.0 && number.abs() < 2f64.powi(53) =>
                    {
                        Value::Int(number as i64)
                    }
                    _ => {
                        return Err(
                            self.unforeseen(format_args!("column {:?} with another type for some rows", column.name))
                        );
                    }
                },
            );
        }
        builder.finish_column()
    }

    fn unforeseen(&self, what: std::fmt::Arguments) -> Error {
        let cause = format!("it returns {what}");
        let error = match self.has_seen_rows() {
            true => {
                Error::data(cause).with_cure("return the same columns for every batch, and name their types in `types`")
            }
            false => Error::unavailable(cause),
        };
        error.at(&self.function)
    }

    /// Gives each returned row what was known of the row that was sent, and lists the keys that have to go.
    fn trace(&self, sent: &Batch, mut batch: Batch) -> Result<(Batch, Vec<Key>)> {
        let keys = self.input.key.iter().zip(&self.output.key);
        let has_same_keys = keys.into_iter().all(|(&from, &to)| Arc::ptr_eq(&sent.columns[from], &batch.columns[to]));
        if has_same_keys && batch.rows == sent.rows {
            batch.flaws.extend_from_slice(&sent.flaws);
            return Ok((Batch { ops: sent.ops.clone(), places: sent.places.clone(), ..batch }, Vec::new()));
        }
        if self.input.key.is_empty() {
            // A conversion without a key cannot tell which rows these are, but still has its warnings to give.
            let place = |row| sent.places.iter().map(|places| places.describe(row) + ": ").collect::<String>();
            batch.flaws.extend(sent.flaws.iter().map(|flaw| Fault::new(0, place(flaw.row) + &flaw.reason)));
            return Ok((batch, Vec::new()));
        }
        let sent_keys = sent.keys(&self.input)?;
        let mut waiting: HashMap<&Key, usize> = sent_keys.iter().zip(0..).collect();
        let sources: Option<Vec<usize>> = batch.keys(&self.output)?.iter().map(|key| waiting.remove(key)).collect();
        let sources =
            sources.ok_or_else(|| self.altered_key("alters or repeats", &self.input.columns[self.input.key[0]]))?;
        if !sent.flaws.is_empty() {
            let rows: HashMap<usize, usize> = sources.iter().copied().zip(0..).collect();
            batch.flaws.extend(
                sent.flaws.iter().filter_map(|flaw| Some(Fault { row: *rows.get(&flaw.row)?, ..flaw.clone() })),
            );
        }
        batch.ops = sent.ops.as_ref().map(|ops| sources.iter().map(|&row| ops[row]).collect());
        batch.places = sent
            .places
            .as_ref()
            .map(|all| Places { numbers: sources.iter().map(|&row| all.numbers[row]).collect(), ..all.clone() });
        let may_be_stored = |row: usize| sent.ops.as_ref().is_none_or(|ops| ops[row] != Op::Insert);
        let removed = sent_keys.iter().filter(|key| waiting.get(key).is_some_and(|&row| may_be_stored(row)));
        Ok((batch, removed.cloned().collect()))
    }
}
