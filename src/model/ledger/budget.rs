//! The budgets that spending counts against, and how near each is to its end.

use serde::{Deserialize, Serialize};

use crate::config::{Spend, TaskId};

const WARN_AT_PERCENT: u64 = 80;

/// One of the four budgets.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetLimit {
    DailyTokens,
    DailyCost,
    TaskTokens,
    TaskCost,
}

impl BudgetLimit {
    /// The spelling in store keys, which differs from the serialized one.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::DailyTokens => "DailyTokens",
            Self::DailyCost => "DailyCost",
            Self::TaskTokens => "TaskTokens",
            Self::TaskCost => "TaskCost",
        }
    }
}

/// Ties a meter to a task of the board. Such a task's spending outlasts its turns, and counts
/// against the budget of its root task.
#[derive(Clone, Copy)]
pub struct TaskBudget {
    pub task: TaskId,
    pub root_task: TaskId,
    /// What the root task had spent when it was last given a fresh budget.
    pub budget_baseline: Spend,
}

/// What has been spent of a day's or a task's budget.
pub(super) struct BudgetUse {
    pub used: Spend,
    pub budget: Spend,
}

/// How much is used of the budget that is nearest to its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct BudgetStatus {
    pub limit: BudgetLimit,
    pub used: u64,
    pub budget: u64,
}

impl BudgetStatus {
    pub(super) fn nearest(daily: BudgetUse, task: BudgetUse) -> Self {
        let status = |limit, used, budget| Self {
            limit,
            used,
            budget,
        };
        // In a tie, `max_by_key` takes the last.
        let statuses = [
            status(
                BudgetLimit::TaskTokens,
                task.used.tokens,
                task.budget.tokens,
            ),
            status(BudgetLimit::TaskCost, task.used.cost, task.budget.cost),
            status(BudgetLimit::DailyCost, daily.used.cost, daily.budget.cost),
            status(
                BudgetLimit::DailyTokens,
                daily.used.tokens,
                daily.budget.tokens,
            ),
        ];
        statuses
            .into_iter()
            .max_by_key(Self::percent)
            .expect("there are four")
    }

    pub fn percent(&self) -> u64 {
        (self.used.saturating_mul(100) / self.budget.max(1)).min(100)
    }

    pub fn is_spent(&self) -> bool {
        self.used >= self.budget
    }

    pub fn needs_warning(&self) -> bool {
        self.percent() >= WARN_AT_PERCENT
    }

    pub fn is_daily(&self) -> bool {
        matches!(
            self.limit,
            BudgetLimit::DailyTokens | BudgetLimit::DailyCost
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_budget_decides_and_a_daily_one_wins_a_tie() {
        let spend = |tokens, cost| Spend { tokens, cost };
        let nearest = |daily, task| {
            let daily = BudgetUse {
                used: daily,
                budget: spend(100, 100),
            };
            let task = BudgetUse {
                used: task,
                budget: spend(10, 10),
            };
            let status = BudgetStatus::nearest(daily, task);
            (status.limit, status.needs_warning(), status.is_spent())
        };
        assert_eq!(
            nearest(spend(79, 0), spend(1, 0)),
            (BudgetLimit::DailyTokens, false, false)
        );
        assert_eq!(
            nearest(spend(50, 80), spend(1, 0)),
            (BudgetLimit::DailyCost, true, false)
        );
        assert_eq!(
            nearest(spend(99, 0), spend(0, 10)),
            (BudgetLimit::TaskCost, true, true)
        );
        assert_eq!(
            nearest(spend(100, 0), spend(50, 0)),
            (BudgetLimit::DailyTokens, true, true)
        );
    }
}
