//! Transforms the points of a chunk at once, and works out the new value of each mark.

use std::ops::Range;

use datumsync_error::Result;
use datumsync_geodesy::PointFault;

use crate::Settings;
use crate::edits::Edits;
use crate::geometry::{Bounds, Local, Vector, is_origin, length, times, turned};
use crate::mark::{Figure, Hold, Mark, Marks, Space, Unit};
use crate::secrecy::AT_ORIGIN;

/// In metres. Over less, rounding would show in a scale; over more, a probe may leave the transformation's area.
const STEPS: Range<f64> = 16.0..4096.0;

pub struct Mover<'a> {
    settings: &'a Settings<'a>,
    /// With secret parameters, a point that is not drawn and lies outside these is a default that anyone can guess.
    surroundings: Bounds,
    axes: [Vec<f64>; 3],
    faults: Vec<PointFault>,
    /// In the target's units.
    pub shape_error: f64,
}

impl<'a> Mover<'a> {
    pub fn new(settings: &'a Settings, surroundings: Bounds) -> Mover<'a> {
        Mover { settings, surroundings, axes: Default::default(), faults: Vec::new(), shape_error: 0.0 }
    }

    /// Returns the groups of each entity that cannot be moved, and why.
    pub fn place(&mut self, marks: &Marks, edits: &mut Edits) -> Result<Vec<(Range<usize>, &'static str)>> {
        self.axes.iter_mut().for_each(Vec::clear);
        let mut starts = Vec::with_capacity(marks.figures.len());
        for figure in &marks.figures {
            starts.push(self.axes[0].len());
            let own = &marks.marks[figure.marks.clone()];
            if let Some((anchor, step)) = self.probed(figure, own) {
                Local::probes(anchor, step).for_each(|probe| self.push(probe));
            }
            own.iter().filter_map(transformed_point).for_each(|point| self.push(point));
        }
        self.transform()?;
        let mut faulty: Vec<(Range<usize>, _)> = Vec::new();
        for (figure, start) in marks.figures.iter().zip(starts) {
            if let Err(reason) = self.place_figure(figure, &marks.marks[figure.marks.clone()], start, edits)
                && faulty.last().is_none_or(|(entity, _)| *entity != figure.entity)
            {
                faulty.push((figure.entity.clone(), reason));
            }
        }
        Ok(faulty)
    }

    /// At the first of the `places` where the transformation holds.
    pub fn local(&mut self, places: impl IntoIterator<Item = Vector>) -> Result<Option<Local>> {
        let step = STEPS.start * self.settings.metre();
        for place in places {
            self.axes.iter_mut().for_each(Vec::clear);
            Local::probes(place, step).for_each(|probe| self.push(probe));
            self.transform()?;
            if let Ok(local) = self.fit(place, step, 0) {
                return Ok(Some(local));
            }
        }
        Ok(None)
    }

    fn push(&mut self, point: Vector) {
        self.axes.iter_mut().zip(point).for_each(|(axis, value)| axis.push(value));
    }

    fn transform(&mut self) -> Result<()> {
        let [east, north, height] = &mut self.axes;
        self.faults = (self.settings.transform)(east, north, height)?;
        self.faults.iter().for_each(|fault| (east[fault.index], north[fault.index]) = (f64::NAN, f64::NAN));
        Ok(())
    }

    fn image(&self, index: usize) -> Result<Vector, &'static str> {
        match self.faults.get(self.faults.partition_point(|fault| fault.index < index)) {
            Some(fault) if fault.index == index => Err(fault.reason),
            _ => Ok(self.axes.each_ref().map(|axis| axis[index])),
        }
    }

