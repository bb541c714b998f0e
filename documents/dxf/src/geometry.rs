//! The plane that an entity is drawn in, and what the transformation does around it.

pub type Vector = [f64; 3];

/// West, south, east, north.
#[derive(Clone, Copy)]
pub struct Bounds(pub [f64; 4]);

impl Default for Bounds {
    fn default() -> Bounds {
        Bounds([f64::INFINITY, f64::INFINITY, f64::NEG_INFINITY, f64::NEG_INFINITY])
    }
}

impl Bounds {
    pub fn around([x, y, _]: Vector, reach: f64) -> Bounds {
        Bounds([x - reach, y - reach, x + reach, y + reach])
    }

    pub fn include(&mut self, Bounds(other): Bounds) {
        let own = self.0;
        self.0 = [own[0].min(other[0]), own[1].min(other[1]), own[2].max(other[2]), own[3].max(other[3])];
    }

    pub fn is_empty(self) -> bool {
        self.0[0] > self.0[2] || self.0[1] > self.0[3]
    }

    pub fn overlaps(self, Bounds(other): Bounds) -> bool {
        self.0[0] <= other[2] && other[0] <= self.0[2] && self.0[1] <= other[3] && other[1] <= self.0[3]
    }

    pub fn holds(self, point: Vector) -> bool {
        self.overlaps(Bounds::around(point, 0.0))
    }

    pub fn widened(self, margin: f64) -> Bounds {
        Bounds([self.0[0] - margin, self.0[1] - margin, self.0[2] + margin, self.0[3] + margin])
    }

    pub fn centre(self) -> Vector {
        [self.0[0].midpoint(self.0[2]), self.0[1].midpoint(self.0[3]), 0.0]
    }

    /// Half the diagonal.
    pub fn radius(self) -> f64 {
        if self.is_empty() { 0.0 } else { (self.0[2] - self.0[0]).hypot(self.0[3] - self.0[1]) / 2.0 }
    }

    pub fn corners(self) -> [Vector; 4] {
        [(0, 1), (2, 1), (2, 3), (0, 3)].map(|(x, y)| [self.0[x], self.0[y], 0.0])
    }
}

/// Seen from above.
pub fn length([x, y, _]: Vector) -> f64 {
    x.hypot(y)
}

/// Rounding leaves a point that was meant for the origin a little beside it.
pub fn is_origin([x, y, _]: Vector) -> bool {
    x.abs() < 1e-9 && y.abs() < 1e-9
}

#[inline]
pub fn plus(a: Vector, b: Vector) -> Vector {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2]]
}

#[inline]
pub fn minus(a: Vector, b: Vector) -> Vector {
    [a[0] - b[0], a[1] - b[1], a[2] - b[2]]
}

#[inline]
pub fn times(vector: Vector, factor: f64) -> Vector {
    [vector[0] * factor, vector[1] * factor, vector[2] * factor]
}

/// About the vertical, anticlockwise.
pub fn turned([x, y, z]: Vector, radians: f64) -> Vector {
    let (sin, cos) = radians.sin_cos();
    [x * cos - y * sin, x * sin + y * cos, z]
}

#[inline]
pub fn dot(a: Vector, b: Vector) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

pub fn cross(a: Vector, b: Vector) -> Vector {
    [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
}

pub fn norm(vector: Vector) -> f64 {
    dot(vector, vector).sqrt()
}

pub fn unit(vector: Vector) -> Vector {
    times(vector, norm(vector).recip())
}

/// An object coordinate system: its three axes in the world.
#[derive(Clone, Copy)]
pub struct Plane(pub [Vector; 3]);

impl Default for Plane {
    fn default() -> Plane {
        Plane([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]])
    }
}

impl Plane {
    /// By the DXF reference's arbitrary axis algorithm.
    pub fn of(extrusion: Vector) -> Plane {
        if length(extrusion) < 1e-12 {
            let mirrored = Plane([[-1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, -1.0]]);
            return if extrusion[2] < 0.0 { mirrored } else { Plane::default() };
        }
        let normal = unit(extrusion);
        let is_near_pole = normal[0].abs() < 1.0 / 64.0 && normal[1].abs() < 1.0 / 64.0;
        let x = unit(cross(if is_near_pole { [0.0, 1.0, 0.0] } else { [0.0, 0.0, 1.0] }, normal));
        Plane([x, cross(normal, x), normal])
    }

