//! `ellipsoidal-7` (二维七参数) and `ellipsoidal-7-3d` (三维七参数): seven parameters applied to longitude and latitude.
//!
//! The 3D form is the first-order expansion of Bursa-Wolf. The 2D form also rounds the factors of the rotations to
//! one, which moves points by decimetres, so its parameters belong to it alone.

use super::helmert::Helmert;
use crate::chain::{Direction, Nature, Point, Step, each};
use crate::ellipsoid::Ellipsoid;

#[derive(Clone, Copy)]
pub(crate) struct Form {
    pub from: Ellipsoid,
    pub to: Ellipsoid,
    pub is_3d: bool,
}

impl Form {
    /// The changes of longitude, latitude and height, each as factors of tx, ty, tz, rx, ry, rz, scale and 1.
    pub fn factors(self, [longitude, latitude, height]: [f64; 3]) -> [[f64; 8]; 3] {
        let Ellipsoid { a, f } = self.from;
        let (da, df, e2) = (self.to.a - a, self.to.f - f, self.from.e2());
        let ((sin_l, cos_l), (sin_b, cos_b)) = (longitude.sin_cos(), latitude.sin_cos());
        let (w, (normal, meridian)) = (self.from.w(latitude), self.from.radii(latitude));
        let h = if self.is_3d { height } else { 0.0 };
        let (per_east, per_north) = (1.0 / ((normal + h) * cos_b), 1.0 / (meridian + h));
        let (tilt_east, tilt_north) = match self.is_3d {
            true => ((normal * (1.0 - e2) + h) * sin_b * per_east, (a * w + h) * per_north),
            false => (sin_b / cos_b, 1.0),
        };
        let bulge = normal * e2 * sin_b * cos_b;
        let reshaping = bulge * da / a + meridian * (2.0 - e2 * sin_b * sin_b) / (1.0 - f) * sin_b * cos_b * df;
        let east = [-sin_l * per_east, cos_l * per_east, 0.0, tilt_east * cos_l, tilt_east * sin_l, -1.0, 0.0, 0.0];
        let north = [
            -sin_b * cos_l * per_north,
            -sin_b * sin_l * per_north,
            cos_b * per_north,
            -tilt_north * sin_l,
            tilt_north * cos_l,
            0.0,
            -bulge * per_north,
            reshaping * per_north,
        ];
        let lift = -w * da + normal * (1.0 - f) * sin_b * sin_b * df;
        let up = [cos_b * cos_l, cos_b * sin_l, sin_b, -bulge * sin_l, bulge * cos_l, 0.0, a * w + h, lift];
        [east, north, up]
    }
}

pub(crate) struct Ellipsoidal {
    pub form: Form,
    pub parameters: Helmert,
    pub keeps_height: bool,
}

impl Ellipsoidal {
    fn change(&self, point: [f64; 3]) -> [f64; 3] {
        let Helmert { shift: [tx, ty, tz], rotation: [rx, ry, rz], scale, .. } = self.parameters;
        let values = [tx, ty, tz, rx, ry, rz, scale, 1.0];
        let [east, north, up] = self.form.factors(point).map(|row| row.iter().zip(values).map(|(a, b)| a * b).sum());
        [east, north, if self.keeps_height { 0.0 } else { up }]
    }

    fn inverse(&self, target: [f64; 3]) -> Point {
        let mut source = target;
        for _ in 0..30 {
            let (before, change) = (source, self.change(source));
            source = std::array::from_fn(|axis| target[axis] - change[axis]);
            if (source[0] - before[0]).abs().max((source[1] - before[1]).abs()) < 1e-13 {
                return Ok(source);
            }
        }
        Err(NEAR_POLE)
    }
}

const NEAR_POLE: &str = "the point is too near a pole for the ellipsoidal-7 formulas";

impl Step for Ellipsoidal {
    fn run(&self, direction: Direction, points: &mut [Point]) {
        each(points, |point| match direction {
            _ if point[1].abs() > 89f64.to_radians() => Err(NEAR_POLE),
            Direction::Forward => {
                let change = self.change(point);
                Ok(std::array::from_fn(|axis| point[axis] + change[axis]))
            }
            Direction::Inverse => self.inverse(point),
        });
    }

    fn nature(&self) -> Nature {
        if self.form.is_3d { Nature::SPATIAL } else { Nature::SMOOTH }
    }
}
