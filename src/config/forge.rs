//! The `[forges.<name>]` tables: the servers that hold the projects' issues and pull requests.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use reqwest::Url;
use serde::Deserialize;

use super::endpoint::{self, Endpoint};
use super::{Error, Source};
use crate::base::secret::Secret;

const DEFAULT_POLL_SECONDS: u64 = 30;
const MAX_POLL_SECONDS: u64 = 3600;
const GITHUB_HOST: &str = "github.com";
const GITHUB_API_HOST: &str = "api.github.com";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    kind: String,
    url: Option<String>,
    token: String,
    poll: Option<u64>,
    proxy: Option<String>,
    ca_file: Option<String>,
}

/// A git server with an API for issues and pull requests.
#[derive(Debug)]
pub struct Forge {
    pub name: String,
    pub kind: ForgeKind,
    /// Where its web pages begin.
    pub url: Url,
    pub api: Endpoint,
    pub token: Secret,
    /// Further certificates to trust, in PEM.
    pub certificates: Option<String>,
    /// The file that holds them, for git.
    pub ca_file: Option<PathBuf>,
    /// How often an open pull request is looked at.
    pub poll: Duration,
}

impl Forge {
    /// The part of a web address that follows the forge's own. `http` and `https` count as the
    /// same, since the token goes only to the configured address.
    pub fn web_path<'a>(&self, url: &'a Url) -> Option<&'a str> {
        if url.host() != self.url.host() || url.port() != self.url.port() {
            return None;
        }
        let prefix = self.url.path().trim_end_matches('/');
        url.path().strip_prefix(prefix)?.strip_prefix('/')
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ForgeKind {
    /// Also Forgejo.
    Gitea,
    GitHub,
    GitLab,
}

impl ForgeKind {
    pub fn parse(text: &str) -> Option<Self> {
        match text.to_lowercase().as_str() {
            "gitea" | "forgejo" => Some(Self::Gitea),
            "github" => Some(Self::GitHub),
            "gitlab" => Some(Self::GitLab),
            _ => None,
        }
    }

    /// What a token needs for pull requests.
    pub fn least_scopes(self) -> &'static str {
        match self {
            Self::Gitea => "write:repository, write:issue, read:user",
            Self::GitHub => {
                "Contents, Pull requests, Commit statuses (write); Issues, Actions (read)"
            }
            Self::GitLab => "api",
        }
    }

    fn default_url(self) -> Option<&'static str> {
        match self {
            Self::Gitea => None,
            Self::GitHub => Some("https://github.com"),
            Self::GitLab => Some("https://gitlab.com"),
        }
    }

    /// Where the API is, below the web pages of a self-hosted server.
    fn api_path(self) -> &'static str {
        match self {
            Self::Gitea => "/api/v1",
            Self::GitHub => "/api/v3",
            Self::GitLab => "/api/v4",
        }
    }
}

pub(super) fn check(
    source: &Source,
    tables: BTreeMap<String, Table>,
) -> Result<Vec<Arc<Forge>>, Error> {
    let mut forges: Vec<Arc<Forge>> = Vec::new();
    for (name, table) in tables {
        let forge = table.check(source, name)?;
        if let Some(other) = forges.iter().find(|other| other.url == forge.url) {
            let problem = format!("[forges.{}] has it too; keep one of them", other.name);
            return Err(source.error(format!("forges.{}.url", forge.name), problem));
        }
        forges.push(Arc::new(forge));
    }
    Ok(forges)
}

