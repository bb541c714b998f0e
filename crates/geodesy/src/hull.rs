//! Convex hulls in the plane.

use zeroize::Zeroizing;

/// The corners of a convex polygon, anticlockwise.
#[derive(Clone)]
pub(crate) struct Hull(Zeroizing<Vec<[f64; 2]>>);

/// Twice the signed area of a triangle: positive if `c` lies left of the line from `a` to `b`.
fn turn(a: [f64; 2], b: [f64; 2], c: [f64; 2]) -> f64 {
    (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
}

impl Hull {
    /// Andrew's monotone chain. `None` if the points enclose nothing.
    pub fn around(points: impl IntoIterator<Item = [f64; 2]>) -> Option<Hull> {
        let mut points = Zeroizing::new(points.into_iter().collect::<Vec<_>>());
        points.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
        let mut corners = Zeroizing::new(Vec::new());
        for _side in 0..2 {
            let start = corners.len();
            for &point in points.iter() {
                while matches!(corners[start..], [.., a, b] if turn(a, b, point) <= 0.0) {
                    corners.pop();
                }
                corners.push(point);
            }
            corners.pop();
            points.reverse();
        }
        (corners.len() >= 3).then_some(Hull(corners))
    }

    pub fn corners(&self) -> &[[f64; 2]] {
        &self.0
    }

    fn edges(&self) -> impl Iterator<Item = ([f64; 2], [f64; 2])> {
        self.0.iter().copied().zip(self.0.iter().copied().cycle().skip(1))
    }

    pub fn holds(&self, point: [f64; 2]) -> bool {
        self.edges().all(|(a, b)| turn(a, b, point) >= 0.0)
    }

    /// The width where the hull is narrowest.
    pub fn breadth(&self) -> f64 {
        let across = |(a, b): ([f64; 2], [f64; 2])| {
            self.0.iter().map(|&corner| turn(a, b, corner)).fold(0.0, f64::max) / (b[0] - a[0]).hypot(b[1] - a[1])
        };
        self.edges().map(across).fold(f64::INFINITY, f64::min)
    }

    /// The hull with a border of about `margin` all round.
    pub fn widened(&self, margin: f64) -> Hull {
        let compass = (0..8).map(|eighth| (f64::from(eighth) * std::f64::consts::FRAC_PI_4).sin_cos());
        let ring =
            |&[east, north]: &[f64; 2]| compass.clone().map(move |(x, y)| [east + margin * x, north + margin * y]);
        Hull::around(self.0.iter().flat_map(ring)).unwrap_or_else(|| self.clone())
    }
}
