//! Markdown for a card's `markdown` element.

use pulldown_cmark::Alignment;

use super::tree::{self, Block, Inline, Style};

#[derive(Debug)]
pub struct FeishuMarkdown {
    pub content: String,
    /// Feishu refuses a card with too many.
    pub tables: usize,
}

pub fn to_feishu(source: &str) -> FeishuMarkdown {
    let lines = render_blocks(&tree::document(source), false);
    FeishuMarkdown {
        content: lines
            .iter()
            .map(|line| line.text.as_str())
            .collect::<Vec<_>>()
            .join("\n"),
        tables: lines.iter().filter(|line| line.kind == Kind::Table).count(),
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

/// Feishu does not promise that tags are dead in code. A mention needs attributes, so `Vec<Person>`
/// is left alone.
fn defuse_code(code: &str) -> String {
    break_tags(code, &["at", "person"], &['/'])
}

/// Puts a zero-width space into each tag whose name is followed by white space or one of
/// `name_ends`.
fn break_tags(text: &str, names: &[&str], name_ends: &[char]) -> String {
    let mut parts = text.split('<');
    let mut broken = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let name = |name: &&str| {
            part.split_at_checked(name.len())
                .filter(|(head, _)| head.eq_ignore_ascii_case(name))
        };
        let is_end = |c: char| c.is_whitespace() || name_ends.contains(&c);
        // What follows the text may be white space too.
        let is_tag = names
            .iter()
            .filter_map(name)
            .any(|(_, after)| after.is_empty() || after.starts_with(is_end));
        broken.extend([if is_tag { "<\u{200B}" } else { "<" }, part]);
    }
    broken
}

/// One line of text, or a whole fence or table. Those two start at the margin even inside a list or
/// quote.
struct Line {
    text: String,
    kind: Kind,
}

#[derive(PartialEq)]
enum Kind {
    Text,
    Fence,
    Table,
}

impl Line {
    fn text(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            kind: Kind::Text,
        }
    }
}

fn render_blocks(blocks: &[Block], in_item: bool) -> Vec<Line> {
    let mut lines = Vec::new();
    for block in blocks {
        // Only such a list may follow a paragraph without a blank line.
        let is_tight = in_item
            && matches!(block, Block::List { first_number: None | Some(1), items }
                if matches!(items.first().and_then(|item| item.first()), Some(Block::Paragraph(_))));
        if lines
            .last()
            .is_some_and(|last: &Line| !is_tight || last.kind != Kind::Text)
        {
            lines.push(Line::text(""));
        }
        lines.extend(render_block(block));
    }
    lines
}

fn render_block(block: &Block) -> Vec<Line> {
    match block {
        Block::Paragraph(inlines) => {
            let text = render_inlines(inlines, false);
            let lines: Vec<_> = text
                .lines()
                .map(str::trim_ascii)
                .filter(|line| !line.is_empty())
                .map(escape_start)
                .collect();
            // Feishu may ignore a bare newline; two spaces make it a break.
            lines.join("  \n").lines().map(Line::text).collect()
        }
        Block::Heading(level, inlines) => {
            vec![Line::text(format!(
                "{} {}",
                "#".repeat(*level),
                render_inlines(inlines, false).replace('\n', " ")
            ))]
        }
        Block::Code { language, code } => {
            let fence = backticks_around(code, 3);
            vec![Line {
                text: format!("{fence}{language}\n{}\n{fence}", defuse_code(code)),
                kind: Kind::Fence,
            }]
        }
        Block::Quote(blocks) => {
            let mut lines = render_blocks(blocks, false);
            lines
                .iter_mut()
                .filter(|line| line.kind == Kind::Text)
                .for_each(|line| line.text.insert_str(0, "> "));
            lines
        }
        Block::List {
            first_number,
            items,
        } => {
            let mut lines = Vec::new();
            for (index, item) in (0..).zip(items) {
                let marker =
                    first_number.map_or("- ".into(), |first| format!("{}. ", first + index));
                lines.extend(render_item(&marker, item, index + 1 == items.len() as u64));
            }
            lines
        }
        Block::Table { alignments, rows } => {
            let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
            let cell = |cell: &Vec<Inline>| render_inlines(cell, true);
            let rule = |alignment: &Alignment| match alignment {
                Alignment::Center => ":-:".into(),
                Alignment::Right => "--:".into(),
                Alignment::Left | Alignment::None => "---".into(),
            };
            let mut lines: Vec<_> = rows
                .iter()
                .map(|cells| row(cells.iter().map(cell).collect()))
                .collect();
            lines.insert(
                lines.len().min(1),
                row(alignments.iter().map(rule).collect()),
            );
            vec![Line {
                text: lines.join("\n"),
                kind: Kind::Table,
            }]
        }
        Block::Rule => vec![Line::text("---")],
    }
}

