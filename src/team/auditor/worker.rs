//! Performs the auditor's jobs.

use std::sync::Arc;

use super::audit_run::AuditRun;
use super::{AuditJob, Home, applying, trigger};
use crate::jobs::Supervisor;
use crate::store::{Job, Result, retry_on_conflict};
use crate::team::board;

pub struct Auditor {
    pub supervisor: Supervisor,
    pub home: Arc<dyn Home>,
}

impl Auditor {
    pub async fn perform(&self, job: Job) -> Result<()> {
        let supervisor = &self.supervisor;
        let store = supervisor.store();
        let config = &supervisor.config.get();
        let lease = &job.lease;

        if job.queue() == board::ENDED {
            let task = job.payload()?;
            let attempt = || async {
                let mut transaction = store.begin();
                transaction.finish(lease);
                trigger::consider(&mut transaction, config, task).await?;
                transaction.commit().await
            };
            return retry_on_conflict(attempt).await;
        }
        match job.payload()? {
            AuditJob::Audit { id, .. } => {
                Box::pin(supervisor.supervise(&AuditRun { supervisor, id }, lease)).await
            }
            AuditJob::Apply { proposal, asked_in } => {
                // Two proposals may be for the same file.
                static WRITING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
                let _alone = WRITING.lock().await;
                let applying =
                    applying::perform(store, config, &*self.home, proposal, &asked_in, lease);
                Box::pin(applying).await
            }
        }
    }
}
