//! What people can do to a task.

use std::collections::BTreeMap;

use super::{BoardError, BoardTransaction, Result, TaskRefusal};
use crate::agent::policy::approval;
use crate::base::time::Timestamp;
use crate::config::{BotId, ChatId, TaskId};
use crate::jobs::Pause;
use crate::model::ledger::spent_on_task;
use crate::store::{self, skip_unreadable};
use crate::team::board::roster::{self, TaskSummary};
use crate::team::board::task::{Comment, LogEvent, Status, Task, TaskState};
use crate::team::workflow::{Event, Run};

const LONGEST_COMMENT: usize = 4000;
const MAX_COMMENTS: usize = 50;
const LARGEST_METADATA: usize = 4000;

impl BoardTransaction<'_, '_> {
    /// A task that can still be changed.
    async fn open_task(&mut self, id: TaskId) -> Result<Task> {
        match self.task(id).await? {
            task if task.state().has_ended() => Err(TaskRefusal::Ended(id).into()),
            task if task.run.is_irreversible() => Err(TaskRefusal::Merging(id).into()),
            task => Ok(task),
        }
    }

    /// The task, and the open ones that it made to wait for.
    async fn with_children(&mut self, first: Task) -> Result<Vec<Task>> {
        let (mut all, mut next) = (vec![first], 0);
        while let Some((parent, children)) = all
            .get(next)
            .map(|task| (task.id, task.relations.children.clone()))
        {
            for id in children {
                let task = self.task(id).await?;
                if task.relations.parent == Some(parent)
                    && !task.state().has_ended()
                    && !task.run.is_irreversible()
                {
                    all.push(task);
                }
            }
            next += 1;
        }
        Ok(all)
    }

    fn leave_backlog(&mut self, task: &mut Task) {
        if task.state() == TaskState::Backlog {
            self.stale.push(roster::backlog_key(task.id));
            task.lifecycle.left_backlog = Some(Timestamp::now());
        }
    }

    pub async fn comment(&mut self, id: TaskId, comment: Comment) -> Result<()> {
        let task = self.open_task(id).await?;
        if !(1..=LONGEST_COMMENT).contains(&comment.text.trim().chars().count()) {
            return Err(TaskRefusal::Length(LONGEST_COMMENT).into());
        }
        // Workers get a share, so that a person can always be heard.
        let most = if comment.amends {
            MAX_COMMENTS
        } else {
            MAX_COMMENTS / 2
        };
        if task.details.comments.len() >= most {
            return Err(TaskRefusal::TooManyComments(most).into());
        }
        for mut task in self.with_children(task).await? {
            task.details.comments.push(comment.clone());
            self.record(&mut task, LogEvent::Comment(comment.clone()));
            if comment.amends {
                self.apply_to(&mut task, Event::Amended)?;
            }
            self.put(task);
        }
        Ok(())
    }

    pub async fn cancel(&mut self, id: TaskId, by: &str) -> Result<()> {
        let task = self.open_task(id).await?;
        for mut task in self.with_children(task).await? {
            self.release(&task);
            self.leave_backlog(&mut task);
            (task.status, task.pause) = (Status::Cancelled, None);
            self.record(&mut task, LogEvent::Note(format!("Cancelled by {by}.")));
            self.put(task);
        }
        Ok(())
    }

    /// The worker goes on where it was, and reads `answer`.
    pub async fn unblock(&mut self, id: TaskId, by: &str, answer: &str) -> Result<()> {
        if self.task(id).await?.state() != TaskState::Blocked {
            return Err(TaskRefusal::NotBlocked(id).into());
        }
        if !answer.trim().is_empty() {
            self.comment(
                id,
                Comment {
                    by: by.into(),
                    text: answer.into(),
                    amends: true,
                    attached: None,
                },
            )
            .await?;
        }
        let mut task = self.task(id).await?;
        (
            task.current_stage.unblock_note,
            task.pause,
            task.current_stage.refreshes,
        ) = (
            task.run
                .block
                .as_ref()
                .map(|it| format!("{:?}: {}", it.reason, it.detail)),
            None,
            0,
        );
        self.apply_to(
            &mut task,
            Event::Unblocked {
                fresh_context: false,
            },
        )?;
        self.put(task);
        Ok(())
    }

    /// Starts a task of the backlog, or the stage of a blocked or cancelled task in a fresh
    /// context.
    pub async fn retry(&mut self, id: TaskId, by: &str) -> Result<()> {
        let mut task = self.task(id).await?;
        let was_cancelled = task.state() == TaskState::Cancelled;
        match task.state() {
            TaskState::Blocked => {}
            TaskState::Backlog | TaskState::Cancelled => self.has_room()?,
            TaskState::Done | TaskState::Unverified => return Err(TaskRefusal::Ended(id).into()),
            TaskState::Waiting | TaskState::Ready | TaskState::Running => {
                return Err(TaskRefusal::UnderWay(id).into());
            }
        }
        if task.state() == TaskState::Backlog {
            // Started by a person, it is work of its own, on the workflow as it is now.
            let workflow = self
                .config
                .workflows
                .get(&task.run.workflow.name)
                .unwrap_or(&task.run.workflow);
            (task.run, task.relations.root_task) =
                (Run::new(workflow.clone(), task.run.options.clone()), id);
        }
        // Starting afresh, it need not wait for files that are out of reach.
        if task.project.is_none()
            && self
                .transaction
                .store()
                .affinity_holder(&task.seat())
                .await?
                .is_some_and(|(_, is_up)| !is_up)
        {
            self.stale.push(task.seat());
        }
        self.leave_backlog(&mut task);
        (
            task.status,
            task.lifecycle.ended,
            task.pause,
            task.current_stage.refreshes,
        ) = (Status::Ready, None, None, 0);
        self.record(&mut task, LogEvent::Note(format!("Started by {by}.")));
        // A cancelled task must not find its old worker's history or approvals either.
        if task.run.block.is_some() {
            self.apply_to(
                &mut task,
                Event::Unblocked {
                    fresh_context: true,
                },
            )?;
        } else if task.lifecycle.has_started || task.run.step_version > 0 {
            task.run.restart_step();
        }
        let children = task.relations.children.clone();
        self.put(task);
        for child in children.into_iter().filter(|_| was_cancelled) {
            if self.task(child).await?.state() == TaskState::Cancelled {
                // One that does not fit on the board blocks its parent, which says so.
                let _ = BoardError::split(Box::pin(self.retry(child, by)).await)?;
            }
        }
        Ok(())
    }

