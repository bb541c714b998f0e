//! Coordinate reference systems.

use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};

use super::api::{Gdal, Handle};
use super::{list, slice, string};

const EAST_FIRST: c_int = 0;

/// PROJ's confidence in a match whose definition is equivalent and whose name is the same but for spelling.
const EQUIVALENT: c_int = 90;

pub struct SpatialRef {
    gdal: &'static Gdal,
    handle: Handle,
}

impl SpatialRef {
    /// # Safety
    /// `handle` is null or a live spatial reference.
    pub(super) unsafe fn copy(gdal: &'static Gdal, handle: Handle) -> Option<SpatialRef> {
        // SAFETY: the caller's promise.
        (!handle.is_null()).then(|| SpatialRef { gdal, handle: unsafe { (gdal.OSRClone)(handle) } })
    }

    pub fn name(&self) -> String {
        // SAFETY: the name is copied at once.
        unsafe { string((self.gdal.OSRGetName)(self.handle)) }
    }

    /// None if the format, such as `FORMAT=WKT1`, cannot express it.
    pub fn wkt(&self, format: &CStr) -> Option<String> {
        let mut wkt = null();
        // SAFETY: the result is ours; it is copied, then freed.
        unsafe {
            let status = (self.gdal.OSRExportToWktEx)(self.handle, &mut wkt, list([format]).as_ptr());
            let copy = string(wkt);
            (self.gdal.VSIFree)(wkt.cast());
            (status == 0 && !copy.is_empty()).then_some(copy)
        }
    }

    /// The EPSG code that the definition claims, rightly or not.
    pub fn claimed_code(&self) -> Option<i32> {
        // SAFETY: the strings are copied at once.
        let [authority, code] = [self.gdal.OSRGetAuthorityName, self.gdal.OSRGetAuthorityCode]
            .map(|get| unsafe { string(get(self.handle, null())) });
        code.parse().ok().filter(|_| authority == "EPSG")
    }

    pub fn is_equivalent_to(&self, code: i32) -> bool {
        let options =
            list([c"IGNORE_DATA_AXIS_TO_SRS_AXIS_MAPPING=YES", c"CRITERION=EQUIVALENT_EXCEPT_AXIS_ORDER_GEOGCRS"]);
        // SAFETY: both references are alive, and the list outlives the call.
        unsafe {
            let other = SpatialRef { gdal: self.gdal, handle: (self.gdal.OSRNewSpatialReference)(null()) };
            (self.gdal.OSRImportFromEPSG)(other.handle, code) == 0
                && (self.gdal.OSRIsSameEx)(self.handle, other.handle, options.as_ptr()) != 0
        }
    }

    /// Searches the EPSG register for an equivalent, which is slow.
    pub fn find_code(&self) -> Option<i32> {
        let (mut count, mut confidences) = (0, null_mut());
        // SAFETY: both arrays have `count` items and are ours to free.
        unsafe {
            let matches = (self.gdal.OSRFindMatches)(self.handle, null(), &mut count, &mut confidences);
            let ranked = slice(matches, count).iter().zip(slice(confidences, count));
            let code = ranked
                .filter(|(_, confidence)| **confidence >= EQUIVALENT)
                .find_map(|(&found, _)| SpatialRef::copy(self.gdal, found)?.claimed_code());
            (self.gdal.OSRFreeSRSArray)(matches);
            (self.gdal.VSIFree)(confidences.cast());
            code
        }
    }

    /// Whether the driver delivers coordinates as north, east.
    pub fn delivers_north_first(self) -> bool {
        // SAFETY: the reference is our own copy. The mapping has `count` items and is copied at once.
        let first_axis = || unsafe {
            let mut count = 0;
            slice((self.gdal.OSRGetDataAxisToSRSAxisMapping)(self.handle, &mut count), count).first().copied()
        };
        let delivered = first_axis();
        // SAFETY: the reference is alive.
        unsafe { (self.gdal.OSRSetAxisMappingStrategy)(self.handle, EAST_FIRST) };
        delivered.map(i32::abs) != first_axis().map(i32::abs)
    }
}

impl Drop for SpatialRef {
    fn drop(&mut self) {
        // SAFETY: the reference is ours.
        unsafe { (self.gdal.OSRRelease)(self.handle) }
    }
}
