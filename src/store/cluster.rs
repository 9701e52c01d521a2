//! Running as one of several gateways on one Redis: heartbeats, notices and affinities. On SQLite
//! there is only one gateway, and none of this costs anything.
//!
//! An *affinity* is a document that holds a gateway's name. It ties something, such as a project or
//! a connection, to that gateway.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::backend::{Backend, ClaimedJobs, LEASE_DURATION};
use super::redis::{Heartbeat, Notice, Redis};
use super::signals::ANY_TOPIC;
use super::{GatewayStatus, Job, Key, Lease, MAX_RUNNING_JOBS, Result, Store, retry_on_conflict};
use crate::base::time::Timestamp;

/// The prefix of the key of every affinity.
pub const AFFINITY_PREFIX: &str = "seat:";
pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
/// A gateway gives up the leases and affinities that it could not renew for this long, which is
/// well before other gateways may take them.
pub(super) const RENEWAL_TIMEOUT: Duration = Duration::from_secs(9);

impl Store {
    /// Whether other gateways may be using the store too.
    pub fn is_shared(&self) -> bool {
        self.0.redis.is_some()
    }

    /// This gateway's name.
    pub fn gateway(&self) -> &str {
        &self.0.gateway
    }

    /// The gateways that have run lately, sorted by name. Empty on SQLite.
    pub async fn gateways(&self) -> Result<Vec<GatewayStatus>> {
        match &self.0.redis {
            Some(redis) => redis.gateways().await,
            None => Ok(Vec::new()),
        }
    }

    /// The name of the gateway that holds `affinity`, and whether that gateway is up.
    pub async fn affinity_holder(&self, affinity: &str) -> Result<Option<(String, bool)>> {
        let Some(holder) = self.get(&Key::<String>::new(affinity)).await? else {
            return Ok(None);
        };
        let is_up = self.is_up(&holder).await?;
        Ok(Some((holder, is_up)))
    }

    async fn is_up(&self, name: &str) -> Result<bool> {
        let gateways = self.gateways().await?;
        Ok(gateways
            .iter()
            .any(|gateway| gateway.name == name && gateway.is_up))
    }

    /// Joins the other gateways, offering to run `capacity` turns at once. Returns the task that
    /// receives their notices, which runs until it is dropped.
    pub async fn join(&self, capacity: usize) -> anyhow::Result<Option<AbortOnDropHandle<()>>> {
        let Some(redis) = self.0.redis.clone() else {
            return Ok(None);
        };
        let name = self.gateway();
        anyhow::ensure!(
            redis.join(name).await?,
            "a gateway named {name} is running already. Give each its own"
        );

        // What this gateway held before a crash need not wait for its leases to run out.
        redis.release(name).await?;
        self.0.capacity.store(capacity, Ordering::Relaxed);
        self.send_heartbeat(&[], false).await?;

        let listener = tokio::spawn(self.clone().listen_forever(redis));
        Ok(Some(AbortOnDropHandle::new(listener)))
    }

    /// Returns once another process has joined under this gateway's name, as can happen while this
    /// process is frozen.
    pub async fn superseded(&self) {
        self.0.superseded.cancelled().await;
    }

    /// Announces that this gateway is shutting down, so that the others take its new jobs and its
    /// affinities.
    pub async fn leave(&self) {
        self.0.is_leaving.store(true, Ordering::Relaxed);
        if let Err(error) = self.send_heartbeat(&[], true).await {
            tracing::warn!(%error, "cannot tell the other gateways; they will notice");
        }
    }

    /// Sends a heartbeat and renews `leases`. Returns those of them that are lost. With
    /// `notify_others`, the other gateways read the store again at once.
    pub(super) async fn send_heartbeat(
        &self,
        leases: &[Lease],
        notify_others: bool,
    ) -> Result<Vec<Lease>> {
        let Some(redis) = &self.0.redis else {
            return Ok(Vec::new());
        };
        let heartbeat = Heartbeat {
            version: env!("CARGO_PKG_VERSION").into(),
            capacity: self.0.capacity.load(Ordering::Relaxed),
            max_jobs: MAX_RUNNING_JOBS,
            is_leaving: self.0.is_leaving.load(Ordering::Relaxed),
            until: Timestamp::now() + LEASE_DURATION,
        };

        let sent_at = Instant::now();
        let result = redis
            .send_heartbeat(self.gateway(), &heartbeat, leases, notify_others)
            .await;
        match &result {
            Ok(_) => {
                self.0.alive_until.send_replace(sent_at + RENEWAL_TIMEOUT);
            }
            Err(error) if error.to_string().contains("superseded") => self.0.superseded.cancel(),
            Err(_) => {}
        }
        result
    }

    async fn listen_forever(self, redis: Arc<Redis>) {
        loop {
            if let Err(error) = self.listen(&redis).await {
                tracing::debug!(%error, "cannot hear the other gateways");
            }
            sleep(HEARTBEAT_INTERVAL / 4).await;
        }
    }

