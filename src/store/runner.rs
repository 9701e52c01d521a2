//! Runs the jobs that this gateway claims, and keeps their leases alive.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use super::backend::{ClaimedJobs, earliest};
use super::cluster::{HEARTBEAT_INTERVAL, RENEWAL_TIMEOUT};
use super::{Commit, Error, Job, Lease, MAX_RUNNING_JOBS, Result, Store};
use crate::base::backoff;
use crate::base::time::Timestamp;

/// How long running jobs get to finish once the gateway is ending.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(3);
/// A job that fails this often while the store works would block its queue for ever, so it is
/// dropped.
const MAX_FAULTS: u32 = 3;

/// Runs the jobs that this gateway claims, each in a task of its own.
pub struct JobRunner {
    store: Store,
    claimed: mpsc::UnboundedReceiver<ClaimedJobs>,
    tasks: JoinSet<()>,
    /// By the id of the job's task.
    leases: HashMap<Id, HeldLease>,
}

struct HeldLease {
    lease: Lease,
    task: AbortHandle,
    /// Unless the lease is renewed by then, another gateway may soon have the job.
    valid_until: Instant,
}

impl JobRunner {
    pub(super) fn new(store: Store, claimed: mpsc::UnboundedReceiver<ClaimedJobs>) -> Self {
        Self {
            store,
            claimed,
            tasks: JoinSet::new(),
            leases: HashMap::new(),
        }
    }

    /// Calls `perform` for each job, which must finish or postpone it in a commit unless the
    /// gateway is ending. A job that keeps failing goes to `give_up`, which must finish it.
    pub async fn run<P, G>(
        mut self,
        perform: impl Fn(Job) -> P + Clone + Send + Sync + 'static,
        give_up: impl Fn(Job) -> G + Clone + Send + Sync + 'static,
        shutdown: CancellationToken,
    ) where
        P: Future<Output = Result<()>> + Send + 'static,
        G: Future<Output = Result<()>> + Send + 'static,
    {
        // When to look for jobs that no commit of this gateway has claimed.
        let mut next_due = Some(Timestamp::now());
        let mut shutdown_deadline = None;
        let mut heartbeats = interval(HEARTBEAT_INTERVAL);
        heartbeats.set_missed_tick_behavior(MissedTickBehavior::Delay);

        while shutdown_deadline.is_none() || !self.tasks.is_empty() || !self.claimed.is_empty() {
            let has_capacity = self.tasks.len() < MAX_RUNNING_JOBS;
            tokio::select! {
                biased;
                _ = heartbeats.tick(), if self.store.is_shared() => {
                    let is_renewed = self.renew_leases().await;
                    if is_renewed {
                        // Nobody announces a dead gateway's jobs and timers, so look for them.
                        next_due = Some(Timestamp::now());
                    }
                    heartbeats.reset();
                }
                Some(claimed) = self.claimed.recv() => {
                    next_due = earliest(next_due, claimed.next_due);
                    for job in claimed.jobs {
                        let lease = job.lease.clone();
                        let store = self.store.clone();
                        self.spawn(lease, run_job(store, job, perform.clone(), give_up.clone()));
                    }
                }
                Some(result) = self.tasks.join_next_with_id() => {
                    let task_id = match result {
                        Ok((task_id, ())) => task_id,
                        Err(error) => error.id(),
                    };
                    self.leases.remove(&task_id);
                    self.store.0.running_jobs.fetch_sub(1, Ordering::Relaxed);
                }
                () = shutdown.cancelled(), if shutdown_deadline.is_none() => {
                    shutdown_deadline = Some(Instant::now() + SHUTDOWN_TIMEOUT);
                }
                () = sleep_until_deadline(shutdown_deadline) => break,
                () = sleep_until_due(next_due), if has_capacity => {
                    next_due = None;
                    self.claim_jobs().await;
                }
            }
        }

        self.tasks.shutdown().await;
        if let Err(error) = self.store.0.backend.release(&self.store.0.gateway).await {
            tracing::warn!(%error, "cannot release the leases; they will run out");
        }
    }

    fn spawn(&mut self, lease: Lease, job: impl Future<Output = ()> + Send + 'static) {
        let task = self.tasks.spawn(job);
        let held = HeldLease {
            lease,
            task,
            valid_until: Instant::now() + RENEWAL_TIMEOUT,
        };
        self.leases.insert(held.task.id(), held);
    }

    /// What this claims comes back through `self.claimed`, as the jobs of a commit do.
    async fn claim_jobs(&self) {
        let outcome = self.store.0.backend.claim(self.store.new_claim()).await;
        if let Err(error) = self.store.dispatch_claimed(outcome) {
            tracing::warn!(%error, "cannot look for jobs");
        }
    }

