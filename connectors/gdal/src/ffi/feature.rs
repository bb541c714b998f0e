//! One feature's values, borrowed from GDAL without a copy.

use std::ffi::c_int;
use std::marker::PhantomData;

use datumsync_connector::wkb::{Shape, shape_of};

use super::api::{Gdal, Handle, Text};
use super::{Dataset, FieldDefinition, FieldType, bytes, slice};

const LITTLE_ENDIAN: c_int = 1;

/// The `Date` member of `OGRField`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct DateTime {
    pub year: i16,
    pub month: u8,
    pub day: u8,
    pub hour: u8,
    pub minute: u8,
    /// 0 or 1 if unknown; otherwise 100 for UTC, plus one for each quarter of an hour east.
    pub zone: u8,
    reserved: u8,
    pub second: f32,
}

/// The list and binary members of `OGRField`.
#[repr(C)]
struct Counted<T> {
    count: c_int,
    items: *const T,
}

pub enum Field<'a> {
    Null,
    Int(i64),
    Real(f64),
    Text(&'a [u8]),
    Binary(&'a [u8]),
    DateTime(DateTime),
    Int32List(&'a [i32]),
    Int64List(&'a [i64]),
    RealList(&'a [f64]),
    TextList(Vec<&'a [u8]>),
}

pub struct Feature<'a> {
    pub(super) gdal: &'static Gdal,
    pub(super) handle: Handle,
    pub(super) layer: Handle,
    pub(super) dataset: PhantomData<&'a Dataset>,
}

impl Feature<'_> {
    pub fn id(&self) -> i64 {
        // SAFETY: the feature is alive.
        unsafe { (self.gdal.OGR_F_GetFID)(self.handle) }
    }

    #[inline]
    pub fn field(&self, field: &FieldDefinition) -> Field<'_> {
        /// # Safety
        /// `raw` is a set field that holds a list of `T`.
        unsafe fn items<'a, T>(raw: Handle) -> &'a [T] {
            // SAFETY: the caller's promise.
            unsafe { slice((*raw.cast::<Counted<T>>()).items, (*raw.cast::<Counted<T>>()).count) }
        }
        if field.layer != self.layer {
            return Field::Null;
        }
        // SAFETY: the definition is of this layer, so its index is valid and its type names the member of the
        // `OGRField` union that is set. What that points at belongs to the feature.
        unsafe {
            let raw = (self.gdal.OGR_F_GetRawFieldRef)(self.handle, field.index);
            if (self.gdal.OGR_RawField_IsUnset)(raw) != 0 || (self.gdal.OGR_RawField_IsNull)(raw) != 0 {
                return Field::Null;
            }
            match field.kind {
                FieldType::Boolean | FieldType::Int16 | FieldType::Int32 => Field::Int((*raw.cast::<i32>()).into()),
                FieldType::Int64 => Field::Int(*raw.cast()),
                FieldType::Float32 | FieldType::Float64 => Field::Real(*raw.cast()),
                FieldType::Text | FieldType::Json | FieldType::Uuid => Field::Text(bytes(*raw.cast())),
                FieldType::Binary => Field::Binary(items(raw)),
                FieldType::Date | FieldType::Time | FieldType::DateTime => Field::DateTime(*raw.cast()),
                FieldType::BooleanList | FieldType::Int32List => Field::Int32List(items(raw)),
                FieldType::Int64List => Field::Int64List(items(raw)),
                FieldType::RealList => Field::RealList(items(raw)),
                FieldType::TextList => Field::TextList(items::<Text>(raw).iter().map(|&text| bytes(text)).collect()),
                FieldType::Unknown => Field::Null,
            }
        }
    }

    pub fn geometry(&self, field: usize) -> Option<Geometry<'_>> {
        // SAFETY: GDAL checks the index. The geometry belongs to the feature.
        let handle = unsafe { (self.gdal.OGR_F_GetGeomFieldRef)(self.handle, field as c_int) };
        (!handle.is_null()).then_some(Geometry { gdal: self.gdal, handle, feature: PhantomData })
    }
}

impl Drop for Feature<'_> {
    fn drop(&mut self) {
        // SAFETY: the feature is ours, and nothing borrowed from it outlives it.
        unsafe { (self.gdal.OGR_F_Destroy)(self.handle) }
    }
}

pub struct Geometry<'a> {
    gdal: &'static Gdal,
    handle: Handle,
    feature: PhantomData<&'a ()>,
}

impl Geometry<'_> {
    pub fn shape(&self) -> Option<Shape> {
        // SAFETY: the geometry is alive.
        shape_of(unsafe { (self.gdal.OGR_G_GetGeometryType)(self.handle) })
    }

    pub fn swap_axes(&self) {
        // SAFETY: the geometry is alive.
        unsafe { (self.gdal.OGR_G_SwapXY)(self.handle) }
    }

    /// Appends little-endian ISO WKB, and returns whether that worked.
    #[must_use]
    pub fn append_wkb(&self, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        // SAFETY: GDAL writes as many bytes as it says it will.
        unsafe {
            out.resize(start + (self.gdal.OGR_G_WkbSizeEx)(self.handle), 0);
            (self.gdal.OGR_G_ExportToIsoWkb)(self.handle, LITTLE_ENDIAN, out[start..].as_mut_ptr()) == 0
        }
    }
}
