//! Finds or fetches the repository that holds a submodule's commits.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{Gitlink, MAX_DEPTH, MODULES_FILE, parse_gitlinks};
use crate::base::random;
use crate::host::git::{Error, Repository, Result};

impl Repository {
    /// Gets the commits of the submodules of `commit`. Returns a line on each that stays empty.
    ///
    /// `.gitmodules` says where to fetch from with the user's logins, so it is obeyed only if
    /// `is_reviewed`. Otherwise only the submodules that are known already are fetched.
    pub async fn fetch_submodules(&self, commit: &str, is_reviewed: bool) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        let mut pending = vec![(self.clone(), commit.to_owned(), String::new(), 0)];
        while let Some((repository, commit, prefix, depth)) = pending.pop() {
            for (gitlink, url) in repository.submodules_of(&commit).await? {
                let path = format!("{prefix}{}", gitlink.path);
                let url = url.filter(|_| is_reviewed);
                match repository.fetch_submodule(&gitlink, url).await {
                    Ok(source) if depth < MAX_DEPTH => {
                        pending.push((source, gitlink.commit, path + "/", depth + 1));
                    }
                    Ok(_) => {}
                    Err(error) => problems.push(format!("{path}: {error}")),
                }
            }
        }
        Ok(problems)
    }

    /// Each with its address. Those that git itself would not check out are left out.
    async fn submodules_of(&self, commit: &str) -> Result<Vec<(Gitlink, Option<String>)>> {
        let Some(text) = self.read_text(commit, MODULES_FILE).await? else {
            return Ok(Vec::new());
        };
        let mut settings = BTreeMap::new();
        let list = self.git(["config", "-z", "--no-includes", "--file", "-", "--list"]);
        for entry in list.input(text).run().await?.split_terminator('\0') {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, ""));
            settings.insert(key.to_owned(), value.to_owned());
        }
        settings.extend(self.git([]).settings_matching(r"^submodule\.").await?);

        let listing = self.git(["ls-tree", "-r", "-z", commit]).run().await?;
        let mut submodules = Vec::new();
        for gitlink in parse_gitlinks(&listing) {
            let mut keys = settings.iter().filter(|(_, path)| **path == gitlink.path);
            let section = keys.find_map(|(key, _)| key.strip_suffix(".path"));
            let setting = |name: &str| settings.get(&format!("{}.{name}", section?)).cloned();
            if setting("update").as_deref() != Some("none") {
                submodules.push((gitlink, setting("url")));
            }
        }
        Ok(submodules)
    }

    async fn fetch_submodule(&self, gitlink: &Gitlink, url: Option<String>) -> Result<Self> {
        let source = match (self.submodule_source(&gitlink.path).await, url) {
            (Some(source), Some(url)) if source.root == self.own_clone_of(&gitlink.path) => {
                self.point_clone_at(&source, &url).await?;
                source
            }
            (Some(source), _) => source,
            (None, Some(url)) => self.create_clone(&gitlink.path, &url).await?,
            (None, None) => return Err(Error::Failed("it is not checked out".into())),
        };
        if source.resolve_commit(&gitlink.commit).await?.is_none() {
            source.fetch_submodule_commit(&gitlink.commit).await?;
        }
        source.download_files(&gitlink.commit).await?;
        Ok(source)
    }

    /// The person's checkout of the submodule at `path`, or else the gateway's clone.
    pub(super) async fn submodule_source(&self, path: &str) -> Option<Self> {
        for folder in [self.root.join(path), self.own_clone_of(path)] {
            // A link could lead to any other repository.
            if folder.canonicalize().is_ok_and(|real| real == folder)
                && folder.join(".git").exists()
                && let Ok(source) = Self::open(&folder).await
            {
                return Some(Self {
                    filter_sandbox: self.filter_sandbox.clone(),
                    forges: self.submodule_forges.clone(),
                    submodule_forges: self.submodule_forges.clone(),
                    ..source
                });
            }
        }
        None
    }

    fn own_clone_of(&self, path: &str) -> PathBuf {
        let clones = self.common_folder.join("botfleet/submodules");
        clones.join(random::fingerprint(path))
    }

    async fn create_clone(&self, path: &str, url: &str) -> Result<Self> {
        let init = self.git(["init", "-q", "--template="]);
        init.args([self.own_clone_of(path)]).run().await?;
        let Some(source) = self.submodule_source(path).await else {
            return Err(Error::Failed("git made no repository for it".into()));
        };
        self.point_clone_at(&source, url).await?;
        Ok(source)
    }

    async fn point_clone_at(&self, clone: &Self, url: &str) -> Result<()> {
        let mut own_url = self.root.display().to_string();
        if let Some(remote) = self.remotes().await?.first() {
            let key = format!("remote.{remote}.url");
            own_url = self.git(["config", &key]).query().await?.unwrap_or(own_url);
        }
        let url = resolve_url(&own_url, url);
        let set = clone.git(["config", "--", "remote.origin.url", &url]);
        set.run().await?;
        Ok(())
    }
}

/// An address that begins with `./` or `../` is meant from that of the repository itself.
fn resolve_url(own_url: &str, mut url: &str) -> String {
    if !url.starts_with("./") && !url.starts_with("../") {
        return url.into();
    }
    let mut base = format!("{}/", own_url.trim_end_matches('/'));
    url = url.trim_start_matches("./");
    while let Some(rest) = url.strip_prefix("../") {
        let parent = base.trim_end_matches('/').rfind(['/', ':']);
        base.truncate(parent.map_or(0, |separator| separator + 1));
        url = rest;
    }
    base + url
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_relative_address_is_resolved_as_git_does() {
        let cases = [
            ("https://h/team/app", "../lib", "https://h/team/lib"),
            ("https://h/team/app/", "../../x/lib", "https://h/x/lib"),
            ("git@h:team/app.git", "../../x/lib", "git@h:x/lib"),
            ("/srv/app", "./lib", "/srv/app/lib"),
            ("/srv/app", "https://h/lib", "https://h/lib"),
        ];
        for (own_url, url, expected) in cases {
            assert_eq!(resolve_url(own_url, url), expected);
        }
    }
}
