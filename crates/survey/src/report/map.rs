//! The map of residual arrows, as SVG. Positions are rounded to the drawing, so it gives no coordinate away.

use datumsync_geodesy::{Residual, Role};

use super::{Language, escaped};

const WIDTH: f64 = 680.0;
const TALLEST: f64 = 560.0;
const MARGIN: f64 = 75.0;
const LONGEST_ARROW: f64 = 55.0;
const LEGEND: f64 = 40.0;
/// With more points than this, only the special ones are named.
const MOST_LABELS: usize = 60;

/// A point on the drawing, whose y runs down.
struct Mark<'a> {
    residual: &'a Residual,
    x: f64,
    y: f64,
    dx: f64,
    dy: f64,
}

pub(super) fn draw(residuals: &[Residual], language: Language) -> String {
    // A blunder may lie anywhere and have any size, so it sets neither scale.
    let kept = || residuals.iter().filter(|residual| residual.role != Role::Dropped);
    let range = |axis: usize| {
        let values = || kept().map(move |residual| residual.place[axis]);
        (values().fold(f64::INFINITY, f64::min), values().fold(f64::NEG_INFINITY, f64::max))
    };
    let ((west, east), (south, north)) = (range(0), range(1));
    let per_metre =
        ((WIDTH - 2.0 * MARGIN) / (east - west).max(1.0)).min((TALLEST - 2.0 * MARGIN) / (north - south).max(1.0));
    let height = ((north - south) * per_metre + 2.0 * MARGIN).round();
    // At least a millimetre, or an exact fit would show its rounding.
    let longest = kept().map(|residual| residual.arrow[0].hypot(residual.arrow[1])).fold(0.001, f64::max);
    let mark = |residual| {
        let &Residual { place, arrow, .. } = residual;
        let x = (WIDTH / 2.0 + (place[0] - (west + east) / 2.0) * per_metre).round().clamp(15.0, WIDTH - 15.0);
        let y = (MARGIN + (north - place[1]) * per_metre).round().clamp(15.0, height - 15.0);
        let shrunk = LONGEST_ARROW / longest.max(arrow[0].hypot(arrow[1]));
        Mark { residual, x, y, dx: arrow[0] * shrunk, dy: -arrow[1] * shrunk }
    };
    let marks: Vec<Mark> = residuals.iter().map(mark).collect();

    let mut svg = format!("<svg viewBox=\"0 0 {WIDTH} {}\" role=\"img\">\n", height + LEGEND);
    for &Mark { residual, x, y, dx, dy } in &marks {
        svg += &format!(
            "<g class=\"{}\">{}{}</g>\n",
            residual.role.name(),
            symbol(residual.role, x, y),
            arrow(x, y, dx, dy)
        );
    }
    svg += &labels(&marks);

    let y = height + LEGEND / 2.0;
    let label = |x: f64, text: &str| format!("<text x=\"{x:.0}\" y=\"{}\">{text}</text>", y + 4.0);
    let (distance, error) = (round_length(100.0 / per_metre), round_length(longest));
    let (bar, sample) = (distance * per_metre, error * LONGEST_ARROW / longest);
    svg += &format!("<path d=\"M15 {}v4h{bar:.0}v-4\"/>{}", y - 2.0, label(22.0 + bar, &length_text(distance)));
    let sample_text = format!("{} {}", language.say("residual", "残差"), length_text(error));
    svg += &(arrow(190.0, y, sample, 0.0) + &label(197.0 + sample, &sample_text));
    for (role, x) in [(Role::Used, 400.0), (Role::Check, 490.0), (Role::Dropped, 590.0)] {
        svg +=
            &format!("<g class=\"{}\">{}{}</g>", role.name(), symbol(role, x, y), label(x + 9.0, language.role(role)));
    }
    let compass =
        format!("<text x=\"{}\" y=\"20\" text-anchor=\"middle\">{}</text>", WIDTH - 20.0, language.say("N", "北"));
    svg + &arrow(WIDTH - 20.0, 55.0, 0.0, -28.0) + &compass + "</svg>\n"
}

