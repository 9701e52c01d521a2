//! Why work waits, and the alarm that ends the wait for the day's budget.

use serde::{Deserialize, Serialize};

use crate::agent::SpendLimit;
use crate::base::time::Timestamp;
use crate::config::Config;
use crate::store::Commit;

/// The queue of the job that lets work go on when the day's budget has room again.
pub const BUDGET_RENEWAL_QUEUE: &str = "unpause";

/// Why a turn, a task, a debate or an audit is kept but does not run. The aliases are how store
/// format 1 spells these for turns, debates and audits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Pause {
    /// By `/stop`, until `/continue`.
    Stopped,
    /// By `/halt`, until `/resume`.
    #[serde(alias = "resume")]
    Halted,
    /// Until midnight, `/budget` or `/continue`.
    #[serde(alias = "tomorrow")]
    DailyBudget,
    /// Until `/continue`, which gives the work a fresh budget of its own.
    #[serde(alias = "told", alias = "continue", alias = "until_told")]
    TaskBudget,
    /// The provider's quota is spent. Until `/continue`.
    Quota,
}

impl From<&SpendLimit> for Pause {
    fn from(limit: &SpendLimit) -> Self {
        match limit {
            SpendLimit::Budget(budget) if budget.is_daily() => Self::DailyBudget,
            SpendLimit::Budget(_) => Self::TaskBudget,
            SpendLimit::Quota(_) => Self::Quota,
        }
    }
}

/// If `limit` is the day's budget, has the waiting work try again at midnight.
pub(super) fn set_alarm(commit: &mut Commit, config: &Config, limit: &SpendLimit) {
    if Pause::from(limit) == Pause::DailyBudget {
        let midnight = Timestamp::now().next_midnight(&config.timezone);
        commit.set_timer(BUDGET_RENEWAL_QUEUE, midnight, BUDGET_RENEWAL_QUEUE, &());
    }
}

/// Has all work that waits for the day's budget try again now.
pub fn renew_daily_budget(commit: &mut Commit) {
    commit.enqueue(BUDGET_RENEWAL_QUEUE, &());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_pause_of_store_format_1_is_read() {
        let cases = [
            ("stopped", Pause::Stopped),
            ("resume", Pause::Halted),
            ("tomorrow", Pause::DailyBudget),
            ("daily_budget", Pause::DailyBudget),
            ("told", Pause::TaskBudget),
            ("continue", Pause::TaskBudget),
            ("until_told", Pause::TaskBudget),
            ("task_budget", Pause::TaskBudget),
            ("quota", Pause::Quota),
        ];
        for (stored, expected) in cases {
            let pause: Pause = serde_json::from_value(stored.into()).unwrap();
            assert_eq!(pause, expected, "{stored}");
        }
    }
}
