//! What one File Geodatabase passes on to another: feature datasets, aliases, domains, tolerances, relationships.
//!
//! A table says only where it came from. The writer opens that dataset and has GDAL copy the definitions.

use std::path::{Path, PathBuf};

use datumsync_connector::{Native, Table};
use serde::{Deserialize, Serialize};

const FAMILY: &str = "filegdb";

#[derive(Serialize, Deserialize)]
pub struct Origin {
    pub path: PathBuf,
    pub layer: String,
}

impl Origin {
    pub fn native(path: &Path, layer: &str) -> Option<Native> {
        let origin = Origin { path: std::path::absolute(path).ok()?, layer: layer.to_owned() };
        Some(Native { family: FAMILY, definition: serde_json::to_value(origin).ok()?, ..Native::default() })
    }

    pub fn of(table: &Table) -> Option<Origin> {
        Origin::deserialize(&table.native.as_ref().filter(|native| native.family == FAMILY)?.definition).ok()
    }
}

/// The text of the first such element. The schema is flat and fixed, and has no CDATA.
fn element(xml: &str, name: &str) -> Option<String> {
    let (before, _) = xml.split_once(&format!("</{name}>"))?;
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    let text = before.rsplit('>').next()?.to_owned();
    Some(entities.iter().fold(text, |text, (entity, letter)| text.replace(entity, letter))).filter(|it| !it.is_empty())
}

/// GDAL's layer options for a copy of the layer that `xml` defines.
pub fn layer_options(xml: &str, is_in_degrees: bool) -> Vec<String> {
    let (fields, rest) = xml.split_once("</GPFieldInfoExs>").unwrap_or(("", xml));
    let folder =
        element(xml, "CatalogPath").and_then(|path| Some(path.trim_start_matches('\\').split_once('\\')?.0.to_owned()));
    let special = fields.split("</GPFieldInfoEx>").filter_map(|field| {
        let kind =
            element(field, "FieldType").filter(|kind| ["GUID", "GlobalID", "XML"].iter().any(|it| kind.ends_with(it)));
        Some(format!("{}={}", element(field.split_once("<GPFieldInfoEx ")?.1, "Name")?, kind?))
    });
    let special = Some(special.collect::<Vec<_>>().join(",")).filter(|types| !types.is_empty());
    let mut options =
        vec![("FEATURE_DATASET", folder), ("LAYER_ALIAS", element(rest, "AliasName")), ("COLUMN_TYPES", special)];
    options.push(("TIME_IN_UTC", element(rest, "IsTimeInUTC")));
    let mut sizes = vec![("ZTOLERANCE", "ZTolerance"), ("MTOLERANCE", "MTolerance")];
    sizes.extend([("ZSCALE", "ZScale"), ("MSCALE", "MScale"), ("ZORIGIN", "ZOrigin"), ("MORIGIN", "MOrigin")]);
    if rest.contains("GeographicCoordinateSystem") == is_in_degrees {
        sizes.push(("XYTOLERANCE", "XYTolerance"));
        // GDAL's origin lies far off, and a finer grid would overflow from there.
        let is_usable = |scale: f64| (1e4..=1e6).contains(&scale) && !is_in_degrees;
        sizes.extend(
            element(rest, "XYScale").filter(|it| it.parse().is_ok_and(is_usable)).map(|_| ("XYSCALE", "XYScale")),
        );
    }
    options.extend(sizes.into_iter().map(|(option, name)| (option, element(rest, name))));
    options.into_iter().filter_map(|(option, value)| Some(format!("{option}={}", value?))).collect()
}