/// Puts each name on the side of its point where it covers least of the other names, points and arrows.
fn labels(marks: &[Mark]) -> String {
    let named = marks.iter().filter(|mark| marks.len() <= MOST_LABELS || mark.residual.role != Role::Used);
    let named: Vec<&Mark> = named.take(MOST_LABELS).collect();
    let dot = |x: f64, y: f64, radius: f64| [x - radius, y - radius, x + radius, y + radius];
    let mut taken: Vec<[f64; 4]> = named.iter().map(|mark| dot(mark.x, mark.y, 4.0)).collect();
    for Mark { x, y, dx, dy, .. } in &named {
        taken.extend((1..=8).map(|step| f64::from(step) / 8.0).map(|share| dot(x + share * dx, y + share * dy, 2.0)));
    }
    let overlap = |a: &[f64; 4], b: &[f64; 4]| {
        (a[2].min(b[2]) - a[0].max(b[0])).max(0.0) * (a[3].min(b[3]) - a[1].max(b[1])).max(0.0)
    };
    let label = |mark: &Mark| {
        let width: f64 = mark.residual.name.chars().map(|letter| if letter < '\u{2e80}' { 7.0 } else { 11.0 }).sum();
        let (right, left, middle) = (mark.x + 7.0, mark.x - 7.0 - width, mark.x - width / 2.0);
        let (level, above, below) = (mark.y - 6.0, mark.y - 17.0, mark.y + 5.0);
        let places =
            [level, above, below].into_iter().flat_map(|y| [right, left, middle].map(|x| [x, y, x + width, y + 12.0]));
        let cost = |place: &[f64; 4]| {
            let cut_off = ((-place[0]).max(0.0) + (place[2] - WIDTH).max(0.0)) * 12.0;
            cut_off + taken.iter().map(|other| overlap(place, other)).sum::<f64>()
        };
        let place = places.min_by(|a, b| cost(a).total_cmp(&cost(b))).unwrap_or_default();
        taken.push(place);
        let (class, name) = (mark.residual.role.name(), escaped(&mark.residual.name));
        format!("<text class=\"{class}\" x=\"{}\" y=\"{}\">{name}</text>\n", place[0], place[1] + 10.0)
    };
    named.into_iter().map(label).collect()
}

/// The shapes differ, so that a print in black and white tells the roles apart.
fn symbol(role: Role, x: f64, y: f64) -> String {
    match role {
        Role::Used => format!("<circle cx=\"{x}\" cy=\"{y}\" r=\"2.6\"/>"),
        Role::Check => format!("<path d=\"M{x} {y}m0 -5l4.5 8h-9z\"/>"),
        Role::Dropped => format!("<path d=\"M{x} {y}m-4 -4l8 8m0 -8l-8 8\"/>"),
    }
}

fn arrow(x: f64, y: f64, dx: f64, dy: f64) -> String {
    let length = dx.hypot(dy);
    if length < 1.0 {
        return String::new();
    }
    let (head, angle) = (length.min(6.0), dy.atan2(dx));
    let barb =
        |turn: f64| format!("{:.1} {:.1}", x + dx - head * (angle + turn).cos(), y + dy - head * (angle + turn).sin());
    let tip = format!("{:.1} {:.1}", x + dx, y + dy);
    format!("<path class=\"arrow\" d=\"M{x} {y}L{tip}\"/><path d=\"M{}L{tip}L{}\"/>", barb(0.4), barb(-0.4))
}

/// The largest of 1, 2 and 5 times a power of ten that does not exceed `metres`.
fn round_length(metres: f64) -> f64 {
    let power = 10f64.powf(metres.log10().floor());
    [5.0, 2.0].into_iter().find(|step| step * power <= metres).unwrap_or(1.0) * power
}

fn length_text(metres: f64) -> String {
    match metres {
        1000.0.. => format!("{:.0} km", metres / 1000.0),
        1.0.. => format!("{metres:.0} m"),
        _ => format!("{:.0} mm", metres * 1000.0),
    }
}
