//! What people and bots can do to a task: comment on it, cancel, unblock, retry or edit it.

use std::collections::BTreeMap;

use super::request::check_length;
use super::{BoardTransaction, Result, log_entry};
use crate::base::random;
use crate::base::text::truncate_end;
use crate::base::time::Timestamp;
use crate::config::TaskId;
use crate::team::board::error::{BoardError, TaskRefusal};
use crate::team::board::index::backlog_key;
use crate::team::board::task::{BoardStatus, Task, TaskState};
use crate::team::board::task_log::{Comment, LogEvent};
use crate::team::workflow::{Event, WorkflowRun};

const MAX_COMMENT_CHARS: usize = 4000;
const MAX_COMMENTS: usize = 50;
/// Bots must stop earlier, so that there is always room for a person's comment.
const MAX_COMMENTS_FOR_BOTS: usize = MAX_COMMENTS / 2;
const MAX_METADATA_BYTES: usize = 4000;
/// How much of a comment is repeated, to say which one was taken back.
const MAX_EXCERPT_CHARS: usize = 60;

impl BoardTransaction<'_, '_> {
    /// Loads a task, and refuses if it is too late to change it.
    pub async fn changeable_task(&mut self, id: TaskId) -> Result<Task> {
        let task = self.task(id).await?;
        if task.state().has_ended() {
            return Err(TaskRefusal::Ended(id).into());
        }
        if task.run.is_irreversible() {
            return Err(TaskRefusal::Merging(id).into());
        }
        Ok(task)
    }

    /// The task, followed by its subtasks at any depth that can still be changed.
    pub(super) async fn with_subtasks(&mut self, task: Task) -> Result<Vec<Task>> {
        let mut tasks = vec![task];
        let mut position = 0;
        while let Some(parent) = tasks.get(position) {
            let parent_id = parent.id;
            for id in parent.relations.children.clone() {
                let child = self.task(id).await?;
                let is_changeable = !child.state().has_ended() && !child.run.is_irreversible();
                if is_changeable && child.relations.parent == Some(parent_id) {
                    tasks.push(child);
                }
            }
            position += 1;
        }
        Ok(tasks)
    }

    fn leave_backlog(&mut self, task: &mut Task) {
        if task.state() == TaskState::Backlog {
            self.delete_on_close(&backlog_key(task.id));
            task.lifecycle.left_backlog = Some(Timestamp::now());
        }
    }

    /// Adds a comment to the task and to its subtasks.
    pub async fn comment(&mut self, id: TaskId, comment: Comment) -> Result<()> {
        let task = self.changeable_task(id).await?;
        check_length(&comment.text, MAX_COMMENT_CHARS)?;
        if task.run.reverts.is_some() && task.state() == TaskState::InReview {
            return Err(TaskRefusal::NoAuthor(id).into());
        }
        let limit = if comment.is_amendment {
            MAX_COMMENTS
        } else {
            MAX_COMMENTS_FOR_BOTS
        };
        if task.details.comments.len() >= limit {
            return Err(TaskRefusal::TooManyComments(limit).into());
        }

        for mut task in self.with_subtasks(task).await? {
            task.details.comments.push(comment.clone());
            let entry = log_entry(&task, LogEvent::Comment(comment.clone()));
            self.append_to_log(&mut task, entry);
            if comment.is_amendment {
                self.apply_and_put(task, Event::Amended)?;
            } else {
                self.put(task);
            }
        }
        Ok(())
    }

    /// Takes back the comment whose text has this `fingerprint`, and adds `correction` for a bot
    /// that has read it already. Bots count comments, so its place is kept.
    pub async fn retract_comment(
        &mut self,
        id: TaskId,
        fingerprint: &str,
        mut correction: Comment,
    ) -> Result<()> {
        let is_meant = |comment: &Comment| random::fingerprint(&comment.text) == fingerprint;
        let task = self.changeable_task(id).await?;
        if let Some(position) = task.details.comments.iter().rposition(is_meant) {
            let beginning = truncate_end(&task.details.comments[position].text, MAX_EXCERPT_CHARS);
            correction.by += &format!(", about \"{beginning}\"");
        }
        self.comment(id, correction).await?;

        let task = self.task(id).await?;
        for mut task in self.with_subtasks(task).await? {
            if let Some(position) = task.details.comments.iter().rposition(is_meant) {
                let comment = &mut task.details.comments[position];
                comment.text = "[taken back]".into();
                comment.attached = None;
            }
            self.put(task);
        }
        Ok(())
    }

    /// Cancels the task and its subtasks.
    pub async fn cancel(&mut self, id: TaskId, by: &str) -> Result<()> {
        let task = self.changeable_task(id).await?;
        for mut task in self.with_subtasks(task).await? {
            self.call_off(&task);
            self.leave_backlog(&mut task);
            self.close_pull_request(&mut task);
            task.status = BoardStatus::Cancelled;
            task.pause = None;
            self.log_note(&mut task, format!("Cancelled by {by}."));
            self.put(task);
        }
        Ok(())
    }

