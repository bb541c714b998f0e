//! Finds the transformation for each CRS that a source declares.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, PoisonError};

use datumsync_connector::wkb::Bounds;
use datumsync_connector::{At, Crs, Error, Result};
use datumsync_geodesy::{self as geodesy, PointFault, Transformation};

use crate::{Confine, Transform};

/// A transformation that is checked against what the source declares, and held to its licence.
pub struct Reprojection {
    pub transformation: Transformation,
    /// What the target is to declare.
    pub crs: Option<Crs>,
    pub fingerprint_inputs: Vec<u8>,
    transform: Transform,
    /// Names the pair of CRSs, for which PROJ's choice of operation is remembered.
    pair: Option<String>,
}

impl Reprojection {
    /// Transforms points, and returns those that failed, in order.
    pub fn apply(&self, east: &mut [f64], north: &mut [f64], height: Option<&mut [f64]>) -> Result<Vec<PointFault>> {
        self.transform.apply(&self.transformation, east, north, height)
    }

    pub fn is_secret(&self) -> bool {
        self.transform.is_secret
    }

    pub fn confine(&self) -> Confine {
        self.transform.confine
    }

    pub fn takes_degrees(&self) -> bool {
        self.transformation.source_crs().is_some_and(geodesy::Crs::is_geographic)
    }

    pub fn gives_degrees(&self) -> bool {
        self.transformation.target_crs().is_some_and(geodesy::Crs::is_geographic)
    }

    /// Ten micrometres, in the target's units.
    pub fn tolerance(&self) -> f64 {
        if self.gives_degrees() { 1e-10 } else { 1e-5 }
    }
}

/// The operation that PROJ chose for each pair of CRSs. Its choice depends on the data's extent and on its own
/// version, and neither may change a table that is already copied.
pub type Operations = BTreeMap<String, String>;

/// Kept from window to window, with the tiles that each kernel has fitted.
#[derive(Default)]
pub struct Reprojections {
    by_declared: HashMap<Option<Crs>, Arc<Reprojection>>,
}

impl Reprojections {
    pub fn get(
        &mut self,
        transform: &Transform,
        declared: Option<&Crs>,
        extent: impl FnOnce() -> Option<Bounds>,
        operations: &mut Operations,
    ) -> Result<Arc<Reprojection>> {
        let found = match self.by_declared.get(&declared.cloned()) {
            Some(found) => found.clone(),
            None => Arc::new(transform.confine.run(|| build(transform, declared, extent(), operations))??),
        };
        if let (Some(pair), Some(operation)) = (&found.pair, found.transformation.operation()) {
            operations.insert(pair.clone(), operation.to_owned());
        }
        self.by_declared.insert(declared.cloned(), found.clone());
        Ok(found)
    }

    /// A CRS that is copied as it is, in every spelling that a target may need. One that PROJ cannot read is left.
    pub fn complete(&self, crs: &Crs) -> Crs {
        static COMPLETED: Memo<Crs> = Memo::new();
        let complete = || match parse(crs) {
            Ok(parsed) => Crs {
                // ESRI's dialect has no codes, and the search for one is too slow to make where it is not needed.
                authority: crs.authority.clone().or_else(|| {
                    crs.wkt1.as_ref().filter(|wkt| wkt.contains("DATUM[\"D_")).and_then(|_| parsed.authority())
                }),
                wkt1: crs.wkt1.clone().or_else(|| parsed.wkt1().filter(|_| crs.wkt2.is_none())),
                wkt2: crs.wkt2.clone().or_else(|| (crs.wkt1.is_none()).then(|| parsed.wkt2())),
                projjson: crs.projjson.clone().or_else(|| parsed.projjson()),
                ..crs.clone()
            },
            Err(_) => crs.clone(),
        };
        COMPLETED.get(crs, complete)
    }
}

/// The answers for the last few CRSs that sources declared, which are not secret. PROJ takes milliseconds to read one,
/// and a folder's files each have an engine of their own.
struct Memo<T>(Mutex<Vec<(Crs, T)>>);

impl<T: Clone> Memo<T> {
    const CAPACITY: usize = 16;

    const fn new() -> Self {
        Memo(Mutex::new(Vec::new()))
    }

    fn get(&self, crs: &Crs, make: impl FnOnce() -> T) -> T {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().position(|(own, _)| own == crs).map(|index| known.remove(index));
        let entry = found.unwrap_or_else(|| (crs.clone(), make()));
        known.truncate(Self::CAPACITY - 1);
        known.insert(0, entry);
        known[0].1.clone()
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
    // A grid that only the secret document defines is itself secret.
    let is_public = |crs: &&geodesy::Crs| !transform.is_secret || request.to.is_some() || crs.authority().is_some();
    Ok(Reprojection {
        crs: transformation.target_crs().filter(is_public).map(declare),
        transform: transform.clone(),
        fingerprint_inputs: transformation.fingerprint_inputs(),
        transformation,
        pair,
    })
}

fn label(crs: &geodesy::Crs) -> String {
    format!("{} {:.16}", crs.name(), blake3::hash(crs.wkt2().as_bytes()).to_hex())
}

pub(crate) fn parse(crs: &Crs) -> Result<geodesy::Crs> {
    static PARSED: Memo<Option<geodesy::Crs>> = Memo::new();
    // An error is not kept, and is found again.
    PARSED.get(crs, || read(crs).ok()).map_or_else(|| read(crs), Ok)
}

/// A code comes first, since WKT1 cannot say all that the registry does.
fn read(crs: &Crs) -> Result<geodesy::Crs> {
    let code = crs.authority.as_ref().map(|(authority, code)| format!("{authority}:{code}"));
    let by_code = code.and_then(|code| geodesy::Crs::parse(&code).ok());
    // Reading WKT 1 takes PROJ several times as long, and is needless where the text is the code's own.
    if let (Some(coded), Some(text), None) = (&by_code, &crs.wkt1, &crs.wkt2)
        && coded.wkt1().is_some_and(|own| without_usual_axes(&own) == without_usual_axes(text))
    {
        return Ok(coded.clone());
    }
    let by_text =
        crs.wkt2.as_ref().or(crs.wkt1.as_ref()).or(crs.projjson.as_ref()).map(|text| geodesy::Crs::parse(text));
    match (by_code, by_text) {
        (Some(coded), Some(Ok(written))) if !coded.same_grid(&written) => Ok(written),
        (Some(coded), _) => Ok(coded),
        (None, Some(written)) => written,
        (None, None) => Err(Error::data("its code is unknown and it has no definition")),
    }
    .map_err(|error| Error::data(error.message()).with_cure("set `from` and `override_crs`"))
    .at(format_args!("the source's CRS {:?}", crs.name))
}

/// GDAL always names the axes and PROJ seldom does. Their order does not count.
fn without_usual_axes(wkt: &str) -> String {
    let axes = [r#""Easting",EAST"#, r#""Northing",NORTH"#, r#""Longitude",EAST"#, r#""Latitude",NORTH"#];
    axes.iter().fold(wkt.to_owned(), |wkt, axis| wkt.replace(&format!(",AXIS[{axis}]"), ""))
}

fn declare(crs: &geodesy::Crs) -> Crs {
    let (name, authority) = (crs.name().to_owned(), crs.authority());
    Crs { name, authority, wkt1: crs.wkt1(), wkt2: Some(crs.wkt2()), projjson: crs.projjson() }
}
