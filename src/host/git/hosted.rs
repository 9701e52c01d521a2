//! Clones, fetches and pushes on a forge, with the gateway's token.
//!
//! The token is only in the environment of that one git process: in no file, and in no argument.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::command::GitCommand;
use super::remote::FETCH_ARGUMENTS;
use super::{Error, Repository, Result};
use crate::base::{lock_file, remove_folder, secret};
use crate::config::{Forge, ForgeKind, HostedRepository, Project};

const PROBE_REFSPEC: &str = "HEAD:refs/heads/botfleet/probe";
const MAX_LFS_FILES_PER_COMMAND: usize = 500;
const CLONE_TIMEOUT: Duration = Duration::from_secs(3600);
/// These override whatever else the user's settings would have a push do.
const PUSH_ARGUMENTS: [&str; 5] = [
    "push",
    "--no-verify",
    "--no-follow-tags",
    "--no-signed",
    "--recurse-submodules=no",
];

/// Gives `git` the token for `url`, if that is on `forge`.
pub(super) fn sign_in(git: GitCommand, forge: &Forge, url: &str) -> GitCommand {
    let prefix = format!("{}/", forge.url.as_str().trim_end_matches('/'));
    if !url.starts_with(&prefix) {
        return git;
    }
    let user = match forge.kind {
        ForgeKind::GitHub => "x-access-token",
        ForgeKind::Gitea | ForgeKind::GitLab => "oauth2",
    };
    let login = BASE64_STANDARD.encode(format!("{user}:{}", forge.token.expose()));
    secret::hide(&login);

    let key = |name: &str| format!("http.{url}.{name}");
    let proxy = forge.api.proxy.as_ref();
    // An empty value drops what the user's settings list.
    git.setting("credential.helper", "")
        .setting(key("extraHeader"), "")
        .setting(key("extraHeader"), format!("Authorization: Basic {login}"))
        .setting(key("followRedirects"), "false")
        .setting(key("proxy"), proxy.map_or("", |proxy| proxy.url.expose()))
        .envs([("GIT_TRACE_REDACT", "1"), ("GIT_ASKPASS", "")])
        .envs(forge.ca_file.iter().map(|file| ("GIT_SSL_CAINFO", file)))
}

/// Clones a project that has a `url`, unless that has been done.
pub async fn ensure_cloned(project: &Project) -> Result<()> {
    let (Some(hosted), Some(parent)) = (&project.cloned_from, project.path.parent()) else {
        return Ok(());
    };
    if project.path.exists() {
        return Ok(());
    }
    let failed = |error: std::io::Error| Error::Failed(format!("{}: {error}", parent.display()));
    fs::create_dir_all(parent).map_err(failed)?;
    let folder = File::open(parent).map_err(failed)?;
    let lock = lock_file(folder).await.map_err(failed)?;

    // A stop must not free the lock while git is still writing.
    let (hosted, path) = (hosted.clone(), project.path.clone());
    let cloning = tokio::spawn(async move {
        let _lock = lock;
        clone_to(&hosted, &path).await
    });
    cloning
        .await
        .map_err(|error| Error::Failed(error.to_string()))?
}

/// Half a clone never has the name `path`.
async fn clone_to(hosted: &HostedRepository, path: &Path) -> Result<()> {
    if path.exists() {
        return Ok(());
    }
    let failed = |error: std::io::Error| Error::Failed(format!("{}: {error}", path.display()));
    let unfinished = path.with_added_extension("unfinished");
    remove_folder(&unfinished).map_err(failed)?;
    fs::create_dir(&unfinished).map_err(failed)?;

    let url = hosted.git_address();
    let clone = sign_in(GitCommand::online(&unfinished), &hosted.forge, &url)
        .args(["clone", "-q", "--origin=origin", "--", &url, "."])
        .timeout(CLONE_TIMEOUT);
    clone.run().await.map_err(|error| explain(error, hosted))?;
    fs::rename(&unfinished, path).map_err(failed)
}

/// Git takes a refused token for a missing one.
fn explain(error: Error, hosted: &HostedRepository) -> Error {
    let message = error.to_string();
    let name = &hosted.forge.name;
    if message.contains("could not read Username") || message.contains("Authentication failed") {
        let problem =
            format!("forges.{name} does not accept the token, which is wrong or has expired");
        return Error::Failed(problem);
    }
    Error::Failed(format!("{}: {message}", hosted.web_address()))
}

impl Repository {
    /// The repositories on `forges` that its remotes stand for, with `origin` first.
    pub async fn hosted_on(&self, forges: &[Arc<Forge>]) -> Result<Vec<HostedRepository>> {
        let mut found = Vec::new();
        for address in self.remote_addresses().await? {
            if let Some(hosted) = HostedRepository::at(forges, &address)
                && !found.contains(&hosted)
            {
                found.push(hosted);
            }
        }
        Ok(found)
    }

    /// The repository that gets the project's pull requests.
    pub async fn hosted_for(
        &self,
        forges: &[Arc<Forge>],
        project: &Project,
    ) -> Result<Option<HostedRepository>> {
        match &project.cloned_from {
            Some(hosted) => Ok(Some(hosted.clone())),
            None => Ok(self.hosted_on(forges).await?.into_iter().next()),
        }
    }

    async fn git_for(&self, hosted: &HostedRepository) -> Result<GitCommand> {
        let signed_in = Self {
            forges: vec![hosted.forge.clone()],
            ..self.clone()
        };
        Box::pin(signed_in.online_git(&hosted.git_address())).await
    }

