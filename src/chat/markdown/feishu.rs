//! Renders Markdown in the dialect of a Feishu card's `markdown` element, with everything escaped
//! that Feishu would treat as a tag or a mention.

use pulldown_cmark::Alignment;

use super::code::backticks_around;
use super::tree::{self, Block, Inline, Row, Style};

/// The content of a `markdown` element.
#[derive(Debug)]
pub struct FeishuMarkdown {
    pub content: String,
    /// The number of tables. Feishu refuses a card with too many.
    pub tables: usize,
}

pub fn to_feishu(source: &str) -> FeishuMarkdown {
    let lines = render_blocks(&tree::document(source), false);
    let texts: Vec<_> = lines.iter().map(|line| line.text.as_str()).collect();
    FeishuMarkdown {
        content: texts.join("\n"),
        tables: lines
            .iter()
            .filter(|line| line.kind == LineKind::Table)
            .count(),
    }
}

/// Breaks the tags that are live in a plain `text` message, where there is no way to escape them.
pub fn defuse_tags(text: &str) -> String {
    break_tags(
        text,
        &["at", "b", "i", "u", "s", "/at", "/b", "/i", "/u", "/s"],
        &['/', '>'],
    )
}

/// Breaks mentions in code, where Feishu does not promise to ignore tags. A mention needs
/// attributes, so `Vec<Person>` is left alone.
fn defuse_code(code: &str) -> String {
    break_tags(code, &["at", "person"], &['/'])
}

/// Puts a zero-width space into each tag whose name is followed by white space or one of
/// `name_ends`.
fn break_tags(text: &str, names: &[&str], name_ends: &[char]) -> String {
    let mut parts = text.split('<');
    let mut broken = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        broken.push('<');
        if names
            .iter()
            .any(|name| starts_with_tag_name(part, name, name_ends))
        {
            broken.push('\u{200B}');
        }
        broken.push_str(part);
    }
    broken
}

fn starts_with_tag_name(text: &str, name: &str, name_ends: &[char]) -> bool {
    let Some((head, after)) = text.split_at_checked(name.len()) else {
        return false;
    };
    // The end of the text counts, since white space may be put after it.
    let is_end = |c: char| c.is_whitespace() || name_ends.contains(&c);
    head.eq_ignore_ascii_case(name) && after.chars().next().is_none_or(is_end)
}

/// One line of text, or a whole fence or table. Those two start at the margin even inside a list or
/// quote.
struct Line {
    text: String,
    kind: LineKind,
}

#[derive(PartialEq)]
enum LineKind {
    Text,
    Fence,
    Table,
}

impl Line {
    fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            kind: LineKind::Text,
        }
    }
}

fn render_blocks(blocks: &[Block], in_item: bool) -> Vec<Line> {
    let mut lines: Vec<Line> = Vec::new();
    for block in blocks {
        if let Some(last) = lines.last() {
            let is_tight = in_item && last.kind == LineKind::Text && can_interrupt_paragraph(block);
            if !is_tight {
                lines.push(Line::text(""));
            }
        }
        lines.extend(render_block(block));
    }
    lines
}

/// Whether `block` is a list that CommonMark lets follow a paragraph without a blank line.
fn can_interrupt_paragraph(block: &Block) -> bool {
    let Block::List {
        first_number: None | Some(1),
        items,
    } = block
    else {
        return false;
    };
    let first_block = items.first().and_then(|item| item.first());
    matches!(first_block, Some(Block::Paragraph(_)))
}

fn render_block(block: &Block) -> Vec<Line> {
    match block {
        Block::Paragraph(inlines) => render_paragraph(inlines),
        Block::Heading(level, inlines) => {
            let text = render_inlines(inlines, false).replace('\n', " ");
            vec![Line::text(format!("{} {text}", "#".repeat(*level)))]
        }
        Block::Code { language, code } => {
            let fence = backticks_around(code, 3);
            vec![Line {
                text: format!("{fence}{language}\n{}\n{fence}", defuse_code(code)),
                kind: LineKind::Fence,
            }]
        }
        Block::Quote(blocks) => {
            let mut lines = render_blocks(blocks, false);
            for line in &mut lines {
                if line.kind == LineKind::Text {
                    line.text.insert_str(0, "> ");
                }
            }
            lines
        }
        Block::List {
            first_number,
            items,
        } => render_list(*first_number, items),
        Block::Table { alignments, rows } => vec![render_table(alignments, rows)],
        Block::Rule => vec![Line::text("---")],
    }
}

fn render_paragraph(inlines: &[Inline]) -> Vec<Line> {
    let text = render_inlines(inlines, false);
    let lines: Vec<_> = text
        .lines()
        .map(str::trim_ascii)
        .filter(|line| !line.is_empty())
        .map(escape_line_start)
        .collect();
    // Feishu may ignore a bare newline; two spaces make it a break.
    lines.join("  \n").lines().map(Line::text).collect()
}

fn render_table(alignments: &[Alignment], rows: &[Row]) -> Line {
    let mut lines = Vec::new();
    for row in rows {
        let cells: Vec<_> = row.iter().map(|cell| render_inlines(cell, true)).collect();
        lines.push(format!("| {} |", cells.join(" | ")));
    }

    let rules: Vec<_> = alignments
        .iter()
        .map(|alignment| match alignment {
            Alignment::Center => ":-:",
            Alignment::Right => "--:",
            Alignment::Left | Alignment::None => "---",
        })
        .collect();
    let after_header = lines.len().min(1);
    lines.insert(after_header, format!("| {} |", rules.join(" | ")));
    Line {
        text: lines.join("\n"),
        kind: LineKind::Table,
    }
}

