//! Simplifies tool schemas for Kimi, which accepts no references and wants a type on every
//! property.

use serde_json::{Map, Value, json};

/// Bounds a schema that refers to itself, or to the same definitions over and over.
const MAX_REFERENCES: usize = 64;
const COMBINATORS: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub fn simplify(schema: &Value) -> Value {
    let mut references_left = MAX_REFERENCES;
    inline(schema, schema, &mut Vec::new(), &mut references_left)
}

/// Replaces references by their targets. `open_references` holds those that are being replaced
/// further up, so that a cycle is noticed.
fn inline<'a>(
    schema: &'a Value,
    root: &'a Value,
    open_references: &mut Vec<&'a str>,
    references_left: &mut usize,
) -> Value {
    let mut simplified = Map::new();
    if let Some(reference) = schema["$ref"].as_str() {
        let target = reference
            .strip_prefix('#')
            .and_then(|pointer| root.pointer(pointer));
        if let Some(target) = target
            && *references_left > 0
            && !open_references.contains(&reference)
        {
            *references_left -= 1;
            open_references.push(reference);
            simplified =
                serde_json::from_value(inline(target, root, open_references, references_left))
                    .unwrap_or_default();
            open_references.pop();
        } else {
            simplified.insert("type".into(), "object".into());
        }
    }

    let mut inline_child =
        |schema: &'a Value| inline(schema, root, open_references, references_left);
    for (key, value) in schema.as_object().into_iter().flatten() {
        let value = match (key.as_str(), value) {
            ("$ref" | "$defs" | "definitions", _) => continue,
            ("properties", Value::Object(children)) => children
                .iter()
                .map(|(name, schema)| (name, inline_child(schema)))
                .collect(),
            ("items" | "additionalProperties", Value::Object(_)) => inline_child(value),
            (key, Value::Array(children)) if COMBINATORS.contains(&key) => {
                children.iter().map(&mut inline_child).collect()
            }
            _ => value.clone(),
        };
        simplified.insert(key.clone(), value);
    }

    if !simplified.contains_key("type")
        && !COMBINATORS.iter().any(|key| simplified.contains_key(*key))
    {
        simplified.insert("type".into(), json!(guess_type(schema)));
    }
    simplified.into()
}

fn guess_type(schema: &Value) -> &'static str {
    let example = schema.get("const").unwrap_or(&schema["enum"][0]);
    if example.is_number() {
        "number"
    } else if example.is_boolean() {
        "boolean"
    } else if schema.get("properties").is_some() {
        "object"
    } else if schema.get("items").is_some() {
        "array"
    } else {
        "string"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_replaced_and_types_are_added() {
        let node = json!({"properties": {"next": {"$ref": "#/$defs/node"}, "size": {"enum": [1]}}});
        let schema = json!({
            "type": "object",
            "properties": {"$ref": true, "a": {"$ref": "#/$defs/node"}},
            "$defs": {"node": node},
        });
        let node = json!({
            "type": "object",
            "properties": {"next": {"type": "object"}, "size": {"enum": [1], "type": "number"}},
        });
        assert_eq!(
            simplify(&schema),
            json!({"type": "object", "properties": {"$ref": {"type": "string"}, "a": node}})
        );
    }
}
