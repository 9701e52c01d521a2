//! Finds lines and files, for the `search_files` tool.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::{Regex, RegexBuilder};

use super::lines::LineReader;
use super::nofollow::{self, FolderId, WalkAction, WalkEntry};
use super::resolve::Location;
use super::{Workspace, format_size, is_generated};
use crate::base::text::truncate_end;

const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_VISITED_ENTRIES: usize = 200_000;
const MAX_SCANNED_FILE_BYTES: u64 = 16_000_000;
const MAX_SCANNED_LINE_BYTES: u64 = 1_000_000;
const MAX_IGNORE_FILE_BYTES: u64 = 256_000;
const MAX_COMPILED_REGEX_BYTES: usize = 4 << 20;
const MAX_REGEX_ERROR_CHARS: usize = 400;
const MAX_GLOB_BYTES: usize = 500;
const MAX_EXCERPT_CHARS: usize = 300;
/// Set aside for the notes that end a result.
const RESERVED_NOTE_CHARS: usize = 200;

/// One search in progress.
struct Search<'a> {
    /// Without a pattern, the search lists files.
    pattern: Option<&'a Regex>,
    glob: Option<Glob>,
    /// Folders that are forbidden, or that are searched as roots of their own.
    skipped_folders: Vec<FolderId>,
    deadline: Instant,
    visited_entries: usize,
    remaining_chars: usize,
    output: String,
    partly_read_files: usize,
    stop_reason: Option<&'static str>,
}

impl Workspace {
    /// Returns rows of `path:line:text`, or of paths if `pattern` is empty.
    pub fn search(
        &self,
        pattern: &str,
        path: Option<&str>,
        glob: Option<&str>,
        max_chars: usize,
    ) -> Result<String, String> {
        let pattern = compile_pattern(pattern)?;
        let glob = match glob {
            None | Some("") => None,
            Some(glob) => Some(Glob::new(glob)?),
        };
        let path = path.filter(|path| !path.is_empty());

        let roots = self.open_roots()?;
        let mut skipped_folders = roots.forbidden.clone();
        let mut locations = Vec::new();
        let mut is_folder = true;
        if let Some(path) = path {
            let (location, metadata) = roots.resolve_for_reading(path)?;
            locations.push(location);
            is_folder = metadata.is_dir();
        } else {
            // Each root is searched once, even if it lies inside another.
            for top in roots.top_folders() {
                if let Some(id) = top.root_id()
                    && !skipped_folders.contains(&id)
                {
                    skipped_folders.push(id);
                    locations.push(top);
                }
            }
        }

        let mut search = Search {
            pattern: pattern.as_ref(),
            glob,
            skipped_folders,
            deadline: Instant::now() + SEARCH_TIMEOUT,
            visited_entries: 0,
            remaining_chars: max_chars.saturating_sub(RESERVED_NOTE_CHARS),
            output: String::new(),
            partly_read_files: 0,
            stop_reason: None,
        };
        for location in &locations {
            search.search_at(location, is_folder).map_err(|error| {
                let path = location.shown_path();
                format!("Cannot search {path}: {error}. Give another path.")
            })?;
        }

        let mut output = search.finish();
        if output.is_empty() {
            output += "No matches. Ignored, binary and generated files are left out unless `path` \
                       names them.";
            if path.is_some() && locations[0].is_in_workspace() && !self.readable.is_empty() {
                output += " Only your workspace was searched; leave `path` out to search the \
                           project too.";
            }
        }
        Ok(output)
    }
}

/// Returns `None` for an empty pattern.
fn compile_pattern(pattern: &str) -> Result<Option<Regex>, String> {
    if pattern.is_empty() {
        return Ok(None);
    }
    let regex = RegexBuilder::new(pattern)
        .size_limit(MAX_COMPILED_REGEX_BYTES)
        .build();
    regex.map(Some).map_err(|error| {
        let advice =
            "Put a backslash before ( [ { and the like to match them; there is no look-around.";
        let detail = truncate_end(&error.to_string(), MAX_REGEX_ERROR_CHARS);
        format!("The pattern is not a usable regular expression. {advice}\n{detail}")
    })
}

