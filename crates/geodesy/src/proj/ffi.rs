//! The declarations of `proj.h` that we call. All exist since PROJ 9.1.

use std::ffi::{c_char, c_int, c_void};

#[repr(C)]
pub struct Context([u8; 0]);
#[repr(C)]
pub struct Object([u8; 0]);
#[repr(C)]
pub struct List([u8; 0]);
#[repr(C)]
pub struct Search([u8; 0]);
#[repr(C)]
pub struct Coordinate(pub [f64; 4]);

pub type Text = *const c_char;
type Ctx = *mut Context;
type Pj = *mut Object;

pub const WKT2_2019: c_int = 2;
pub const WKT1_GDAL: c_int = 4;
pub const WKT1_ESRI: c_int = 5;
pub const PROJ_5: c_int = 0;
pub const LOG_NONE: c_int = 0;
pub const EXTENT_NONE: c_int = 0;
pub const GRID_AVAILABILITY_IGNORED: c_int = 2;
pub const PARTIAL_INTERSECTION: c_int = 1;

pub const GEOCENTRIC_CRS: c_int = 10;
pub const GEOGRAPHIC_2D_CRS: c_int = 12;
pub const GEOGRAPHIC_3D_CRS: c_int = 13;
pub const PROJECTED_CRS: c_int = 15;
pub const COMPOUND_CRS: c_int = 16;
pub const ENGINEERING_CRS: c_int = 18;
pub const BOUND_CRS: c_int = 19;
pub const CONVERSION: c_int = 21;
pub const CONCATENATED_OPERATION: c_int = 23;

pub const ERR_OUTSIDE_GRID: c_int = 2052;
pub const ERR_GRID_AT_NODATA: c_int = 2053;

