//! What people do with pull requests from a chat, and what the forge's news does to a task.

use std::time::Duration;

use super::request::{TaskOptions, TaskRequest, check_length};
use super::{BoardTransaction, Result};
use crate::base::text::truncate_end;
use crate::chat::{Person, Place};
use crate::config::{Language, Room, TaskId};
use crate::host::forge::{Link, ThreadState};
use crate::team::board::error::TaskRefusal;
use crate::team::board::job::BoardJob;
use crate::team::board::markdown;
use crate::team::board::task::{Task, TaskState};
use crate::team::workflow::{Ending, Event, Seen, WorkflowRun};

const MAX_TARGET_CHARS: usize = 500;
const MAX_FINDINGS_CHARS: usize = 14_000;
const MAX_MEMBER_LINKS: usize = 50;

impl BoardTransaction<'_, '_> {
    /// Starts a task that reviews `target`, which is a link, a number or a branch.
    pub async fn review(
        &mut self,
        room: &Room,
        target: &str,
        is_named_by_member: bool,
        request: TaskRequest,
    ) -> Result<TaskId> {
        check_length(target, MAX_TARGET_CHARS)?;
        let mut draft = self.draft(room, request).await?;
        if draft.project.is_none() {
            return Err(TaskRefusal::NeedsProject("review".into()).into());
        }
        let target = target.trim().trim_matches('`');
        draft.run = WorkflowRun::reviewing(target.into(), is_named_by_member);
        draft.details.discussion.clear();
        Ok(self.insert(draft, None))
    }

    /// Starts a task that mends what the review `id` has found, on top of the reviewed branch.
    pub async fn mend(&mut self, id: TaskId, room: &Room, person: Person) -> Result<TaskId> {
        let mut review = self.task(id).await?;
        let findings = &review.run.work.findings;
        let has_findings =
            matches!(review.run.ending(), Some(Ending::Reviewed)) && !findings.is_empty();
        let is_taken = match review.relations.mended_by {
            Some(other) => self.task(other).await?.state() != TaskState::Cancelled,
            None => false,
        };
        let target = match review.run.review_target() {
            Some(target) if target.is_from_fork => return Err(TaskRefusal::InFork(id).into()),
            Some(target) if has_findings && !is_taken => target,
            _ => return Err(TaskRefusal::NothingToMend(id).into()),
        };

        let findings: String = findings.iter().map(markdown::finding).collect();
        let findings = truncate_end(&findings, MAX_FINDINGS_CHARS);
        let branch = &target.branch;
        let text = match self.config.language {
            Language::English => format!("Mend the findings on {branch}\n\n{findings}"),
            Language::Chinese => format!("修复 {branch} 上评审发现的问题\n\n{findings}"),
        };
        let options = TaskOptions {
            project: review.project.clone(),
            branch: Some(target.branch.clone()),
            ..TaskOptions::default()
        };
        let mut request = TaskRequest::new(text, options, &review.place);
        request.requester = Some(person);
        let mending_id = self.create(room, request).await?;

        review.relations.mended_by = Some(mending_id);
        self.log_note(&mut review, format!("#{mending_id} mends its findings."));
        self.put(review);
        Ok(mending_id)
    }

    /// Has the forge asked to merge the head that the gateway has proven. `shown_head` is the start
    /// of the one that the lead has seen, or is empty.
    pub async fn merge(
        &mut self,
        id: TaskId,
        shown_head: &str,
        by: &str,
        place: &Place,
    ) -> Result<()> {
        let mut task = self.task(id).await?;
        let head = match &task.run.forge.pull_request {
            Some(pull_request) if task.is_ready_to_merge() => pull_request.last_push.head.clone(),
            _ => return Err(TaskRefusal::NotInReview(id).into()),
        };
        if !head.starts_with(shown_head) {
            return Err(TaskRefusal::HeadChanged(id).into());
        }
        let place = place.clone();
        BoardJob::MergePullRequest {
            task: id,
            head,
            place,
        }
        .enqueue(self.transaction);
        self.log_note(&mut task, format!("{by} asks the forge to merge it."));
        self.put(task);
        Ok(())
    }

    /// Notes that a member has typed the links in `text` for this task.
    pub async fn note_member_links(&mut self, id: TaskId, text: &str) -> Result<()> {
        let links = Link::find_all(&self.config.forges, text);
        if links.is_empty() {
            return Ok(());
        }
        let mut task = self.task(id).await?;
        let known = &mut task.details.member_links;
        known.extend(links.into_iter().map(|link| link.address));
        known.truncate(MAX_MEMBER_LINKS);
        self.put(task);
        Ok(())
    }

    /// A pull request that is closed without a merge cancels its task.
    pub(in crate::team::board) async fn observe(&mut self, id: TaskId, seen: Seen) -> Result<()> {
        let task = self.task(id).await?;
        if task.run.is_irreversible() || !task.run.is_news(&seen) {
            return Ok(());
        }
        let was_open = task.has_open_pull_request();
        let is_closed = seen.state == ThreadState::Closed;
        self.apply_and_put(task, Event::Seen(seen))?;
        if was_open && is_closed {
            self.cancel(id, "the forge, where its pull request was closed")
                .await?;
        }
        Ok(())
    }

    /// For a task that is being cancelled. A push that was cut off may have opened one too.
    pub(super) fn close_pull_request(&mut self, task: &mut Task) {
        if task.has_open_pull_request() || task.run.forge.push.is_some() {
            task.run.note_closed();
            BoardJob::ClosePullRequest(task.id).enqueue(self.transaction);
        }
    }

    pub(super) fn start_polling(&mut self, task: &Task) {
        let repository = task.run.forge.repository.as_ref();
        let forge = repository.and_then(|repository| self.config.forge(&repository.forge));
        let wait = forge.map_or(Duration::ZERO, |forge| forge.poll);
        BoardJob::schedule_poll(task.id, 0, wait, self.transaction);
    }
}

impl Task {
    fn has_open_pull_request(&self) -> bool {
        let pull_request = self.run.forge.pull_request.as_ref();
        pull_request.is_some_and(|pull_request| pull_request.state == ThreadState::Open)
    }

    pub(in crate::team::board) fn is_ready_to_merge(&self) -> bool {
        self.has_open_pull_request() && self.run.is_all_pushed() && !self.state().has_ended()
    }
}

/// A task that is known only by a link takes the title of what it links.
pub(super) fn title_from<'e>(task: &Task, event: &'e Event) -> Option<&'e str> {
    match event {
        Event::ReviewTargetFound(found) => Some(&found.0.title),
        Event::LinksRead(pages) if task.details.title.starts_with("http") => {
            pages.first()?.title.as_deref()
        }
        _ => None,
    }
}
