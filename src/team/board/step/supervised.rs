//! A step as a supervised job: whether it may begin, and what its outcome does to the task.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::locks::NamedLocks;
use super::outcome::{StepOutcome, block_for};
use super::worker::StepWorker;
use crate::agent::policy::approval::{self, ApprovalState};
use crate::agent::{Assignment, Interruption, RunContext, RunResult};
use crate::base::lock;
use crate::chat::Epochs;
use crate::chat::settings::coordinator_at;
use crate::config::TaskId;
use crate::jobs::{Outcome, Supervised, Supervisor, affinity, notices};
use crate::model::ledger::{Meter, TaskBudget};
use crate::store::{Lease, Result, Transaction};
use crate::team::board::error::BoardError;
use crate::team::board::job::BoardJob;
use crate::team::board::merge_mode;
use crate::team::board::task::{BoardStatus, Dispatch, Task};
use crate::team::board::transaction::BoardTransaction;
use crate::team::workflow::{BlockReason, Event};

/// The job that one dispatch has queued.
pub struct SupervisedStep<'a> {
    pub supervisor: &'a Supervisor,
    pub locks: &'a NamedLocks,
    pub task_id: TaskId,
    /// The task may have been dispatched again since, and then this job does nothing.
    pub dispatch_id: String,
}

#[async_trait]
impl Supervised for SupervisedStep<'_> {
    /// The task as it was when the step began.
    type State = Task;
    type Output = StepOutcome;

    const MAX_CRASHES: u8 = 2;

    async fn begin(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, Task)>> {
        let config = self.supervisor.config.get();
        let mut board = BoardTransaction::open(transaction, &config).await?;
        let begun = self.begin_if_allowed(&mut board, lease).await?;
        board.close().await?;
        Ok(begun)
    }

    async fn work(&self, context: &RunContext, task: &Task) -> RunResult<StepOutcome> {
        let worker = self.worker(context, task);
        if context.follows_crash {
            worker.announce_restart().await?;
        }
        worker.perform().await
    }

    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        task_at_start: &Task,
        outcome: &Outcome<StepOutcome>,
    ) -> Result<()> {
        let mut board = BoardTransaction::open(transaction, &context.config).await?;
        let task = board.task(self.task_id).await?;
        let has_moved_on =
            task.run.step_version != task_at_start.run.step_version || task.state().has_ended();
        if has_moved_on && let Err(Interruption::Parked(approval)) = outcome {
            // The step asked a lead just before the task was cancelled, so nobody needs the answer.
            approval::close(board.transaction, approval, ApprovalState::Cancelled).await?;
        } else if self.own_dispatch(&task).is_some() {
            self.apply_outcome(&mut board, context, task, outcome)
                .await?;
        }
        board.close().await
    }

    async fn show_progress(
        &self,
        context: &RunContext,
        task: &Task,
        done: &CancellationToken,
    ) -> Result<()> {
        let worker = self.worker(context, task);
        let result = done.run_until_cancelled(worker.show_progress()).await;
        result.unwrap_or(Ok(()))
    }

    fn stop_topic(&self) -> Option<String> {
        Some(Task::dispatch_token_key(self.task_id).as_str().into())
    }
}

