//! The job of a debate that belongs to no task. Each has one queue, so two runs of it never
//! overlap.

use async_trait::async_trait;
use tracing::Instrument;

use super::docket::DebateIndex;
use super::queue::DebateJob;
use super::record::{Debate, DebateRecord};
use super::sitting::{DebateOutcome, hold};
use super::venue::Venue;
use crate::agent::{AgentBuilder, Failure, Interruption, RunContext, RunResult};
use crate::chat::{Epochs, outbox};
use crate::jobs::{Outcome, Pause, Supervised, Supervisor, notices};
use crate::store::{Commit, Job, Lease, Result, Transaction, retry_on_conflict};

pub async fn perform(supervisor: &Supervisor, job: Job) -> Result<()> {
    match job.payload()? {
        DebateJob::Hold(number) => {
            let run = DebateRun { supervisor, number };
            let span = tracing::info_span!("debate", debate = number);
            supervisor
                .supervise(&run, &job.lease)
                .instrument(span)
                .await
        }
        DebateJob::EndHalt => {
            let attempt = || async {
                let mut transaction = supervisor.store().begin();
                transaction.finish(&job.lease);
                DebateIndex::wake(&mut transaction, &[Pause::Halted], None).await?;
                transaction.commit().await
            };
            retry_on_conflict(attempt).await
        }
    }
}

struct DebateRun<'a> {
    supervisor: &'a Supervisor,
    number: u64,
}

#[async_trait]
impl Supervised for DebateRun<'_> {
    type State = DebateRecord;
    type Output = DebateOutcome;

    const MAX_CRASHES: u8 = 3;

    async fn begin(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, DebateRecord)>> {
        let Some(debate) = Debate::load(self.supervisor.store(), self.number).await? else {
            return Ok(None);
        };
        // Read before the index, so that a stop between the two reads shows in one or the other.
        let epochs = Epochs::read(transaction, &debate.record.place.chat).await?;
        let mut docket = DebateIndex::read(transaction).await?;
        let Some(open) = docket.entry(self.number) else {
            return Ok(None);
        };
        if open.pause.is_some() {
            return Ok(None);
        }
        if epochs.halted().is_some() {
            docket.pause(self.number, Pause::Halted);
            docket.save(transaction);
            return Ok(None);
        }

        let record = &debate.record;
        let context = RunContext::new(
            format!("debate-{}", self.number),
            record.chair.clone(),
            record.place.clone(),
            epochs.stamp(&record.chair),
            lease.clone(),
            self.supervisor.config.get(),
        );
        context.meter.carry_over(debate.spent() - open.forgiven);
        Ok(Some((context, debate.record)))
    }

    async fn work(&self, context: &RunContext, record: &DebateRecord) -> RunResult<DebateOutcome> {
        self.fetch_background(record, &context.lease).await?;
        let chair = AgentBuilder::load(&self.supervisor.services, context).await?;
        let environment = chair.chat_environment();
        let venue = Venue::new(chair, environment).await?;
        hold(&venue, &record.motion).await
    }

    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        record: &DebateRecord,
        outcome: &Outcome<DebateOutcome>,
    ) -> Result<()> {
        // A debate that has come to its end has stored and posted that itself.
        let interruption = match outcome {
            Ok(DebateOutcome::Verdict(verdict)) => {
                tracing::info!(confidence = verdict.confidence, "decided");
                return Ok(());
            }
            Ok(DebateOutcome::NoVerdict(why)) => {
                tracing::info!(why, "no verdict");
                return Ok(());
            }
            Err(interruption) => interruption,
        };
        let mut docket = DebateIndex::read(transaction).await?;
        if docket.entry(self.number).is_none() {
            // A stop has closed it.
            return Ok(());
        }
        match interruption {
            Interruption::Paused(limit) => {
                docket.pause(self.number, limit.into());
                docket.save(transaction);
                outbox::post(
                    transaction,
                    &record.delivery(notices::paused(limit, context)),
                );
            }
            // A halt. The next job sees whether it still lasts.
            Interruption::Stopped | Interruption::Parked(_) => {
                DebateJob::enqueue_hold(transaction, record);
            }
            Interruption::Failed(failure) => close_as_failed(transaction, docket, record, failure),
        }
        Ok(())
    }

    async fn is_wanted(&self, _context: &RunContext) -> Result<bool> {
        let docket = DebateIndex::read(&mut self.supervisor.store().begin()).await?;
        Ok(docket.entry(self.number).is_some())
    }
}

impl DebateRun<'_> {
    /// Here and not in the command, which must not wait for a platform.
    async fn fetch_background(&self, record: &DebateRecord, lease: &Lease) -> Result<()> {
        let Some(quote) = &record.quote else {
            return Ok(());
        };
        let quoted = self
            .supervisor
            .chats
            .resolve_quote(&record.place, quote)
            .await?;
        let mut record = record.clone();
        record.quote = None;
        record.motion.background = quoted.map(|message| message.text).unwrap_or_default();

        let mut commit = Commit::default();
        commit.require_lease(lease);
        record.save(&mut commit);
        self.supervisor.store().commit(commit).await
    }
}

/// Closes a debate that cannot be held, with a card that says why and offers another try.
pub(super) fn close_as_failed(
    commit: &mut Commit,
    mut docket: DebateIndex,
    record: &DebateRecord,
    failure: &Failure,
) {
    docket.strike(record.number);
    docket.save(commit);
    let retry = format!("/debate retry {}", record.number);
    let card = notices::failed(failure, record.chair.as_str()).with_button("ask_again", &retry);
    outbox::post(commit, &record.delivery(card));
}
