//! Coordinate reference systems, datum models, fitting and the fast kernel.
//!
//! ```
//! use datumsync_geodesy::{Document, Request, Transformation};
//!
//! let document = br#"{"model": "similarity",
//!     "parameters": {"shift_east": 10, "shift_north": 20, "rotation_arcsec": 3600, "scale_ppm": 50}}"#;
//! let request = Request { document: Some(Document::parse(document)?), ..Default::default() };
//! let (mut east, mut north) = ([1000.0], [2000.0]);
//! let faults = Transformation::new(&request)?.apply(&mut east, &mut north, None);
//! assert!(faults.is_empty());
//! assert_eq!(format!("{:.4} {:.4}", east[0], north[0]), "1044.8042 2002.3421");
//! # Ok::<(), datumsync_error::Error>(())
//! ```

mod angle;
mod area;
mod chain;
mod crs;
mod document;
mod ellipsoid;
mod fit;
mod grids;
mod ground;
mod guard;
mod hull;
mod kernel;
mod lanes;
mod model;
mod operation;
mod plan;
mod proj;
mod readings;
mod request;
mod spelled;
mod transformation;

pub use angle::Angles;
pub use crs::Crs;
pub use document::Document;
pub use fit::{Accuracy, Candidate, ControlPoint, ControlPoints, Fit, Rank, Rejection, Remark, Residual, Role};
pub use ground::Ground;
pub use model::ModelName;
pub use model::helmert::Convention;
pub use readings::{Reading, each_reading};
pub use request::{Heights, Request, Tolerance};
pub use spelled::Spelled;
pub use transformation::{PointFault, Transformation};
