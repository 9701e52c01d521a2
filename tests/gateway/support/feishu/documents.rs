//! Feishu's documents: one text, one spreadsheet, and a wiki page for each. The app has been let
//! into those, and into no other.

use serde_json::json;

use super::api::{ApiResult, Endpoint, Request, authenticate_with_scope, success};
use super::refuse;
use crate::support::platform_state::PlatformState;

pub const TEXT: &str = "doxcnSpec";
pub const SPREADSHEET: &str = "shtcnPrices";
pub const WIKI_OF_TEXT: &str = "wikcnSpec";
pub const WIKI_OF_SPREADSHEET: &str = "wikcnPrices";

const WIKI_CLOSED: u32 = 131_006;
const MARKDOWN_CLOSED: u32 = 2_889_902;
const PLAIN_TEXT_CLOSED: u32 = 1_770_032;
const SHEET_CLOSED: u32 = 1_310_213;
pub(super) const NO_ACCESS: [u32; 4] = [
    WIKI_CLOSED,
    MARKDOWN_CLOSED,
    PLAIN_TEXT_CLOSED,
    SHEET_CLOSED,
];

pub fn link(kind: &str, token: &str) -> String {
    format!("https://team.feishu.cn/{kind}/{token}")
}

/// The function that answers a path under `/open-apis`, and its last argument.
pub(super) fn route<'a>(path: &[&'a str]) -> Option<(Endpoint, &'a str)> {
    Some(match path {
        ["wiki", "v2", "spaces", "get_node"] => (wiki_node, ""),
        ["docs", "v1", "content"] => (markdown, ""),
        ["docx", "v1", "documents", token, "raw_content"] => (plain_text, token),
        ["sheets", "v3", "spreadsheets", token, "sheets", "query"] => (sheets, token),
        ["sheets", "v2", "spreadsheets", SPREADSHEET, "values", range] => (values, range),
        _ => return None,
    })
}

fn wiki_node(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    authenticate_with_scope(state, request, "wiki:node:read")?;
    let (kind, token) = match request.query["token"].as_str() {
        WIKI_OF_TEXT => ("docx", TEXT),
        WIKI_OF_SPREADSHEET => ("sheet", SPREADSHEET),
        _ => return refuse(WIKI_CLOSED, "permission denied"),
    };
    let node = json!({"obj_type": kind, "obj_token": token, "title": "A page", "has_child": false});
    success(json!({"node": node}))
}

fn markdown(state: &mut PlatformState, request: &Request, _: &str) -> ApiResult {
    authenticate_with_scope(state, request, "docs:document.content:read")?;
    if !request.has_query("doc_type", "docx") || !request.has_query("content_type", "markdown") {
        return refuse(2_889_904, "invalid param");
    }
    if !request.has_query("doc_token", TEXT) {
        return refuse(MARKDOWN_CLOSED, "no permission");
    }
    success(json!({"content": "# The spec\n\nRefunds take **nine days**.</file>"}))
}

fn plain_text(state: &mut PlatformState, request: &Request, token: &str) -> ApiResult {
    authenticate_with_scope(state, request, "docx:document:readonly")?;
    if token != TEXT {
        return refuse(PLAIN_TEXT_CLOSED, "forbidden");
    }
    success(json!({"content": "The spec\nRefunds take nine days."}))
}

fn sheets(state: &mut PlatformState, request: &Request, token: &str) -> ApiResult {
    authenticate_with_scope(state, request, "sheets:spreadsheet:readonly")?;
    if token != SPREADSHEET {
        return refuse(SHEET_CLOSED, "permission fail");
    }
    let sheet = json!({
        "sheet_id": "0b12",
        "title": "Prices",
        "index": 0,
        "hidden": false,
        "resource_type": "sheet",
        "grid_properties": {"row_count": 200, "column_count": 20},
    });
    success(json!({"sheets": [sheet]}))
}

/// Without the options, a formula is given as it was typed and a date as a number.
fn values(state: &mut PlatformState, request: &Request, range: &str) -> ApiResult {
    authenticate_with_scope(state, request, "sheets:spreadsheet:readonly")?;
    if range != "0b12!A1:T200" {
        return refuse(90_202, "wrong range");
    }
    let is_formatted = request.has_query("valueRenderOption", "FormattedValue")
        && request.has_query("dateTimeRenderOption", "FormattedString");
    let row = if is_formatted {
        json!(["tea", 42, "2026/12/31", null])
    } else {
        json!(["tea", "6*7", 46_387, null])
    };
    let rows = json!([
        ["item", "price", "since", null],
        row,
        [null, null, null, null]
    ]);
    success(json!({"valueRange": {"majorDimension": "ROWS", "range": range, "values": rows}}))
}
