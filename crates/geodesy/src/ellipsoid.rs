//! Geographic and geocentric coordinates on an ellipsoid (IOGP Guidance Note 7-2, method 9602).

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Ellipsoid {
    /// The semi-major axis in metres.
    pub a: f64,
    /// The flattening.
    pub f: f64,
}

impl Ellipsoid {
    /// The first eccentricity, squared.
    pub fn e2(self) -> f64 {
        self.f * (2.0 - self.f)
    }

    /// W = sqrt(1 - e² sin² latitude).
    pub fn w(self, latitude: f64) -> f64 {
        (1.0 - self.e2() * latitude.sin().powi(2)).sqrt()
    }

    /// The radii of curvature in the prime vertical and in the meridian.
    pub fn radii(self, latitude: f64) -> (f64, f64) {
        let w = self.w(latitude);
        (self.a / w, self.a * (1.0 - self.e2()) / w.powi(3))
    }

    /// Equal but for the rounding of a text. GRS 80 and WGS 84 are not.
    pub fn matches(self, other: Ellipsoid) -> bool {
        (self.a - other.a).abs() < 1e-3 && (self.f - other.f).abs() < 1e-11
    }

    pub fn geocentric(self, [longitude, latitude, height]: [f64; 3]) -> [f64; 3] {
        let ((sin_l, cos_l), (sin_b, cos_b)) = (longitude.sin_cos(), latitude.sin_cos());
        let normal = self.a / (1.0 - self.e2() * sin_b * sin_b).sqrt();
        let from_axis = (normal + height) * cos_b;
        [from_axis * cos_l, from_axis * sin_l, (normal * (1.0 - self.e2()) + height) * sin_b]
    }

    /// Bowring's formula (1976), applied twice, which is exact to rounding at any height on Earth.
    pub fn geographic(self, [x, y, z]: [f64; 3]) -> [f64; 3] {
        let (e2, ratio) = (self.e2(), 1.0 - self.f);
        let from_axis = (x * x + y * y).sqrt();
        let unit = |sin: f64, cos: f64| {
            let length = (sin * sin + cos * cos).sqrt();
            (sin / length, cos / length)
        };
        let (mut sin_b, mut cos_b) = (z, from_axis * ratio * ratio);
        for _ in 0..2 {
            let (sin_u, cos_u) = unit(ratio * sin_b, cos_b);
            (sin_b, cos_b) = (z + e2 * self.a / ratio * sin_u.powi(3), from_axis - e2 * self.a * cos_u.powi(3));
        }
        let (sin_b, cos_b) = unit(sin_b, cos_b);
        let height = from_axis * cos_b + z * sin_b - self.a * (1.0 - e2 * sin_b * sin_b).sqrt();
        [y.atan2(x), sin_b.atan2(cos_b), height]
    }
}
