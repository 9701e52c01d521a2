//! A sliding-window rate limiter that keeps sends within the platforms' published rates.
//!
//! It never sleeps: the caller passes in the current time and does any waiting.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

/// Idle keys are not pruned until there are more keys than this.
const MIN_PRUNE_THRESHOLD: usize = 256;

/// At most `count` calls under `key` in any `window`.
#[derive(Clone, Debug)]
pub struct RateLimit {
    pub key: String,
    pub count: usize,
    pub window: Duration,
}

/// Remembers recent calls, to decide whether another fits within its rate limits.
#[derive(Default)]
pub struct Pacer {
    /// For each key, the moments at which its recent calls stop counting, earliest first.
    expiries: HashMap<String, VecDeque<Instant>>,
    /// Twice the number of keys that the last pruning left, so that pruning stays rare.
    prune_threshold: usize,
}

impl Pacer {
    /// Counts a call if every limit allows it. Otherwise returns the time at which to try again.
    pub fn admit(&mut self, now: Instant, limits: &[RateLimit]) -> Result<(), Instant> {
        self.admit_up_to(now, limits, |limit| limit.count)
    }

    /// Counts a call that may be skipped, such as a progress update, and returns whether it was
    /// admitted. Half of each limit is kept free for the calls that must be made.
    pub fn admit_optional(&mut self, now: Instant, limits: &[RateLimit]) -> bool {
        self.admit_up_to(now, limits, |limit| limit.count.div_ceil(2))
            .is_ok()
    }

    fn admit_up_to(
        &mut self,
        now: Instant,
        limits: &[RateLimit],
        max_calls: impl Fn(&RateLimit) -> usize,
    ) -> Result<(), Instant> {
        let free_at = limits
            .iter()
            .filter_map(|limit| self.next_free_slot(&limit.key, max_calls(limit)))
            .max();
        if let Some(free_at) = free_at
            && free_at > now
        {
            return Err(free_at);
        }

        for limit in limits {
            self.record_call(now, limit);
        }
        self.prune_idle_keys(now);
        Ok(())
    }

    /// The moment from which fewer than `max_calls` calls count under `key`, or `None` if fewer
    /// than that are recorded.
    fn next_free_slot(&self, key: &str, max_calls: usize) -> Option<Instant> {
        let expiries = self.expiries.get(key)?;
        expiries.iter().rev().nth(max_calls - 1).copied()
    }

    fn record_call(&mut self, now: Instant, limit: &RateLimit) {
        let expiries = self.expiries.entry(limit.key.clone()).or_default();
        let expired_count = expiries.partition_point(|expiry| *expiry <= now);
        expiries.drain(..expired_count);
        expiries.push_back(now + limit.window);
    }

    fn prune_idle_keys(&mut self, now: Instant) {
        if self.expiries.len() <= self.prune_threshold.max(MIN_PRUNE_THRESHOLD) {
            return;
        }
        self.expiries
            .retain(|_, expiries| expiries.back().is_some_and(|expiry| *expiry > now));
        self.prune_threshold = 2 * self.expiries.len();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(key: &str, count: usize, seconds: u64) -> RateLimit {
        RateLimit {
            key: key.into(),
            count,
            window: Duration::from_secs(seconds),
        }
    }

    #[test]
    fn a_call_is_admitted_as_soon_as_every_limit_allows() {
        let mut pacer = Pacer::default();
        let limits = [limit("second", 2, 1), limit("minute", 5, 60)];
        let start = Instant::now();

        let mut now = start;
        let mut admitted_at_seconds = Vec::new();
        for _ in 0..8 {
            while let Err(retry_at) = pacer.admit(now, &limits) {
                now = retry_at;
            }
            admitted_at_seconds.push((now - start).as_secs());
        }

        assert_eq!(admitted_at_seconds, [0, 0, 1, 1, 2, 60, 60, 61]);
    }

    #[test]
    fn optional_calls_leave_half_of_a_limit_free() {
        let mut pacer = Pacer::default();
        let limits = [limit("chat", 4, 60)];
        let now = Instant::now();

        assert!(pacer.admit_optional(now, &limits));
        assert!(pacer.admit_optional(now, &limits));
        assert!(!pacer.admit_optional(now, &limits));

        assert!(pacer.admit(now, &limits).is_ok());
        assert!(pacer.admit(now, &limits).is_ok());
        assert!(pacer.admit(now, &limits).is_err());
    }

    #[test]
    fn idle_chats_are_forgotten() {
        let mut pacer = Pacer::default();
        let start = Instant::now();

        for chat in 0..5000 {
            let now = start + Duration::from_secs(chat);
            let limits = [limit(&chat.to_string(), 1, 1)];
            pacer.admit(now, &limits).unwrap();
        }

        assert!(pacer.expiries.len() <= MIN_PRUNE_THRESHOLD);
    }
}