    /// Lets a blocked task go on where it was. An `answer` that is not blank joins its order.
    pub async fn unblock(&mut self, id: TaskId, answer: Comment) -> Result<()> {
        if self.task(id).await?.state() != TaskState::Blocked {
            return Err(TaskRefusal::NotBlocked(id).into());
        }
        if !answer.text.trim().is_empty() {
            self.comment(id, answer).await?;
        }

        let mut task = self.task(id).await?;
        let block = task.run.block.as_ref();
        task.current_stage.unblock_note =
            block.map(|block| format!("{}: {}", block.reason, block.detail));
        task.current_stage.refreshes = 0;
        task.pause = None;
        let event = Event::Unblocked {
            fresh_context: false,
        };
        self.apply_and_put(task, event)
    }

    /// Starts a task of the backlog, or starts the stage of a blocked or cancelled task over in a
    /// fresh context.
    pub async fn retry(&mut self, id: TaskId, by: &str) -> Result<()> {
        let mut task = self.task(id).await?;
        let state = task.state();
        match state {
            TaskState::Blocked => {}
            TaskState::Backlog | TaskState::Cancelled => self.check_capacity()?,
            TaskState::Done | TaskState::Unverified => return Err(TaskRefusal::Ended(id).into()),
            TaskState::Waiting | TaskState::Ready | TaskState::Running | TaskState::InReview => {
                return Err(TaskRefusal::UnderWay(id).into());
            }
        }

        if state == TaskState::Backlog {
            // It gets the workflow's latest version, and a budget of its own.
            let latest = self.config.workflows.get(&task.run.workflow.name);
            let workflow = latest.unwrap_or(&task.run.workflow).clone();
            task.run = WorkflowRun::new(workflow, task.run.options.clone());
            task.relations.root_task = id;
        }
        self.unpin_from_down_gateway(&task).await?;
        self.leave_backlog(&mut task);
        task.status = BoardStatus::Ready;
        task.pause = None;
        task.lifecycle.ended = None;
        task.current_stage.refreshes = 0;
        self.log_note(&mut task, format!("Started by {by}."));

        if task.run.forge.pull_request.is_some() {
            self.start_polling(&task);
        }
        let children = task.relations.children.clone();
        if task.run.block.is_some() {
            if state == TaskState::Cancelled && task.run.is_following() {
                task.run.restart_step();
            }
            let event = Event::Unblocked {
                fresh_context: true,
            };
            self.apply_and_put(task, event)?;
        } else {
            // A cancelled task must not find its old worker's history or approvals.
            if task.lifecycle.has_started || task.run.step_version > 0 {
                task.run.restart_step();
            }
            self.put(task);
        }

        if state == TaskState::Cancelled {
            self.retry_cancelled(children, by).await?;
        }
        Ok(())
    }

    /// A task without a project that starts over does not need its old files, so it need not wait
    /// for the gateway that has them.
    async fn unpin_from_down_gateway(&mut self, task: &Task) -> Result<()> {
        if task.project.is_some() {
            return Ok(());
        }
        let affinity = task.affinity();
        let holder = self.transaction.store().affinity_holder(&affinity).await?;
        if holder.is_some_and(|(_, is_up)| !is_up) {
            self.keys_to_delete.push(affinity);
        }
        Ok(())
    }

    async fn retry_cancelled(&mut self, subtasks: Vec<TaskId>, by: &str) -> Result<()> {
        for id in subtasks {
            if self.task(id).await?.state() == TaskState::Cancelled {
                // A subtask that is refused stays cancelled and blocks its parent, which says so.
                let _ = BoardError::split(Box::pin(self.retry(id, by)).await)?;
            }
        }
        Ok(())
    }

    /// Changes what is given. `after` adds dependencies, and an empty value in `metadata` removes
    /// its key.
    pub async fn edit(
        &mut self,
        id: TaskId,
        priority: Option<i32>,
        board: Option<String>,
        after: &[TaskId],
        metadata: BTreeMap<String, String>,
    ) -> Result<()> {
        let mut task = self.changeable_task(id).await?;
        if !after.is_empty() && matches!(task.state(), TaskState::Running | TaskState::InReview) {
            let message = format!("Task #{id} is running, so it cannot be made to wait.");
            return Err(TaskRefusal::Invalid(message).into());
        }
        let mut added = after.to_vec();
        added.retain(|dependency| !task.schedule.depends_on.contains(dependency));
        if !added.is_empty() {
            self.check_added_dependencies(&task, &added).await?;
        }

        task.details.metadata.extend(metadata);
        task.details.metadata.retain(|_, value| !value.is_empty());
        let mut size = board.as_ref().map_or(0, String::len);
        for (key, value) in &task.details.metadata {
            size += key.len() + value.len();
        }
        if size > MAX_METADATA_BYTES {
            return Err(TaskRefusal::Length(MAX_METADATA_BYTES).into());
        }

        task.schedule.depends_on.extend(&added);
        task.schedule.waits_for.extend(added);
        if let Some(priority) = priority {
            task.schedule.priority = priority;
        }
        if let Some(board) = board {
            task.details.board = board;
        }
        self.log_note(&mut task, "Edited.");
        self.put(task);
        Ok(())
    }
}
