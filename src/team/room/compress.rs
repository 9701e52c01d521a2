//! Runs, lists and stops the job behind `/compress`.

use async_trait::async_trait;
use futures_util::TryStreamExt;

use super::job::{CompressJob, ConversationJob, PENDING_COMPRESSIONS, QUEUE_PREFIX};
use crate::agent::{
    AgentBuilder, Failure, History, Interruption, RequiredEnding, RunContext, RunResult,
};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, Epochs, Text};
use crate::config::{BotId, ChatId, Config};
use crate::jobs::control::{Activity, ChatScope, JobKind, Stopped};
use crate::jobs::{Outcome, Supervised, Supervisor, notices};
use crate::store::{Commit, Job, Lease, Result, Store, Transaction};

/// One compression, as the supervisor runs it.
pub(super) struct CompressRun<'a> {
    pub supervisor: &'a Supervisor,
    pub job: &'a CompressJob,
}

#[async_trait]
impl Supervised for CompressRun<'_> {
    type State = ();
    /// The history's tokens before and after.
    type Output = (usize, usize);

    const MAX_CRASHES: u8 = 2;

    async fn begin(
        &self,
        _transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, ())>> {
        let CompressJob { bot, place, .. } = self.job;
        let context = RunContext::new(
            format!("compress-{}", self.job.id),
            bot.clone(),
            place.clone(),
            self.job.epoch_snapshot.clone(),
            lease.clone(),
            self.supervisor.config.get(),
        );
        Ok(Some((context, ())))
    }

    async fn work(&self, context: &RunContext, _state: &()) -> RunResult<(usize, usize)> {
        let builder = AgentBuilder::load(&self.supervisor.services, context).await?;
        let model = builder.own_model().await?;
        let agent = builder
            .build_for_chat(model.clone(), RequiredEnding::Anything)
            .await?;
        let mut history = History::load(
            self.supervisor.store(),
            &context.place.conversation(),
            &context.bot,
            context.config.store.keep_entries,
        )
        .await?;
        agent.compress(&model, &mut history).await
    }

    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        _state: &(),
        outcome: &Outcome<(usize, usize)>,
    ) -> Result<()> {
        let card = match outcome {
            Ok((before, after)) => {
                let text = Text::new("compressed").with("before", before);
                Some(Card::info(text.with("after", after)))
            }
            Err(Interruption::Failed(failure)) => {
                Some(notices::failed(failure, context.bot.as_str()))
            }
            Err(Interruption::Paused(_)) => Some(Card::warning(Text::new("not_compressed"))),
            Err(Interruption::Stopped | Interruption::Parked(_)) => None,
        };
        finish(transaction, self.job, card);
        Ok(())
    }
}

/// Notes that a compression has ended, and tells its chat how.
fn finish(commit: &mut Commit, job: &CompressJob, card: Option<Card>) {
    commit.delete(&job.pending_key());
    if let Some(card) = card {
        let delivery = Delivery::new(&job.place, card.with_author(&job.bot));
        outbox::post(commit, &delivery);
    }
}

/// Compressions, as a kind of job.
pub struct Compressions;

#[async_trait]
impl JobKind for Compressions {
    async fn list(
        &self,
        store: &Store,
        _epochs: &Epochs,
        chat: Option<&ChatId>,
        activity: &mut Activity,
    ) -> Result<()> {
        let bots = compressing_bots(store, chat).await?;
        activity.running.extend(bots);
        Ok(())
    }

    async fn stop(
        &self,
        chat: &mut ChatScope<'_, '_>,
        bots: &[BotId],
        stopped: &mut Stopped,
    ) -> Result<()> {
        for bot in compressing_bots(chat.transaction.store(), Some(&chat.place.chat)).await? {
            if bots.is_empty() || bots.contains(&bot) {
                stopped.jobs.running.push(bot);
            } else {
                stopped.others_go_on = true;
            }
        }
        Ok(())
    }

    async fn give_up(
        &self,
        transaction: &mut Transaction<'_>,
        _config: &Config,
        job: &Job,
    ) -> Result<()> {
        if job.queue().starts_with(QUEUE_PREFIX)
            && let ConversationJob::Compress(job) = job.payload()?
        {
            let card = notices::failed(&Failure::Internal, job.bot.as_str());
            finish(transaction, &job, Some(card));
        }
        Ok(())
    }
}

/// A bot once for each of its compressions that no stored stop has voided.
async fn compressing_bots(store: &Store, chat: Option<&ChatId>) -> Result<Vec<BotId>> {
    let mut bots = Vec::new();
    let collection = PENDING_COMPRESSIONS;
    let mut pending = store.each(&collection);
    while let Some((_, job)) = pending.try_next().await? {
        let is_in_scope = chat.is_none_or(|chat| job.place.chat == *chat);
        if is_in_scope && !job.epoch_snapshot.is_void(store, &job.place.chat).await? {
            bots.push(job.bot);
        }
    }
    Ok(bots)
}
