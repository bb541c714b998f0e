//! Datasets, layers and their definitions.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;
use std::path::Path;
use std::ptr::{null, null_mut};

use datumsync_connector::wkb::{Shape, shape_of};
use datumsync_geodatabase::GeodatabaseReader;

use super::api::{Gdal, Handle};
use super::{Feature, Scope, SpatialRef, bytes, list, slice, string};

const OPEN_VECTOR: u32 = 0x04;
const OPEN_VERBOSE_ERROR: u32 = 0x40;

/// An open dataset.
pub struct Dataset {
    pub(super) gdal: &'static Gdal,
    pub(super) handle: Handle,
}

// SAFETY: GDAL lets a dataset move between threads, as long as only one uses it at a time.
unsafe impl Send for Dataset {}

impl Dataset {
    pub fn open(gdal: &'static Gdal, name: &CStr, options: &[&CStr]) -> Option<Dataset> {
        let options = list(options.iter().copied());
        // GDAL would take a geodatabase in which someone has saved a Shapefile for a folder of those.
        let is_geodatabase = GeodatabaseReader::recognises(Path::new(&*name.to_string_lossy()));
        let own_drivers = list([c"OpenFileGDB", c"FileGDB"]);
        let drivers = if is_geodatabase { own_drivers.as_ptr() } else { null() };
        // SAFETY: the name and the null-ended lists outlive the call.
        let handle = unsafe {
            (gdal.GDALOpenEx)(name.as_ptr(), OPEN_VECTOR | OPEN_VERBOSE_ERROR, drivers, options.as_ptr(), null())
        };
        (!handle.is_null()).then(|| Dataset { gdal, handle })
    }

    pub fn driver_name(&self) -> String {
        // SAFETY: an open dataset has a driver, whose name is a C string.
        unsafe { string((self.gdal.GDALGetDriverShortName)((self.gdal.GDALGetDatasetDriver)(self.handle))) }
    }

    pub fn files(&self) -> Vec<String> {
        // SAFETY: the list is ours; it is copied, then freed.
        unsafe {
            let files = (self.gdal.GDALGetFileList)(self.handle);
            let copy = slice(files, (self.gdal.CSLCount)(files)).iter().map(|&file| string(file)).collect();
            (self.gdal.CSLDestroy)(files);
            copy
        }
    }

    pub fn layer_count(&self) -> usize {
        // SAFETY: the dataset is open.
        unsafe { (self.gdal.GDALDatasetGetLayerCount)(self.handle) }.max(0) as usize
    }

    pub fn layer(&self, index: usize) -> Option<Layer<'_>> {
        // SAFETY: GDAL checks the index. A layer lives as long as its dataset.
        let handle = unsafe { (self.gdal.GDALDatasetGetLayer)(self.handle, index as c_int) };
        (!handle.is_null()).then_some(Layer { gdal: self.gdal, dataset: self, handle })
    }
}

