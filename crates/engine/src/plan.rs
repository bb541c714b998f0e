//! What each selected table becomes in the target.

use std::collections::HashSet;
use std::sync::Arc;

use datumsync_connector::wkb::Bounds;
use datumsync_connector::{At, ColumnType, Crs, Error, Result, Table};
use serde_json::json;

use crate::reprojection::{Operations, Reprojection};
use crate::select::{Selection, find_columns, select};
use crate::{Job, Run};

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
    pub target: Table,
    /// Each geometry column's index, and its transformation unless this is a plain copy.
    pub geometries: Vec<(usize, Option<Arc<Reprojection>>)>,
    pub required: Vec<usize>,
    /// Of everything that decides what a source row becomes.
    pub fingerprint: String,
}

impl Run<'_> {
    /// `operations` are PROJ's earlier choices that still bind.
    pub(crate) fn plan(&mut self, keeps_state: bool, mut operations: Operations) -> Result<Plan> {
        let selections = select(self.job, self.source.source, keeps_state)?;
        self.refuse_writing_to_the_source(&selections)?;
        let mut geometries = Vec::new();
        for selection in &selections {
            let columns = selection.rows.geometry_columns().map(|(index, column)| {
                let reprojection = self.job.transform.as_ref().map(|transform| {
                    let extent = || extent_in(column.crs.as_ref(), &selections);
                    self.reprojections.get(transform, column.crs.as_ref(), extent, &mut operations)
                });
                Ok((index, reprojection.transpose()?))
            });
            geometries.push(columns.collect::<Result<Vec<_>>>().at(selection.place())?);
        }
        let tables = selections.into_iter().zip(geometries).map(|(each, columns)| plan_table(self.job, each, columns));
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let mut plan = Plan { tables, operations, transformations: Vec::new(), notes: Vec::new() };
        self.explain(&mut plan)?;
        Ok(plan)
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
        let used = plan.tables.iter().flat_map(|table| &table.geometries).filter_map(|(_, used)| used.as_ref());
        for transformation in used.map(|used| &used.transformation) {
            if !plan.transformations.iter().any(|known| known == transformation.description()) {
                plan.transformations.push(transformation.description().to_owned());
                plan.notes.extend_from_slice(transformation.notes());
            }
        }
        if self.job.transform.is_some() && plan.transformations.is_empty() {
            return Err(Error::data("no table has a geometry, so nothing would be transformed").with_cure(
                "check the source and the choice of tables, or leave the transformation out for a plain copy",
            ));
        }
        if self.job.tables.is_empty() {
            plan.notes.extend(self.source.source.left_behind()?);
        }
        Ok(())
    }
}

fn plan_table(
    job: &Job,
    selection: Selection,
    geometries: Vec<(usize, Option<Arc<Reprojection>>)>,
) -> Result<TablePlan> {
    let mut target = Table { name: selection.target_name.clone(), ..selection.rows.clone() };
    for (index, reprojection) in &geometries {
        if let (ColumnType::Geometry(column), Some(reprojection)) = (&mut target.columns[*index].kind, reprojection) {
            column.crs.clone_from(&reprojection.crs);
            target.extent = None;
        }
    }
    if let (Some(native), Some(_)) = (&mut target.native, &job.hash_key) {
        native.metadata = serde_json::Value::Null;
    }
    let required = find_columns(&target, &selection.rule.required).at("required").at(selection.place())?;
    let mut plan = TablePlan { selection, target, geometries, required, fingerprint: String::new() };
    plan.fingerprint = fingerprint(job, &plan);
    Ok(plan)
}

/// Settings left at their default are left out, so that a new setting does not invalidate stored fingerprints.
fn fingerprint(job: &Job, plan: &TablePlan) -> String {
    let Selection { source, rule, .. } = &plan.selection;
    let mut hasher = job.hash_key.as_ref().map_or_else(blake3::Hasher::new, |key| blake3::Hasher::new_keyed(&key.0));
    let mut add = |name: &str, bytes: &[u8]| {
        hasher.update(format!("{name} {}:", bytes.len()).as_bytes()).update(bytes);
    };
    add("source", source.name.as_bytes());
    let key: Vec<String> = source.key_names().map(str::to_owned).collect();
    for (name, list) in [("key", &key), ("drop", &rule.drop), ("required", &rule.required)] {
        list.iter().for_each(|column| add(name, column.as_bytes()));
    }
    for ((_, column), (_, reprojection)) in plan.target.geometry_columns().zip(&plan.geometries) {
        match (reprojection, &column.crs) {
            (Some(reprojection), _) => add("transformation", &reprojection.fingerprint_inputs),
            (None, Some(Crs { authority: Some(code), .. })) => add("crs", json!(code).to_string().as_bytes()),
            (None, Some(crs)) => add("crs", crs.wkt1.as_ref().or(crs.wkt2.as_ref()).unwrap_or(&crs.name).as_bytes()),
            (None, None) => {}
        }
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// Where all the tables in one CRS lie, so that they share one operation.
fn extent_in(crs: Option<&Crs>, selections: &[Selection]) -> Option<Bounds> {
    let tables = selections.iter().map(|selection| &selection.source);
    tables
        .filter(|table| table.geometry_columns().next().is_some_and(|(_, column)| column.crs.as_ref() == crs))
        .filter_map(|table| table.extent)
        .reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1]), a[2].max(b[2]), a[3].max(b[3])])
}
