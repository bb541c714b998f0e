//! A digest of everything that decides what a source row becomes. One table never mixes two.

use datumsync_connector::Crs;
use serde_json::json;

use crate::plan::TablePlan;
use crate::select::Selection;
use crate::select::secrets::named_in;
use crate::{Job, TypeName};

/// Settings left at their default are left out, so that a new setting does not invalidate stored fingerprints.
pub(crate) fn fingerprint(job: &Job, plan: &TablePlan) -> String {
    let Selection { source, rule, .. } = &plan.selection;
    let mut hasher = job.hash_key.as_ref().map_or_else(blake3::Hasher::new, |key| blake3::Hasher::new_keyed(&key.0));
    let mut add = |name: &str, bytes: &[u8]| {
        hasher.update(format!("{name} {}:", bytes.len()).as_bytes()).update(bytes);
    };
    let key: Vec<String> = source.key_names().map(str::to_owned).collect();
    for (name, list) in [("key", &key), ("drop", &rule.drop), ("required", &rule.required)] {
        list.iter().for_each(|column| add(name, column.to_ascii_lowercase().as_bytes()));
    }
    for ((_, column), (_, reprojection)) in source.geometry_columns().zip(&plan.geometries) {
        match (reprojection, &column.crs) {
            (Some(reprojection), _) => add("transformation", &reprojection.fingerprint_inputs),
            (None, Some(Crs { authority: Some(code), .. })) => add("crs", json!(code).to_string().as_bytes()),
            (None, Some(crs)) => add(
                "crs",
                [&crs.wkt1, &crs.wkt2, &crs.projjson].into_iter().flatten().next().unwrap_or(&crs.name).as_bytes(),
            ),
            (None, None) => {}
        }
    }
    for (name, TypeName(kind)) in &rule.types {
        add("type", json!([name, kind]).to_string().as_bytes());
    }
    for (names, pair) in rule.coordinates.iter().zip(&plan.coordinates) {
        add("coordinates", json!(names).to_string().as_bytes());
        add("transformation", &pair.reprojection.fingerprint_inputs);
    }
    let settings = [("query", &rule.query), ("where", &rule.filter)];
    let sql = settings.into_iter().filter_map(|(setting, text)| Some((setting, "", text.as_ref()?)));
    for (setting, column, text) in sql.chain(rule.columns.iter().map(|(name, text)| ("column", name.as_str(), text))) {
        let values: Vec<_> = named_in(&[text], &job.variables).map(|(_, variable)| &variable.value).collect();
        add(setting, json!([column, text, values]).to_string().as_bytes());
    }
    if let Some(step) = &plan.steps.python {
        add("python", step.function.name.as_bytes());
        add("python", &step.code);
    }
    for (old, new) in &rule.rename {
        add("rename", json!([old.to_ascii_lowercase(), new]).to_string().as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// A digest of the steps that can leave rows out, if there are any. It is not keyed, so that it outlasts a change of
/// parameters, and therefore covers no secret variable.
pub(crate) fn row_choice(job: &Job, plan: &TablePlan) -> Option<String> {
    let rule = &plan.selection.rule;
    let sql = [&rule.query, &rule.filter];
    let texts: Vec<_> = sql.into_iter().flatten().collect();
    let named = named_in(&texts, &job.variables).filter(|(_, variable)| !variable.is_secret);
    let values: Vec<_> = named.map(|(_, variable)| &variable.value).collect();
    let python = plan.steps.python.as_ref().map(|step| (&step.function.name, &step.code));
    rule.picks_rows()
        .then(|| blake3::hash(json!([sql, values, python]).to_string().as_bytes()).to_hex()[..32].to_owned())
}
