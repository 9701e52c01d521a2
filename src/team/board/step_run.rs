//! One step of a task as a supervised job: when it may begin, and what its outcome does to the task.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::task::{Dispatch, LogEvent, Status, Task};
use super::worker::{StepOutcome, Worker, block_for};
use super::{BoardError, BoardJob, BoardRunner, BoardTransaction, policy};
use crate::agent::policy::approval::{self, ApprovalState};
use crate::agent::{Assignment, Interruption, RunContext, RunResult};
use crate::base::lock;
use crate::chat::Epochs;
use crate::chat::settings::lead_bot_at;
use crate::config::TaskId;
use crate::jobs::{Outcome, Supervised, affinity, notices};
use crate::model::ledger::{Meter, TaskBudget};
use crate::store::{Lease, Result, Transaction};
use crate::team::workflow::{BlockReason, Event};

pub(super) struct StepRun<'a> {
    pub workers: &'a BoardRunner,
    pub task: TaskId,
    /// The id of the dispatch that queued this job. The task may have had another since.
    pub dispatch: String,
}

#[async_trait]
impl Supervised for StepRun<'_> {
    /// The task as it was when the step began.
    type State = Task;
    type Output = StepOutcome;

    const MAX_CRASHES: u8 = 2;

    async fn begin(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, Task)>> {
        let config = self.workers.supervisor.config.get();
        let mut desk = BoardTransaction::open(transaction, &config).await?;
        let begun = self.begin_on(&mut desk, lease).await?;
        desk.close().await?;
        Ok(begun)
    }

    async fn work(&self, context: &RunContext, task: &Task) -> RunResult<StepOutcome> {
        let worker = self.worker(context, task);
        if context.follows_crash {
            worker.announce_restart().await?;
        }
        worker.run_step().await
    }

    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        as_begun: &Task,
        outcome: &Outcome<StepOutcome>,
    ) -> Result<()> {
        let mut desk = BoardTransaction::open(transaction, &context.config).await?;
        let task = desk.task(self.task).await?;
        let has_moved_on =
            task.run.step_version != as_begun.run.step_version || task.state().has_ended();
        if has_moved_on && let Err(Interruption::Parked(approval)) = outcome {
            // It was asked just before the task was cancelled.
            approval::close(desk.transaction, approval, ApprovalState::Cancelled).await?;
        } else if self.own_dispatch(&task).is_some() {
            self.apply_outcome(&mut desk, context, task, outcome)
                .await?;
        }
        desk.close().await
    }

    async fn show_progress(
        &self,
        context: &RunContext,
        task: &Task,
        done: &CancellationToken,
    ) -> Result<()> {
        let worker = self.worker(context, task);
        let shown = done.run_until_cancelled(worker.show_progress()).await;
        shown.unwrap_or(Ok(()))
    }

    fn stop_topic(&self) -> Option<String> {
        Some(Task::warrant(self.task))
    }
}

impl StepRun<'_> {
    fn worker<'a>(&'a self, context: &'a RunContext, task: &'a Task) -> Worker<'a> {
        Worker {
            all: self.workers,
            task,
            context,
            config: &context.config,
        }
    }

    fn own_dispatch<'t>(&self, task: &'t Task) -> Option<&'t Dispatch> {
        task.dispatch()
            .filter(|dispatch| dispatch.id == self.dispatch)
    }

    async fn begin_on(
        &self,
        desk: &mut BoardTransaction<'_, '_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, Task)>> {
        let mut task = desk.task(self.task).await?;
        let Some(mut dispatch) = self.own_dispatch(&task).cloned() else {
            return Ok(None);
        };

        let epochs = Epochs::read(desk.transaction, &task.place.chat).await?;
        // While its gateway was down, another task may have taken its worker.
        let has_lost_its_worker = dispatch.is_stranded && !desk.has_a_free_worker();
        if !epochs.allow(&dispatch.stamp) || has_lost_its_worker {
            task.status = Status::Ready;
            desk.put(task);
            return Ok(None);
        }

        let context = self.context(desk, &task, &dispatch, lease).await?;
        dispatch.is_stranded = false;
        task.status = Status::Running(dispatch);
        if task.project.is_none() {
            affinity::take(self.workers.store(), desk.transaction, &task.seat());
        }
        desk.put(task.clone());
        Ok(Some((context, task)))
    }

    async fn context(
        &self,
        desk: &mut BoardTransaction<'_, '_>,
        task: &Task,
        dispatch: &Dispatch,
        lease: &Lease,
    ) -> Result<RunContext> {
        let config = self.workers.supervisor.config.get();
        let bot = match dispatch.actor.as_bot() {
            Some(bot) => bot.clone(),
            None => lead_bot_at(desk.transaction, &config, &task.place).await?,
        };
        let budget = TaskBudget {
            task: task.id,
            root_task: task.relations.root_task,
            budget_baseline: desk
                .task(task.relations.root_task)
                .await?
                .relations
                .budget_baseline,
        };
        let mut context = RunContext::new(
            format!("task-{}-{}", task.slug, dispatch.moves),
            bot.clone(),
            task.place.clone(),
            dispatch.stamp.clone(),
            lease.clone(),
            config,
        );
        context.meter = Meter::for_task(bot, budget);
        context.assignment = Some(Assignment {
            task: task.id,
            warrant: Task::warrant(task.id),
            dispatch: dispatch.id.clone(),
            wake: BoardJob::answered(task.id),
        });
        Ok(context)
    }

    async fn apply_outcome(
        &self,
        desk: &mut BoardTransaction<'_, '_>,
        context: &RunContext,
        mut task: Task,
        outcome: &Outcome<StepOutcome>,
    ) -> Result<()> {
        match outcome {
            Ok(StepOutcome::Event(event)) => {
                return self.apply_event(desk, task, event.clone()).await;
            }
            Err(Interruption::Failed(failure)) => {
                let event = Event::Blocked(block_for(failure));
                return self.apply_event(desk, task, event).await;
            }
            Err(Interruption::Parked(approval)) => {
                task.current_stage
                    .last_tool_call
                    .clone_from(&lock(&context.progress).step);
                task.status = Status::Asking {
                    approval: approval.clone(),
                    moves: task.run.step_version,
                };
            }
            Err(Interruption::Paused(limit)) => {
                task.pause = Some(limit.into());
                desk.tell(&task, notices::paused(limit, context));
                desk.record(&mut task, LogEvent::Note("Paused for money.".into()));
            }
            // The step has not moved the task on, as in a halt, so it is done again.
            Ok(StepOutcome::NothingToApply) | Err(Interruption::Stopped) => {
                task.status = Status::Ready
            }
        }
        desk.put(task);
        Ok(())
    }

    async fn apply_event(
        &self,
        desk: &mut BoardTransaction<'_, '_>,
        mut task: Task,
        event: Event,
    ) -> Result<()> {
        if let Event::Refreshed = event {
            task.current_stage.refreshes += 1;
        }
        policy::refresh_merge(desk, &self.workers.supervisor.config.get(), task).await?;
        if let Err(refusal) = BoardError::split(desk.apply(self.task, event).await)? {
            let block = BlockReason::Internal.because(refusal.to_string());
            desk.apply(self.task, Event::Blocked(block)).await?;
        }
        Ok(())
    }
}