fn render_list(first_number: Option<u64>, items: &[Vec<Block>]) -> Vec<Line> {
    let mut lines = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let marker = match first_number {
            Some(first) => format!("{}. ", first + index as u64),
            None => "- ".into(),
        };
        let is_last = index + 1 == items.len();
        lines.extend(render_item(&marker, item, is_last));
    }
    lines
}

fn render_item(marker: &str, blocks: &[Block], is_last: bool) -> Vec<Line> {
    let mut lines = render_blocks(blocks, true);
    // The marker needs a line of text to stand on.
    if lines.first().is_none_or(|line| line.kind != LineKind::Text) {
        lines.splice(0..0, [Line::text(""), Line::text("")]);
    }

    // A fence or table at the margin ends the item, and indented text after it would turn into
    // code.
    let lines_inside = lines
        .iter()
        .take_while(|line| line.kind == LineKind::Text)
        .count();
    let width = marker.len().max(4);
    let first_prefix = match blocks.first() {
        Some(Block::Paragraph(_)) => marker.to_owned(),
        _ => format!("{marker:width$}"),
    };
    lines[0].text.insert_str(0, &first_prefix);
    for line in &mut lines[1..lines_inside] {
        if !line.text.is_empty() {
            line.text.insert_str(0, &" ".repeat(width));
        }
    }

    if lines_inside < lines.len() && !is_last {
        lines.push(Line::text(""));
    }
    lines
}

fn render_inlines(inlines: &[Inline], in_cell: bool) -> String {
    let mut output = String::new();
    for inline in inlines {
        let next = match inline {
            Inline::Text(text) => escape(text, in_cell),
            Inline::Code(code) => render_code_span(code, in_cell),
            Inline::Styled(style, inner) => render_styled(*style, inner, in_cell),
            Inline::Link { url, label } => format!("[{}]({url})", render_inlines(label, in_cell)),
        };
        if output.ends_with('!') && next.starts_with('[') {
            // The `!` would turn the link into an image.
            output.pop();
            output.push_str(&entity('!'));
        } else if needs_space(&output, &next) {
            output.push(' ');
        }
        output.push_str(&next);
    }
    output
}

fn render_code_span(code: &str, in_cell: bool) -> String {
    // Parsers disagree on whether `\\|` ends a cell, which would expose the rest of the span.
    if in_cell && code.contains("\\|") {
        return escape(code, in_cell);
    }
    let ticks = backticks_around(code, 1);
    let is_spaced = code.starts_with(' ') && code.ends_with(' ') && !code.trim().is_empty();
    let padding = if is_spaced || ticks.len() > 1 {
        " "
    } else {
        ""
    };

    let mut code = defuse_code(code);
    if in_cell {
        code = code.replace('|', "\\|");
    }
    format!("{ticks}{padding}{code}{padding}{ticks}")
}

fn render_styled(style: Style, inner: &[Inline], in_cell: bool) -> String {
    let inner = render_inlines(inner, in_cell);
    if inner.trim().is_empty() {
        return inner;
    }
    let delimiter = match style {
        Style::Bold => "**",
        Style::Italic => "*",
        Style::Strike => "~~",
    };
    format!("{delimiter}{}{delimiter}", inner.trim())
}

/// Whether, without a space between `left` and `right`, delimiters would merge, or be ignored for
/// standing between punctuation and a letter.
fn needs_space(left: &str, right: &str) -> bool {
    const STYLE_MARKS: [char; 2] = ['*', '~'];
    let would_merge = ['*', '~', '`']
        .iter()
        .any(|&mark| left.ends_with(mark) && right.starts_with(mark));
    let would_not_close = left.ends_with(STYLE_MARKS)
        && right.starts_with(char::is_alphanumeric)
        && !left.trim_end_matches('*').ends_with(char::is_alphanumeric);
    let would_not_open = right.starts_with(STYLE_MARKS)
        && left.ends_with(char::is_alphanumeric)
        && !right
            .trim_start_matches('*')
            .starts_with(char::is_alphanumeric);
    would_merge || would_not_close || would_not_open
}

/// The HTML entity for `c`, which is how Feishu escapes a character.
fn entity(c: char) -> String {
    format!("&#{};", u32::from(c))
}

/// Escapes only what could be read as markup, so that ordinary text stays readable.
fn escape(text: &str, in_cell: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let before = &text[..index];
        let after = &text[index + c.len_utf8()..];
        let is_markup = match c {
            '<' | '`' | '[' | ']' | '~' | '\r' => true,
            '&' => {
                let after_name = after.trim_start_matches(char::is_alphanumeric);
                after.starts_with('#') || after_name.starts_with(';')
            }
            '*' => {
                let is_between_spaces = before.ends_with(' ') && after.starts_with(' ');
                !is_between_spaces || before.trim_end_matches(' ').is_empty()
            }
            '_' => {
                let is_inside_word = before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric);
                !is_inside_word
            }
            '\\' => !after.starts_with(char::is_alphanumeric),
            '|' => in_cell,
            _ => false,
        };
        if is_markup {
            escaped.push_str(&entity(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Keeps a line of a paragraph from being read as the start of another block.
fn escape_line_start(line: &str) -> String {
    let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    let mut chars = rest.chars();
    let Some(mark) = chars.next() else {
        return line.into();
    };
    let after = chars.as_str();

    let ends_word = after.is_empty() || after.starts_with([' ', '\t']);
    let opens_block = if digits.is_empty() {
        match mark {
            '>' | '|' => true,
            '*' | '+' => ends_word,
            '#' | '-' | '=' | ':' => !after.starts_with(char::is_alphanumeric),
            _ => false,
        }
    } else {
        matches!(mark, '.' | ')') && ends_word
    };
    if opens_block {
        format!("{digits}{}{after}", entity(mark))
    } else {
        line.into()
    }
}