impl Table {
    fn check(self, source: &Source, name: String) -> Result<Forge, Error> {
        let table = format!("forges.{name}");
        let error = |key: &str, problem: &str| source.error(format!("{table}.{key}"), problem);

        let Some(kind) = ForgeKind::parse(&self.kind) else {
            return Err(error("kind", "write \"gitea\", \"github\" or \"gitlab\""));
        };
        let written_url = self.url.as_deref().or(kind.default_url());
        let Some(url) = written_url.and_then(|text| parse_web_url(kind, text)) else {
            let fix = "write the address of its front page, like \"https://git.example.com\"";
            return Err(error("url", fix));
        };
        if self.token.is_empty() || !self.token.bytes().all(|byte| byte.is_ascii_graphic()) {
            let problem = "empty, or with a space or other stray character; copy the token again";
            return Err(error("token", problem));
        }
        let certificates = match &self.ca_file {
            Some(file) => Some(source.read_certificates(format!("{table}.ca_file"), file)?),
            None => None,
        };

        let seconds = self.poll.unwrap_or(DEFAULT_POLL_SECONDS);
        let poll = source.check_seconds(format!("{table}.poll"), seconds, MAX_POLL_SECONDS)?;

        let api_url = api_url(kind, &url);
        Ok(Forge {
            api: Endpoint::check(source, &table, &api_url, self.proxy.as_deref())?,
            name,
            kind,
            url,
            token: Secret::new(self.token),
            certificates,
            ca_file: self.ca_file.map(|file| source.resolve_path(&file)),
            poll,
        })
    }
}

/// Also takes the address of the API, which other tools ask for.
fn parse_web_url(kind: ForgeKind, text: &str) -> Option<Url> {
    let text = text.trim_end_matches('/');
    let text = text.strip_suffix(kind.api_path()).unwrap_or(text);
    let mut url = endpoint::parse_url(text, &["http", "https"])?;
    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login || url.query().is_some() || url.fragment().is_some() {
        return None;
    }
    if matches!(url.host_str(), Some(GITHUB_HOST | GITHUB_API_HOST)) {
        url = Url::parse(ForgeKind::GitHub.default_url()?).ok()?;
    }
    Some(url)
}

fn api_url(kind: ForgeKind, web_url: &Url) -> String {
    if web_url.host_str() == Some(GITHUB_HOST) {
        return format!("https://{GITHUB_API_HOST}");
    }
    let base = web_url.as_str().trim_end_matches('/');
    format!("{base}{}", kind.api_path())
}

#[cfg(test)]
pub mod tests {
    use super::*;
    use crate::config::Env;

    fn check_text(text: &str) -> Result<Vec<Arc<Forge>>, Error> {
        let env = Env::from_iter([("HOME", "/nonexistent")]);
        let source = Source {
            file: "fleet.toml".into(),
            env: &env,
        };
        check(&source, source.parse(&[text])?)
    }

    pub fn test_forge(kind: &str, url: &str) -> Arc<Forge> {
        let text = format!("[work]\nkind = '{kind}'\nurl = '{url}'\ntoken = 't'");
        check_text(&text).unwrap().remove(0)
    }

    #[test]
    fn the_api_follows_from_any_usual_address() {
        for (kind, url, api) in [
            ("github", "https://github.com/", "https://api.github.com"),
            ("github", "https://github.com/o/a", "https://api.github.com"),
            ("GitHub", "https://api.github.com", "https://api.github.com"),
            ("github", "https://h/api/v3", "https://h/api/v3"),
            ("gitlab", "http://h:81/lab/", "http://h:81/lab/api/v4"),
            ("forgejo", "https://H/api/v1/", "https://h/api/v1"),
        ] {
            assert_eq!(test_forge(kind, url).api.base_url, api, "{url}");
        }
    }

    #[test]
    fn each_mistake_names_its_key() {
        let github = "kind = 'github'\ntoken = 't'";
        for (keys, expected) in [
            ("kind = 'gitee'\ntoken = 't'".into(), "forges.a.kind"),
            ("kind = 'gitea'\ntoken = 't'".into(), "forges.a.url"),
            ("kind = 'github'\ntoken = 'a b'".into(), "forges.a.token"),
            ("kind = 'github'\ntoken = ''".into(), "forges.a.token"),
            (format!("{github}\nurl = 'git@h:o/a'"), "forges.a.url"),
            (format!("{github}\nurl = 'https://u:p@h'"), "forges.a.url"),
            (format!("{github}\nca_file = 'no.pem'"), "forges.a.ca_file"),
            (format!("{github}\npoll = 0"), "forges.a.poll"),
            (format!("{github}\nproxy = 'ftp://h'"), "forges.a.proxy"),
            (format!("{github}\n[b]\n{github}"), "[forges.a] has it too"),
        ] {
            let error = check_text(&format!("[a]\n{keys}")).unwrap_err();
            assert!(error.to_string().contains(expected), "{error}");
        }
    }
}
