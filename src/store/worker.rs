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
use super::{Commit, Error, Job, Lease, Result, Store};
use crate::base::backoff;
use crate::base::time::Timestamp;

/// How long running jobs get to finish once the gateway is ending.
const GRACE: Duration = Duration::from_secs(3);
/// A job that fails this often while the store works would block its queue for ever, so it is
/// dropped.
const MAX_FAULTS: u32 = 3;

/// Runs the jobs that this gateway claims.
pub struct JobRunner {
    store: Store,
    claimed: mpsc::UnboundedReceiver<ClaimedJobs>,
    tasks: JoinSet<()>,
    leases: HashMap<Id, Held>,
}

struct Held {
    lease: Lease,
    task: AbortHandle,
    /// After this, another gateway may soon have the job.
    sure_until: Instant,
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
        let mut next_due = Some(Timestamp::now());
        let mut deadline = None;
        let mut beats = interval(HEARTBEAT_INTERVAL);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while deadline.is_none() || !self.tasks.is_empty() || !self.claimed.is_empty() {
            let wait = next_due.filter(|_| self.tasks.len() < super::MAX_RUNNING_JOBS);
            tokio::select! {
                biased;
                _ = beats.tick(), if self.store.is_shared() => {
                    // Nobody announces a dead gateway's leases and timers.
                    if self.renew().await {
                        next_due = Some(Timestamp::now());
                    }
                    beats.reset();
                }
                Some(claimed) = self.claimed.recv() => {
                    next_due = earliest(next_due, claimed.next_due);
                    for job in claimed.jobs {
                        let lease = job.lease.clone();
                        let store = self.store.clone();
                        let running = run_job(store, job, perform.clone(), give_up.clone());
                        let task = self.tasks.spawn(running);
                        self.leases.insert(task.id(), Held { lease, task, sure_until: Instant::now() + RENEWAL_TIMEOUT });
                    }
                }
                Some(ended) = self.tasks.join_next_with_id() => {
                    self.leases.remove(&ended.map_or_else(|error| error.id(), |(id, ())| id));
                    self.store.0.running_jobs.fetch_sub(1, Ordering::Relaxed);
                }
                () = shutdown.cancelled(), if deadline.is_none() => deadline = Some(Instant::now() + GRACE),
                () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => break,
                () = until(wait) => {
                    next_due = None;
                    let outcome = self.store.0.backend.claim(self.store.new_claim()).await;
                    if let Err(error) = self.store.dispatch_claimed(outcome) {
                        tracing::warn!(%error, "cannot look for jobs");
                    }
                }
            }
        }
        self.tasks.shutdown().await;
        if let Err(error) = self.store.0.backend.release(&self.store.0.gateway).await {
            tracing::warn!(%error, "cannot release the leases; they will run out");
        }
    }

    /// Returns whether the store answered.
    async fn renew(&mut self) -> bool {
        self.give_up_the_doubtful();
        let sent = Instant::now();
        let leases: Vec<_> = self
            .leases
            .values()
            .map(|held| held.lease.clone())
            .collect();
        let renewed = self.store.send_heartbeat(&leases, false).await;
        match &renewed {
            Ok(lost) => {
                for held in self.leases.values_mut() {
                    if lost.contains(&held.lease) {
                        held.task.abort()
                    } else {
                        held.sure_until = sent + RENEWAL_TIMEOUT
                    }
                }
            }
            Err(error) => tracing::warn!(%error, "cannot renew the leases"),
        }
        self.give_up_the_doubtful();
        renewed.is_ok()
    }

    /// Their jobs stay in the store, for whoever can reach it.
    fn give_up_the_doubtful(&mut self) {
        for (_, held) in self
            .leases
            .extract_if(|_, held| held.sure_until <= Instant::now())
        {
            tracing::warn!(
                queue = held.lease.queue,
                "stopping a job whose lease could not be renewed"
            );
            held.task.abort();
        }
    }
}

async fn until(due: Option<Timestamp>) {
    match due {
        Some(due) => sleep(due.since(Timestamp::now())).await,
        None => std::future::pending().await,
    }
}

/// Sees to it that a job leaves its queue, whatever is wrong with it.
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
/// after `max_faults` errors or panics. A store that is away is no fault, and is waited for.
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
        let (store, worker) = Store::sqlite(&folder.path().join("db"), "one").unwrap();
        let mut commit = Commit::default();
        commit.enqueue("queue", &"poison");
        commit.enqueue("queue", &"sound");
        store.commit(commit).await.unwrap();

        tokio::time::pause();
        let (shutdown, (report, mut performed)) =
            (CancellationToken::new(), mpsc::unbounded_channel());
        let done = shutdown.clone();
        let perform = move |job: Job| {
            let (report, done) = (report.clone(), done.clone());
            async move {
                let payload: String = job.payload()?;
                report.send(payload.clone()).unwrap();
                assert_ne!(payload, "poison");
                done.cancel();
                Ok(())
            }
        };
        let give_up = |_: Job| async { panic!("giving up fails too") };
        worker.run(perform, give_up, shutdown).await;
        let performed: Vec<_> = std::iter::from_fn(|| performed.try_recv().ok()).collect();
        assert_eq!(performed, ["poison", "poison", "poison", "sound"]);
    }
}