unsafe extern "C" {
    pub safe fn proj_context_create() -> Ctx;
    pub fn proj_context_destroy(context: Ctx) -> Ctx;
    pub fn proj_log_level(context: Ctx, level: c_int) -> c_int;
    pub fn proj_log_func(context: Ctx, data: *mut c_void, log: extern "C" fn(*mut c_void, c_int, Text));
    pub fn proj_context_set_enable_network(context: Ctx, enabled: c_int) -> c_int;
    pub fn proj_context_get_database_path(context: Ctx) -> Text;
    pub fn proj_context_get_user_writable_directory(context: Ctx, create: c_int) -> Text;
    pub fn proj_grid_get_info_from_database(
        context: Ctx,
        name: Text,
        path: *mut Text,
        package: *mut Text,
        url: *mut Text,
        direct_download: *mut c_int,
        open_licence: *mut c_int,
        available: *mut c_int,
    ) -> c_int;

    pub fn proj_create(context: Ctx, definition: Text) -> Pj;
    pub fn proj_clone(context: Ctx, object: Pj) -> Pj;
    pub fn proj_destroy(object: Pj) -> Pj;
    pub fn proj_trans(operation: Pj, direction: c_int, coordinate: Coordinate) -> Coordinate;
    pub fn proj_errno(operation: Pj) -> c_int;
    pub fn proj_errno_reset(operation: Pj) -> c_int;
    pub fn proj_angular_input(operation: Pj, direction: c_int) -> c_int;
    pub fn proj_angular_output(operation: Pj, direction: c_int) -> c_int;

    pub fn proj_get_type(object: Pj) -> c_int;
    pub fn proj_is_crs(object: Pj) -> c_int;
    pub fn proj_is_deprecated(object: Pj) -> c_int;
    pub fn proj_get_name(object: Pj) -> Text;
    pub fn proj_get_id_auth_name(object: Pj, index: c_int) -> Text;
    pub fn proj_get_id_code(object: Pj, index: c_int) -> Text;
    pub fn proj_as_projjson(context: Ctx, object: Pj, options: *const Text) -> Text;
    pub fn proj_as_wkt(context: Ctx, object: Pj, dialect: c_int, options: *const Text) -> Text;
    pub fn proj_as_proj_string(context: Ctx, object: Pj, dialect: c_int, options: *const Text) -> Text;
    pub fn proj_get_area_of_use(
        context: Ctx,
        object: Pj,
        west: *mut f64,
        south: *mut f64,
        east: *mut f64,
        north: *mut f64,
        name: *mut Text,
    ) -> c_int;

    pub fn proj_normalize_for_visualization(context: Ctx, object: Pj) -> Pj;
    pub fn proj_get_source_crs(context: Ctx, object: Pj) -> Pj;
    pub fn proj_get_ellipsoid(context: Ctx, crs: Pj) -> Pj;
    pub fn proj_get_prime_meridian(context: Ctx, crs: Pj) -> Pj;
    pub fn proj_crs_get_geodetic_crs(context: Ctx, crs: Pj) -> Pj;
    pub fn proj_crs_get_datum_forced(context: Ctx, crs: Pj) -> Pj;
    pub fn proj_crs_get_coordoperation(context: Ctx, crs: Pj) -> Pj;
    pub fn proj_crs_get_coordinate_system(context: Ctx, crs: Pj) -> Pj;
    pub fn proj_crs_get_sub_crs(context: Ctx, crs: Pj, index: c_int) -> Pj;
    pub fn proj_crs_promote_to_3D(context: Ctx, name: Text, crs: Pj) -> Pj;
    pub fn proj_crs_demote_to_2D(context: Ctx, name: Text, crs: Pj) -> Pj;
    pub fn proj_cs_get_axis_count(context: Ctx, system: Pj) -> c_int;
    pub fn proj_cs_get_axis_info(
        context: Ctx,
        system: Pj,
        index: c_int,
        name: *mut Text,
        abbreviation: *mut Text,
        direction: *mut Text,
        unit_factor: *mut f64,
        unit_name: *mut Text,
        unit_authority: *mut Text,
        unit_code: *mut Text,
    ) -> c_int;
    pub fn proj_ellipsoid_get_parameters(
        context: Ctx,
        ellipsoid: Pj,
        semi_major: *mut f64,
        semi_minor: *mut f64,
        semi_minor_is_computed: *mut c_int,
        inverse_flattening: *mut f64,
    ) -> c_int;
    pub fn proj_prime_meridian_get_parameters(
        context: Ctx,
        meridian: Pj,
        longitude: *mut f64,
        unit_factor: *mut f64,
        unit_name: *mut Text,
    ) -> c_int;

    pub fn proj_identify(
        context: Ctx,
        crs: Pj,
        authority: Text,
        options: *const Text,
        confidence: *mut *mut c_int,
    ) -> *mut List;
    pub fn proj_int_list_destroy(list: *mut c_int);
    pub fn proj_list_get_count(list: *mut List) -> c_int;
    pub fn proj_list_get(context: Ctx, list: *mut List, index: c_int) -> Pj;
    pub fn proj_list_destroy(list: *mut List);

    pub fn proj_create_operation_factory_context(context: Ctx, authority: Text) -> *mut Search;
    pub fn proj_operation_factory_context_destroy(search: *mut Search);
    pub fn proj_operation_factory_context_set_area_of_interest(
        context: Ctx,
        search: *mut Search,
        west: f64,
        south: f64,
        east: f64,
        north: f64,
    );
    pub fn proj_operation_factory_context_set_crs_extent_use(context: Ctx, search: *mut Search, choice: c_int);
    pub fn proj_operation_factory_context_set_spatial_criterion(context: Ctx, search: *mut Search, choice: c_int);
    pub fn proj_operation_factory_context_set_grid_availability_use(context: Ctx, search: *mut Search, choice: c_int);
    pub fn proj_create_operations(context: Ctx, from: Pj, to: Pj, search: *mut Search) -> *mut List;
    pub fn proj_coordoperation_get_accuracy(context: Ctx, operation: Pj) -> f64;
    pub fn proj_coordoperation_has_ballpark_transformation(context: Ctx, operation: Pj) -> c_int;
    pub fn proj_concatoperation_get_step_count(context: Ctx, operation: Pj) -> c_int;
    pub fn proj_concatoperation_get_step(context: Ctx, operation: Pj, index: c_int) -> Pj;
}
