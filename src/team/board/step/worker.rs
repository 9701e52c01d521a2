//! The worker that does a step, and how it changes its task while the step is under way.

use std::time::Duration;

use tokio::time::sleep;

use super::locks::NamedLocks;
use super::outcome::StepResult;
use crate::agent::RunContext;
use crate::base::lock;
use crate::config::Config;
use crate::jobs::Supervisor;
use crate::store::{self, Result, Store, retry_on_conflict};
use crate::team::board::cards;
use crate::team::board::task::Task;
use crate::team::board::transaction::BoardTransaction;
use crate::team::workflow::{Base, BlockReason, Event};

const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
/// The status card is edited after 1, 2, 4, 8 and so on intervals, but never more than this apart.
const MAX_INTERVALS_BETWEEN_EDITS: u32 = 32;
/// After this many intervals, the card is edited for its time and cost even with no new tool call.
const INTERVALS_BEFORE_IDLE_EDITS: u32 = 4;

/// Whether a change that a step made to its task was stored.
#[derive(PartialEq)]
pub enum TaskUpdate {
    Stored,
    /// Nothing was stored, because the step has been stopped.
    StepStopped,
}

/// Does one step of one task. The methods for each kind of step are in that step's file.
pub struct StepWorker<'a> {
    pub supervisor: &'a Supervisor,
    pub locks: &'a NamedLocks,
    /// The task as it was when the step began.
    pub task: &'a Task,
    pub context: &'a RunContext,
    /// The configuration as it was when the step began.
    pub config: &'a Config,
    /// Locked while the probes run beside a review.
    pub side_work: tokio::sync::Mutex<()>,
}

impl StepWorker<'_> {
    pub fn store(&self) -> &Store {
        self.supervisor.store()
    }

    /// The task's base and its commit on that base. A task that lacks either is blocked.
    pub fn base_and_commit(&self) -> StepResult<(&Base, &str)> {
        let work = &self.task.run.work;
        match (&work.base, &work.change) {
            (Some(base), Some(change)) => Ok((base, &change.commit)),
            _ => Err(BlockReason::Unproven.because("").into()),
        }
    }

    /// Stores an event in the middle of the step, as is needed before something irreversible is
    /// done.
    pub async fn store_event(&self, event: Event) -> Result<TaskUpdate> {
        let no_other_change = |_: &mut BoardTransaction<'_, '_>, _: &mut Task| {};
        self.update_task(no_other_change, Some(event)).await
    }

    /// Tells the chat and the task's log that the step is taken up again after a crash.
    pub async fn announce_restart(&self) -> Result<()> {
        let announce = |board: &mut BoardTransaction<'_, '_>, task: &mut Task| {
            board.log_note(task, "Taken up again after a crash.");
            board.add_card(task, cards::warning(task, "restarted", String::new()));
        };
        self.update_task(announce, None).await?;
        Ok(())
    }

    /// Stores the name of whoever asked for the task, for its commit. A message on Feishu has none.
    pub async fn look_up_requester(&self) -> Result<()> {
        let requester = self.task.details.requester.as_ref();
        let Some(requester) = requester.filter(|person| person.name.is_none()) else {
            return Ok(());
        };
        let chats = &self.supervisor.chats;
        let name = chats.display_name(&self.task.place, requester).await?;
        let set_name = |_: &mut BoardTransaction<'_, '_>, task: &mut Task| {
            if let Some(requester) = &mut task.details.requester {
                requester.name = Some(name.clone());
            }
        };
        self.update_task(set_name, None).await?;
        Ok(())
    }

    /// Keeps the latest tool call in the stored task, and has the status card edited less and less
    /// often. It returns only if the job has lost its lease.
    pub async fn show_progress(&self) -> Result<()> {
        let mut stored_call = None;
        let mut stored_try = None;
        for tick in 1u32.. {
            sleep(PROGRESS_INTERVAL).await;
            let call = lock(&self.context.progress).last_tool_call.clone();
            let silent_try = self.context.long_silence().map(|silence| silence.attempt);
            let is_edit_due =
                tick.is_power_of_two() || tick.is_multiple_of(MAX_INTERVALS_BETWEEN_EDITS);
            let edits_when_idle = is_edit_due && tick > INTERVALS_BEFORE_IDLE_EDITS;
            if call == stored_call && silent_try == stored_try && !edits_when_idle {
                continue;
            }

            let note_call = |_: &mut BoardTransaction<'_, '_>, task: &mut Task| {
                task.current_stage.last_tool_call.clone_from(&call);
                task.current_stage.silent_try = silent_try;
                if is_edit_due || silent_try != stored_try {
                    task.reporting.card_hash.clear();
                }
            };
            // No other failure to show progress is a reason to end the step.
            if let Err(error @ store::Error::LeaseLost) = self.update_task(note_call, None).await {
                return Err(error);
            }
            stored_call = call;
            stored_try = silent_try;
        }
        std::future::pending().await
    }

    /// Commits `change` to the stored task, and then `event`.
    async fn update_task(
        &self,
        change: impl Fn(&mut BoardTransaction<'_, '_>, &mut Task) + Sync,
        event: Option<Event>,
    ) -> Result<TaskUpdate> {
        let attempt = || async {
            let mut transaction = self.store().begin();
            if !self.context.may_act(&mut transaction).await? {
                return Ok(TaskUpdate::StepStopped);
            }
            let mut board = BoardTransaction::open(&mut transaction, self.config).await?;
            let mut task = board.task(self.task.id).await?;
            change(&mut board, &mut task);
            board.put(task);
            if let Some(event) = &event {
                board.apply(self.task.id, event.clone()).await?;
            }
            board.close().await?;
            transaction.commit().await?;
            Ok(TaskUpdate::Stored)
        };
        retry_on_conflict(attempt).await
    }
}