impl Drop for Dataset {
    fn drop(&mut self) {
        let _quiet = Scope::enter(self.gdal);
        // SAFETY: nothing borrowed from the dataset outlives it.
        unsafe { (self.gdal.GDALClose)(self.handle) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldType {
    Boolean,
    Int16,
    Int32,
    Int64,
    Float32,
    Float64,
    Text,
    Json,
    Uuid,
    Binary,
    Date,
    Time,
    DateTime,
    BooleanList,
    Int32List,
    Int64List,
    RealList,
    TextList,
    Unknown,
}

impl FieldType {
    /// The reverse of [`FieldType::new`], for the types that are written.
    pub(super) fn codes(self) -> (c_int, c_int) {
        let mut codes = [0, 2, 4, 8, 9, 10, 11, 12].into_iter().flat_map(|code| (0..4).map(move |sub| (code, sub)));
        codes.find(|&(code, subtype)| FieldType::new(code, subtype) == self).unwrap_or((4, 0))
    }

    /// From `OGRFieldType` and `OGRFieldSubType`.
    fn new(code: c_int, subtype: c_int) -> FieldType {
        match (code, subtype) {
            (0, 1) => FieldType::Boolean,
            (0, 2) => FieldType::Int16,
            (0, _) => FieldType::Int32,
            (1, 1) => FieldType::BooleanList,
            (1, _) => FieldType::Int32List,
            (2, 3) => FieldType::Float32,
            (2, _) => FieldType::Float64,
            (3, _) => FieldType::RealList,
            (4, 4) => FieldType::Json,
            (4, 5) => FieldType::Uuid,
            (4, _) => FieldType::Text,
            (5, _) => FieldType::TextList,
            (8, _) => FieldType::Binary,
            (9, _) => FieldType::Date,
            (10, _) => FieldType::Time,
            (11, _) => FieldType::DateTime,
            (12, _) => FieldType::Int64,
            (13, _) => FieldType::Int64List,
            _ => FieldType::Unknown,
        }
    }
}

/// Only [`Layer::fields`] makes one, so its type is the one that the layer's features store.
pub struct FieldDefinition<'a> {
    pub name: &'a [u8],
    pub width: u32,
    pub precision: u32,
    pub nullable: bool,
    pub has_alias_or_domain: bool,
    pub(super) kind: FieldType,
    pub(super) index: c_int,
    pub(super) layer: Handle,
}

impl FieldDefinition<'_> {
    pub fn kind(&self) -> FieldType {
        self.kind
    }
}

pub struct GeometryDefinition<'a> {
    pub name: &'a [u8],
    pub shape: Option<Shape>,
}

#[derive(Clone, Copy)]
pub struct Layer<'a> {
    gdal: &'static Gdal,
    dataset: &'a Dataset,
    pub(super) handle: Handle,
}

