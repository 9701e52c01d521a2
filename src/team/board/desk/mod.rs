//! One decision on the board: it reads tasks, changes them, and writes them with their log, cards
//! and jobs.

mod creation;
mod people;
mod scheduling;
mod steering;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

pub use self::creation::{TaskOptions, TaskRequest};
pub(super) use self::people::HandedIn;
use super::cards::{self, CardContext};
use super::roster::{self, TaskIndex, TaskSummary};
use super::task::{LogEntry, LogEvent, Status, Task, TaskState};
use crate::agent::policy::approval::ApprovalDraft;
use crate::base::random;
use crate::base::text::truncate_end;
use crate::base::time::Timestamp;
use crate::chat::access;
use crate::chat::outbox::{self, Delivery};
use crate::chat::settings::room_at;
use crate::chat::{Card, Text};
use crate::config::{BotId, Config, TaskId};
use crate::model::ledger::{Meter, spent_by_model, spent_on_task};
use crate::store::{self, Transaction};
use crate::team::workflow::{Event, Submission};

const LONGEST_TITLE: usize = 80;

/// Why the board did not do what it was asked. Nothing has changed.
#[derive(Debug, Serialize, thiserror::Error)]
#[serde(tag = "kind", content = "detail", rename_all = "snake_case")]
pub enum TaskRefusal {
    #[error("There is no task #{0} here. /board lists the tasks.")]
    NoTask(TaskId),
    #[error("Task #{0} has ended. Start a new one for what is left.")]
    Ended(TaskId),
    #[error("Task #{0} is being merged, so it is too late. /revert can take it back afterwards.")]
    Merging(TaskId),
    #[error("Task #{0} is not blocked.")]
    NotBlocked(TaskId),
    #[error(
        "Task #{0} is under way already. Only a blocked, cancelled or backlog task can be started."
    )]
    UnderWay(TaskId),
    #[error("Task #{0} has no merge that could be taken back.")]
    NotMerged(TaskId),
    #[error("Task #{0} would end up waiting for itself.")]
    Cycle(TaskId),
    #[error("{0} tasks are open, which is the limit. Finish or cancel some first.")]
    Full(usize),
    #[error("One task may lead to {0} others at most. Put the rest in a comment.")]
    TooManyTasks(usize),
    #[error("A task takes {0} comments at most. Start a new one.")]
    TooManyComments(usize),
    #[error("The text must be 1 to {0} characters long.")]
    Length(usize),
    #[error(
        "The workflow {0} needs a project, and this chat has none. Give the room one in \
         fleet.toml."
    )]
    NeedsProject(String),
    #[error("Task #{0} is not waiting for you.")]
    NotYours(TaskId),
    #[error("Begin with `accept` or `rework`, like /submit {0} rework it loses the draft.")]
    NoVerdict(TaskId),
    #[error("{0} keeps to its role, and this is the work of `{1}`. Start it with no owner.")]
    Boundary(BotId, String),
    /// It says what was wrong, and what to write instead.
    #[error("{0}")]
    Invalid(String),
}

impl TaskRefusal {
    pub fn card(&self) -> Card {
        Card::warning(
            Text::new("task_refused")
                .with("refusal", self)
                .with("english", self.to_string()),
        )
    }
}

#[derive(Debug, thiserror::Error)]
pub enum BoardError {
    #[error(transparent)]
    Refused(#[from] TaskRefusal),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl BoardError {
    /// Parts a refusal, which is an answer, from a failure of the store, which is tried again.
    pub fn split<T>(result: Result<T>) -> store::Result<Result<T, TaskRefusal>> {
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Refused(refusal)) => Ok(Err(refusal)),
            Err(Self::Store(error)) => Err(error),
        }
    }
}

