//! Finding control points that are simply wrong.

use std::f64::consts::FRAC_2_PI;

use super::adjustment::Adjustment;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Rejection {
    /// Judges each point against a fit made without it (the externally studentised test).
    #[default]
    LeaveOneOut,
    /// Drops a point whose residual exceeds 3 Mp. It cannot fire with ten points or fewer.
    ThreeSigma,
    KeepAll,
}

/// The chance of dropping a point from a set that has no blunder.
const FALSE_ALARMS: f64 = 0.01;

pub(super) struct Hunt {
    pub rule: Rejection,
    pub points: usize,
    /// How many of a point's equations were measured: 2, or 3 with heights.
    pub components: usize,
    pub redundancy: usize,
    /// Residuals up to this size may come from rounding alone.
    pub rounding: f64,
}

impl Hunt {
    /// The indices of the blunders, worst first. Beyond a third of the points the model is at fault, so it stops there.
    pub fn run(&self, adjustment: &mut Adjustment) -> Vec<usize> {
        let mut dropped = Vec::new();
        while dropped.len() < self.points / 3
            && let Some(worst) = self.worst(adjustment, dropped.len())
        {
            adjustment.remove(worst);
            dropped.push(worst);
        }
        dropped
    }

    fn worst(&self, adjustment: &Adjustment, dropped: usize) -> Option<usize> {
        let remaining = (self.points - dropped) as f64;
        let redundancy_without =
            self.redundancy.checked_sub(self.components * (dropped + 1)).filter(|&left| left > 0)?;
        let square = |point| adjustment.residual(point, self.components).norm_squared();
        let sum: f64 = (0..self.points).map(square).sum();
        let score = |point| match self.rule {
            Rejection::LeaveOneOut => Some((point, adjustment.left_out(point, self.components)?.gain)),
            Rejection::ThreeSigma => Some((point, square(point))),
            Rejection::KeepAll => None,
        };
        let (point, score) = (0..self.points).filter_map(score).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let is_blunder = match self.rule {
            Rejection::ThreeSigma => score > 9.0 * sum / (remaining - 1.0),
            _ => remaining * chance((1.0 - score / sum).max(0.0), self.components, redundancy_without) < FALSE_ALARMS,
        };
        (is_blunder && score.sqrt() > self.rounding).then_some(point)
    }
}

/// The chance that leaving out a sound point shrinks the sum of squares to `share` of itself or less: the tail of
/// F(components, redundancy), which is the incomplete beta function I(share; redundancy / 2, components / 2).
fn chance(share: f64, components: usize, redundancy: usize) -> f64 {
    let half = redundancy as f64 / 2.0;
    if components == 2 {
        return share.powf(half);
    }
    // Closed forms for a first parameter of 1/2 and 1, then the recurrence of DLMF 8.17.20.
    let rest = (1.0 - share).powf(1.5);
    let (mut a, mut value, mut term) = if redundancy % 2 == 1 {
        let root = share.sqrt();
        (0.5, FRAC_2_PI * (root.asin() + root * (1.0 - share).sqrt()), 2.0 * FRAC_2_PI * root * rest)
    } else {
        (1.0, 1.0 - rest, 1.5 * share * rest)
    };
    while a < half {
        value -= term;
        term *= share * (a + 1.5) / (a + 1.0);
        a += 1.0;
    }
    value
}

#[cfg(test)]
mod tests {
    use super::chance;

    #[test]
    fn the_tail_matches_tables_of_the_f_distribution() {
        for (components, redundancy, one_percent_point) in
            [(2, 10, 7.559), (3, 1, 5403.35), (3, 2, 99.166), (3, 5, 12.060), (3, 20, 4.938), (3, 120, 3.949)]
        {
            let share = redundancy as f64 / (redundancy as f64 + components as f64 * one_percent_point);
            assert!((chance(share, components, redundancy) - 0.01).abs() < 1e-5, "F({components}, {redundancy})");
        }
    }
}
