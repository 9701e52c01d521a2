//! Hands each job to whoever owns its queue.

use std::sync::Arc;

use super::retention;
use crate::agent::policy::approval;
use crate::chat::{Chats, outbox};
use crate::config::Current;
use crate::store::{Error, Job, Result, Store};
use crate::team::auditor::{self, Auditor};
use crate::team::board::{self, Workers};
use crate::team::debate::{self, Sittings};
use crate::team::room::{self, Turns, pausing, queueing};
use crate::team::routine;

pub struct Jobs {
    pub store: Store,
    pub config: Current,
    pub chats: Arc<Chats>,
    pub turns: Turns,
    pub tasks: Workers,
    pub debates: Sittings,
    pub auditor: Auditor,
}

impl Jobs {
    pub async fn perform(self: Arc<Self>, job: Job) -> Result<()> {
        match job.queue() {
            queue if queue.starts_with(room::QUEUE) => Box::pin(self.turns.take(job)).await,
            queue if queue.starts_with(outbox::QUEUE) => Box::pin(self.chats.deliver(job)).await,
            queue if queue.starts_with(approval::QUEUE) => {
                Box::pin(approval::expire(&self.store, &job)).await
            }
            queue if queue.starts_with(board::QUEUE) => Box::pin(self.tasks.perform(job)).await,
            queue if queue.starts_with(auditor::QUEUE) => Box::pin(self.auditor.perform(job)).await,
            queue if queue.starts_with(routine::QUEUE) => {
                Box::pin(routine::perform(&self.store, &self.config.get(), &job)).await
            }
            queue if queue.starts_with(debate::QUEUE) => Box::pin(self.debates.perform(job)).await,
            queue if queue.starts_with(queueing::QUEUE) => {
                Box::pin(queueing::perform(&self.store, &job)).await
            }
            retention::QUEUE => {
                Box::pin(retention::perform(&self.store, &self.config.get(), &job)).await
            }
            // At midnight, and when a lead raises the budget.
            pausing::QUEUE => {
                Box::pin(self.debates.budget_renewed()).await?;
                Box::pin(self.tasks.budget_renewed()).await?;
                Box::pin(self.auditor.budget_renewed()).await?;
                Box::pin(pausing::perform(&self.store, &self.config.get(), &job)).await
            }
            queue => Err(Error::Unreadable {
                key: queue.into(),
                reason: "this botfleet has no such job".into(),
            }),
        }
    }
}
