//! A page of a file or of a folder.

use std::io;

use super::lines::Lines;
use super::locate::Place;
use super::{Workspace, beneath, size};
use crate::base::text::head;

const DEFAULT_LINES: usize = 2000;
const LONGEST_LINE: usize = 2000;
/// How far into a file a page may lie, which bounds the time that finding it takes.
const MAX_SCANNED: u64 = 128_000_000;
/// The lines of a larger file are not counted.
const MAX_COUNTED: u64 = 16_000_000;
/// Characters set aside for the note that ends a page.
const NOTE: usize = 160;

struct Page {
    text: String,
    first: usize,
    count: usize,
    limit: usize,
    room: usize,
}

impl Page {
    /// Whether the row was taken. The first always is, cut if need be, so that paging gets on.
    fn add(&mut self, row: &str) -> bool {
        let length = row.chars().count() + 1;
        if self.count == self.limit || (self.count > 0 && length > self.room) {
            return false;
        }
        self.text += &head(row, self.room.saturating_sub(1));
        self.text.push('\n');
        self.room = self.room.saturating_sub(length);
        self.count += 1;
        true
    }

    fn next(&self) -> usize {
        self.first + self.count
    }

    fn unfinished(self, rows: &str, whole: &str) -> String {
        let next = self.next();
        format!(
            "{}[{rows} {}-{} of {whole}. Continue with offset={next}.]",
            self.text,
            self.first,
            next - 1
        )
    }
}

impl Workspace {
    /// Numbered lines from line `offset`, which counts from 1. A folder is listed.
    pub fn read(
        &self,
        path: &str,
        offset: Option<usize>,
        limit: Option<usize>,
        most_characters: usize,
    ) -> Result<String, String> {
        let roots = self.roots()?;
        let (place, metadata) = roots.for_reading(path)?;
        // A file found in a project must not pass for one in the workspace.
        let is_elsewhere = !place.is_own() && place.shown() != path;
        let text = if is_elsewhere {
            format!("[{}]\n", place.shown())
        } else {
            String::new()
        };
        let room = most_characters.saturating_sub(NOTE + text.chars().count());
        let limit = limit.filter(|limit| *limit > 0).unwrap_or(DEFAULT_LINES);
        let page = Page {
            text,
            first: offset.unwrap_or(1).max(1),
            count: 0,
            limit,
            room,
        };
        let outcome = if metadata.is_dir() {
            list(&place, page)
        } else {
            number(&place, metadata.len(), page)
        };
        outcome.map_err(|error| format!("Cannot read {path}: {error}."))
    }
}

fn number(place: &Place, bytes: u64, mut page: Page) -> io::Result<String> {
    let Some(mut lines) = Lines::new(place.file()?, MAX_SCANNED, 4 * (LONGEST_LINE as u64 + 1))?
    else {
        let fix = "Inspect or convert it in the terminal, or pass it on with send_file";
        return Err(io::Error::other(format!(
            "it is a binary file of {}. {fix}",
            size(bytes)
        )));
    };
    let passed = lines.skip(page.first - 1)?;
    while let Some(line) = lines.next()? {
        let cut = if line.chars().nth(LONGEST_LINE).is_some() {
            " [line cut]"
        } else {
            ""
        };
        if !page.add(&format!(
            "{}\t{}{cut}",
            page.next(),
            head(&line, LONGEST_LINE)
        )) {
            let whole = match bytes {
                ..=MAX_COUNTED => (page.next() + lines.skip(usize::MAX)?).to_string(),
                _ => format!("a file of {}", size(bytes)),
            };
            return Ok(page.unfinished("Lines", &whole));
        }
    }
    if bytes > MAX_SCANNED {
        let (reach, whole) = (size(MAX_SCANNED), size(bytes));
        page.text += &format!(
            "[Only the first {reach} of {whole} can be read here. Use tail or sed in the \
             terminal.]"
        );
    } else if bytes == 0 {
        page.text += "[The file is empty.]";
    } else if page.count == 0 {
        return Err(io::Error::other(format!(
            "it ends at line {passed}. Give a smaller offset"
        )));
    }
    Ok(page.text)
}

fn list(place: &Place, mut page: Page) -> io::Result<String> {
    let folder = place.folder()?;
    let names = beneath::names(&folder)?;
    for name in names.iter().skip(page.first - 1) {
        let detail = match folder.symlink_metadata(name) {
            Ok(found) if found.is_dir() => "/".into(),
            Ok(found) if found.is_file() => format!(" ({})", size(found.len())),
            Ok(found) if found.is_symlink() => " (link)".into(),
            _ => " (not a regular file)".into(),
        };
        if !page.add(&format!("{}{detail}", name.display())) {
            let more = if names.len() == beneath::MAX_ENTRIES {
                " or more"
            } else {
                ""
            };
            return Ok(page.unfinished("Entries", &format!("{}{more}", names.len())));
        }
    }
    if names.is_empty() {
        page.text += "[The folder is empty.]";
    } else if page.count == 0 {
        return Err(io::Error::other(format!(
            "it ends at entry {}. Give a smaller offset",
            names.len()
        )));
    }
    Ok(page.text)
}
