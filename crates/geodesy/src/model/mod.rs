//! The transformation models, one to a file.

pub(crate) mod affine;
pub(crate) mod ellipsoidal;
pub(crate) mod helmert;
pub(crate) mod polynomial;

use std::fmt;

use datumsync_error::{At, Error, Result};
use serde_json::{Value, json};

use crate::document::fields::{Fields, suggestion};
use affine::Affine;
use helmert::{Convention, Helmert};
use polynomial::Polynomial;

/// In radians.
pub(crate) const ARCSECOND: f64 = std::f64::consts::PI / 648_000.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelName {
    Similarity,
    Affine,
    Polynomial,
    BursaWolf,
    MolodenskyBadekas,
    Ellipsoidal7,
    Ellipsoidal7In3d,
    Ntv2,
    Tin,
    SameDatum,
}

const NAMES: [(ModelName, &str); 10] = [
    (ModelName::Similarity, "similarity"),
    (ModelName::Affine, "affine"),
    (ModelName::Polynomial, "polynomial"),
    (ModelName::BursaWolf, "bursa-wolf"),
    (ModelName::MolodenskyBadekas, "molodensky-badekas"),
    (ModelName::Ellipsoidal7, "ellipsoidal-7"),
    (ModelName::Ellipsoidal7In3d, "ellipsoidal-7-3d"),
    (ModelName::Ntv2, "ntv2"),
    (ModelName::Tin, "tin"),
    (ModelName::SameDatum, "same-datum"),
];

impl ModelName {
    pub(crate) fn parse(text: &str) -> Result<ModelName> {
        let unknown =
            || Error::parameters("the model is unknown").with_cure(suggestion(text, &NAMES.map(|(_, name)| name)));
        NAMES.iter().find(|(_, name)| *name == text).map(|(model, _)| *model).ok_or_else(unknown)
    }

    /// For a name from the command line or the pipeline file, which is no secret and no fault of the parameters.
    pub(crate) fn parse_setting(text: &str) -> Result<ModelName> {
        ModelName::parse(text).map_err(|error| {
            Error::usage(format!("there is no model {text}")).with_cure(error.cure().unwrap_or_default())
        })
    }

    /// Whether the model maps one grid to another with no regard to an ellipsoid.
    pub fn is_plane(self) -> bool {
        matches!(self, ModelName::Similarity | ModelName::Affine | ModelName::Polynomial)
    }

    pub fn has_seven_parameters(self) -> bool {
        use ModelName::*;
        matches!(self, BursaWolf | MolodenskyBadekas | Ellipsoidal7 | Ellipsoidal7In3d)
    }
}

impl fmt::Display for ModelName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(NAMES.iter().find(|(model, _)| model == self).map_or("", |(_, name)| name))
    }
}

/// The values of a model. Which of the models that share them is meant, its name says.
#[derive(Clone)]
pub(crate) enum Model {
    Affine(Affine),
    Polynomial(Polynomial),
    Helmert(Helmert),
    File(String),
    Nothing,
}

impl Model {
    pub fn write(&self, name: ModelName, convention: Convention) -> Value {
        match self {
            Model::Affine(affine) if name == ModelName::Similarity => affine.write_similarity(),
            Model::Affine(affine) => affine.write(),
            Model::Polynomial(polynomial) => polynomial.write(),
            Model::Helmert(helmert) => helmert.write(convention, name == ModelName::MolodenskyBadekas),
            Model::File(file) => json!({"file": file}),
            Model::Nothing => json!({}),
        }
    }

    pub fn read(name: ModelName, document: Fields) -> Result<Model> {
        let refuse = |field: &str| match document.get(field) {
            Some(_) => Err(Error::parameters(format!("`{field}` means nothing to {name}")).with_cure("remove it")),
            None => Ok(()),
        };
        if !name.has_seven_parameters() {
            refuse("convention")?;
        }
        if name != ModelName::Polynomial {
            refuse("degree")?;
        }
        if name == ModelName::SameDatum {
            if let Some(parameters) = document.get("parameters") {
                parameters
                    .as_object()
                    .filter(|given| given.is_empty())
                    .map_or_else(|| refuse("parameters"), |_| Ok(()))?;
            }
            return Ok(Model::Nothing);
        }
        let parameters = document.required("parameters", "an object in braces", Some)?;
        match name {
            ModelName::Similarity => Affine::read_similarity(parameters).map(Model::Affine),
            ModelName::Affine => Affine::read(parameters).map(Model::Affine),
            ModelName::Polynomial => {
                Polynomial::read(parameters, polynomial::read_degree(document)?).map(Model::Polynomial)
            }
            ModelName::Ntv2 | ModelName::Tin => Fields::of(parameters, &["file"])
                .and_then(|fields| fields.required("file", "a path in quotes", Value::as_str))
                .map(|file| Model::File(file.to_owned())),
            _ => Helmert::read(parameters, Convention::read(document)?, name == ModelName::MolodenskyBadekas)
                .map(Model::Helmert),
        }
        .at("`parameters`")
    }
}
