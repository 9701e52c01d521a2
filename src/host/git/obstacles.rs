//! Finds what would stop a task halfway, so that it can be named before any work is paid for.

use super::{Error, Repository, Result};

/// The names that git-crypt, transcrypt and git-agecrypt give their filters.
const ENCRYPTING_FILTERS: &str = r"^filter\.(git-crypt|crypt|git-agecrypt)(-.*)?\.smudge$";

impl Repository {
    /// Fails, with the cause and the fix, if work on `commit` cannot be checked out or committed.
    pub async fn check_for_obstacles(&self, commit: &str) -> Result<()> {
        let filters = self.git([]).settings_matching(ENCRYPTING_FILTERS).await?;
        for key in filters.keys() {
            let name = key.trim_start_matches("filter.");
            let name = name.trim_end_matches(".smudge");
            if self.uses_filter(commit, name).await? {
                return Err(Error::Failed(format!(
                    "this checkout is unlocked with {name}, whose key the sandbox keeps from the \
                     bots.\nGive the project a clone that is not unlocked, in which those files \
                     stay encrypted"
                )));
            }
        }
        if self.signs_commits().await? {
            let tree = self.tree_of(commit).await?;
            self.commit(&tree, commit, "botfleet", "A test of signing")
                .await?;
        }
        Ok(())
    }

    /// Whether an attributes file of `commit` names the filter.
    pub(super) async fn uses_filter(&self, commit: &str, name: &str) -> Result<bool> {
        let found = self
            .git(["grep", "-q", "--no-textconv", "-F"])
            .args([&format!("filter={name}"), commit])
            .args(["--", ":(glob)**/.gitattributes"])
            .query()
            .await?;
        Ok(found.is_some())
    }
}
