//! A file that a layer names.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An entry of `valuesFiles` or `varsFiles`: a path, or `{path, optional}`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileReference(Value);

impl JsonSchema for FileReference {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "FileReference".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({
            "type": ["string", "object"],
            "properties": {
                "path": {"description": "The file, relative to this one. It may use variables.", "type": "string"},
                "optional": {"description": "`true` skips the file if it does not exist.", "type": "boolean"},
            },
            "required": ["path"],
            "additionalProperties": false,
        })
    }
}