impl Search<'_> {
    fn search_at(&mut self, location: &Location, is_folder: bool) -> io::Result<()> {
        if is_folder {
            let folder = location.open_folder()?;
            let mut ignores = IgnoreStack::down_to(location);
            nofollow::walk(&folder, &location.path, &mut |entry| {
                self.visit(&entry, location, &mut ignores)
            });
        } else {
            self.search_file(&location.shown_path(), location.open_file()?);
        }
        Ok(())
    }

    fn visit(
        &mut self,
        entry: &WalkEntry,
        start: &Location,
        ignores: &mut IgnoreStack,
    ) -> WalkAction {
        self.visited_entries += 1;
        if !self.check_limits() {
            return WalkAction::Stop;
        }
        let metadata = entry.metadata;
        if entry.name == ".git" || ignores.is_ignored(entry.path, metadata.is_dir()) {
            return WalkAction::Continue;
        }

        if metadata.is_dir()
            && !is_generated(entry.name)
            && !self
                .skipped_folders
                .contains(&nofollow::folder_id(metadata))
            && let Ok(folder) = nofollow::open_folder(entry.parent, entry.name)
        {
            ignores.push(&folder, entry.path);
            return WalkAction::Descend;
        }
        if metadata.is_file()
            && self
                .glob
                .as_ref()
                .is_none_or(|glob| glob.allows(entry.path))
            && let Ok(file) = nofollow::open_file(entry.parent, entry.name)
        {
            self.search_file(&start.shown_path_of(entry.path), file);
        }
        WalkAction::Continue
    }

    fn search_file(&mut self, shown_path: &str, file: File) {
        let Some(pattern) = self.pattern else {
            self.add_row(shown_path);
            return;
        };
        let is_too_long = file
            .metadata()
            .is_ok_and(|metadata| metadata.len() > MAX_SCANNED_FILE_BYTES);
        let reader = LineReader::new(file, MAX_SCANNED_FILE_BYTES, MAX_SCANNED_LINE_BYTES);
        let Ok(Some(mut reader)) = reader else {
            return;
        };
        if is_too_long {
            self.partly_read_files += 1;
        }

        let mut line_number = 0;
        while self.check_limits()
            && let Ok(Some(line)) = reader.next_line()
        {
            line_number += 1;
            if let Some(found) = pattern.find(&line) {
                let excerpt = excerpt(&line, found.start());
                self.add_row(&format!("{shown_path}:{line_number}:{excerpt}"));
            }
        }
    }

    fn add_row(&mut self, row: &str) {
        let length = row.chars().count() + 1;
        if length > self.remaining_chars {
            self.stop_reason = Some("There are more results");
            return;
        }
        self.remaining_chars -= length;
        self.output += row;
        self.output.push('\n');
    }

    /// Stops the search if it has reached a limit. Returns whether it may continue.
    fn check_limits(&mut self) -> bool {
        if self.visited_entries > MAX_VISITED_ENTRIES || Instant::now() > self.deadline {
            self.stop_reason
                .get_or_insert("There was too much to search it all");
        }
        self.stop_reason.is_none()
    }

    fn finish(mut self) -> String {
        if self.partly_read_files > 0 {
            self.output += &format!(
                "[{} large file(s) searched only in the first {}. Use grep for the rest.]",
                self.partly_read_files,
                format_size(MAX_SCANNED_FILE_BYTES)
            );
        }
        if let Some(reason) = self.stop_reason {
            self.output += &format!("[{reason}. Narrow the pattern, or give a path or a glob.]");
        }
        self.output
    }
}

/// The part of `line` that shows the match at the byte offset `match_start`.
fn excerpt(line: &str, match_start: usize) -> String {
    let chars_before = line[..match_start].chars().count();
    let is_short = line.chars().nth(MAX_EXCERPT_CHARS).is_none();
    if is_short || chars_before < MAX_EXCERPT_CHARS / 2 {
        return truncate_end(line, MAX_EXCERPT_CHARS);
    }

    let around_match: String = line
        .chars()
        .skip(chars_before - MAX_EXCERPT_CHARS / 4)
        .take(MAX_EXCERPT_CHARS)
        .collect();
    truncate_end(&format!("…{around_match}"), MAX_EXCERPT_CHARS)
}

/// A glob that matches at any depth. A leading `!` negates it.
struct Glob {
    matcher: GlobMatcher,
    is_negated: bool,
}

impl Glob {
    fn new(text: &str) -> Result<Self, String> {
        let pattern = text
            .trim_start_matches('!')
            .trim_start_matches("./")
            .trim_start_matches('/');
        if pattern.len() > MAX_GLOB_BYTES {
            return Err("The glob is too long. Write it like *.rs or src/**/*.{ts,tsx}.".into());
        }

        let glob = GlobBuilder::new(&format!("**/{pattern}"))
            .literal_separator(true)
            .build()
            .map_err(|error| {
                format!(
                    "The glob is not usable: {}. Write it like *.rs or src/**/*.{{ts,tsx}}.",
                    error.kind()
                )
            })?;
        Ok(Self {
            matcher: glob.compile_matcher(),
            is_negated: text.starts_with('!'),
        })
    }

    fn allows(&self, path: &Path) -> bool {
        self.matcher.is_match(path) != self.is_negated
    }
}

/// The `.gitignore` files that apply where a walk currently is.
#[derive(Default)]
struct IgnoreStack {
    /// Each file's folder and rules, outermost first.
    files: Vec<(PathBuf, Gitignore)>,
}

impl IgnoreStack {
    /// Reads the files of every folder from the root down to `location`.
    fn down_to(location: &Location) -> Self {
        let mut stack = Self::default();
        let ancestors: Vec<_> = location.path.ancestors().collect();
        for path in ancestors.into_iter().rev() {
            if let Ok(folder) = nofollow::open_folder_at(location.root(), path, &[]) {
                stack.push(&folder, path);
            }
        }
        stack
    }

    /// Adds the `.gitignore` of `folder`, which is at `path`, if it has one.
    fn push(&mut self, folder: &Dir, path: &Path) {
        let Ok(file) = nofollow::open_file(folder, ".gitignore".as_ref()) else {
            return;
        };
        let Ok(bytes) = nofollow::read_limited(&file, MAX_IGNORE_FILE_BYTES) else {
            return;
        };

        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&bytes).lines() {
            // Git, too, skips a line that it cannot parse.
            let _ = builder.add_line(None, line);
        }
        if let Ok(rules) = builder.build() {
            self.files.push((path.to_owned(), rules));
        }
    }

    /// The innermost file with a matching rule decides. This also forgets the files of the folders
    /// that the walk has left.
    fn is_ignored(&mut self, path: &Path, is_folder: bool) -> bool {
        self.files.retain(|(folder, _)| path.starts_with(folder));
        for (folder, rules) in self.files.iter().rev() {
            let Ok(relative) = path.strip_prefix(folder) else {
                continue;
            };
            let verdict = rules.matched(relative, is_folder);
            if !verdict.is_none() {
                return verdict.is_ignore();
            }
        }
        false
    }
}
