//! Lists, stops and continues the debates that belong to no task.

use async_trait::async_trait;

use super::docket::DebateIndex;
use super::job::close_as_failed;
use super::queue::{DebateJob, QUEUE};
use super::record::DebateRecord;
use crate::agent::Failure;
use crate::chat::Epochs;
use crate::config::{BotId, ChatId, Config};
use crate::jobs::Pause;
use crate::jobs::control::{Activity, ChatScope, Continued, JobKind, Selection, Stopped};
use crate::store::{Commit, Job, Result, Store, Transaction, retry_on_conflict};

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
        activity.debates = DebateIndex::under_way(store, chat).await?;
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
        _config: &Config,
        job: &Job,
    ) -> Result<()> {
        if !job.queue().starts_with(QUEUE) {
            return Ok(());
        }
        let DebateJob::Hold(number) = job.payload()? else {
            return Ok(());
        };
        let docket = DebateIndex::read(transaction).await?;
        if docket.entry(number).is_some()
            && let Some(record) = DebateRecord::read(transaction, number).await?
        {
            close_as_failed(transaction, docket, &record, &Failure::Internal);
        }
        Ok(())
    }

    async fn continue_in(
        &self,
        chat: &mut ChatScope<'_, '_>,
        _selection: Selection,
        continued: &mut Continued,
    ) -> Result<()> {
        let pauses = [Pause::DailyBudget, Pause::TaskBudget, Pause::Quota];
        let woken = DebateIndex::wake(chat.transaction, &pauses, Some(&chat.place.chat)).await?;
        continued.anything |= !woken.is_empty();
        Ok(())
    }

    async fn renew_daily_budget(&self, store: &Store, _config: &Config) -> Result<()> {
        let attempt = || async {
            let mut transaction = store.begin();
            DebateIndex::wake(&mut transaction, &[Pause::DailyBudget], None).await?;
            transaction.commit().await
        };
        retry_on_conflict(attempt).await
    }

    fn end_halt(&self, commit: &mut Commit) {
        commit.enqueue(QUEUE, &DebateJob::EndHalt);
    }
}
