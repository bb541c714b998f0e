//! A geodatabase table's aliases and domains, as the rows in which a GeoPackage keeps such things.

use std::collections::{BTreeSet, HashSet};

use serde_json::{Value as Json, json};

use crate::Items;
use crate::xml::{each_element, element};

pub fn geopackage_schema(items: &Items, table: &str) -> Json {
    let (mut columns, mut aliases, mut used) = (Vec::new(), HashSet::new(), BTreeSet::new());
    for field in each_element(items.definition(table), "GPFieldInfoEx") {
        let name = element(field, "Name");
        let alias = element(field, "AliasName").filter(|alias| Some(alias) != name.as_ref());
        let domain = element(field, "DomainName").filter(|domain| !constraints(items, domain).is_empty());
        if alias.is_some() || domain.is_some() {
            // GDAL shows `name` as the alias, but only `title` may repeat within a table.
            let unique = alias.clone().filter(|alias| aliases.insert(alias.clone()));
            columns.push(json!({"column_name": name, "name": unique, "title": alias, "constraint_name": domain}));
            used.extend(domain);
        }
    }
    let domains: Vec<Json> = used.iter().flat_map(|domain| constraints(items, domain)).collect();
    json!({"data_columns": columns, "domains": domains})
}

/// None for a range of times, which a GeoPackage cannot hold.
fn constraints(items: &Items, name: &str) -> Vec<Json> {
    let xml = items.domain(name);
    let row = |kind, value, [min, max]: [Option<Json>; 2], description| {
        let is_inclusive = min.as_ref().map(|_| 1);
        json!({
            "constraint_name": name, "constraint_type": kind, "value": value, "min": min,
            "min_is_inclusive": is_inclusive, "max": max, "max_is_inclusive": is_inclusive, "description": description,
        })
    };
    let number = |side| {
        let number: f64 = element(xml, side)?.parse().ok()?;
        Some(if number as i64 as f64 == number { json!(number as i64) } else { json!(number) })
    };
    if let ends @ [Some(_), Some(_)] = ["MinValue", "MaxValue"].map(number) {
        return vec![row("range", None, ends, element(xml, "Description"))];
    }
    let mut seen = HashSet::new();
    let codes =
        each_element(xml, "CodedValue").map(|code| (element(code, "Code").unwrap_or_default(), element(code, "Name")));
    codes
        .filter(|(code, _)| seen.insert(code.clone()))
        .map(|(code, label)| row("enum", Some(code), [None, None], label))
        .collect()
}
