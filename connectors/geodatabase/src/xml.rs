//! Looks things up in the XML that defines an item.

pub const GLOBAL_ID: &str = "esriFieldTypeGlobalID";

/// The text of the first such element. The schema is flat and fixed, and has no CDATA.
pub fn element(xml: &str, name: &str) -> Option<String> {
    let (before, _) = xml.split_once(&format!("</{name}>"))?;
    let entities = [("&lt;", "<"), ("&gt;", ">"), ("&quot;", "\""), ("&apos;", "'"), ("&amp;", "&")];
    let text = before.rsplit('>').next()?.to_owned();
    Some(entities.iter().fold(text, |text, (entity, letter)| text.replace(entity, letter))).filter(|it| !it.is_empty())
}

/// What stands in each such element, which holds none of its own name.
pub fn each_element<'a>(xml: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    let (start, end) = (format!("<{name}"), format!("</{name}>"));
    let pieces: Vec<&str> = xml.split_inclusive(&end).filter(|piece| piece.ends_with(&end)).collect();
    pieces.into_iter().filter_map(move |piece| Some(piece.rsplit_once(&start)?.1))
}

/// Each field's name and type in a layer's definition.
pub fn field_types(xml: &str) -> impl Iterator<Item = (String, String)> {
    each_element(xml, "GPFieldInfoEx").filter_map(|field| element(field, "Name").zip(element(field, "FieldType")))
}

/// Whether a layer's definition says that its times are in UTC. Otherwise they have no zone.
pub fn is_in_utc(xml: &str) -> bool {
    is_true(xml, "IsTimeInUTC")
}

pub(crate) fn is_true(xml: &str, name: &str) -> bool {
    element(xml, name).is_some_and(|flag| flag.trim().eq_ignore_ascii_case("true"))
}

fn whole<'a>(xml: &'a str, name: &str) -> Option<&'a str> {
    let (start, end) = (xml.find(&format!("<{name}"))?, format!("</{name}>"));
    xml.get(start..start + xml[start..].find(&end)? + end.len())
}

/// The elements of a layer's definition that hold its subtypes, if it has any.
pub fn subtypes(xml: &str) -> Option<String> {
    element(xml, "SubtypeFieldName")?;
    Some(["SubtypeFieldName", "DefaultSubtypeCode", "Subtypes"].iter().filter_map(|name| whole(xml, name)).collect())
}

/// The field of the subtypes' codes, and those to which they give defaults or domains.
pub(crate) fn subtype_fields(xml: &str) -> Vec<String> {
    let Some(own) = subtypes(xml) else { return Vec::new() };
    let others = own.split_inclusive("</FieldName>").filter_map(|piece| element(piece, "FieldName"));
    let mut names: Vec<String> = element(&own, "SubtypeFieldName").into_iter().chain(others).collect();
    names.sort();
    names.dedup();
    names
}