    /// Aborts the jobs whose leases are lost, too. Returns whether the store answered.
    async fn renew_leases(&mut self) -> bool {
        self.abort_expired_leases();
        let sent_at = Instant::now();
        let leases: Vec<_> = self
            .leases
            .values()
            .map(|held| held.lease.clone())
            .collect();

        let result = self.store.send_heartbeat(&leases, false).await;
        match &result {
            Ok(lost) => {
                for held in self.leases.values_mut() {
                    if lost.contains(&held.lease) {
                        held.task.abort();
                    } else {
                        held.valid_until = sent_at + RENEWAL_TIMEOUT;
                    }
                }
            }
            Err(error) => tracing::warn!(%error, "cannot renew the leases"),
        }
        self.abort_expired_leases();
        result.is_ok()
    }

    /// Stops the jobs whose leases were not renewed in time. They stay in the store, for whichever
    /// gateway can reach it.
    fn abort_expired_leases(&mut self) {
        let expired = self
            .leases
            .extract_if(|_, held| held.valid_until <= Instant::now());
        for (_, held) in expired {
            tracing::warn!(
                queue = held.lease.queue,
                "stopping a job whose lease could not be renewed"
            );
            held.task.abort();
        }
    }
}

/// With no deadline, this never returns.
async fn sleep_until_deadline(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// With nothing due, this never returns.
async fn sleep_until_due(due: Option<Timestamp>) {
    match due {
        Some(due) => sleep(due.since(Timestamp::now())).await,
        None => std::future::pending().await,
    }
}

/// Makes sure that a job leaves its queue, whatever is wrong with it: by `perform`, or else by
/// `give_up`, or else by a commit that only removes it.
async fn run_job<P, G>(
    store: Store,
    job: Job,
    perform: impl Fn(Job) -> P,
    give_up: impl Fn(Job) -> G,
) where
    P: Future<Output = Result<()>>,
    G: Future<Output = Result<()>>,
{
    if run_with_retries(&job, MAX_FAULTS, perform).await {
        return;
    }
    tracing::error!(queue = job.queue(), "dropping a job that keeps failing");
    if run_with_retries(&job, 1, give_up).await {
        return;
    }
    let finish = |job: Job| {
        let mut commit = Commit::default();
        commit.finish(&job.lease);
        store.commit(commit)
    };
    run_with_retries(&job, u32::MAX, finish).await;
}

/// Tries until the job has succeeded or is no longer ours, and then returns true. Returns false
/// after `max_faults` errors or panics. An unavailable store is no fault, and is waited for.
async fn run_with_retries<F>(job: &Job, max_faults: u32, attempt: impl Fn(Job) -> F) -> bool
where
    F: Future<Output = Result<()>>,
{
    let mut failures = 0;
    let mut faults = 0;
    loop {
        match AssertUnwindSafe(attempt(job.clone())).catch_unwind().await {
            Ok(Ok(()) | Err(Error::LeaseLost)) => return true,
            Ok(Err(error)) => {
                tracing::warn!(queue = job.queue(), %error, "a job failed");
                if !matches!(error, Error::Unavailable(_)) {
                    faults += 1;
                }
            }
            Err(_panic) => faults += 1,
        }
        if faults >= max_faults {
            return false;
        }
        failures += 1;
        sleep(backoff::after(failures)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_job_that_always_panics_is_dropped_and_its_queue_goes_on() {
        let folder = tempfile::tempdir().unwrap();
        let (store, job_runner) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let mut commit = Commit::default();
        commit.enqueue("queue", &"poison");
        commit.enqueue("queue", &"sound");
        store.commit(commit).await.unwrap();

        tokio::time::pause();
        let shutdown = CancellationToken::new();
        let (payload_sender, mut payloads) = mpsc::unbounded_channel();
        let done = shutdown.clone();
        let perform = move |job: Job| {
            let payload_sender = payload_sender.clone();
            let done = done.clone();
            async move {
                let payload: String = job.payload()?;
                payload_sender.send(payload.clone()).unwrap();
                assert_ne!(payload, "poison");
                done.cancel();
                Ok(())
            }
        };
        let give_up = |_: Job| async { panic!("giving up fails too") };
        job_runner.run(perform, give_up, shutdown).await;

        let performed: Vec<_> = std::iter::from_fn(|| payloads.try_recv().ok()).collect();
        assert_eq!(performed, ["poison", "poison", "poison", "sound"]);
    }
}
