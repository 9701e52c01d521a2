//! GitHub's answers. Gitea's have the same shape, with a few more fields.

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::host::forge::{
    Branches, CiCheck, Comment, CommentKind, Error, PullRequest, Result, Spot, ThreadState, User,
};

/// An issue or a pull request.
#[derive(Deserialize)]
pub struct WireThread {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub user: Option<User>,
    state: String,
    /// Set if a pull request was read as an issue.
    pub pull_request: Option<IgnoredAny>,
    #[serde(default)]
    merged: bool,
    merge_commit_sha: Option<String>,
    /// `None` while GitHub is working it out. Gitea says false then, and for a draft.
    mergeable: Option<bool>,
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
pub struct WireComment {
    id: u64,
    user: Option<User>,
    body: Option<String>,
    created_at: Timestamp,
}

#[derive(Deserialize)]
pub struct WireInlineComment {
    #[serde(flatten)]
    comment: WireComment,
    path: String,
    line: Option<u64>,
    in_reply_to_id: Option<u64>,
}

#[derive(Deserialize)]
pub struct WireReview {
    pub id: u64,
    user: Option<User>,
    body: Option<String>,
    pub state: String,
    submitted_at: Option<Timestamp>,
    /// This field and the next are Gitea's.
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    pub comments_count: u64,
}

#[derive(Deserialize)]
pub struct WirePermission {
    pub permission: String,
}

#[derive(Deserialize)]
pub struct WireProtection {
    pub protected: bool,
}

#[derive(Deserialize)]
pub struct WireMergeMethods {
    pub allow_squash_merge: Option<bool>,
    pub allow_rebase_merge: Option<bool>,
}

#[derive(Deserialize)]
pub struct WireStatuses {
    pub statuses: Option<Vec<WireStatus>>,
}

#[derive(Deserialize)]
pub struct WireStatus {
    context: String,
    #[serde(alias = "status")]
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

#[derive(Deserialize)]
pub struct WireRuns {
    pub workflow_runs: Vec<WireRun>,
}

#[derive(Deserialize)]
pub struct WireJobs {
    pub jobs: Vec<WireRun>,
}

#[derive(Deserialize)]
pub struct WireCheckRuns {
    pub check_runs: Vec<WireRun>,
}

/// A run of a workflow, one of its jobs, or an app's check run.
#[derive(Deserialize)]
pub struct WireRun {
    pub id: u64,
    pub name: Option<String>,
    conclusion: Option<String>,
    html_url: Option<String>,
    /// This field and the next are a check run's.
    app: Option<WireApp>,
    output: Option<WireOutput>,
}

#[derive(Deserialize)]
struct WireApp {
    slug: Option<String>,
}

#[derive(Deserialize)]
struct WireOutput {
    title: Option<String>,
    summary: Option<String>,
}

impl WireThread {
    pub fn state(&self) -> ThreadState {
        match self.state.as_str() {
            _ if self.merged => ThreadState::Merged,
            "open" => ThreadState::Open,
            _ => ThreadState::Closed,
        }
    }

    pub fn branches(&self) -> Option<Branches> {
        let (head, base) = self.head.as_ref().zip(self.base.as_ref())?;
        Some(Branches {
            is_from_fork: head.repo != base.repo,
            head: head.name.clone(),
            head_commit: head.sha.clone(),
            base: base.name.clone(),
        })
    }

    pub fn into_pull_request(self) -> Result<PullRequest> {
        let Some(branches) = self.branches() else {
            return Err(Error::Malformed("a pull request has no branches".into()));
        };
        let state = self.state();
        let base = self.base.filter(|_| self.mergeable == Some(false));
        Ok(PullRequest {
            number: self.number,
            title: self.title,
            body: self.body.unwrap_or_default(),
            author: self.user,
            state,
            branches,
            // Before the merge, GitHub names a trial commit.
            merge_commit: self.merge_commit_sha.filter(|_| self.merged),
            conflict: base.map(|base| base.sha),
        })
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

impl WireInlineComment {
    pub fn into_comment(self) -> Comment {
        // A reply has to name the thread's first comment.
        let first = self.in_reply_to_id.unwrap_or(self.comment.id);
        let spot = Spot {
            path: self.path,
            line: self.line,
            thread: first.to_string(),
        };
        self.comment
            .into_comment("discussion_r", CommentKind::Inline(spot))
    }
}

impl WireReview {
    /// `None` if it has neither a verdict nor words of its own.
    pub fn to_comment(&self) -> Option<Comment> {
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

impl WireStatus {
    pub fn into_check(self) -> CiCheck {
        CiCheck {
            name: self.context,
            has_failed: matches!(self.state.as_str(), "failure" | "error"),
            description: lines([self.description, self.target_url]),
            job: None,
        }
    }
}

impl WireRun {
    pub fn has_failed(&self) -> bool {
        let conclusion = self.conclusion.as_deref();
        matches!(
            conclusion,
            Some("failure" | "timed_out" | "startup_failure")
        )
    }

    pub fn is_of_actions(&self) -> bool {
        let app = self.app.as_ref();
        app.is_some_and(|app| app.slug.as_deref() == Some("github-actions"))
    }

    pub fn into_check(self, job: Option<u64>) -> CiCheck {
        let has_failed = self.has_failed();
        let output = self.output.map(|output| (output.title, output.summary));
        let (title, summary) = output.unwrap_or_default();
        CiCheck {
            name: self.name.unwrap_or_default(),
            has_failed,
            description: lines([title, summary, self.html_url]),
            job,
        }
    }
}

pub fn lines(texts: impl IntoIterator<Item = Option<String>>) -> String {
    let given = texts.into_iter().flatten().filter(|text| !text.is_empty());
    given.collect::<Vec<_>>().join("\n")
}