impl<'a> Layer<'a> {
    pub fn name(self) -> &'a [u8] {
        // SAFETY: the name belongs to the layer.
        unsafe { bytes((self.gdal.OGR_L_GetName)(self.handle)) }
    }

    /// Empty if the format does not name its feature ids.
    pub fn id_column(self) -> &'a [u8] {
        // SAFETY: the name belongs to the layer.
        unsafe { bytes((self.gdal.OGR_L_GetFIDColumn)(self.handle)) }
    }

    pub fn metadata(self, name: &CStr, domain: &CStr) -> Option<String> {
        // SAFETY: a layer is a major object; the value is copied at once.
        let value = unsafe { string((self.gdal.GDALGetMetadataItem)(self.handle, name.as_ptr(), domain.as_ptr())) };
        (!value.is_empty()).then_some(value)
    }

    pub fn can(self, capability: &CStr) -> bool {
        // SAFETY: the layer is alive.
        unsafe { (self.gdal.OGR_L_TestCapability)(self.handle, capability.as_ptr()) != 0 }
    }

    /// The number of features, if the format records it.
    pub fn recorded_count(self) -> Option<u64> {
        // SAFETY: the layer is alive.
        let count = || unsafe { (self.gdal.OGR_L_GetFeatureCount)(self.handle, 0) };
        self.can(c"FastFeatureCount").then(count)?.try_into().ok()
    }

    /// West, south, east, north, if the format records them.
    pub fn recorded_extent(self) -> Option<[f64; 4]> {
        let mut envelope = [0.0; 4];
        // SAFETY: an `OGREnvelope` is four doubles.
        let known =
            self.can(c"FastGetExtent") && unsafe { (self.gdal.OGR_L_GetExtent)(self.handle, &mut envelope, 0) } == 0;
        let [west, east, south, north] = envelope;
        known.then_some([west, south, east, north])
    }

    fn field_handles(self) -> impl Iterator<Item = (c_int, Handle)> {
        let gdal = self.gdal;
        // SAFETY: the definition belongs to the layer, and the indexes are within its count.
        unsafe {
            let definition = (gdal.OGR_L_GetLayerDefn)(self.handle);
            let indexes = 0..(gdal.OGR_FD_GetFieldCount)(definition);
            indexes.map(move |index| (index, (gdal.OGR_FD_GetFieldDefn)(definition, index)))
        }
    }

    fn geometry_handles(self) -> impl Iterator<Item = Handle> {
        let gdal = self.gdal;
        // SAFETY: as for the other fields.
        unsafe {
            let definition = (gdal.OGR_L_GetLayerDefn)(self.handle);
            let indexes = 0..(gdal.OGR_FD_GetGeomFieldCount)(definition);
            indexes.map(move |index| (gdal.OGR_FD_GetGeomFieldDefn)(definition, index))
        }
    }

    pub fn fields(self) -> Vec<FieldDefinition<'a>> {
        let gdal = self.gdal;
        // SAFETY: a field's definition and its names belong to the layer.
        let describe = |(index, field)| unsafe {
            FieldDefinition {
                name: bytes((gdal.OGR_Fld_GetNameRef)(field)),
                width: (gdal.OGR_Fld_GetWidth)(field).try_into().unwrap_or(0),
                precision: (gdal.OGR_Fld_GetPrecision)(field).try_into().unwrap_or(0),
                nullable: (gdal.OGR_Fld_IsNullable)(field) != 0,
                has_alias_or_domain: !bytes((gdal.OGR_Fld_GetAlternativeNameRef)(field)).is_empty()
                    || !bytes((gdal.OGR_Fld_GetDomainName)(field)).is_empty(),
                kind: FieldType::new((gdal.OGR_Fld_GetType)(field), (gdal.OGR_Fld_GetSubType)(field)),
                index,
                layer: self.handle,
            }
        };
        self.field_handles().map(describe).collect()
    }

    pub fn geometry_fields(self) -> Vec<GeometryDefinition<'a>> {
        // SAFETY: as for the other fields.
        let describe = |field| unsafe {
            let shape = shape_of((self.gdal.OGR_GFld_GetType)(field));
            GeometryDefinition { name: bytes((self.gdal.OGR_GFld_GetNameRef)(field)), shape }
        };
        self.geometry_handles().map(describe).collect()
    }

    pub fn spatial_ref(self, geometry_field: usize) -> Option<SpatialRef> {
        let field = self.geometry_handles().nth(geometry_field)?;
        // SAFETY: the result is null or the field's own reference.
        unsafe { SpatialRef::copy(self.gdal, (self.gdal.OGR_GFld_GetSpatialRef)(field)) }
    }

    /// Lets the driver skip every field but the geometries.
    pub fn ignore_attributes(self, ignore: bool) {
        for (_, field) in self.field_handles() {
            // SAFETY: the field's definition is alive.
            unsafe { (self.gdal.OGR_Fld_SetIgnored)(field, ignore.into()) }
        }
    }

    pub fn feature(self, id: i64) -> Option<Feature<'a>> {
        // SAFETY: the layer is alive.
        self.own(unsafe { (self.gdal.OGR_L_GetFeature)(self.handle, id) })
    }

    /// Reads from the start. It also ends at an error, so check the scope afterwards.
    pub fn features(self) -> impl Iterator<Item = Feature<'a>> {
        let (gdal, dataset) = (self.gdal, self.dataset.handle);
        // SAFETY: the dataset and the layer are alive, and each feature returned is ours.
        unsafe {
            // Some formats, such as OpenStreetMap's, can only be read with their layers mixed.
            let mixed = (gdal.GDALDatasetTestCapability)(dataset, c"RandomLayerRead".as_ptr()) != 0;
            if mixed {
                (gdal.GDALDatasetResetReading)(dataset)
            } else {
                (gdal.OGR_L_ResetReading)(self.handle)
            }
            std::iter::from_fn(move || {
                if !mixed {
                    return self.own((gdal.OGR_L_GetNextFeature)(self.handle));
                }
                loop {
                    let mut layer = null_mut();
                    let next =
                        (gdal.GDALDatasetGetNextFeature)(dataset, &mut layer, null_mut(), null_mut(), null_mut());
                    let feature = self.own(next)?;
                    if layer == self.handle {
                        return Some(feature);
                    }
                }
            })
        }
    }

    fn own(self, handle: Handle) -> Option<Feature<'a>> {
        (!handle.is_null()).then(|| Feature { gdal: self.gdal, handle, layer: self.handle, dataset: PhantomData })
    }
}
