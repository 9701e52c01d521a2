//! Splits source text into words, strings and symbols, drops comments, and pairs brackets.

use std::ops::Range;

use super::language::Language;

/// A slash that nothing closes within this distance is a division.
const MAX_REGEX_BYTES: usize = 400;
const MAX_INDENT_BYTES: usize = 200;

/// What kind of token something is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Word,
    String,
    Symbol,
    /// One `///` or `//!` line of Rust.
    Doc,
}

/// One word, string, symbol or line of documentation.
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    pub starts_line: bool,
    /// For an opening bracket, the index of the one that closes it. Otherwise the token's own.
    close: usize,
}

/// A file and its tokens. Methods take the index of a token, which may be out of range.
pub struct Source<'a> {
    pub language: Language,
    pub text: &'a str,
    pub tokens: Vec<Token<'a>>,
}

impl<'a> Source<'a> {
    pub fn new(language: Language, text: &'a str) -> Self {
        let mut tokens: Vec<Token> = Vec::new();
        let mut open: Vec<usize> = Vec::new();
        let mut starts_line = true;
        let mut start = 0;
        while let Some(first) = text[start..].chars().next() {
            let rest = &text[start..];
            if first.is_whitespace() || first == '\u{feff}' {
                starts_line |= first == '\n';
                start += first.len_utf8();
                continue;
            }
            let (kind, length) = scan(language, rest, tokens.last(), start);
            let length = rest.ceil_char_boundary(length);
            if let Some(kind) = kind {
                let index = tokens.len();
                let text = &rest[..length];
                if matches!(text, "(" | "[" | "{") {
                    open.push(index);
                } else if let Some(&opener) = open.last()
                    && matches!(
                        (tokens[opener].text, text),
                        ("(", ")") | ("[", "]") | ("{", "}")
                    )
                {
                    tokens[opener].close = index;
                    open.pop();
                }
                tokens.push(Token {
                    kind,
                    text,
                    start,
                    starts_line,
                    close: index,
                });
                starts_line = false;
            }
            start += length;
        }
        Self {
            language,
            text,
            tokens,
        }
    }

    pub fn all(&self) -> Range<usize> {
        0..self.tokens.len()
    }

    pub fn at(&self, index: usize) -> &'a str {
        self.tokens.get(index).map_or("", |token| token.text)
    }

    pub fn before(&self, index: usize) -> &'a str {
        self.at(index.wrapping_sub(1))
    }

    pub fn is(&self, index: usize, kind: Kind) -> bool {
        self.tokens
            .get(index)
            .is_some_and(|token| token.kind == kind)
    }

    pub fn starts_line(&self, index: usize) -> bool {
        self.tokens.get(index).is_none_or(|token| token.starts_line)
    }

    /// Whether the tokens from `index` on are these.
    pub fn reads(&self, index: usize, texts: &[&str]) -> bool {
        (index..)
            .zip(texts)
            .all(|(index, text)| self.at(index) == *text)
    }

    pub fn contains(&self, mut range: Range<usize>, texts: &[&str]) -> bool {
        range.any(|index| self.reads(index, texts))
    }

    /// The index after this token, or after the whole group if it opens one.
    pub fn next(&self, index: usize) -> usize {
        self.tokens.get(index).map_or(index, |token| token.close) + 1
    }

    /// The tokens between the bracket at `index` and its partner.
    pub fn inside(&self, index: usize) -> Range<usize> {
        index + 1..(self.next(index) - 1).max(index + 1)
    }

    /// The indices in `range`, without entering brackets.
    pub fn siblings(&self, range: Range<usize>) -> impl Iterator<Item = usize> {
        let indices = std::iter::successors(Some(range.start), |&index| Some(self.next(index)));
        indices.take_while(move |&index| index < range.end)
    }

    /// The first of `texts` in `range`, outside brackets.
    pub fn find(&self, range: Range<usize>, texts: &[&str]) -> Option<usize> {
        self.siblings(range)
            .find(|&index| texts.contains(&self.at(index)))
    }

    pub fn start(&self, index: usize) -> usize {
        self.tokens
            .get(index)
            .map_or(self.text.len(), |token| token.start)
    }

    pub fn end(&self, index: usize) -> usize {
        self.start(index) + self.at(index).len()
    }

    pub fn bytes(&self, range: &Range<usize>) -> Range<usize> {
        let start = self.start(range.start);
        if range.is_empty() {
            return start..start;
        }
        start..self.end(range.end - 1)
    }

    pub fn slice(&self, range: &Range<usize>) -> &'a str {
        &self.text[self.bytes(range)]
    }

    /// The blanks before a token that starts a line.
    pub fn indent(&self, index: usize) -> &'a str {
        if !self.starts_line(index) {
            return "";
        }
        let start = self.start(index);
        let earliest = self
            .text
            .ceil_char_boundary(start.saturating_sub(MAX_INDENT_BYTES));
        let before = &self.text[earliest..start];
        &before[before.trim_end_matches([' ', '\t']).len()..]
    }

    /// Where text can be added after the token: past a comment that ends its line.
    pub fn after(&self, index: usize) -> usize {
        let end = self.end(index);
        let gap = &self.text[end..self.start(index + 1)];
        match gap.split_once('\n') {
            Some((comment, _)) if !comment.contains("/*") => end + comment.trim_end().len(),
            _ => end,
        }
    }
}

