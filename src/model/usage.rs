//! A report from the ledger of what was spent on each of the last days.

use serde::Serialize;

use super::ledger::{LedgerDay, Spender};
use crate::base::time::{DAY, Timestamp};
use crate::config::{Config, Spend};
use crate::store::{Result, Store};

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

/// The last `count` days, today first. Shares are given only for the bots and models that the home
/// has now.
pub async fn recent_days(store: &Store, config: &Config, count: u32) -> Result<Vec<DailyUsage>> {
    // Days are counted back from midday, which no change of the clocks moves to another date.
    let midday = Timestamp::now().next_midnight(&config.timezone) - DAY / 2;
    let mut days = Vec::new();
    for days_ago in 0..count {
        let day = LedgerDay::of(midday - DAY * days_ago, config);
        days.push(read_day(store, config, &day).await?);
    }
    Ok(days)
}

async fn read_day(store: &Store, config: &Config, day: &LedgerDay) -> Result<DailyUsage> {
    let mut usage = DailyUsage {
        name: day.date().into(),
        spent: day.spent(store, Spender::Fleet).await?,
        cached: 0,
        bots: Vec::new(),
        models: Vec::new(),
    };
    if usage.spent == Spend::default() {
        return Ok(usage);
    }

    usage.cached = day.cached_tokens(store).await?;
    for bot in config.profiles.iter() {
        let spent = day.spent(store, Spender::Bot(&bot.id)).await?;
        add_share(&mut usage.bots, bot.id.as_str(), spent);
    }
    for name in config.model_and_runtime_names() {
        let spent = day.spent(store, Spender::Model(name)).await?;
        add_share(&mut usage.models, name, spent);
    }
    Ok(usage)
}

fn add_share(shares: &mut Vec<UsageShare>, name: &str, spent: Spend) {
    if spent != Spend::default() {
        shares.push(UsageShare {
            name: name.into(),
            spent,
        });
    }
}
