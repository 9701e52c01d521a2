//! Lists, stops and continues audits.

use async_trait::async_trait;

use super::queue::{AuditJob, QUEUE_PREFIX};
use super::{audit_run, index};
use crate::agent::Failure;
use crate::chat::Epochs;
use crate::config::{BotId, ChatId, Config};
use crate::jobs::control::{Activity, ChatScope, Continued, JobKind, Selection, Stopped};
use crate::store::{Job, Result, Store, Transaction, retry_on_conflict};
use crate::team::board;

/// Audits as a kind of job, for `/status`, `/stop` and the like.
pub struct Audits;

#[async_trait]
impl JobKind for Audits {
    async fn list(
        &self,
        store: &Store,
        _epochs: &Epochs,
        chat: Option<&ChatId>,
        activity: &mut Activity,
    ) -> Result<()> {
        activity.audits = index::count_running(store, chat).await?;
        Ok(())
    }

    /// Only counts them, since the stop's new epoch is what ends them. An audit is the gateway's
    /// own work, so stopping some of the bots does not end it.
    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()> {
        let running =
            index::count_running(chat.transaction.store(), Some(&chat.place.chat)).await?;
        if bots.is_empty() {
            stopped.jobs.audits = running;
        } else {
            stopped.others_go_on |= running > 0;
        }
        Ok(())
    }

    async fn give_up(
        &self,
        transaction: &mut Transaction<'_>,
        _config: &Config,
        job: &Job,
    ) -> Result<()> {
        if !job.queue().starts_with(QUEUE_PREFIX) || job.queue() == board::ENDED_TASKS_QUEUE {
            return Ok(());
        }
        let AuditJob::Audit { id, .. } = job.payload()? else {
            return Ok(());
        };
        if let Some(audit) = index::find(transaction, |audit| audit.id == id).await? {
            audit_run::post_failure(transaction, &audit, &Failure::Internal);
            audit_run::close(transaction, &audit).await?;
        }
        Ok(())
    }

    async fn continue_in(
        &self,
        chat: &mut ChatScope<'_, '_>,
        _selection: Selection,
        continued: &mut Continued,
    ) -> Result<()> {
        continued.anything |= index::unpause_in_chat(chat.transaction, &chat.place.chat).await?;
        Ok(())
    }

    async fn renew_daily_budget(&self, store: &Store, _config: &Config) -> Result<()> {
        let attempt = || async {
            let mut transaction = store.begin();
            index::unpause_for_new_day(&mut transaction).await?;
            transaction.commit().await
        };
        retry_on_conflict(attempt).await
    }
}
