//! The first and the last step of the review of a person's work: finding it, and posting the review.

use super::hosted::OpenForge;
use super::outcome::{StepError, StepOutcome, StepResult};
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::host::forge::{
    self, Error, Link, NewInlineComment, NewReview, PullRequest, Target, posted,
};
use crate::team::board::following::describe_failure;
use crate::team::board::forge_text;
use crate::team::workflow::{Base, BlockReason, Event, ReviewTarget, ReviewedPullRequest, flags};

/// A person's work, with its commits here.
struct Found {
    target: ReviewTarget,
    head: String,
    base_branch: String,
    base_tip: String,
}

impl StepWorker<'_> {
    /// Nothing of the work runs here. The step begins again once it is known whose that is.
    pub async fn find_review_target(&self, asked: &str) -> StepResult<StepOutcome> {
        let project = Box::pin(self.open_project()).await?;
        let repository = &project.repository;
        let found = Box::pin(self.look_up(&project, asked)).await?;
        let Some(start) = repository.merge_base(&found.head, &found.base_tip).await? else {
            let detail = format!("It has no history in common with {}.", found.base_branch);
            return Err(nothing_to_review(detail));
        };
        repository
            .set_ref(&self.task.commit_ref(), &found.head)
            .await?;
        repository.download(&start).await?;
        if !found.target.is_from_fork {
            repository.download(&found.head).await?;
        }
        let diff = repository.diff(&start, &found.head).await?;
        if diff.files.is_empty() {
            let detail = format!("{} has all of it already.", found.base_branch);
            return Err(nothing_to_review(detail));
        }

        let usual = repository.base_branch(project.settings).await.ok();
        let base = Base {
            is_side_branch: usual.as_ref() != Some(&found.base_branch),
            branch: found.base_branch,
            commit: start,
            ..Base::default()
        };
        let change = flags::inspect(found.head, &diff, project.settings, None, Vec::new());
        let event = Event::ReviewTargetFound(Box::new((found.target, base, change)));
        self.store_event(event).await?;
        Ok(StepOutcome::Unfinished)
    }

    async fn look_up(&self, project: &OpenProject<'_>, asked: &str) -> StepResult<Found> {
        let forges = &self.config.forges;
        let own = project.repository.hosted_on(forges).await?;
        if asked.contains("://") {
            let mut links = Link::find_all(forges, asked).into_iter();
            return match links.find(|link| own.contains(&link.repository)) {
                Some(Link {
                    repository,
                    target: Target::PullRequest(number),
                    ..
                }) => {
                    Box::pin(self.look_up_number(project, &self.open_forge(repository)?, number))
                        .await
                }
                _ => Err(nothing_to_review(format!(
                    "{asked} is no pull request of this project on one of the [forges]."
                ))),
            };
        }
        if let Ok(number) = asked.trim_start_matches(['#', '＃', '!']).parse() {
            return Box::pin(self.look_up_number(project, &project.open_forge().await?, number))
                .await;
        }

        let branch = asked.strip_prefix("origin/").unwrap_or(asked);
        if !own.is_empty() {
            let forge = project.open_forge().await?;
            let find = || forge.api.find_pull_request(forge.path(), branch);
            if let Some(pull_request) = forge.retrying(find).await? {
                return Box::pin(self.fetch_pull_request(project, &forge, pull_request)).await;
            }
        }
        Box::pin(self.look_up_branch(project, branch)).await
    }

    async fn look_up_number(
        &self,
        project: &OpenProject<'_>,
        forge: &OpenForge,
        number: u64,
    ) -> StepResult<Found> {
        match forge
            .attempt(|| forge.api.pull_request(forge.path(), number))
            .await
        {
            Ok(pull_request) => {
                Box::pin(self.fetch_pull_request(project, forge, pull_request)).await
            }
            Err(error @ Error::NotFound) => {
                let address = forge.hosted.pull_request_address(number);
                Err(nothing_to_review(format!("{address}: {error}")))
            }
            Err(error) => Err(BlockReason::Forge
                .because(describe_failure(&forge.hosted, &error))
                .into()),
        }
    }

    async fn fetch_pull_request(
        &self,
        project: &OpenProject<'_>,
        forge: &OpenForge,
        pull_request: PullRequest,
    ) -> StepResult<Found> {
        let PullRequest {
            number,
            title,
            author,
            branches,
            ..
        } = pull_request;
        let url = forge.hosted.pull_request_address(number);
        let is_by_writer = match &author {
            Some(author) => {
                forge
                    .retrying(|| forge.api.may_write(forge.path(), author))
                    .await?
            }
            None => false,
        };
        let review = self.task.run.reviews.as_ref();
        if !is_by_writer && !review.is_some_and(|review| review.is_named_by_member) {
            let detail = format!("Its author has no write access, and no member has named {url}.");
            return Err(nothing_to_review(detail));
        }

        let ref_name = forge.hosted.pull_request_ref(number);
        let fetch = || project.repository.fetch_hosted(&forge.hosted, &ref_name);
        let head = forge.retrying(fetch).await?;
        let base_tip = project.fetch_branch(forge, &branches.base).await?;
        let (Some(head), Some(base_tip)) = (head, base_tip) else {
            return Err(nothing_to_review(format!("The commits of {url} are gone.")));
        };

        // Asking for its review is as good as linking it.
        let links = Link::find_all(&self.config.forges, &url);
        if let Some(link) = links.first()
            && self.task.run.forge.linked.is_empty()
            && let Ok(page) = Box::pin(self.read_page(link, &links)).await?
        {
            self.store_event(Event::LinksRead(vec![page])).await?;
        }
        let target = ReviewTarget {
            title,
            branch: branches.head,
            // On Gitea a stranger can open one without a fork.
            is_from_fork: branches.is_from_fork || !is_by_writer,
            pull_request: Some(ReviewedPullRequest {
                repository: forge.name(),
                number,
                url,
            }),
        };
        Ok(Found {
            target,
            head,
            base_branch: branches.base,
            base_tip,
        })
    }

    /// A branch without a pull request, against the project's own.
    async fn look_up_branch(&self, project: &OpenProject<'_>, branch: &str) -> StepResult<Found> {
        let repository = &project.repository;
        let mut head = None;
        if project.uses_pull_requests() {
            head = project
                .fetch_branch(&project.open_forge().await?, branch)
                .await?;
        }
        if head.is_none() {
            repository.fetch_remotes().await?;
            head = repository.find_revision(branch).await?;
        }
        let Some(head) = head else {
            return Err(nothing_to_review(format!("There is no branch `{branch}`.")));
        };
        let base = Box::pin(self.choose_base(project)).await?;
        let target = ReviewTarget {
            title: branch.into(),
            branch: branch.into(),
            is_from_fork: false,
            pull_request: None,
        };
        Ok(Found {
            target,
            head,
            base_branch: base.branch,
            base_tip: base.commit,
        })
    }

    /// The review of a mere branch is only shown in the chat.
    pub async fn post_review(&self) -> StepResult<StepOutcome> {
        let target = self.task.run.review_target();
        if let Some(pull_request) = target.and_then(|target| target.pull_request.as_ref()) {
            let project = Box::pin(self.open_project()).await?;
            let (base, commit) = self.base_and_commit()?;
            let diff = project.repository.diff(&base.commit, commit).await?;
            let forge = self.open_named_forge(&pull_request.repository)?;
            let inline = || forge_text::inline_comments(self.task, &diff, self.words());
            let post = || self.post_once(&forge, pull_request.number, commit, inline());
            forge.retrying(post).await?;
        }
        Ok(StepOutcome::Event(Event::ReviewPosted))
    }

    async fn post_once(
        &self,
        forge: &OpenForge,
        number: u64,
        commit: &str,
        inline: Vec<(String, NewInlineComment)>,
    ) -> forge::Result<()> {
        let (api, repository) = (&forge.api, forge.path());
        let key = format!("review-{}", self.task.slug);
        let account = api.account().await?;
        let existing = api.conversation(repository, number).await?.comments;
        let is_posted = |key: &str| posted::is_among(&existing, &account, key);
        if is_posted(&key) {
            return Ok(());
        }

        let inline_keys: Vec<_> = inline.iter().map(|(key, _)| key.clone()).collect();
        let missing = inline.into_iter().filter(|(key, _)| !is_posted(key));
        let comments: Vec<_> = missing.map(|(_, comment)| comment).collect();
        let body = &forge_text::review_body(self.task, &inline_keys, &key, self.words());
        let review = NewReview {
            commit,
            body,
            comments: &comments,
        };
        match api.review(repository, number, &review).await {
            // The forge's diff differs from the one here, and it does not say on which line.
            Err(
                Error::Refused {
                    status: 400 | 422, ..
                }
                | Error::Unsupported(_),
            ) => {
                let body = forge_text::review_body(self.task, &[], &key, self.words());
                api.comment(repository, number, &body).await
            }
            result => result,
        }
    }
}

fn nothing_to_review(detail: String) -> StepError {
    BlockReason::NothingToReview.because(detail).into()
}
