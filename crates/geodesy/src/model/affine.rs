//! `affine`, and `similarity` (二维四参数), which is the affine map that keeps shapes.

use datumsync_error::{Error, Result};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::ARCSECOND;
use crate::chain::{Direction, Nature, Point, Step, each};
use crate::document::fields::Fields;

/// The rows for east and for north: the shift, the factor of east and the factor of north.
#[derive(Clone)]
pub(crate) struct Affine(pub Zeroizing<[[f64; 3]; 2]>);

impl Affine {
    pub fn read(parameters: &Value) -> Result<Affine> {
        let fields = Fields::of(parameters, &["shift_east", "shift_north", "a11", "a12", "a21", "a22"])?;
        let row = |[a, b, c]: [&str; 3]| Ok::<_, Error>([fields.number(a)?, fields.number(b)?, fields.number(c)?]);
        let affine = Affine([row(["shift_east", "a11", "a12"])?, row(["shift_north", "a21", "a22"])?].into());
        if affine.is_flat() {
            return Err(Error::parameters("the matrix has a zero determinant, so it flattens the map to a line")
                .with_cure("check a11, a12, a21 and a22"));
        }
        Ok(affine)
    }

    /// A positive rotation turns a point clockwise on the map.
    pub fn read_similarity(parameters: &Value) -> Result<Affine> {
        let known = ["shift_east", "shift_north", "rotation_arcsec", "rotation_rad", "scale_ppm", "scale_factor"];
        let fields = Fields::of(parameters, &known)?;
        let (east, north) = (fields.number("shift_east")?, fields.number("shift_north")?);
        let ((sin, cos), scale) = (fields.angle("rotation")?.sin_cos(), 1.0 + fields.scale()?);
        Ok(Affine([[east, scale * cos, scale * sin], [north, -scale * sin, scale * cos]].into()))
    }

    pub fn write(&self) -> Value {
        let [[east, a11, a12], [north, a21, a22]] = *self.0;
        json!({"shift_east": east, "shift_north": north, "a11": a11, "a12": a12, "a21": a21, "a22": a22})
    }

    pub fn write_similarity(&self) -> Value {
        let [[east, cos, sin], [north, ..]] = *self.0;
        let (rotation, scale) = (sin.atan2(cos) / ARCSECOND, (cos.hypot(sin) - 1.0) * 1e6);
        json!({"shift_east": east, "shift_north": north, "rotation_arcsec": rotation, "scale_ppm": scale})
    }

    pub fn forward(&self, [east, north]: [f64; 2]) -> [f64; 2] {
        apply(&self.0, east, north)
    }

    pub fn is_flat(&self) -> bool {
        self.determinant().abs() <= 1e-12 * self.0.iter().map(|[_, a, b]| a * a + b * b).sum::<f64>()
    }

    /// Negative if the map is mirrored.
    pub fn determinant(&self) -> f64 {
        let [[_, a11, a12], [_, a21, a22]] = *self.0;
        a11 * a22 - a12 * a21
    }

    pub fn rows(&self, direction: Direction) -> [[f64; 3]; 2] {
        let [[east, a11, a12], [north, a21, a22]] = *self.0;
        match direction {
            Direction::Forward => *self.0,
            Direction::Inverse => [[a22, -a12], [-a21, a11]]
                .map(|row| row.map(|value| value / self.determinant()))
                .map(|[a, b]| [-(a * east + b * north), a, b]),
        }
    }
}

#[inline]
pub(crate) fn apply(rows: &[[f64; 3]; 2], east: f64, north: f64) -> [f64; 2] {
    let row = |[shift, per_east, per_north]: [f64; 3]| shift + (per_east * east + per_north * north);
    [row(rows[0]), row(rows[1])]
}

impl Step for Affine {
    fn run(&self, direction: Direction, points: &mut [Point]) {
        let rows = self.rows(direction);
        each(points, |[east, north, height]| {
            let [east, north] = apply(&rows, east, north);
            Ok([east, north, height])
        });
    }

    fn nature(&self) -> Nature {
        Nature::SMOOTH
    }

    fn affine(&self, direction: Direction) -> Option<[[f64; 3]; 2]> {
        Some(self.rows(direction))
    }
}
