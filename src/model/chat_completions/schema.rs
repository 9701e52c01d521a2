//! Tool schemas as Kimi takes them: no references, and a type on every property.

use serde_json::{Map, Value, json};

/// Bounds a schema that refers to itself, or to the same definitions over and over.
const MAX_REFERENCES: usize = 64;
const CHOICES: [&str; 3] = ["anyOf", "oneOf", "allOf"];

pub fn plain(schema: &Value) -> Value {
    inline(schema, schema, &mut Vec::new(), &mut { MAX_REFERENCES })
}

/// `open` holds the references that are being replaced.
fn inline<'a>(
    schema: &'a Value,
    root: &'a Value,
    open: &mut Vec<&'a str>,
    budget: &mut usize,
) -> Value {
    let mut plain = Map::new();
    if let Some(reference) = schema["$ref"].as_str() {
        let target = reference
            .strip_prefix('#')
            .and_then(|pointer| root.pointer(pointer));
        if let Some(target) = target.filter(|_| *budget > 0 && !open.contains(&reference)) {
            *budget -= 1;
            open.push(reference);
            plain = serde_json::from_value(inline(target, root, open, budget)).unwrap_or_default();
            open.pop();
        } else {
            plain.insert("type".into(), "object".into());
        }
    }
    let mut inner = |schema: &'a Value| inline(schema, root, open, budget);
    for (key, value) in schema.as_object().into_iter().flatten() {
        let value = match (key.as_str(), value) {
            ("$ref" | "$defs" | "definitions", _) => continue,
            ("properties", Value::Object(all)) => all
                .iter()
                .map(|(name, schema)| (name, inner(schema)))
                .collect(),
            ("items" | "additionalProperties", Value::Object(_)) => inner(value),
            (key, Value::Array(all)) if CHOICES.contains(&key) => {
                all.iter().map(&mut inner).collect()
            }
            _ => value.clone(),
        };
        plain.insert(key.clone(), value);
    }
    if !plain.contains_key("type") && !CHOICES.iter().any(|key| plain.contains_key(*key)) {
        plain.insert("type".into(), json!(guess_type(schema)));
    }
    plain.into()
}

fn guess_type(schema: &Value) -> &'static str {
    match schema.get("const").unwrap_or(&schema["enum"][0]) {
        Value::Number(_) => "number",
        Value::Bool(_) => "boolean",
        _ if schema.get("properties").is_some() => "object",
        _ if schema.get("items").is_some() => "array",
        _ => "string",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_replaced_and_types_are_added() {
        let node = json!({"properties": {"next": {"$ref": "#/$defs/node"}, "size": {"enum": [1]}}});
        let schema = json!({"type": "object", "properties": {"$ref": true, "a": {"$ref": "#/$defs/node"}}, "$defs": {"node": node}});
        let node = json!({"type": "object", "properties": {"next": {"type": "object"}, "size": {"enum": [1], "type": "number"}}});
        assert_eq!(
            plain(&schema),
            json!({"type": "object", "properties": {"$ref": {"type": "string"}, "a": node}})
        );
    }
}
