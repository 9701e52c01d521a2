//! Reads links to a forge's pages, as people paste them.

use std::sync::{Arc, LazyLock};

use regex::Regex;
use reqwest::Url;

use crate::config::{Forge, ForgeKind, HostedRepository};

/// Only ASCII, since Chinese text follows a link without a space.
static WEB_ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"(?i:https?)://[!-~&&[^<>"'`*,;|\\()\[\]]]+"#));
static GITHUB_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^([^/]+/[^/]+)/(issues|pulls?|actions/runs/[0-9]+/jobs?)/([0-9]+)\b")
});
static GITLAB_PAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"^(.+?/.+?)(?:/-)?/(issues|work_items|merge_requests|jobs)/([0-9]+)\b")
});

/// A page of a repository that can be read through the API.
#[derive(Debug)]
pub struct Link {
    /// As it was written.
    pub address: String,
    pub repository: HostedRepository,
    pub target: Target,
    /// The fragment, which may name one comment.
    pub anchor: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Issue(u64),
    PullRequest(u64),
    Job(u64),
}

impl Link {
    pub fn find_all(forges: &[Arc<Forge>], text: &str) -> Vec<Self> {
        let mut links = Vec::new();
        for address in WEB_ADDRESS.find_iter(text) {
            let address = address.as_str().trim_end_matches(['.', ':', '!', '?']);
            if let Ok(url) = Url::parse(address) {
                links.extend(forges.iter().find_map(|forge| Self::on(forge, &url)));
            }
        }
        links
    }

    pub fn is_same_page(&self, other: &Self) -> bool {
        self.repository == other.repository && self.target == other.target
    }

    fn on(forge: &Arc<Forge>, url: &Url) -> Option<Self> {
        let page_pattern = match forge.kind {
            ForgeKind::Gitea | ForgeKind::GitHub => &GITHUB_PAGE,
            ForgeKind::GitLab => &GITLAB_PAGE,
        };
        let captures = page_pattern.captures(forge.web_path(url)?)?;
        let (_, [path, section, number]) = captures.extract();
        let number = number.parse().ok()?;
        let target = match section {
            "issues" | "work_items" => Target::Issue(number),
            "pull" | "pulls" | "merge_requests" => Target::PullRequest(number),
            _ => Target::Job(number),
        };
        Some(Self {
            address: url.to_string(),
            repository: HostedRepository {
                forge: forge.clone(),
                path: path.into(),
            },
            target,
            anchor: url.fragment().map(String::from),
        })
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::test_forge;

    #[test]
    fn links_are_found_as_people_paste_them() {
        let forges = [
            test_forge("github", "https://hub"),
            test_forge("gitlab", "https://h/lab"),
        ];
        for (text, expected) in [
            ("看下https://hub/o/a/issues/12，好吗", "o/a Issue(12) "),
            ("(https://hub/o/a/pull/3/files?w=1).", "o/a PullRequest(3) "),
            ("[it](https://hub/o/a/pull/3#r9)", "o/a PullRequest(3) r9"),
            ("see https://hub/o/a/issues/1#c-2.", "o/a Issue(1) c-2"),
            ("https://hub/o/a/actions/runs/5/job/8", "o/a Job(8) "),
            ("https://h/lab/g/s/a/-/jobs/8", "g/s/a Job(8) "),
            ("https://h/lab/g/a/merge_requests/4", "g/a PullRequest(4) "),
            ("https://h/lab/g/jobs/-/issues/4", "g/jobs Issue(4) "),
            ("https://hub/o/a/../b/issues/1", "o/b Issue(1) "),
            ("https://hub/o/a/issues/99999999999999999999", ""),
            ("https://hub/o/a/issues/1x", ""),
            ("https://hub/o/a/blob/main/issues/1", ""),
            ("https://hub@elsewhere/o/a/issues/1", ""),
            ("https://h/g/a/-/issues/1", ""),
        ] {
            let mut found = String::new();
            for link in Link::find_all(&forges, text) {
                let anchor = link.anchor.unwrap_or_default();
                found += &format!("{} {:?} {anchor}", link.repository.path, link.target);
            }
            assert_eq!(found, expected, "{text}");
        }
    }
}
