//! One file at the top of a commit, read or replaced without a checkout.

use super::{Repository, Result};

const USUAL_MODE: &str = "100644";

pub enum TopFile {
    Missing,
    Plain(Vec<u8>),
    /// A link, a folder or a submodule.
    Other,
}

impl Repository {
    /// Its mode, kind, object and name.
    async fn top_entry(&self, commit: &str, name: &str) -> Result<Vec<String>> {
        let line = self
            .git(["--literal-pathspecs", "ls-tree", commit, "--", name])
            .run()
            .await?;
        Ok(line.split_whitespace().map(String::from).collect())
    }

    pub async fn top_file(&self, commit: &str, name: &str) -> Result<TopFile> {
        Ok(match &self.top_entry(commit, name).await?[..] {
            [] => TopFile::Missing,
            [mode, _, blob, ..] if mode.starts_with("100") => TopFile::Plain(
                self.git(["cat-file", "blob", blob])
                    .output()
                    .await?
                    .whole()?,
            ),
            _ => TopFile::Other,
        })
    }

    /// The tree of `commit` with this text in the file, or with `None` without the file.
    pub async fn with_top_file(
        &self,
        commit: &str,
        name: &str,
        text: Option<&str>,
    ) -> Result<String> {
        let (all, ending) = (
            self.git(["ls-tree", "-z", commit])
                .output()
                .await?
                .whole()?,
            format!("\t{name}\0"),
        );
        let is_another = |entry: &&[u8]| {
            let tab = entry.iter().position(|byte| *byte == b'\t').unwrap_or(0);
            entry[tab..] != *ending.as_bytes()
        };
        let mut entries = all
            .split_inclusive(|byte| *byte == 0)
            .filter(is_another)
            .collect::<Vec<_>>()
            .concat();
        if let Some(text) = text {
            let blob = self
                .git(["hash-object", "-w", "--stdin"])
                .input(text)
                .run()
                .await?;
            let mode = self
                .top_entry(commit, name)
                .await?
                .into_iter()
                .next()
                .unwrap_or_else(|| USUAL_MODE.into());
            entries.extend(format!("{mode} blob {blob}{ending}").bytes());
        }
        // A partial clone does not have every object.
        self.git(["mktree", "-z", "--missing"])
            .input(entries)
            .run()
            .await
    }
}
