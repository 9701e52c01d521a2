//! Renders Markdown as the HTML that Telegram accepts. That has no headings, lists or tables, so
//! they are drawn with text.

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

use super::tree::{self, Block, Inline, Row, Style};

/// A wider cell overflows its column, rather than making every row as wide.
const MAX_COLUMN_WIDTH: usize = 32;

/// The text of a message with the `HTML` parse mode.
#[derive(Debug)]
pub struct TelegramHtml {
    pub html: String,
    /// UTF-16 units of the visible text, which is what Telegram limits.
    pub length: usize,
}

pub fn to_telegram(source: &str) -> TelegramHtml {
    let html = render_blocks(&tree::document(source), "", false);
    TelegramHtml {
        length: visible_length(&html),
        html,
    }
}

fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn visible_length(html: &str) -> usize {
    let mut length = 0;
    // Inside a tag or an entity, the character that ends it.
    let mut markup_end = None;
    for c in html.chars() {
        if let Some(end) = markup_end {
            if c == end {
                markup_end = None;
            }
        } else if c == '<' {
            markup_end = Some('>');
        } else if c == '&' {
            markup_end = Some(';');
            length += 1;
        } else {
            length += c.len_utf16();
        }
    }
    length
}

/// `indent` goes before every line of text but the first, where the list marker stands.
fn render_blocks(blocks: &[Block], indent: &str, in_quote: bool) -> String {
    let mut html = String::new();
    for block in blocks {
        if !html.is_empty() {
            html.push_str(if indent.is_empty() { "\n\n" } else { "\n" });
            if !matches!(
                block,
                Block::Code { .. } | Block::Table { .. } | Block::Quote(_)
            ) {
                html.push_str(indent);
            }
        }
        html.push_str(&render_block(block, indent, in_quote));
    }
    html
}

fn render_block(block: &Block, indent: &str, in_quote: bool) -> String {
    let new_line = format!("\n{indent}");
    match block {
        Block::Paragraph(inlines) => render_inlines(inlines, &[], false).replace('\n', &new_line),
        Block::Heading(_, inlines) => {
            render_inlines(inlines, &[Style::Bold], false).replace('\n', &new_line)
        }
        Block::Code { language, code } if language.is_empty() => {
            format!("<pre>{}</pre>", escape_html(code))
        }
        Block::Code { language, code } => {
            format!(
                "<pre><code class=\"language-{language}\">{}</code></pre>",
                escape_html(code)
            )
        }
        // Quotes cannot nest.
        Block::Quote(blocks) if in_quote => render_blocks(blocks, "", true),
        Block::Quote(blocks) => format!(
            "<blockquote>{}</blockquote>",
            render_blocks(blocks, "", true)
        ),
        Block::List {
            first_number,
            items,
        } => {
            let item_indent = format!("{indent}    ");
            let mut lines = Vec::new();
            for (index, item) in (0..).zip(items) {
                let text = render_blocks(item, &item_indent, in_quote);
                lines.push(match first_number {
                    Some(first) => format!("{}. {text}", first + index),
                    None if text.starts_with(['☐', '☑']) => text,
                    None => format!("• {text}"),
                });
            }
            lines.join(&new_line)
        }
        Block::Table { alignments, rows } => {
            format!("<pre>{}</pre>", escape_html(&align_table(alignments, rows)))
        }
        Block::Rule => "———".into(),
    }
}

/// Styles wrap each text on its own, because code may stand inside neither a style nor a link.
fn render_inlines(inlines: &[Inline], styles: &[Style], in_link: bool) -> String {
    inlines
        .iter()
        .map(|inline| render_inline(inline, styles, in_link))
        .collect()
}

fn render_inline(inline: &Inline, styles: &[Style], in_link: bool) -> String {
    match inline {
        Inline::Code(code) if !in_link => format!("<code>{}</code>", escape_html(code)),
        Inline::Text(text) | Inline::Code(text) => render_styled_text(text, styles),
        Inline::Styled(style, inner) => {
            let styles = [styles, &[*style]].concat();
            render_inlines(inner, &styles, in_link)
        }
        Inline::Link { url, label } => {
            let label = render_inlines(label, styles, true);
            format!("<a href=\"{}\">{label}</a>", escape_html(url))
        }
    }
}

fn render_styled_text(text: &str, styles: &[Style]) -> String {
    let mut html = escape_html(text);
    for (style, tag) in [
        (Style::Strike, "s"),
        (Style::Italic, "i"),
        (Style::Bold, "b"),
    ] {
        if styles.contains(&style) {
            html = format!("<{tag}>{html}</{tag}>");
        }
    }
    html
}

/// Draws a table for a fixed-width font.
fn align_table(alignments: &[Alignment], rows: &[Row]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| tree::plain_text(cell)).collect())
        .collect();
    let widths: Vec<_> = (0..alignments.len())
        .map(|column| column_width(&rows, column))
        .collect();

    let mut lines: Vec<_> = rows
        .iter()
        .map(|row| align_row(row, &widths, alignments))
        .collect();
    let rules: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let after_header = lines.len().min(1);
    lines.insert(after_header, rules.join("-+-"));
    lines.join("\n")
}

fn column_width(rows: &[Vec<String>], column: usize) -> usize {
    let cells = rows.iter().filter_map(|row| row.get(column));
    let widest = cells.map(|cell| cell.width()).max().unwrap_or(0);
    widest.min(MAX_COLUMN_WIDTH)
}

/// Empty cells at the end of the row are left out.
fn align_row(row: &[String], widths: &[usize], alignments: &[Alignment]) -> String {
    let filled = row
        .iter()
        .rposition(|cell| !cell.is_empty())
        .map_or(0, |last| last + 1);
    let mut cells = Vec::new();
    for (cell, (width, alignment)) in row[..filled].iter().zip(widths.iter().zip(alignments)) {
        let spare = width.saturating_sub(cell.width());
        let left = match alignment {
            Alignment::Right => spare,
            Alignment::Center => spare / 2,
            Alignment::Left | Alignment::None => 0,
        };
        cells.push(format!(
            "{}{cell}{}",
            " ".repeat(left),
            " ".repeat(spare - left)
        ));
    }
    cells.join(" | ").trim_end().to_owned()
}
