//! Everything that downloads from a remote. Apart from `hosted`, no other git command may reach one.

use std::fs::File;
use std::path::Path;
use std::time::Duration;

use super::command::GitCommand;
use super::hosted::sign_in;
use super::{Error, Repository, Result};
use crate::base::lock_file;

/// Where the gateway keeps the remotes' branches. It leaves the person's own alone, by which `git
/// push --force-with-lease` knows what they have seen.
pub(super) const REMOTE_BRANCHES: &str = "refs/botfleet/remotes/";
const MAX_FETCHED_REMOTES: usize = 5;
/// Somebody in a chat waits for such a fetch.
const ALL_BRANCHES_TIMEOUT: Duration = Duration::from_secs(30);
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
pub(super) const FETCH_ARGUMENTS: [&str; 4] = ["fetch", "-q", "--no-tags", "--no-write-fetch-head"];

impl Repository {
    /// Git starts ssh and credential helpers in its current folder, where `python -m helper` or
    /// `./helper` could find a bot's file. So it runs in the git folder.
    pub(super) async fn online_git(&self, remote: &str) -> Result<GitCommand> {
        let mut git = GitCommand::online(&self.own_folder).envs([
            ("GIT_DIR", &self.own_folder),
            ("GIT_WORK_TREE", &self.own_folder),
        ]);
        let url = self
            .git(["ls-remote", "--get-url", "--", remote])
            .run()
            .await?;

        for forge in &self.forges {
            git = sign_in(git, forge, &url);
        }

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

    /// The names of the remotes, with `origin` first.
    pub(super) async fn remotes(&self) -> Result<Vec<String>> {
        let listing = self.git(["remote"]).run().await?;
        let mut remotes: Vec<_> = listing.lines().map(String::from).collect();
        // A partial fetch from an address makes a remote that is named by it.
        remotes.retain(|remote| !remote.contains(':'));
        remotes.sort_by_key(|remote| remote != "origin");
        Ok(remotes)
    }

    /// The addresses of the remotes, as they are written and as `insteadOf` rewrites them. They may
    /// hold passwords.
    pub async fn remote_addresses(&self) -> Result<Vec<String>> {
        let mut addresses = Vec::new();
        let written = self.git([]).settings_matching(r"^remote\..*\.url$").await?;
        for remote in self.remotes().await? {
            addresses.extend(written.get(&format!("remote.{remote}.url")).cloned());
            let rewriting = self.git(["ls-remote", "--get-url", "--", &remote]);
            addresses.push(rewriting.run().await?);
        }
        Ok(addresses)
    }

    /// Fetches every branch of the remotes. Returns the names of those that cannot be reached.
    pub async fn fetch_remotes(&self) -> Result<Vec<String>> {
        let mut remotes = self.remotes().await?;
        remotes.truncate(MAX_FETCHED_REMOTES);
        // Of two fetches at once, one fails to move a ref.
        let failed = |error: std::io::Error| Error::Failed(error.to_string());
        let git_folder = File::open(&self.common_folder).map_err(failed)?;
        let _lock = lock_file(git_folder).await.map_err(failed)?;

        let fetches = remotes.iter().map(|remote| self.fetch_branches(remote));
        let results = futures_util::future::join_all(fetches).await;

        let mut failures = Vec::new();
        for (remote, result) in remotes.iter().zip(results) {
            if let Err(error) = result {
                self.forget_branches(remote).await?;
                tracing::warn!(%error, remote, "cannot fetch");
                failures.push(remote.clone());
            }
        }
        Ok(failures)
    }

    async fn fetch_branches(&self, remote: &str) -> Result<()> {
        let refspec = format!("+refs/heads/*:{REMOTE_BRANCHES}{remote}/*");
        self.online_git(remote)
            .await?
            .setting(format!("remote.{remote}.pruneTags"), "false")
            .args(FETCH_ARGUMENTS)
            .args(["--prune", "--refmap=", "--", remote, &refspec])
            .timeout(ALL_BRANCHES_TIMEOUT)
            .run()
            .await?;
        Ok(())
    }

    /// What the person has fetched themselves may be newer.
    async fn forget_branches(&self, remote: &str) -> Result<()> {
        let prefix = format!("{REMOTE_BRANCHES}{remote}/");
        let list = self.git(["for-each-ref", "--format=delete %(refname)", &prefix]);
        let deletions = list.run_for_bytes().await?;
        let update = self.guard(self.git(["update-ref", "--stdin"])).await?;
        update.input(deletions).run().await?;
        Ok(())
    }

    /// As for any submodule, git refuses the kinds of address that only a user may name.
    pub(super) async fn fetch_submodule_commit(&self, commit: &str) -> Result<()> {
        let Some(remote) = self.remotes().await?.into_iter().next() else {
            return Err(Error::Failed(format!("it lacks the commit {commit}")));
        };
        // Not every server hands out a commit by its id.
        let by_id = format!("+{commit}:refs/botfleet/submodule");
        let all = format!("+refs/heads/*:{REMOTE_BRANCHES}{remote}/*");
        let mut problem = format!("{remote} lacks the commit {commit}");
        for refspec in [by_id, all] {
            let fetch = self
                .online_git(&remote)
                .await?
                .envs([("GIT_PROTOCOL_FROM_USER", "0")])
                .args(FETCH_ARGUMENTS)
                .args(["--refmap=", "--", &remote, &refspec]);
            if let Err(error) = fetch.run().await {
                problem = error.to_string();
            }
            if self.resolve_commit(commit).await?.is_some() {
                return Ok(());
            }
        }
        Err(Error::Failed(problem))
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

    /// Gets all that a checkout of `commit` needs. Only for a commit of somebody with write access:
    /// a bot's or a stranger's may hold an `.lfsconfig` or pointers that nobody has reviewed.
    pub async fn download(&self, commit: &str) -> Result<()> {
        let Some(commit) = &self.resolve_commit(commit).await? else {
            return Ok(());
        };
        self.download_files(commit).await?;
        for problem in self.fetch_submodules(commit, false).await? {
            tracing::debug!(problem, "a submodule stays empty");
        }
        Ok(())
    }

    /// The same without submodules.
    pub(super) async fn download_files(&self, commit: &str) -> Result<()> {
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

        if !self.uses_filter(commit, "lfs").await? {
            return Ok(());
        }
        let remotes = self.remotes().await?;
        let Some(remote) = remotes.first() else {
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
