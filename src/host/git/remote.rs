//! Everything that downloads from a remote. No other git command may reach one.

use std::path::Path;
use std::time::Duration;

use super::command::GitCommand;
use super::{Repository, Result};

const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
const FETCH_ARGUMENTS: [&str; 4] = ["fetch", "-q", "--no-tags", "--no-write-fetch-head"];

impl Repository {
    /// Git starts ssh and credential helpers in its current folder, where `python -m helper` or
    /// `./helper` could find a bot's file. So it runs in the git folder.
    async fn online_git(&self, remote: &str) -> Result<GitCommand> {
        let mut git = GitCommand::online(&self.own_folder).envs([
            ("GIT_DIR", &self.own_folder),
            ("GIT_WORK_TREE", &self.own_folder),
        ]);
        let url = self
            .git(["ls-remote", "--get-url", "--", remote])
            .run()
            .await?;

        // A relative path to a local remote is meant from the checkout, not from the git folder.
        let target = self.root.join(&url);
        if Path::new(&url).is_relative() && target.exists() {
            git = git.setting(format!("url.{}.insteadOf", target.display()), url);
        }
        self.guard(git).await
    }

    pub(super) async fn fetch(&self, remote: &str, ref_name: &str) -> Result<()> {
        let fetch = self
            .online_git(remote)
            .await?
            .args(FETCH_ARGUMENTS)
            .args(["--", remote, ref_name]);
        fetch.timeout(FETCH_TIMEOUT).run().await?;
        Ok(())
    }

    /// Gets the files of `commit` that a partial clone has left on its remote.
    pub(super) async fn fetch_missing(&self, commit: &str) -> Result<()> {
        let settings = self
            .git([])
            .settings_matching(r"^remote\..*\.promisor$")
            .await?;
        let promisors = settings
            .keys()
            .filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".promisor"));
        for remote in promisors {
            // The first round may bring only folders.
            for _ in 0..2 {
                let missing = self.missing_objects(commit).await?;
                if missing.is_empty() {
                    return Ok(());
                }
                self.online_git(remote)
                    .await?
                    .setting("fetch.negotiationAlgorithm", "noop")
                    .args(FETCH_ARGUMENTS)
                    .args(["--filter=blob:none", "--stdin", "--", remote])
                    .input(missing.join("\n") + "\n")
                    .run()
                    .await?;
                if let Some(filter_sandbox) = &self.filter_sandbox {
                    filter_sandbox.mirror.expire_history().await?;
                }
            }
        }
        Ok(())
    }

    async fn missing_objects(&self, commit: &str) -> Result<Vec<String>> {
        let listing = self
            .git(["rev-list", "--objects", "--no-object-names"])
            .args(["--no-walk", "--missing=print", commit, "--"])
            .run()
            .await?;
        let missing = listing.lines().filter_map(|line| line.strip_prefix('?'));
        Ok(missing.map(String::from).collect())
    }

    /// Gets all that a checkout of `commit` needs. Only for a commit of the base branch: a task's
    /// own may hold an `.lfsconfig` or pointers that nobody has reviewed.
    pub async fn download(&self, commit: &str) -> Result<()> {
        let Some(commit) = &self.resolve_commit(commit).await? else {
            return Ok(());
        };
        self.fetch_missing(commit).await?;
        if let Err(error) = self.fetch_lfs_files(commit).await {
            tracing::warn!(
                %error,
                commit,
                "cannot fetch from LFS, so files that are not here stay pointers"
            );
        }
        Ok(())
    }

    async fn fetch_lfs_files(&self, commit: &str) -> Result<()> {
        let filter = self
            .git([])
            .settings_matching(r"^filter\.lfs\.(smudge|process)$")
            .await?;
        let is_skipped =
            std::env::var("GIT_LFS_SKIP_SMUDGE").is_ok_and(|value| value == "1" || value == "true");
        if filter.is_empty()
            || is_skipped
            || filter.values().any(|command| command.contains("--skip"))
        {
            return Ok(());
        }

        let lfs_attribute = self
            .git(["grep", "-q", "--no-textconv", "-F", "filter=lfs"])
            .args([commit, "--", ":(glob)**/.gitattributes"])
            .query()
            .await?;
        if lfs_attribute.is_none() {
            return Ok(());
        }

        let remotes = self.git(["remote"]).run().await?;
        let origin = remotes.lines().find(|remote| *remote == "origin");
        let Some(remote) = origin.or(remotes.lines().next()) else {
            return Ok(());
        };
        self.online_git(remote)
            .await?
            .args(["lfs", "fetch", remote, commit])
            .run()
            .await?;
        Ok(())
    }
}
