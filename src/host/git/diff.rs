//! What differs between two commits or trees.

use super::{Repository, Result};

/// Bytes of a patch that are looked at.
const LARGEST_PATCH: usize = 2 << 20;

#[derive(Default)]
pub struct Diff {
    pub files: Vec<File>,
    pub patch: String,
    /// The patch is not whole.
    pub is_cut: bool,
}

pub struct File {
    pub path: String,
    pub is_new: bool,
}

impl Repository {
    /// A renamed file counts as deleted and added, so that no rule misses its old name.
    pub async fn files(&self, from: &str, to: &str) -> Result<Vec<File>> {
        let listed = self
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
        let fields: Vec<_> = listed.split('\0').collect();
        let file = |[letter, path]: &[&str; 2]| File {
            path: (*path).into(),
            is_new: *letter == "A",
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
            self.files(from, to),
            patch.reading_at_most(LARGEST_PATCH).output()
        )?;
        let is_cut = patch.is_cut;
        let bytes = if is_cut { patch.bytes } else { patch.whole()? };
        Ok(Diff {
            files,
            patch: String::from_utf8_lossy(&bytes).into_owned(),
            is_cut,
        })
    }
}
