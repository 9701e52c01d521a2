//! GitHub's REST API. Gitea's began as a copy of it, so [`super::gitea`] builds on this.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::http::{Http, segment, segments};
use super::{Branches, Comment, CommentKind, Error, ForgeApi, Result, Thread, ThreadState, User};

pub(super) struct GitHub {
    pub http: Http,
}

/// An issue or a pull request.
#[derive(Deserialize)]
struct WireThread {
    title: String,
    body: Option<String>,
    user: Option<User>,
    state: String,
    /// Set if a pull request was read as an issue.
    pull_request: Option<IgnoredAny>,
    #[serde(default)]
    merged: bool,
    head: Option<WireBranch>,
    base: Option<WireBranch>,
}

#[derive(Deserialize)]
struct WireBranch {
    #[serde(rename = "ref")]
    name: String,
    sha: String,
    /// `None` for a fork that was deleted.
    repo: Option<WireRepository>,
}

#[derive(PartialEq, Deserialize)]
struct WireRepository {
    id: u64,
}

#[derive(Deserialize)]
pub(super) struct WireComment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
struct WireInlineComment {
    #[serde(flatten)]
    comment: WireComment,
    path: String,
    line: Option<u64>,
}

#[derive(Deserialize)]
pub(super) struct WireReview {
    pub id: u64,
    user: Option<User>,
    body: Option<String>,
    state: String,
    submitted_at: Option<Timestamp>,
    /// This field and the next are Gitea's.
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    pub comments_count: u64,
}

#[derive(Deserialize)]
pub(super) struct WirePermission {
    permission: String,
}

#[derive(Deserialize)]
pub(super) struct WireProtection {
    pub protected: bool,
}

impl GitHub {
    pub fn new(http: Http) -> Self {
        Self { http }
    }

    /// An issue with its comments, or `None` if the number is a pull request's.
    pub async fn plain_issue(&self, repository: &str, number: u64) -> Result<Option<Thread>> {
        let path = format!("{}/issues/{number}", repository_path(repository));
        let issue: WireThread = self.http.get(&path).await?;
        if issue.pull_request.is_some() {
            return Ok(None);
        }
        let thread = self.add_conversation(issue, repository, number).await?;
        Ok(Some(thread))
    }

    /// A pull request without its inline comments, and the reviews that these belong to.
    pub async fn pull_request_and_reviews(
        &self,
        repository: &str,
        number: u64,
    ) -> Result<(Thread, Vec<WireReview>)> {
        let path = pull_request_path(repository, number);
        let pull_request = self.http.get(&path).await?;
        let mut thread = self
            .add_conversation(pull_request, repository, number)
            .await?;

        let path = format!("{path}/reviews");
        let mut reviews = self.http.list::<WireReview>(&path).await?;
        reviews.items.retain(|review| review.state != "PENDING");
        let verdicts = reviews.items.iter().filter_map(WireReview::to_comment);
        thread.comments.extend(verdicts);
        thread.is_cut |= reviews.is_cut;
        Ok((thread, reviews.items))
    }

    async fn add_conversation(
        &self,
        wire: WireThread,
        repository: &str,
        number: u64,
    ) -> Result<Thread> {
        let path = format!("{}/issues/{number}/comments", repository_path(repository));
        let listing = self.http.list::<WireComment>(&path).await?;
        let comments = listing.items.into_iter();
        let comments = comments.map(|wire| wire.into_comment("issuecomment-", CommentKind::Remark));

        let state = match wire.state.as_str() {
            _ if wire.merged => ThreadState::Merged,
            "open" => ThreadState::Open,
            _ => ThreadState::Closed,
        };
        let branches = wire.head.zip(wire.base).map(|(head, base)| Branches {
            is_from_fork: head.repo != base.repo,
            head: head.name,
            head_commit: head.sha,
            base: base.name,
        });
        Ok(Thread {
            title: wire.title,
            body: wire.body.unwrap_or_default(),
            author: wire.user,
            state,
            branches,
            is_confidential: false,
            comments: comments.collect(),
            is_cut: listing.is_cut,
        })
    }
}

#[async_trait]
impl ForgeApi for GitHub {
    async fn account(&self) -> Result<User> {
        self.http.get("/user").await
    }

    async fn may_write(&self, repository: &str, user: &User) -> Result<bool> {
        let repository = repository_path(repository);
        let login = segment(&user.login);
        let path = format!("{repository}/collaborators/{login}/permission");
        match self.http.get::<WirePermission>(&path).await {
            Ok(WirePermission { permission }) => {
                Ok(matches!(permission.as_str(), "write" | "admin" | "owner"))
            }
            // An app, or an account that is gone.
            Err(Error::NotFound) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn is_protected(&self, repository: &str, branch: &str) -> Result<bool> {
        let repository = repository_path(repository);
        let path = format!("{repository}/branches/{}", segments(branch));
        let branch: WireProtection = self.http.get(&path).await?;
        Ok(branch.protected)
    }

    async fn issue(&self, repository: &str, number: u64) -> Result<Thread> {
        match self.plain_issue(repository, number).await? {
            Some(issue) => Ok(issue),
            None => self.pull_request(repository, number).await,
        }
    }

    async fn pull_request(&self, repository: &str, number: u64) -> Result<Thread> {
        let (mut thread, _) = self.pull_request_and_reviews(repository, number).await?;
        let path = format!("{}/comments", pull_request_path(repository, number));
        let listing = self.http.list::<WireInlineComment>(&path).await?;
        for inline in listing.items {
            let kind = CommentKind::Inline {
                path: inline.path,
                line: inline.line,
            };
            let comment = inline.comment.into_comment("discussion_r", kind);
            thread.comments.push(comment);
        }
        thread.is_cut |= listing.is_cut;
        thread.comments.sort_by_key(|comment| comment.written);
        Ok(thread)
    }

    async fn job_log(&self, repository: &str, job: u64, max_chars: usize) -> Result<String> {
        let path = format!("{}/actions/jobs/{job}/logs", repository_path(repository));
        self.http.log(&path, max_chars).await
    }
}

impl WireComment {
    pub fn into_comment(self, anchor_prefix: &str, kind: CommentKind) -> Comment {
        Comment {
            anchor: format!("{anchor_prefix}{}", self.id),
            author: self.user,
            written: self.created_at,
            body: self.body.unwrap_or_default(),
            kind,
        }
    }
}

impl WireReview {
    /// `None` if it has neither a verdict nor words of its own.
    fn to_comment(&self) -> Option<Comment> {
        let kind = match self.state.as_str() {
            _ if self.dismissed => CommentKind::Remark,
            "APPROVED" => CommentKind::Approval,
            "CHANGES_REQUESTED" | "REQUEST_CHANGES" => CommentKind::ChangesRequested,
            _ => CommentKind::Remark,
        };
        let body = self.body.clone().unwrap_or_default();
        if kind == CommentKind::Remark && body.is_empty() {
            return None;
        }
        Some(Comment {
            anchor: format!("pullrequestreview-{}", self.id),
            author: self.user.clone(),
            written: self.submitted_at?,
            body,
            kind,
        })
    }
}

pub(super) fn repository_path(repository: &str) -> String {
    format!("/repos/{}", segments(repository))
}

pub(super) fn pull_request_path(repository: &str, number: u64) -> String {
    format!("{}/pulls/{number}", repository_path(repository))
}
