//! Reads XML tag by tag, and any one element as a tree.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use datumsync_connector::{Error, Result};
use quick_xml::XmlVersion;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

use crate::Options;
use crate::text::{TextFile, TextReader, evidence, is_surely_utf_8};

const MAX_DEPTH: usize = 256;
const MAX_TREE_BYTES: u64 = 256 << 20;

/// A larger node is not kept, or in time every spare one would be as large.
const SPARE_CAPACITY: usize = 2048;

#[derive(Default)]
pub struct Node {
    /// Without its prefix.
    pub name: String,
    /// Names and values in turn, each ended by NUL, which XML cannot hold.
    attributes: String,
    pub text: String,
    pub children: Vec<Node>,
    /// Those between it and the next element.
    pub comments: String,
}

impl Node {
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut rest = self.attributes.as_str();
        let mut word = move || {
            let word = &rest[..rest.bytes().position(|byte| byte == 0)?];
            rest = &rest[word.len() + 1..];
            Some(word)
        };
        std::iter::from_fn(move || word().zip(word()))
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a Node> {
        self.children.iter().filter(move |child| child.name == name)
    }

    pub fn child(&self, name: &str) -> Option<&Node> {
        self.children.iter().find(|child| child.name == name)
    }

    /// The first element of that name at any depth.
    pub fn descendant(&self, name: &str) -> Option<&Node> {
        self.child(name).or_else(|| self.children.iter().find_map(|child| child.descendant(name)))
    }

    /// Whether it is text alone. A schema's field may be named like one of KML's own elements, such as `Model`.
    pub fn is_value(&self) -> bool {
        self.children.is_empty() && !self.text.trim().is_empty()
    }

    pub fn around(name: &str, child: Node) -> Node {
        Node { name: name.to_owned(), children: vec![child], ..Node::default() }
    }

    fn start(mut self, tag: &BytesStart) -> Result<Node> {
        self.name.push_str(tag.local_name().into_inner());
        // The check for repeated names takes time by the square of their number.
        for attribute in tag.attributes().with_checks(false) {
            let attribute = attribute.map_err(|_| malformed())?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0).map_err(|_| malformed())?;
            self.attributes.extend([attribute.key.0, "\0", &value, "\0"]);
        }
        Ok(self)
    }
}

pub fn damaged(cause: impl std::fmt::Display) -> Error {
    Error::data(cause).with_cure("check that it is whole, or export it again")
}

/// The parser's own messages quote the file.
fn malformed() -> Error {
    damaged("it is not well-formed XML")
}

/// The encoding that a file's declaration names, unless that is one of Unicode's own.
pub fn declared_encoding(path: &Path) -> Option<String> {
    let mut head = Vec::new();
    File::open(path).ok()?.take(200).read_to_end(&mut head).ok()?;
    let head = String::from_utf8_lossy(&head);
    let declaration = head.strip_prefix("<?xml").and_then(|rest| rest.split("?>").next());
    let declared = declaration.and_then(|own| own.split_once("encoding")?.1.split(['"', '\'']).nth(1));
    // Programs write that of UTF-8 or UTF-16 above text in any encoding.
    let declared = declared.filter(|name| !name.to_ascii_uppercase().starts_with("UTF"));
    // An editor that saves as UTF-8 leaves the declaration as it was.
    declared.filter(|_| !evidence(path).is_ok_and(|own| is_surely_utf_8(&own))).map(str::to_owned)
}

/// The file in the encoding that its declaration names, unless the user names one.
pub fn open(path: &Path, options: &Options) -> Result<TextFile> {
    let encoding = options.encoding.clone().or_else(|| declared_encoding(path));
    TextFile::open(path, &Options { encoding, ..options.clone() })
}

/// A text file as UTF-8.
struct Decoded {
    text: TextReader,
    /// How many bytes of the reader's window have been consumed.
    used: usize,
    failure: Option<Error>,
}

impl Decoded {
    #[cold]
    fn refill(&mut self) -> io::Result<()> {
        self.text.advance(std::mem::take(&mut self.used));
        while self.text.rest().is_empty() && !self.text.is_last() && self.failure.is_none() {
            self.failure = self.text.fill().err();
        }
        self.failure.as_ref().map_or(Ok(()), |_| Err(io::ErrorKind::InvalidData.into()))
    }
}

impl BufRead for Decoded {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.used == self.text.rest().len() {
            self.refill()?;
        }
        Ok(&self.text.rest().as_bytes()[self.used..])
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.used += bytes;
    }
}

impl Read for Decoded {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.fill_buf()?.read(buffer).inspect(|&bytes| self.consume(bytes))
    }
}

pub struct Parser {
    xml: quick_xml::Reader<Decoded>,
    buffer: Vec<u8>,
    depth: usize,
    /// Whether the open element is one such as `<a/>`.
    is_in_empty: bool,
    /// How far the tree that is being read may reach.
    limit: u64,
    rich: &'static [&'static str],
    /// Emptied nodes, whose memory is used again.
    spare: Vec<Node>,
    /// Since the last tag.
    comments: String,
    /// The text of the document's DOCTYPE. Nothing that it declares or names is used.
    pub doctype: String,
}

