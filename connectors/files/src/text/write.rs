//! Writes a text format, given how it spells one row.

use std::io::Write;
use std::ops::Range;
use std::thread;

use datumsync_connector::{Batch, Cells, Error, Fault, Result};
use encoding_rs::{EncoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::{Charset, encoding_named};
use crate::{Output, Writer};

/// Fewer rows than this are not worth a thread.
const ROWS_PER_THREAD: usize = 200;

/// One column of a batch.
pub struct Field<'a> {
    pub cells: Cells<'a>,
    /// No text in it needs quotes or escapes. One pass over the column is much faster than a look at each cell.
    pub is_plain: bool,
}

pub trait RowText: Send + Sync + 'static {
    fn is_plain(&self, text: &[u8]) -> bool;

    /// Appends a row in UTF-8, or says why the format cannot hold it.
    fn push_row(&self, fields: &[Field], row: usize, out: &mut Vec<u8>) -> Result<(), String>;
}

/// What stands around the rows.
#[derive(Default)]
pub struct Framing {
    pub head: String,
    pub before_first: &'static str,
    pub between: &'static str,
    pub tail: String,
}

pub struct TextWriter<R> {
    stream: Box<dyn Write + Send>,
    speller: Speller<R>,
    framing: Framing,
    has_rows: bool,
    /// One for each thread.
    buffers: Vec<Vec<u8>>,
}

struct Speller<R> {
    rows: R,
    encoding: &'static Encoding,
    between: Vec<u8>,
}

impl<R: RowText> TextWriter<R> {
    /// Spelling coordinates costs more than all else in a run, so rows that `have_geometry` are shared among threads.
    pub fn create(
        output: &Output,
        charset: &Charset,
        framing: Framing,
        rows: R,
        have_geometry: bool,
    ) -> Result<TextWriter<R>> {
        let encoding = encoding_named(&charset.encoding)?;
        let threads = if have_geometry { thread::available_parallelism().map_or(1, usize::from) } else { 1 };
        let speller = Speller { rows, encoding, between: encode_whole(encoding, framing.between)? };
        let has_bom = charset.has_bom && [UTF_8, UTF_16LE, UTF_16BE].contains(&encoding);
        let head = encode_whole(encoding, &format!("{}{}", if has_bom { "\u{feff}" } else { "" }, framing.head))?;
        let mut stream = output.stream()?;
        stream.write_all(&head)?;
        Ok(TextWriter { stream, speller, framing, has_rows: false, buffers: vec![Vec::new(); threads] })
    }

    pub fn rows(&mut self) -> &mut R {
        &mut self.speller.rows
    }
}

impl<R: RowText> Speller<R> {
    /// Each row is preceded by what goes between two.
    fn spell(&self, fields: &[Field], rows: Range<usize>, out: &mut Vec<u8>) -> Vec<Fault> {
        // Only a column of mixed cells can hold text that is not UTF-8.
        let is_direct = self.encoding == UTF_8 && !fields.iter().any(|field| matches!(field.cells, Cells::Mixed(..)));
        let (mut faults, mut utf8) = (Vec::new(), Vec::new());
        out.clear();
        for row in rows {
            let start = out.len();
            out.extend_from_slice(&self.between);
            let result = if is_direct {
                self.rows.push_row(fields, row, out)
            } else {
                utf8.clear();
                self.rows.push_row(fields, row, &mut utf8).and_then(|()| {
                    encode(self.encoding, str::from_utf8(&utf8).map_err(|_| "a text is not valid UTF-8")?, out)
                })
            };
            if let Err(reason) = result {
                out.truncate(start);
                faults.push(Fault::new(row, reason));
            }
        }
        faults
    }
}

impl<R: RowText> Writer for TextWriter<R> {
    fn write(&mut self, batch: &Batch) -> Result<Vec<Fault>> {
        let speller = &self.speller;
        let field = |cells| {
            let is_plain = matches!(cells, Cells::Text(text) if speller.rows.is_plain(text.value_data()));
            Field { cells, is_plain }
        };
        let fields: &[Field] = &batch.cells()?.into_iter().map(field).collect::<Vec<_>>();
        let threads = (batch.rows / ROWS_PER_THREAD).clamp(1, self.buffers.len());
        let share = |part: usize| batch.rows * part / threads..batch.rows * (part + 1) / threads;
        let (own, others) = self.buffers[..threads].split_at_mut(1);
        let faults = thread::scope(|scope| {
            let spawn = |(out, part)| {
                thread::Builder::new().spawn_scoped(scope, move || speller.spell(fields, share(part), out))
            };
            let helpers = others.iter_mut().zip(1..).map(spawn).collect::<Result<Vec<_>, _>>()?;
            let mut faults = speller.spell(fields, share(0), &mut own[0]);
            for helper in helpers {
                faults.extend(helper.join().map_err(|_| Error::system("a thread that writes text failed"))?);
            }
            Result::<_>::Ok(faults)
        })?;
        for mut bytes in self.buffers[..threads].iter().map(Vec::as_slice).filter(|bytes| !bytes.is_empty()) {
            if !std::mem::replace(&mut self.has_rows, true) {
                self.stream.write_all(&encode_whole(speller.encoding, self.framing.before_first)?)?;
                bytes = &bytes[speller.between.len()..];
            }
            self.stream.write_all(bytes)?;
        }
        Ok(faults)
    }

    fn finish(mut self: Box<Self>) -> Result<()> {
        self.stream.write_all(&encode_whole(self.speller.encoding, &self.framing.tail)?)?;
        Ok(self.stream.flush()?)
    }
}

fn encode_whole(encoding: &'static Encoding, text: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    encode(encoding, text, &mut bytes)
        .map_err(|reason| Error::data(reason).at("the header").with_cure("write UTF-8, with --target-encoding"))?;
    Ok(bytes)
}

fn encode(encoding: &'static Encoding, text: &str, out: &mut Vec<u8>) -> Result<(), String> {
    if encoding == UTF_16LE || encoding == UTF_16BE {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        out.extend(text.encode_utf16().flat_map(bytes));
        return Ok(());
    }
    let (mut encoder, start) = (encoding.new_encoder(), out.len());
    out.resize(start + encoder.max_buffer_length_from_utf8_without_replacement(text.len()).unwrap_or(0), 0);
    let (result, _, written) = encoder.encode_from_utf8_without_replacement(text, &mut out[start..], true);
    out.truncate(start + written);
    match result {
        EncoderResult::Unmappable(letter) => {
            Err(format!("{} has no character U+{:04X}", encoding.name(), letter as u32))
        }
        _ => Ok(()),
    }
}
