//! Performs the board's jobs.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::OwnedMutexGuard;
use tracing::Instrument;

use super::step_run::StepRun;
use super::task::{Status, Task};
use super::{BoardJob, BoardTransaction};
use crate::agent::policy::approval::{self, ApprovalState};
use crate::base::lock;
use crate::config::{Config, TaskId};
use crate::jobs::Supervisor;
use crate::store::{Job, Lease, Result, Store, retry_on_conflict};
use crate::team::workflow::{BlockReason, Event, Step};

pub struct BoardRunner {
    pub(super) supervisor: Supervisor,
    /// For the checkouts that tasks share. There are a few for each project.
    locks: Mutex<HashMap<String, Arc<tokio::sync::Mutex<()>>>>,
}

impl BoardRunner {
    pub fn new(supervisor: Supervisor) -> Self {
        Self {
            supervisor,
            locks: Mutex::default(),
        }
    }

    pub(super) fn store(&self) -> &Store {
        self.supervisor.store()
    }

    pub(super) async fn take_turns_at(&self, name: &str) -> OwnedMutexGuard<()> {
        let shared = lock(&self.locks).entry(name.into()).or_default().clone();
        shared.lock_owned().await
    }

    pub async fn perform(&self, job: Job) -> Result<()> {
        let config = &self.supervisor.config.get();
        let lease = &job.lease;
        match job.payload()? {
            BoardJob::Work { task, dispatch } => {
                let run = StepRun {
                    workers: self,
                    task,
                    dispatch,
                };
                let span = tracing::info_span!("task", task = task.0);
                self.supervisor
                    .supervise(&run, lease)
                    .instrument(span)
                    .await
            }
            BoardJob::Answered(task) => {
                retry_on_conflict(|| self.take_answer(config, task, lease)).await
            }
            BoardJob::Tidy(task) => self.tidy(config, task, lease).await,
            BoardJob::Watch(task) => {
                retry_on_conflict(|| super::absence::look(self.store(), config, task, lease)).await
            }
            BoardJob::Schedule => retry_on_conflict(|| self.schedule(config, None, lease)).await,
            BoardJob::Reschedule(task) => {
                retry_on_conflict(|| self.schedule(config, Some(task), lease)).await
            }
        }
    }

    /// Starts whatever can start, having taken a fresh look at `task`.
    async fn schedule(&self, config: &Config, task: Option<TaskId>, lease: &Lease) -> Result<()> {
        let mut transaction = self.store().begin();
        transaction.finish(lease);
        let mut desk = BoardTransaction::open(&mut transaction, config).await?;
        if let Some(id) = task {
            let task = desk.task(id).await?;
            desk.put(task);
        }
        desk.close().await?;
        transaction.commit().await
    }

    async fn take_answer(&self, config: &Config, id: TaskId, lease: &Lease) -> Result<()> {
        let mut transaction = self.store().begin();
        transaction.finish(lease);
        let mut desk = BoardTransaction::open(&mut transaction, config).await?;
        let task = desk.task(id).await?;
        if let Status::Asking { approval, .. } = &task.status {
            let is_its_own = matches!(task.run.step(), Step::Ask(_));
            match approval::state(self.store(), approval).await? {
                ApprovalState::Pending => {}
                ApprovalState::Allowed(lead) if is_its_own => {
                    desk.apply(
                        id,
                        Event::Answered {
                            allowed: true,
                            by: lead.id.to_string(),
                        },
                    )
                    .await?
                }
                ApprovalState::Denied(lead) if is_its_own => {
                    desk.apply(
                        id,
                        Event::Answered {
                            allowed: false,
                            by: lead.id.to_string(),
                        },
                    )
                    .await?
                }
                ApprovalState::Allowed(_) => desk.put(Task {
                    status: Status::Ready,
                    ..task
                }),
                ApprovalState::Denied(_) => {
                    desk.apply(
                        id,
                        Event::Blocked(
                            BlockReason::Denied
                                .because(task.current_stage.last_tool_call.unwrap_or_default()),
                        ),
                    )
                    .await?
                }
                ApprovalState::TimedOut | ApprovalState::Cancelled => {
                    desk.apply(id, Event::Blocked(BlockReason::Unanswered.because("")))
                        .await?
                }
            }
        }
        desk.close().await?;
        transaction.commit().await
    }
}
