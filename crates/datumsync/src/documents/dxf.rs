//! CAD drawings.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use datumsync_connector::{At, Error, Result};
use datumsync_drawing::prj;
use datumsync_dxf::{Outcome, Settings};
use datumsync_engine::{Event, OnError, Reprojection};
use datumsync_files::FormatInfo;
use datumsync_geodesy as geodesy;

use super::{Family, Location, Task};
use crate::Pipeline;

const DXF: FormatInfo = FormatInfo {
    name: "dxf",
    title: "AutoCAD DXF",
    extensions: &["dxf"],
    reads: true,
    writes: true,
    holds_many_tables: false,
};

/// In metres. A smaller error of shape is not worth a note.
const NEGLIGIBLE: f64 = 1e-6;

pub struct Drawings;

pub fn is_dwg(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("dwg"))
}

impl Family for Drawings {
    fn formats(&self) -> &'static [FormatInfo] {
        &[DXF]
    }

    fn parts(&self, path: &Path) -> Option<Vec<PathBuf>> {
        Some(prj::own(path).into_iter().chain([path.to_owned()]).collect())
    }

    fn locate(&self, path: &Path) -> Result<Location> {
        let crs = prj::declared(prj::any(path).as_deref())?;
        let extent = datumsync_dxf::locate(File::open(path)?)?.map(|[east, north]| [east, north, east, north]);
        Ok(Location { crs, extent })
    }

    fn settings(&self, _pipeline: &Pipeline) -> String {
        String::new()
    }

    fn rewrite(&self, task: &Task) -> Result<Vec<String>> {
        let mut input = File::open(task.source)?;
        let mut output: Box<dyn Write> = match task.output {
            Some(path) => Box::new(File::create(path)?),
            None => Box::new(io::sink()),
        };
        let prj = prj::own(task.source).zip(task.output.map(|output| output.with_extension("prj")));
        let Some(reprojection) = task.reprojection else {
            io::copy(&mut input, &mut output)?;
            datumsync_dxf::check(File::open(task.source)?)?;
            prj.map(|(own, copy)| fs::write(copy, fs::read(own)?)).transpose()?;
            return Ok(Vec::new());
        };
        let unit = |crs: Option<&geodesy::Crs>| crs.map_or(1.0, geodesy::Crs::metres_per_unit);
        let outcome = reprojection.confine().run(|| {
            let settings = Settings {
                transform: &|east, north, height| move_level(reprojection, east, north, height),
                metres_per_source_unit: unit(reprojection.transformation.source_crs()),
                metres_per_target_unit: unit(reprojection.transformation.target_crs()),
                is_secret: reprojection.is_secret(),
                skips_faults: task.pipeline.target.on_error != OnError::Fail,
                progress: &|entities| {
                    task.control.notify(Event::Rows(entities));
                    task.control.go_on()
                },
            };
            datumsync_dxf::rewrite(input, output, &settings)
        })??;
        let target_crs = reprojection.transformation.target_crs().filter(|_| reprojection.crs.is_some());
        if let Some(((_, place), crs)) = prj.zip(target_crs) {
            fs::write(&place, crs.wkt_esri().unwrap_or_else(|| crs.wkt2())).at("its .prj file")?;
        }
        let notes = notes(&outcome);
        task.reject(outcome.rejects);
        let decode = |path: Vec<u8>| {
            String::from_utf8(path).unwrap_or_else(|other| encoding_rs::GBK.decode(other.as_bytes()).0.into_owned())
        };
        task.link(outcome.links.into_iter().map(decode));
        Ok(notes)
    }

    fn can_stand_in(&self, task: &Task) -> Result<bool> {
        Ok(task.reprojection.is_none())
    }
}

/// Heights take part as they do for tables, but must come out as they went in: an arc or a hatch has only one.
fn move_level(
    reprojection: &Reprojection,
    east: &mut [f64],
    north: &mut [f64],
    height: &[f64],
) -> Result<Vec<geodesy::PointFault>> {
    let mut after = height.to_vec();
    let faults = reprojection.apply(east, north, Some(&mut after))?;
    if height.iter().zip(&after).any(|(before, after)| (before - after).abs() > 0.0) {
        return Err(Error::usage("the heights of a drawing cannot be transformed")
            .with_cure("set `heights = \"keep\"` (--heights keep), or convert it to a table"));
    }
    Ok(faults)
}

fn notes(outcome: &Outcome) -> Vec<String> {
    let Outcome { shape_error, blanked, stale_labels, had_geographic_location, .. } = *outcome;
    let notes = [
        (shape_error >= NEGLIGIBLE).then(|| {
            let millimetres = shape_error * 1e3;
            format!("arcs, text and blocks keep their shapes; the largest shape error is {millimetres:.3} mm")
        }),
        (blanked > 0).then(|| {
            format!("values that repeat source coordinates in XDATA, objects or comments are set to zero ({blanked})")
        }),
        (stale_labels > 0).then(|| {
            format!("labels and ordinate dimensions still state coordinates of the old grid ({stale_labels})")
        }),
        (!outcome.links.is_empty()).then(|| {
            "its images and external references are moved like blocks, so they must go on naming unconverted files"
                .to_owned()
        }),
        had_geographic_location
            .then(|| "its geographic location, which described the old grid, is left out".to_owned()),
    ];
    notes.into_iter().flatten().collect()
}
