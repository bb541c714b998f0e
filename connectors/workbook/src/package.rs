//! Copies a workbook's zip archive, part by part. Its size was checked when it was read as a source.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;
use std::sync::mpsc;

use datumsync_connector::{At, Error, Result};
use datumsync_files::Output;
use quick_xml::escape::unescape;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

use crate::edits::Edits;
use crate::sheet::{Patch, SharedTexts};
use crate::{unreadable, xml};

const WORKBOOK: &str = "xl/workbook.xml";
const RELATIONS: &str = "xl/_rels/workbook.xml.rels";

/// Lists the cells with formulas. Excel builds it anew, and calls a file damaged if it is stale.
const CHAIN: &str = "calcChain";

/// Parts that keep their own copy of cells' values.
const CACHES: [&str; 4] = ["xl/charts/", "xl/pivotCache/", "xl/externalLinks/", "xl/revisions/"];

type Archive = ZipArchive<BufReader<File>>;

fn read(archive: &mut Archive, name: &str) -> Result<String> {
    let (part, mut text) = (archive.by_name(name).map_err(unreadable).at(name)?, String::new());
    let length = part.size();
    part.take(length).read_to_string(&mut text).map_err(unreadable).at(name)?;
    Ok(text.strip_prefix('\u{feff}').map(str::to_owned).unwrap_or(text))
}

/// The part that holds each sheet, and the one that holds the shared texts.
fn parts(archive: &mut Archive) -> Result<(BTreeMap<String, String>, Option<String>)> {
    let (mut targets, mut texts, mut sheets) = (HashMap::new(), None, BTreeMap::new());
    xml::each(&read(archive, RELATIONS)?, "Relationship", |relation| {
        let [id, kind, target] = ["Id", "Type", "Target"].map(|name| relation.attribute(name).unwrap_or_default());
        let part = target.strip_prefix('/').map_or_else(|| format!("xl/{target}"), str::to_owned);
        if kind.ends_with("/sharedStrings") {
            texts = Some(part.clone());
        }
        targets.insert(id.to_owned(), part);
    })?;
    xml::each(&read(archive, WORKBOOK)?, "sheet", |sheet| {
        let name = sheet.attribute("name").and_then(|name| unescape(name).ok()).map(String::from);
        sheets.extend(name.zip(sheet.attribute("id").and_then(|id| targets.remove(id))));
    })?;
    Ok((sheets, texts))
}

fn open(path: &Path) -> Result<Archive> {
    ZipArchive::new(BufReader::new(File::open(path)?)).map_err(unreadable)
}

pub fn sheet_count(path: &Path) -> Result<usize> {
    Ok(parts(&mut open(path)?)?.0.len())
}

pub fn copy(original: &Path, output: &Output, edits: Vec<(String, Edits)>, is_secret: bool) -> Result<()> {
    let mut archive = open(original)?;
    let mut names = Vec::new();
    for index in 0..archive.len() {
        names.push(String::from_utf8_lossy(archive.by_index_raw(index).map_err(unreadable)?.name_raw()).into_owned());
    }
    if is_secret && names.iter().any(|name| CACHES.iter().any(|cache| name.starts_with(cache))) {
        return Err(Error::data("its charts, pivot tables, links or revisions may hold source coordinates, which would give the secret parameters away")
            .with_cure("remove them from the source workbook, or write another format"));
    }
    let (sheets, shared) = parts(&mut archive)?;
    let placed =
        |(sheet, edits)| Ok((sheets.get(&sheet).ok_or_else(|| unreadable("a sheet's part is missing"))?, edits));
    let mut edits: HashMap<&String, Edits> = edits.into_iter().map(placed).collect::<Result<_>>()?;
    let mut out = ZipWriter::new(BufWriter::with_capacity(256 << 10, File::create(output.path()?)?));
    let mut texts = SharedTexts::default();
    // The shared texts come last, when it is known which of them no cell uses any more.
    let mut order: Vec<_> = names.iter().enumerate().filter(|(_, name)| !name.contains(CHAIN)).collect();
    order.sort_by_key(|(_, name)| Some(*name) == shared.as_ref());
    for (index, name) in order {
        let text = if sheets.values().any(|part| part == name) {
            let patch =
                Patch { edits: edits.remove(name).unwrap_or_default(), texts: &mut texts, clears_results: is_secret };
            let sheet = read(&mut archive, name)?;
            start_part(&mut out, name, &sheet)?;
            write_patched(patch, &sheet, &mut out)?;
            continue;
        } else if Some(name) == shared.as_ref() {
            clear_unused(&read(&mut archive, name)?, &texts, is_secret)?
        } else if [WORKBOOK, RELATIONS, "[Content_Types].xml"].contains(&name.as_str()) {
            demand_calculation(&read(&mut archive, name)?)?
        } else if is_secret && name.starts_with("docProps/thumbnail") {
            String::new()
        } else {
            out.raw_copy_file(archive.by_index_raw(index).map_err(unreadable)?).map_err(io::Error::from)?;
            continue;
        };
        start_part(&mut out, name, &text)?;
        out.write_all(text.as_bytes())?;
    }
    if !edits.is_empty() {
        return Err(unreadable("a sheet's part is missing"));
    }
    Ok(out.finish().map_err(io::Error::from)?.flush()?)
}

/// A part that is made from the `model` may grow to several times its size.
fn start_part(out: &mut ZipWriter<BufWriter<File>>, name: &str, model: &str) -> Result<()> {
    let options = SimpleFileOptions::default().compression_level(Some(3)).large_file(model.len() >> 30 > 0);
    Ok(out.start_file(name, options).map(drop).map_err(io::Error::from)?)
}

/// Compressing takes as long as patching, so the two run at once.
fn write_patched(mut patch: Patch, sheet: &str, out: &mut impl Write) -> Result<()> {
    let (send, pieces) = mpsc::sync_channel(8);
    std::thread::scope(|threads| {
        // If no piece is taken any more, writing has failed.
        let apply = move || patch.apply(sheet, |piece| drop(send.send(piece)));
        let patching = std::thread::Builder::new().name("sheet".to_owned()).spawn_scoped(threads, apply)?;
        pieces.into_iter().try_for_each(|piece: String| out.write_all(piece.as_bytes()))?;
        patching.join().map_err(|_| Error::system("rewriting a sheet failed"))?
    })
}

/// Old coordinates that were stored as text would otherwise stay in the file, unseen.
pub fn clear_unused(table: &str, texts: &SharedTexts, is_secret: bool) -> Result<String> {
    let mut index = 0;
    xml::rewrite(table, &["si"], |item, out| {
        if !texts.used.contains(&index) && (is_secret || texts.replaced.contains(&index)) {
            item.respell(&[], "", &format!("<{}t/>", item.prefix()), out);
        } else {
            out.push_str(item.whole);
        }
        index += 1;
        Ok(())
    })
}

/// Has formulas computed when the workbook is opened, and forgets the chain.
pub fn demand_calculation(part: &str) -> Result<String> {
    xml::rewrite(part, &["calcPr", "Override", "Relationship"], |element, out| {
        if element.is("calcPr") {
            element.respell(&["fullCalcOnLoad"], " fullCalcOnLoad=\"1\"", "", out);
        } else if !element.whole.contains(CHAIN) {
            out.push_str(element.whole);
        }
        Ok(())
    })
}
