//! GitLab's answers.

use jiff::Timestamp;
use serde::Deserialize;

use crate::host::forge::github::wire::lines;
use crate::host::forge::{
    Branches, CiCheck, Comment, CommentKind, Error, PullRequest, Result, Spot, ThreadState, User,
};

#[derive(Deserialize)]
pub struct WireUser {
    id: i64,
    username: String,
}

#[derive(Deserialize)]
pub struct WireMember {
    pub access_level: u32,
}

/// An issue or a merge request.
#[derive(Deserialize)]
pub struct WireThread {
    iid: u64,
    pub title: String,
    pub description: Option<String>,
    pub author: Option<WireUser>,
    state: String,
    #[serde(default)]
    pub confidential: bool,
    source_branch: Option<String>,
    target_branch: Option<String>,
    source_project_id: Option<u64>,
    target_project_id: Option<u64>,
    sha: Option<String>,
    merge_commit_sha: Option<String>,
    squash_commit_sha: Option<String>,
    #[serde(default)]
    has_conflicts: bool,
    pub head_pipeline: Option<WirePipeline>,
}

#[derive(Deserialize)]
pub struct WirePipeline {
    pub id: u64,
    pub sha: String,
    #[serde(rename = "ref")]
    pub ref_name: String,
}

#[derive(Deserialize)]
pub struct WireProject {
    only_allow_merge_if_pipeline_succeeds: Option<bool>,
    ci_config_path: Option<String>,
}

impl WireProject {
    pub fn expects_pipelines(&self) -> bool {
        let has_own_path = self
            .ci_config_path
            .as_ref()
            .is_some_and(|path| !path.is_empty());
        has_own_path || self.only_allow_merge_if_pipeline_succeeds == Some(true)
    }
}

#[derive(Deserialize)]
pub struct WireCommit {
    pub parent_ids: Vec<String>,
}

#[derive(Deserialize)]
pub struct WireDiscussion {
    id: String,
    notes: Vec<WireNote>,
}

#[derive(Deserialize)]
struct WireNote {
    id: u64,
    author: Option<WireUser>,
    body: String,
    created_at: Timestamp,
    /// GitLab's own record of an event.
    system: bool,
    /// Hidden from the project's guests, and so perhaps from people in the chat.
    #[serde(default)]
    internal: bool,
    position: Option<WirePosition>,
}

#[derive(Deserialize)]
struct WirePosition {
    new_path: String,
    new_line: Option<u64>,
}

/// A merge request's diff at one of its heads.
#[derive(Deserialize)]
pub struct WireVersion {
    pub head_commit_sha: String,
    pub base_commit_sha: String,
    pub start_commit_sha: String,
}

/// A job, a job that starts another pipeline, or a commit status.
#[derive(Deserialize)]
pub struct WireJob {
    pub id: u64,
    pub name: String,
    status: String,
    #[serde(default)]
    allow_failure: bool,
    description: Option<String>,
    failure_reason: Option<String>,
    target_url: Option<String>,
    web_url: Option<String>,
    pub downstream_pipeline: Option<WirePipeline>,
}

impl WireThread {
    pub fn state(&self) -> ThreadState {
        match self.state.as_str() {
            "merged" => ThreadState::Merged,
            "closed" => ThreadState::Closed,
            _ => ThreadState::Open,
        }
    }

    pub fn branches(&self) -> Option<Branches> {
        Some(Branches {
            head: self.source_branch.clone()?,
            head_commit: self.sha.clone().unwrap_or_default(),
            base: self.target_branch.clone()?,
            is_from_fork: self.source_project_id != self.target_project_id,
        })
    }

    pub fn into_pull_request(self) -> Result<PullRequest> {
        let Some(branches) = self.branches() else {
            return Err(Error::Malformed("a merge request has no branches".into()));
        };
        let state = self.state();
        // A fast-forward makes no commit of its own.
        let merge_commit = self.merge_commit_sha.or(self.squash_commit_sha);
        Ok(PullRequest {
            number: self.iid,
            title: self.title,
            body: self.description.unwrap_or_default(),
            author: self.author.map(User::from),
            state,
            branches,
            merge_commit: merge_commit
                .or(self.sha)
                .filter(|_| state == ThreadState::Merged),
            conflict: self.has_conflicts.then(String::new),
        })
    }
}

impl WireDiscussion {
    pub fn into_comments(self) -> impl Iterator<Item = Comment> {
        let notes = self.notes.into_iter();
        notes.filter_map(move |note| note.into_comment(&self.id))
    }
}

impl WireNote {
    fn into_comment(self, discussion: &str) -> Option<Comment> {
        let (kind, body) = match (self.system, self.position) {
            _ if self.internal => return None,
            (true, _) => (verdict_in(&self.body)?, String::new()),
            (false, None) => (CommentKind::Remark, self.body),
            (false, Some(position)) => {
                let spot = Spot {
                    path: position.new_path,
                    line: position.new_line,
                    thread: discussion.into(),
                };
                (CommentKind::Inline(spot), self.body)
            }
        };
        Some(Comment {
            anchor: format!("note_{}", self.id),
            author: self.author.map(User::from),
            written: self.created_at,
            body,
            kind,
        })
    }
}

/// A review's verdict is recorded only as a system note.
fn verdict_in(system_note: &str) -> Option<CommentKind> {
    match system_note {
        "approved this merge request" => Some(CommentKind::Approval),
        "requested changes" => Some(CommentKind::ChangesRequested),
        _ => None,
    }
}

impl WireJob {
    pub fn has_failed(&self) -> bool {
        self.status == "failed" && !self.allow_failure
    }

    pub fn into_check(self, job: Option<u64>) -> CiCheck {
        let has_failed = self.has_failed();
        let link = self.target_url.or(self.web_url);
        CiCheck {
            name: self.name,
            has_failed,
            description: lines([self.description, self.failure_reason, link]),
            job,
        }
    }
}

impl From<WireUser> for User {
    fn from(user: WireUser) -> Self {
        Self {
            id: user.id,
            login: user.username,
        }
    }
}
