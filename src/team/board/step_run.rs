//! One step of a task as a supervised job: when it may begin, and what its outcome does to the task.

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

use super::task::{Dispatch, Status, Task, What};
use super::worker::{Ended, Worker, block_for};
use super::{Desk, Errand, Fault, Workers, policy};
use crate::agent::policy::approval::{self, State};
use crate::agent::{Assignment, Interruption, RunContext, RunResult};
use crate::base::lock;
use crate::chat::Epochs;
use crate::chat::settings::lead_bot_at;
use crate::config::TaskId;
use crate::jobs::{Outcome, Supervised, affinity, notices};
use crate::model::ledger::{Meter, TaskBudget};
use crate::store::{Lease, Result, Transaction};
use crate::team::workflow::{Event, Why};

pub(super) struct StepRun<'a> {
    pub workers: &'a Workers,
    pub task: TaskId,
    /// The id of the dispatch that queued this job. The task may have had another since.
    pub dispatch: String,
}

#[async_trait]
impl Supervised for StepRun<'_> {
    /// The task as it was when the step began.
    type State = Task;
    type Output = Ended;

    const MAX_CRASHES: u8 = 2;

    async fn begin(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, Task)>> {
        let config = self.workers.supervisor.config.get();
        let mut desk = Desk::open(transaction, &config).await?;
        let begun = self.begin_on(&mut desk, lease).await?;
        desk.close().await?;
        Ok(begun)
    }

    async fn work(&self, context: &RunContext, task: &Task) -> RunResult<Ended> {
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
        outcome: &Outcome<Ended>,
    ) -> Result<()> {
        let mut desk = Desk::open(transaction, &context.config).await?;
        let task = desk.task(self.task).await?;
        let has_moved_on = task.run.moves != as_begun.run.moves || task.state().has_ended();
        if has_moved_on && let Err(Interruption::Parked(approval)) = outcome {
            // It was asked just before the task was cancelled.
            approval::close(desk.transaction, approval, State::Cancelled).await?;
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
        desk: &mut Desk<'_, '_>,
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
        desk: &mut Desk<'_, '_>,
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
            wake: Errand::answered(task.id),
        });
        Ok(context)
    }

    async fn apply_outcome(
        &self,
        desk: &mut Desk<'_, '_>,
        context: &RunContext,
        mut task: Task,
        outcome: &Outcome<Ended>,
    ) -> Result<()> {
        match outcome {
            Ok(Ended::With(event)) => return self.apply_event(desk, task, event.clone()).await,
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
                    moves: task.run.moves,
                };
            }
            Err(Interruption::Paused(limit)) => {
                task.pause = Some(limit.into());
                desk.tell(&task, notices::paused(limit, context));
                desk.record(&mut task, What::Note("Paused for money.".into()));
            }
            // The step has not moved the task on, as in a halt, so it is done again.
            Ok(Ended::Quietly) | Err(Interruption::Stopped) => task.status = Status::Ready,
        }
        desk.put(task);
        Ok(())
    }

    async fn apply_event(
        &self,
        desk: &mut Desk<'_, '_>,
        mut task: Task,
        event: Event,
    ) -> Result<()> {
        if let Event::Refreshed = event {
            task.current_stage.refreshes += 1;
        }
        policy::refresh_merge(desk, &self.workers.supervisor.config.get(), task).await?;
        if let Err(refusal) = Fault::split(desk.apply(self.task, event).await)? {
            let block = Why::Internal.because(refusal.to_string());
            desk.apply(self.task, Event::Blocked(block)).await?;
        }
        Ok(())
    }
}
