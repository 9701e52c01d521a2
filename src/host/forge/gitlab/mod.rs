//! GitLab's REST API.

mod wire;

use async_trait::async_trait;
use reqwest::Method;
use serde::de::IgnoredAny;
use serde_json::json;

use self::wire::{
    WireCommit, WireDiscussion, WireJob, WireMember, WirePipeline, WireProject, WireThread,
    WireUser, WireVersion,
};
use super::github::wire::WireProtection;
use super::http::{Http, segment};
use super::{
    CiCheck, Error, ForgeApi, NewPullRequest, NewReview, PullRequest, Result, STATUS_NAME, Spot,
    Thread, User,
};

/// The lowest role that may push.
const DEVELOPER_LEVEL: u32 = 30;
/// Each costs two calls.
const MAX_PIPELINES_READ: usize = 5;

pub(super) struct GitLab {
    http: Http,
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
        let mut comments: Vec<_> = discussions
            .flat_map(WireDiscussion::into_comments)
            .collect();
        comments.sort_by_key(|comment| comment.written);
        Ok(Thread {
            state: wire.state(),
            branches: wire.branches(),
            title: wire.title,
            body: wire.description.unwrap_or_default(),
            author: wire.author.map(User::from),
            is_confidential: wire.confidential,
            comments,
            is_cut: listing.is_cut,
        })
    }

    /// Those of a pipeline, and of the pipelines that it has started in the same project.
    async fn failed_jobs(&self, repository: &str, pipeline: u64) -> Result<Vec<CiCheck>> {
        let mut checks = Vec::new();
        let mut pending = vec![pipeline];
        for _ in 0..MAX_PIPELINES_READ {
            let Some(id) = pending.pop() else { break };
            let path = format!("{}/pipelines/{id}", project_path(repository));
            let jobs = match self.failed_in(&format!("{path}/jobs")).await {
                Err(Error::NotFound) => continue,
                jobs => jobs?,
            };
            for job in jobs {
                let id = job.id;
                checks.push(job.into_check(Some(id)));
            }
            for bridge in self.failed_in(&format!("{path}/bridges")).await? {
                pending.extend(bridge.downstream_pipeline.as_ref().map(|child| child.id));
                checks.push(bridge.into_check(None));
            }
        }
        Ok(checks)
    }

    async fn failed_in(&self, path: &str) -> Result<Vec<WireJob>> {
        let path = format!("{path}?scope%5B%5D=failed");
        let mut jobs = self.http.list::<WireJob>(&path).await?.items;
        jobs.retain(WireJob::has_failed);
        Ok(jobs)
    }

    /// A pipeline may test a trial merge, whose parents are the base and the head.
    async fn is_pipeline_of(
        &self,
        project: &str,
        pipeline: &WirePipeline,
        head: &str,
    ) -> Result<bool> {
        if pipeline.sha == head || !pipeline.ref_name.ends_with("/merge") {
            return Ok(pipeline.sha == head);
        }
        let path = format!("{project}/repository/commits/{}", segment(&pipeline.sha));
        let commit: WireCommit = self.http.get(&path).await?;
        Ok(commit.parent_ids.iter().any(|parent| parent == head))
    }

    async fn has_own_ci(&self, project: &str, commit: &str) -> Result<bool> {
        let settings: WireProject = self.http.get(project).await?;
        if settings.expects_pipelines() {
            return Ok(true);
        }
        let path = format!("{project}/repository/files/.gitlab-ci.yml?ref={commit}");
        match self.http.get::<IgnoredAny>(&path).await {
            Ok(_) => Ok(true),
            Err(Error::NotFound) => Ok(false),
            Err(error) => Err(error),
        }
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

    async fn conversation(&self, repository: &str, number: u64) -> Result<Thread> {
        self.thread(&request_path(repository, number)).await
    }

    async fn pull_request(&self, repository: &str, number: u64) -> Result<PullRequest> {
        let wire: WireThread = self.http.get(&request_path(repository, number)).await?;
        wire.into_pull_request()
    }

    async fn find_pull_request(&self, repository: &str, head: &str) -> Result<Option<PullRequest>> {
        let (project, head) = (project_path(repository), segment(head));
        let path = format!("{project}/merge_requests?state=opened&source_branch={head}");
        for wire in self.http.list::<WireThread>(&path).await?.items {
            let request = wire.into_pull_request()?;
            if !request.branches.is_from_fork {
                return Ok(Some(request));
            }
        }
        Ok(None)
    }

    async fn open(&self, repository: &str, new: &NewPullRequest<'_>) -> Result<PullRequest> {
        let path = format!("{}/merge_requests", project_path(repository));
        let body = json!({
            "source_branch": new.head, "target_branch": new.base, "title": new.title,
            "description": new.body, "remove_source_branch": true,
        });
        let opened: WireThread = self.http.write(Method::POST, &path, body).await?;
        opened.into_pull_request()
    }

    async fn edit(&self, repository: &str, number: u64, title: &str, body: &str) -> Result<()> {
        let path = request_path(repository, number);
        let changes = json!({"title": title, "description": body});
        self.http.call(Method::PUT, &path, changes).await
    }

    async fn close(&self, repository: &str, number: u64) -> Result<()> {
        let path = request_path(repository, number);
        let changes = json!({"state_event": "close"});
        self.http.call(Method::PUT, &path, changes).await
    }

    async fn merge(&self, repository: &str, number: u64, head: &str) -> Result<()> {
        let path = format!("{}/merge", request_path(repository, number));
        match self
            .http
            .call(Method::PUT, &path, json!({"sha": head}))
            .await
        {
            // Here 401 does not mean a bad token.
            Err(Error::BadToken) => Err(Error::Forbidden("its role may not merge there".into())),
            result => result,
        }
    }

    async fn comment(&self, repository: &str, number: u64, body: &str) -> Result<()> {
        let path = format!("{}/notes", request_path(repository, number));
        let note = json!({"body": body});
        self.http.call(Method::POST, &path, note).await
    }

    async fn reply(&self, repository: &str, number: u64, to: &Spot, body: &str) -> Result<()> {
        let request = request_path(repository, number);
        let path = format!("{request}/discussions/{}/notes", segment(&to.thread));
        let note = json!({"body": body});
        self.http.call(Method::POST, &path, note).await
    }

    /// It takes a call for each comment. The summary comes last, so it shows that all are there.
    async fn review(&self, repository: &str, number: u64, review: &NewReview<'_>) -> Result<()> {
        let request = request_path(repository, number);
        let versions = self.http.list(&format!("{request}/versions")).await?;
        let mut versions = versions.items.into_iter();
        let version = versions.find(|it: &WireVersion| it.head_commit_sha == review.commit);
        for comment in review.comments {
            let Some(version) = &version else {
                return Err(Error::Unsupported("GitLab has no diff for that commit"));
            };
            let position = json!({
                "position_type": "text", "head_sha": version.head_commit_sha,
                "base_sha": version.base_commit_sha, "start_sha": version.start_commit_sha,
                "old_path": comment.old_path, "old_line": comment.old_line,
                "new_path": comment.path, "new_line": comment.line,
            });
            let discussion = json!({"body": comment.body, "position": position});
            let path = format!("{request}/discussions");
            self.http.call(Method::POST, &path, discussion).await?;
        }
        self.comment(repository, number, review.body).await
    }

    async fn checks(&self, repository: &str, number: u64, head: &str) -> Result<Vec<CiCheck>> {
        let request: WireThread = self.http.get(&request_path(repository, number)).await?;
        let project = project_path(repository);
        let mut checks = Vec::new();
        if let Some(pipeline) = request.head_pipeline
            && self.is_pipeline_of(&project, &pipeline, head).await?
        {
            checks = self.failed_jobs(repository, pipeline.id).await?;
        }

        let path = format!("{project}/repository/commits/{}/statuses", segment(head));
        for status in self.http.list::<WireJob>(&path).await?.items {
            if !checks.iter().any(|check| check.name == status.name) {
                checks.push(status.into_check(None));
            }
        }
        Ok(checks)
    }

    /// A status that joins no pipeline makes one, which could pass for the project's own CI.
    async fn set_status(&self, repository: &str, commit: &str, description: &str) -> Result<()> {
        let (project, commit) = (project_path(repository), segment(commit));
        let path = format!("{project}/pipelines?sha={commit}");
        let pipelines = self.http.list::<WirePipeline>(&path).await?;
        let mut status =
            json!({"state": "success", "name": STATUS_NAME, "description": description});
        if let Some(pipeline) = pipelines.items.first() {
            status["pipeline_id"] = pipeline.id.into();
            status["ref"] = pipeline.ref_name.as_str().into();
        } else if self.has_own_ci(&project, &commit).await? {
            return Ok(());
        }
        let path = format!("{project}/statuses/{commit}");
        match self.http.call(Method::POST, &path, status).await {
            // It has this state already.
            Err(Error::Refused { message, .. }) if message.contains("transition") => Ok(()),
            result => result,
        }
    }

    async fn job_log(&self, repository: &str, job: u64, max_chars: usize) -> Result<String> {
        let path = format!("{}/jobs/{job}/trace", project_path(repository));
        self.http.log(&path, max_chars).await
    }
}

fn project_path(repository: &str) -> String {
    format!("/projects/{}", segment(repository))
}

fn request_path(repository: &str, number: u64) -> String {
    format!("{}/merge_requests/{number}", project_path(repository))
}
