//! A coding agent's own settings, which are TOML, or JSON that may hold comments.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

// Each matches strings too, and keeps them, so that nothing inside a string is taken out.
static COMMENT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|//[^\n]*|(?s:/\*.*?\*/)"#).expect("it is valid"));
static TRAILING_COMMA: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#"("(?:[^"\\]|\\.)*")|,(\s*[\]}])"#).expect("it is valid"));

fn is_toml(file: &Path) -> bool {
    file.extension().is_some_and(|extension| extension == "toml")
}

/// `None` unless `text` is a table, in the format that the name of `file` gives.
pub fn parse(file: &Path, text: &str) -> Option<Value> {
    let text = text.trim_start_matches('\u{feff}');
    if is_toml(file) { toml::from_str(text).ok() } else { parse_json(text) }
}

pub fn parse_json(text: &str) -> Option<Value> {
    let text = COMMENT.replace_all(text, "$1");
    let text = TRAILING_COMMA.replace_all(&text, "$1$2");
    serde_json::from_str(&text).ok().filter(Value::is_object)
}

/// The values at a dotted path, in which `*` is any entry of a table or list.
pub fn find<'a>(root: &'a Value, path: &str) -> Vec<&'a Value> {
    let mut found = vec![root];
    for step in path.split('.') {
        found = found.into_iter().flat_map(|value| children(value, step)).collect();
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
    fn comments_and_trailing_commas_go_and_strings_stay() {
        let text = "{ // why\n \"a\": \"http://x/*,]\\\"*/\", /* \"b\": 1,\n */ \"c\": [1, ], }";
        assert_eq!(parse_json(text), Some(json!({"a": "http://x/*,]\"*/", "c": [1]})));
        assert_eq!(parse_json("[1]"), None);
    }
}
