//! Where a branch stands, here and on the remotes.

use std::collections::BTreeMap;

use super::remote::REMOTE_BRANCHES;
use super::{Error, Repository, Result};

/// How many of the base's commits are searched for a squashed copy of a branch.
const MAX_COMPARED_COMMITS: &str = "500";
const MAX_COMPARED_PATHS: usize = 200;

/// A local branch, compared with its upstream.
pub struct BranchState {
    /// The commit of the local branch.
    pub local: String,
    /// The commit to build on: the upstream's if the branch can be fast-forwarded to it, and
    /// otherwise the local one.
    pub newest: String,
    /// The upstream's name, if each of the two has commits that the other lacks.
    pub diverged_from: Option<String>,
}

struct Upstream {
    remote: String,
    /// What to fetch, and where that arrives.
    remote_ref: String,
    tracking_ref: String,
}

impl Repository {
    /// Fetches the branch's upstream, and all that a checkout of the newest commit needs.
    pub async fn fetch_newest(&self, branch: &str) -> Result<BranchState> {
        self.fetch_from(branch, self.upstream_of(branch).await?)
            .await
    }

    /// The same, but a branch pushed without `-u` follows its namesake on the first remote.
    pub async fn fetch_newest_or_namesake(&self, branch: &str) -> Result<BranchState> {
        let mut upstream = self.upstream_of(branch).await?;
        if upstream.is_none()
            && let Some(remote) = self.remotes().await?.into_iter().next()
        {
            let tracking_ref = format!("refs/remotes/{remote}/{branch}");
            upstream = Some(Upstream {
                remote,
                remote_ref: format!("+refs/heads/{branch}:{tracking_ref}"),
                tracking_ref,
            });
        }
        self.fetch_from(branch, upstream).await
    }

    async fn fetch_from(&self, branch: &str, upstream: Option<Upstream>) -> Result<BranchState> {
        if let Some(upstream) = &upstream
            && let Err(error) = self.fetch(&upstream.remote, &upstream.remote_ref).await
        {
            tracing::warn!(%error, branch, "cannot fetch, so the work builds on what is here");
        }
        let state = self.compare_with(branch, upstream).await?;
        self.download(&state.newest).await?;
        Ok(state)
    }

    async fn upstream_of(&self, branch: &str) -> Result<Option<Upstream>> {
        let format = "--format=%(upstream:remotename) %(upstream:remoteref) %(upstream)";
        let line = self
            .git(["for-each-ref", format, &format!("refs/heads/{branch}")])
            .run()
            .await?;
        let fields: Vec<_> = line.split_whitespace().collect();
        let [remote, remote_ref, tracking_ref] = fields[..] else {
            return Ok(None);
        };
        Ok(Some(Upstream {
            remote: remote.into(),
            remote_ref: remote_ref.into(),
            tracking_ref: tracking_ref.into(),
        }))
    }

    async fn compare_with(&self, branch: &str, upstream: Option<Upstream>) -> Result<BranchState> {
        let Some(local) = self.branch_tip(branch).await? else {
            return Err(Error::NoBranch(branch.into()));
        };
        let mut state = BranchState {
            newest: local.clone(),
            local,
            diverged_from: None,
        };
        if let Some(upstream) = upstream
            && let Some(fetched) = self.resolve_commit(&upstream.tracking_ref).await?
        {
            if self.contains(&fetched, &state.local).await? {
                state.newest = fetched;
            } else if !self.contains(&state.local, &fetched).await? {
                let name = upstream.tracking_ref.trim_start_matches("refs/remotes/");
                state.diverged_from = Some(name.into());
            }
        }
        Ok(state)
    }

