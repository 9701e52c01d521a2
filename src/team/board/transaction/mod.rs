//! Every change to a task is made in a [`BoardTransaction`].
//!
//! A caller opens one on a store transaction, changes tasks through it, and closes it. Closing
//! works out what follows from the changes, and writes the tasks together with their logs, cards
//! and jobs. So one commit stores all of it or none.
//!
//! Its methods are grouped by subject: `creation` makes tasks, `steering` and `pausing` hold what
//! people can do to them, and `person_stage` takes a person's submission. `pull_requests` has what
//! concerns a forge. `scheduling`, `subtasks` and `posting` run when the transaction is closed.

mod creation;
mod pausing;
mod person_stage;
mod posting;
mod pull_requests;
mod request;
mod scheduling;
mod steering;
mod subtasks;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::request::title_of;
pub use self::request::{TaskOptions, TaskRequest};
use super::cards;
use super::error::{BoardError, TaskRefusal};
use super::index::{INDEX, TaskIndex, TaskSummary, backlog_key};
use super::task::{BoardStatus, Task, TaskState};
use super::task_log::{LogEntry, LogEvent};
use crate::agent::policy::approval::ApprovalDraft;
use crate::base::time::Timestamp;
use crate::chat::Card;
use crate::chat::settings::room_at;
use crate::config::{ChatId, Config, Room, TaskId};
use crate::model::ledger::Meter;
use crate::store::{self, Key, Transaction};
use crate::team::workflow::{Event, Submission};

/// Why a task is blocked whose room has been removed from the configuration.
const NO_ROOM: &str = "its chat is no longer a room";

type Result<T, E = BoardError> = std::result::Result<T, E>;

/// A set of changes to the board. Nothing is written before [`Self::close`], so after a refusal it
/// can simply be dropped.
pub struct BoardTransaction<'a, 's> {
    pub transaction: &'a mut Transaction<'s>,
    /// The meter of the turn whose charges the same commit stores, so that cards can count them.
    pub meter: Option<&'a Meter>,
    config: &'a Config,
    index: TaskIndex,
    index_as_read: TaskIndex,
    /// A store transaction does not see its own writes, so the changed tasks are kept here.
    changed: BTreeMap<TaskId, Task>,
    /// The tasks that have changed since the scheduler last looked at them.
    to_advance: BTreeSet<TaskId>,
    /// The tasks whose workers or approvals are to be called off, each with the status that it had.
    to_call_off: Vec<(TaskId, BoardStatus)>,
    /// The names of documents of any type.
    keys_to_delete: Vec<String>,
    new_log_entries: Vec<(Key<LogEntry>, LogEntry)>,
    new_cards: Vec<(TaskId, Card)>,
    new_approvals: Vec<ApprovalDraft>,
}

impl<'a, 's> BoardTransaction<'a, 's> {
    pub async fn open(
        transaction: &'a mut Transaction<'s>,
        config: &'a Config,
    ) -> store::Result<Self> {
        let index: TaskIndex = transaction.read(&INDEX).await?.unwrap_or_default();
        Ok(Self {
            transaction,
            meter: None,
            config,
            index_as_read: index.clone(),
            index,
            changed: BTreeMap::new(),
            to_advance: BTreeSet::new(),
            to_call_off: Vec::new(),
            keys_to_delete: Vec::new(),
            new_log_entries: Vec::new(),
            new_cards: Vec::new(),
            new_approvals: Vec::new(),
        })
    }

    /// A copy of the task, with the changes that have been put so far.
    pub async fn task(&mut self, id: TaskId) -> Result<Task> {
        if let Some(task) = self.changed.get(&id) {
            return Ok(task.clone());
        }
        match self.transaction.read(&Task::key(id)).await? {
            Some(task) => Ok(task),
            None => Err(TaskRefusal::NoTask(id).into()),
        }
    }

    /// Takes a changed copy of a task. On closing, the scheduler looks at it and it is written.
    pub(super) fn put(&mut self, task: Task) {
        self.index.update(TaskSummary::of(&task));
        self.to_advance.insert(task.id);
        self.changed.insert(task.id, task);
    }

    /// Adds a remark to the task's log. The task must be put afterwards.
    pub(super) fn log_note(&mut self, task: &mut Task, note: impl Into<String>) {
        let entry = log_entry(task, LogEvent::Note(note.into()));
        self.append_to_log(task, entry);
    }

    fn append_to_log(&mut self, task: &mut Task, entry: LogEntry) {
        task.reporting.log_length += 1;
        self.new_log_entries.push((task.log_key(), entry));
    }

