//! Passes each job to the module that owns its queue. A new kind of job needs a branch here.

use std::sync::Arc;

use super::retention;
use crate::agent::policy::approval;
use crate::api::inbox::{Inbox, gathering};
use crate::chat::outbox;
use crate::jobs::{Supervisor, pause};
use crate::store::{Error, Job, Result};
use crate::team::auditor::{self, AuditRunner};
use crate::team::board::{self, BoardRunner};
use crate::team::room::{self, TurnRunner, wait_notice};
use crate::team::{JOB_KINDS, debate, routine};

/// Holds everything that is needed to perform any job.
pub struct JobRouter {
    pub supervisor: Supervisor,
    pub turns: TurnRunner,
    pub tasks: BoardRunner,
    pub auditor: AuditRunner,
    pub inbox: Arc<Inbox>,
}

impl JobRouter {
    /// Performs one job. Each branch's future is boxed, so that a small job does not take as much
    /// memory as the largest.
    pub async fn perform(self: Arc<Self>, job: Job) -> Result<()> {
        let store = self.supervisor.store();
        let config = &self.supervisor.config.get();
        let queue = job.queue();
        if queue.starts_with(room::QUEUE_PREFIX) {
            Box::pin(self.turns.perform(job)).await
        } else if queue.starts_with(outbox::QUEUE_PREFIX) {
            Box::pin(self.supervisor.chats.deliver(job)).await
        } else if queue.starts_with(approval::QUEUE_PREFIX) {
            Box::pin(approval::expire(store, &job)).await
        } else if queue.starts_with(board::QUEUE_PREFIX) {
            Box::pin(self.tasks.perform(job)).await
        } else if queue.starts_with(auditor::QUEUE_PREFIX) {
            Box::pin(self.auditor.perform(job)).await
        } else if queue.starts_with(routine::QUEUE_PREFIX) {
            Box::pin(routine::run_job(store, config, &job)).await
        } else if queue.starts_with(debate::QUEUE_PREFIX) {
            Box::pin(debate::perform(&self.supervisor, job)).await
        } else if queue.starts_with(wait_notice::QUEUE_PREFIX) {
            Box::pin(wait_notice::run_job(store, &job)).await
        } else if queue.starts_with(gathering::QUEUE_PREFIX) {
            Box::pin(self.inbox.handle_gathered(&job)).await
        } else if queue == retention::QUEUE {
            Box::pin(retention::perform(store, config, &job)).await
        } else if queue == pause::BUDGET_RENEWAL_QUEUE {
            Box::pin(JOB_KINDS.renew_daily_budget(store, config, &job)).await
        } else {
            Err(Error::Unreadable {
                key: queue.into(),
                reason: "this botfleet has no such job".into(),
            })
        }
    }

    /// Ends a job that keeps failing.
    pub async fn give_up(self: Arc<Self>, job: Job) -> Result<()> {
        let config = self.supervisor.config.get();
        Box::pin(JOB_KINDS.give_up(self.supervisor.store(), &config, &job)).await
    }
}
