//! GitHub's REST API. Gitea's began as a copy of it, so [`super::gitea`] builds on this.

pub(super) mod wire;

use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use reqwest::Method;
use serde_json::{Value, json};

use self::wire::{
    WireCheckRuns, WireComment, WireInlineComment, WireJobs, WireMergeMethods, WirePermission,
    WireProtection, WireReview, WireRun, WireRuns, WireStatuses, WireThread,
};
use super::http::{Http, segment, segments};
use super::{
    CiCheck, CommentKind, Error, ForgeApi, NewPullRequest, NewReview, PullRequest, Result,
    STATUS_NAME, Spot, Thread, User,
};

/// The jobs of each cost a call.
const MAX_FAILED_RUNS: usize = 5;

pub(super) struct GitHub {
    pub http: Http,
    /// Each refusal would count against the rate limit.
    are_check_runs_forbidden: AtomicBool,
}

impl GitHub {
    pub fn new(http: Http) -> Self {
        Self {
            http,
            are_check_runs_forbidden: AtomicBool::new(false),
        }
    }

    /// An issue with its comments, or `None` if the number is a pull request's.
    pub async fn plain_issue(&self, repository: &str, number: u64) -> Result<Option<Thread>> {
        let path = format!("{}/issues/{number}", repository_path(repository));
        let issue: WireThread = self.http.get(&path).await?;
        if issue.pull_request.is_some() {
            return Ok(None);
        }
        Ok(Some(self.add_conversation(issue, repository).await?))
    }

    /// A pull request without its inline comments, and the reviews that these belong to.
    pub async fn pull_request_and_reviews(
        &self,
        repository: &str,
        number: u64,
    ) -> Result<(Thread, Vec<WireReview>)> {
        let path = pull_request_path(repository, number);
        let pull_request = self.http.get(&path).await?;
        let mut thread = self.add_conversation(pull_request, repository).await?;

        let path = format!("{path}/reviews");
        let mut reviews = self.http.list::<WireReview>(&path).await?;
        reviews.items.retain(|review| review.state != "PENDING");
        let verdicts = reviews.items.iter().filter_map(WireReview::to_comment);
        thread.comments.extend(verdicts);
        thread.is_cut |= reviews.is_cut;
        Ok((thread, reviews.items))
    }

    async fn add_conversation(&self, wire: WireThread, repository: &str) -> Result<Thread> {
        let path = comments_path(repository, wire.number);
        let listing = self.http.list::<WireComment>(&path).await?;
        let comments = listing.items.into_iter();
        let comments = comments.map(|wire| wire.into_comment("issuecomment-", CommentKind::Remark));
        Ok(Thread {
            state: wire.state(),
            branches: wire.branches(),
            title: wire.title,
            body: wire.body.unwrap_or_default(),
            author: wire.user,
            is_confidential: false,
            comments: comments.collect(),
            is_cut: listing.is_cut,
        })
    }

    pub async fn statuses(&self, repository: &str, commit: &str) -> Result<Vec<CiCheck>> {
        let (repository, commit) = (repository_path(repository), segment(commit));
        let size_name = self.http.page_size_name();
        let path = format!("{repository}/commits/{commit}/status?{size_name}=100");
        let combined: WireStatuses = self.http.get(&path).await?;
        let statuses = combined.statuses.into_iter().flatten();
        Ok(statuses.map(|status| status.into_check()).collect())
    }

    /// The failed jobs of Actions. A run that failed before it had any stands for itself.
    pub async fn failed_jobs(&self, repository: &str, commit: &str) -> Result<Vec<CiCheck>> {
        let actions = format!("{}/actions", repository_path(repository));
        let path = format!("{actions}/runs?head_sha={}&per_page=100", segment(commit));
        let runs: WireRuns = self.http.get(&path).await?;

        let mut checks = Vec::new();
        let failed_runs = runs.workflow_runs.into_iter().filter(WireRun::has_failed);
        for run in failed_runs.take(MAX_FAILED_RUNS) {
            let path = format!("{actions}/runs/{}/jobs?per_page=100", run.id);
            let mut jobs = self.http.get::<WireJobs>(&path).await?.jobs;
            jobs.retain(WireRun::has_failed);
            if jobs.is_empty() {
                checks.push(run.into_check(None));
            }
            for job in jobs {
                let id = job.id;
                checks.push(job.into_check(Some(id)));
            }
        }
        Ok(checks)
    }

    /// Those of other apps than Actions. A fine-grained token cannot read them.
    async fn check_runs(&self, repository: &str, commit: &str) -> Result<Vec<CiCheck>> {
        if self.are_check_runs_forbidden.load(Ordering::Relaxed) {
            return Ok(Vec::new());
        }
        let (repository, commit) = (repository_path(repository), segment(commit));
        let path = format!("{repository}/commits/{commit}/check-runs?per_page=100");
        let mut runs = match self.http.get::<WireCheckRuns>(&path).await {
            Err(Error::Forbidden(_)) => {
                self.are_check_runs_forbidden.store(true, Ordering::Relaxed);
                Vec::new()
            }
            answer => answer?.check_runs,
        };
        runs.retain(|run| !run.is_of_actions());
        Ok(runs.into_iter().map(|run| run.into_check(None)).collect())
    }

    /// The first in the list at `path` that is from the repository's own branch `head`.
    pub async fn find_in(&self, path: &str, head: &str) -> Result<Option<PullRequest>> {
        for wire in self.http.list::<WireThread>(path).await?.items {
            let pull_request = wire.into_pull_request()?;
            if pull_request.branches.head == head && !pull_request.branches.is_from_fork {
                return Ok(Some(pull_request));
            }
        }
        Ok(None)
    }

