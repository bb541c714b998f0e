//! Which field each column becomes, and what that costs.

use std::collections::HashSet;

use datumsync_connector::{Column, ColumnType, Limitation, Result, Table};
use datumsync_files::Options;
use encoding_rs::{Encoding, GB18030, GBK, UTF_8};

use super::{Field, cell};
use crate::encoding;
use crate::style::Style;

const NAME_BYTES: usize = 10;
pub const MAX_WIDTH: usize = 254;

/// The header's length has 16 bits.
const MAX_FIELDS: usize = 2046;

/// What ArcGIS opens.
const USUAL_MAX_FIELDS: usize = 255;

pub struct Planned {
    /// Its index in the table.
    pub source: usize,
    pub column: Column,
    pub name: Vec<u8>,
    /// As narrow as it starts. It grows with its values.
    pub field: Field,
    /// Whether the source has this very field, so that its bytes fit.
    pub is_verbatim: bool,
}

pub struct Plan {
    pub fields: Vec<Planned>,
    pub encoding: &'static Encoding,
    pub code_page: String,
    pub language: u8,
    pub limitations: Vec<Limitation>,
}

impl Plan {
    pub fn new(table: &Table, style: Option<&Style>, options: &Options) -> Result<Plan> {
        let own = style.map(|style| encoding::named(&style.encoding)).transpose()?;
        let encoding = options.encoding.as_deref().map(encoding::named).transpose()?.or(own).unwrap_or(UTF_8);
        let (code_page, language) = encoding::declare(encoding);
        let mut plan = Plan { fields: Vec::new(), encoding, code_page, language, limitations: Vec::new() };
        let same = style.filter(|_| own == Some(encoding));
        if let Some(style) = same {
            plan.language = style.language;
            plan.code_page = style.code_page.clone().unwrap_or(plan.code_page);
            // What is read as GBK may hold the rarer characters of its successor.
            plan.encoding = if encoding == GBK { GB18030 } else { encoding };
        }
        for (source, column) in table.columns.iter().enumerate() {
            let declared = column.declared.as_deref().filter(|_| style.is_some()).and_then(Field::parse);
            let declared =
                declared.filter(|field| field.column_type() == column.kind && b"CNFDL".contains(&field.letter));
            if let Some(field) = declared.or_else(|| plan.field_for(column)) {
                let is_verbatim = declared.is_some() && same.is_some();
                plan.fields.push(Planned { source, column: column.clone(), name: Vec::new(), field, is_verbatim });
            }
        }
        plan.name_fields();
        match plan.fields.len() {
            count if count > MAX_FIELDS => plan.limit(true, format!("a dBASE table holds at most {MAX_FIELDS} fields")),
            count if count > USUAL_MAX_FIELDS => {
                plan.limit(false, format!("some programs read only {USUAL_MAX_FIELDS} of its {count} fields"));
            }
            _ => {}
        }
        Ok(plan)
    }

    fn limit(&mut self, loses_data: bool, text: String) {
        self.limitations.push(Limitation { text, loses_data });
    }

    fn field_for(&mut self, column: &Column) -> Option<Field> {
        use ColumnType::*;
        let name = &column.name;
        Some(match column.kind {
            Geometry(_) => return None,
            Binary => {
                self.limit(true, format!("column {name:?} holds bytes, which a dBASE table cannot"));
                return None;
            }
            Boolean => Field::new(b'L', 1, 0),
            Int16 => Field::new(b'N', 6, 0),
            Int32 => Field::new(b'N', 9, 0),
            Int64 => Field::new(b'N', 18, 0),
            Float32 | Float64 => Field::new(b'N', 24, 15),
            Decimal { precision: Some(digits @ ..=40), scale: Some(scale @ 0..=38) } => {
                Field::new(b'N', digits as usize + 1 + usize::from(scale > 0), scale as usize)
            }
            Decimal { .. } => Field::new(b'N', 24, 15),
            Date => Field::new(b'D', 8, 0),
            Text { max_chars: Some(width @ 1..) } => Field::new(b'C', MAX_WIDTH.min(width as usize), 0),
            Text { .. } | Uuid | Json | Any | Other => Field::new(b'C', 32, 0),
            Time | Timestamp { .. } => {
                self.limit(false, format!("column {name:?} is stored as text, which keeps its time of day"));
                Field::new(b'C', 32, 0)
            }
        })
    }

    /// Names that fit are given out first, so that none of them has to yield to one that was shortened.
    fn name_fields(&mut self) {
        let encoding = self.encoding;
        let encode = |name: &str| {
            let mut bytes = Vec::new();
            cell::encode(name, encoding, &mut bytes).map(|()| bytes)
        };
        let mut taken = HashSet::new();
        for planned in &mut self.fields {
            let room = NAME_BYTES + usize::from(planned.is_verbatim);
            let whole = encode(&planned.column.name).ok().filter(|bytes| bytes.len() <= room && !bytes.contains(&0));
            planned.name = whole.filter(|_| taken.insert(planned.column.name.to_uppercase())).unwrap_or_default();
        }
        let (mut renamed, mut fits_in_gbk) = (Vec::new(), false);
        for planned in self.fields.iter_mut().filter(|planned| planned.name.is_empty()) {
            let whole = &planned.column.name;
            let usable = |letter: &char| *letter != '\0' && encode(&letter.to_string()).is_ok();
            let shortened = |number: usize| {
                let suffix = if number == 0 { String::new() } else { format!("_{number}") };
                let mut stem: String = whole.chars().filter(usable).take(NAME_BYTES).collect();
                while encode(&stem).map_or(0, |bytes| bytes.len()) + suffix.len() > NAME_BYTES {
                    stem.pop();
                }
                stem + &suffix
            };
            let name = (0..).map(shortened).find(|name| !name.is_empty() && taken.insert(name.to_uppercase()));
            let name = name.unwrap_or_default();
            planned.name = encode(&name).unwrap_or_default();
            renamed.push(format!("{whole:?} becomes {name:?}"));
            let (in_gbk, _, is_lacking) = GBK.encode(whole);
            fits_in_gbk |= !is_lacking && in_gbk.len() <= NAME_BYTES && whole.len() > NAME_BYTES;
        }
        if !renamed.is_empty() {
            let hint = if fits_in_gbk { "; --target-encoding GBK has room for five Chinese characters" } else { "" };
            self.limit(false, format!("a field's name has {NAME_BYTES} bytes, so {}{hint}", renamed.join(", ")));
        }
    }
}