    pub fn normal(&self) -> Vector {
        self.0[2]
    }

    pub fn is_tilted(&self) -> bool {
        self.0[2][0] != 0.0 || self.0[2][1] != 0.0
    }

    #[inline]
    pub fn in_world(&self, [x, y, z]: Vector) -> Vector {
        plus(plus(times(self.0[0], x), times(self.0[1], y)), times(self.0[2], z))
    }

    pub fn in_plane(&self, world: Vector) -> Vector {
        self.0.map(|axis| dot(axis, world))
    }
}

/// The similarity that is closest to the transformation around one point. It leaves heights as they are.
#[derive(Clone, Copy)]
pub struct Local {
    pub from: Vector,
    pub to: Vector,
    pub scale: f64,
    /// In radians.
    pub rotation: f64,
    /// How far the transformation strays from this, per unit of distance.
    pub strain: f64,
}

/// Below this, a scale or a rotation is the rounding of large coordinates.
const NOISE: f64 = 1e-9;

impl Local {
    const COMPASS: [[f64; 2]; 4] = [[1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.0, -1.0]];

    /// The points whose images [`Local::fit`] needs.
    pub fn probes(from: Vector, step: f64) -> impl Iterator<Item = Vector> {
        [from].into_iter().chain(Local::COMPASS.map(|[x, y]| plus(from, [x * step, y * step, 0.0])))
    }

    /// An image is NaN where its probe lies beyond the transformation's area.
    pub fn fit(from: Vector, step: f64, images: [Vector; 5]) -> Result<Local, &'static str> {
        let [to, around @ ..] = images;
        let arms = around.map(|image| times(minus(image, to), step.recip()));
        if (0..4).any(|index| cross(arms[index], arms[(index + 1) % 4])[2] < 0.0) {
            return Err("the transformation mirrors the drawing, which would reverse its text and arcs");
        }
        // Each arm, turned back to point east.
        let ratios = arms.iter().zip(Local::COMPASS).map(|([x, y, _], [c, s])| [x * c + y * s, y * c - x * s, 0.0]);
        let ratios = ratios.filter(|ratio| !ratio[0].is_nan());
        let mean = times(ratios.clone().fold([0.0; 3], plus), (ratios.clone().count() as f64).recip());
        let (scale, rotation) = (length(mean), mean[1].atan2(mean[0]));
        if !scale.is_normal() {
            return Err("it reaches beyond the area in which the transformation holds");
        }
        Ok(Local {
            from,
            to,
            scale: if (scale - 1.0).abs() < NOISE { 1.0 } else { scale },
            rotation: if rotation.abs() < NOISE { 0.0 } else { rotation },
            strain: ratios.map(|ratio| length(minus(ratio, mean))).fold(0.0, f64::max),
        })
    }

    pub fn vector(&self, vector: Vector) -> Vector {
        let [x, y, z] = turned(vector, self.rotation);
        [x * self.scale, y * self.scale, z]
    }

    /// It keeps its length.
    pub fn direction(&self, direction: Vector) -> Vector {
        if direction[2] == 0.0 || length(direction) == 0.0 {
            return turned(direction, self.rotation);
        }
        times(unit(self.vector(direction)), norm(direction))
    }

    pub fn point(&self, point: Vector) -> Vector {
        plus(self.to, self.vector(minus(point, self.from)))
    }

    pub fn normal(&self, [x, y, z]: Vector) -> Vector {
        unit(turned([x, y, z * self.scale], self.rotation))
    }

    /// The plane's image, and by how many radians angles in it grow.
    pub fn plane(&self, plane: &Plane) -> (Plane, f64) {
        if !plane.is_tilted() {
            return (*plane, self.rotation * plane.normal()[2]);
        }
        let image = Plane::of(self.normal(plane.normal()));
        let [x, y, _] = image.in_plane(self.vector(plane.0[0]));
        (image, Some(y.atan2(x)).filter(|turn| turn.abs() >= NOISE).unwrap_or(0.0))
    }

    /// Moves a point as the lengths and angles in its plane move. A far point in a tilted plane ends elsewhere than
    /// by [`Local::point`], since heights are not scaled.
    pub fn point_with(&self, plane: &Plane, point: Vector) -> Vector {
        let (image, turn) = self.plane(plane);
        let [x, y, z] = turned(plane.in_plane(minus(point, self.from)), turn);
        plus(self.to, image.in_world([x * self.scale, y * self.scale, z]))
    }
}
