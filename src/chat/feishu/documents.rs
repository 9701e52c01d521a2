//! Finds links to Feishu's documents, wiki pages and sheets, and reads them as Markdown.
//!
//! Only a link's kind and token are used. The app's own API host is called, and never the link's.

use reqwest::Url;
use serde_json::Value;

use super::api::{Api, MISSING_SCOPE, has_code};
use super::content::{array, field};
use super::path_segment;
use crate::chat::channel::{DocumentError, SendError};
use crate::chat::markdown::table_row;
use crate::chat::{File, FileKind, Span};

pub const TEXT_SCOPE: &str = "docs:document.content:read";
pub const WIKI_SCOPE: &str = "wiki:node:read";
pub const SHEET_SCOPE: &str = "sheets:spreadsheet:readonly";

const DOMAINS: [&str; 3] = [".feishu.cn", ".larksuite.com", ".larkoffice.com"];
/// The last four cannot be read, which a bot is then told.
const KINDS: [&str; 7] = [
    "docx",
    "wiki",
    "sheets",
    "base",
    "docs",
    "mindnotes",
    "slides",
];
const NO_ACCESS: [i64; 5] = [131006, 2889902, 1770032, 1310213, 91403];
const MAX_SHEETS: usize = 5;
const MAX_ROWS: u64 = 500;
const MAX_COLUMNS: u8 = 52;

#[derive(Debug, PartialEq)]
struct Link {
    kind: String,
    token: String,
    /// The tab that a link to a spreadsheet opens.
    sheet: Option<String>,
}

impl Link {
    fn parse(address: &str) -> Option<Self> {
        let url = Url::parse(address).ok()?;
        let host = url.host_str()?;
        let mut segments = url.path_segments()?;
        let kind = segments.next()?;
        let token = path_segment(segments.next()?);
        let is_document = DOMAINS.iter().any(|domain| host.ends_with(domain))
            && KINDS.contains(&kind)
            && !token.is_empty();
        let sheet = url.query_pairs().find(|(name, _)| name == "sheet");
        is_document.then(|| Self {
            kind: kind.into(),
            token,
            sheet: sheet.map(|(_, id)| path_segment(&id)),
        })
    }
}

/// One span for each document that the sender's own words in `spans` link.
pub fn linked_in(spans: &[Span], message: &str) -> Vec<Span> {
    let mut links = Vec::new();
    let mut files = Vec::new();
    for span in spans {
        let (Span::Text(text) | Span::Data(text)) = span else {
            continue;
        };
        for (start, _) in text.match_indices("https://") {
            let is_end = |c: char| !c.is_ascii_graphic() || "()[]<>\"'`,;".contains(c);
            let rest = text.get(start..).unwrap_or_default();
            let address = rest.split(is_end).next().unwrap_or_default();
            if let Some(link) = Link::parse(address).filter(|link| !links.contains(link)) {
                files.push(Span::File(File {
                    message: message.into(),
                    key: link.token.clone(),
                    name: Some(address.into()),
                    size: None,
                    kind: FileKind::Document,
                }));
                links.push(link);
            }
        }
    }
    files
}

pub async fn read(api: &Api, file: &File) -> Result<String, DocumentError> {
    let link = file.name.as_deref().and_then(Link::parse);
    let mut link = link.ok_or(DocumentError::Other("its link is not understood".into()))?;
    if link.kind == "wiki" {
        let query = [("token", link.token.as_str())];
        let reply = api.get("wiki/v2/spaces/get_node", &query).await;
        let node = &reply.map_err(explain(WIKI_SCOPE))?["data"]["node"];
        link.kind = field(node, "obj_type").unwrap_or_default().into();
        link.token = path_segment(field(node, "obj_token").unwrap_or_default());
    }
    match link.kind.as_str() {
        "docx" => read_text(api, &link.token)
            .await
            .map_err(explain(TEXT_SCOPE)),
        "sheet" | "sheets" => read_sheets(api, &link).await.map_err(explain(SHEET_SCOPE)),
        other => Err(DocumentError::Other(format!(
            "only documents and sheets can be read, and its kind is `{other}`; ask for an export"
        ))),
    }
}

fn explain(scope: &'static str) -> impl Fn(SendError) -> DocumentError {
    move |error| {
        if has_code(&error, &NO_ACCESS) {
            DocumentError::NoAccess
        } else if has_code(&error, &MISSING_SCOPE) {
            DocumentError::NoScope(scope)
        } else {
            DocumentError::Other(error.to_string())
        }
    }
}

