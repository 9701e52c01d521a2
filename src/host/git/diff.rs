//! What differs between two commits or trees.

use super::{Repository, Result};

/// A larger patch is truncated.
const MAX_PATCH_BYTES: usize = 2 << 20;

/// The changed files and the unified patch between two commits or trees.
#[derive(Default)]
pub struct Diff {
    pub files: Vec<ChangedFile>,
    pub patch: String,
    /// Whether `patch` was cut off at the size limit.
    pub is_truncated: bool,
}

/// A file that was added, changed or deleted.
pub struct ChangedFile {
    pub path: String,
    pub is_new: bool,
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
        };
        Ok(fields.as_chunks().0.iter().map(file).collect())
    }

    pub async fn diff(&self, from: &str, to: &str) -> Result<Diff> {
        let patch = self.git([
            "diff-tree",
            "-r",
            "-p",
            "-M",
            "--no-ext-diff",
            "--no-textconv",
            "--no-color",
            from,
            to,
        ]);
        let (files, patch) = tokio::try_join!(
            self.changed_files(from, to),
            patch.max_output_bytes(MAX_PATCH_BYTES).output()
        )?;

        let is_cut = patch.is_truncated;
        let bytes = if is_cut {
            patch.stdout
        } else {
            patch.into_bytes()?
        };
        Ok(Diff {
            files,
            patch: String::from_utf8_lossy(&bytes).into_owned(),
            is_truncated: is_cut,
        })
    }
}
