//! The kinds of document, and their JSON Schemas.

use std::sync::{LazyLock, OnceLock};

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use super::chart_document::ChartDocument;
use super::cluster::{Cluster, Criterion, InheritedFields, Overlay, Recipe};
use super::component::ComponentDocument;
use super::contract::Contract;
use super::settings::Settings;
use super::shared::SharedSettings;
use crate::base::json::entries;

/// The kinds of document under `recipes/` and `overlays/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Component,
    Recipe,
    Overlay,
    Cluster,
    Chart,
    Contract,
    Criterion,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Component, Self::Recipe, Self::Overlay, Self::Cluster, Self::Chart, Self::Contract, Self::Criterion];

    pub fn name(self) -> String {
        format!("{self:?}")
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name() == name)
    }

    /// The schema of a document of this kind, without its `kind` field.
    pub fn schema(self) -> &'static Value {
        static SCHEMAS: [OnceLock<Value>; Kind::ALL.len()] = [const { OnceLock::new() }; Kind::ALL.len()];
        SCHEMAS[self as usize].get_or_init(match self {
            Self::Component => schema_of::<ComponentDocument>,
            Self::Recipe => layer_schema_of::<Recipe>,
            Self::Overlay => layer_schema_of::<Overlay>,
            Self::Cluster => layer_schema_of::<Cluster>,
            Self::Chart => schema_of::<ChartDocument>,
            Self::Contract => schema_of::<Contract>,
            Self::Criterion => schema_of::<Criterion>,
        })
    }

    /// The schema of a whole document, for editors.
    pub fn editor_schema(self) -> Value {
        let mut schema = self.schema().clone();
        schema["properties"]["kind"] = json!({"const": self.name()});
        schema
    }
}

/// Returns one schema for all documents under `recipes/` and `overlays/`. It branches on `kind`.
pub fn any_document_schema() -> Value {
    let case = |kind: Kind| json!({"if": {"properties": {"kind": {"const": kind.name()}}, "required": ["kind"]}, "then": kind.editor_schema()});
    json!({"$schema": "http://json-schema.org/draft-07/schema#", "title": "aicr document", "allOf": Kind::ALL.map(case)})
}

pub fn settings_schema() -> Value {
    layer_schema_of::<Settings>()
}

/// Returns the schema of `T` plus the fields that every layer has.
fn layer_schema_of<T: JsonSchema>() -> Value {
    static SHARED: LazyLock<[Value; 2]> =
        LazyLock::new(|| [schema_of::<InheritedFields>(), schema_of::<SharedSettings>()]);
    let mut schema = schema_of::<T>();
    for (name, property) in SHARED.iter().flat_map(|shared| entries(&shared["properties"])) {
        schema["properties"][name] = property.clone();
    }
    schema["additionalProperties"] = false.into();
    schema
}

fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>().to_value()
}
