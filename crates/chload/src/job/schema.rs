//! The JSON Schema of job files, made from the declarations of their keys.

use serde_json::{Map, Value, json};

use super::table::JobTableOptions;
use crate::options::ConnectionOptions;
use crate::options::declare::{Declaration, Declared, Offered};
use crate::options::keys::options_of_a_write;
use crate::options::staging::Staging;
use crate::options::value::Form;

/// It knows each key and the shape of its value, and not which keys go together.
pub fn job_schema() -> Value {
    let table = json!({"$ref": "#/definitions/table"});
    json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "A chload job",
        "type": "object",
        "properties": {
            "connection": section(ConnectionOptions::OPTIONS),
            "defaults": table,
            "staging": {"$ref": "#/definitions/staging"},
            "table": {"type": "array", "items": table, "minItems": 1},
        },
        "required": ["table"],
        "additionalProperties": false,
        "definitions": {
            "table": section(JobTableOptions::OPTIONS.iter().chain(options_of_a_write())),
            "staging": section(Staging::OPTIONS),
            "variable": {"type": "string", "pattern": "\\$\\{"},
        },
    })
}

fn section<'a>(options: impl IntoIterator<Item = &'a Declaration>) -> Value {
    let mut properties = Map::new();
    for option in options.into_iter().filter(|option| option.offered != Offered::InPython) {
        let mut property = shape(option.form);
        property["description"] = option.doc.trim().into();
        for key in [option.key].iter().chain(option.aliases) {
            properties.insert((*key).to_owned(), property.clone());
            properties.insert(key.replace('_', "-"), property.clone());
        }
    }
    json!({"type": "object", "properties": properties, "additionalProperties": false})
}

fn shape(form: Form) -> Value {
    let variable = json!({"$ref": "#/definitions/variable"});
    match form {
        Form::Switch | Form::OptionalSwitch => json!({"anyOf": [{"type": "boolean"}, variable]}),
        Form::SwitchOrText => json!({"type": ["boolean", "string"]}),
        Form::Word(words) => json!({"anyOf": [{"enum": words}, variable]}),
        Form::Text => json!({"type": ["string", "number", "boolean", "object"]}),
        Form::Path => json!({"type": "string"}),
        Form::Paths => json!({"type": ["string", "array"], "items": {"type": "string"}}),
        Form::List => json!({"type": ["string", "number", "boolean", "array"]}),
        Form::Pairs => json!({"type": "object"}),
        Form::Secret => json!({"type": ["string", "object"]}),
        Form::Staging => json!({"anyOf": [{"type": "string"}, {"$ref": "#/definitions/staging"}]}),
    }
}