/// `addition` with the line ends that `text` uses.
pub fn with_line_ends_of(text: &str, addition: &str) -> String {
    let addition = addition.replace("\r\n", "\n");
    match text.split_once('\n') {
        Some((line, _)) if line.ends_with('\r') => addition.replace('\n', "\r\n"),
        _ => addition,
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn line_length(rest: &str) -> usize {
    rest.lines().next().map_or(0, str::len)
}

/// The kind and length of what `rest` starts with. A comment has no kind.
fn scan(
    language: Language,
    rest: &str,
    previous: Option<&Token>,
    start: usize,
) -> (Option<Kind>, usize) {
    let touching = previous.filter(|token| token.start + token.text.len() == start);
    if language.has_hash_comments() {
        // In a shell, `$#` and `${a#b}` are no comments.
        if rest.starts_with('#') && (language == Language::Python || touching.is_none()) {
            return (None, line_length(rest));
        }
        if rest.starts_with("\\\n") || rest.starts_with("\\\r\n") {
            return (
                None,
                line_length(rest) + if rest.starts_with("\\\r") { 2 } else { 1 },
            );
        }
    } else if rest.starts_with("//") {
        let is_doc =
            rest.starts_with("//!") || rest.starts_with("///") && !rest.starts_with("////");
        let kind = (language == Language::Rust && is_doc).then_some(Kind::Doc);
        return (kind, line_length(rest));
    } else if rest.starts_with("/*") {
        return (None, block_comment_length(rest, language == Language::Rust));
    } else if start == 0 && rest.starts_with("#!/") {
        return (None, line_length(rest));
    }

    let follows_word = touching.is_some_and(|token| token.kind == Kind::Word);
    let literal = match language {
        Language::Rust => rust_literal_length(rest),
        Language::JavaScript if rest.starts_with('/') => regex_length(rest, previous),
        // An apostrophe in the text of JSX.
        Language::JavaScript if rest.starts_with('\'') && follows_word => None,
        _ => string_length(language, rest),
    };
    if let Some(length) = literal {
        return (Some(Kind::String), length);
    }
    let prefix = if language == Language::Rust && rest.starts_with("r#") {
        2
    } else {
        0
    };
    match rest[prefix..].find(|c| !is_word(c)) {
        Some(0) => (Some(Kind::Symbol), 1),
        Some(length) => (Some(Kind::Word), prefix + length),
        None => (Some(Kind::Word), rest.len()),
    }
}

fn block_comment_length(rest: &str, nests: bool) -> usize {
    let mut depth = 1;
    let mut at = 2;
    while at < rest.len() && depth > 0 {
        match rest.as_bytes()[at..] {
            [b'*', b'/', ..] => depth -= 1,
            [b'/', b'*', ..] if nests => depth += 1,
            _ => {
                at += 1;
                continue;
            }
        }
        at += 2;
    }
    at
}

fn rust_literal_length(rest: &str) -> Option<usize> {
    let unprefixed = rest.strip_prefix(['b', 'c']).unwrap_or(rest);
    if let Some(raw) = unprefixed.strip_prefix('r') {
        let body = raw.trim_start_matches('#').strip_prefix('"')?;
        let closer = format!("\"{}", &raw[..raw.len() - body.len() - 1]);
        let length = body
            .find(&closer)
            .map_or(body.len(), |at| at + closer.len());
        return Some(rest.len() - body.len() + length);
    }
    if rest.starts_with('"') {
        return Some(quoted_length(rest, "\"", true));
    }
    // A lifetime starts as a character does, but is never closed.
    let mut characters = rest.strip_prefix('\'')?.chars();
    let is_character = characters.next() == Some('\\') || characters.next() == Some('\'');
    is_character.then(|| quoted_length(rest, "'", false))
}

fn string_length(language: Language, rest: &str) -> Option<usize> {
    if language == Language::Go
        && let Some(raw) = rest.strip_prefix('`')
    {
        return Some(raw.find('`').map_or(rest.len(), |at| at + 2));
    }
    let quotes = ["\"\"\"", "'''", "\"", "'", "`"];
    let quote = quotes.into_iter().find(|quote| rest.starts_with(quote))?;
    Some(quoted_length(rest, quote, !matches!(quote, "\"" | "'")))
}

fn quoted_length(rest: &str, quote: &str, spans_lines: bool) -> usize {
    let mut at = quote.len();
    // How many braces of a template's `${…}` are open.
    let mut depth = 0;
    while at < rest.len() {
        match &rest.as_bytes()[at..] {
            [b'\\', b'\r', b'\n', ..] => at += 2,
            [b'\\', ..] => at += 1,
            [b'\n', ..] if !spans_lines => return at,
            [b'$', b'{', ..] if quote == "`" && depth == 0 => {
                depth = 1;
                at += 1;
            }
            [b'{', ..] if depth > 0 => depth += 1,
            [b'}', ..] if depth > 0 => depth -= 1,
            tail if depth == 0 && tail.starts_with(quote.as_bytes()) => return at + quote.len(),
            _ => {}
        }
        at += 1;
    }
    rest.len()
}

fn regex_length(rest: &str, previous: Option<&Token>) -> Option<usize> {
    let previous = previous.map_or("(", |token| token.text);
    let expects_value = previous == "return" || "(,=:[!&|?{;>".contains(previous);
    if !expects_value {
        return None;
    }
    let mut in_class = false;
    let mut bytes = rest.bytes().enumerate().take(MAX_REGEX_BYTES).skip(1);
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'[' => in_class = true,
            b']' => in_class = false,
            b'/' if !in_class => return Some(at + 1),
            b'\n' => break,
            _ => {}
        }
    }
    None
}