impl Parser {
    /// The content of `rich` elements is text, even if it has tags of HTML.
    pub fn new(file: &TextFile, rich: &'static [&'static str]) -> Result<Parser> {
        let xml = quick_xml::Reader::from_reader(Decoded { text: file.reader()?, used: 0, failure: None });
        let (buffer, spare, comments, doctype) = Default::default();
        Ok(Parser { xml, buffer, depth: 0, is_in_empty: false, limit: u64::MAX, rich, spare, comments, doctype })
    }

    /// The line that has been reached, for a message.
    pub fn place(&self) -> String {
        let Decoded { text, used, .. } = self.xml.get_ref();
        text.place(*used)
    }

    /// Takes a tree back, which makes the next one cheaper to read.
    pub fn recycle(&mut self, mut node: Node) {
        while let Some(child) = node.children.pop() {
            self.recycle(child);
        }
        [&mut node.name, &mut node.attributes, &mut node.text, &mut node.comments].into_iter().for_each(String::clear);
        if node.text.capacity() + node.children.capacity() < SPARE_CAPACITY {
            self.spare.push(node);
        }
    }

    /// The start of the open element's next child, or None at its end. At the top, that is the end of the file.
    pub fn next_child(&mut self) -> Result<Option<Node>> {
        self.read_on(&mut String::new(), false).map_err(|error| self.explain(error))
    }

    /// The rest of an element that has just started.
    pub fn tree(&mut self, start: Node) -> Result<Node> {
        self.limit = self.xml.buffer_position() + MAX_TREE_BYTES;
        let tree = self.complete(start);
        self.limit = u64::MAX;
        tree.map_err(|error| self.explain(error))
    }

    fn explain(&mut self, error: Error) -> Error {
        self.xml.get_mut().failure.take().unwrap_or_else(|| error.at(self.place()))
    }

    fn complete(&mut self, mut node: Node) -> Result<Node> {
        let is_rich = self.rich.contains(&node.name.as_str());
        loop {
            let child = self.read_on(&mut node.text, is_rich)?;
            if let Some(last) = node.children.last_mut().filter(|_| !self.comments.is_empty()) {
                last.comments = std::mem::take(&mut self.comments);
            }
            let Some(child) = child else { return Ok(node) };
            node.children.push(self.complete(child)?);
        }
    }

    fn read_on(&mut self, text: &mut String, tags_are_text: bool) -> Result<Option<Node>> {
        let own_depth = self.depth;
        self.comments.clear();
        if std::mem::take(&mut self.is_in_empty) {
            return Ok(None);
        }
        // Most text needs no more than a copy.
        let Decoded { text: window, used, .. } = self.xml.get_ref();
        let rest = window.rest().get(*used..).unwrap_or_default();
        let plain = memchr::memchr3(b'<', b'&', b'\r', rest.as_bytes()).unwrap_or(0);
        text.push_str(&rest[..plain]);
        self.xml.stream().consume(plain);
        loop {
            self.buffer.clear();
            let event = self.xml.read_event_into(&mut self.buffer).map_err(|_| malformed())?;
            if self.xml.buffer_position() > self.limit {
                return Err(Error::data("an element is larger than the limit of 256 MB").with_cure("split it"));
            }
            match event {
                Event::Start(_) if self.depth == MAX_DEPTH => return Err(damaged("it is nested more than 256 deep")),
                Event::Start(tag) => {
                    self.depth += 1;
                    if !tags_are_text {
                        return self.spare.pop().unwrap_or_default().start(&tag).map(Some);
                    }
                    text.extend(["<", &tag, ">"]);
                }
                Event::Empty(tag) if tags_are_text => text.extend(["<", &tag, "></", tag.name().0, ">"]),
                Event::Empty(tag) => {
                    self.is_in_empty = true;
                    return self.spare.pop().unwrap_or_default().start(&tag).map(Some);
                }
                Event::End(tag) => {
                    self.depth = self.depth.checked_sub(1).ok_or_else(malformed)?;
                    if self.depth < own_depth {
                        return Ok(None);
                    }
                    text.extend(["</", &tag, ">"]);
                }
                Event::Text(piece) => text.push_str(&piece.xml10_content()),
                Event::CData(piece) => text.push_str(&piece.xml10_content()),
                Event::GeneralRef(name) => match name.resolve_char_ref().map_err(|_| malformed())? {
                    Some(letter) => text.push(letter),
                    None => text.push_str(resolve_xml_entity(&name).ok_or_else(malformed)?),
                },
                Event::Comment(piece) => self.comments.extend([&piece, " "]),
                Event::DocType(piece) => self.doctype.push_str(&piece),
                Event::Eof if self.depth == 0 => return Ok(None),
                Event::Eof => return Err(damaged("it is cut short")),
                _ => {}
            }
        }
    }
}
