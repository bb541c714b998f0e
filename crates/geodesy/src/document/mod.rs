//! The parameter document.

pub(crate) mod fields;

use std::fmt;
use std::sync::Arc;

use datumsync_error::{At, Error, Result};
use serde_json::Value;
use zeroize::Zeroizing;

use crate::area::Area;
use crate::crs::Crs;
use crate::model::{Model, ModelName};
use fields::{Fields, numbers};

/// Parameters, control points or a sequence of documents. It may be secret, so it shows nothing of itself.
#[derive(Clone)]
pub struct Document(pub(crate) Arc<Contents>);

pub(crate) struct Contents {
    pub from_crs: Option<Crs>,
    pub to_crs: Option<Crs>,
    /// Where the document is valid, in the coordinates that it maps from.
    pub area: Option<Area>,
    pub body: Body,
    pub canonical: Zeroizing<Vec<u8>>,
}

pub(crate) enum Body {
    Parameters(ModelName, Model),
    Steps(Vec<Document>),
}

/// What `fit` adds to a document for people to read.
const REMARKS: [&str; 4] = ["accuracy", "residuals", "dropped", "ranking"];
const ANYWHERE: [&str; 3] = ["from_crs", "to_crs", "area"];
const WITH_PARAMETERS: [&str; 4] = ["model", "parameters", "convention", "degree"];
const WITH_STEPS: [&str; 1] = ["steps"];

impl Document {
    /// Reads a JSON document. An unknown, repeated or missing field is an error, and no error quotes a value.
    pub fn parse(bytes: &[u8]) -> Result<Document> {
        Document::read(&fields::parse_json(bytes)?)
    }

    /// The CRS that the parameters map from. Under `inverse` it is that of the run's target.
    pub fn from_crs(&self) -> Option<&Crs> {
        self.0.from_crs.as_ref().or_else(|| self.steps().first()?.from_crs())
    }

    /// The CRS that the parameters map to. Under `inverse` it is that of the run's source.
    pub fn to_crs(&self) -> Option<&Crs> {
        self.0.to_crs.as_ref().or_else(|| self.steps().last()?.to_crs())
    }

    fn steps(&self) -> &[Document] {
        if let Body::Steps(steps) = &self.0.body { steps } else { &[] }
    }

    fn read(json: &Value) -> Result<Document> {
        let every_field = [&ANYWHERE[..], &WITH_PARAMETERS, &WITH_STEPS, &REMARKS].concat();
        let fields = Fields::of(json, &every_field)?;
        let (own, body): (&[&str], fn(Fields) -> Result<Body>) = match fields.get("steps") {
            Some(_) => (&WITH_STEPS, read_steps),
            None => (&WITH_PARAMETERS, read_parameters),
        };
        let is_misplaced =
            |name: &&&str| ![own, &ANYWHERE, &REMARKS].concat().contains(name) && fields.get(name).is_some();
        if let Some(name) = every_field.iter().find(is_misplaced) {
            return Err(
                Error::parameters(format!("`{name}` does not go with `{}`", own[0])).with_cure("remove one of them")
            );
        }
        let mut canonical = Zeroizing::new(Vec::new());
        fields::write_canonical(json, &REMARKS, &mut canonical);
        Ok(Document(Arc::new(Contents {
            body: body(fields)?,
            from_crs: read_crs(fields, "from_crs")?,
            to_crs: read_crs(fields, "to_crs")?,
            area: fields.optional("area", "[west, south, east, north], each pair in rising order", |value| {
                <[f64; 4]>::try_from(numbers(value)?).ok().map(Area::from).filter(|area| area.is_sound())
            })?,
            canonical,
        })))
    }
}

impl fmt::Debug for Document {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("Document(..)")
    }
}

fn read_crs(fields: Fields, name: &str) -> Result<Option<Crs>> {
    let as_parameters = |error: Error| {
        Error::parameters(error.message()).with_cure(error.cure().unwrap_or("correct it")).at(format!("`{name}`"))
    };
    fields.text(name)?.map(|text| Crs::parse(text).map_err(as_parameters)).transpose()
}

fn read_steps(fields: Fields) -> Result<Body> {
    let steps =
        fields.required("steps", "a list of documents", |value| value.as_array().filter(|steps| !steps.is_empty()))?;
    let read = |(index, step)| Document::read(step).at(format!("step {}", index + 1));
    steps.iter().enumerate().map(read).collect::<Result<_>>().map(Body::Steps)
}

fn read_parameters(fields: Fields) -> Result<Body> {
    let name = ModelName::parse(fields.required("model", "the name of a model, in quotes", Value::as_str)?)?;
    Ok(Body::Parameters(name, Model::read(name, fields)?))
}
