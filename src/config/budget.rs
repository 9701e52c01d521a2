//! `[budget]`.

use std::ops::{Add, Sub};

use serde::{Deserialize, Serialize};

use super::Error;
use super::source::Source;

/// An amount of both things that are budgeted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spend {
    pub tokens: u64,
    /// Millionths of the currency in which the models' prices are given.
    pub cost: u64,
}

impl Spend {
    pub fn millionths(amount: f64) -> u64 {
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
        let amount = |key: &str, given: Option<f64>, default: f64| match given.unwrap_or(default) {
            amount if amount.is_finite() && amount > 0.0 => Ok(amount),
            _ => Err(source.error(
                format!("budget.{key}"),
                "write a number above 0; a budget cannot be switched off",
            )),
        };
        let spend = |tokens: f64, cost: f64| Spend {
            tokens: tokens.ceil() as u64,
            cost: Spend::millionths(cost).max(1),
        };
        Ok(Self {
            daily: spend(
                amount("daily_tokens", table.daily_tokens, 50e6)?,
                amount("daily_cost", table.daily_cost, 200.0)?,
            ),
            task: spend(
                amount("task_tokens", table.task_tokens, 10e6)?,
                amount("task_cost", table.task_cost, 50.0)?,
            ),
        })
    }
}