fn render_item(marker: &str, blocks: &[Block], is_last: bool) -> Vec<Line> {
    let mut lines = render_blocks(blocks, true);
    if lines.first().is_none_or(|line| line.kind != Kind::Text) {
        lines.splice(0..0, [Line::text(""), Line::text("")]);
    }
    // A fence or table at the margin ends the item, and indented text after it would turn into
    // code.
    let inside = lines
        .iter()
        .take_while(|line| line.kind == Kind::Text)
        .count();
    let width = marker.len().max(4);
    for (index, line) in lines.iter_mut().take(inside).enumerate() {
        match (index, blocks.first()) {
            (0, Some(Block::Paragraph(_))) => line.text.insert_str(0, marker),
            (0, _) => line.text.insert_str(0, &format!("{marker:width$}")),
            _ if line.text.is_empty() => {}
            _ => line.text.insert_str(0, &" ".repeat(width)),
        }
    }
    if inside < lines.len() && !is_last {
        lines.push(Line::text(""));
    }
    lines
}

fn render_inlines(inlines: &[Inline], in_cell: bool) -> String {
    let mut out = String::new();
    for inline in inlines {
        let next = match inline {
            Inline::Text(text) => escape(text, in_cell),
            // Parsers disagree on whether `\\|` ends a cell, which would expose the rest of the
            // span.
            Inline::Code(code) if in_cell && code.contains("\\|") => escape(code, in_cell),
            Inline::Code(code) => {
                let ticks = backticks_around(code, 1);
                let is_spaced =
                    code.starts_with(' ') && code.ends_with(' ') && !code.trim().is_empty();
                let pad = if is_spaced || ticks.len() > 1 {
                    " "
                } else {
                    ""
                };
                let code = defuse_code(code).replace('|', if in_cell { "\\|" } else { "|" });
                format!("{ticks}{pad}{code}{pad}{ticks}")
            }
            Inline::Styled(style, inner) => {
                let mark = match style {
                    Style::Bold => "**",
                    Style::Italic => "*",
                    Style::Strike => "~~",
                };
                let inner = render_inlines(inner, in_cell);
                if inner.trim().is_empty() {
                    inner
                } else {
                    format!("{mark}{}{mark}", inner.trim())
                }
            }
            Inline::Link { url, label } => format!("[{}]({url})", render_inlines(label, in_cell)),
        };
        if out.ends_with('!') && next.starts_with('[') {
            out.pop();
            out.push_str(&entity('!'));
        } else if needs_space(&out, &next) {
            out.push(' ');
        }
        out.push_str(&next);
    }
    out
}

/// Whether delimiters would merge at this joint, or be ignored for standing between punctuation and
/// a letter.
fn needs_space(left: &str, right: &str) -> bool {
    const MARKS: [char; 2] = ['*', '~'];
    let closes_badly = || !left.trim_end_matches('*').ends_with(char::is_alphanumeric);
    let opens_badly = || {
        !right
            .trim_start_matches('*')
            .starts_with(char::is_alphanumeric)
    };
    ['*', '~', '`']
        .iter()
        .any(|&mark| left.ends_with(mark) && right.starts_with(mark))
        || left.ends_with(MARKS) && right.starts_with(char::is_alphanumeric) && closes_badly()
        || right.starts_with(MARKS) && left.ends_with(char::is_alphanumeric) && opens_badly()
}

fn backticks_around(code: &str, at_least: usize) -> String {
    let longest_run = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(at_least.max(longest_run + 1))
}

fn entity(c: char) -> String {
    format!("&#{};", u32::from(c))
}

fn escape(text: &str, in_cell: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + c.len_utf8()..]);
        let is_markup = match c {
            '<' | '`' | '[' | ']' | '~' | '\r' => true,
            '&' => {
                after.starts_with('#')
                    || after
                        .trim_start_matches(char::is_alphanumeric)
                        .starts_with(';')
            }
            '*' => {
                !(before.ends_with(' ')
                    && after.starts_with(' ')
                    && !before.trim_end_matches(' ').is_empty())
            }
            '_' => {
                !(before.ends_with(char::is_alphanumeric)
                    && after.starts_with(char::is_alphanumeric))
            }
            '\\' => !after.starts_with(char::is_alphanumeric),
            '|' => in_cell,
            _ => false,
        };
        if is_markup {
            escaped.push_str(&entity(c))
        } else {
            escaped.push(c)
        }
    }
    escaped
}

/// Keeps a line of a paragraph from being read as the start of another block.
fn escape_start(line: &str) -> String {
    let (digits, rest) = line.split_at(line.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    let mut after = rest.chars();
    let Some(mark) = after.next() else {
        return line.into();
    };
    let after = after.as_str();
    let ends_word = after.is_empty() || after.starts_with([' ', '\t']);
    let opens_block = match mark {
        '.' | ')' => !digits.is_empty() && ends_word,
        _ if !digits.is_empty() => false,
        '>' | '|' => true,
        '*' | '+' => ends_word,
        '#' | '-' | '=' | ':' => !after.starts_with(char::is_alphanumeric),
        _ => false,
    };
    if opens_block {
        format!("{digits}{}{after}", entity(mark))
    } else {
        line.into()
    }
}
