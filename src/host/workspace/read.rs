//! Reads one page of a file's lines or of a folder's entries, for the `read_file` tool.

use std::io::{self, Read};

use encoding_rs::{Encoding, UTF_8};

use super::lines::LineReader;
use super::resolve::Location;
use super::text_format::BYTE_ORDER_MARK;
use super::{Workspace, format_size, nofollow};
use crate::base::text::truncate_end;

const DEFAULT_ROWS: usize = 2000;
const MAX_LINE_CHARS: usize = 2000;
/// Enough for one character more than is shown, so that a longer line is noticed.
const MAX_LINE_BYTES: u64 = 4 * (MAX_LINE_CHARS as u64 + 1);
/// How far into a file a page may lie, which bounds the time that finding it takes.
const MAX_SCANNED_BYTES: u64 = 128_000_000;
/// The lines of a larger file are not counted.
const MAX_COUNTED_BYTES: u64 = 16_000_000;
/// Set aside for the notes that end a page.
const RESERVED_NOTE_CHARS: usize = 160;
const NOT_UTF8_NOTE: &str = "[This is not UTF-8 text, so some bytes are shown as \u{fffd}.]\n";

/// A page that is being filled with rows: a file's lines, or a folder's entries.
struct Page {
    text: String,
    /// Rows are numbered from 1.
    first_row: usize,
    row_count: usize,
    max_rows: usize,
    remaining_chars: usize,
}

impl Page {
    /// Returns false if the page is full. The first row is always added, cut if necessary, so that
    /// paging makes progress.
    fn try_add(&mut self, row: &str) -> bool {
        let length = row.chars().count() + 1;
        if self.row_count == self.max_rows || (self.row_count > 0 && length > self.remaining_chars)
        {
            return false;
        }
        self.text += &truncate_end(row, self.remaining_chars.saturating_sub(1));
        self.text.push('\n');
        self.remaining_chars = self.remaining_chars.saturating_sub(length);
        self.row_count += 1;
        true
    }

    fn next_row(&self) -> usize {
        self.first_row + self.row_count
    }

    /// A note such as `[Lines 1-20 of 90. Continue with offset=21.]`.
    fn continuation_note(&self, noun: &str, total: &str) -> String {
        let first = self.first_row;
        let next = self.next_row();
        let last = next - 1;
        format!("[{noun} {first}-{last} of {total}. Continue with offset={next}.]")
    }
}

impl Workspace {
    /// Returns numbered lines from line `offset`, which counts from 1. A folder is listed.
    pub fn read(
        &self,
        path: &str,
        offset: Option<usize>,
        limit: Option<usize>,
        max_chars: usize,
    ) -> Result<String, String> {
        let roots = self.open_roots()?;
        let (location, metadata) = roots.resolve_for_reading(path)?;

        // A file found in a project must not pass for one in the workspace.
        let heading = if !location.is_in_workspace() && location.shown_path() != path {
            format!("[{}]\n", location.shown_path())
        } else {
            String::new()
        };
        let reserved_chars = RESERVED_NOTE_CHARS + heading.chars().count();
        let page = Page {
            text: heading,
            first_row: offset.unwrap_or(1).max(1),
            row_count: 0,
            max_rows: limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_ROWS),
            remaining_chars: max_chars.saturating_sub(reserved_chars),
        };

        let result = if metadata.is_dir() {
            list_folder(&location, page)
        } else {
            read_lines(&location, metadata.len(), page)
        };
        result.map_err(|error| format!("Cannot read {path}: {error}."))
    }
}

fn read_lines(location: &Location, file_bytes: u64, mut page: Page) -> io::Result<String> {
    let file = location.open_file()?;
    let Some(mut reader) = LineReader::new(file, MAX_SCANNED_BYTES, MAX_LINE_BYTES)? else {
        return Err(io::Error::other(format!(
            "it is {}. Inspect or convert it in the terminal, or pass it on with send_file",
            describe_binary(location, file_bytes)?
        )));
    };

    let skipped = reader.skip_lines(page.first_row - 1)?;
    let mut has_more = false;
    while let Some(line) = reader.next_line()? {
        if !page.try_add(&numbered_row(page.next_row(), &line)) {
            has_more = true;
            break;
        }
    }
    if reader.has_invalid_utf8() {
        page.text += NOT_UTF8_NOTE;
    }

    let note = if has_more {
        let total = if file_bytes <= MAX_COUNTED_BYTES {
            (page.next_row() + reader.skip_lines(usize::MAX)?).to_string()
        } else {
            format!("a file of {}", format_size(file_bytes))
        };
        page.continuation_note("Lines", &total)
    } else if file_bytes > MAX_SCANNED_BYTES {
        format!(
            "[Only the first {} of {} can be read here. Use tail or sed in the terminal.]",
            format_size(MAX_SCANNED_BYTES),
            format_size(file_bytes)
        )
    } else if file_bytes == 0 {
        "[The file is empty.]".into()
    } else if page.row_count == 0 {
        return Err(io::Error::other(format!(
            "it ends at line {skipped}. Give a smaller offset"
        )));
    } else {
        String::new()
    };
    Ok(page.text + &note)
}

/// UTF-16 text looks binary because of its NUL bytes, but a byte-order mark identifies it.
fn describe_binary(location: &Location, file_bytes: u64) -> io::Result<String> {
    let mut start = Vec::new();
    location.open_file()?.take(3).read_to_end(&mut start)?;
    Ok(match Encoding::for_bom(&start) {
        Some((encoding, _)) if encoding != UTF_8 => format!("{} text, not UTF-8", encoding.name()),
        _ => format!("a binary file of {}", format_size(file_bytes)),
    })
}

fn numbered_row(number: usize, line: &str) -> String {
    let line = line.trim_start_matches(BYTE_ORDER_MARK);
    let mut row = format!("{number}\t{}", truncate_end(line, MAX_LINE_CHARS));
    if line.chars().count() > MAX_LINE_CHARS {
        row += " [line cut]";
    }
    row
}

fn list_folder(location: &Location, mut page: Page) -> io::Result<String> {
    let folder = location.open_folder()?;
    let names = nofollow::list_names(&folder)?;
    for name in names.iter().skip(page.first_row - 1) {
        let detail = match folder.symlink_metadata(name) {
            Ok(metadata) if metadata.is_dir() => "/".into(),
            Ok(metadata) if metadata.is_file() => format!(" ({})", format_size(metadata.len())),
            Ok(metadata) if metadata.is_symlink() => " (link)".into(),
            _ => " (not a regular file)".into(),
        };
        if !page.try_add(&format!("{}{detail}", name.display())) {
            let mut total = names.len().to_string();
            if names.len() == nofollow::MAX_FOLDER_ENTRIES {
                total += " or more";
            }
            let note = page.continuation_note("Entries", &total);
            return Ok(page.text + &note);
        }
    }

    if names.is_empty() {
        page.text += "[The folder is empty.]";
    } else if page.row_count == 0 {
        return Err(io::Error::other(format!(
            "it ends at entry {}. Give a smaller offset",
            names.len()
        )));
    }
    Ok(page.text)
}
