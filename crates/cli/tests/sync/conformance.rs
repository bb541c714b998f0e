//! The conformance suite between GeoPackages.

use datumsync_testkit::{GeoPackage, conformance};

conformance!(by_trigger, GeoPackage::boxed, GeoPackage::boxed, trigger);
conformance!(by_diff, GeoPackage::boxed, GeoPackage::boxed, diff);
conformance!(by_full, GeoPackage::boxed, GeoPackage::boxed, full);
