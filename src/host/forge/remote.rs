//! Finds the forge and the repository that a git remote stands for.

use std::sync::Arc;

use reqwest::Url;

use crate::config::Forge;
use crate::host::git::{self, Repository};

/// A repository on a configured forge.
#[derive(Clone, Debug)]
pub struct HostedRepository {
    pub forge: Arc<Forge>,
    pub path: String,
}

impl HostedRepository {
    /// Those of a checkout's remotes, with `origin` first.
    pub async fn of_remotes(
        forges: &[Arc<Forge>],
        repository: &Repository,
    ) -> git::Result<Vec<Self>> {
        let mut found = Vec::new();
        for address in repository.remote_addresses().await? {
            if let Some(hosted) = Self::at(forges, &address)
                && !found.contains(&hosted)
            {
                found.push(hosted);
            }
        }
        Ok(found)
    }

    pub fn web_address(&self) -> String {
        let base = self.forge.url.as_str().trim_end_matches('/');
        format!("{base}/{}", self.path)
    }

    fn at(forges: &[Arc<Forge>], address: &str) -> Option<Self> {
        let url = parse_remote(address)?;
        forges.iter().find_map(|forge| {
            let path = match url.scheme() {
                "http" | "https" => web_path(forge, &url)?,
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
fn parse_remote(address: &str) -> Option<Url> {
    if address.contains("://") {
        return Url::parse(address).ok();
    }
    let (host, path) = address.split_once(':')?;
    Url::parse(&format!("ssh://{host}/{path}")).ok()
}

/// The part of a web address that follows the forge's own. `http` and `https` count as the same,
/// since the token goes only to the configured address.
pub(super) fn web_path<'a>(forge: &Forge, url: &'a Url) -> Option<&'a str> {
    if url.host() != forge.url.host() || url.port() != forge.url.port() {
        return None;
    }
    let prefix = forge.url.path().trim_end_matches('/');
    url.path().strip_prefix(prefix)?.strip_prefix('/')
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
