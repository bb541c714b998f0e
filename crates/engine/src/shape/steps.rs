//! What follows the transformation: `columns`, `python`, `drop` and `rename`.

use std::collections::HashMap;

use arrow_array::{Array, new_null_array};
use datumsync_connector::{
    At, Batch, BatchBuilder, Column, ColumnType, Error, Fault, GeometryColumn, Result, Table, Value,
};
use datumsync_expression::{Expression, Scope};

use crate::cast::cast;
use crate::python::{Python, Step};
use crate::select::{Selection, find_column, without_columns};
use crate::{Job, TableRule, TypeName, reprojection};

struct Computed {
    /// Where it goes: at the end, unless it replaces a column.
    index: usize,
    expression: Expression,
    /// The table up to this column, if `types` names it.
    typed: Option<Table>,
}

pub(crate) struct Steps {
    computed: Vec<Computed>,
    /// The transformed table with its computed columns.
    table: Table,
    /// For each of its columns, those of the source that its values come from.
    origins: Vec<Vec<usize>>,
    /// Whether each of them is computed from a secret variable.
    is_secret: Vec<bool>,
    /// Whether each of them is dropped in the end.
    is_dropped: Vec<bool>,
    pub python: Option<Step>,
    /// Where each of the target's columns stands after the steps.
    kept: Vec<usize>,
    /// The name that each of the target's columns had there.
    old_names: HashMap<String, String>,
}

impl Steps {
    pub fn new(job: &Job, selection: &Selection, moved: &Table, python: &Python) -> Result<Steps> {
        let mut steps = Steps {
            computed: Vec::new(),
            table: moved.clone(),
            origins: (0..moved.columns.len()).map(|index| vec![index]).collect(),
            is_secret: vec![false; moved.columns.len()],
            is_dropped: Vec::new(),
            python: None,
            kept: Vec::new(),
            old_names: HashMap::new(),
        };
        let rule = &selection.rule;
        for (name, text) in &rule.columns {
            let added = steps.add(job, selection, name, text).map_err(|error| selection.secrets.mask_error(error));
            added.at(format_args!("the expression of column {name:?}"))?;
        }
        let dropped: Vec<usize> =
            selection.dropped_last.iter().filter_map(|name| steps.table.column_index(name)).collect();
        steps.is_dropped = (0..steps.table.columns.len()).map(|index| dropped.contains(&index)).collect();
        steps.python = rule.python.as_ref().map(|function| python.step(function, &steps.table)).transpose()?;
        Ok(steps)
    }

    fn add(&mut self, job: &Job, selection: &Selection, name: &str, text: &str) -> Result<()> {
        refuse_blank(name)?;
        let crs_of = |column: &GeometryColumn| column.crs.as_ref().map(reprojection::parse).transpose();
        let table =
            Table { name: selection.source.name.clone(), columns: self.table.columns.clone(), ..Table::default() };
        let expression = Expression::value(text, &Scope { table: &table, variables: &job.variables, crs_of: &crs_of })?;
        let own = expression.as_column().map_or_else(|| expression.column_type(), |it| table.columns[it].kind.clone());
        let given = type_of(&selection.rule, name).filter(|_| !matches!(own, ColumnType::Geometry(_)));
        let origins = expression.columns().flat_map(|column| self.origins[column].iter().copied());
        let mut origins: Vec<usize> = origins.collect();
        origins.sort_unstable();
        origins.dedup();
        let index = table.column_index(name).unwrap_or(table.columns.len());
        let column = Column::new(table.columns.get(index).map_or(name, |old| &old.name), given.clone().unwrap_or(own));
        put(&mut self.table.columns, index, column);
        put(&mut self.origins, index, origins);
        let is_secret = selection.secrets.are_named_in(text) || expression.columns().any(|read| self.is_secret[read]);
        put(&mut self.is_secret, index, is_secret);
        let typed = given.map(|_| Table { columns: self.table.columns.clone(), ..Table::default() });
        self.computed.push(Computed { index, expression, typed });
        Ok(())
    }

