//! A server's tool names and schemas, fitted to what every model provider accepts.

use ring::digest::{SHA256, digest};
use serde_json::{Map, Value, json};

const LONGEST_NAME: usize = 64;
const MAX_BYTES: usize = 32 * 1024;
const DEEPEST_REFERENCE: usize = 8;

/// A name that had to be altered ends in a digest of the original, which keeps it apart and the
/// same on every start.
pub fn name(server: &str, tool: &str) -> String {
    let whole = format!("{server}_{tool}");
    let mut fitted = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
    if fitted == whole && whole.len() <= LONGEST_NAME {
        return whole;
    }
    let tag: String = digest(&SHA256, tool.as_bytes()).as_ref()[..3]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    fitted.truncate(LONGEST_NAME - tag.len() - 1);
    format!("{fitted}_{tag}")
}

/// The schema without `$schema` and with local references written out. One too large becomes "any
/// object".
pub fn parameters(schema: &Map<String, Value>) -> Value {
    let root = Value::Object(schema.clone());
    let mut inliner = Inliner {
        root: &root,
        open: vec!["#"],
        room: MAX_BYTES,
    };
    let mut schema = match inliner.schema(&root) {
        Some(Value::Object(schema)) => schema,
        _ => Map::new(),
    };
    schema.insert("type".into(), "object".into());
    schema.entry("properties").or_insert(json!({}));
    schema.into()
}

struct Inliner<'a> {
    root: &'a Value,
    /// The references being written out, to notice a cycle.
    open: Vec<&'a str>,
    /// Bytes left, because a few references can expand exponentially.
    room: usize,
}

impl<'a> Inliner<'a> {
    fn schema(&mut self, value: &'a Value) -> Option<Value> {
        self.spend(2)?;
        let fields = match value {
            Value::Object(fields) => fields,
            Value::Array(items) => return items.iter().map(|item| self.schema(item)).collect(),
            other => return self.data(other),
        };
        let mut inlined = Map::new();
        if let Some(reference) = fields.get("$ref").and_then(Value::as_str)
            && let Some(target) = reference
                .strip_prefix('#')
                .and_then(|pointer| self.root.pointer(pointer))
            && !self.open.contains(&reference)
            && self.open.len() <= DEEPEST_REFERENCE
        {
            self.open.push(reference);
            if let Value::Object(target) = self.schema(target)? {
                inlined = target;
            }
            self.open.pop();
        }
        for (key, value) in fields {
            self.spend(key.len())?;
            let value = match (key.as_str(), value) {
                ("$ref" | "$schema" | "$defs" | "definitions", _) => continue,
                ("default" | "const" | "enum" | "examples", _) => self.data(value)?,
                // These keys are the arguments' names, which may look like keywords.
                ("properties" | "patternProperties", Value::Object(properties)) => {
                    self.spend(properties.keys().map(String::len).sum())?;
                    let inlined = properties
                        .iter()
                        .map(|(name, schema)| Some((name.clone(), self.schema(schema)?)));
                    inlined.collect::<Option<Map<_, _>>>()?.into()
                }
                _ => self.schema(value)?,
            };
            inlined.insert(key.clone(), value);
        }
        Some(inlined.into())
    }

    fn data(&mut self, value: &Value) -> Option<Value> {
        self.spend(value.to_string().len()).map(|()| value.clone())
    }

    fn spend(&mut self, bytes: usize) -> Option<()> {
        self.room = self.room.checked_sub(bytes)?;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_fit_and_stay_apart() {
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
        .map(|tool| name("s", tool));
        assert_eq!(names[0], "s_a_b");
        let fit = regex::Regex::new("^[A-Za-z0-9_-]{1,64}$").unwrap();
        assert!(
            names
                .iter()
                .enumerate()
                .all(|(index, name)| fit.is_match(name) && !names[..index].contains(name))
        );
    }

    #[test]
    fn references_are_written_out_and_cycles_cut() {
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
    fn a_schema_that_explodes_becomes_any_object() {
        let level = |n: usize| {
            (
                n.to_string(),
                json!({"anyOf": vec![json!({"$ref": format!("#/$defs/{}", n + 1)}); 50]}),
            )
        };
        let given = json!({"$ref": "#/$defs/0", "$defs": (0..8).map(level).collect::<Map<_, _>>()});
        assert_eq!(
            parameters(given.as_object().unwrap()),
            json!({"type": "object", "properties": {}})
        );
    }
}
