//! Reads a tool call that is nearly right as the call that was meant. The tool's name and schema
//! decide, and a call that has no one meaning is left for the tool to refuse.

use serde_json::{Map, Value};

const ANY_TYPE: &str = "any";
const MAX_NAME_BYTES: usize = 256;
const CUT_SHORT: &str = "The arguments end in the middle, as when the output limit is reached. \
                         Nothing was done. Do it in several smaller calls.";

/// The one of `names` that `typed` stands for, as `functions.read_file:0` or `Read File` may.
pub fn tool_name<'a>(typed: &str, names: &[&'a str]) -> Option<&'a str> {
    let letters = |name: &str| {
        name.to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    let without_markup = typed.split(['<', '(']).next()?;
    if without_markup.len() > MAX_NAME_BYTES {
        return None;
    }
    let mut words: Vec<_> = without_markup
        .split(['.', ':', '/', '=', ' '])
        .flat_map(|word| word.split("__"))
        .collect();
    while words
        .pop_if(|word| !word.contains(char::is_alphabetic))
        .is_some()
    {}

    // As few prefixes go as possible, since one may be the name of an MCP server.
    for start in 0..words.len() {
        let meant = letters(&words[start..].concat());
        let mut alike = names.iter().filter(|known| letters(known) == meant);
        if let Some(name) = alike.next() {
            return alike.next().is_none().then_some(name);
        }
    }
    None
}

/// The JSON `arguments`, with each value in the type that `schema` wants. The error is for the
/// model.
pub fn arguments(arguments: String, schema: &Value) -> Result<String, String> {
    let given: Value = match serde_json::from_str(&arguments) {
        Ok(given) => given,
        Err(error) if error.is_eof() && !arguments.trim().is_empty() => {
            return Err(CUT_SHORT.into());
        }
        Err(_) => return Ok(arguments),
    };
    let fitted = fit(given.clone(), schema);
    if fitted == given {
        return Ok(arguments);
    }
    Ok(fitted.to_string())
}

fn fit(value: Value, schema: &Value) -> Value {
    let choices = choices(schema);
    let mut value = value;
    if !choices.iter().any(|(kind, _)| has_type(&value, kind)) {
        let mut converted = choices.iter().filter_map(|(kind, _)| convert(&value, kind));
        value = converted.next().unwrap_or(value);
    }
    let mut fitting = choices.iter().filter(|(kind, _)| has_type(&value, kind));
    let (Some((_, schema)), None) = (fitting.next(), fitting.next()) else {
        return value;
    };

    match value {
        Value::Array(items) => {
            let items = items.into_iter();
            items.map(|item| fit(item, &schema["items"])).collect()
        }
        Value::Object(fields) => fit_fields(fields, schema).into(),
        Value::String(text) => fit_choice(text, schema),
        other => other,
    }
}

/// The types that `schema` allows, each with the schema that describes it.
fn choices(schema: &Value) -> Vec<(&str, &Value)> {
    let listed = schema["type"].as_array().into_iter().flatten();
    let own = listed.chain([&schema["type"]]).filter_map(Value::as_str);
    let unions = ["anyOf", "oneOf"].map(|key| schema[key].as_array());
    let branches = unions.into_iter().flatten().flatten();
    let mut found: Vec<_> = own.map(|kind| (kind, schema)).collect();
    found.extend(branches.flat_map(choices));
    if found.is_empty() {
        found.push((ANY_TYPE, schema));
    }
    found
}

fn has_type(value: &Value, kind: &str) -> bool {
    match value {
        _ if kind == ANY_TYPE => true,
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || (kind == "integer" && !number.is_f64()),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    }
}

fn convert(value: &Value, kind: &str) -> Option<Value> {
    let converted = match (value, kind) {
        (Value::Null, _) => return None,
        (Value::String(text), "boolean") => text.trim().to_lowercase().parse().ok()?,
        (Value::String(text), "array") if text.trim().is_empty() => Value::Array(Vec::new()),
        (Value::String(text), "array") if text.trim_start().starts_with('[') => {
            text.parse().ok()?
        }
        (single, "array") => vec![single.clone()].into(),
        (Value::String(text), _) => text.parse().ok()?,
        // The digits of `3.10` are lost by now.
        (Value::Number(number), "string") if number.is_f64() => return None,
        (Value::Number(_) | Value::Bool(_), "string") => value.to_string().into(),
        (Value::Number(number), "integer") => {
            number.to_string().strip_suffix(".0")?.parse().ok()?
        }
        _ => return None,
    };
    has_type(&converted, kind).then_some(converted)
}