    /// Drops and renames, once it is known what Python returns, and gives the target's table. The `history` that
    /// an upsert has kept may have columns that the source has lost.
    pub fn finish(&mut self, selection: &Selection, history: Option<&Table>) -> Result<Table> {
        let whole = self.python.as_ref().map_or(&self.table, |step| &step.output).clone();
        // A step that has seen no rows may yet add any column.
        let is_known = |name: &&String| {
            whole.column_index(name).is_some() || self.python.as_ref().is_none_or(|step| step.has_seen_rows())
        };
        let was_removed =
            |name: &&String| whole.column_index(name).is_none() && self.table.column_index(name).is_some();
        let is_kept = |name: &&String| history.is_some_and(|stored| stored.column_index(name).is_some());
        for name in selection.rule.types.keys().filter(is_known).filter(|name| !was_removed(name) && !is_kept(name)) {
            find_column(&whole, name).at("types")?;
        }
        let dropped = selection.dropped_last.iter().filter(is_known).filter(|name| !was_removed(name));
        let dropped = dropped.map(|name| find_column(&whole, name)).collect::<Result<Vec<_>>>().at("drop")?;
        let mut table = without_columns(whole.clone(), &dropped);
        let before = table.clone();
        for (old, new) in selection.rule.rename.iter().filter(|(old, _)| is_known(old)) {
            let index = refuse_blank(new).and_then(|()| find_column(&before, old)).at("rename")?;
            let column = &mut table.columns[index];
            column.name.clone_from(new);
            column.is_row_id &= table.key.contains(&index);
            // What the source says of a column of that name is not about this one.
            column.declared.take_if(|_| whole.column_index(new).is_some_and(|_| !new.eq_ignore_ascii_case(old)));
        }
        for new in selection.rule.rename.values() {
            if table.columns.iter().filter(|column| column.name.eq_ignore_ascii_case(new)).count() > 1 {
                let error = Error::usage(format!("two columns would be named {new:?}"));
                return Err(error.with_cure("drop or rename the other one").at("rename"));
            }
        }
        self.kept = (0..whole.columns.len()).filter(|index| !dropped.contains(index)).collect();
        let names = table.columns.iter().zip(before.columns);
        self.old_names = names.map(|(new, old)| (new.name.clone(), old.name)).collect();
        Ok(table)
    }

    /// Where a column of the target stands before Python.
    fn index_of(&self, name: &str) -> Option<usize> {
        self.table.column_index(self.old_names.get(name)?)
    }

    /// The source's columns that a column of the target comes from, leaving Python aside.
    pub fn origins_of(&self, name: &str) -> &[usize] {
        self.index_of(name).map_or(&[], |index| &self.origins[index])
    }

    /// Whether a column of the target may be computed from a secret variable. One that Python adds may be from any.
    pub fn is_secret(&self, name: &str) -> bool {
        self.index_of(name).map_or(self.is_secret.contains(&true), |index| self.is_secret[index])
    }

    /// Whether the values of a source column reach the target, as they are or through an expression.
    pub fn shows(&self, column: usize) -> bool {
        self.origins.iter().zip(&self.is_dropped).any(|(origins, is_dropped)| !is_dropped && origins.contains(&column))
    }

    /// Withholds from Python what comes from these columns of the source.
    pub fn blank(&self, columns: &[usize], batch: &mut Batch) {
        for (array, origins) in batch.columns.iter_mut().zip(&self.origins) {
            if origins.iter().any(|origin| columns.contains(origin)) {
                *array = new_null_array(array.data_type(), array.len());
            }
        }
    }

    pub fn compute(&self, batch: &mut Batch) -> Result<()> {
        for Computed { index, expression, typed } in &self.computed {
            let array = match expression.as_column() {
                Some(column) => batch.columns[column].clone(),
                None => {
                    let (mut builder, mut faults) = (BatchBuilder::of_column(&expression.column_type()), Vec::new());
                    expression.evaluate(batch, |row, outcome| {
                        let fail = |why| {
                            let name = &self.table.columns[*index].name;
                            faults.push(Fault::new(row, format!("column {name:?} cannot be computed: {why}")));
                            Value::Null
                        };
                        builder.push(0, outcome.unwrap_or_else(fail));
                    })?;
                    batch.faults.extend(faults);
                    builder.finish_column()?
                }
            };
            put(&mut batch.columns, *index, array);
            typed.iter().try_for_each(|table| cast(table, &[*index], batch))?;
        }
        Ok(())
    }

    pub fn keep_columns(&self, mut batch: Batch) -> Batch {
        if self.kept.len() < batch.columns.len() {
            batch.columns = self.kept.iter().map(|&index| batch.columns[index].clone()).collect();
        }
        batch
    }
}

pub(crate) fn type_of(rule: &TableRule, column: &str) -> Option<ColumnType> {
    rule.types.iter().find(|(name, _)| name.eq_ignore_ascii_case(column)).map(|(_, TypeName(kind))| kind.clone())
}

fn put<T>(list: &mut Vec<T>, index: usize, item: T) {
    match list.get_mut(index) {
        Some(old) => *old = item,
        None => list.push(item),
    }
}

fn refuse_blank(name: &str) -> Result<()> {
    if name.trim().is_empty() || name.contains(char::is_control) {
        return Err(Error::usage(format!("{name:?} is no name for a column")).with_cure("give it a name on one line"));
    }
    Ok(())
}
