//! XML as pieces of its own text, so that what is not changed is copied to the byte.

use datumsync_connector::Result;
use quick_xml::Reader;
use quick_xml::events::Event;

use crate::unreadable;

#[derive(Clone, Copy)]
pub struct Element<'a> {
    /// The start tag, without its brackets.
    tag: &'a str,
    pub inside: &'a str,
    pub whole: &'a str,
}

impl<'a> Element<'a> {
    fn name(self) -> &'a str {
        self.tag.split(char::is_whitespace).next().unwrap_or_default()
    }

    /// The namespace prefix with its colon, or nothing.
    pub fn prefix(self) -> &'a str {
        &self.name()[..self.name().find(':').map_or(0, |colon| colon + 1)]
    }

    pub fn is(self, name: &str) -> bool {
        self.name()[self.prefix().len()..] == *name
    }

    /// Names, and values as they are spelled.
    pub fn attributes(self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let mut rest = &self.tag[self.name().len()..];
        std::iter::from_fn(move || {
            let (name, after) = rest.split_once('=')?;
            let quote = after.trim_start().chars().next()?;
            let value;
            (value, rest) = after.trim_start().strip_prefix(quote)?.split_once(quote)?;
            Some((name.trim(), value))
        })
    }

    /// Whatever its prefix.
    pub fn attribute(self, name: &str) -> Option<&'a str> {
        self.attributes().find(|(own, _)| own.rsplit(':').next() == Some(name)).map(|(_, value)| value)
    }

    /// Appends the element with other content, and without some attributes.
    pub fn respell(self, without: &[&str], more: &str, inside: &str, out: &mut String) {
        out.extend(["<", self.name()]);
        for (name, value) in self.attributes().filter(|(name, _)| !without.contains(name)) {
            let quote = if value.contains('"') { "'" } else { "\"" };
            out.extend([" ", name, "=", quote, value, quote]);
        }
        out.extend([more, ">", inside, "</", self.name(), ">"]);
    }
}

/// Copies `xml`, and lets `replace` append what stands for each outermost element of one of these names.
pub fn rewrite(
    xml: &str,
    names: &[&str],
    replace: &mut dyn FnMut(Element, &mut String) -> Result<()>,
) -> Result<String> {
    let (mut reader, mut out, mut copied) = (Reader::from_str(xml), String::with_capacity(xml.len()), 0);
    loop {
        let start = reader.buffer_position() as usize;
        let event = reader.read_event().map_err(unreadable)?;
        let content_start = reader.buffer_position() as usize;
        let tag = match &event {
            Event::Eof => return Ok(out + &xml[copied..]),
            Event::Start(_) | Event::Empty(_) => xml[start..content_start].trim_matches(['<', '/', '>']),
            _ => continue,
        };
        let mut element = Element { tag, inside: "", whole: "" };
        if !names.iter().any(|name| element.is(name)) {
            continue;
        }
        if let Event::Start(opening) = &event {
            let content = reader.read_to_end(opening.name()).map_err(unreadable)?;
            element.inside = &xml[content_start..content.end as usize];
        }
        let end = reader.buffer_position() as usize;
        element.whole = &xml[start..end];
        out.push_str(&xml[copied..start]);
        replace(element, &mut out)?;
        copied = end;
    }
}

pub fn each(xml: &str, name: &str, mut visit: impl FnMut(Element)) -> Result<()> {
    let mut look = |element: Element, _: &mut String| {
        visit(element);
        Ok(())
    };
    rewrite(xml, &[name], &mut look).map(drop)
}
