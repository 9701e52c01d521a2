//! Thin clients for the APIs of Gitea, GitHub and GitLab, behind the one trait [`ForgeApi`].
//!
//! A repository is named by its path on the forge, such as `owner/app` or `group/part/app`.

mod error;
mod gitea;
mod github;
mod gitlab;
mod http;
mod link;
mod remote;

use async_trait::async_trait;

pub use self::error::{Error, Result};
use self::http::Http;
pub use self::link::{Link, Target};
pub use self::remote::HostedRepository;
use crate::base::http::HttpClients;
use crate::config::{Forge, ForgeKind};

/// What the gateway asks of a forge.
#[async_trait]
pub trait ForgeApi: Send + Sync {
    /// The token's owner.
    async fn account(&self) -> Result<User>;

    async fn may_write(&self, repository: &str, user: &User) -> Result<bool>;

    async fn is_protected(&self, repository: &str, branch: &str) -> Result<bool>;

    /// Where issues and pull requests share their numbers, this may give a pull request.
    async fn issue(&self, repository: &str, number: u64) -> Result<Thread>;

    async fn pull_request(&self, repository: &str, number: u64) -> Result<Thread>;

    /// At most `max_chars` of a CI job's log: its start, its first errors and its end.
    async fn job_log(&self, repository: &str, job: u64, max_chars: usize) -> Result<String>;
}

/// Makes a client, which sends nothing until it is used.
pub fn client(clients: &HttpClients, forge: &Forge) -> Result<Box<dyn ForgeApi>> {
    let http = Http::new(clients, forge)?;
    Ok(match forge.kind {
        ForgeKind::Gitea => Box::new(gitea::Gitea::new(http)),
        ForgeKind::GitHub => Box::new(github::GitHub::new(http)),
        ForgeKind::GitLab => Box::new(gitlab::GitLab::new(http)),
    })
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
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

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ThreadState {
    Open,
    Merged,
    Closed,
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
    /// It has no line if it is about the whole file, or about a line that is gone.
    Inline {
        path: String,
        line: Option<u64>,
    },
}