    /// Handles notices until the connection fails.
    async fn listen(&self, redis: &Redis) -> Result<()> {
        let mut notices = pin!(redis.notices(self.gateway()).await?);
        tracing::debug!("hearing the other gateways");
        self.resynchronize();

        // The gateway's own heartbeats come back as notices, so silence means a dead connection.
        while let Ok(Some(notice)) = timeout(3 * HEARTBEAT_INTERVAL, notices.next()).await {
            match notice {
                Notice::Signal(from, _) if from == self.gateway() => {}
                Notice::Signal(_, topic) if topic == ANY_TOPIC => self.resynchronize(),
                Notice::Signal(_, topic) => self.signal_locally(&topic),
                Notice::Job(queue, token, payload) => {
                    let lease = Lease { queue, token };
                    self.accept_job(redis, Job { lease, payload }).await?;
                }
                Notice::Pulse => {}
            }
        }
        Ok(())
    }

    /// Starts a job that another gateway has leased to this one. The lease is renewed first,
    /// because the notice may have waited in a socket for longer than the lease lasts.
    async fn accept_job(&self, redis: &Redis, job: Job) -> Result<()> {
        let lost = redis
            .renew(std::slice::from_ref(&job.lease), Timestamp::now())
            .await?;
        if !lost.is_empty() {
            return Ok(());
        }
        self.dispatch_claimed(Ok(ClaimedJobs {
            jobs: vec![job],
            next_due: None,
        }))
    }

    /// Wakes everything that waits for a signal and looks for jobs, for when any change may have
    /// been missed.
    fn resynchronize(&self) {
        self.signal_locally(ANY_TOPIC);
        let _ = self.dispatch_claimed(Ok(ClaimedJobs::retry_at(Timestamp::now())));
    }

    /// Runs `work` whenever this gateway holds `affinity`, which it takes over from any gateway
    /// that is down. If `work` ends, the affinity is left to the others for a while. As long as
    /// this gateway does not hold it, `on_waiting` is called with its holder, if that is known.
    pub async fn while_holding_affinity<F: Future<Output = ()>, W: Future<Output = ()>>(
        &self,
        affinity: &str,
        work: impl Fn() -> F,
        on_waiting: impl Fn(Option<String>) -> W,
    ) -> Infallible {
        let key = Key::new(affinity);
        let mut signals = self.signals();
        loop {
            let holder = retry_on_conflict(|| self.try_take_affinity(&key))
                .await
                .ok()
                .flatten();
            if holder.as_deref() == Some(self.gateway()) {
                tokio::select! {
                    biased;
                    () = self.wait_for_affinity_loss(&key) => continue,
                    () = work() => {
                        let _ = retry_on_conflict(|| self.release_affinity(&key)).await;
                        sleep(2 * HEARTBEAT_INTERVAL).await;
                    }
                }
            } else {
                on_waiting(holder).await;
            }
            let _ = timeout(HEARTBEAT_INTERVAL, signals.wait_for(&[affinity])).await;
        }
    }

    /// Returns the holder afterwards, or `None` while this gateway's own heartbeat is overdue.
    async fn try_take_affinity(&self, affinity: &Key<String>) -> Result<Option<String>> {
        if *self.0.alive_until.borrow() <= Instant::now() {
            return Ok(None);
        }
        let mut transaction = self.begin();
        if let Some(holder) = transaction.read(affinity).await?
            && holder != self.gateway()
            && self.is_up(&holder).await?
        {
            return Ok(Some(holder));
        }

        // The name is written even if it is there already. That makes the commit of another
        // gateway conflict, if that one has just found this one down.
        let own_name = self.gateway().to_owned();
        transaction.put(affinity, &own_name);
        transaction.commit().await?;
        Ok(Some(own_name))
    }

    async fn release_affinity(&self, affinity: &Key<String>) -> Result<()> {
        let mut transaction = self.begin();
        let holder = transaction.read(affinity).await?;
        if holder.as_deref() == Some(self.gateway()) {
            transaction.delete(affinity);
            transaction.signal(affinity.as_str());
        }
        transaction.commit().await
    }

    /// Returns once another gateway holds `affinity`, or this one's heartbeat is so late that
    /// another may soon take it.
    async fn wait_for_affinity_loss(&self, affinity: &Key<String>) {
        let mut alive_until = self.0.alive_until.subscribe();
        loop {
            let deadline = *alive_until.borrow_and_update();
            let next_heartbeat = timeout_at(deadline, alive_until.changed()).await;
            if next_heartbeat.is_err() || deadline <= Instant::now() {
                return;
            }
            if let Ok(holder) = self.get(affinity).await
                && holder.as_deref() != Some(self.gateway())
            {
                return;
            }
        }
    }
}
