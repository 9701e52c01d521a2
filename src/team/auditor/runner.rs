//! Performs the auditor's jobs: deciding on an automatic audit, running an audit, and applying a
//! proposal.

use std::sync::Arc;

use tokio::sync::Mutex;

use super::apply::{self, HomeReloader};
use super::audit_run::AuditRun;
use super::queue::AuditJob;
use super::trigger;
use crate::jobs::Supervisor;
use crate::store::{Job, Result, retry_on_conflict};
use crate::team::board;

/// Held while a proposal is applied, since two proposals may be for the same file.
static APPLY_LOCK: Mutex<()> = Mutex::const_new(());

/// Performs the jobs in the auditor's queues.
pub struct AuditRunner {
    pub supervisor: Supervisor,
    pub home: Arc<dyn HomeReloader>,
}

impl AuditRunner {
    pub async fn perform(&self, job: Job) -> Result<()> {
        let supervisor = &self.supervisor;
        let store = supervisor.store();
        let config = &supervisor.config.get();
        let lease = &job.lease;

        if job.queue() == board::ENDED_TASKS_QUEUE {
            let ended_task = job.payload()?;
            let attempt = || async {
                let mut transaction = store.begin();
                transaction.finish(lease);
                trigger::start_audit_if_due(&mut transaction, config, ended_task).await?;
                transaction.commit().await
            };
            return retry_on_conflict(attempt).await;
        }

        match job.payload()? {
            AuditJob::Audit { id, .. } => {
                let audit_run = AuditRun { supervisor, id };
                Box::pin(supervisor.supervise(&audit_run, lease)).await
            }
            AuditJob::Apply { proposal, asked_in } => {
                let _guard = APPLY_LOCK.lock().await;
                let applying =
                    apply::perform(store, config, &*self.home, proposal, &asked_in, lease);
                Box::pin(applying).await
            }
        }
    }
}
