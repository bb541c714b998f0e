//! What a caller asks for.

use std::path::PathBuf;

use crate::crs::Crs;
use crate::document::Document;

/// The settings of a transformation. Build it with `..Default::default()`.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// The CRS of the data. A plane model needs none.
    pub from: Option<Crs>,
    /// The CRS of the result. A plane model needs none.
    pub to: Option<Crs>,
    pub document: Option<Document>,
    /// `same-datum`, or the model to fit to control points that name none.
    pub model: Option<String>,
    /// The document, or the pipeline in `operation`, maps `to` to `from`.
    pub inverse: bool,
    /// One of PROJ's operations by its code or name, or a PROJ pipeline from east, north to east, north.
    pub operation: Option<String>,
    /// A folder of grid and triangulation files.
    pub grids: Option<PathBuf>,
    /// West, south, east, north of the data in source coordinates. It lets PROJ's choice suit the place.
    pub extent: Option<[f64; 4]>,
    /// `None` keeps heights, unless the target has another vertical datum: then the user must choose.
    pub heights: Option<Heights>,
    /// Admits coordinates that lie far outside the area of their CRS.
    pub unguarded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Heights {
    /// Z comes out as it went in.
    Keep,
    /// Z is a height of the source CRS, ellipsoidal unless that says otherwise, and becomes one of the target CRS.
    Transform,
}
