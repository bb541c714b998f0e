//! What each selected table becomes in the target.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datumsync_connector::wkb::Bounds;
use datumsync_connector::{At, Column, ColumnType, Crs, Error, Result, Table};

use crate::filter::Filter;
use crate::fingerprint::fingerprint;
use crate::past::keep_types;
use crate::records::TableRecord;
use crate::reprojection::{Operations, Reprojection};
use crate::select::{Selection, find_column, find_columns, select};
use crate::shape::{CoordinatePair, PointColumn, Steps, withhold_metadata};
use crate::{Coordinates, Geometries, Mode, OnError, Run, SyncOptions};

pub(crate) struct Plan {
    pub tables: Vec<TablePlan>,
    pub operations: Operations,
    pub transformations: Vec<String>,
    pub notes: Vec<String>,
}

impl Plan {
    pub fn selections(&self) -> Vec<&Selection> {
        self.tables.iter().map(|table| &table.selection).collect()
    }
}

pub(crate) struct TablePlan {
    pub selection: Selection,
    /// The selection's rows once they are transformed. The indexes below are of its columns.
    pub moved: Table,
    pub steps: Steps,
    /// What the steps make of `moved`.
    pub target: Table,
    /// Each geometry column's index, and its transformation unless this is a plain copy.
    pub geometries: Vec<(usize, Option<Arc<Reprojection>>)>,
    pub coordinates: Vec<CoordinatePair>,
    /// The last columns of `moved`, which the source lacks.
    pub points: Vec<PointColumn>,
    pub required: Vec<usize>,
    pub is_secret: bool,
    /// Whether a row with a faulty attribute is written.
    pub tolerates_flaws: bool,
    /// Where the source's other tables lie, if they say.
    pub region: Option<Bounds>,
    /// Of everything that decides what a source row becomes.
    pub fingerprint: String,
}

impl TablePlan {
    /// Each column that holds coordinates, with its transformation.
    pub fn reprojections(&self) -> impl Iterator<Item = (usize, &Reprojection)> {
        let geometries = self.geometries.iter().filter_map(|(index, used)| Some((*index, used.as_deref()?)));
        let points = self.points.iter().filter_map(|point| Some((point.index, point.reprojection.as_deref()?)));
        geometries
            .chain(points)
            .chain(self.coordinates.iter().flat_map(|pair| pair.columns.map(|index| (index, &*pair.reprojection))))
    }

    /// How far each of the target's columns may differ between two machines.
    pub fn tolerances(&self) -> Vec<f64> {
        let of_column = |column: &Column| {
            let origins = self.steps.origins_of(&column.name);
            let moved = self.reprojections().filter(|(index, _)| origins.contains(index));
            moved.map(|(_, reprojection)| reprojection.tolerance()).fold(0.0, f64::max)
        };
        self.target.columns.iter().map(of_column).collect()
    }

    pub fn is_transformed(&self, column: usize) -> bool {
        self.reprojections().any(|(index, _)| index == column)
    }
}

