//! Mends what servers get wrong in a tool's schema. A provider refuses the whole request over one
//! such mistake, and with it every turn.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

const TYPES: [&str; 7] = [
    "string", "number", "integer", "boolean", "array", "object", "null",
];
/// What schemas that were written by hand call those types.
const TYPE_ALIASES: [(&str, &str); 6] = [
    ("str", "string"),
    ("int", "integer"),
    ("float", "number"),
    ("bool", "boolean"),
    ("list", "array"),
    ("dict", "object"),
];
const UNIONS: [&str; 2] = ["anyOf", "oneOf"];
/// Every provider takes these if they hold a number.
const BOUNDS: [&str; 8] = [
    "minimum",
    "maximum",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
];

/// The schema of all of a tool's arguments: one object, with no union at the top.
pub fn repair_root(schema: &Value) -> Value {
    let mut root = repair(schema);
    let mut variants: BTreeMap<&String, Vec<&Value>> = BTreeMap::new();
    let branches = UNIONS.iter().filter_map(|key| root[key].as_array());
    for part in [&root].into_iter().chain(branches.flatten()) {
        for (name, property) in part["properties"].as_object().into_iter().flatten() {
            let known = variants.entry(name).or_default();
            if !known.contains(&property) {
                known.push(property);
            }
        }
    }
    let mut properties = Map::new();
    for (name, known) in variants {
        let merged = match known[..] {
            [only] => only.clone(),
            _ => json!({"anyOf": known}),
        };
        properties.insert(name.clone(), merged);
    }
    root["type"] = "object".into();
    root["properties"] = properties.into();
    if let Some(fields) = root.as_object_mut() {
        fields.retain(|key, _| !UNIONS.contains(&key.as_str()) && key != "enum" && key != "const");
    }
    root
}

/// Keeps the keywords that are known to be safe, each only in its proper form.
fn repair(schema: &Value) -> Value {
    let schema = merge_all_of(schema);
    let mut repaired = Map::new();
    for (key, value) in &schema {
        let value = match (key.as_str(), value) {
            ("type", _) => repair_type(value),
            ("properties", Value::Object(properties)) => {
                let properties = properties.iter();
                Some(properties.map(|(name, one)| (name, repair(one))).collect())
            }
            ("items", Value::Array(tuple)) if !tuple.is_empty() => {
                Some(json!({"anyOf": tuple.iter().map(repair).collect::<Value>()}))
            }
            ("items" | "additionalProperties", Value::Object(_)) => Some(repair(value)),
            ("anyOf" | "oneOf", Value::Array(branches)) if !branches.is_empty() => {
                Some(branches.iter().map(repair).collect())
            }
            ("enum", Value::Array(choices)) if !choices.is_empty() => Some(value.clone()),
            ("description", Value::String(_))
            | ("additionalProperties", Value::Bool(_))
            | ("const" | "default", _) => Some(value.clone()),
            (key, Value::Number(_)) if BOUNDS.contains(&key) => Some(value.clone()),
            _ => None,
        };
        if let Some(value) = value {
            repaired.insert(key.clone(), value);
        }
    }

    let mut repaired = Value::Object(repaired);
    if repaired["type"].is_string() && schema.get("nullable") == Some(&Value::Bool(true)) {
        repaired["type"] = json!([repaired["type"], "null"]);
    }
    add_required(&mut repaired, &schema);
    describe_formats(&mut repaired, &schema);
    let listed = repaired["type"].as_array().into_iter().flatten();
    let is_array = listed
        .chain([&repaired["type"]])
        .any(|kind| kind == "array");
    if is_array && repaired.get("items").is_none() {
        repaired["items"] = json!({});
    }
    repaired
}

/// The schema's keywords, with those of the parts of its `allOf`.
fn merge_all_of(schema: &Value) -> Map<String, Value> {
    let mut merged = schema.as_object().cloned().unwrap_or_default();
    let parts = schema["allOf"].as_array().into_iter().flatten();
    for (key, value) in parts.flat_map(merge_all_of) {
        match (merged.get_mut(&key), value) {
            (Some(Value::Object(known)), Value::Object(more)) => known.extend(more),
            (Some(Value::Array(known)), Value::Array(more)) if key == "required" => {
                known.extend(more);
            }
            (Some(_), _) => {}
            (None, value) => {
                merged.insert(key, value);
            }
        }
    }
    merged
}

fn repair_type(given: &Value) -> Option<Value> {
    if let Some(listed) = given.as_array() {
        let kinds: Vec<_> = listed.iter().filter_map(repair_type).collect();
        return (!kinds.is_empty()).then(|| kinds.into());
    }
    let name = given.as_str()?.to_lowercase();
    let alias = TYPE_ALIASES.iter().find(|(alias, _)| *alias == name);
    let name = alias.map_or(name.as_str(), |(_, kind)| kind);
    TYPES.contains(&name).then(|| name.into())
}

/// Lists each property that exists and is required, as old schemas say in the property itself.
fn add_required(repaired: &mut Value, schema: &Map<String, Value>) {
    let listed = schema.get("required").and_then(Value::as_array);
    let properties = schema.get("properties").and_then(Value::as_object);
    let mut required = Vec::new();
    for (name, property) in properties.into_iter().flatten() {
        let is_listed = listed.is_some_and(|listed| listed.iter().any(|one| one == name));
        if is_listed || property["required"] == true {
            required.push(name.as_str());
        }
    }
    if !required.is_empty() {
        repaired["required"] = required.into();
    }
}

/// Providers differ in the formats and regular expressions that they know, so these become words.
fn describe_formats(repaired: &mut Value, schema: &Map<String, Value>) {
    for key in ["format", "pattern"] {
        if let Some(Value::String(value)) = schema.get(key) {
            let description = repaired["description"].as_str().unwrap_or_default();
            let description = format!("{description} ({key}: {value})");
            repaired["description"] = description.trim_start().into();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_known_mistake_is_mended() {
        let cases = [
            (
                json!({"type": "array"}),
                json!({"type": "array", "items": {}}),
            ),
            (
                json!({"type": ["List", "null"], "items": [{"type": "int"}]}),
                json!({"type": ["array", "null"], "items": {"anyOf": [{"type": "integer"}]}}),
            ),
            (json!(true), json!({})),
            (
                json!({"type": "string", "nullable": true}),
                json!({"type": ["string", "null"]}),
            ),
            (
                json!({"type": "any", "enum": [], "description": null}),
                json!({}),
            ),
            (
                json!({"minimum": 0, "exclusiveMinimum": true, "x-kind": 1}),
                json!({"minimum": 0}),
            ),
            (
                json!({"pattern": "^(?!-)", "description": "A name"}),
                json!({"description": "A name (pattern: ^(?!-))"}),
            ),
            (
                json!({"properties": {"a": {"required": true}, "b": {}}, "required": ["gone"]}),
                json!({"properties": {"a": {}, "b": {}}, "required": ["a"]}),
            ),
            (
                json!({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}),
                json!({"properties": {"a": {}, "b": {}}}),
            ),
        ];
        for (schema, expected) in cases {
            assert_eq!(repair(&schema), expected);
        }
    }

    #[test]
    fn a_union_at_the_top_becomes_one_object() {
        let branch = |name: &str| json!({"properties": {"by": {"const": name}, name: {}}, "required": [name]});
        let by = json!({"anyOf": [{"const": "id"}, {"const": "url"}]});
        assert_eq!(
            repair_root(&json!({"oneOf": [branch("id"), branch("url")]})),
            json!({"type": "object", "properties": {"by": by, "id": {}, "url": {}}})
        );
    }
}
