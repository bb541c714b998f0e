//! What one File Geodatabase passes on to another: feature datasets, aliases, domains, subtypes, tolerances, relationships.
//!
//! A table says only where it came from. The writer opens that dataset and has GDAL copy the definitions.

use datumsync_geodatabase::Grid;
use datumsync_geodatabase::xml::{GLOBAL_ID, element, field_types};

const GUID: &str = "esriFieldTypeGUID";

/// GDAL's layer options for a grid.
pub fn grid_options(Grid { origin: [x, y], scale, tolerance }: Grid) -> [String; 4] {
    [format!("XORIGIN={x}"), format!("YORIGIN={y}"), format!("XYSCALE={scale}"), format!("XYTOLERANCE={tolerance}")]
}

/// GDAL's layer options for a copy of the layer that `xml` defines.
pub fn layer_options(xml: &str, is_in_degrees: bool) -> Vec<String> {
    let rest = xml.split_once("</GPFieldInfoExs>").map_or(xml, |(_, rest)| rest);
    let folder =
        element(xml, "CatalogPath").and_then(|path| Some(path.trim_start_matches('\\').split_once('\\')?.0.to_owned()));
    // GDAL gives every row a new global id, which would break the relationships and attachments that refer to it.
    let special = field_types(xml).filter_map(|(name, kind)| match kind.as_str() {
        GLOBAL_ID | GUID => Some(format!("{name}={GUID}")),
        "esriFieldTypeXML" => Some(format!("{name}={kind}")),
        _ => None,
    });
    let special = Some(special.collect::<Vec<_>>().join(",")).filter(|types| !types.is_empty());
    let mut options =
        vec![("FEATURE_DATASET", folder), ("LAYER_ALIAS", element(rest, "AliasName")), ("COLUMN_TYPES", special)];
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