    /// The branch that the project names, or else the forge's default one. A person's checkout may
    /// be on any.
    pub async fn hosted_base_branch(
        &self,
        hosted: &HostedRepository,
        project: &Project,
    ) -> Result<String> {
        if let Some(branch) = &project.branch {
            return Ok(branch.clone());
        }
        let list = self.git_for(hosted).await?.args(["ls-remote", "--symref"]);
        let listing = list.args(["--", &hosted.git_address(), "HEAD"]).run().await;
        let listing = listing.map_err(|error| explain(error, hosted))?;
        let mut lines = listing.lines();
        let branch = lines.find_map(|line| {
            line.strip_prefix("ref: refs/heads/")?
                .strip_suffix("\tHEAD")
        });
        branch.map(String::from).ok_or(Error::Empty)
    }

    /// Asks the forge whether the token may push at all. Nothing is sent.
    pub async fn check_push_access(&self, hosted: &HostedRepository) -> Result<()> {
        let push = self.git_for(hosted).await?.args(PUSH_ARGUMENTS);
        let push = push.args(["--dry-run", "--", &hosted.git_address(), PROBE_REFSPEC]);
        push.run().await.map_err(|error| explain(error, hosted))?;
        Ok(())
    }

    /// The commit of `branch` on the forge, which is here afterwards. `None` if it has no such
    /// branch.
    pub async fn fetch_hosted_branch(
        &self,
        hosted: &HostedRepository,
        branch: &str,
    ) -> Result<Option<String>> {
        if !self.is_branch_name(branch).await? {
            return Ok(None);
        }
        let ref_name = format!("refs/heads/{branch}");
        self.fetch_hosted(hosted, &ref_name).await
    }

    /// The same for any ref. No ref here moves, so fetches at the same time cannot collide.
    pub async fn fetch_hosted(
        &self,
        hosted: &HostedRepository,
        ref_name: &str,
    ) -> Result<Option<String>> {
        let url = hosted.git_address();
        let list = self.git_for(hosted).await?;
        let listing = list.args(["ls-remote", "--", &url, ref_name]).run().await;
        let listing = listing.map_err(|error| explain(error, hosted))?;
        let mut refs = listing.lines().filter_map(|line| line.split_once('\t'));
        let Some((commit, _)) = refs.find(|(_, name)| *name == ref_name) else {
            return Ok(None);
        };

        // Git sees at once if it has all of the commit already.
        let fetch = self.git_for(hosted).await?.args(FETCH_ARGUMENTS);
        let fetched = fetch.args(["--", &url, commit]).run().await;
        fetched.map_err(|error| explain(error, hosted))?;
        Ok(Some(commit.into()))
    }

    /// Moves `branch` on the forge to `new`, only if it is still at `old`, or is missing for `None`.
    pub async fn push(
        &self,
        hosted: &HostedRepository,
        branch: &str,
        old: Option<&str>,
        new: &str,
    ) -> Result<()> {
        let url = hosted.git_address();
        let ref_name = format!("refs/heads/{branch}");
        let lease = format!("--force-with-lease={ref_name}:{}", old.unwrap_or_default());
        let push = self.git_for(hosted).await?.args(PUSH_ARGUMENTS);
        let push = push.args([&lease, "--", &url, &format!("{new}:{ref_name}")]);
        push.run().await.map_err(|error| explain(error, hosted))?;
        Ok(())
    }

    /// Uploads the LFS files that `new` has and `base` lacks. A hook would do that, and none runs.
    pub async fn push_lfs_files(
        &self,
        hosted: &HostedRepository,
        base: &str,
        new: &str,
    ) -> Result<()> {
        if !self.uses_filter(new, "lfs").await? {
            return Ok(());
        }
        let diff = self.git([
            "diff-tree",
            "-r",
            "-U0",
            "--text",
            "--no-textconv",
            "--no-ext-diff",
        ]);
        let patch = diff.args(["-G", "^oid sha256:", base, new]).run().await?;
        let storage = self.git(["config", "lfs.storage"]).query().await?;
        let objects = self
            .common_folder
            .join(storage.as_deref().unwrap_or("lfs"))
            .join("objects");

        // A pointer without its file here was copied from one that the forge has.
        let is_here = |id: &&str| {
            let is_id = id.len() == 64 && id.bytes().all(|byte| byte.is_ascii_hexdigit());
            is_id && objects.join(&id[..2]).join(&id[2..4]).join(id).exists()
        };
        let ids = patch
            .lines()
            .filter_map(|line| line.strip_prefix("+oid sha256:"));
        let ids: Vec<_> = ids.filter(is_here).collect();
        for batch in ids.chunks(MAX_LFS_FILES_PER_COMMAND) {
            let upload = self
                .git_for(hosted)
                .await?
                .args(["lfs", "push", "--object-id"]);
            let upload = upload.args([hosted.git_address()]).args(batch);
            upload.run().await.map_err(|error| explain(error, hosted))?;
        }
        Ok(())
    }

    /// Moves the local `branch` forward to `commit`. Returns whether it then holds that.
    pub async fn catch_up(&self, branch: &str, commit: &str) -> Result<bool> {
        let Some(tip) = self.branch_tip(branch).await? else {
            return Ok(false);
        };
        if self.contains(&tip, commit).await? {
            return Ok(true);
        }
        if !self.contains(commit, &tip).await? {
            return Ok(false);
        }
        self.download(commit).await?;
        self.fast_forward(branch, &tip, commit).await
    }
}
