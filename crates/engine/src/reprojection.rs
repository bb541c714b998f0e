//! Finds the transformation for each CRS that a source declares.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use datumsync_connector::wkb::Bounds;
use datumsync_connector::{At, Crs, Error, Result};
use datumsync_geodesy::{self as geodesy, Transformation};

use crate::Transform;

pub(crate) struct Reprojection {
    pub transformation: Transformation,
    /// What the target is to declare.
    pub crs: Option<Crs>,
    pub fingerprint_inputs: Vec<u8>,
    /// Names the pair of CRSs, for which PROJ's choice of operation is remembered.
    pair: Option<String>,
}

impl Reprojection {
    /// Ten micrometres, in the target's units.
    pub fn tolerance(&self) -> f64 {
        if self.transformation.target_crs().is_some_and(geodesy::Crs::is_geographic) { 1e-10 } else { 1e-5 }
    }
}

/// The operation that PROJ chose for each pair of CRSs. Its choice depends on the data's extent and on its own
/// version, and neither may change a table that is already copied.
pub(crate) type Operations = BTreeMap<String, String>;

/// Kept from window to window, with the tiles that each kernel has fitted.
#[derive(Default)]
pub(crate) struct Reprojections(HashMap<Option<Crs>, Arc<Reprojection>>);

impl Reprojections {
    pub fn get(
        &mut self,
        transform: &Transform,
        declared: Option<&Crs>,
        extent: impl FnOnce() -> Option<Bounds>,
        operations: &mut Operations,
    ) -> Result<Arc<Reprojection>> {
        let found = match self.0.get(&declared.cloned()) {
            Some(found) => found.clone(),
            None => Arc::new(build(transform, declared, extent(), operations)?),
        };
        if let (Some(pair), Some(operation)) = (&found.pair, found.transformation.operation()) {
            operations.insert(pair.clone(), operation.to_owned());
        }
        self.0.insert(declared.cloned(), found.clone());
        Ok(found)
    }
}

fn build(
    transform: &Transform,
    declared: Option<&Crs>,
    extent: Option<Bounds>,
    operations: &Operations,
) -> Result<Reprojection> {
    let mut request = transform.request.clone();
    let supplied = request.document.as_ref().and_then(|document| match request.inverse {
        true => document.to_crs(),
        false => document.from_crs(),
    });
    match (request.from.as_ref().or(supplied), declared) {
        (Some(from), Some(declared)) if !transform.override_crs && !parse(declared)?.same_grid(from) => {
            let cause = format!("the source declares {:?}, which is not the CRS to transform from", declared.name);
            return Err(Error::data(cause).with_cure(
                "it may be transformed already; correct `from`, or set `override_crs` (--override-crs) if the \
                 source's declaration is wrong",
            ));
        }
        (None, Some(declared)) => request.from = Some(parse(declared)?),
        _ => {}
    }
    request.extent = extent;
    let pair = match (&request.from, &request.to) {
        (Some(from), Some(to)) if request.document.is_none() && request.operation.is_none() => {
            Some(format!("{} -> {}", label(from), label(to)))
        }
        _ => None,
    };
    if let Some(operation) = pair.as_ref().and_then(|pair| operations.get(pair)) {
        request.operation = Some(operation.clone());
    }
    let transformation = Transformation::new(&request)?;
    Ok(Reprojection {
        crs: transformation.target_crs().map(declare),
        fingerprint_inputs: transformation.fingerprint_inputs(),
        transformation,
        pair,
    })
}

fn label(crs: &geodesy::Crs) -> String {
    format!("{} {:.16}", crs.name(), blake3::hash(crs.wkt2().as_bytes()).to_hex())
}

/// A code comes first, since WKT1 cannot say all that the registry does.
fn parse(crs: &Crs) -> Result<geodesy::Crs> {
    let code = crs.authority.as_ref().map(|(authority, code)| format!("{authority}:{code}"));
    let by_code = code.and_then(|code| geodesy::Crs::parse(&code).ok());
    let by_text = crs.wkt2.as_ref().or(crs.wkt1.as_ref()).map(|text| geodesy::Crs::parse(text));
    match (by_code, by_text) {
        (Some(coded), Some(Ok(written))) if !coded.same_grid(&written) => Ok(written),
        (Some(coded), _) => Ok(coded),
        (None, Some(written)) => written,
        (None, None) => Err(Error::data("its code is unknown and it has no definition")),
    }
    .map_err(|error| Error::data(error.message()).with_cure("set `from` and `override_crs`"))
    .at(format_args!("the source's CRS {:?}", crs.name))
}

fn declare(crs: &geodesy::Crs) -> Crs {
    Crs { name: crs.name().to_owned(), authority: crs.authority(), wkt1: crs.wkt1(), wkt2: Some(crs.wkt2()) }
}
