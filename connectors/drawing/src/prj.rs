//! The `.prj` file in which GIS programs keep a drawing's CRS.

use std::path::{Path, PathBuf};

use datumsync_connector::{At, Crs, Result};
use datumsync_shapefile::{parse_prj, read_prj};

fn beside(drawing: &Path, extensions: [&str; 2]) -> Option<PathBuf> {
    extensions.map(|it| drawing.with_extension(it)).into_iter().find(|it| it.is_file())
}

pub fn any(drawing: &Path) -> Option<PathBuf> {
    beside(drawing, ["prj", "PRJ"])
}

/// Not that of a Shapefile of the same name.
pub fn own(drawing: &Path) -> Option<PathBuf> {
    any(drawing).filter(|_| beside(drawing, ["shp", "SHP"]).is_none())
}

/// None unless there is a file, and it holds WKT.
pub fn declared(prj: Option<&Path>) -> Result<Option<Crs>> {
    let text = prj.map(read_prj).transpose().at("its .prj file")?;
    Ok(text.filter(|text| text.contains('[')).and_then(|wkt| parse_prj(&wkt)))
}