async fn read_text(api: &Api, token: &str) -> Result<String, SendError> {
    let query = [
        ("doc_token", token),
        ("doc_type", "docx"),
        ("content_type", "markdown"),
    ];
    let reply = match api.get("docs/v1/content", &query).await {
        // An older app may have only the scope for plain text.
        Err(error) if has_code(&error, &MISSING_SCOPE) => {
            let path = format!("docx/v1/documents/{token}/raw_content");
            api.get(&path, &[]).await?
        }
        reply => reply?,
    };
    Ok(field(&reply["data"], "content").unwrap_or_default().into())
}

async fn read_sheets(api: &Api, link: &Link) -> Result<String, SendError> {
    let path = format!("sheets/v3/spreadsheets/{}/sheets/query", link.token);
    let reply = api.get(&path, &[]).await?;
    let mut sheets: Vec<_> = array(&reply["data"]["sheets"]).iter().collect();
    sheets.retain(|sheet| sheet["hidden"] != true);
    sheets.sort_by_key(|sheet| field(sheet, "sheet_id") != link.sheet.as_deref());

    let mut text = String::new();
    for (position, sheet) in sheets.into_iter().enumerate() {
        text += &format!("## {}\n", field(sheet, "title").unwrap_or_default());
        if field(sheet, "resource_type").is_some_and(|kind| kind != "sheet") {
            text += "[not read: it is no ordinary sheet]\n";
        } else if position >= MAX_SHEETS {
            text += "[not read: link this sheet itself]\n";
        } else {
            text += &read_sheet(api, &link.token, sheet).await?;
        }
    }
    Ok(text)
}

async fn read_sheet(api: &Api, token: &str, sheet: &Value) -> Result<String, SendError> {
    let grid = &sheet["grid_properties"];
    let rows = grid["row_count"].as_u64().unwrap_or(MAX_ROWS);
    let columns = grid["column_count"].as_u64().unwrap_or(MAX_COLUMNS.into());
    let id = path_segment(field(sheet, "sheet_id").unwrap_or_default());
    let last_column = column_name(columns.clamp(1, MAX_COLUMNS.into()) as u8);
    let last_row = rows.clamp(1, MAX_ROWS);

    let path = format!("sheets/v2/spreadsheets/{token}/values/{id}!A1:{last_column}{last_row}");
    let query = [
        ("valueRenderOption", "FormattedValue"),
        ("dateTimeRenderOption", "FormattedString"),
    ];
    let reply = api.get(&path, &query).await?;

    let mut text = String::new();
    for row in array(&reply["data"]["valueRange"]["values"]) {
        let mut cells: Vec<_> = array(row).iter().map(cell_text).collect();
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if !cells.is_empty() {
            text += &(table_row(&cells) + "\n");
        }
    }
    if rows > MAX_ROWS || columns > MAX_COLUMNS.into() {
        text += &format!(
            "[read up to {last_column}{last_row}, of {rows} rows and {columns} columns]\n"
        );
    }
    Ok(text)
}

/// The first column is 1.
fn column_name(number: u8) -> String {
    let letter = |index: u8| char::from(b'A' + index);
    match (number - 1) / 26 {
        0 => letter(number - 1).into(),
        first => format!("{}{}", letter(first - 1), letter((number - 1) % 26)),
    }
}

/// A cell with links or mentions is a list of segments.
fn cell_text(cell: &Value) -> String {
    match cell {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(segments) => segments.iter().map(cell_text).collect(),
        Value::Object(_) => match (field(cell, "text"), field(cell, "link")) {
            (Some(text), Some(link)) => format!("[{text}]({link})"),
            (text, link) => text.or(link).unwrap_or("[an image or a file]").into(),
        },
        other => other.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_senders_own_links_to_feishu_count() {
        let text = |text: &str| Span::Text(text.into());
        let cases = [
            (text("看https://a.feishu.cn/docx/Ab1，再看"), "Ab1"),
            (text("see https://a.larksuite.com/wiki/W1?from=x."), "W1"),
            (
                text("https://a.feishu.cn/docx/A. https://a.feishu.cn/docx/A#h"),
                "A",
            ),
            (
                Span::Data("[plan](https://a.feishu.cn/sheets/S?sheet=t)".into()),
                "S",
            ),
            (Span::Forwarded("https://a.feishu.cn/docx/A".into()), ""),
            (
                text("https://a.feishu.cn.example/docx/A https://notfeishu.cn/docx/A"),
                "",
            ),
            (
                text("https://open.feishu.cn/document/home https://a.feishu.cn/docx/"),
                "",
            ),
        ];
        for (span, expected) in cases {
            let files = Span::files(&linked_in(std::slice::from_ref(&span), "om_1"));
            let tokens: Vec<_> = files.into_iter().map(|file| file.key).collect();
            assert_eq!(tokens.join(" "), expected, "{span}");
        }
    }

    #[test]
    fn columns_are_named_as_in_a_spreadsheet() {
        assert_eq!([1, 26, 27, 52].map(column_name), ["A", "Z", "AA", "AZ"]);
    }
}
