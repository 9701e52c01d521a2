//! Rewrites a tool's schema in the few keywords that even Gemini and Kimi accept. The tool still
//! checks its arguments, so a constraint that is left out costs at most a refused call.
//!
//! The schema has no references. An MCP tool's are inlined when the tool is listed.

use serde_json::{Map, Value, json};

pub fn to_plain(schema: &Value) -> Value {
    let unions = ["anyOf", "oneOf"].map(|key| schema[key].as_array());
    let mut branches: Vec<_> = unions.into_iter().flatten().flatten().collect();
    branches.retain(|branch| branch["type"] != "null");
    let is_union = schema.get("properties").is_none() && !branches.is_empty();

    let mut plain = match branches[..] {
        [only] if is_union => to_plain(only),
        // Neither provider takes other keywords beside a union.
        _ if is_union => {
            let branches: Vec<_> = branches.into_iter().map(to_plain).collect();
            return json!({"anyOf": branches});
        }
        _ => of_one_type(schema),
    };
    let description = describe(schema, &plain);
    if !description.is_empty() && plain.get("anyOf").is_none() {
        plain["description"] = description.into();
    }
    plain
}

fn of_one_type(schema: &Value) -> Value {
    let kind = type_of(schema);
    let mut plain = json!({"type": kind});
    if kind == "array" {
        plain["items"] = to_plain(&schema["items"]);
    }
    if let Some(properties) = schema["properties"].as_object()
        && kind == "object"
    {
        let properties = properties
            .iter()
            .map(|(name, property)| (name.clone(), to_plain(property)));
        plain["properties"] = Map::from_iter(properties).into();
        if schema["required"].is_array() {
            plain["required"] = schema["required"].clone();
        }
    }
    let choices = choices(schema);
    if kind == "string" && !choices.is_empty() && choices.iter().all(Value::is_string) {
        plain["enum"] = choices.into();
    }
    plain
}

fn type_of(schema: &Value) -> &str {
    let listed = schema["type"].as_array().into_iter().flatten();
    let mut named = listed.chain([&schema["type"]]).filter_map(Value::as_str);
    if let Some(kind) = named.find(|kind| *kind != "null") {
        return kind;
    }
    match choices(schema).first() {
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "boolean",
        _ if schema.get("properties").is_some() => "object",
        _ if schema.get("items").is_some() => "array",
        _ => "string",
    }
}

fn choices(schema: &Value) -> Vec<Value> {
    let listed = schema["enum"].as_array().into_iter().flatten();
    let choices = listed.chain(schema.get("const"));
    choices
        .filter(|choice| !choice.is_null())
        .cloned()
        .collect()
}

/// Only strings can be listed in `enum`, so other choices are named in words.
fn describe(schema: &Value, plain: &Value) -> String {
    let description = schema["description"].as_str().unwrap_or_default();
    let choices = choices(schema);
    if choices.is_empty() || plain.get("enum").is_some() {
        return description.into();
    }
    let with_choices = format!("{description} One of {}.", Value::from(choices));
    with_choices.trim_start().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_plain_keywords_are_left_and_every_value_has_a_type() {
        let cases = [
            (json!({}), json!({"type": "string"})),
            (
                json!({"type": ["null", "integer"], "exclusiveMinimum": 0, "enum": [1, 2]}),
                json!({"type": "integer", "description": "One of [1,2]."}),
            ),
            (
                json!({"const": "on", "format": "uri"}),
                json!({"type": "string", "enum": ["on"]}),
            ),
            (
                json!({"anyOf": [{"type": "null"}, {"items": {}}], "description": "d"}),
                json!({"type": "array", "items": {"type": "string"}, "description": "d"}),
            ),
            (
                json!({"type": "string", "oneOf": [{"type": "string"}, {"enum": [true]}]}),
                json!({"anyOf": [
                    {"type": "string"},
                    {"type": "boolean", "description": "One of [true]."},
                ]}),
            ),
            (
                json!({"properties": {"a": {}}, "required": ["a"], "additionalProperties": false}),
                json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}),
            ),
        ];
        for (schema, expected) in cases {
            assert_eq!(to_plain(&schema), expected);
        }
    }
}
