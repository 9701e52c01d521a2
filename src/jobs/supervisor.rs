//! The one lifecycle of a long job: begin in a commit, work, and conclude in a commit.
//!
//! A kind of job says what those three steps are. The supervisor does the rest for all of them: it
//! watches for stops and for the gateway's shutdown, catches panics, counts crashes, and stores the
//! charges however the job ends.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::FutureExt;
use tokio_util::sync::CancellationToken;

use super::crashes::CrashMarker;
use super::pause;
use crate::agent::{Failure, Interruption, RunContext, RunError, RunResult, Services};
use crate::chat::{Chats, StopSignals};
use crate::config::CurrentConfig;
use crate::store::{
    Commit, Error, Lease, Result, Signals, Store, Transaction, retry_on_conflict,
    retry_while_unavailable, skip_unreadable,
};

/// How a job's work ended.
pub type Outcome<T> = std::result::Result<T, Interruption>;

/// One job that a [`Supervisor`] can run.
#[async_trait]
pub trait Supervised: Sync {
    /// What [`Self::begin`] has loaded, for the later steps.
    type State: Send + Sync;
    /// What the work gives if nothing interrupts it.
    type Output: Send + Sync;

    /// After this many crashes of the gateway during the job, it fails in place of running again.
    const MAX_CRASHES: u8;

    /// Decides whether the job runs. With `None`, it ends in the same commit. This is called again
    /// after a conflict.
    async fn begin(
        &self,
        transaction: &mut Transaction<'_>,
        lease: &Lease,
    ) -> Result<Option<(RunContext, Self::State)>>;

    /// Does the job. It may be dropped at any await, and run again from what it has stored.
    async fn work(&self, context: &RunContext, state: &Self::State) -> RunResult<Self::Output>;

    /// Adds the outcome to the commit that ends the job. This is called again after a conflict.
    async fn conclude(
        &self,
        transaction: &mut Transaction<'_>,
        context: &RunContext,
        state: &Self::State,
        outcome: &Outcome<Self::Output>,
    ) -> Result<()>;

    /// Called once, after the concluding commit.
    fn log_outcome(&self, _state: &Self::State, _outcome: &Outcome<Self::Output>) {}

    /// Keeps people informed beside the work, and returns soon after `done`.
    async fn show_progress(
        &self,
        _context: &RunContext,
        _state: &Self::State,
        _done: &CancellationToken,
    ) -> Result<()> {
        Ok(())
    }

    /// Whether the work is still wanted, apart from what [`RunContext::may_act`] knows. This is
    /// asked before the work, and after each signal that may mean a stop.
    async fn is_wanted(&self, _context: &RunContext) -> Result<bool> {
        Ok(true)
    }

    /// A topic that signals a stop of this job alone.
    fn stop_topic(&self) -> Option<String> {
        None
    }

    /// Whether this process queued the job, so that no other can have died of it. Such a job runs
    /// without a crash marker, which saves a commit.
    fn was_queued_here(&self) -> bool {
        false
    }
}

/// Runs long jobs, and holds what they all need.
#[derive(Clone)]
pub struct Supervisor {
    pub services: Arc<Services>,
    pub chats: Arc<Chats>,
    pub config: CurrentConfig,
    pub shutdown: CancellationToken,
}

/// A job that has begun.
struct BegunJob<J: Supervised> {
    context: Arc<RunContext>,
    state: J::State,
    crash_marker: Option<CrashMarker>,
}

impl Supervisor {
    pub fn store(&self) -> &Store {
        &self.services.store
    }

    /// Runs `job` to its end. After a shutdown or an error the job stays in the store, and is run
    /// again.
    pub async fn supervise<J: Supervised>(&self, job: &J, lease: &Lease) -> Result<()> {
        // Subscribed first, so that no stop after the beginning is missed.
        let signals = self.store().signals();
        let Some(run) = retry_on_conflict(|| self.begin(job, lease)).await? else {
            return Ok(());
        };

        let usage_guard = UsageGuard::new(self.store(), &run.context);
        let result = self.work_and_conclude(job, &run, signals).await;
        if result.is_err() {
            // The next try begins with an empty meter. If only the reply to a commit was lost, this
            // counts that commit's charges twice, which errs on the side of the budget.
            retry_while_unavailable(|| run.context.flush_usage(self.store())).await?;
        }
        usage_guard.disarm();
        result
    }

    async fn begin<J: Supervised>(&self, job: &J, lease: &Lease) -> Result<Option<BegunJob<J>>> {
        let mut transaction = self.store().begin();
        let Some((mut context, state)) = job.begin(&mut transaction, lease).await? else {
            CrashMarker::carry_over(&mut transaction, lease).await?;
            transaction.finish(lease);
            transaction.commit().await?;
            return Ok(None);
        };

        let mut crash_marker = None;
        if !job.was_queued_here() {
            transaction.require_lease(lease);
            let marker = CrashMarker::set(&mut transaction, lease, &context.run_id).await?;
            context.follows_crash = marker.follows_crash();
            crash_marker = Some(marker);
        }
        transaction.commit().await?;
        Ok(Some(BegunJob {
            context: Arc::new(context),
            state,
            crash_marker,
        }))
    }