    /// The commit of each branch that [`Self::fetch_remotes`] has found, by a name such as
    /// `origin/main`.
    pub async fn remote_branches(&self) -> Result<BTreeMap<String, String>> {
        let format = "--format=%(refname:lstrip=3) %(objectname)";
        let listing = self
            .git(["for-each-ref", format, REMOTE_BRANCHES])
            .run()
            .await?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(name, id)| (name.into(), id.into())).collect())
    }

    /// The remote that has the branch `name`, the branch's name there, and its commit. The name
    /// may begin with the remote's.
    async fn find_on_remotes(&self, name: &str) -> Result<Option<(String, String, String)>> {
        let mut branches = self.remote_branches().await?;
        for remote in self.remotes().await? {
            let branch = name.strip_prefix(&format!("{remote}/")).unwrap_or(name);
            if let Some(commit) = branches.remove(&format!("{remote}/{branch}")) {
                return Ok(Some((remote, branch.into(), commit)));
            }
        }
        Ok(None)
    }

    /// The commit that a person means by `name`: a branch at its newest, or a tag or a commit that
    /// the bots' copy of the history has too.
    pub async fn find_revision(&self, name: &str) -> Result<Option<String>> {
        if !self.is_branch_name(name).await? {
            return Ok(None);
        }
        let local = self.branch_tip(name).await?;
        if let Some((_, _, fetched)) = self.find_on_remotes(name).await? {
            return match local {
                Some(local) if !self.contains(&fetched, &local).await? => Ok(Some(local)),
                _ => Ok(Some(fetched)),
            };
        }
        let Some(commit) = self.resolve_commit(name).await? else {
            return Ok(None);
        };
        let holders = self
            .git(["for-each-ref", "--count=1", "--contains", &commit])
            .args(super::mirror::MIRRORED_REFS)
            .run()
            .await?;
        Ok(Some(commit).filter(|_| !holders.is_empty()))
    }

    /// The local branch for a typed `name`. One that only a remote has is created, to follow that.
    pub async fn ensure_local_branch(&self, name: &str) -> Result<String> {
        if !self.is_branch_name(name).await? {
            return Err(Error::NoBranch(name.into()));
        }
        if self.branch_tip(name).await?.is_some() {
            return Ok(name.into());
        }
        let unreachable = self.fetch_remotes().await?;
        let Some((remote, branch, commit)) = self.find_on_remotes(name).await? else {
            if unreachable.is_empty() {
                return Err(Error::NoBranch(name.into()));
            }
            return Err(Error::Failed(format!(
                "there is no branch `{name}` here, and {} cannot be fetched; the gateway's log \
                 says why",
                unreachable.join(", ")
            )));
        };
        if self.branch_tip(&branch).await?.is_none() {
            let ref_name = format!("refs/heads/{branch}");
            for (key, value) in [("remote", &remote), ("merge", &ref_name)] {
                let key = format!("branch.{branch}.{key}");
                self.git(["config", &key, value]).run().await?;
            }
            self.set_ref(&ref_name, &commit).await?;
        }
        Ok(branch)
    }

    /// False for anything that git would read as an option or an expression.
    pub(super) async fn is_branch_name(&self, name: &str) -> Result<bool> {
        if name.starts_with('-') || name.contains('\0') {
            return Ok(false);
        }
        let check = self.git(["check-ref-format", &format!("refs/heads/{name}")]);
        Ok(check.query().await?.is_some())
    }

    /// Whether `branch` or its upstream has what was done between `start` and `tip`, as those very
    /// commits or squashed into another.
    pub async fn has_merged(&self, branch: &str, start: &str, tip: &str) -> Result<bool> {
        let mut names = vec![format!("refs/heads/{branch}")];
        if let Some(upstream) = self.upstream_of(branch).await? {
            names.push(upstream.tracking_ref);
        }
        for name in names {
            if let Some(head) = self.resolve_commit(&name).await?
                && self.holds_change(&head, start, tip).await?
            {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The same for the history of the commit `head`.
    pub async fn holds_change(&self, head: &str, start: &str, tip: &str) -> Result<bool> {
        if self.contains(head, tip).await? {
            return Ok(true);
        }
        let Some(start) = &self.resolve_commit(start).await? else {
            return Ok(false);
        };
        let changed = self.changed_files(start, tip).await?;
        let paths = changed.iter().take(MAX_COMPARED_PATHS);
        let paths: Vec<_> = paths.map(|file| file.path.as_str()).collect();
        if paths.is_empty() {
            return Ok(false);
        }
        let commits = self
            .git([
                "--literal-pathspecs",
                "rev-list",
                "--no-merges",
                "--reverse",
            ])
            .args(["-n", MAX_COMPARED_COMMITS, head, &format!("^{start}"), "--"])
            .args(&paths)
            .run()
            .await?;
        if commits.is_empty() {
            return Ok(false);
        }
        let wanted = self.patch_ids(format!("{tip} {start}\n"), &paths).await?;
        let present = self.patch_ids(commits + "\n", &paths).await?;
        Ok(wanted.iter().any(|id| present.contains(id)))
    }

    /// Each line of `commits` is a commit, perhaps with the parent to compare it to. The patches
    /// have no context, since other commits may have changed that.
    async fn patch_ids(&self, commits: String, paths: &[&str]) -> Result<Vec<String>> {
        let patches = self
            .git(["--literal-pathspecs", "diff-tree", "--stdin", "-r", "-U0"])
            .args(["--no-renames", "--no-ext-diff", "--no-textconv", "--"])
            .args(paths)
            .input(commits)
            .run_for_bytes()
            .await?;
        let ids = self.git(["patch-id", "--stable"]).input(patches);
        let listing = ids.run().await?;
        let pairs = listing.lines().filter_map(|line| line.split_once(' '));
        Ok(pairs.map(|(id, _commit)| id.into()).collect())
    }
}