impl From<BoardError> for store::Error {
    /// For the board's own jobs, whose tasks exist.
    fn from(fault: BoardError) -> Self {
        match fault {
            BoardError::Store(error) => error,
            BoardError::Refused(refusal) => Self::Unreadable {
                key: roster::KEY.into(),
                reason: format!("the board refused its own step: {refusal}"),
            },
        }
    }
}

type Result<T, E = BoardError> = std::result::Result<T, E>;

/// Nothing is written before [`Desk::close`].
pub struct BoardTransaction<'a, 's> {
    pub transaction: &'a mut Transaction<'s>,
    /// Of the turn whose charges the same commit stores.
    pub meter: Option<&'a Meter>,
    config: &'a Config,
    roster: TaskIndex,
    as_read: TaskIndex,
    /// A transaction does not see its own writes, so they are kept here.
    changed: BTreeMap<TaskId, Task>,
    unsettled: BTreeSet<TaskId>,
    log: Vec<(String, LogEntry)>,
    cards: Vec<(TaskId, Card)>,
    questions: Vec<ApprovalDraft>,
    /// Documents to delete.
    stale: Vec<String>,
    /// Tasks whose workers or questions are to be called off, each as it stood.
    released: Vec<(TaskId, Status)>,
}

impl<'a, 's> BoardTransaction<'a, 's> {
    pub async fn open(
        transaction: &'a mut Transaction<'s>,
        config: &'a Config,
    ) -> store::Result<Self> {
        let roster: TaskIndex = transaction.read(roster::KEY).await?.unwrap_or_default();
        let (changed, unsettled, log, cards, questions, stale, released) = Default::default();
        Ok(Self {
            transaction,
            meter: None,
            config,
            as_read: roster.clone(),
            roster,
            changed,
            unsettled,
            log,
            cards,
            questions,
            stale,
            released,
        })
    }

    pub async fn task(&mut self, id: TaskId) -> Result<Task> {
        match self.changed.get(&id) {
            Some(task) => Ok(task.clone()),
            None => Ok(self
                .transaction
                .read(&Task::key(id))
                .await?
                .ok_or(TaskRefusal::NoTask(id))?),
        }
    }

    pub(super) fn put(&mut self, task: Task) {
        self.roster.note(TaskSummary::of(&task));
        self.unsettled.insert(task.id);
        self.changed.insert(task.id, task);
    }

    pub(super) fn record(&mut self, task: &mut Task, what: LogEvent) {
        task.reporting.log_length += 1;
        self.log.push((
            task.log_key(),
            LogEntry {
                at: Timestamp::now(),
                stage: task.run.stage().name.clone(),
                what,
                labels: Vec::new(),
            },
        ));
    }

    pub(super) fn tell(&mut self, task: &Task, card: Card) {
        self.cards.push((task.id, card));
    }

    /// Tells the task's workflow what has happened. It may refuse, as [`Refusal::Invalid`].
    pub async fn apply(&mut self, id: TaskId, event: Event) -> Result<()> {
        let mut task = self.task(id).await?;
        self.apply_to(&mut task, event)?;
        self.put(task);
        Ok(())
    }

    fn apply_to(&mut self, task: &mut Task, event: Event) -> Result<()> {
        let before = task.clone();
        task.run
            .apply(event.clone())
            .map_err(|error| TaskRefusal::Invalid(error.to_string()))?;
        if let Event::Submitted(_, submission, _) = &event {
            (
                task.current_stage.refreshes,
                task.current_stage.unblock_note,
            ) = (0, None);
            if let (Submission::Order(_), Some(order)) = (&**submission, &task.run.plan.order) {
                task.details.title = title_of(&order.title);
            }
        }
        if task.run.step_version != before.run.step_version {
            task.current_stage.last_tool_call = None;
            task.current_stage.handed_in = None;
            // Any other event is its worker's own, which must not be cut off while it stores it.
            if task.dispatch().is_some() && !matches!(event, Event::Amended) {
                self.stale.push(Task::warrant(task.id));
                task.status = Status::Ready;
            }
        }
        for card in cards::after(&before, task, &event, self.config) {
            self.tell(task, card);
        }
        self.record(task, LogEvent::Event(event));
        self.log.last_mut().into_iter().for_each(|(_, entry)| {
            entry.stage.clone_from(&before.run.stage().name);
            entry.labels = cards::signed(&before, task)
                .map(|label| format!("{} by {}", label.name, label.by))
                .collect();
        });
        Ok(())
    }

