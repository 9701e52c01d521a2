//! Sorts the files of a diff into the order in which to read them, and counts their lines.

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use crate::base::text::truncate_end;
use crate::config::{Project, path_matcher};
use crate::host::git::{Diff, FileDiff};

const MAX_FILES_STORED: usize = 30;
const MAX_PATH_CHARS: usize = 200;

const DOCS_EXTENSIONS: &str = "md mdx markdown rst adoc txt";
const DOCS_NAMES: &str = "readme license licence copying notice authors changelog changes news";
const SETTINGS_EXTENSIONS: &str = "toml json jsonc yaml yml ini cfg conf xml properties mod csv";

/// What a file is for. Files are read in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FileKind {
    Source,
    Test,
    Settings,
    Docs,
    /// A lock file, or another that a tool writes.
    Generated,
    Binary,
}

/// The size of a change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct DiffStats {
    /// The numbers of lines, without those of generated files.
    pub added: usize,
    pub removed: usize,
    #[serde(default)]
    pub has_generated: bool,
    /// The first files in reading order.
    pub files: Vec<FileStat>,
    /// How many files were renamed. Each is listed once, but is two of the changed files.
    pub renamed: usize,
}

/// The size of the change to one file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileStat {
    /// For a renamed file, `old → new`.
    pub path: String,
    pub added: usize,
    pub removed: usize,
    pub kind: FileKind,
    /// Its size after the change.
    pub bytes: u64,
}

impl DiffStats {
    pub(super) fn new(files: &[(FileKind, &FileDiff)]) -> Self {
        let mut stats = Self::default();
        for &(kind, file) in files {
            stats.has_generated |= file.is_generated;
            if !file.is_generated {
                stats.added += file.added;
                stats.removed += file.removed;
            }
            if file.old_path != file.path {
                stats.renamed += 1;
            }
            if stats.files.len() < MAX_FILES_STORED {
                stats.files.push(FileStat::new(kind, file));
            }
        }
        stats
    }

    /// A line for each of the first `max` files, and one that counts the rest. `total_files` is
    /// the number of changed files. The lines hold no words, so they suit any language.
    pub fn lines(&self, total_files: usize, max: usize) -> Vec<String> {
        let mut lines: Vec<_> = self.files.iter().take(max).map(FileStat::line).collect();
        let rest = total_files.saturating_sub(self.renamed + lines.len());
        if rest > 0 {
            lines.push(format!("… +{rest}"));
        }
        lines
    }
}

impl FileStat {
    pub fn new(kind: FileKind, file: &FileDiff) -> Self {
        let mut path = file.path.clone();
        if file.old_path != file.path {
            path = format!("{} → {path}", file.old_path);
        }
        Self {
            path: truncate_end(&path.replace(char::is_control, "?"), MAX_PATH_CHARS),
            added: file.added,
            removed: file.removed,
            kind,
            bytes: file.bytes,
        }
    }

    /// Such as `src/a.py +12 −3` or `logo.png 1.2 MiB`.
    pub fn line(&self) -> String {
        if self.kind == FileKind::Binary {
            return format!("{} {}", self.path, ByteSize(self.bytes));
        }
        format!("{} +{} −{}", self.path, self.added, self.removed)
    }
}

/// The files of `diff` with their kinds, source first.
pub fn reading_order<'a>(diff: &'a Diff, project: &Project) -> Vec<(FileKind, &'a FileDiff)> {
    let is_test = path_matcher(&project.tests);
    let mut files = Vec::new();
    for file in &diff.file_diffs {
        files.push((kind_of(file, is_test(&file.path)), file));
    }
    files.sort_by_key(|(kind, _)| *kind);
    files
}

fn kind_of(file: &FileDiff, is_test: bool) -> FileKind {
    let name = file.path.rsplit('/').next().unwrap_or_default();
    let name = name.to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    let is_in = |list: &str, word: &str| list.split(' ').any(|entry| entry == word);
    let has_docs_extension = is_in(DOCS_EXTENSIONS, extension);

    if file.is_binary {
        FileKind::Binary
    } else if file.is_generated {
        FileKind::Generated
    } else if is_in(DOCS_NAMES, stem) && (has_docs_extension || extension.is_empty()) {
        FileKind::Docs
    } else if is_test {
        // Any other text among the tests may be what they expect.
        FileKind::Test
    } else if name == "cmakelists.txt" || stem.is_empty() || is_in(SETTINGS_EXTENSIONS, extension) {
        FileKind::Settings
    } else if has_docs_extension {
        FileKind::Docs
    } else {
        FileKind::Source
    }
}
