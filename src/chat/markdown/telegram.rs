//! HTML for Telegram's `parse_mode`.

use pulldown_cmark::Alignment;
use unicode_width::UnicodeWidthStr;

use super::tree::{self, Block, Inline, Style};

/// A wider cell overflows its column, rather than making every row as wide.
const MAX_COLUMN_WIDTH: usize = 32;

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

pub fn escape_html(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
}

fn visible_length(html: &str) -> usize {
    let mut chars = html.chars();
    let mut length = 0;
    while let Some(c) = chars.next() {
        length += match c {
            '<' => chars.find(|&c| c == '>').map_or(0, |_| 0),
            '&' => chars.find(|&c| c == ';').map_or(0, |_| 1),
            _ => c.len_utf16(),
        };
    }
    length
}

/// `indent` goes before every line of text but the first, where the list marker stands.
fn render_blocks(blocks: &[Block], indent: &str, quoted: bool) -> String {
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
        html.push_str(&render_block(block, indent, quoted));
    }
    html
}

fn render_block(block: &Block, indent: &str, quoted: bool) -> String {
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
        Block::Quote(blocks) if quoted => render_blocks(blocks, "", true),
        Block::Quote(blocks) => format!(
            "<blockquote>{}</blockquote>",
            render_blocks(blocks, "", true)
        ),
        Block::List {
            first_number,
            items,
        } => {
            let indent = format!("{indent}    ");
            let render_item = |(index, item): (u64, &Vec<Block>)| {
                let text = render_blocks(item, &indent, quoted);
                match first_number {
                    Some(first) => format!("{}. {text}", first + index),
                    None if text.starts_with(['☐', '☑']) => text,
                    None => format!("• {text}"),
                }
            };
            (0..)
                .zip(items)
                .map(render_item)
                .collect::<Vec<_>>()
                .join(&new_line)
        }
        Block::Table { alignments, rows } => {
            format!("<pre>{}</pre>", escape_html(&align_table(alignments, rows)))
        }
        Block::Rule => "———".into(),
    }
}

/// Styles wrap each text on its own, because code may stand inside neither a style nor a link.
fn render_inlines(inlines: &[Inline], styles: &[Style], in_link: bool) -> String {
    let render = |inline: &Inline| match inline {
        Inline::Code(code) if !in_link => format!("<code>{}</code>", escape_html(code)),
        Inline::Text(text) | Inline::Code(text) => [
            (Style::Strike, "s"),
            (Style::Italic, "i"),
            (Style::Bold, "b"),
        ]
        .iter()
        .filter(|(style, _)| styles.contains(style))
        .fold(escape_html(text), |html, (_, tag)| {
            format!("<{tag}>{html}</{tag}>")
        }),
        Inline::Styled(style, inner) => {
            render_inlines(inner, &[styles, &[*style]].concat(), in_link)
        }
        Inline::Link { url, label } => {
            format!(
                "<a href=\"{}\">{}</a>",
                escape_html(url),
                render_inlines(label, styles, true)
            )
        }
    };
    inlines.iter().map(render).collect()
}

fn align_table(alignments: &[Alignment], rows: &[Vec<Vec<Inline>>]) -> String {
    let rows: Vec<Vec<_>> = rows
        .iter()
        .map(|row| row.iter().map(|cell| tree::plain_text(cell)).collect())
        .collect();
    let widest = |column| {
        rows.iter()
            .filter_map(|row| row.get(column))
            .map(|cell: &String| cell.width())
            .max()
    };
    let widths: Vec<_> = (0..alignments.len())
        .map(|column| widest(column).unwrap_or(0).min(MAX_COLUMN_WIDTH))
        .collect();
    let pad = |(cell, (width, alignment)): (&String, (&usize, &Alignment))| {
        let spare = width.saturating_sub(cell.width());
        let left = match alignment {
            Alignment::Right => spare,
            Alignment::Center => spare / 2,
            Alignment::Left | Alignment::None => 0,
        };
        format!("{}{cell}{}", " ".repeat(left), " ".repeat(spare - left))
    };
    let line = |row: &Vec<String>| {
        let filled = row
            .iter()
            .rposition(|cell| !cell.is_empty())
            .map_or(0, |last| last + 1);
        let cells: Vec<_> = row
            .iter()
            .take(filled)
            .zip(widths.iter().zip(alignments))
            .map(pad)
            .collect();
        cells.join(" | ").trim_end().to_owned()
    };
    let mut lines: Vec<_> = rows.iter().map(line).collect();
    lines.insert(
        lines.len().min(1),
        widths
            .iter()
            .map(|&width| "-".repeat(width))
            .collect::<Vec<_>>()
            .join("-+-"),
    );
    lines.join("\n")
}
