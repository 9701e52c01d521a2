//! Thin clients for the APIs of Gitea, GitHub and GitLab, behind the one trait [`ForgeApi`].
//!
//! A repository is named by its path on the forge, such as `owner/app` or `group/part/app`.

mod error;
mod gitea;
mod github;
mod gitlab;
pub mod hearing;
mod http;
mod link;
mod pacing;
pub mod posted;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

pub use self::error::{Error, Result};
use self::http::Http;
pub use self::link::{Link, Target};
use crate::base::http::HttpClients;
use crate::base::lock;
use crate::config::{Forge, ForgeKind};

/// The name of the commit status that the gateway sets.
pub const STATUS_NAME: &str = "botfleet/verify";

/// What the gateway asks of a forge.
#[async_trait]
pub trait ForgeApi: Send + Sync {
    /// The token's owner.
    async fn account(&self) -> Result<User>;

    async fn may_write(&self, repository: &str, user: &User) -> Result<bool>;

    async fn is_protected(&self, repository: &str, branch: &str) -> Result<bool>;

    /// Where issues and pull requests share their numbers, this may give a pull request.
    async fn issue(&self, repository: &str, number: u64) -> Result<Thread>;

    /// A pull request with its comments.
    async fn conversation(&self, repository: &str, number: u64) -> Result<Thread>;

    async fn pull_request(&self, repository: &str, number: u64) -> Result<PullRequest>;

    /// The open one from that branch of the repository itself.
    async fn find_pull_request(&self, repository: &str, head: &str) -> Result<Option<PullRequest>>;

    async fn open(&self, repository: &str, new: &NewPullRequest<'_>) -> Result<PullRequest>;

    async fn edit(&self, repository: &str, number: u64, title: &str, body: &str) -> Result<()>;

    async fn close(&self, repository: &str, number: u64) -> Result<()>;

    /// Asks for a merge, if the head is still `head`. Only the state afterwards says if it was made.
    async fn merge(&self, repository: &str, number: u64, head: &str) -> Result<()>;

    async fn comment(&self, repository: &str, number: u64, body: &str) -> Result<()>;

    async fn reply(&self, repository: &str, number: u64, to: &Spot, body: &str) -> Result<()>;

    /// Posts a review that neither approves nor holds the merge back.
    async fn review(&self, repository: &str, number: u64, review: &NewReview<'_>) -> Result<()>;

    /// The latest result of each check of a pull request whose head is `head`.
    async fn checks(&self, repository: &str, number: u64, head: &str) -> Result<Vec<CiCheck>>;

    /// Sets [`STATUS_NAME`] to success. It may have to wait for a later call.
    async fn set_status(&self, repository: &str, commit: &str, description: &str) -> Result<()>;

    /// At most `max_chars` of a CI job's log: its start, its first errors and its end.
    async fn job_log(&self, repository: &str, job: u64, max_chars: usize) -> Result<String>;
}

/// Makes a client, which sends nothing until it is used.
pub fn client(clients: &HttpClients, forge: &Forge) -> Result<Arc<dyn ForgeApi>> {
    let http = Http::new(clients, forge)?;
    Ok(match forge.kind {
        ForgeKind::Gitea => Arc::new(gitea::Gitea::new(http)),
        ForgeKind::GitHub => Arc::new(github::GitHub::new(http)),
        ForgeKind::GitLab => Arc::new(gitlab::GitLab::new(http)),
    })
}

/// A gateway's one client for each forge, so that all its calls keep to the same rate limit.
pub struct ForgeClients {
    http: Arc<HttpClients>,
    by_name: Mutex<HashMap<String, ConfiguredClient>>,
}

type ConfiguredClient = (Arc<Forge>, Arc<dyn ForgeApi>);

impl ForgeClients {
    pub fn new(http: Arc<HttpClients>) -> Self {
        Self {
            http,
            by_name: Mutex::default(),
        }
    }

    /// After a reload there is a new one.
    pub fn get(&self, forge: &Arc<Forge>) -> Result<Arc<dyn ForgeApi>> {
        let mut by_name = lock(&self.by_name);
        if let Some((settings, api)) = by_name.get(&forge.name)
            && Arc::ptr_eq(settings, forge)
        {
            return Ok(api.clone());
        }
        let api = client(&self.http, forge)?;
        by_name.insert(forge.name.clone(), (forge.clone(), api.clone()));
        Ok(api)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
pub struct User {
    pub id: i64,
    pub login: String,
}

/// An issue or a pull request, with what people have said on it.
pub struct Thread {
    pub title: String,
    pub body: String,
    /// `None` if the account was deleted.
    pub author: Option<User>,
    pub state: ThreadState,
    /// Only a pull request has these.
    pub branches: Option<Branches>,
    /// The forge hides it from some who can see the repository.
    pub is_confidential: bool,
    /// The oldest first.
    pub comments: Vec<Comment>,
    /// It has more comments than are read.
    pub is_cut: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ThreadState {
    Open,
    Merged,
    Closed,
}

impl ThreadState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Open => "open",
            Self::Merged => "merged",
            Self::Closed => "closed",
        }
    }
}

/// What a pull request would merge, and where to.
pub struct Branches {
    pub head: String,
    pub head_commit: String,
    pub base: String,
    pub is_from_fork: bool,
}

pub struct Comment {
    /// The fragment of the link to it, such as `issuecomment-7`.
    pub anchor: String,
    /// `None` if the account was deleted.
    pub author: Option<User>,
    pub written: jiff::Timestamp,
    pub body: String,
    pub kind: CommentKind,
}

#[derive(Debug, PartialEq)]
pub enum CommentKind {
    Remark,
    Approval,
    ChangesRequested,
    Inline(Spot),
}

/// Where in a diff a comment stands. Tasks store this.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Spot {
    pub path: String,
    /// `None` if it is about the whole file, or about a line that is gone.
    pub line: Option<u64>,
    /// What the forge's client needs in order to reply there. The comments of one thread share it.
    pub thread: String,
}

pub struct PullRequest {
    pub number: u64,
    pub title: String,
    pub body: String,
    /// `None` if the account was deleted.
    pub author: Option<User>,
    pub state: ThreadState,
    pub branches: Branches,
    /// Once it is merged, the base's commit that came of it.
    pub merge_commit: Option<String>,
    /// Set if it may conflict with its base. It changes when a new look at that is due.
    pub conflict: Option<String>,
}

pub struct NewPullRequest<'a> {
    pub head: &'a str,
    pub base: &'a str,
    pub title: &'a str,
    pub body: &'a str,
}

pub struct NewReview<'a> {
    pub commit: &'a str,
    pub body: &'a str,
    pub comments: &'a [NewInlineComment],
}

/// A comment on a line that the diff shows.
pub struct NewInlineComment {
    pub path: String,
    pub old_path: String,
    pub line: u64,
    /// Only an unchanged line has one.
    pub old_line: Option<u64>,
    pub body: String,
}

/// A commit status, or a job of the forge's own CI.
pub struct CiCheck {
    pub name: String,
    pub has_failed: bool,
    /// What it says of itself, with its link.
    pub description: String,
    /// For [`ForgeApi::job_log`].
    pub job: Option<u64>,
}
