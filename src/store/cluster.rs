//! Being one of several gateways. On SQLite there is only one, and none of this costs anything.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::StreamExt;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;

use super::backend::{Backend, Claimed, LEASE};
use super::redis::{Beat, Notice, Redis};
use super::signals::ANYTHING;
use super::{Gateway, Job, Lease, MAX_RUNNING_JOBS, Result, Store, settle};
use crate::base::time::Timestamp;

/// The start of the keys of seats: documents that hold a gateway's name.
pub const SEATS: &str = "seat:";
pub(super) const BEAT: Duration = Duration::from_secs(2);
/// A gateway gives up what it could not renew for this long, which is well before the others take
/// it.
pub(super) const SURE_FOR: Duration = Duration::from_secs(9);

impl Store {
    pub fn is_shared(&self) -> bool {
        self.0.redis.is_some()
    }

    pub fn gateway(&self) -> &str {
        &self.0.gateway
    }

    /// Those that have run lately, by name. Empty on SQLite.
    pub async fn gateways(&self) -> Result<Vec<Gateway>> {
        match &self.0.redis {
            Some(redis) => redis.gateways().await,
            None => Ok(Vec::new()),
        }
    }

    /// Who is in a seat, and whether that gateway is up.
    pub async fn seated(&self, seat: &str) -> Result<Option<(String, bool)>> {
        let Some(name) = self.get::<String>(seat).await? else {
            return Ok(None);
        };
        self.is_up(&name).await.map(|is_up| Some((name, is_up)))
    }

    async fn is_up(&self, name: &str) -> Result<bool> {
        Ok(self
            .gateways()
            .await?
            .iter()
            .any(|gateway| gateway.name == name && gateway.is_up))
    }

    /// Offers to run `capacity` turns, and hears the others for as long as the result is kept.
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
        self.beat(&[], false).await?;
        let store = self.clone();
        Ok(Some(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                if let Err(error) = store.listen(&redis).await {
                    tracing::debug!(%error, "cannot hear the other gateways");
                }
                sleep(BEAT / 4).await;
            }
        }))))
    }

    /// Returns once another process has started under its name, as when this one was frozen.
    pub async fn superseded(&self) {
        self.0.superseded.cancelled().await;
    }

    /// From now on the others get its new jobs and its seats.
    pub async fn leave(&self) {
        self.0.is_leaving.store(true, Ordering::Relaxed);
        if let Err(error) = self.beat(&[], true).await {
            tracing::warn!(%error, "cannot tell the other gateways; they will notice");
        }
    }

    /// Renews `leases` too, and returns those that are lost.
    pub(super) async fn beat(&self, leases: &[Lease], is_news: bool) -> Result<Vec<Lease>> {
        let Some(redis) = &self.0.redis else {
            return Ok(Vec::new());
        };
        let beat = Beat {
            version: env!("CARGO_PKG_VERSION").into(),
            capacity: self.0.capacity.load(Ordering::Relaxed),
            most: MAX_RUNNING_JOBS,
            is_leaving: self.0.is_leaving.load(Ordering::Relaxed),
            until: Timestamp::now() + LEASE,
        };
        let sent = Instant::now();
        let lost = redis
            .beat(self.gateway(), &beat, leases, is_news)
            .await
            .inspect_err(|error| {
                if error.to_string().contains("superseded") {
                    self.0.superseded.cancel();
                }
            })?;
        self.0.sure_until.send_replace(sent + SURE_FOR);
        Ok(lost)
    }

    async fn listen(&self, redis: &Redis) -> Result<()> {
        let mut notices = pin!(redis.notices(self.gateway()).await?);
        tracing::debug!("hearing the other gateways");
        self.look_again();
        // Its own heartbeat comes back this way, so silence means a dead connection.
        while let Ok(Some(notice)) = timeout(3 * BEAT, notices.next()).await {
            match notice {
                Notice::Signal(from, _) if from == self.gateway() => {}
                Notice::Signal(_, topic) if topic == ANYTHING => self.look_again(),
                Notice::Signal(_, topic) => self.raise(&topic),
                Notice::Job(queue, token, payload) => {
                    // It may have waited in a socket for longer than its lease.
                    let lease = Lease { queue, token };
                    if redis
                        .renew(std::slice::from_ref(&lease), Timestamp::now())
                        .await?
                        .is_empty()
                    {
                        self.hand_over(Ok(Claimed {
                            jobs: vec![Job { lease, payload }],
                            next_due: None,
                        }))?;
                    }
                }
                Notice::Pulse => {}
            }
        }
        Ok(())
    }

    fn look_again(&self) {
        self.raise(ANYTHING);
        let _ = self.hand_over(Ok(Claimed {
            jobs: Vec::new(),
            next_due: Some(Timestamp::now()),
        }));
    }

    /// Runs `work` whenever this gateway is in `seat`, which it takes from any that is down. If
    /// `work` ends, it leaves the seat to the others for a while. Meanwhile `waiting` is told who
    /// has it, if that can be known.
    pub async fn while_seated<F: Future<Output = ()>, W: Future<Output = ()>>(
        &self,
        seat: &str,
        work: impl Fn() -> F,
        waiting: impl Fn(Option<String>) -> W,
    ) -> Infallible {
        let mut signals = self.signals();
        loop {
            match settle(|| self.try_to_sit(seat)).await {
                Ok(Some(name)) if name == self.gateway() => tokio::select! {
                    biased;
                    () = self.doubt(seat) => continue,
                    () = work() => {
                        let _ = settle(|| self.vacate(seat)).await;
                        sleep(2 * BEAT).await;
                    }
                },
                holder => waiting(holder.ok().flatten()).await,
            }
            let _ = timeout(BEAT, signals.any_of(&[seat])).await;
        }
    }

    /// Returns who is in it now.
    async fn try_to_sit(&self, seat: &str) -> Result<Option<String>> {
        if *self.0.sure_until.borrow() <= Instant::now() {
            return Ok(None);
        }
        let mut transaction = self.begin();
        if let Some(name) = transaction.read::<String>(seat).await?
            && name != self.gateway()
            && self.is_up(&name).await?
        {
            return Ok(Some(name));
        }
        // Also over its own name, which foils another that has just found it down.
        transaction.put(seat, &self.gateway());
        transaction
            .commit()
            .await
            .map(|()| Some(self.gateway().into()))
    }

    async fn vacate(&self, seat: &str) -> Result<()> {
        let mut transaction = self.begin();
        if transaction
            .read::<String>(seat)
            .await?
            .is_some_and(|name| name == self.gateway())
        {
            transaction.delete(seat);
            transaction.signal(seat);
        }
        transaction.commit().await
    }

    /// Returns once another has the seat, or a heartbeat is so late that another may soon take it.
    async fn doubt(&self, seat: &str) {
        let mut beats = self.0.sure_until.subscribe();
        loop {
            let until = *beats.borrow_and_update();
            if timeout_at(until, beats.changed()).await.is_err()
                || until <= Instant::now()
                || self
                    .get::<String>(seat)
                    .await
                    .is_ok_and(|name| name.as_deref() != Some(self.gateway()))
            {
                return;
            }
        }
    }
}
