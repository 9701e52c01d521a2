//! Performs the jobs of the board's queues.

use tracing::Instrument;

use super::job::BoardJob;
use super::step::{NamedLocks, SupervisedStep};
use super::task::{BoardStatus, Task};
use super::transaction::BoardTransaction;
use super::{finalize, following, gateway_down, task_diff};
use crate::agent::policy::approval::{self, ApprovalState};
use crate::config::{Config, TaskId};
use crate::jobs::Supervisor;
use crate::store::{Job, Lease, Result, retry_on_conflict};
use crate::team::workflow::{BlockReason, Event, Step};

/// Performs each [`BoardJob`]. A gateway has one.
pub struct BoardRunner {
    supervisor: Supervisor,
    locks: NamedLocks,
}

impl BoardRunner {
    pub fn new(supervisor: Supervisor) -> Self {
        Self {
            supervisor,
            locks: NamedLocks::default(),
        }
    }

    pub async fn perform(&self, job: Job) -> Result<()> {
        let store = self.supervisor.store();
        let config = &self.supervisor.config.get();
        let lease = &job.lease;
        match job.payload()? {
            BoardJob::Work { task, dispatch } => self.run_step(task, dispatch, lease).await,
            BoardJob::Answered(task) => {
                retry_on_conflict(|| self.take_answer(config, task, lease)).await
            }
            BoardJob::Finalize(task) => finalize::run(store, config, task, lease).await,
            BoardJob::CheckGateway(task) => {
                retry_on_conflict(|| gateway_down::check(store, config, task, lease)).await
            }
            BoardJob::Diff(task, place) => {
                task_diff::post(store, config, task, &place, lease).await
            }
            BoardJob::Poll { task, failures } => {
                Box::pin(following::poll(&self.supervisor, task, failures, lease)).await
            }
            BoardJob::MergePullRequest { task, head, place } => {
                Box::pin(following::merge(
                    &self.supervisor,
                    task,
                    &head,
                    &place,
                    lease,
                ))
                .await
            }
            BoardJob::ClosePullRequest(task) => {
                Box::pin(following::close(&self.supervisor, task, lease)).await
            }
            BoardJob::Schedule => retry_on_conflict(|| self.schedule(config, None, lease)).await,
            BoardJob::Reschedule(task) => {
                retry_on_conflict(|| self.schedule(config, Some(task), lease)).await
            }
        }
    }

    async fn run_step(&self, task_id: TaskId, dispatch_id: String, lease: &Lease) -> Result<()> {
        let step = SupervisedStep {
            supervisor: &self.supervisor,
            locks: &self.locks,
            task_id,
            dispatch_id,
        };
        let span = tracing::info_span!("task", task = task_id.0);
        self.supervisor
            .supervise(&step, lease)
            .instrument(span)
            .await
    }

    /// Starts whatever can start. If a task is given, the scheduler looks at that one first.
    async fn schedule(&self, config: &Config, task: Option<TaskId>, lease: &Lease) -> Result<()> {
        let mut transaction = self.supervisor.store().begin();
        transaction.finish(lease);
        let mut board = BoardTransaction::open(&mut transaction, config).await?;
        if let Some(id) = task {
            let task = board.task(id).await?;
            board.put(task);
        }
        board.close().await?;
        transaction.commit().await
    }

    async fn take_answer(&self, config: &Config, id: TaskId, lease: &Lease) -> Result<()> {
        let store = self.supervisor.store();
        let mut transaction = store.begin();
        transaction.finish(lease);
        let mut board = BoardTransaction::open(&mut transaction, config).await?;
        let task = board.task(id).await?;
        if let BoardStatus::AwaitingApproval { approval, .. } = &task.status {
            let answer = approval::state(store, approval).await?;
            apply_answer(&mut board, task, answer).await?;
        }
        board.close().await?;
        transaction.commit().await
    }
}

/// An approval is either a question of the workflow, which is told the answer, or it is about a
/// tool call or a host in the middle of a step. Such a step goes on after a yes.
async fn apply_answer(
    board: &mut BoardTransaction<'_, '_>,
    mut task: Task,
    answer: ApprovalState,
) -> Result<()> {
    let is_workflow_question = matches!(task.run.step(), Step::Ask(_));
    let event = match answer {
        ApprovalState::Pending => return Ok(()),
        ApprovalState::Allowed(lead) if is_workflow_question => Event::Answered {
            allowed: true,
            by: lead.id.to_string(),
        },
        ApprovalState::Denied(lead) if is_workflow_question => Event::Answered {
            allowed: false,
            by: lead.id.to_string(),
        },
        ApprovalState::Allowed(_) => {
            task.status = BoardStatus::Ready;
            board.put(task);
            return Ok(());
        }
        ApprovalState::Denied(_) => {
            let denied_call = task.current_stage.last_tool_call.unwrap_or_default();
            Event::Blocked(BlockReason::Denied.because(denied_call))
        }
        ApprovalState::TimedOut | ApprovalState::Cancelled => {
            Event::Blocked(BlockReason::Unanswered.because(""))
        }
    };
    Ok(board.apply(task.id, event).await?)
}
