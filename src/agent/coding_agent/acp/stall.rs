//! Noticing that an agent has gone silent in the middle of a turn.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::base::lock;

/// A build or a test run may rightly be silent for much longer than a model.
const WHILE_A_TOOL_RUNS: u32 = 5;

/// When the agent last gave a sign of life.
pub struct Pulse(Mutex<Signs>);

struct Signs {
    last: Instant,
    /// How many of its calls the gateway has yet to answer. Meanwhile its silence is ours.
    open_calls: usize,
    was_reported: bool,
}

pub struct Answering<'a>(&'a Pulse);

#[derive(Debug, PartialEq)]
pub enum Silence {
    Tolerable,
    /// Comes once for each silence.
    Stalled,
    Hopeless(Duration),
}

impl Pulse {
    pub fn new() -> Self {
        Self(Mutex::new(Signs {
            last: Instant::now(),
            open_calls: 0,
            was_reported: false,
        }))
    }

    pub fn beat(&self) {
        let mut signs = lock(&self.0);
        signs.last = Instant::now();
        signs.was_reported = false;
    }

    pub fn answering(&self) -> Answering<'_> {
        lock(&self.0).open_calls += 1;
        Answering(self)
    }

    /// `patience` is how long a stall may last.
    pub fn check(&self, stall: Duration, patience: Duration, runs_a_tool: bool) -> Silence {
        let mut signs = lock(&self.0);
        let silent = signs.last.elapsed();
        let allowed = if runs_a_tool {
            stall * WHILE_A_TOOL_RUNS
        } else {
            stall
        };
        if signs.open_calls > 0 || silent < allowed {
            Silence::Tolerable
        } else if !signs.was_reported {
            signs.was_reported = true;
            Silence::Stalled
        } else if silent >= allowed + patience {
            Silence::Hopeless(silent)
        } else {
            Silence::Tolerable
        }
    }
}

impl Drop for Answering<'_> {
    fn drop(&mut self) {
        self.0.beat();
        lock(&self.0.0).open_calls -= 1;
    }
}

#[cfg(test)]
mod tests {
    use super::Silence::*;
    use super::*;

    /// Looks each second for 100 seconds, or until it gives up.
    async fn watch(pulse: &Pulse, runs_a_tool: bool) -> Vec<(u64, Silence)> {
        let mut seen = Vec::new();
        for second in 1..=100 {
            tokio::time::advance(Duration::from_secs(1)).await;
            match pulse.check(
                Duration::from_secs(10),
                Duration::from_secs(20),
                runs_a_tool,
            ) {
                Tolerable => {}
                Stalled => seen.push((second, Stalled)),
                hopeless => return seen.into_iter().chain([(second, hopeless)]).collect(),
            }
        }
        seen
    }

    #[tokio::test(start_paused = true)]
    async fn only_its_own_silence_counts_and_a_running_tool_gets_longer() {
        let pulse = Pulse::new();
        let answering = pulse.answering();
        assert_eq!(watch(&pulse, false).await, []);
        drop(answering);
        assert_eq!(
            watch(&pulse, false).await,
            [(10, Stalled), (30, Hopeless(Duration::from_secs(30)))]
        );
        pulse.beat();
        assert_eq!(
            watch(&pulse, true).await,
            [(50, Stalled), (70, Hopeless(Duration::from_secs(70)))]
        );
    }
}
