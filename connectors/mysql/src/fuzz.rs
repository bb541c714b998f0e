//! Private parsers, for `crates/fuzz`. Each function returns whether its input was accepted.

use datumsync_connector::{Column, Result, Table, Value};
use serde::Deserialize;

use crate::capture::log::events::Scan;
use crate::capture::log::images::{Spelling, Watched};
use crate::catalog::{Attribute, Relation};
use crate::client::values::{Field, read_row};
use crate::codec::Codec;

const TYPES: [&str; 16] = [
    "bigint",
    "int unsigned",
    "bit(9)",
    "year",
    "double",
    "float(7,2)",
    "decimal(12,2)",
    "varchar(40)",
    "binary(4)",
    "date",
    "time(3)",
    "datetime(3)",
    "timestamp(6)",
    "uuid",
    "enum('a','b''c')",
    "set('a','b''c')",
];

pub fn geometry(wkb: &[u8]) -> bool {
    Codec::parse("geometry").fit(Value::Blob(wkb), &mut Vec::new()).is_ok()
}

/// Text is also read as the declaration of a type.
pub fn cell(value: Value) -> bool {
    Codec::parse(&value.to_string());
    TYPES.iter().filter(|declared| Codec::parse(declared).fit(value, &mut Vec::new()).is_ok()).count() > 0
}

/// A row of either protocol, and then the description of each column.
pub fn row(packets: &[&[u8]]) -> bool {
    let [row, fields @ ..] = packets else { return false };
    let Ok(fields) = fields.iter().map(|field| Field::parse(field)).collect::<Result<Vec<_>>>() else { return false };
    [false, true].map(|is_binary| read_row(&fields, is_binary, row, &mut Vec::new()).is_ok()).contains(&true)
}

pub(crate) struct NoServer;

impl Spelling for NoServer {
    fn fold(&self, name: &str) -> String {
        name.to_lowercase()
    }

    fn to_utf8(&mut self, _: &str, bytes: &[u8], text: &mut Vec<u8>) -> Result<()> {
        text.extend(String::from_utf8_lossy(bytes).bytes());
        Ok(())
    }
}

/// The table `d`.`t`, whose one column is its key.
fn watched(declared: &str) -> Result<Watched> {
    let (name, codec) = ("k".to_owned(), Codec::parse(declared));
    let table = Table { columns: vec![Column::new(&name, codec.kind())], key: vec![0], ..Table::default() };
    let (declared, derivation, remarks) = Default::default();
    let mut relation = Relation::default();
    (relation.database, relation.name) = ("d".to_owned(), "t".to_owned());
    relation.attributes = vec![Attribute {
        name,
        ordinal: 0,
        declared,
        codec,
        nullable: false,
        is_generated: false,
        derivation,
        remarks,
    }];
    Watched::of(&NoServer, &relation, &table)
}

/// Events of the binary log, read for a key of each type at once.
pub fn log(events: &[&[u8]]) -> bool {
    let start = serde_json::json!({"start": {"file": "log.000001", "offset": 4}, "prepared": {}});
    let tables = TYPES.into_iter().map(watched).collect::<Result<Vec<_>>>();
    let (Ok(tables), Ok(start), mut server) = (tables, Deserialize::deserialize(start), NoServer) else { return false };
    let mut scan = Scan::new(&mut server, &tables, &start, Some("token"));
    events.iter().all(|event| scan.take(event).is_ok())
}
