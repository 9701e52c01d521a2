//! Finding lines and files.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use cap_std::fs::Dir;
use globset::{GlobBuilder, GlobMatcher};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use regex::{Regex, RegexBuilder};

use super::beneath::{self, Entry, Identity, Step};
use super::lines::Lines;
use super::locate::Place;
use super::{Workspace, is_generated, size};
use crate::base::text::head;

const MAX_TIME: Duration = Duration::from_secs(10);
const MAX_ENTRIES: usize = 200_000;
const MAX_SCANNED: u64 = 16_000_000;
const MAX_SCANNED_OF_LINE: u64 = 1_000_000;
const LARGEST_IGNORE_FILE: u64 = 256_000;
const LONGEST_EXCERPT: usize = 300;
/// Characters set aside for the notes that end a result.
const NOTES: usize = 200;

struct Search<'a> {
    pattern: Option<Regex>,
    glob: Option<Glob>,
    /// Folders that are closed, or are searched as roots of their own.
    passed_by: &'a [Identity],
    deadline: Instant,
    entries: usize,
    room: usize,
    found: String,
    partly_read: usize,
    stopped: Option<&'static str>,
}

impl Workspace {
    /// Rows of `path:line:text`, or of paths if `pattern` is empty.
    pub fn search(
        &self,
        pattern: &str,
        path: Option<&str>,
        glob: Option<&str>,
        most_characters: usize,
    ) -> Result<String, String> {
        let pattern =
            (!pattern.is_empty()).then(|| RegexBuilder::new(pattern).size_limit(4 << 20).build());
        let pattern = pattern.transpose().map_err(|error| {
            let fix =
                "Put a backslash before ( [ { and the like to match them; there is no look-around.";
            format!(
                "The pattern is not a usable regular expression. {fix}\n{}",
                head(&error.to_string(), 400)
            )
        })?;
        let glob = glob
            .filter(|glob| !glob.is_empty())
            .map(Glob::new)
            .transpose()?;
        let roots = self.roots()?;
        let mut passed_by = roots.closed.clone();
        let path = path.filter(|path| !path.is_empty());
        let (places, is_folder) = match path {
            Some(path) => roots
                .for_reading(path)
                .map(|(place, metadata)| (vec![place], metadata.is_dir()))?,
            None => {
                let is_new = |top: &Place| {
                    let identity = top
                        .root()
                        .dir_metadata()
                        .map(|metadata| beneath::identity(&metadata))
                        .ok();
                    identity
                        .filter(|it| !passed_by.contains(it))
                        .map(|it| passed_by.push(it))
                        .is_some()
                };
                (roots.tops().filter(is_new).collect(), true)
            }
        };
        let mut search = Search {
            pattern,
            glob,
            passed_by: &passed_by,
            deadline: Instant::now() + MAX_TIME,
            entries: 0,
            room: most_characters.saturating_sub(NOTES),
            found: String::new(),
            partly_read: 0,
            stopped: None,
        };
        for place in &places {
            let outcome = if is_folder {
                place.folder().map(|folder| search.folder(place, &folder))
            } else {
                place.file().map(|file| search.file(&place.shown(), file))
            };
            outcome.map_err(|error| {
                format!(
                    "Cannot search {}: {error}. Give another path.",
                    place.shown()
                )
            })?;
        }
        let mut result = search.finish();
        if result.is_empty() {
            result = "No matches. Ignored, binary and generated files are left out unless `path` \
                      names them."
                .into();
            if path.is_some() && places[0].is_own() && !self.readable.is_empty() {
                result += " Only your workspace was searched; leave `path` out to search the \
                           project too.";
            }
        }
        Ok(result)
    }
}

