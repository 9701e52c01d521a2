//! Notices that an agent has gone silent in the middle of a turn.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::lock;

/// A build or a test run may be silent this many times longer than a model.
const RUNNING_TOOL_FACTOR: u32 = 5;

/// Measures how long an agent has been silent.
pub struct StallDetector {
    state: Mutex<State>,
}

struct State {
    last_activity: Instant,
    /// How many [`PauseGuard`]s exist.
    pauses: usize,
    is_stall_reported: bool,
}

/// While this exists, the agent waits for the gateway, and its silence does not count.
pub struct PauseGuard<'a> {
    detector: &'a StallDetector,
}

/// The result of [`StallDetector::check`].
#[derive(Debug, PartialEq)]
pub enum StallStatus {
    /// There is nothing new to report.
    Unchanged,
    /// Returned once for each stall.
    Stalled,
    /// The stall has outlasted the grace period. Holds the length of the silence.
    TimedOut(Duration),
}

impl StallDetector {
    pub fn new() -> Self {
        Self {
            state: Mutex::new(State {
                last_activity: Instant::now(),
                pauses: 0,
                is_stall_reported: false,
            }),
        }
    }

    pub fn record_activity(&self) {
        let mut state = lock(&self.state);
        state.last_activity = Instant::now();
        state.is_stall_reported = false;
    }

    pub fn pause(&self) -> PauseGuard<'_> {
        lock(&self.state).pauses += 1;
        PauseGuard { detector: self }
    }

    /// A silence is a stall after `stall_timeout`, and may then last for `grace_period` more.
    pub fn check(
        &self,
        stall_timeout: Duration,
        grace_period: Duration,
        is_tool_running: bool,
    ) -> StallStatus {
        let mut state = lock(&self.state);
        let silence = state.last_activity.elapsed();
        let max_silence = if is_tool_running {
            stall_timeout * RUNNING_TOOL_FACTOR
        } else {
            stall_timeout
        };

        if state.pauses > 0 || silence < max_silence {
            StallStatus::Unchanged
        } else if !state.is_stall_reported {
            state.is_stall_reported = true;
            StallStatus::Stalled
        } else if silence >= max_silence + grace_period {
            StallStatus::TimedOut(silence)
        } else {
            StallStatus::Unchanged
        }
    }
}

impl Drop for PauseGuard<'_> {
    fn drop(&mut self) {
        self.detector.record_activity();
        lock(&self.detector.state).pauses -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::StallStatus::*;
    use super::*;

    const STALL_TIMEOUT: Duration = Duration::from_secs(10);
    const GRACE_PERIOD: Duration = Duration::from_secs(20);

    /// Checks every second for 100 seconds, or until the stall times out.
    async fn observe(detector: &StallDetector, is_tool_running: bool) -> Vec<(u64, StallStatus)> {
        let mut seen = Vec::new();
        for second in 1..=100 {
            tokio::time::advance(Duration::from_secs(1)).await;
            match detector.check(STALL_TIMEOUT, GRACE_PERIOD, is_tool_running) {
                Unchanged => {}
                Stalled => seen.push((second, Stalled)),
                TimedOut(silence) => {
                    seen.push((second, TimedOut(silence)));
                    break;
                }
            }
        }
        seen
    }

    #[tokio::test(start_paused = true)]
    async fn a_pause_does_not_count_and_a_running_tool_gets_longer() {
        let detector = StallDetector::new();
        let pause = detector.pause();
        assert_eq!(observe(&detector, false).await, []);

        drop(pause);
        assert_eq!(
            observe(&detector, false).await,
            [(10, Stalled), (30, TimedOut(Duration::from_secs(30)))]
        );

        detector.record_activity();
        assert_eq!(
            observe(&detector, true).await,
            [(50, Stalled), (70, TimedOut(Duration::from_secs(70)))]
        );
    }
}