    pub async fn post_review(
        &self,
        repository: &str,
        number: u64,
        mut review: Value,
    ) -> Result<()> {
        review["event"] = "COMMENT".into();
        let path = format!("{}/reviews", pull_request_path(repository, number));
        self.http.call(Method::POST, &path, review).await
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
            None => self.conversation(repository, number).await,
        }
    }

    async fn conversation(&self, repository: &str, number: u64) -> Result<Thread> {
        let (mut thread, _) = self.pull_request_and_reviews(repository, number).await?;
        let path = format!("{}/comments", pull_request_path(repository, number));
        let listing = self.http.list::<WireInlineComment>(&path).await?;
        let inline = listing.items.into_iter();
        thread
            .comments
            .extend(inline.map(WireInlineComment::into_comment));
        thread.is_cut |= listing.is_cut;
        thread.comments.sort_by_key(|comment| comment.written);
        Ok(thread)
    }

    async fn pull_request(&self, repository: &str, number: u64) -> Result<PullRequest> {
        let path = pull_request_path(repository, number);
        self.http
            .get::<WireThread>(&path)
            .await?
            .into_pull_request()
    }

    async fn find_pull_request(&self, repository: &str, head: &str) -> Result<Option<PullRequest>> {
        let owner = repository.split('/').next().unwrap_or_default();
        let label = segment(&format!("{owner}:{head}"));
        let path = format!(
            "{}/pulls?state=open&head={label}",
            repository_path(repository)
        );
        self.find_in(&path, head).await
    }

    async fn open(&self, repository: &str, new: &NewPullRequest<'_>) -> Result<PullRequest> {
        let path = format!("{}/pulls", repository_path(repository));
        let body =
            json!({"head": new.head, "base": new.base, "title": new.title, "body": new.body});
        let opened: WireThread = self.http.write(Method::POST, &path, body).await?;
        opened.into_pull_request()
    }

    async fn edit(&self, repository: &str, number: u64, title: &str, body: &str) -> Result<()> {
        let path = pull_request_path(repository, number);
        let changes = json!({"title": title, "body": body});
        self.http.call(Method::PATCH, &path, changes).await
    }

    async fn close(&self, repository: &str, number: u64) -> Result<()> {
        let path = pull_request_path(repository, number);
        let changes = json!({"state": "closed"});
        self.http.call(Method::PATCH, &path, changes).await
    }

    async fn merge(&self, repository: &str, number: u64, head: &str) -> Result<()> {
        let allowed: WireMergeMethods = self.http.get(&repository_path(repository)).await?;
        let method = if allowed.allow_squash_merge == Some(true) {
            "squash"
        } else if allowed.allow_rebase_merge == Some(true) {
            "rebase"
        } else {
            "merge"
        };
        let path = format!("{}/merge", pull_request_path(repository, number));
        let body = json!({"sha": head, "merge_method": method});
        self.http.call(Method::PUT, &path, body).await
    }

    async fn comment(&self, repository: &str, number: u64, body: &str) -> Result<()> {
        let path = comments_path(repository, number);
        let comment = json!({"body": body});
        self.http.call(Method::POST, &path, comment).await
    }

    async fn reply(&self, repository: &str, number: u64, to: &Spot, body: &str) -> Result<()> {
        let pull_request = pull_request_path(repository, number);
        let path = format!("{pull_request}/comments/{}/replies", segment(&to.thread));
        let reply = json!({"body": body});
        self.http.call(Method::POST, &path, reply).await
    }

    async fn review(&self, repository: &str, number: u64, review: &NewReview<'_>) -> Result<()> {
        let mut comments = Vec::new();
        for comment in review.comments {
            comments.push(json!({
                "path": comment.path, "line": comment.line, "side": "RIGHT", "body": comment.body,
            }));
        }
        let review = json!({"commit_id": review.commit, "body": review.body, "comments": comments});
        self.post_review(repository, number, review).await
    }

    async fn checks(&self, repository: &str, _number: u64, head: &str) -> Result<Vec<CiCheck>> {
        let mut checks = self.statuses(repository, head).await?;
        checks.extend(self.check_runs(repository, head).await?);
        match self.failed_jobs(repository, head).await {
            // An Enterprise Server may have no Actions.
            Err(Error::NotFound) => {}
            jobs => checks.extend(jobs?),
        }
        Ok(checks)
    }

    async fn set_status(&self, repository: &str, commit: &str, description: &str) -> Result<()> {
        let path = format!(
            "{}/statuses/{}",
            repository_path(repository),
            segment(commit)
        );
        let status =
            json!({"state": "success", "context": STATUS_NAME, "description": description});
        self.http.call(Method::POST, &path, status).await
    }

    async fn job_log(&self, repository: &str, job: u64, max_chars: usize) -> Result<String> {
        let path = format!("{}/actions/jobs/{job}/logs", repository_path(repository));
        self.http.log(&path, max_chars).await
    }
}

pub(super) fn repository_path(repository: &str) -> String {
    format!("/repos/{}", segments(repository))
}

pub(super) fn pull_request_path(repository: &str, number: u64) -> String {
    format!("{}/pulls/{number}", repository_path(repository))
}

fn comments_path(repository: &str, number: u64) -> String {
    format!("{}/issues/{number}/comments", repository_path(repository))
}
