//! Adapts a server's tool names and parameter schemas to what every model provider accepts.

use std::collections::HashMap;

use ring::digest::{SHA256, digest};
use serde_json::{Map, Value};

use super::repair::repair_root;

const MAX_NAME_BYTES: usize = 64;
const NAME_DIGEST_BYTES: usize = 3;
const MAX_SCHEMA_BYTES: usize = 32 * 1024;
const MAX_REFERENCE_DEPTH: usize = 8;
/// What each value counts for the quotes or brackets around it.
const VALUE_OVERHEAD_BYTES: usize = 2;

/// The name by which the model knows a tool. A name that had to be altered ends in a digest of the
/// original, which keeps it distinct, and the same on every start.
pub fn tool_name(server: &str, tool: &str) -> String {
    safe_name(format!("{server}_{tool}"), tool)
}

fn safe_name(full_name: String, original: &str) -> String {
    let mut safe_name = full_name.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if safe_name == full_name && full_name.len() <= MAX_NAME_BYTES {
        return full_name;
    }

    let mut suffix = String::from("_");
    for byte in &digest(&SHA256, original.as_bytes()).as_ref()[..NAME_DIGEST_BYTES] {
        suffix += &format!("{byte:02x}");
    }
    safe_name.truncate(MAX_NAME_BYTES - suffix.len());
    safe_name + &suffix
}

/// The schema with its mistakes mended, and with local references inlined. One that is too large
/// becomes "any object".
pub fn parameters(schema: &Map<String, Value>) -> Value {
    let root = Value::Object(schema.clone());
    let mut inliner = Inliner {
        root: &root,
        open_references: vec!["#"],
        remaining_bytes: MAX_SCHEMA_BYTES,
    };
    repair_root(&inliner.inline(&root).unwrap_or_default())
}

/// Renames the arguments whose names Anthropic refuses, such as `$filter` or `城市`. Returns the
/// server's name for each new one.
pub fn rename_arguments(parameters: &mut Value) -> HashMap<String, String> {
    let mut originals = HashMap::new();
    let mut properties = Map::new();
    for (name, property) in parameters["properties"].as_object().into_iter().flatten() {
        let new_name = safe_name(name.clone(), name);
        let mut property = property.clone();
        if new_name != *name {
            let description = property["description"].as_str().unwrap_or_default();
            property["description"] = format!("{name}: {description}").into();
            originals.insert(new_name.clone(), name.clone());
        }
        properties.insert(new_name, property);
    }
    parameters["properties"] = properties.into();

    let required = parameters.get_mut("required").and_then(Value::as_array_mut);
    for entry in required.into_iter().flatten() {
        let name = entry.as_str().unwrap_or_default();
        *entry = safe_name(name.into(), name).into();
    }
    originals
}

/// Replaces each `$ref` with its target. Every method returns `None` once the result is too large.
struct Inliner<'a> {
    root: &'a Value,
    /// The references that are being inlined, to detect a cycle.
    open_references: Vec<&'a str>,
    /// There is a budget because a few references can expand exponentially.
    remaining_bytes: usize,
}

impl<'a> Inliner<'a> {
    fn inline(&mut self, value: &'a Value) -> Option<Value> {
        self.spend(VALUE_OVERHEAD_BYTES)?;
        match value {
            Value::Object(fields) => self.inline_object(fields),
            Value::Array(items) => items.iter().map(|item| self.inline(item)).collect(),
            other => self.copy_literal(other),
        }
    }

    fn inline_object(&mut self, fields: &'a Map<String, Value>) -> Option<Value> {
        let mut inlined = match fields.get("$ref").and_then(Value::as_str) {
            Some(reference) => self.inline_reference(reference)?,
            None => Map::new(),
        };

        for (key, value) in fields {
            self.spend(key.len())?;
            let value = match (key.as_str(), value) {
                ("$ref" | "$schema" | "$defs" | "definitions", _) => continue,
                ("default" | "const" | "enum" | "examples", _) => self.copy_literal(value)?,
                ("properties" | "patternProperties", Value::Object(properties)) => {
                    self.inline_properties(properties)?
                }
                _ => self.inline(value)?,
            };
            inlined.insert(key.clone(), value);
        }
        Some(inlined.into())
    }

    /// The fields of the reference's target. There are none if the reference is not local, is part
    /// of a cycle, or is nested too deeply.
    fn inline_reference(&mut self, reference: &'a str) -> Option<Map<String, Value>> {
        let pointer = reference.strip_prefix('#');
        let Some(target) = pointer.and_then(|pointer| self.root.pointer(pointer)) else {
            return Some(Map::new());
        };
        if self.open_references.contains(&reference)
            || self.open_references.len() > MAX_REFERENCE_DEPTH
        {
            return Some(Map::new());
        }

        self.open_references.push(reference);
        let target = self.inline(target)?;
        self.open_references.pop();
        match target {
            Value::Object(fields) => Some(fields),
            _ => Some(Map::new()),
        }
    }

    /// These keys are the names of arguments, so they are kept even if they look like keywords.
    fn inline_properties(&mut self, properties: &'a Map<String, Value>) -> Option<Value> {
        let mut inlined = Map::new();
        for (name, schema) in properties {
            self.spend(name.len())?;
            inlined.insert(name.clone(), self.inline(schema)?);
        }
        Some(inlined.into())
    }

    fn copy_literal(&mut self, value: &Value) -> Option<Value> {
        self.spend(value.to_string().len())?;
        Some(value.clone())
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.remaining_bytes = self.remaining_bytes.checked_sub(bytes)?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn names_are_valid_and_distinct() {
        let long = "x".repeat(70);
        let names = [
            "a_b",
            "a.b",
            "a/b",
            "查询",
            "删除",
            &long,
            &format!("{long}y"),
        ]
        .map(|tool| tool_name("s", tool));
        assert_eq!(names[0], "s_a_b");

        let valid = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
        for (index, name) in names.iter().enumerate() {
            assert!(valid.is_match(name), "{name}");
            assert!(!names[..index].contains(name), "{name}");
        }
    }

    #[test]
    fn references_are_inlined_and_cycles_are_cut() {
        let node = json!({"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}});
        let properties = json!({"definitions": {"$ref": "#/$defs/Node", "description": "d"}});
        let given = json!({"$schema": "x", "$defs": {"Node": node}, "properties": properties});
        let inlined = json!({"type": "object", "properties": {"next": {}}, "description": "d"});
        assert_eq!(
            parameters(given.as_object().unwrap()),
            json!({"type": "object", "properties": {"definitions": inlined}})
        );
    }

    #[test]
    fn a_schema_that_expands_too_far_becomes_any_object() {
        let mut definitions = Map::new();
        for level in 0..8 {
            let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
            definitions.insert(level.to_string(), json!({"anyOf": vec![next; 50]}));
        }
        let given = json!({"$ref": "#/$defs/0", "$defs": definitions});
        assert_eq!(
            parameters(given.as_object().unwrap()),
            json!({"type": "object", "properties": {}})
        );
    }

    #[test]
    fn an_argument_with_a_refused_name_gets_another_and_keeps_its_own_in_words() {
        let mut schema = json!({"properties": {"城市": {}, "days": {}}, "required": ["城市"]});
        let originals = rename_arguments(&mut schema);
        let new_name = schema["required"][0].as_str().unwrap();
        assert!(new_name.is_ascii() && originals.len() == 1);
        assert_eq!(originals[new_name], "城市");
        assert_eq!(schema["properties"][new_name]["description"], "城市: ");
    }
}