    fn fit(&self, anchor: Vector, step: f64, start: usize) -> Result<Local, &'static str> {
        self.image(start)?;
        Local::fit(anchor, step, std::array::from_fn(|probe| self.axes.each_ref().map(|axis| axis[start + probe])))
    }

    /// Where and over what distance the figure's scale and rotation are measured, if it needs them.
    fn probed(&self, figure: &Figure, marks: &[Mark]) -> Option<(Vector, f64)> {
        let anchor =
            figure.anchor.or_else(|| marks.iter().find_map(transformed_point)).filter(|_| figure.needs_local)?;
        let metre = self.settings.metre();
        Some((anchor, figure.reach.max(STEPS.start * metre).min(STEPS.end * metre)))
    }

    fn place_figure(
        &mut self,
        figure: &Figure,
        marks: &[Mark],
        mut next: usize,
        edits: &mut Edits,
    ) -> Result<(), &'static str> {
        figure.fault.map_or(Ok(()), Err)?;
        let mut local = None;
        if let Some((anchor, step)) = self.probed(figure, marks) {
            // Without an anchor of its own, nothing of it is drawn.
            local =
                self.fit(anchor, step, next).map(Some).or_else(|why| figure.anchor.map_or(Ok(None), |_| Err(why)))?;
            next += 5;
        }
        let (plane, turn) = local.map_or((figure.plane, 0.0), |local| local.plane(&figure.plane));
        let is_secret = self.settings.is_secret;
        for mark in marks {
            let Mark::Point { triple, world, space, hold } = mark else {
                local.iter().for_each(|local| adjust(mark, local, plane.in_plane(local.to)[2], turn, edits));
                continue;
            };
            let carried = || local.map(|local| local.point_with(&figure.plane, *world));
            let image = match hold {
                Hold::Exact | Hold::Carried if is_secret && is_origin(*world) => return Err(AT_ORIGIN),
                Hold::Exact => Some(self.image(next)?),
                Hold::Carried => carried(),
                Hold::Loose if is_secret && (is_origin(*world) || !self.surroundings.holds(*world)) => None,
                Hold::Loose => self.image(next).ok().or_else(carried),
            };
            next += usize::from(*hold != Hold::Carried);
            match image.map(|image| if *space == Space::Plane { plane.in_plane(image) } else { image }) {
                Some(image) if *space == Space::Plane && plane.is_tilted() => edits.set_xyz(triple, image),
                Some([x, y, _]) => edits.set_xy(triple, [x, y]),
                None if is_secret => edits.set_xy(triple, [0.0; 2]),
                None => {}
            }
        }
        if let Some(local) = local {
            // Heights are kept while lengths are scaled, which strains what is tilted.
            let slope = if plane.is_tilted() { (local.scale - 1.0).abs() * length(plane.normal()) } else { 0.0 };
            self.shape_error = self.shape_error.max((local.strain + slope) * figure.reach);
        }
        Ok(())
    }
}

fn transformed_point(mark: &Mark) -> Option<Vector> {
    match mark {
        Mark::Point { world, hold: Hold::Exact | Hold::Loose, .. } => Some(*world),
        _ => None,
    }
}

/// `elevation` is that of the figure's new plane, in which angles grow by `turn`.
fn adjust(mark: &Mark, local: &Local, elevation: f64, turn: f64, edits: &mut Edits) {
    match *mark {
        Mark::Point { .. } => {}
        Mark::Vector(triple, Space::World) => edits.set_xyz(&triple, local.vector(triple.values())),
        Mark::Vector(triple, Space::Plane) => {
            let [x, y, _] = times(turned(triple.values(), turn), local.scale);
            edits.set_xy(&triple, [x, y]);
        }
        Mark::Direction(triple) => edits.set_xyz(&triple, local.direction(triple.values())),
        Mark::Normal(triple) => edits.set_xyz(&triple, local.normal(triple.values())),
        Mark::Length(field) => edits.set(field, field.value * local.scale),
        Mark::Elevation(field) => edits.set(field, elevation),
        Mark::Angle(..) if turn == 0.0 => {}
        Mark::Angle(field, unit) => edits.set(
            field,
            match unit {
                Unit::Bearing => (field.value + turn.to_degrees()).rem_euclid(360.0),
                Unit::Degrees => field.value + turn.to_degrees(),
                Unit::ClockwiseDegrees => field.value - turn.to_degrees(),
                Unit::Radians => field.value + turn,
            },
        ),
    }
}
