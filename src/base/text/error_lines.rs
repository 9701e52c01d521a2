//! Finds the lines of a command's output that look like errors, in bounded memory.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

/// How much text is gathered before it is searched.
const BLOCK_BYTES: usize = 64 << 10;
/// How much of a long line is kept before the word that matched.
const MAX_LEAD_BYTES: usize = 120;
/// How much of a line is kept from the word that matched.
const MAX_LINE_BYTES: usize = 240;
const MAX_CONTEXT_LINES: usize = 3;
/// The end of a block waits for the next one, since an error there may go on.
const LOOKAHEAD_BYTES: usize = MAX_LINE_BYTES * (MAX_CONTEXT_LINES + 2);
const MAX_CAUSES: usize = 100;
/// Hundreds of tests can fail for one cause, and must not crowd it out.
const MAX_VERDICTS: usize = 5;
const MAX_MATCHES: usize = 20_000;

/// These say what went wrong.
const CAUSE_PATTERNS: [&str; 8] = [
    r"(^|[ \t])(error|fatal|panic)(\[\w+\]| [A-Z]+\d+)?:([ \t]|$)",
    r"\b\w*(Error|Exception)( \[\w+\])?:([ \t]|$)|^[\w.]+(Error|Exception)$",
    r"\bpanicked at\b|\b[Aa]ssertion\b.{0,80}\bfailed\b",
    r"^E {2,}\w",
    r"^[ \t]*(Expected|Received|expected|actual)( \w+)?:",
    r"^[\w./-]+\.go:\d+:\d+: ",
    r"^\[ERROR\] |\bundefined reference\b|\bSegmentation fault\b",
    r": (command )?not found$",
];
/// These say only that something did.
const VERDICT_PATTERN: &str = r"\b(FAIL|FAILED|FAILURE|ERROR|FATAL)\b|^[ \t]*(not ok |✕|✖|×|●)";

static CAUSE: LazyLock<Regex> = LazyLock::new(|| compile(&CAUSE_PATTERNS.join("|")));
static CAUSE_OR_VERDICT: LazyLock<Regex> =
    LazyLock::new(|| compile(&format!("{}|{VERDICT_PATTERN}", CAUSE_PATTERNS.join("|"))));
/// Matches a test that passed, whatever its name, or the note of an earlier cut.
static HARMLESS_LINE: LazyLock<Regex> = LazyLock::new(|| {
    compile(r"^[ \t]*(ok\b|✓|✔|√|(--- )?PASS\b|=== RUN|\[… \d)|\.\.\. ok$| (PASSED|XFAIL)\b")
});

/// Classes and word boundaries are ASCII only, which keeps the search fast on any text.
fn compile(pattern: &str) -> Regex {
    let pattern = pattern.replace(r"\b", r"(?-u:\b)");
    let pattern = pattern.replace(r"\w", "[0-9A-Za-z_]");
    let pattern = pattern.replace(r"\d", "[0-9]");
    Regex::new(&format!("(?mR){pattern}")).expect("the tests compile it")
}

/// A line that looks like an error, and the few that follow it.
pub struct Snippet {
    /// How many characters of the output come before it.
    pub start: usize,
    pub text: String,
    /// It says what went wrong, and not only that something did.
    pub is_cause: bool,
}

/// Takes the output piece by piece, and keeps its first errors.
#[derive(Default)]
pub struct ErrorFinder {
    snippets: Vec<Snippet>,
    match_count: usize,
    block: String,
    /// How many characters of the output come before `block`.
    block_start: usize,
    /// How much of `block` has been searched.
    searched_bytes: usize,
}

impl ErrorFinder {
    pub fn push(&mut self, mut text: &str) {
        while !text.is_empty() {
            let (piece, rest) = text.split_at(text.floor_char_boundary(BLOCK_BYTES));
            text = rest;
            self.block.push_str(piece);
            if self.block.len() < BLOCK_BYTES {
                continue;
            }
            let end = self.block.len() - LOOKAHEAD_BYTES;
            self.search_up_to(self.block.floor_char_boundary(end));

            let done = self.searched_bytes - MAX_LEAD_BYTES;
            let done = self.block.floor_char_boundary(done);
            self.block_start += self.block[..done].chars().count();
            self.block.drain(..done);
            self.searched_bytes -= done;
        }
    }

    /// The errors in the order of the output. They do not overlap.
    pub fn finish(mut self) -> Vec<Snippet> {
        self.search_up_to(self.block.len());
        self.snippets
    }

    fn search_up_to(&mut self, end: usize) {
        while self.match_count < MAX_MATCHES
            && let Some(found) = CAUSE_OR_VERDICT.find_at(&self.block, self.searched_bytes)
            && found.start() < end
        {
            self.match_count += 1;
            let line = line_around(&self.block, found.start());
            self.consider(line);
        }
        self.searched_bytes = self.searched_bytes.max(end);
    }

    fn consider(&mut self, line: Range<usize>) {
        self.searched_bytes = line.end;
        let text = &self.block[line.clone()];
        let is_cause = CAUSE.is_match(text);
        let max_count = if is_cause { MAX_CAUSES } else { MAX_VERDICTS };
        let same_kind = self
            .snippets
            .iter()
            .filter(|kept| kept.is_cause == is_cause);
        if same_kind.count() == max_count || HARMLESS_LINE.is_match(text) {
            return;
        }

        let start = self.block_start + self.block[..line.start].chars().count();
        let last = self.snippets.last();
        if last.is_some_and(|last| start < last.start + last.text.chars().count()) {
            return;
        }
        self.searched_bytes = end_of_context(&self.block, line.end);
        self.snippets.push(Snippet {
            start,
            text: self.block[line.start..self.searched_bytes].into(),
            is_cause,
        });
    }
}

/// The line that holds the byte at `position`, with its newline. Of a long line, the part nearby.
fn line_around(text: &str, position: usize) -> Range<usize> {
    let earliest = text.ceil_char_boundary(position.saturating_sub(MAX_LEAD_BYTES));
    let latest = text.floor_char_boundary(position + MAX_LINE_BYTES);
    let start = match text[earliest..position].rfind('\n') {
        Some(newline) => earliest + newline + 1,
        None => earliest,
    };
    let end = match text[position..latest].find('\n') {
        Some(newline) => position + newline + 1,
        None => latest,
    };
    start..end
}

/// Where the lines end that explain an error which ends at `end`.
fn end_of_context(text: &str, mut end: usize) -> usize {
    for _ in 0..MAX_CONTEXT_LINES {
        if !text[..end].ends_with('\n') {
            break;
        }
        let line = &text[line_around(text, end)];
        if HARMLESS_LINE.is_match(line) || CAUSE_OR_VERDICT.is_match(line) {
            break;
        }
        end += line.len();
    }
    end
}
