//! The API of Gitea and Forgejo, where it differs from GitHub's.

use async_trait::async_trait;
use serde::Deserialize;

use super::github::{GitHub, WireComment, pull_request_path, repository_path};
use super::http::Http;
use super::{CommentKind, Error, ForgeApi, Result, Thread, User};

/// Each review's inline comments cost a call.
const MAX_REVIEWS_WITH_COMMENTS: usize = 50;

pub(super) struct Gitea {
    shared: GitHub,
}

#[derive(Deserialize)]
struct WireInlineComment {
    #[serde(flatten)]
    comment: WireComment,
    path: String,
    /// The line's number in the new file, or 0 for a line that was removed.
    position: u64,
}

impl Gitea {
    pub fn new(http: Http) -> Self {
        Self {
            shared: GitHub::new(http),
        }
    }

    async fn is_assignable(&self, repository: &str, user: &User) -> Result<bool> {
        let path = format!("{}/assignees", repository_path(repository));
        let assignees: Vec<User> = self.shared.http.get(&path).await?;
        Ok(assignees.iter().any(|assignee| assignee.id == user.id))
    }
}

#[async_trait]
impl ForgeApi for Gitea {
    async fn account(&self) -> Result<User> {
        self.shared.account().await
    }

    async fn may_write(&self, repository: &str, user: &User) -> Result<bool> {
        match self.shared.may_write(repository, user).await {
            // Only a repository's admin may ask that about others.
            Err(Error::Forbidden(_)) => self.is_assignable(repository, user).await,
            answer => answer,
        }
    }

    async fn is_protected(&self, repository: &str, branch: &str) -> Result<bool> {
        self.shared.is_protected(repository, branch).await
    }

    async fn issue(&self, repository: &str, number: u64) -> Result<Thread> {
        match self.shared.plain_issue(repository, number).await? {
            Some(issue) => Ok(issue),
            None => self.pull_request(repository, number).await,
        }
    }

    async fn pull_request(&self, repository: &str, number: u64) -> Result<Thread> {
        let reading = self.shared.pull_request_and_reviews(repository, number);
        let (mut thread, mut reviews) = reading.await?;
        reviews.retain(|review| review.comments_count > 0);
        thread.is_cut |= reviews.len() > MAX_REVIEWS_WITH_COMMENTS;
        reviews.truncate(MAX_REVIEWS_WITH_COMMENTS);

        let pull_request = pull_request_path(repository, number);
        for review in reviews {
            let path = format!("{pull_request}/reviews/{}/comments", review.id);
            let comments: Vec<WireInlineComment> = self.shared.http.get(&path).await?;
            for inline in comments {
                let kind = CommentKind::Inline {
                    path: inline.path,
                    line: Some(inline.position).filter(|line| *line > 0),
                };
                let comment = inline.comment.into_comment("issuecomment-", kind);
                thread.comments.push(comment);
            }
        }
        thread.comments.sort_by_key(|comment| comment.written);
        Ok(thread)
    }

    async fn job_log(&self, _repository: &str, _job: u64, _max_chars: usize) -> Result<String> {
        Err(Error::Unsupported(
            "Gitea's links lack the job's id, which its API needs; ask for the log as a file",
        ))
    }
}
