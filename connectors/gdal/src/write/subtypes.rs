//! GDAL knows nothing of subtypes. They are three elements in a layer's definition, which is a cell in the
//! geodatabase's own table of items, and that table GDAL can edit.

use std::path::Path;

use datumsync_connector::Result;

use super::{failed, unwritten};
use crate::ffi::checked_address;
use crate::ffi::{Field, Gdal, NewDataset, Scope};
use crate::snapshot::layer;

const ITEMS: &str = "a00000004.gdbtable";
const LINKS: &str = "a00000006.gdbtable";

/// What follows the subtypes in a definition, of all that GDAL writes. The last is the end of the whole.
const LATER: [&str; 3] = ["<IsTimeInUTC>", "<FeatureType>", "</"];

/// Gives layers of the closed geodatabase at `path`, by their names, the elements of their subtypes.
pub fn add(gdal: &'static Gdal, path: &Path, subtypes: &[(String, String)]) -> Result<()> {
    let scope = Scope::enter(gdal);
    for (name, elements) in subtypes {
        let edit = |table: &str, change: &mut dyn FnMut(&Row) -> Option<(&'static str, String)>| {
            let changed = edit_rows(NewDataset::open(gdal, &checked_address(gdal, &path.join(table))?)?, change);
            changed.ok_or_else(|| failed(&scope, format_args!("copy the subtypes of {name:?}")))
        };
        // A domain or a feature dataset may have the same name.
        let is_layer = |item: &Row| item("Name") == *name && item("Definition").contains("<GPFieldInfoExs");
        let (mut old_id, mut new_id) = (String::new(), String::new());
        edit(ITEMS, &mut |item| {
            let xml = is_layer(item).then(|| item("Definition"))?;
            let (before, after) = xml.split_at(LATER.iter().find_map(|tag| xml.rfind(tag))?);
            old_id = item("UUID");
            Some(("Definition", [before, elements, after].concat()))
        })?;
        if old_id.is_empty() {
            return Err(failed(&scope, format_args!("find the definition of {name:?}")));
        }
        // GDAL 3.6 gives a row that it changes a new global id, and the links between items go by that.
        edit(ITEMS, &mut |item| {
            new_id.extend(is_layer(item).then(|| item("UUID")));
            None
        })?;
        for end in ["OriginID", "DestID"].into_iter().filter(|_| new_id != old_id) {
            edit(LINKS, &mut |link| (link(end) == old_id).then(|| (end, new_id.clone())))?;
        }
    }
    scope.complaint().map_or(Ok(()), |complaint| Err(unwritten(&complaint)))
}

/// Gives the text in a field, by the field's name.
type Row<'a> = dyn Fn(&str) -> String + 'a;

/// Gives each row the text that `change` has for one of its fields. None if that fails.
fn edit_rows(file: Option<NewDataset>, change: &mut dyn FnMut(&Row) -> Option<(&'static str, String)>) -> Option<()> {
    let file = file?;
    let table = layer(file.as_read(), 0).ok()?;
    let fields = table.fields();
    let field = |name: &str| fields.iter().find(|field| field.name == name.as_bytes());
    let mut changes = Vec::new();
    for row in table.features() {
        let text = |name: &str| match field(name).map(|field| row.field(field)) {
            Some(Field::Text(text)) => String::from_utf8_lossy(text).into_owned(),
            _ => String::new(),
        };
        if let Some(change) = change(&text) {
            changes.push((row, change));
        }
    }
    changes
        .into_iter()
        .try_for_each(|(mut row, (name, text))| file.rewrite(&mut row, field(name)?, &text).then_some(()))
}