    /// Starts whatever can now start, and writes it all.
    pub async fn close(mut self) -> store::Result<()> {
        self.schedule().await?;
        if self.roster != self.as_read {
            self.transaction.put(roster::KEY, &self.roster);
        }
        for (key, entry) in &self.log {
            self.transaction.append(key, entry);
        }
        for mut task in std::mem::take(&mut self.changed).into_values() {
            if task.state() == TaskState::Backlog {
                self.transaction
                    .put(&roster::backlog_key(task.id), &TaskSummary::of(&task));
            } else {
                self.show(&mut task).await?;
            }
            self.transaction.put(&Task::key(task.id), &task);
        }
        self.questions
            .into_iter()
            .for_each(|question| question.post(self.transaction));
        Ok(())
    }

    /// Writes the changed tasks, and reads nothing. What follows from the change waits for the next
    /// decision.
    pub fn close_without_scheduling(self) {
        for key in &self.stale {
            self.transaction.delete(key);
        }
        self.transaction.put(roster::KEY, &self.roster);
        for (key, entry) in &self.log {
            self.transaction.append(key, entry);
        }
        for task in self.changed.values() {
            self.transaction.put(&Task::key(task.id), task);
        }
    }

    /// Posts the task's own card if it has changed, and then what was to be told.
    async fn show(&mut self, task: &mut Task) -> store::Result<()> {
        let (store, id) = (self.transaction.store(), task.id);
        let told: Vec<_> = self
            .cards
            .extract_if(.., |(about, _)| *about == id)
            .map(|(_, card)| card)
            .collect();
        let gist = random::fingerprint(&cards::gist(task));
        // A task that was cancelled in the backlog has never been in the chat.
        let is_news = task.reporting.card_hash != gist
            && (task.state() != TaskState::Cancelled || !task.reporting.card_hash.is_empty());
        if !is_news && told.is_empty() {
            return Ok(());
        }
        let mut by_model = if task.state().has_ended() {
            spent_by_model(store, self.config, id).await?
        } else {
            Vec::new()
        };
        let mut spent = spent_on_task(store, id).await?;
        for (model, more) in self.meter.iter().flat_map(|meter| meter.unstored_for(id)) {
            spent = spent + more;
            match by_model.iter_mut().find(|(known, _)| *known == model) {
                Some((_, sum)) => *sum = *sum + more,
                None => by_model.push((model, more)),
            }
        }
        let teller = CardContext {
            spent,
            by_model,
            leads: access::leads(store, self.config).await?,
        };
        let room = room_at(self.transaction, self.config, &task.place).await?;
        let live = is_news.then(|| (teller.live(task), Some(format!("task:{}", task.slug))));
        for (card, slot) in live.into_iter().chain(
            told.into_iter()
                .map(|card| (teller.finish(task, card), None)),
        ) {
            let mut delivery = Delivery::new(&task.place, card);
            (delivery.slot, delivery.task) = (slot, Some(id));
            outbox::post(
                self.transaction,
                &room.iter().fold(delivery, |delivery, room| {
                    delivery.with_default_sender(room.lead())
                }),
            );
        }
        if is_news {
            task.reporting.card_hash = gist;
        }
        Ok(())
    }
}

fn title_of(text: &str) -> String {
    truncate_end(
        text.lines()
            .map(str::trim)
            .find(|line| !line.is_empty())
            .unwrap_or_default(),
        LONGEST_TITLE,
    )
}
