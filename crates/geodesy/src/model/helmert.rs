//! `bursa-wolf` (布尔莎七参数) and `molodensky-badekas`: a small-angle similarity of geocentric space.
//! IOGP Guidance Note 7-2, methods 1032, 1033 and 1034.

use std::array::from_fn;

use datumsync_error::{Error, Result};
use serde_json::{Value, json};
use zeroize::Zeroize;

use super::ellipsoidal::{Ellipsoidal, Form};
use super::{ARCSECOND, ModelName};
use crate::chain::{Chain, Direction, Nature, Point, Step, each};
use crate::document::fields::Fields;
use crate::ellipsoid::Ellipsoid;

/// The sign of the rotations. There is no default, because the wrong one moves points by hundreds of metres.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    CoordinateFrame,
    PositionVector,
}

impl Convention {
    pub fn parse(text: &str) -> Option<Convention> {
        [Convention::CoordinateFrame, Convention::PositionVector]
            .into_iter()
            .find(|convention| convention.name() == text)
    }

    pub fn name(self) -> &'static str {
        match self {
            Convention::CoordinateFrame => "coordinate-frame",
            Convention::PositionVector => "position-vector",
        }
    }

    pub(crate) fn read(document: Fields) -> Result<Convention> {
        let expected = "\"coordinate-frame\" (usual in China and Australia) or \"position-vector\" (as in +towgs84)";
        document.required("convention", expected, |value| Convention::parse(value.as_str()?))
    }

    pub(crate) fn sign(self) -> f64 {
        if self == Convention::CoordinateFrame { 1.0 } else { -1.0 }
    }
}

#[derive(Clone, Default)]
pub(crate) struct Helmert {
    pub shift: [f64; 3],
    /// In radians, with coordinate-frame signs.
    pub rotation: [f64; 3],
    /// The scale factor less one.
    pub scale: f64,
    pub pivot: [f64; 3],
}

/// Real datums differ by seconds of arc and parts per million. Beyond these limits a unit has been mistaken.
const LARGEST_ROTATION: f64 = 0.02;
const LARGEST_SCALE: f64 = 0.02;

impl Helmert {
    pub fn read(parameters: &Value, convention: Convention, has_pivot: bool) -> Result<Helmert> {
        let mut known = vec!["tx", "ty", "tz", "scale_ppm", "scale_factor"];
        known.extend(["rx_arcsec", "ry_arcsec", "rz_arcsec", "rx_rad", "ry_rad", "rz_rad"]);
        known.extend(if has_pivot { &["px", "py", "pz"][..] } else { &[] });
        let fields = Fields::of(parameters, &known)?;
        let vector = |[x, y, z]: [&str; 3]| Ok::<_, Error>([fields.number(x)?, fields.number(y)?, fields.number(z)?]);
        let helmert = Helmert {
            shift: vector(["tx", "ty", "tz"])?,
            rotation: [fields.angle("rx")?, fields.angle("ry")?, fields.angle("rz")?]
                .map(|angle| angle * convention.sign()),
            scale: fields.scale()?,
            pivot: if has_pivot { vector(["px", "py", "pz"])? } else { [0.0; 3] },
        };
        if !helmert.is_plausible() {
            return Err(Error::parameters("a rotation or the scale is too large for a change of datum")
                .with_cure("check the units: `_arcsec` against `_rad`, and `scale_ppm` against `scale_factor`"));
        }
        Ok(helmert)
    }

    pub fn write(&self, convention: Convention, has_pivot: bool) -> Value {
        let ([tx, ty, tz], [rx, ry, rz]) =
            (self.shift, self.rotation.map(|angle| angle * convention.sign() / ARCSECOND));
        let mut parameters = json!({"tx": tx, "ty": ty, "tz": tz, "rx_arcsec": rx, "ry_arcsec": ry, "rz_arcsec": rz,
            "scale_ppm": self.scale * 1e6});
        if has_pivot {
            ["px", "py", "pz"].into_iter().zip(self.pivot).for_each(|(key, value)| parameters[key] = value.into());
        }
        parameters
    }

    /// What the named model makes of these parameters, from longitude and latitude on one ellipsoid to the other.
    pub fn shift(&self, model: ModelName, from: Ellipsoid, to: Ellipsoid, keeps_height: bool) -> Chain {
        if matches!(model, ModelName::Ellipsoidal7 | ModelName::Ellipsoidal7In3d) {
            let form = Form { from, to, is_3d: model == ModelName::Ellipsoidal7In3d };
            Chain::default().then(Ellipsoidal { form, parameters: self.clone(), keeps_height }, Direction::Forward)
        } else {
            Chain::default().then(DatumShift { helmert: self.clone(), from, to, keeps_height }, Direction::Forward)
        }
    }

    pub fn is_plausible(&self) -> bool {
        self.rotation.iter().all(|angle| angle.abs() <= LARGEST_ROTATION) && self.scale.abs() <= LARGEST_SCALE
    }

    pub fn forward(&self, point: [f64; 3]) -> [f64; 3] {
        let arm: [f64; 3] = from_fn(|axis| point[axis] - self.pivot[axis]);
        let turn = cross(arm, self.rotation);
        from_fn(|axis| point[axis] + (self.shift[axis] + self.scale * arm[axis] + (1.0 + self.scale) * turn[axis]))
    }

    /// The exact solution of `forward`. Negating the parameters would be millimetres off.
    fn inverse(&self, point: [f64; 3]) -> [f64; 3] {
        let arm: [f64; 3] = from_fn(|axis| (point[axis] - self.shift[axis] - self.pivot[axis]) / (1.0 + self.scale));
        let (turn, along) = (cross(arm, self.rotation), dot(arm, self.rotation));
        let norm = 1.0 + dot(self.rotation, self.rotation);
        from_fn(|axis| self.pivot[axis] + (arm[axis] - turn[axis] + along * self.rotation[axis]) / norm)
    }
}

impl Drop for Helmert {
    fn drop(&mut self) {
        [&mut self.shift, &mut self.rotation, &mut self.pivot].into_iter().for_each(Zeroize::zeroize);
        self.scale.zeroize();
    }
}

pub(crate) fn cross(a: [f64; 3], b: [f64; 3]) -> [f64; 3] {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

pub(crate) fn dot(a: [f64; 3], b: [f64; 3]) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// A Helmert transformation between longitudes and latitudes on two ellipsoids.
struct DatumShift {
    helmert: Helmert,
    from: Ellipsoid,
    to: Ellipsoid,
    keeps_height: bool,
}

impl DatumShift {
    fn back(&self, point: [f64; 3]) -> [f64; 3] {
        self.from.geographic(self.helmert.inverse(self.to.geocentric(point)))
    }
}

impl Step for DatumShift {
    fn run(&self, direction: Direction, points: &mut [Point]) {
        each(points, |point @ [longitude, latitude, height]| {
            let mut moved = match direction {
                Direction::Forward => self.to.geographic(self.helmert.forward(self.from.geocentric(point))),
                Direction::Inverse => self.back(point),
            };
            if self.keeps_height && direction == Direction::Inverse {
                // The kept height is the one on the source ellipsoid, so find the target height that leads to it.
                let mut target_height = height;
                for _ in 0..2 {
                    target_height += (height - moved[2]) * (1.0 + self.helmert.scale);
                    moved = self.back([longitude, latitude, target_height]);
                }
            }
            Ok([moved[0], moved[1], if self.keeps_height { height } else { moved[2] }])
        });
    }

    fn nature(&self) -> Nature {
        Nature::SPATIAL
    }
}