impl Run<'_> {
    /// `operations` are PROJ's earlier choices that still bind.
    pub(crate) fn plan(&mut self, keeps_state: bool, options: &SyncOptions, operations: Operations) -> Result<Plan> {
        let mut plan = self.plan_as_far_as_python(keeps_state, options, operations.clone())?;
        let mut trials = HashMap::new();
        for table in &plan.tables {
            trials.extend(self.try_python(table).at(table.selection.place())?);
        }
        // Trying a step takes a new snapshot, in which the tables may differ.
        if !trials.is_empty() {
            plan = self.plan_as_far_as_python(keeps_state, options, operations)?;
        }
        for table in &mut plan.tables {
            let place = table.selection.place();
            self.expect_from_python(table, &trials).at(&place)?;
            let has_history = self.job.mode == Mode::Upsert && self.records.own(self.job, &table.selection).is_some();
            let history = match has_history && !table.selection.rule.types.is_empty() {
                true => self.target.describe(&table.selection.target_name)?,
                false => None,
            };
            table.target = table.steps.finish(&table.selection, history.as_ref()).at(place)?;
        }
        self.explain(&mut plan)?;
        Ok(plan)
    }

    fn plan_as_far_as_python(
        &mut self,
        keeps_state: bool,
        options: &SyncOptions,
        mut operations: Operations,
    ) -> Result<Plan> {
        let selections = select(self.job, self.source.source, keeps_state)?;
        self.refuse_writing_to_the_source(&selections)?;
        let extents = extents_by_crs(&selections);
        let is_one_of_all = self.job.tables.is_empty() && selections.len() > 1;
        let mut tables = Vec::new();
        for mut selection in selections {
            if let Some(record) = self.records.own(self.job, &selection).filter(|_| keeps_state) {
                keep_spelling(&mut selection.rows, record);
                let may_lose_rows = self.job.mode != Mode::Upsert || options.allow_mass_change;
                let is_afresh = may_lose_rows && options.recopy.includes(&selection);
                keep_types(&mut selection, record, is_afresh);
            }
            let place = selection.place();
            if let Some(text) = &selection.rule.filter {
                let filter = Filter::new(text, &selection.typed_source(), self.job);
                selection.filter = Some(filter.map_err(|error| selection.secrets.mask_error(error)).at(&place)?);
            }
            tables.push(self.plan_table(selection, is_one_of_all, &extents, &mut operations).at(place)?);
        }
        Ok(Plan { tables, operations, transformations: Vec::new(), notes: Vec::new() })
    }

    fn plan_table(
        &mut self,
        selection: Selection,
        is_one_of_all: bool,
        extents: &Extents,
        operations: &mut Operations,
    ) -> Result<TablePlan> {
        let (job, rows) = (self.job, &selection.rows);
        let is_secret = job.hash_key.is_some();
        let mut reprojection_from = |crs: Option<&Crs>| {
            let extent = || extents.get(&crs.cloned()).copied();
            let get = |transform| self.reprojections.get(transform, crs, extent, operations);
            job.transform.as_ref().map(get).transpose()
        };
        let geometries =
            rows.geometry_columns().map(|(index, column)| Ok((index, reprojection_from(column.crs.as_ref())?)));
        let geometries: Vec<_> = geometries.collect::<Result<_>>()?;
        let mut target = Table { name: selection.target_name.clone(), ..rows.clone() };
        let (mut coordinates, mut taken) = (Vec::new(), rows.key.clone());
        let (pairs, mut points) = (&selection.rule.coordinates, Vec::new());
        let mut lacks_geometry =
            job.geometries == Geometries::Essential && geometries.is_empty() && pairs.iter().all(|pair| !pair.point);
        for Coordinates { east, north, point } in pairs {
            let find = |name| {
                find_column(rows, name).map_err(|error| match error.cure().filter(|_| is_one_of_all) {
                    Some(cure) => {
                        let cure = format!("{cure}; if this table has no coordinates, leave it out with --exclude");
                        error.with_cure(cure)
                    }
                    None => error,
                })
            };
            let columns = [find(east).at("east")?, find(north).at("north")?];
            if columns[0] == columns[1] {
                return Err(Error::usage(format!("column {east:?} is named twice, as east and as north"))
                    .with_cure("name two columns in `coordinates` (--east, --north)"));
            }
            let reprojection = reprojection_from(first_crs(rows))?;
            if *point || std::mem::take(&mut lacks_geometry) {
                points.push((columns, reprojection.clone()));
            }
            if let Some(reprojection) = reprojection {
                columns.iter().try_for_each(|&index| make_room_for_ordinates(&mut target, index, &mut taken))?;
                coordinates.push(CoordinatePair { columns, reprojection });
            }
        }
        CoordinatePair::refuse_twins(&coordinates, rows)?;
        for (index, reprojection) in &geometries {
            let ColumnType::Geometry(column) = &mut target.columns[*index].kind else { continue };
            column.crs = match reprojection {
                Some(reprojection) => reprojection.crs.clone(),
                None => column.crs.as_ref().map(|crs| self.reprojections.complete(crs)),
            };
        }
        let own_crs = first_crs(&target).cloned();
        let add = |(pair, reprojection)| PointColumn::add(&mut target, pair, reprojection, own_crs.clone());
        let points = points.into_iter().map(add).collect();
        target.extent.take_if(|_| job.transform.is_some());
        if is_secret {
            withhold_metadata(&mut target);
        }
        let region = extents.values().copied().max_by(|a, b| (a[2] - a[0]).total_cmp(&(b[2] - b[0])));
        let required = find_columns(rows, &selection.rule.required).at("required")?;
        let plan = TablePlan {
            steps: Steps::new(job, &selection, &target, self.python)?,
            selection,
            moved: target,
            target: Table::default(),
            tolerates_flaws: job.on_error == OnError::Warn,
            geometries,
            coordinates,
            points,
            required,
            is_secret,
            region,
            fingerprint: String::new(),
        };
        Ok(TablePlan { fingerprint: fingerprint(job, &plan), ..plan })
    }

    fn refuse_writing_to_the_source(&mut self, selections: &[Selection]) -> Result<()> {
        let sources = selections.iter().map(|selection| self.source.source.identity(&selection.source.name));
        let sources = sources.collect::<Result<HashSet<_>>>()?;
        for selection in selections {
            if sources.contains(&self.target.identity(&selection.target_name)?) {
                let error = Error::usage("the target is the source, which would be overwritten");
                return Err(error.at(selection.place()).with_cure("choose another target"));
            }
        }
        Ok(())
    }

    fn explain(&mut self, plan: &mut Plan) -> Result<()> {
        for transformation in
            plan.tables.iter().flat_map(TablePlan::reprojections).map(|(_, used)| &used.transformation)
        {
            if !plan.transformations.iter().any(|known| known == transformation.description()) {
                plan.transformations.push(transformation.description().to_owned());
                plan.notes.extend_from_slice(transformation.notes());
            }
        }
        if self.job.transform.is_some() && plan.transformations.is_empty() {
            return Err(Error::data("no table has a geometry or coordinate columns, so nothing would be transformed").with_cure(
                "name the columns in `coordinates` (--east, --north), or leave the transformation out for a plain copy",
            ));
        }
        if self.job.tables.is_empty() || self.source.source.tables()?.len() == 1 {
            plan.notes.extend(self.source.source.left_behind()?);
        }
        Ok(())
    }
}

