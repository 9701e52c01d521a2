//! Reads the changed lines of chosen files, up to a limit.

use std::collections::HashMap;

use super::entries::Entry;
use crate::host::git::command::bytes_to_path;
use crate::host::git::{Repository, Result};

/// Keeps a command line well below the system's limit.
const MAX_FILES_PER_COMMAND: usize = 200;
/// Larger files are read last, so that one of them cannot use up the limit for all.
pub const MAX_SMALL_FILE_BYTES: u64 = 256 << 10;

/// One file's part of a patch, from its first `@@` line.
#[derive(Default)]
pub struct Hunks {
    pub text: String,
    pub is_cut: bool,
}

/// The hunks that were read, by the two blobs that they compare. Unlike paths, git never quotes
/// these. Copies of a file have the same blobs, and each has its own hunks, to stay in the limit.
#[derive(Default)]
pub struct HunksByBlobs(HashMap<String, Vec<Hunks>>);

impl HunksByBlobs {
    /// The hunks of `entry`. They are empty and marked as cut if they were not read.
    pub fn take(&mut self, entry: &Entry) -> Hunks {
        if !entry.has_new_content() {
            return Hunks::default();
        }
        let old = &entry.old.blob;
        let new = &entry.new.blob;
        if let Some(hunks) = self.pop(old, new) {
            return hunks;
        }

        // Git shows a file that becomes a link as deleted and added.
        let none = "0".repeat(old.len());
        let deleted = self.pop(old, &none);
        let added = self.pop(&none, new);
        match (deleted, added) {
            (Some(deleted), Some(added)) => Hunks {
                text: format!("{}{}", deleted.text, added.text),
                is_cut: deleted.is_cut || added.is_cut,
            },
            _ => Hunks {
                text: String::new(),
                is_cut: true,
            },
        }
    }

    fn pop(&mut self, old: &str, new: &str) -> Option<Hunks> {
        self.0.get_mut(&format!("{old}..{new}"))?.pop()
    }

    fn add(&mut self, patch: &str, is_cut: bool) {
        let mut sections = patch.split("\ndiff --git ").peekable();
        while let Some(section) = sections.next() {
            let Some((_, rest)) = section.split_once("\nindex ") else {
                continue;
            };
            let blobs = rest.split([' ', '\n']).next().unwrap_or_default();
            let text = match rest.split_once("\n@@") {
                Some((_, hunks)) => format!("@@{}\n", hunks.trim_end_matches('\n')),
                None => String::new(),
            };
            let is_cut = is_cut && sections.peek().is_none();
            let copies = self.0.entry(blobs.into()).or_default();
            copies.push(Hunks { text, is_cut });
        }
    }
}

impl Repository {
    /// Reads at most `max_bytes` of the patch of `entries`, all as text.
    pub(super) async fn read_hunks(
        &self,
        [from, to]: [&str; 2],
        mut entries: Vec<&Entry>,
        mut max_bytes: usize,
    ) -> Result<HunksByBlobs> {
        // Renamed files get commands of their own, so that git pairs no others.
        let group = |entry: &&Entry| {
            let is_large = entry.larger_size() > MAX_SMALL_FILE_BYTES;
            (is_large, entry.is_renamed())
        };
        entries.retain(|entry| entry.has_new_content());
        entries.sort_by_key(group);
        let groups = entries.chunk_by(|left, right| group(left) == group(right));
        let mut batches = Vec::new();
        for group in groups {
            batches.extend(group.chunks(MAX_FILES_PER_COMMAND));
        }

        let mut hunks = HunksByBlobs::default();
        for batch in batches {
            let has_renames = batch.iter().any(|entry| entry.is_renamed());
            let renames = if has_renames { "-M" } else { "--no-renames" };
            let mut command = self
                .git(["--literal-pathspecs", "diff-tree", "-r", "-p", renames])
                .args(["--text", "--full-index", "--no-ext-diff", "--no-textconv"])
                .args(["--no-color", from, to, "--"]);
            for entry in batch {
                let paths = [&entry.old.raw_path, &entry.new.raw_path];
                command = command.args(paths.map(|path| bytes_to_path(path)));
            }

            let output = command.max_output_bytes(max_bytes).output().await?;
            if output.is_truncated {
                hunks.add(&String::from_utf8_lossy(&output.stdout), true);
                break;
            }
            let patch = output.into_bytes()?;
            max_bytes -= patch.len();
            hunks.add(&String::from_utf8_lossy(&patch), false);
        }
        Ok(hunks)
    }
}