    async fn work_and_conclude<J: Supervised>(
        &self,
        job: &J,
        run: &BegunJob<J>,
        signals: Signals,
    ) -> Result<()> {
        let done = CancellationToken::new();
        let working = async {
            let _done = done.drop_guard_ref();
            let work = self.work_until_stopped(job, run, signals);
            let Some(result) = self.shutdown.run_until_cancelled(work).await else {
                // Not after the display has ended, which a slow platform can delay past the process's end.
                self.leave_for_next_start(run).await?;
                return Ok(None);
            };
            result.map(Some)
        };
        let showing = async {
            let showing = job.show_progress(&run.context, &run.state, &done);
            // The work can do without a display that panics or meets a damaged document. A lost
            // lease or a store that stays away ends both.
            let shown = AssertUnwindSafe(showing).catch_unwind().await;
            skip_unreadable(shown.unwrap_or(Ok(())))
        };
        let (outcome, _shown) = tokio::try_join!(working, showing)?;

        let Some(outcome) = outcome else {
            return Ok(());
        };
        // Giving up on a store that is away would waste the finished work.
        retry_while_unavailable(|| retry_on_conflict(|| self.conclude(job, run, &outcome))).await
    }

    async fn work_until_stopped<J: Supervised>(
        &self,
        job: &J,
        run: &BegunJob<J>,
        signals: Signals,
    ) -> Result<Outcome<J::Output>> {
        let context = &*run.context;
        let crashes = run.crash_marker.as_ref().map_or(0, CrashMarker::crashes);
        if self.is_stopped(job, context).await? {
            return Ok(Err(Interruption::Stopped));
        }
        if crashes >= J::MAX_CRASHES {
            tracing::error!(
                crashes,
                "giving up on a job during which the gateway keeps dying"
            );
            return Ok(Err(Interruption::Failed(Failure::Crashed)));
        }

        let mut stop_signals = StopSignals::new(signals, &context.place.chat);
        if let Some(topic) = job.stop_topic() {
            stop_signals = stop_signals.with_topic(topic);
        }
        let stopped = stop_signals.wait_until_stopped(|| self.is_stopped(job, context));
        let working = AssertUnwindSafe(job.work(context, &run.state)).catch_unwind();
        let result = tokio::select! {
            // A stop wins a tie: nothing that the work did could be committed after it.
            biased;
            stopped = stopped => return stopped.map(|()| Err(Interruption::Stopped)),
            result = working => result.unwrap_or_else(|_panic| Err(Failure::Internal.into())),
        };

        match result {
            Ok(output) => Ok(Ok(output)),
            Err(RunError::Interrupted(interruption)) => Ok(Err(interruption)),
            // Trying again would only read the same damaged document.
            Err(RunError::Store(error @ Error::Unreadable { .. })) => {
                tracing::error!(%error, "the job cannot be done");
                Ok(Err(Interruption::Failed(Failure::Internal)))
            }
            Err(RunError::Store(error)) => Err(error),
        }
    }

    async fn is_stopped<J: Supervised>(&self, job: &J, context: &RunContext) -> Result<bool> {
        if !context.may_act(&mut self.store().begin()).await? {
            return Ok(true);
        }
        Ok(!job.is_wanted(context).await?)
    }

    async fn conclude<J: Supervised>(
        &self,
        job: &J,
        run: &BegunJob<J>,
        outcome: &Outcome<J::Output>,
    ) -> Result<()> {
        let context = &*run.context;
        let mut transaction = self.store().begin();
        transaction.finish(&context.lease);
        if run.crash_marker.is_some() {
            CrashMarker::remove(&mut transaction, &context.lease);
        }

        // A stop voids whatever the work came to. Only an open question outlasts it, since that is
        // in the chat already.
        let is_parked = matches!(outcome, Err(Interruption::Parked(_)));
        let stopped = Err(Interruption::Stopped);
        let outcome = if context.may_act(&mut transaction).await? || is_parked {
            outcome
        } else {
            &stopped
        };
        if let Err(Interruption::Paused(limit)) = outcome {
            pause::set_alarm(&mut transaction, &context.config, limit);
        }

        let charges = context.finish(&mut transaction).await?;
        job.conclude(&mut transaction, context, &run.state, outcome)
            .await?;
        transaction.commit().await?;
        charges.mark_stored();
        job.log_outcome(&run.state, outcome);
        Ok(())
    }

    /// The gateway is shutting down. That is no crash, and the job stays in its queue.
    async fn leave_for_next_start<J: Supervised>(&self, run: &BegunJob<J>) -> Result<()> {
        run.context.flush_usage(self.store()).await?;
        let Some(marker) = &run.crash_marker else {
            return Ok(());
        };
        let mut commit = Commit::default();
        commit.require_lease(&run.context.lease);
        marker.note_clean_exit(&mut commit, &run.context.lease);
        self.store().commit(commit).await
    }
}

/// Stores a run's charges if its job is dropped or panics, as when its lease is lost.
struct UsageGuard {
    armed: Option<(Store, Arc<RunContext>)>,
}

impl UsageGuard {
    fn new(store: &Store, context: &Arc<RunContext>) -> Self {
        Self {
            armed: Some((store.clone(), context.clone())),
        }
    }

    fn disarm(mut self) {
        self.armed = None;
    }
}

impl Drop for UsageGuard {
    fn drop(&mut self) {
        let Some((store, context)) = self.armed.take() else {
            return;
        };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else {
            return;
        };
        runtime.spawn(async move {
            if let Err(error) = retry_while_unavailable(|| context.flush_usage(&store)).await {
                tracing::warn!(%error, "cannot store the charges of a job that was cut off");
            }
        });
    }
}
