//! Reads and edits a coding agent's own settings files, which are TOML, or JSON that may hold
//! comments.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

// Both patterns also match strings, which are put back, so that nothing is removed from a string.
static COMMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"("(?:[^"\\]|\\.)*")|//[^\n]*|(?s:/\*.*?\*/)"#).expect("it is valid")
});
static TRAILING_COMMA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|,(\s*[\]}])"#).expect("it is valid"));

fn is_toml(file: &Path) -> bool {
    file.extension()
        .is_some_and(|extension| extension == "toml")
}

/// `None` unless `text` is a table, in the format that the name of `file` gives.
pub fn parse(file: &Path, text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}');
    if is_toml(file) {
        toml::from_str(text).ok()
    } else {
        parse_json(text)
    }
}

/// Reads a JSON object that may have comments and trailing commas.
pub fn parse_json(text: &str) -> Option<Value> {
    let text = COMMENT.replace_all(text, "$1");
    let text = TRAILING_COMMA.replace_all(&text, "$1$2");
    serde_json::from_str(&text).ok().filter(Value::is_object)
}

pub fn format(file: &Path, values: &Value) -> Option<String> {
    if is_toml(file) {
        toml::to_string(values).ok()
    } else {
        serde_json::to_string_pretty(values).ok()
    }
}

/// Removes what is at a dotted path. As its last step, `key=value` stands for the items of a list
/// that have that entry.
pub fn remove(value: &mut Value, path: &str) {
    match (value, path.split_once('.')) {
        (Value::Object(table), Some(("*", rest))) => {
            for inner in table.values_mut() {
                remove(inner, rest);
            }
        }
        (Value::Object(table), Some((step, rest))) => {
            if let Some(inner) = table.get_mut(step) {
                remove(inner, rest);
            }
        }
        (Value::Object(table), None) => {
            table.shift_remove(path);
        }
        (Value::Array(items), None) => {
            if let Some((key, unwanted)) = path.split_once('=') {
                items.retain(|item| item[key] != unwanted);
            }
        }
        _ => {}
    }
}

/// The values at a dotted path, in which `*` is any entry of a table or list.
pub fn find<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut found = vec![root];
    for step in path.split('.') {
        found = found
            .into_iter()
            .flat_map(|value| children(value, step))
            .collect();
    }
    found
}

fn children<'a>(value: &'a Value, step: &str) -> Vec<&'a Value> {
    match (value, step) {
        (Value::Object(table), "*") => table.values().collect(),
        (Value::Array(items), "*") => items.iter().collect(),
        _ => value.get(step).into_iter().collect(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_a_path_names_is_removed() {
        let mut values = json!({
            "a": {"x": {"b": 1, "c": 2}},
            "rules": [{"is": "allow"}, {"is": "deny"}],
            "d": 3,
        });
        for path in ["a.*.b", "rules.is=allow", "d.e", "f"] {
            remove(&mut values, path);
        }
        assert_eq!(
            values,
            json!({"a": {"x": {"c": 2}}, "rules": [{"is": "deny"}], "d": 3})
        );
    }

    #[test]
    fn comments_and_trailing_commas_are_removed_except_in_strings() {
        let text = "{ // why\n \"a\": \"http://x/*,]\\\"*/\", /* \"b\": 1,\n */ \"c\": [1, ], }";
        assert_eq!(
            parse_json(text),
            Some(json!({"a": "http://x/*,]\"*/", "c": [1]}))
        );
        assert_eq!(parse_json("[1]"), None);
    }
}
