//! One file at the top of a commit, read or replaced without a checkout.

use super::{Repository, Result, is_regular_file_mode};

const DEFAULT_MODE: &str = "100644";

/// What a commit has under a name in its top folder.
pub enum TopFile {
    Missing,
    Regular(Vec<u8>),
    /// A link, a folder or a submodule.
    Other,
}

impl Repository {
    /// The entry's mode, kind, object and name. Empty if there is no such entry.
    async fn top_entry(&self, commit: &str, name: &str) -> Result<Vec<String>> {
        let line = self
            .git(["--literal-pathspecs", "ls-tree", commit, "--", name])
            .run()
            .await?;
        Ok(line.split_whitespace().map(String::from).collect())
    }

    pub async fn top_file(&self, commit: &str, name: &str) -> Result<TopFile> {
        let entry = self.top_entry(commit, name).await?;
        match &entry[..] {
            [] => Ok(TopFile::Missing),
            [mode, _, blob, ..] if is_regular_file_mode(mode) => {
                let content = self.git(["cat-file", "blob", blob]).run_for_bytes().await?;
                Ok(TopFile::Regular(content))
            }
            _ => Ok(TopFile::Other),
        }
    }

    /// The tree of `commit` with the file set to `text`, or removed if `text` is `None`.
    pub async fn with_top_file(
        &self,
        commit: &str,
        name: &str,
        text: Option<&str>,
    ) -> Result<String> {
        let listing = self.git(["ls-tree", "-z", commit]).run_for_bytes().await?;
        let suffix = format!("\t{name}\0");
        let mut entries = Vec::new();
        for entry in listing.split_inclusive(|byte| *byte == 0) {
            let tab = entry.iter().position(|byte| *byte == b'\t').unwrap_or(0);
            if entry[tab..] != *suffix.as_bytes() {
                entries.extend_from_slice(entry);
            }
        }

        if let Some(text) = text {
            let blob = self
                .git(["hash-object", "-w", "--stdin"])
                .input(text)
                .run()
                .await?;
            let old_entry = self.top_entry(commit, name).await?;
            let mode = old_entry.first().map_or(DEFAULT_MODE, String::as_str);
            entries.extend(format!("{mode} blob {blob}{suffix}").bytes());
        }

        // A partial clone does not have every object.
        self.git(["mktree", "-z", "--missing"])
            .input(entries)
            .run()
            .await
    }
}
