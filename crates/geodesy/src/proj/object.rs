//! Questions put to PROJ about a CRS or an operation.
//!
//! Every `unsafe` block here rests on the same facts: `self.raw` is live and belongs to the live `self.context`, PROJ
//! answers null or zero for an object of the wrong class, and it skips output pointers that are null.
#![allow(clippy::undocumented_unsafe_blocks)]

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use super::context::{Context, copy_text};
use super::ffi;

pub(crate) struct Object<'c> {
    context: &'c Context,
    raw: *mut ffi::Object,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Class {
    Geographic,
    Geocentric,
    Projected,
    Engineering,
    Compound,
    Bound,
    Conversion,
    Concatenation,
    Other,
}

/// Where an operation must apply.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    Anywhere,
    WhereBothCrsApply,
    /// West, south, east, north in degrees.
    Within([f64; 4]),
}

type Relation = unsafe extern "C" fn(*mut ffi::Context, *mut ffi::Object) -> *mut ffi::Object;

impl<'c> Object<'c> {
    pub(super) fn own(context: &'c Context, raw: *mut ffi::Object) -> Option<Self> {
        (!raw.is_null()).then(|| Object { context, raw })
    }

    fn related(&self, relation: Relation) -> Option<Self> {
        Object::own(self.context, unsafe { relation(self.context.0, self.raw) })
    }

    pub fn duplicate(&self) -> Option<Self> {
        self.related(ffi::proj_clone)
    }

    pub fn class(&self) -> Class {
        match unsafe { ffi::proj_get_type(self.raw) } {
            ffi::GEOGRAPHIC_2D_CRS | ffi::GEOGRAPHIC_3D_CRS => Class::Geographic,
            ffi::GEOCENTRIC_CRS => Class::Geocentric,
            ffi::PROJECTED_CRS => Class::Projected,
            ffi::ENGINEERING_CRS => Class::Engineering,
            ffi::COMPOUND_CRS => Class::Compound,
            ffi::BOUND_CRS => Class::Bound,
            ffi::CONVERSION => Class::Conversion,
            ffi::CONCATENATED_OPERATION => Class::Concatenation,
            _ => Class::Other,
        }
    }

    pub fn is_crs(&self) -> bool {
        unsafe { ffi::proj_is_crs(self.raw) != 0 }
    }

    pub fn is_deprecated(&self) -> bool {
        unsafe { ffi::proj_is_deprecated(self.raw) != 0 }
    }

    pub fn name(&self) -> String {
        unsafe { copy_text(ffi::proj_get_name(self.raw)) }.unwrap_or_default()
    }

    /// The authority and code that the object claims.
    pub fn id(&self) -> Option<(String, String)> {
        unsafe { copy_text(ffi::proj_get_id_auth_name(self.raw, 0)).zip(copy_text(ffi::proj_get_id_code(self.raw, 0))) }
    }

    pub fn wkt1(&self) -> Option<String> {
        self.wkt(ffi::WKT1_GDAL, None)
    }

    pub fn wkt1_with_axes(&self) -> Option<String> {
        self.wkt(ffi::WKT1_GDAL, Some(c"OUTPUT_AXIS=YES"))
    }

    pub fn wkt_esri(&self) -> Option<String> {
        self.wkt(ffi::WKT1_ESRI, None)
    }

    pub fn wkt2(&self) -> Option<String> {
        self.wkt(ffi::WKT2_2019, None)
    }

    fn wkt(&self, dialect: i32, option: Option<&CStr>) -> Option<String> {
        let options = [c"MULTILINE=NO".as_ptr(), option.map_or(null(), CStr::as_ptr), null()];
        unsafe { copy_text(ffi::proj_as_wkt(self.context.0, self.raw, dialect, options.as_ptr())) }
    }

    pub fn projjson(&self) -> Option<String> {
        let options = [c"MULTILINE=NO".as_ptr(), null()];
        unsafe { copy_text(ffi::proj_as_projjson(self.context.0, self.raw, options.as_ptr())) }
    }

    pub fn proj_string(&self) -> Option<String> {
        unsafe { copy_text(ffi::proj_as_proj_string(self.context.0, self.raw, ffi::PROJ_5, null())) }
    }

    /// West, south, east, north in degrees. West exceeds east across the antimeridian.
    pub fn area_of_use(&self) -> Option<[f64; 4]> {
        let mut area = [0.0; 4];
        let [west, south, east, north] = &mut area;
        let found =
            unsafe { ffi::proj_get_area_of_use(self.context.0, self.raw, west, south, east, north, null_mut()) };
        // PROJ gives -1000 for an area that has only a name.
        (found != 0 && area[0] >= -180.0).then_some(area)
    }

    /// The same CRS or operation with east before north.
    pub fn east_first(&self) -> Option<Self> {
        self.related(ffi::proj_normalize_for_visualization)
    }

    /// The CRS inside a bound CRS.
    pub fn base(&self) -> Option<Self> {
        self.related(ffi::proj_get_source_crs)
    }

    pub fn geodetic_crs(&self) -> Option<Self> {
        self.related(ffi::proj_crs_get_geodetic_crs)
    }

    pub fn datum(&self) -> Option<Self> {
        self.related(ffi::proj_crs_get_datum_forced)
    }

    pub fn projection(&self) -> Option<Self> {
        self.related(ffi::proj_crs_get_coordoperation)
    }

    pub fn component(&self, index: i32) -> Option<Self> {
        Object::own(self.context, unsafe { ffi::proj_crs_get_sub_crs(self.context.0, self.raw, index) })
    }