fn fit_fields(fields: Map<String, Value>, schema: &Value) -> Map<String, Value> {
    let mut fitted = Map::new();
    for (name, value) in fields {
        let property = &schema["properties"][&name];
        let kinds = choices(property);
        let refuses_null = !kinds.iter().any(|(kind, _)| has_type(&Value::Null, kind));
        // Models write null for an argument that they mean to leave out.
        if !(value.is_null() && refuses_null) {
            fitted.insert(name, fit(value, property));
        }
    }
    fitted
}

fn fit_choice(text: String, schema: &Value) -> Value {
    let listed = schema["enum"].as_array().into_iter().flatten();
    let listed: Vec<_> = listed.filter_map(Value::as_str).collect();
    let alike = listed
        .iter()
        .find(|choice| choice.eq_ignore_ascii_case(text.trim()));
    match alike {
        Some(choice) if !listed.contains(&text.as_str()) => (*choice).into(),
        _ => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_name_is_found_behind_its_prefix_case_and_spaces() {
        let names = ["read_file", "terminal", "db_a-b", "db_a_b"];
        let found = [
            " read_file",
            "Read File",
            "readFile",
            "functions.read_file:0",
            "default_api:read_file",
            "mcp__botfleet__read_file",
            "read_file<|channel|>commentary",
            "read_file()",
        ];
        for typed in found {
            assert_eq!(tool_name(typed, &names), Some("read_file"), "{typed}");
        }
        let served = ["read_file", "files_read_file"];
        let found = tool_name("mcp__files__read_file", &served);
        assert_eq!(found, Some("files_read_file"));
        for typed in ["", "read", "read_files", "terminal.kill", "db a b"] {
            assert_eq!(tool_name(typed, &names), None, "{typed}");
        }
    }

    #[test]
    fn a_value_gets_the_type_of_its_schema_if_it_has_one_meaning() {
        let of = |kind: &str| json!({"type": kind});
        let list = |items: Value| json!({"type": "array", "items": items});
        let record = json!({"type": "object", "properties": {"n": of("integer")}});
        let verdict = json!({"type": "string", "enum": ["pass"]});
        let optional = json!({"anyOf": [of("integer"), of("null")]});
        let text_record = json!({"type": "object", "properties": {"n": of("string")}});
        let either = json!({"anyOf": [text_record, record]});
        let all_or_some = json!({"anyOf": [{"enum": ["all"]}, list(of("string"))]});
        let cases = [
            (either, json!({"n": 42}), json!({"n": 42})),
            (all_or_some, json!("all"), json!("all")),
            (of("string"), json!(3.1), json!(3.1)),
            (of("integer"), json!("30"), json!(30)),
            (of("integer"), json!(30.0), json!(30)),
            (of("integer"), json!(0.5), json!(0.5)),
            (of("integer"), json!("soon"), json!("soon")),
            (of("boolean"), json!("False"), json!(false)),
            (of("string"), json!(42), json!("42")),
            (of("string"), json!("[1]"), json!("[1]")),
            (list(of("string")), json!("[\"a\"]"), json!(["a"])),
            (list(of("string")), json!("a, b"), json!(["a, b"])),
            (list(of("string")), json!("['a']"), json!("['a']")),
            (list(of("integer")), json!("7"), json!([7])),
            (list(record.clone()), json!({"n": "1"}), json!([{"n": 1}])),
            (record.clone(), json!("{\"n\": \"1\"}"), json!({"n": 1})),
            (record, json!({"n": null, "x": null}), json!({"x": null})),
            (verdict, json!("PASS"), json!("pass")),
            (optional.clone(), json!("3"), json!(3)),
            (optional, json!(null), json!(null)),
            (json!({}), json!("3"), json!("3")),
        ];
        for (schema, given, expected) in cases {
            assert_eq!(fit(given.clone(), &schema), expected, "{given} as {schema}");
        }
    }

    #[test]
    fn right_arguments_keep_their_bytes_and_cut_ones_are_named() {
        let schema = json!({"type": "object"});
        let right = r#"{ "n": 1.10 }"#;
        assert_eq!(arguments(right.into(), &schema).unwrap(), right);
        assert_eq!(
            arguments(r#"{"a": "b"#.into(), &schema).unwrap_err(),
            CUT_SHORT
        );
    }
}
