//! Keeps sends within the platforms' rates. It is given the time, and never waits itself.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use tokio::time::Instant;

const FEWEST_BEFORE_PRUNING: usize = 256;

/// At most `count` calls under `key` in any `window`.
#[derive(Clone, Debug)]
pub struct Limit {
    pub key: String,
    pub count: usize,
    pub window: Duration,
}

#[derive(Default)]
pub struct Pacer {
    /// For each key, the moments at which its recent calls stop counting.
    recent: HashMap<String, VecDeque<Instant>>,
    prune_at: usize,
}

impl Pacer {
    /// Counts a call, or says when to ask again.
    pub fn admit(&mut self, now: Instant, limits: &[Limit]) -> Result<(), Instant> {
        self.admit_within(now, limits, |limit| limit.count)
    }

    /// Counts a call that can be left out, provided that half of each rate stays free for those
    /// that cannot.
    pub fn admit_spare(&mut self, now: Instant, limits: &[Limit]) -> bool {
        self.admit_within(now, limits, |limit| limit.count.div_ceil(2))
            .is_ok()
    }

    fn admit_within(
        &mut self,
        now: Instant,
        limits: &[Limit],
        allowed: impl Fn(&Limit) -> usize,
    ) -> Result<(), Instant> {
        let frees_at = |limit: &Limit| {
            self.recent
                .get(&limit.key)?
                .iter()
                .rev()
                .nth(allowed(limit) - 1)
                .copied()
        };
        if let Some(later) = limits
            .iter()
            .filter_map(frees_at)
            .max()
            .filter(|at| *at > now)
        {
            return Err(later);
        }
        for limit in limits {
            let calls = self.recent.entry(limit.key.clone()).or_default();
            calls.drain(..calls.partition_point(|until| *until <= now));
            calls.push_back(now + limit.window);
        }
        if self.recent.len() > self.prune_at.max(FEWEST_BEFORE_PRUNING) {
            self.recent
                .retain(|_, calls| calls.back().is_some_and(|until| *until > now));
            self.prune_at = 2 * self.recent.len();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit(key: &str, count: usize, seconds: u64) -> Limit {
        Limit {
            key: key.into(),
            count,
            window: Duration::from_secs(seconds),
        }
    }

    #[test]
    fn calls_go_as_soon_as_every_limit_allows() {
        let (mut pacer, start) = (Pacer::default(), Instant::now());
        let limits = [limit("second", 2, 1), limit("minute", 5, 60)];
        let mut now = start;
        let moments = [(); 8].map(|()| {
            while let Err(later) = pacer.admit(now, &limits) {
                now = later;
            }
            (now - start).as_secs()
        });
        assert_eq!(moments, [0, 0, 1, 1, 2, 60, 60, 61]);
    }

    #[test]
    fn progress_leaves_room_for_answers() {
        let (mut pacer, now, limits) = (Pacer::default(), Instant::now(), [limit("chat", 4, 60)]);
        assert_eq!(
            [(); 3].map(|()| pacer.admit_spare(now, &limits)),
            [true, true, false]
        );
        assert_eq!(
            [(); 3].map(|()| pacer.admit(now, &limits).is_ok()),
            [true, true, false]
        );
    }

    #[test]
    fn idle_chats_are_forgotten() {
        let (mut pacer, start) = (Pacer::default(), Instant::now());
        for chat in 0..5000 {
            pacer
                .admit(
                    start + Duration::from_secs(chat),
                    &[limit(&chat.to_string(), 1, 1)],
                )
                .unwrap();
        }
        assert!(pacer.recent.len() <= FEWEST_BEFORE_PRUNING);
    }
}