impl SupervisedStep<'_> {
    fn worker<'a>(&'a self, context: &'a RunContext, task: &'a Task) -> StepWorker<'a> {
        StepWorker {
            supervisor: self.supervisor,
            locks: self.locks,
            task,
            context,
            config: &context.config,
            side_work: Default::default(),
        }
    }

    /// The task's dispatch, if it is still the one that queued this job.
    fn own_dispatch<'t>(&self, task: &'t Task) -> Option<&'t Dispatch> {
        task.dispatch()
            .filter(|dispatch| dispatch.id == self.dispatch_id)
    }

    async fn begin_if_allowed(
        &self,
        board: &mut BoardTransaction<'_, '_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, Task)>> {
        let mut task = board.task(self.task_id).await?;
        let Some(mut dispatch) = self.own_dispatch(&task).cloned() else {
            return Ok(None);
        };

        let epochs = Epochs::read(board.transaction, &task.place.chat).await?;
        // While its gateway was down, another task may have taken its worker.
        let has_lost_its_worker = dispatch.is_stranded && !board.has_free_worker();
        if !epochs.is_current(&dispatch.epoch_snapshot) || has_lost_its_worker {
            task.status = BoardStatus::Ready;
            board.put(task);
            return Ok(None);
        }

        let context = self.run_context(board, &task, &dispatch, lease).await?;
        dispatch.is_stranded = false;
        task.status = BoardStatus::Running(dispatch);
        // A project is assigned to a gateway at start-up. Other tasks stay where they first ran.
        if task.project.is_none() {
            affinity::claim(self.supervisor.store(), board.transaction, &task.affinity());
        }
        board.put(task.clone());
        Ok(Some((context, task)))
    }

    async fn run_context(
        &self,
        board: &mut BoardTransaction<'_, '_>,
        task: &Task,
        dispatch: &Dispatch,
        lease: &Lease,
    ) -> Result<RunContext> {
        let config = self.supervisor.config.get();
        let bot = match dispatch.actor.as_bot() {
            Some(bot) => bot.clone(),
            None => coordinator_at(board.transaction, &config, &task.place).await?,
        };
        let root_task = board.task(task.relations.root_task).await?;
        let budget = TaskBudget {
            task: task.id,
            root_task: task.relations.root_task,
            budget_baseline: root_task.relations.budget_baseline,
        };

        let mut context = RunContext::new(
            format!("task-{}-{}", task.slug, dispatch.step_version),
            bot.clone(),
            task.place.clone(),
            dispatch.epoch_snapshot.clone(),
            lease.clone(),
            config,
        );
        context.meter = Meter::for_task(bot, budget);
        context.assignment = Some(Assignment {
            task: task.id,
            dispatch_token_key: Task::dispatch_token_key(task.id).as_str().into(),
            dispatch_token: dispatch.id.clone(),
            resume_job: BoardJob::on_answer(task.id),
        });
        Ok(context)
    }

    async fn apply_outcome(
        &self,
        board: &mut BoardTransaction<'_, '_>,
        context: &RunContext,
        mut task: Task,
        outcome: &Outcome<StepOutcome>,
    ) -> Result<()> {
        match outcome {
            Ok(StepOutcome::Event(event)) => {
                return self.apply_event(board, task, event.clone()).await;
            }
            Err(Interruption::Failed(failure)) => {
                let event = Event::Blocked(block_for(failure));
                return self.apply_event(board, task, event).await;
            }
            Err(Interruption::Parked(approval)) => {
                task.current_stage.last_tool_call = lock(&context.progress).last_tool_call.clone();
                task.status = BoardStatus::AwaitingApproval {
                    approval: approval.clone(),
                    step_version: task.run.step_version,
                };
            }
            Err(Interruption::Paused(limit)) => {
                task.pause = Some(limit.into());
                board.add_card(&task, notices::paused(limit, context));
                board.log_note(&mut task, "Paused for money.");
            }
            // The step has not moved the task on, for example because of a halt. It is done again.
            Ok(StepOutcome::AlreadyStored | StepOutcome::Unfinished)
            | Err(Interruption::Stopped) => task.status = BoardStatus::Ready,
        }
        board.put(task);
        Ok(())
    }

    async fn apply_event(
        &self,
        board: &mut BoardTransaction<'_, '_>,
        mut task: Task,
        event: Event,
    ) -> Result<()> {
        if let Event::Refreshed = event {
            task.current_stage.refreshes += 1;
        }
        merge_mode::refresh_and_put(board, &self.supervisor.config.get(), task).await?;
        if let Err(refusal) = BoardError::split(board.apply(self.task_id, event).await)? {
            let block = BlockReason::Internal.because(refusal.to_string());
            board.apply(self.task_id, Event::Blocked(block)).await?;
        }
        Ok(())
    }
}
