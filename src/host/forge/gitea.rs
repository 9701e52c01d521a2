//! The API of Gitea and Forgejo, where it differs from GitHub's.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::github::wire::WireComment;
use super::github::{GitHub, pull_request_path, repository_path};
use super::http::Http;
use super::{
    CiCheck, CommentKind, Error, ForgeApi, NewPullRequest, NewReview, PullRequest, Result, Spot,
    Thread, User,
};

/// Each review's inline comments cost a call, so only those of the latest are read.
const MAX_REVIEWS_WITH_COMMENTS: usize = 100;
/// For a moment after a push or a refused merge, Gitea refuses any merge.
const MERGE_ATTEMPTS: u32 = 5;
const MERGE_PAUSE: Duration = Duration::from_secs(2);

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
    /// Its number in the old file, or 0.
    original_position: u64,
}

#[derive(Deserialize)]
struct WireMergeStyle {
    default_merge_style: String,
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
            None => self.conversation(repository, number).await,
        }
    }

    async fn conversation(&self, repository: &str, number: u64) -> Result<Thread> {
        let reading = self.shared.pull_request_and_reviews(repository, number);
        let (mut thread, mut reviews) = reading.await?;
        reviews.retain(|review| review.comments_count > 0);
        thread.is_cut |= reviews.len() > MAX_REVIEWS_WITH_COMMENTS;
        reviews.drain(..reviews.len().saturating_sub(MAX_REVIEWS_WITH_COMMENTS));

        let pull_request = pull_request_path(repository, number);
        for review in reviews {
            let path = format!("{pull_request}/reviews/{}/comments", review.id);
            let comments: Vec<WireInlineComment> = self.shared.http.get(&path).await?;
            for inline in comments {
                // Gitea has no threads, only comments on the same line.
                let thread_line = match inline.position {
                    0 => format!("-{}", inline.original_position),
                    line => line.to_string(),
                };
                let kind = CommentKind::Inline(Spot {
                    path: inline.path,
                    line: Some(inline.position).filter(|line| *line > 0),
                    thread: thread_line,
                });
                let comment = inline.comment.into_comment("issuecomment-", kind);
                thread.comments.push(comment);
            }
        }
        thread.comments.sort_by_key(|comment| comment.written);
        Ok(thread)
    }

    async fn pull_request(&self, repository: &str, number: u64) -> Result<PullRequest> {
        self.shared.pull_request(repository, number).await
    }

    async fn find_pull_request(&self, repository: &str, head: &str) -> Result<Option<PullRequest>> {
        // Gitea cannot filter by branch.
        let path = format!("{}/pulls?state=open", repository_path(repository));
        self.shared.find_in(&path, head).await
    }

    async fn open(&self, repository: &str, new: &NewPullRequest<'_>) -> Result<PullRequest> {
        self.shared.open(repository, new).await
    }

    async fn edit(&self, repository: &str, number: u64, title: &str, body: &str) -> Result<()> {
        self.shared.edit(repository, number, title, body).await
    }

    async fn close(&self, repository: &str, number: u64) -> Result<()> {
        self.shared.close(repository, number).await
    }

    async fn merge(&self, repository: &str, number: u64, head: &str) -> Result<()> {
        let http = &self.shared.http;
        let style: WireMergeStyle = http.get(&repository_path(repository)).await?;
        let path = format!("{}/merge", pull_request_path(repository, number));
        let body = json!({"Do": style.default_merge_style, "head_commit_id": head});
        for _ in 1..MERGE_ATTEMPTS {
            match http.call(Method::POST, &path, body.clone()).await {
                Err(Error::Refused { message, .. }) if message.contains("try again later") => {
                    tokio::time::sleep(MERGE_PAUSE).await;
                }
                result => return result,
            }
        }
        http.call(Method::POST, &path, body).await
    }

    async fn comment(&self, repository: &str, number: u64, body: &str) -> Result<()> {
        self.shared.comment(repository, number, body).await
    }

    async fn reply(&self, repository: &str, number: u64, to: &Spot, body: &str) -> Result<()> {
        let line: i64 = to.thread.parse().unwrap_or_default();
        let side = if line < 0 {
            "old_position"
        } else {
            "new_position"
        };
        let comment = json!({"path": to.path, side: line.unsigned_abs(), "body": body});
        let review = json!({"comments": [comment]});
        self.shared.post_review(repository, number, review).await
    }

    async fn review(&self, repository: &str, number: u64, review: &NewReview<'_>) -> Result<()> {
        let mut comments = Vec::new();
        for comment in review.comments {
            comments.push(json!({
                "path": comment.path, "new_position": comment.line, "body": comment.body,
            }));
        }
        let review = json!({"commit_id": review.commit, "body": review.body, "comments": comments});
        self.shared.post_review(repository, number, review).await
    }

    async fn checks(&self, repository: &str, _number: u64, head: &str) -> Result<Vec<CiCheck>> {
        let mut checks = self.shared.statuses(repository, head).await?;
        if !checks.iter().any(|check| check.has_failed) {
            return Ok(checks);
        }
        // Each job sets a status such as `CI / lint (push)`. Only an owner may list the jobs.
        let jobs = self.shared.failed_jobs(repository, head).await;
        for job in jobs.unwrap_or_default() {
            let part = format!(" / {} (", job.name);
            for check in checks.iter_mut().filter(|check| check.name.contains(&part)) {
                check.job = job.job;
            }
        }
        Ok(checks)
    }

    async fn set_status(&self, repository: &str, commit: &str, description: &str) -> Result<()> {
        self.shared
            .set_status(repository, commit, description)
            .await
    }

    async fn job_log(&self, repository: &str, job: u64, max_chars: usize) -> Result<String> {
        self.shared.job_log(repository, job, max_chars).await
    }
}
