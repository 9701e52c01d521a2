//! What differs between two commits or trees.

mod entries;
mod file;
mod generated;
mod hunks;
#[cfg(test)]
mod tests;

use self::entries::Entry;
pub use self::file::FileDiff;
use self::generated::has_generated_name;
pub use self::generated::{is_manifest_or_lock, manifests_of};
use self::hunks::{Hunks, MAX_SMALL_FILE_BYTES};
use super::{Repository, Result};

/// A larger patch is truncated. Generated files do not count.
const MAX_PATCH_BYTES: usize = 2 << 20;
/// The limit for the patch of generated files, which is searched but not shown.
const MAX_GENERATED_BYTES: usize = 32 << 20;
/// How much is read of files that git takes for binary, to see whether they are.
const MAX_BINARY_BYTES: usize = 8 << 20;

/// The changed files and the unified patch between two commits or trees.
#[derive(Default)]
pub struct Diff {
    /// A renamed file is here under both of its names.
    pub files: Vec<ChangedFile>,
    pub file_diffs: Vec<FileDiff>,
    /// The patch as one text. Generated and binary files come last, and are only named.
    pub patch: String,
    /// Whether some changed lines were not read, because of a size limit.
    pub is_truncated: bool,
}

impl Diff {
    fn new(files: Vec<ChangedFile>, file_diffs: Vec<FileDiff>) -> Self {
        let mut patch = String::new();
        let mut summaries = String::new();
        for file in &file_diffs {
            if file.is_summed_up() {
                summaries += &file.header;
                summaries += "[Generated or binary. `git diff --text` shows it.]\n";
            } else {
                patch += &file.header;
                patch += &file.hunks;
            }
        }
        Self {
            files,
            patch: patch + &summaries,
            is_truncated: file_diffs.iter().any(|file| file.is_cut),
            file_diffs,
        }
    }

    /// Whether the patch and the new binary content are together too large to be looked at.
    pub fn is_huge(&self) -> bool {
        let mut bytes = 0;
        for file in &self.file_diffs {
            if file.is_binary && file.has_new_content {
                bytes += file.bytes;
            } else if !file.is_generated {
                bytes += file.hunks.len() as u64;
            }
        }
        self.is_truncated || bytes > MAX_PATCH_BYTES as u64
    }

    /// A diff of existing files, each given as its path and its hunks.
    #[cfg(test)]
    pub fn fake(changes: &[(&str, &str)]) -> Self {
        let mut files = Vec::new();
        let mut file_diffs = Vec::new();
        for &(path, hunks) in changes {
            files.push(ChangedFile {
                path: path.into(),
                is_new: false,
                is_deleted: false,
            });
            let mut file = FileDiff {
                path: path.into(),
                old_path: path.into(),
                is_generated: has_generated_name(path),
                header: format!("diff --git a/{path} b/{path}\n"),
                hunks: hunks.into(),
                ..FileDiff::default()
            };
            file.added = file.added_lines().count();
            file.removed = file.removed_lines().count();
            file_diffs.push(file);
        }
        Self::new(files, file_diffs)
    }
}

/// A file that was added, changed or deleted.
pub struct ChangedFile {
    pub path: String,
    pub is_new: bool,
    pub is_deleted: bool,
}

impl Repository {
    /// A renamed file counts as deleted and added, so that no rule misses its old name.
    pub async fn changed_files(&self, from: &str, to: &str) -> Result<Vec<ChangedFile>> {
        let listing = self
            .git([
                "diff-tree",
                "-r",
                "-z",
                "--no-renames",
                "--name-status",
                from,
                to,
            ])
            .run()
            .await?;

        let fields: Vec<_> = listing.split('\0').collect();
        let file = |[status, path]: &[&str; 2]| ChangedFile {
            path: (*path).into(),
            is_new: *status == "A",
            is_deleted: *status == "D",
        };
        Ok(fields.as_chunks().0.iter().map(file).collect())
    }

    /// Reads a bounded amount, however large the files are.
    pub async fn diff(&self, from: &str, to: &str) -> Result<Diff> {
        let (files, entries) =
            tokio::try_join!(self.changed_files(from, to), self.diff_entries(from, to))?;
        let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
        let marked = self.marked_as_generated(from, &paths).await?;
        let is_generated_path = |path: &str| has_generated_name(path) || marked.contains(path);
        // Source that is renamed to look generated is still source.
        let is_generated = |entry: &Entry| {
            is_generated_path(&entry.old.path) && is_generated_path(&entry.new.path)
        };

        // Each of the three kinds has a limit of its own.
        let mut written = Vec::new();
        let mut generated = Vec::new();
        let mut maybe_binary = Vec::new();
        for entry in &entries {
            let is_text = entry.line_counts.is_some();
            let size = entry.larger_size();
            if is_generated(entry) && (is_text || size <= MAX_GENERATED_BYTES as u64) {
                generated.push(entry);
            } else if is_text {
                written.push(entry);
            } else if size <= MAX_SMALL_FILE_BYTES {
                maybe_binary.push(entry);
            }
        }
        let (mut written, mut generated, mut maybe_binary) = tokio::try_join!(
            self.read_hunks([from, to], written, MAX_PATCH_BYTES),
            self.read_hunks([from, to], generated, MAX_GENERATED_BYTES),
            self.read_hunks([from, to], maybe_binary, MAX_BINARY_BYTES),
        )?;

        let mut file_diffs = Vec::new();
        for entry in &entries {
            let hunks = if is_generated(entry) {
                generated.take(entry)
            } else if entry.line_counts.is_some() {
                written.take(entry)
            } else {
                maybe_binary.take(entry)
            };
            file_diffs.push(FileDiff::new(entry, is_generated(entry), hunks));
        }
        Ok(Diff::new(files, file_diffs))
    }

    /// Every changed file, without its lines.
    pub async fn diff_outline(&self, from: &str, to: &str) -> Result<Vec<FileDiff>> {
        let entries = self.diff_entries(from, to).await?;
        let paths: Vec<_> = entries
            .iter()
            .map(|entry| entry.old.path.as_str())
            .collect();
        let marked = self.marked_as_generated(from, &paths).await?;
        let is_generated = |path: &str| has_generated_name(path) || marked.contains(path);
        let outline = |entry: &Entry| {
            let is_generated = is_generated(&entry.old.path) && is_generated(&entry.new.path);
            FileDiff::new(entry, is_generated, Hunks::default())
        };
        Ok(entries.iter().map(outline).collect())
    }

    /// The file at this position of the outline, with its lines.
    pub async fn file_diff(
        &self,
        from: &str,
        to: &str,
        position: usize,
    ) -> Result<Option<FileDiff>> {
        let entries = self.diff_entries(from, to).await?;
        let Some(entry) = entries.get(position) else {
            return Ok(None);
        };
        let mut hunks = self
            .read_hunks([from, to], vec![entry], MAX_PATCH_BYTES)
            .await?;
        Ok(Some(FileDiff::new(entry, false, hunks.take(entry))))
    }
}