/// A heading in another letter case is the same column, and keeps the name that the target has for it.
fn keep_spelling(table: &mut Table, record: &TableRecord) {
    for (name, _) in record.known_columns() {
        let is_stored = |own: &String| record.known_columns().any(|(stored, _)| stored == own);
        if let Some(index) = table.column_index(name).filter(|&index| !is_stored(&table.columns[index].name)) {
            table.columns[index].name.clone_from(name);
        }
    }
}

/// Transformed coordinates need more digits than the source's type may have.
fn make_room_for_ordinates(table: &mut Table, index: usize, taken: &mut Vec<usize>) -> Result<()> {
    let column = &mut table.columns[index];
    let kind = match column.kind {
        _ if taken.contains(&index) => None,
        ColumnType::Int16 | ColumnType::Int32 | ColumnType::Int64 | ColumnType::Float32 => Some(ColumnType::Float64),
        ColumnType::Decimal { .. } => Some(ColumnType::Decimal { precision: None, scale: None }),
        ColumnType::Text { .. } => Some(ColumnType::Text { max_chars: None }),
        ColumnType::Float64 | ColumnType::Any => Some(column.kind.clone()),
        _ => None,
    };
    let kind = kind.ok_or_else(|| {
        Error::usage(format!("column {:?} is named twice, is part of the key, or cannot hold a number", column.name))
            .with_cure("name other columns in `coordinates`, or in `key`")
    })?;
    if kind != column.kind {
        (column.kind, column.declared) = (kind, None);
    }
    taken.push(index);
    Ok(())
}

fn first_crs(table: &Table) -> Option<&Crs> {
    table.geometry_columns().next()?.1.crs.as_ref()
}

type Extents = HashMap<Option<Crs>, Bounds>;

/// Where all the tables in one CRS lie, so that they share one operation.
fn extents_by_crs(selections: &[Selection]) -> Extents {
    let mut extents = Extents::new();
    for (table, own) in selections.iter().filter_map(|each| Some((&each.source, each.source.extent?))) {
        let all = extents.entry(first_crs(table).cloned()).or_insert(own);
        *all = [all[0].min(own[0]), all[1].min(own[1]), all[2].max(own[2]), all[3].max(own[3])];
    }
    extents
}
