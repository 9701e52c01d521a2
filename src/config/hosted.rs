//! Finds the forge and the repository that a git remote stands for.

use std::sync::Arc;

use reqwest::Url;

use super::{Forge, ForgeKind};

/// A repository on a configured forge.
#[derive(Clone, Debug)]
pub struct HostedRepository {
    pub forge: Arc<Forge>,
    pub path: String,
}

impl HostedRepository {
    pub fn web_address(&self) -> String {
        let base = self.forge.url.as_str().trim_end_matches('/');
        format!("{base}/{}", self.path)
    }

    /// The gateway's git always goes there, since ssh cannot carry the token.
    pub fn git_address(&self) -> String {
        format!("{}.git", self.web_address())
    }

    pub fn pull_request_address(&self, number: u64) -> String {
        let section = match self.forge.kind {
            ForgeKind::Gitea => "pulls",
            ForgeKind::GitHub => "pull",
            ForgeKind::GitLab => "-/merge_requests",
        };
        format!("{}/{section}/{number}", self.web_address())
    }

    /// The ref that has a pull request's head, also if that is in a fork.
    pub fn pull_request_ref(&self, number: u64) -> String {
        match self.forge.kind {
            ForgeKind::Gitea | ForgeKind::GitHub => format!("refs/pull/{number}/head"),
            ForgeKind::GitLab => format!("refs/merge-requests/{number}/head"),
        }
    }

    pub fn at(forges: &[Arc<Forge>], address: &str) -> Option<Self> {
        let url = parse_remote(address)?;
        forges.iter().find_map(|forge| {
            let path = match url.scheme() {
                "http" | "https" => forge.web_path(&url)?,
                _ => ssh_path(forge, &url)?,
            };
            let path = path.trim_matches('/');
            let path = path.strip_suffix(".git").unwrap_or(path);
            path.contains('/').then(|| Self {
                forge: forge.clone(),
                path: path.into(),
            })
        })
    }
}

/// Forges ignore the case of a repository's path.
impl PartialEq for HostedRepository {
    fn eq(&self, other: &Self) -> bool {
        self.forge.name == other.forge.name && self.path.eq_ignore_ascii_case(&other.path)
    }
}

/// Also reads the short form of ssh, `git@host:owner/app.git`.
pub fn parse_remote(address: &str) -> Option<Url> {
    if address.contains("://") {
        return Url::parse(address).ok();
    }
    let (host, path) = address.split_once(':')?;
    Url::parse(&format!("ssh://{host}/{path}")).ok()
}

/// ssh has a port of its own and no prefix. GitHub and GitLab offer it on port 443 of a subdomain.
fn ssh_path<'a>(forge: &Forge, url: &'a Url) -> Option<&'a str> {
    let host = url.host_str()?.to_lowercase();
    let subdomain = host.strip_suffix(forge.url.host_str()?)?;
    matches!(subdomain, "" | "ssh." | "altssh.").then(|| url.path())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_forge;

    #[test]
    fn a_remote_is_matched_in_every_usual_form() {
        let forges = [
            test_forge("github", "https://github.com"),
            test_forge("gitlab", "https://h.example:8443/lab"),
        ];
        for (address, expected) in [
            ("https://github.com/o/app.git", Some("o/app")),
            ("https://user:pw@GitHub.com/o/app/", Some("o/app")),
            ("git@github.com:o/app.js.git", Some("o/app.js")),
            ("ssh://git@ssh.github.com:443/o/app.git", Some("o/app")),
            ("https://h.example:8443/lab/g/s/app.git", Some("g/s/app")),
            ("ssh://git@H.example:2222/g/s/app.git", Some("g/s/app")),
            ("git@h.example:/g/app", Some("g/app")),
            ("https://h.example/lab/g/app.git", None),
            ("https://h.example:8443/labs/g/app.git", None),
            ("git@notgithub.com:o/app.git", None),
            ("https://github.com.example/o/app", None),
            ("https://github.com/o", None),
            ("../o/app.git", None),
            ("file:///github.com/o/app", None),
        ] {
            let found = HostedRepository::at(&forges, address);
            let path = found.as_ref().map(|hosted| hosted.path.as_str());
            assert_eq!(path, expected, "{address}");
        }
    }
}
