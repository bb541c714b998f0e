//! GDAL drops the white space that starts a GML text, and takes an empty text for NULL. Its option for the latter
//! makes 0 of an empty number. So where a file has such texts, GDAL reads a copy in which a guard starts each.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use datumsync_connector::Result;
use datumsync_files::Scratch;
use quick_xml::events::{BytesStart, Event};

use crate::ffi::{FieldDefinition, FieldType};

/// Unicode keeps this character for programs' own use.
const GUARD: char = '\u{fdd0}';

#[inline]
pub fn unguarded(text: &[u8]) -> &[u8] {
    text.strip_prefix(GUARD.encode_utf8(&mut [0; 4]).as_bytes()).unwrap_or(text)
}

/// A place for a guard. An element such as `<a/>` is opened up for it, and needs its name again.
struct Place {
    offset: u64,
    end_tag: Option<String>,
}

/// A folder with a guarded copy under the file's own name, if it needs one.
pub fn guarded_copy<'a>(path: &Path, fields: impl Iterator<Item = FieldDefinition<'a>>) -> Result<Option<Scratch>> {
    let (texts, others): (Vec<_>, Vec<_>) = fields.partition(|field| field.kind() == FieldType::Text);
    let others: HashSet<&[u8]> = others.iter().map(|field| field.name).collect();
    let names = texts.iter().map(|field| field.name).filter(|name| !others.contains(name)).collect();
    // What is not XML in UTF-8, such as an archive, is left to GDAL.
    let places = places(File::open(path)?, &names).filter(|places| !places.is_empty());
    places.map(|places| copy(path, places)).transpose()
}

fn copy(path: &Path, places: Vec<Place>) -> Result<Scratch> {
    let folder = Scratch::new()?;
    let copy = folder.path().join(path.file_name().unwrap_or_default());
    for schema in ["xsd", "gfs"].into_iter().filter(|schema| path.with_extension(schema).is_file()) {
        fs::copy(path.with_extension(schema), copy.with_extension(schema))?;
    }
    let (mut file, mut out, mut done) = (BufReader::new(File::open(path)?), BufWriter::new(File::create(copy)?), 0);
    for Place { offset, end_tag } in places {
        // Between plain files, `io::copy` would flush and call the kernel for every piece.
        io::copy(&mut (&mut file).take(offset - done), &mut out as &mut dyn Write)?;
        done = offset;
        write!(out, "{}&#{};", if end_tag.is_some() { ">" } else { "" }, u32::from(GUARD))?;
        if let Some(name) = end_tag {
            // The `>` of `/>` closes the end tag.
            file.read_exact(&mut [0])?;
            done += 1;
            write!(out, "</{name}")?;
        }
    }
    io::copy(&mut file, &mut out)?;
    out.flush()?;
    Ok(folder)
}

fn places(mut file: File, names: &HashSet<&[u8]>) -> Option<Vec<Place>> {
    // The parser leaves a byte-order mark out of its positions.
    let mut head = [0; 3];
    file.read_exact(&mut head).ok()?;
    let mark = if head == *b"\xef\xbb\xbf" { head.len() } else { 0 };
    let mut xml = quick_xml::Reader::from_reader(BufReader::with_capacity(64 << 10, head[mark..].chain(file)));
    let is_text = |tag: &BytesStart| {
        let is_geometry = matches!(tag.name().0, "gml:pos" | "gml:posList" | "gml:coordinates");
        !is_geometry && names.contains(tag.local_name().into_inner().as_bytes())
    };
    // With an attribute, such as `xsi:nil` or `xlink:href`, an empty element is no text.
    let is_bare = |tag: &BytesStart| tag.attributes().next().is_none();
    let starts_blank = |text: &str| text.starts_with(|first: char| first.is_ascii_whitespace());
    let (mut places, mut buffer) = (Vec::new(), Vec::new());
    // Where the content of the open text element starts, whether it needs a guard, and whether any of it has come.
    let (mut start, mut needs_guard, mut has_content) = (None, false, false);
    loop {
        buffer.clear();
        let event = xml.read_event_into(&mut buffer).ok()?;
        let offset = xml.buffer_position() + mark as u64;
        let is_blank = match event {
            Event::Eof => return Some(places),
            Event::Start(tag) => {
                start = is_text(&tag).then_some(offset);
                (needs_guard, has_content) = (start.is_some() && is_bare(&tag), false);
                continue;
            }
            Event::Empty(tag) => {
                start = None;
                if is_text(&tag) && is_bare(&tag) {
                    places.push(Place { offset: offset - 2, end_tag: Some(tag.name().0.to_owned()) });
                }
                continue;
            }
            Event::End(_) => {
                places.extend(start.take().filter(|_| needs_guard).map(|offset| Place { offset, end_tag: None }));
                continue;
            }
            Event::Text(text) => starts_blank(&text),
            Event::CData(text) => text.is_empty() || starts_blank(&text),
            Event::GeneralRef(name) => name.resolve_char_ref().ok()?.is_some_and(char::is_whitespace),
            _ => continue,
        };
        if !has_content {
            (needs_guard, has_content) = (is_blank, true);
        }
    }
}
