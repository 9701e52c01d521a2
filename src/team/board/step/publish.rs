//! What follows a push: the pull request is opened or brought up to date, and feedback is answered.
//!
//! Each part first looks at what the forge has, so all of it is safe to do again after a crash.

use super::hosted::OpenForge;
use super::outcome::StepResult;
use super::project::OpenProject;
use super::worker::StepWorker;
use crate::host::forge::{self, Error, NewPullRequest, ThreadState, posted};
use crate::store;
use crate::team::board::deliverable;
use crate::team::board::forge_text::{self, Description, Reply};
use crate::team::board::task::Task;
use crate::team::workflow::{Event, Published, Push};

impl StepWorker<'_> {
    /// If the pull request has ended meanwhile, the push has come too late for it.
    pub(super) async fn publish(
        &self,
        project: &OpenProject<'_>,
        forge: &OpenForge,
        push: &Push,
    ) -> StepResult<Event> {
        let run = &self.task.run;
        let is_new_work = !run.work.proof.is_pushed;
        if is_new_work && !push.checks.is_empty() {
            let description = forge_text::status_description(push);
            let set = || forge.api.set_status(forge.path(), &push.head, &description);
            forge.retrying(set).await?;
        }

        // A squash merge makes the title a commit's subject.
        let message = posted::plain(&deliverable::commit_message(self.task));
        let title = message.lines().next().unwrap_or_default();
        let completed = self.task_that_this_completes().await?;
        let description = Description::new(
            self.task,
            completed.as_ref(),
            push,
            &forge.hosted,
            self.words(),
        );
        let template = read_template(project, &push.base).await?;
        let open = || self.open_or_update(forge, title, &description, template.as_deref());
        let Some(number) = forge.retrying(open).await? else {
            return Ok(Event::NotPushed);
        };

        let known = run.forge.pull_request.as_ref();
        let has_new_commit = known.is_none_or(|known| known.last_push.head != push.head);
        let replies = forge_text::replies(&run.forge.feedback, has_new_commit);
        if !replies.is_empty() {
            forge
                .retrying(|| post_replies(forge, number, &replies))
                .await?;
        }
        Ok(Event::Published(Published {
            number,
            url: forge.hosted.pull_request_address(number),
            title: title.into(),
        }))
    }

    /// A subtask completes its parent if all the others are merged.
    async fn task_that_this_completes(&self) -> store::Result<Option<Task>> {
        let Some(parent_id) = self.task.relations.parent else {
            return Ok(Some(self.task.clone()));
        };
        let Some(parent) = Task::load(self.store(), parent_id).await? else {
            return Ok(None);
        };
        // Such a workflow goes on to judge its parts, and may find that something is missing.
        if !parent.run.workflow.uses_git() {
            return Ok(None);
        }
        for &id in parent
            .relations
            .children
            .iter()
            .filter(|id| **id != self.task.id)
        {
            let sibling = Task::load(self.store(), id).await?;
            if !sibling.is_some_and(|sibling| sibling.can_be_built_on()) {
                return Ok(None);
            }
        }
        Ok(Some(parent))
    }

    /// Returns the pull request's number, unless it is no longer open.
    async fn open_or_update(
        &self,
        forge: &OpenForge,
        title: &str,
        description: &Description,
        template: Option<&str>,
    ) -> forge::Result<Option<u64>> {
        let run = &self.task.run;
        let (api, repository) = (&forge.api, forge.path());
        let head = self.task.branch();
        let known = run.forge.pull_request.as_ref();
        let existing = match known.filter(|known| known.state == ThreadState::Open) {
            Some(known) => Some(api.pull_request(repository, known.published.number).await?),
            None => api.find_pull_request(repository, &head).await?,
        };
        let Some(existing) = existing else {
            let new = NewPullRequest {
                head: &head,
                base: run.work.base.as_ref().map_or("", |base| &base.branch),
                title,
                body: &description.in_template(template),
            };
            return match api.open(repository, &new).await {
                Ok(opened) => Ok(Some(opened.number)),
                // The call of a gateway that was killed may have arrived only now.
                Err(error) => match api.find_pull_request(repository, &head).await {
                    Ok(Some(opened)) => Ok(Some(opened.number)),
                    _ => Err(error),
                },
            };
        };

        if existing.state != ThreadState::Open {
            return Ok(None);
        }

        // A title that a person has edited stays.
        let is_own_title = known.is_none_or(|known| known.published.title == existing.title);
        let title = if is_own_title { title } else { &existing.title };
        let body = description.in_place_of(&existing.body);
        if title != existing.title || body != existing.body {
            api.edit(repository, existing.number, title, &body).await?;
        }
        Ok(Some(existing.number))
    }
}

/// It is read from the base, so that no task can write its own.
async fn read_template(project: &OpenProject<'_>, base: &str) -> StepResult<Option<String>> {
    let files = project.repository.list_files(base).await?;
    match forge_text::find_template(&files) {
        Some(path) => Ok(project.repository.read_text(base, path).await?),
        None => Ok(None),
    }
}

async fn post_replies(forge: &OpenForge, number: u64, replies: &[Reply<'_>]) -> forge::Result<()> {
    let (api, repository) = (&forge.api, forge.path());
    let account = api.account().await?;
    let comments = api.conversation(repository, number).await?.comments;
    for reply in replies {
        if posted::is_among(&comments, &account, &reply.key) {
            continue;
        }
        let in_thread = match reply.spot {
            Some(spot) => api.reply(repository, number, spot, &reply.body).await,
            None => Err(Error::NotFound),
        };
        match in_thread {
            // There is no thread, or it has been deleted.
            Err(
                Error::NotFound
                | Error::Refused {
                    status: 400 | 422, ..
                },
            ) => {
                api.comment(repository, number, &reply.body).await?;
            }
            result => result?,
        }
    }
    Ok(())
}
