//! The job behind `/compress`. It waits in the conversation's queue, so that no turn runs beside
//! it.

use async_trait::async_trait;
use futures_util::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::turn::{Payload, QUEUE};
use crate::agent::{
    AgentBuilder, Failure, History, Interruption, RequiredEnding, RunContext, RunResult,
};

use crate::base::time::{DAY, Timestamp};
use crate::chat::outbox::{self, Delivery};
use crate::chat::{Card, EpochSnapshot, Epochs, Place, Text};
use crate::config::{BotId, ChatId, Config, MAX_BOTS};
use crate::jobs::control::{Activity, ChatScope, JobKind, Stopped};
use crate::jobs::{Outcome, Supervised, Supervisor, notices};
use crate::store::{Collection, Commit, Job, Key, Lease, Result, Store, Transaction};

/// The compressions that have been asked for and have not ended, since queues cannot be listed.
const PENDING: Collection<CompressJob> = Collection::new("compression:");

/// Has a bot replace its history of one conversation with a summary.
#[derive(Serialize, Deserialize)]
pub struct CompressJob {
    pub bot: BotId,
    pub place: Place,
    pub stamp: EpochSnapshot,
}

impl CompressJob {
    pub fn enqueue(self, commit: &mut Commit) {
        commit.put_until(&self.pending_key(), &self, Timestamp::now() + DAY);
        let queue = queue_of(&self.place);
        commit.enqueue(&queue, &Payload::Compress(Box::new(self)));
    }

    pub(super) async fn is_pending(store: &Store, place: &Place) -> Result<bool> {
        let jobs = store.queued(&queue_of(place), 2 * MAX_BOTS).await?;
        Ok(jobs.iter().any(|job| matches!(job, Payload::Compress(_))))
    }

    fn pending_key(&self) -> Key<Self> {
        PENDING.key(format!("{}:{}", self.place.conversation(), self.bot))
    }

    fn end(&self, commit: &mut Commit, card: Option<Card>) {
        commit.delete(&self.pending_key());
        if let Some(card) = card {
            outbox::post(
                commit,
                &Delivery::new(&self.place, card.with_author(&self.bot)),
            );
        }
    }
}

fn queue_of(place: &Place) -> String {
    format!("{QUEUE}{}", place.conversation())
}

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
        let CompressJob { bot, place, stamp } = self.job;
        let context = RunContext::new(
            format!("compress-{}-{bot}", place.conversation()),
            bot.clone(),
            place.clone(),
            stamp.clone(),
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
        self.job.end(transaction, card);
        Ok(())
    }
}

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
        activity
            .running
            .extend(compressing_bots(store, chat).await?);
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
        if job.queue().starts_with(QUEUE)
            && let Payload::Compress(job) = job.payload()?
        {
            let card = notices::failed(&Failure::Internal, job.bot.as_str());
            job.end(transaction, Some(card));
        }
        Ok(())
    }
}

/// A bot once for each of its compressions that no stored stop has voided.
async fn compressing_bots(store: &Store, chat: Option<&ChatId>) -> Result<Vec<BotId>> {
    let mut bots = Vec::new();
    let collection = PENDING;
    let mut pending = store.each(&collection);
    while let Some((_, job)) = pending.try_next().await? {
        let is_meant = chat.is_none_or(|chat| job.place.chat == *chat);
        if is_meant && !job.stamp.is_void(store, &job.place.chat).await? {
            bots.push(job.bot);
        }
    }
    Ok(bots)
}
