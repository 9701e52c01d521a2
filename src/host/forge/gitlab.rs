//! GitLab's REST API.

use async_trait::async_trait;
use jiff::Timestamp;
use serde::Deserialize;

use super::github::WireProtection;
use super::http::{Http, segment};
use super::{Branches, Comment, CommentKind, Error, ForgeApi, Result, Thread, ThreadState, User};

/// The lowest role that may push.
const DEVELOPER_LEVEL: u32 = 30;

pub(super) struct GitLab {
    http: Http,
}

#[derive(Deserialize)]
struct WireUser {
    id: i64,
    username: String,
}

#[derive(Deserialize)]
struct WireMember {
    access_level: u32,
}

/// An issue or a merge request.
#[derive(Deserialize)]
struct WireThread {
    title: String,
    description: Option<String>,
    author: Option<WireUser>,
    state: String,
    #[serde(default)]
    confidential: bool,
    source_branch: Option<String>,
    target_branch: Option<String>,
    source_project_id: Option<u64>,
    target_project_id: Option<u64>,
    sha: Option<String>,
}

#[derive(Deserialize)]
struct WireDiscussion {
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

impl GitLab {
    pub fn new(http: Http) -> Self {
        Self { http }
    }

    async fn thread(&self, path: &str) -> Result<Thread> {
        let wire: WireThread = self.http.get(path).await?;
        let path = format!("{path}/discussions");
        let listing = self.http.list::<WireDiscussion>(&path).await?;
        let discussions = listing.items.into_iter();
        let notes = discussions.flat_map(|discussion| discussion.notes);
        let mut comments: Vec<_> = notes.filter_map(WireNote::into_comment).collect();
        comments.sort_by_key(|comment| comment.written);

        let state = match wire.state.as_str() {
            "merged" => ThreadState::Merged,
            "closed" => ThreadState::Closed,
            _ => ThreadState::Open,
        };
        let names = wire.source_branch.zip(wire.target_branch);
        let branches = names.map(|(head, base)| Branches {
            head,
            head_commit: wire.sha.unwrap_or_default(),
            base,
            is_from_fork: wire.source_project_id != wire.target_project_id,
        });
        Ok(Thread {
            title: wire.title,
            body: wire.description.unwrap_or_default(),
            author: wire.author.map(User::from),
            state,
            branches,
            is_confidential: wire.confidential,
            comments,
            is_cut: listing.is_cut,
        })
    }
}

#[async_trait]
impl ForgeApi for GitLab {
    async fn account(&self) -> Result<User> {
        let user: WireUser = self.http.get("/user").await?;
        Ok(user.into())
    }

    async fn may_write(&self, repository: &str, user: &User) -> Result<bool> {
        let path = format!("{}/members/all/{}", project_path(repository), user.id);
        match self.http.get::<WireMember>(&path).await {
            Ok(member) => Ok(member.access_level >= DEVELOPER_LEVEL),
            Err(Error::NotFound) => Ok(false),
            Err(error) => Err(error),
        }
    }

    async fn is_protected(&self, repository: &str, branch: &str) -> Result<bool> {
        let project = project_path(repository);
        let path = format!("{project}/repository/branches/{}", segment(branch));
        let branch: WireProtection = self.http.get(&path).await?;
        Ok(branch.protected)
    }

    async fn issue(&self, repository: &str, number: u64) -> Result<Thread> {
        let path = format!("{}/issues/{number}", project_path(repository));
        self.thread(&path).await
    }

    async fn pull_request(&self, repository: &str, number: u64) -> Result<Thread> {
        let path = format!("{}/merge_requests/{number}", project_path(repository));
        self.thread(&path).await
    }

    async fn job_log(&self, repository: &str, job: u64, max_chars: usize) -> Result<String> {
        let path = format!("{}/jobs/{job}/trace", project_path(repository));
        self.http.log(&path, max_chars).await
    }
}

impl WireNote {
    fn into_comment(self) -> Option<Comment> {
        let (kind, body) = match (self.system, self.position) {
            _ if self.internal => return None,
            (true, _) => (verdict_in(&self.body)?, String::new()),
            (false, None) => (CommentKind::Remark, self.body),
            (false, Some(position)) => {
                let kind = CommentKind::Inline {
                    path: position.new_path,
                    line: position.new_line,
                };
                (kind, self.body)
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

impl From<WireUser> for User {
    fn from(user: WireUser) -> Self {
        Self {
            id: user.id,
            login: user.username,
        }
    }
}

fn project_path(repository: &str) -> String {
    format!("/projects/{}", segment(repository))
}
