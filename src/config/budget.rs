//! The `[budget]` table: how many tokens and how much money a day and a task may use.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use super::Error;
use super::source::Source;

const DEFAULT_DAILY_TOKENS: f64 = 50e6;
const DEFAULT_DAILY_COST: f64 = 200.0;
const DEFAULT_TASK_TOKENS: f64 = 10e6;
const DEFAULT_TASK_COST: f64 = 50.0;

/// An amount of tokens and of money.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub tokens: u64,
    /// Millionths of the currency in which the models' prices are given.
    pub cost: u64,
}

impl Spend {
    /// Converts an amount of money to the unit of `cost`.
    pub fn to_millionths(amount: f64) -> u64 {
        (amount * 1e6).round() as u64
    }
}

impl Add for Spend {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_add(more.tokens),
            cost: self.cost.saturating_add(more.cost),
        }
    }
}

impl Sub for Spend {
    type Output = Self;

    fn sub(self, less: Self) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(less.tokens),
            cost: self.cost.saturating_sub(less.cost),
        }
    }
}

/// The most that may be spent in one day, and on one task.
#[derive(Debug)]
pub struct Budget {
    pub daily: Spend,
    pub task: Spend,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Table {
    daily_tokens: Option<f64>,
    task_tokens: Option<f64>,
    daily_cost: Option<f64>,
    task_cost: Option<f64>,
}

impl Budget {
    pub(super) fn check(source: &Source, table: Table) -> Result<Self, Error> {
        let amount = |key: &str, given: Option<f64>, default: f64| {
            let amount = given.unwrap_or(default);
            if !amount.is_finite() || amount <= 0.0 {
                let fix = "write a number above 0; a budget cannot be switched off";
                return Err(source.error(format!("budget.{key}"), fix));
            }
            Ok(amount)
        };
        let daily_tokens = amount("daily_tokens", table.daily_tokens, DEFAULT_DAILY_TOKENS)?;
        let daily_cost = amount("daily_cost", table.daily_cost, DEFAULT_DAILY_COST)?;
        let task_tokens = amount("task_tokens", table.task_tokens, DEFAULT_TASK_TOKENS)?;
        let task_cost = amount("task_cost", table.task_cost, DEFAULT_TASK_COST)?;
        Ok(Self {
            daily: spending_limit(daily_tokens, daily_cost),
            task: spending_limit(task_tokens, task_cost),
        })
    }
}

/// Neither part is rounded down to zero.
fn spending_limit(tokens: f64, cost: f64) -> Spend {
    Spend {
        tokens: tokens.ceil() as u64,
        cost: Spend::to_millionths(cost).max(1),
    }
}
