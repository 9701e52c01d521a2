//! Turns a card that somebody forwarded or quoted into text, whatever its layout. Teams forward
//! alerts, whose links and tables matter most.

use serde_json::Value;

use super::content::{array, field};
use crate::chat::markdown::table_row;

/// Where an element keeps the address that it opens, in the two versions of the card's JSON.
const LINK_PLACES: [&str; 6] = [
    "/href",
    "/url",
    "/multi_url/url",
    "/card_link/url",
    "/behaviors/0/default_url",
    "/behaviors/1/default_url",
];

/// The JSON parser has bounded the depth.
pub fn of(card: &Value) -> String {
    let mut lines = Vec::new();
    collect(card, &mut lines);
    lines.join("\n")
}

fn collect(node: &Value, lines: &mut Vec<String>) {
    for item in array(node) {
        collect(item, lines);
    }
    let Some(object) = node.as_object() else {
        return;
    };
    match field(node, "tag") {
        Some("table") => return collect_table(node, lines),
        Some("img") => lines.push("[an image in the card, not readable here]".into()),
        Some("chart") => return lines.push("[a chart in the card, not readable here]".into()),
        _ => {}
    }

    let first_line = lines.len();
    for (key, value) in object {
        match (key.as_str(), value.as_str()) {
            ("title" | "content" | "text" | "user_name", Some(text)) if !text.is_empty() => {
                lines.push(text.into());
            }
            ("config" | "behaviors" | "value" | "confirm" | "card_link" | "multi_url", _) => {}
            _ => collect(value, lines),
        }
    }

    let mut links = LINK_PLACES
        .iter()
        .filter_map(|place| node.pointer(place)?.as_str());
    if let Some(link) = links.find(|link| !link.is_empty()) {
        match &mut lines[first_line..] {
            [label] => *label = format!("[{label}]({link})"),
            _ => lines.push(link.into()),
        }
    }
}

fn collect_table(table: &Value, lines: &mut Vec<String>) {
    let columns = array(&table["columns"]);
    let name = |column| field(column, "name").unwrap_or_default();
    let titles = columns
        .iter()
        .map(|column| field(column, "display_name").unwrap_or(name(column)).into());
    lines.push(table_row(&titles.collect::<Vec<_>>()));

    for row in array(&table["rows"]) {
        let cells = columns.iter().map(|column| cell_text(&row[name(column)]));
        lines.push(table_row(&cells.collect::<Vec<_>>()));
    }
}

fn cell_text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(options) => Vec::from_iter(options.iter().map(cell_text)).join(", "),
        Value::Object(_) => of(cell),
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn links_and_tables_are_kept_in_every_version_of_a_card() {
        let label = json!({"tag": "plain_text", "content": "Logs"});
        let link = "[Logs](http://h)";
        let cases = [
            (
                json!({"tag": "a", "text": "Logs", "href": "http://h"}),
                link,
            ),
            (
                json!({"tag": "button", "text": label, "url": "http://h"}),
                link,
            ),
            (
                json!({"text": label, "url": "", "multi_url": {"url": "http://h"}}),
                link,
            ),
            (
                json!({"text": label, "behaviors": [{"default_url": "http://h"}]}),
                link,
            ),
            (json!({"text": label, "value": {"text": "hidden"}}), "Logs"),
            (
                json!({"card_link": {"url": "http://h"}, "elements": [label, label]}),
                "Logs\nLogs\nhttp://h",
            ),
            (
                json!({
                    "tag": "table",
                    "columns": [{"name": "h", "display_name": "Host"}, {"name": "n"}],
                    "rows": [{"n": 97, "h": "a|b"}, {"h": [{"text": "x"}, {"text": "y"}]}],
                }),
                "| Host | n |\n| a\\|b | 97 |\n| x, y |  |",
            ),
        ];
        for (element, expected) in cases {
            assert_eq!(of(&json!({"body": {"elements": [element]}})), expected);
        }
    }
}
