//! Reports of what was spent. They add up the ledger's own lines, so a bot or a model that the home
//! no longer has keeps its past.

use std::collections::BTreeMap;

use serde::Serialize;

use super::ledger::{Charge, LedgerDay};
use crate::base::time::{DAY, Timestamp};
use crate::config::{Config, Spend};
use crate::store::{Result, Store};

/// The sum of some charges.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Totals {
    /// What counts against the budgets.
    pub spent: Spend,
    /// The next three are the tokens as the providers have reported them.
    pub input: u64,
    pub cached: u64,
    pub output: u64,
    /// The part of `spent.tokens` for which no provider has given a count.
    pub estimated: u64,
}

impl Totals {
    fn add(&mut self, charge: &Charge) {
        self.spent = self.spent + charge.spend;
        if charge.estimated {
            self.estimated = self.estimated.saturating_add(charge.spend.tokens);
            return;
        }
        self.input = self.input.saturating_add(charge.usage.input);
        self.cached = self.cached.saturating_add(charge.usage.cached);
        self.output = self.output.saturating_add(charge.usage.output);
    }
}

/// The same charges, added up in several ways.
#[derive(Default, Serialize)]
pub struct Breakdown {
    pub total: Totals,
    pub days: BTreeMap<String, Totals>,
    pub bots: BTreeMap<String, Totals>,
    pub models: BTreeMap<String, Totals>,
    /// By `#12`. Whatever is no task's has the empty name.
    pub tasks: BTreeMap<String, Totals>,
}

impl Breakdown {
    pub async fn of(store: &Store, days: &[LedgerDay]) -> Result<Self> {
        let mut breakdown = Self::default();
        for day in days {
            day.for_each_charge(store, |charge| breakdown.add(day, &charge))
                .await?;
        }
        Ok(breakdown)
    }

    fn add(&mut self, day: &LedgerDay, charge: &Charge) {
        let task = Some(charge.task.as_str()).filter(|task| task.starts_with('#'));
        let groups = [
            (&mut self.days, day.date()),
            (&mut self.bots, charge.bot.as_str()),
            (&mut self.models, &charge.model),
            (&mut self.tasks, task.unwrap_or_default()),
        ];
        for (group, name) in groups {
            group.entry(name.into()).or_default().add(charge);
        }
        self.total.add(charge);
    }
}

/// One day's spending.
#[derive(Serialize)]
pub struct DailyUsage {
    /// The date.
    pub name: String,
    pub spent: Spend,
    /// The tokens that providers read from their caches.
    pub cached: u64,
    pub bots: Vec<UsageShare>,
    pub models: Vec<UsageShare>,
}

/// What one bot or model spent on a day.
#[derive(Serialize)]
pub struct UsageShare {
    pub name: String,
    pub spent: Spend,
}

/// The last `count` days, today first.
pub async fn recent_days(store: &Store, config: &Config, count: u32) -> Result<Vec<DailyUsage>> {
    // Days are counted back from midday, which no change of the clocks moves to another date.
    let midday = Timestamp::now().next_midnight(&config.timezone) - DAY / 2;
    let mut days = Vec::new();
    for days_ago in 0..count {
        let day = LedgerDay::of(midday - DAY * days_ago, config);
        let name = day.date().into();
        let breakdown = Breakdown::of(store, &[day]).await?;
        days.push(DailyUsage {
            name,
            spent: breakdown.total.spent,
            cached: breakdown.total.cached,
            bots: shares(breakdown.bots),
            models: shares(breakdown.models),
        });
    }
    Ok(days)
}

fn shares(group: BTreeMap<String, Totals>) -> Vec<UsageShare> {
    let share = |(name, totals): (String, Totals)| UsageShare {
        name,
        spent: totals.spent,
    };
    group.into_iter().map(share).collect()
}
