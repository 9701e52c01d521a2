//! The job of a debate that is no stage of a task. Each debate has a queue of its own, so two runs
//! of it never overlap.

use async_trait::async_trait;
use tracing::Instrument;

use super::index::DebateIndex;
use super::queue::DebateJob;
use super::record::{Debate, DebateRecord};
use super::run::{DebateOutcome, run};
use super::setup::DebateSetup;
use crate::agent::{AgentBuilder, Failure, Interruption, RunContext, RunResult};
use crate::chat::{Epochs, outbox};
use crate::jobs::{Outcome, Pause, Supervised, Supervisor, notices};
use crate::store::{Commit, Job, Lease, Result, Transaction, retry_on_conflict};

/// Performs one job from a debate's queue.
pub async fn perform(supervisor: &Supervisor, job: Job) -> Result<()> {
    match job.payload()? {
        DebateJob::Run(number) => {
            let debate_run = DebateRun { supervisor, number };
            let span = tracing::info_span!("debate", debate = number);
            supervisor
                .supervise(&debate_run, &job.lease)
                .instrument(span)
                .await
        }
        DebateJob::EndHalt => {
            let attempt = || async {
                let mut transaction = supervisor.store().begin();
                transaction.finish(&job.lease);
                DebateIndex::unpause(&mut transaction, &[Pause::Halted], None).await?;
                transaction.commit().await
            };
            retry_on_conflict(attempt).await
        }
    }
}

/// One debate as a supervised job.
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
        // The epochs are read first, so that a stop between the two reads shows in one of them.
        let epochs = Epochs::read(transaction, &debate.record.place.chat).await?;
        let mut index = DebateIndex::read(transaction).await?;
        let Some(open) = index.find_open(self.number) else {
            return Ok(None);
        };
        if open.pause.is_some() {
            return Ok(None);
        }
        if epochs.current_halt().is_some() {
            index.pause(self.number, Pause::Halted);
            index.save(transaction);
            return Ok(None);
        }

        let record = &debate.record;
        let context = RunContext::new(
            format!("debate-{}", self.number),
            record.chair.clone(),
            record.place.clone(),
            epochs.snapshot(&record.chair),
            lease.clone(),
            self.supervisor.config.get(),
        );
        context
            .meter
            .carry_over(debate.spent() - open.budget_baseline);
        Ok(Some((context, debate.record)))
    }

    async fn work(&self, context: &RunContext, record: &DebateRecord) -> RunResult<DebateOutcome> {
        self.fetch_background(record, &context.lease).await?;
        let chair = AgentBuilder::load(&self.supervisor.services, context).await?;
        let environment = chair.chat_environment();
        let setup = DebateSetup::new(chair, environment).await?;
        run(&setup, &record.motion).await
    }

    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        record: &DebateRecord,
        outcome: &Outcome<DebateOutcome>,
    ) -> Result<()> {
        let Err(interruption) = outcome else {
            // A debate that has come to its end has stored and posted that itself.
            return Ok(());
        };
        let mut index = DebateIndex::read(transaction).await?;
        if index.find_open(self.number).is_none() {
            // A stop has closed it.
            return Ok(());
        }
        match interruption {
            Interruption::Paused(limit) => {
                index.pause(self.number, limit.into());
                index.save(transaction);
                let card = notices::paused(limit, context);
                outbox::post(transaction, &record.delivery(card));
            }
            // It is still open, so this was a halt. The next job pauses it if the halt lasts.
            Interruption::Stopped | Interruption::Parked(_) => {
                DebateJob::enqueue_run(transaction, record);
            }
            Interruption::Failed(failure) => close_as_failed(transaction, index, record, failure),
        }
        Ok(())
    }

    fn log_outcome(&self, _record: &DebateRecord, outcome: &Outcome<DebateOutcome>) {
        match outcome {
            Ok(DebateOutcome::Verdict(verdict)) => {
                tracing::info!(confidence = verdict.confidence, "decided")
            }
            Ok(DebateOutcome::NoVerdict(why)) => tracing::info!(why, "no verdict"),
            Err(_) => {}
        }
    }

    async fn is_wanted(&self, _context: &RunContext) -> Result<bool> {
        let index = DebateIndex::read(&mut self.supervisor.store().begin()).await?;
        Ok(index.find_open(self.number).is_some())
    }
}

impl DebateRun<'_> {
    /// Makes the quoted message the debate's background. The `/debate` command cannot do this,
    /// since it must not wait for a chat platform.
    async fn fetch_background(&self, record: &DebateRecord, lease: &Lease) -> Result<()> {
        let Some(quote) = &record.quote else {
            return Ok(());
        };
        let chats = &self.supervisor.chats;
        let quoted = chats.resolve_quote(&record.place, quote).await?;
        let mut record = record.clone();
        record.quote = None;
        record.motion.background = quoted.map(|message| message.text).unwrap_or_default();

        let mut commit = Commit::default();
        commit.require_lease(lease);
        record.save(&mut commit);
        self.supervisor.store().commit(commit).await
    }
}

/// Closes a debate that cannot be run, with a card that says why and offers another try.
pub(super) fn close_as_failed(
    commit: &mut Commit,
    mut index: DebateIndex,
    record: &DebateRecord,
    failure: &Failure,
) {
    index.remove(record.number);
    index.save(commit);
    let retry_command = format!("/debate retry {}", record.number);
    let card =
        notices::failed(failure, record.chair.as_str()).with_button("ask_again", &retry_command);
    outbox::post(commit, &record.delivery(card));
}