    /// Adds a card for the task's chat. It is posted only if the task is put too.
    pub(super) fn add_card(&mut self, task: &Task, card: Card) {
        self.new_cards.push((task.id, card));
    }

    fn delete_on_close<T>(&mut self, key: &Key<T>) {
        self.keys_to_delete.push(key.as_str().into());
    }

    /// `None` if the task's chat is not a room any more.
    async fn room_of(&mut self, task: &Task) -> store::Result<Option<Room>> {
        room_at(self.transaction, self.config, &task.place).await
    }

    /// Tells the task's workflow what has happened. If the workflow does not accept the event, the
    /// error is a [`TaskRefusal::Invalid`].
    pub async fn apply(&mut self, id: TaskId, event: Event) -> Result<()> {
        let task = self.task(id).await?;
        self.apply_and_put(task, event)
    }

    fn apply_and_put(&mut self, mut task: Task, event: Event) -> Result<()> {
        let before = task.clone();
        if let Err(error) = task.run.apply(event.clone()) {
            return Err(TaskRefusal::Invalid(error.to_string()).into());
        }

        if let Event::Submitted(_, submission, _) = &event {
            task.current_stage.refreshes = 0;
            task.current_stage.unblock_note = None;
            if matches!(**submission, Submission::Order(_))
                && let Some(order) = &task.run.plan.order
            {
                task.details.title = title_of(&order.title);
            }
        }
        if let Some(title) = pull_requests::title_from(&task, &event) {
            task.details.title = title_of(title);
        }
        let has_step_ended = task.run.step_version != before.run.step_version;
        if has_step_ended {
            task.current_stage.last_tool_call = None;
            task.current_stage.silent_try = None;
            task.current_stage.handed_in = None;
            // A worker must not get a signal to stop while it stores an event of its own.
            if task.dispatch().is_some() && !event.is_from_outside() {
                self.delete_on_close(&Task::dispatch_token_key(task.id));
                task.status = BoardStatus::Ready;
            }
        }

        for card in cards::for_event(&before, &task, &event, self.config) {
            self.add_card(&task, card);
        }
        // The entry belongs to the stage in which the event happened, not the one that it led to.
        let mut entry = log_entry(&before, LogEvent::Event(event));
        for label in cards::new_labels(&before, &task) {
            entry.labels.push(format!("{} by {}", label.name, label.by));
        }
        self.append_to_log(&mut task, entry);
        self.put(task);
        Ok(())
    }

    /// Starts whatever can start, and writes all changes to the store transaction.
    pub async fn close(mut self) -> store::Result<()> {
        self.schedule().await?;

        if self.index != self.index_as_read {
            self.transaction.put(&INDEX, &self.index);
        }
        self.write_log_entries();
        for mut task in std::mem::take(&mut self.changed).into_values() {
            if task.state() == TaskState::Backlog {
                let summary = TaskSummary::of(&task);
                self.transaction.put(&backlog_key(task.id), &summary);
            } else {
                self.post_cards(&mut task).await?;
            }
            self.transaction.put(&Task::key(task.id), &task);
        }
        // A question comes after the cards that lead up to it.
        for approval in self.new_approvals {
            approval.post(self.transaction);
        }
        Ok(())
    }

    /// Writes the changed tasks without reading anything, so it cannot fail. It posts no cards and
    /// starts no work.
    pub fn close_without_scheduling(mut self) {
        self.write_deletions();
        self.transaction.put(&INDEX, &self.index);
        self.write_log_entries();
        for task in self.changed.values() {
            self.transaction.put(&Task::key(task.id), task);
        }
    }

    /// For an open task whose document cannot be read: lists it as blocked, so that it gives up its
    /// worker. Returns its chat.
    pub(super) fn close_without_task(mut self, id: TaskId) -> Option<ChatId> {
        let summary = self.index.open.iter_mut().find(|task| task.id == id)?;
        summary.state = TaskState::Blocked;
        summary.has_worker = false;
        let chat = summary.chat.clone();
        self.transaction.delete(&Task::dispatch_token_key(id));
        self.close_without_scheduling();
        Some(chat)
    }

    fn write_deletions(&mut self) {
        for name in self.keys_to_delete.drain(..) {
            self.transaction.delete(&Key::<()>::new(name));
        }
    }

    fn write_log_entries(&mut self) {
        for (key, entry) in &self.new_log_entries {
            self.transaction.append(key, entry);
        }
    }
}

/// An entry for something that happens now, in the task's current stage.
fn log_entry(task: &Task, log_event: LogEvent) -> LogEntry {
    LogEntry {
        at: Timestamp::now(),
        stage: task.run.stage().name.clone(),
        event: log_event,
        labels: Vec::new(),
    }
}
