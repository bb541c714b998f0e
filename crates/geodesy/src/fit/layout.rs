//! What the arrangement of the points allows, before any model is fitted to them.

use datumsync_error::Error;

pub(super) fn centroid<const N: usize>(points: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|axis| points.iter().map(|point| point[axis]).sum::<f64>() / points.len() as f64)
}

fn centred(points: &[[f64; 2]]) -> impl Iterator<Item = [f64; 2]> {
    let middle = centroid(points);
    points.iter().map(move |point| [point[0] - middle[0], point[1] - middle[1]])
}

/// The sums of products `[[Σ ax bx, Σ ax by], [Σ ay bx, Σ ay by]]` about the centroids.
fn moments(a: &[[f64; 2]], b: &[[f64; 2]]) -> [[f64; 2]; 2] {
    centred(a)
        .zip(centred(b))
        .fold([[0.0; 2]; 2], |sums, (a, b)| [0, 1].map(|i| [0, 1].map(|j| sums[i][j] + a[i] * b[j])))
}

/// The root mean square distances from the centroid, along and across the points' main direction.
pub(super) fn spread(points: &[[f64; 2]]) -> (f64, f64) {
    let [[xx, xy], [_, yy]] = moments(points, points);
    let (mean, half_difference) = ((xx + yy) / 2.0, ((xx - yy) / 2.0).hypot(xy));
    let root_mean = |sum: f64| (sum.max(0.0) / points.len() as f64).sqrt();
    (root_mean(mean + half_difference), root_mean(mean - half_difference))
}

/// A strip a thousand times as long as it is wide says nothing reliable about the direction across it.
pub(super) fn is_on_one_line(points: &[[f64; 2]]) -> bool {
    let (along, across) = spread(points);
    across <= along * 1e-3
}

pub(super) fn on_one_line() -> Error {
    Error::parameters("the control points lie on one line (collinear), which leaves the model free across it")
        .with_cure("add points to the side of the line, or use similarity")
}

/// Whether a mirror image of the sources matches the targets far better than the sources themselves do.
pub(super) fn is_mirrored(sources: &[[f64; 2]], targets: &[[f64; 2]]) -> bool {
    let size = |points| centred(points).map(|[x, y]| x * x + y * y).sum::<f64>();
    let [[xx, xy], [yx, yy]] = moments(sources, targets);
    let misfit = |along: f64, across: f64| 1.0 - (along * along + across * across) / (size(sources) * size(targets));
    !is_on_one_line(sources) && misfit(xx - yy, xy + yx) < 0.01 * misfit(xx + yy, xy - yx)
}