    pub async fn edit(
        &mut self,
        id: TaskId,
        priority: Option<i32>,
        board: Option<String>,
        after: &[TaskId],
        set: BTreeMap<String, String>,
    ) -> Result<()> {
        let mut task = self.open_task(id).await?;
        if !after.is_empty()
            && !matches!(
                task.state(),
                TaskState::Backlog | TaskState::Waiting | TaskState::Ready | TaskState::Blocked
            )
        {
            return Err(TaskRefusal::Invalid(format!(
                "Task #{id} is running, so it cannot be made to wait."
            ))
            .into());
        }
        let more: Vec<_> = after
            .iter()
            .filter(|new| !task.schedule.depends_on.contains(new))
            .copied()
            .collect();
        if !more.is_empty() {
            self.check_more_dependencies(&task, &more).await?;
        }
        task.details.metadata.extend(set);
        task.details.metadata.retain(|_, value| !value.is_empty());
        if task
            .details
            .metadata
            .iter()
            .map(|(key, value)| key.len() + value.len())
            .chain(board.iter().map(String::len))
            .sum::<usize>()
            > LARGEST_METADATA
        {
            return Err(TaskRefusal::Length(LARGEST_METADATA).into());
        }
        task.schedule.depends_on.extend(&more);
        task.schedule.waits_for.extend(more);
        (task.schedule.priority, task.details.board) = (
            priority.unwrap_or(task.schedule.priority),
            board.unwrap_or(task.details.board),
        );
        self.record(&mut task, LogEvent::Note("Edited.".into()));
        self.put(task);
        Ok(())
    }

    /// Pauses the tasks that began in `chat`, or those on which one of `bots` is at work. Returns
    /// them.
    pub async fn stop(&mut self, chat: &ChatId, bots: &[BotId]) -> Result<Vec<TaskId>> {
        let mut stopped = Vec::new();
        for id in self
            .roster
            .ids(|line| line.chat == *chat && line.state != TaskState::Blocked)
        {
            // One that cannot be read cannot be started either.
            let Some(mut task) = skip_unreadable(self.task(id).await.map_err(store::Error::from))?
            else {
                continue;
            };
            let worker = match &task.status {
                Status::Asking { approval, .. } => skip_unreadable(
                    approval::requesting_bot(self.transaction.store(), approval).await,
                )?
                .flatten(),
                _ => task
                    .dispatch()
                    .and_then(|dispatch| dispatch.actor.as_bot().cloned()),
            };
            if task.pause != Some(Pause::Stopped)
                && (bots.is_empty() || worker.is_some_and(|bot| bots.contains(&bot)))
            {
                task.pause = Some(Pause::Stopped);
                self.record(&mut task, LogEvent::Note("Stopped.".into()));
                self.put(task);
                stopped.push(id);
            }
        }
        Ok(stopped)
    }

    /// Ends the pause of every task in `chat`. Returns them.
    pub async fn go_on(&mut self, chat: &ChatId) -> Result<Vec<TaskId>> {
        self.unpause(|line| line.chat == *chat, |_| true).await
    }

    /// Ends the pause of these tasks, and of those that they made to wait for. Returns the ones
    /// that were paused.
    pub async fn go_on_with(&mut self, ids: &[TaskId]) -> Result<Vec<TaskId>> {
        let mut meant = Vec::new();
        for &id in ids {
            let task = self.task(id).await?;
            meant.extend(self.with_children(task).await?.iter().map(|task| task.id));
        }
        self.unpause(|line| meant.contains(&line.id), |_| true)
            .await
    }

    /// Ends the pause of the tasks that wait for the day's budget.
    pub async fn budget_renewed(&mut self) -> Result<()> {
        self.unpause(|_| true, |pause| pause == Pause::DailyBudget)
            .await
            .map(drop)
    }

    async fn unpause(
        &mut self,
        among: impl Fn(&TaskSummary) -> bool,
        is_over: fn(Pause) -> bool,
    ) -> Result<Vec<TaskId>> {
        let mut resumed = Vec::new();
        for id in self.roster.ids(|line| line.is_paused && among(line)) {
            let mut task = self.task(id).await?;
            let (pause, root_task) = (task.pause.take(), task.relations.root_task);
            if !pause.is_some_and(is_over) {
                continue;
            }
            self.record(&mut task, LogEvent::Note("Goes on.".into()));
            self.put(task);
            resumed.push(id);
            if pause == Some(Pause::TaskBudget) {
                let spent = spent_on_task(self.transaction.store(), root_task).await?;
                let mut first = self.task(root_task).await?;
                first.relations.budget_baseline = spent;
                self.put(first);
            }
        }
        Ok(resumed)
    }
}
