//! A rectangle of coordinates.

#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Area {
    pub west: f64,
    pub south: f64,
    pub east: f64,
    pub north: f64,
}

impl From<[f64; 4]> for Area {
    fn from([west, south, east, north]: [f64; 4]) -> Area {
        Area { west, south, east, north }
    }
}

impl From<Area> for [f64; 4] {
    fn from(area: Area) -> [f64; 4] {
        [area.west, area.south, area.east, area.north]
    }
}

impl Area {
    pub const NOWHERE: Area = Area::within(f64::NEG_INFINITY);

    pub const fn within(limit: f64) -> Area {
        Area { west: -limit, south: -limit, east: limit, north: limit }
    }

    /// `None` if there is no point.
    pub fn around(points: impl IntoIterator<Item = [f64; 2]>) -> Option<Area> {
        let grow = |area: Area, [east, north]: [f64; 2]| {
            Area::from([area.west.min(east), area.south.min(north), area.east.max(east), area.north.max(north)])
        };
        Some(points.into_iter().fold(Area::NOWHERE, grow)).filter(|area| area.is_sound())
    }

    pub fn is_sound(self) -> bool {
        self.west <= self.east && self.south <= self.north && (self.width() + self.height()).is_finite()
    }

    pub fn width(self) -> f64 {
        self.east - self.west
    }

    pub fn height(self) -> f64 {
        self.north - self.south
    }

    /// False for NaN.
    pub fn holds(self, east: f64, north: f64) -> bool {
        (self.west..=self.east).contains(&east) && (self.south..=self.north).contains(&north)
    }

    pub fn covers(self, other: Area) -> bool {
        self.holds(other.west, other.south) && self.holds(other.east, other.north)
    }

    pub fn overlap(self, other: Area) -> Area {
        let (west, south) = (self.west.max(other.west), self.south.max(other.south));
        Area { west, south, east: self.east.min(other.east), north: self.north.min(other.north) }
    }

    pub fn widened(self, margin: f64) -> Area {
        Area::from([self.west - margin, self.south - margin, self.east + margin, self.north + margin])
    }

    pub fn transposed(self) -> Area {
        Area::from([self.south, self.west, self.north, self.east])
    }

    /// A lattice of `count` by `count` points that includes the corners.
    pub fn samples(self, count: usize) -> impl Iterator<Item = [f64; 2]> {
        let share = move |index: usize| index as f64 / (count - 1) as f64;
        (0..count * count).map(move |index| {
            [self.west + self.width() * share(index % count), self.south + self.height() * share(index / count)]
        })
    }
}
