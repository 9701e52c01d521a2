//! Reads the files of a commit, without a checkout.

use super::{Repository, Result};

/// A larger file is not read.
const MAX_TEXT_BYTES: usize = 4 << 20;

impl Repository {
    pub async fn list_files(&self, commit: &str) -> Result<Vec<String>> {
        let list = self.git(["ls-tree", "-r", "-z", "--name-only", commit]);
        let listing = list.run().await?;
        Ok(listing.split_terminator('\0').map(String::from).collect())
    }

    /// `None` unless `commit` has such a file, and it is text in UTF-8 of a bearable size.
    pub async fn read_text(&self, commit: &str, path: &str) -> Result<Option<String>> {
        let read = self.git(["cat-file", "blob", &format!("{commit}:{path}")]);
        let output = read.max_output_bytes(MAX_TEXT_BYTES).output().await?;
        if output.is_truncated {
            return Ok(None);
        }
        let bytes = output.into_bytes().ok();
        Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()))
    }

    /// The text files of `commit` that hold `text`.
    pub async fn files_containing(&self, commit: &str, text: &str) -> Result<Vec<String>> {
        let options = ["-l", "-z", "-I", "-F", "--no-color", "--no-textconv"];
        let grep = self.git(["grep"]).args(options).args(["-e", text, commit]);
        let listing = grep.query().await?.unwrap_or_default();

        let prefix = format!("{commit}:");
        let names = listing.split_terminator('\0');
        let paths = names.filter_map(|name| name.strip_prefix(&prefix));
        Ok(paths.map(String::from).collect())
    }
}