impl Search<'_> {
    fn folder(&mut self, place: &Place, start: &Dir) {
        let mut ignores = Ignores::default();
        for above in place.path.ancestors().collect::<Vec<_>>().into_iter().rev() {
            if let Ok(folder) = beneath::folders(place.root(), above, &[]) {
                ignores.read(&folder, above);
            }
        }
        beneath::walk(
            start,
            &place.path,
            &mut |Entry {
                      parent,
                      name,
                      path,
                      metadata,
                  }| {
                self.entries += 1;
                if self.is_over() {
                    return Step::Stop;
                }
                if name == ".git" || ignores.covers(path, metadata.is_dir()) {
                    return Step::Next;
                }
                if metadata.is_dir()
                    && !is_generated(name)
                    && !self.passed_by.contains(&beneath::identity(metadata))
                    && let Ok(folder) = beneath::folder(parent, name)
                {
                    ignores.read(&folder, path);
                    return Step::Enter;
                }
                if metadata.is_file()
                    && self.glob.as_ref().is_none_or(|glob| glob.admits(path))
                    && let Ok(file) = beneath::file(parent, name)
                {
                    self.file(&place.show(path), file);
                }
                Step::Next
            },
        );
    }

    fn file(&mut self, shown: &str, file: File) {
        let Some(pattern) = self.pattern.take() else {
            return self.add(shown);
        };
        let is_long = file
            .metadata()
            .is_ok_and(|metadata| metadata.len() > MAX_SCANNED);
        if let Ok(Some(mut lines)) = Lines::new(file, MAX_SCANNED, MAX_SCANNED_OF_LINE) {
            self.partly_read += usize::from(is_long);
            let mut number = 0;
            while !self.is_over()
                && let Ok(Some(line)) = lines.next()
            {
                number += 1;
                if let Some(found) = pattern.find(&line) {
                    self.add(&format!(
                        "{shown}:{number}:{}",
                        excerpt(&line, found.start())
                    ));
                }
            }
        }
        self.pattern = Some(pattern);
    }

    fn add(&mut self, row: &str) {
        match self.room.checked_sub(row.chars().count() + 1) {
            Some(room) => {
                self.room = room;
                self.found.extend([row, "\n"]);
            }
            None => self.stopped = Some("There are more results"),
        }
    }

    fn is_over(&mut self) -> bool {
        if self.entries > MAX_ENTRIES || Instant::now() > self.deadline {
            self.stopped
                .get_or_insert("There was too much to search it all");
        }
        self.stopped.is_some()
    }

    fn finish(mut self) -> String {
        if self.partly_read > 0 {
            let (count, reach) = (self.partly_read, size(MAX_SCANNED));
            self.found += &format!(
                "[{count} large file(s) searched only in the first {reach}. Use grep for the \
                 rest.]"
            );
        }
        if let Some(reason) = self.stopped {
            self.found += &format!("[{reason}. Narrow the pattern, or give a path or a glob.]");
        }
        self.found
    }
}

/// The part of a line that shows the match.
fn excerpt(line: &str, start: usize) -> String {
    let before = line
        .char_indices()
        .take_while(|(index, _)| *index < start)
        .count();
    if before < LONGEST_EXCERPT / 2 || line.chars().nth(LONGEST_EXCERPT).is_none() {
        return head(line, LONGEST_EXCERPT);
    }
    let rest = line
        .chars()
        .skip(before - LONGEST_EXCERPT / 4)
        .take(LONGEST_EXCERPT);
    head(
        &['…'].into_iter().chain(rest).collect::<String>(),
        LONGEST_EXCERPT,
    )
}

/// Matches at any depth. A leading `!` excludes.
struct Glob {
    matcher: GlobMatcher,
    excludes: bool,
}

impl Glob {
    fn new(text: &str) -> Result<Self, String> {
        let bare = text
            .trim_start_matches('!')
            .trim_start_matches("./")
            .trim_start_matches('/');
        if bare.len() > 500 {
            return Err("The glob is too long. Write it like *.rs or src/**/*.{ts,tsx}.".into());
        }
        let glob = GlobBuilder::new(&format!("**/{bare}"))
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
            excludes: text.starts_with('!'),
        })
    }

    fn admits(&self, path: &Path) -> bool {
        self.matcher.is_match(path) != self.excludes
    }
}

/// The `.gitignore` files above the place that a walk has reached, outermost first.
#[derive(Default)]
struct Ignores(Vec<(PathBuf, Gitignore)>);

impl Ignores {
    fn read(&mut self, folder: &Dir, path: &Path) {
        let file = beneath::file(folder, ".gitignore".as_ref());
        let Ok(bytes) = file.and_then(|file| beneath::contents(&file, LARGEST_IGNORE_FILE)) else {
            return;
        };
        let mut builder = GitignoreBuilder::new(".");
        for line in String::from_utf8_lossy(&bytes).lines() {
            // Git, too, passes over a line that it cannot parse.
            let _ = builder.add_line(None, line);
        }
        self.0
            .extend(builder.build().map(|rules| (path.to_owned(), rules)));
    }

    fn covers(&mut self, path: &Path, is_folder: bool) -> bool {
        self.0.retain(|(folder, _)| path.starts_with(folder));
        let inner_first = self.0.iter().rev();
        inner_first
            .filter_map(|(folder, rules)| {
                Some(rules.matched(path.strip_prefix(folder).ok()?, is_folder))
            })
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }
}