    pub fn with_height(&self) -> Option<Self> {
        Object::own(self.context, unsafe { ffi::proj_crs_promote_to_3D(self.context.0, null(), self.raw) })
    }

    pub fn without_height(&self) -> Option<Self> {
        Object::own(self.context, unsafe { ffi::proj_crs_demote_to_2D(self.context.0, null(), self.raw) })
    }

    /// The number of axes, and the first one's unit in metres or radians.
    pub fn axes(&self) -> Option<(i32, f64)> {
        let system = self.related(ffi::proj_crs_get_coordinate_system)?;
        let (context, skip, mut unit) = (self.context.0, null_mut(), 0.0);
        unsafe {
            let found =
                ffi::proj_cs_get_axis_info(context, system.raw, 0, skip, skip, skip, &mut unit, skip, skip, skip);
            (found != 0).then(|| (ffi::proj_cs_get_axis_count(context, system.raw), unit))
        }
    }

    /// The semi-major axis and the flattening.
    pub fn ellipsoid(&self) -> Option<(f64, f64)> {
        let ellipsoid = self.related(ffi::proj_get_ellipsoid)?;
        let (context, mut a, mut inverse) = (self.context.0, 0.0, 0.0);
        let found = unsafe {
            ffi::proj_ellipsoid_get_parameters(context, ellipsoid.raw, &mut a, null_mut(), null_mut(), &mut inverse)
        };
        (found != 0).then(|| (a, if inverse == 0.0 { 0.0 } else { 1.0 / inverse }))
    }

    /// In radians east of Greenwich.
    pub fn prime_meridian(&self) -> Option<f64> {
        let meridian = self.related(ffi::proj_get_prime_meridian)?;
        let (context, mut longitude, mut unit) = (self.context.0, 0.0, 0.0);
        let found = unsafe {
            ffi::proj_prime_meridian_get_parameters(context, meridian.raw, &mut longitude, &mut unit, null_mut())
        };
        (found != 0).then_some(longitude * unit)
    }

    /// EPSG entries that resemble this CRS, best first, each with PROJ's confidence in percent.
    pub fn identify(&self) -> Vec<(Self, i32)> {
        self.identify_in(Some(c"EPSG"))
    }

    /// Likewise, among one authority's entries or all.
    pub fn identify_in(&self, authority: Option<&CStr>) -> Vec<(Self, i32)> {
        let (authority, mut confidence) = (authority.map_or(null(), CStr::as_ptr), null_mut());
        unsafe {
            let list = ffi::proj_identify(self.context.0, self.raw, authority, null(), &mut confidence);
            let found = self.take_list(list).into_iter().map(|(index, crs)| (crs, *confidence.add(index))).collect();
            ffi::proj_int_list_destroy(confidence);
            found
        }
    }

    /// The operations from this CRS to another, best first, whether or not their grids are installed.
    pub fn operations_to(&self, target: &Self, place: Place) -> Vec<Self> {
        let context = self.context.0;
        unsafe {
            let search = ffi::proj_create_operation_factory_context(context, null());
            if search.is_null() {
                return Vec::new();
            }
            ffi::proj_operation_factory_context_set_spatial_criterion(context, search, ffi::PARTIAL_INTERSECTION);
            ffi::proj_operation_factory_context_set_grid_availability_use(
                context,
                search,
                ffi::GRID_AVAILABILITY_IGNORED,
            );
            match place {
                Place::Anywhere => {
                    ffi::proj_operation_factory_context_set_crs_extent_use(context, search, ffi::EXTENT_NONE)
                }
                Place::WhereBothCrsApply => {}
                Place::Within([west, south, east, north]) => {
                    ffi::proj_operation_factory_context_set_area_of_interest(context, search, west, south, east, north)
                }
            }
            let list = ffi::proj_create_operations(context, self.raw, target.raw, search);
            ffi::proj_operation_factory_context_destroy(search);
            self.take_list(list).into_iter().map(|(_, operation)| operation).collect()
        }
    }

    /// # Safety
    /// `list` is null, or a live list that nobody else destroys.
    unsafe fn take_list(&self, list: *mut ffi::List) -> Vec<(usize, Self)> {
        if list.is_null() {
            return Vec::new();
        }
        let item = |index| Object::own(self.context, unsafe { ffi::proj_list_get(self.context.0, list, index) });
        let count = unsafe { ffi::proj_list_get_count(list) };
        let items = (0..count).filter_map(|index| Some((index as usize, item(index)?))).collect();
        unsafe { ffi::proj_list_destroy(list) };
        items
    }

    /// In metres.
    pub fn accuracy(&self) -> Option<f64> {
        Some(unsafe { ffi::proj_coordoperation_get_accuracy(self.context.0, self.raw) }).filter(|&metres| metres >= 0.0)
    }

    pub fn is_ballpark(&self) -> bool {
        unsafe { ffi::proj_coordoperation_has_ballpark_transformation(self.context.0, self.raw) != 0 }
    }

    /// The steps of a concatenated operation.
    pub fn steps(&self) -> Vec<Self> {
        let context = self.context.0;
        let step =
            |index| Object::own(self.context, unsafe { ffi::proj_concatoperation_get_step(context, self.raw, index) });
        (0..unsafe { ffi::proj_concatoperation_get_step_count(context, self.raw) }).filter_map(step).collect()
    }
}

impl Drop for Object<'_> {
    fn drop(&mut self) {
        unsafe { ffi::proj_destroy(self.raw) };
    }
}
