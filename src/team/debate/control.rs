//! Lists, stops and continues the debates that are no stage of a task.

use async_trait::async_trait;

use super::index::DebateIndex;
use super::job::close_as_failed;
use super::queue::{DebateJob, QUEUE_PREFIX};
use super::record::DebateRecord;
use crate::agent::Failure;
use crate::chat::Epochs;
use crate::config::{BotId, ChatId, Config};
use crate::jobs::control::{Activity, ChatScope, Continued, JobKind, Selection, Stopped};
use crate::jobs::{Pause, notices};
use crate::store::{Commit, Job, Result, Store, Transaction, retry_on_conflict, skip_unreadable};

/// Debates as a kind of job, for `/status`, `/stop` and the like.
pub struct Debates;

#[async_trait]
impl JobKind for Debates {
    async fn list(
        &self,
        store: &Store,
        _epochs: &Epochs,
        chat: Option<&ChatId>,
        activity: &mut Activity,
    ) -> Result<()> {
        activity.debates = DebateIndex::list_running(store, chat).await?;
        Ok(())
    }

    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()> {
        stopped.jobs.debates = DebateIndex::stop(chat.transaction, &chat.place.chat, bots).await?;
        Ok(())
    }

    async fn give_up(
        &self,
        transaction: &mut Transaction<'_>,
        config: &Config,
        job: &Job,
    ) -> Result<()> {
        if !job.queue().starts_with(QUEUE_PREFIX) {
            return Ok(());
        }
        let DebateJob::Run(number) = job.payload()? else {
            return Ok(());
        };
        let mut index = DebateIndex::read(transaction).await?;
        let Some(open) = index.find_open(number) else {
            return Ok(());
        };
        let record = skip_unreadable(DebateRecord::read(transaction, number).await)?;
        if let Some(record) = record.flatten() {
            close_as_failed(transaction, index, &record, &Failure::Internal);
            return Ok(());
        }

        // Its own record is what is damaged, so there is nothing to retry.
        let card = notices::failed(&Failure::Internal, &format!("/debate {number}"));
        notices::post_to_chat(transaction, config, &open.chat, card);
        index.remove(number);
        index.save(transaction);
        Ok(())
    }

    async fn continue_in(
        &self,
        chat: &mut ChatScope<'_, '_>,
        _selection: Selection,
        continued: &mut Continued,
    ) -> Result<()> {
        let pauses = [Pause::DailyBudget, Pause::TaskBudget, Pause::Quota];
        let unpaused =
            DebateIndex::unpause(chat.transaction, &pauses, Some(&chat.place.chat)).await?;
        continued.anything |= !unpaused.is_empty();
        Ok(())
    }

    async fn renew_daily_budget(&self, store: &Store, _config: &Config) -> Result<()> {
        let attempt = || async {
            let mut transaction = store.begin();
            DebateIndex::unpause(&mut transaction, &[Pause::DailyBudget], None).await?;
            transaction.commit().await
        };
        retry_on_conflict(attempt).await
    }

    fn end_halt(&self, commit: &mut Commit) {
        commit.enqueue(QUEUE_PREFIX, &DebateJob::EndHalt);
    }
}
