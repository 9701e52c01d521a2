//! All that is downloaded. No other run of git may reach a remote.

use std::path::Path;
use std::time::Duration;

use super::command::Git;
use super::{Repository, Result};

const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
const FETCH: [&str; 4] = ["fetch", "-q", "--no-tags", "--no-write-fetch-head"];

impl Repository {
    /// Git starts ssh and credential helpers in its current folder, where `python -m helper` or
    /// `./helper` could find a bot's file. So it runs in the git folder.
    async fn online(&self, remote: &str) -> Result<Git> {
        let mut git =
            Git::online(&self.own).envs([("GIT_DIR", &self.own), ("GIT_WORK_TREE", &self.own)]);
        let url = self
            .git(["ls-remote", "--get-url", "--", remote])
            .run()
            .await?;
        let target = self.top.join(&url);
        if Path::new(&url).is_relative() && target.exists() {
            git = git.setting(format!("url.{}.insteadOf", target.display()), url);
        }
        self.guarded(git).await
    }

    pub(super) async fn fetch(&self, remote: &str, name: &str) -> Result<()> {
        let fetch = self
            .online(remote)
            .await?
            .args(FETCH)
            .args(["--", remote, name]);
        fetch.within(FETCH_TIMEOUT).run().await.map(drop)
    }

    /// Gets the files of `commit` that a partial clone has left on its remote.
    pub(super) async fn fetch_missing(&self, commit: &str) -> Result<()> {
        let settings = self
            .git([])
            .settings_matching(r"^remote\..*\.promisor$")
            .await?;
        for remote in settings
            .keys()
            .filter_map(|key| key.strip_prefix("remote.")?.strip_suffix(".promisor"))
        {
            // The first round may bring only folders.
            for _ in 0..2 {
                let list = self.git([
                    "rev-list",
                    "--objects",
                    "--no-object-names",
                    "--no-walk",
                    "--missing=print",
                ]);
                let listed = list.args([commit, "--"]).run().await?;
                let missing: Vec<_> = listed
                    .lines()
                    .filter_map(|line| line.strip_prefix('?'))
                    .collect();
                if missing.is_empty() {
                    return Ok(());
                }
                let fetch = self
                    .online(remote)
                    .await?
                    .setting("fetch.negotiationAlgorithm", "noop")
                    .args(FETCH);
                let fetch = fetch.args(["--filter=blob:none", "--stdin", "--", remote]);
                fetch.input(missing.join("\n") + "\n").run().await?;
                if let Some(confinement) = &self.confinement {
                    confinement.mirror.expire_history().await?;
                }
            }
        }
        Ok(())
    }

    /// Gets all that a checkout of `commit` needs. Only for a commit of the base branch: a task's
    /// own may hold an `.lfsconfig` or pointers that nobody has reviewed.
    pub async fn download(&self, commit: &str) -> Result<()> {
        let Some(commit) = &self.commit_at(commit).await? else {
            return Ok(());
        };
        self.fetch_missing(commit).await?;
        if let Err(error) = self.fetch_large_files(commit).await {
            tracing::warn!(%error, commit, "cannot fetch from LFS, so files that are not here stay pointers");
        }
        Ok(())
    }

    async fn fetch_large_files(&self, commit: &str) -> Result<()> {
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
        let search = self.git([
            "grep",
            "-q",
            "--no-textconv",
            "-F",
            "filter=lfs",
            commit,
            "--",
        ]);
        if search
            .args([":(glob)**/.gitattributes"])
            .maybe()
            .await?
            .is_none()
        {
            return Ok(());
        }
        let remotes = self.git(["remote"]).run().await?;
        let origin = remotes.lines().find(|remote| *remote == "origin");
        let Some(remote) = origin.or(remotes.lines().next()) else {
            return Ok(());
        };
        self.online(remote)
            .await?
            .args(["lfs", "fetch", remote, commit])
            .run()
            .await
            .map(drop)
    }
}
