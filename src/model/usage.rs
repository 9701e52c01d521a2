//! A report from the ledger of what was spent on each of the last days.

use serde::Serialize;

use super::ledger::{Account, Day};
use crate::base::time::{DAY, Timestamp};
use crate::config::{Config, Spend};
use crate::store::{Result, Store};

/// One day's spending.
#[derive(Serialize)]
// RENAME Daily DailyUsage
pub struct Daily {
    /// The date.
    pub name: String,
    pub spent: Spend,
    /// The tokens that providers read from their caches.
    pub cached: u64,
    pub bots: Vec<Share>,
    pub models: Vec<Share>,
}

/// What one bot or model spent on a day.
#[derive(Serialize)]
// RENAME Share UsageShare
pub struct Share {
    pub name: String,
    pub spent: Spend,
}

/// The last `count` days, today first. Shares are given only for the bots and models that the home
/// has now.
// RENAME of_days recent_days
pub async fn of_days(store: &Store, config: &Config, count: u32) -> Result<Vec<Daily>> {
    // Days are counted back from midday, which no change of the clocks moves to another date.
    let midday = Timestamp::now().next_midnight(&config.timezone) - DAY / 2;
    let mut days = Vec::new();
    for days_ago in 0..count {
        let day = Day::of(midday - DAY * days_ago, config);
        days.push(read_day(store, config, &day).await?);
    }
    Ok(days)
}

async fn read_day(store: &Store, config: &Config, day: &Day) -> Result<Daily> {
    let mut usage = Daily {
        name: day.name().into(),
        spent: day.spent(store, Account::Fleet).await?,
        cached: 0,
        bots: Vec::new(),
        models: Vec::new(),
    };
    if usage.spent == Spend::default() {
        return Ok(usage);
    }

    usage.cached = day.cached_tokens(store).await?;
    for bot in config.profiles.iter() {
        let spent = day.spent(store, Account::Bot(&bot.id)).await?;
        add_share(&mut usage.bots, bot.id.as_str(), spent);
    }
    for name in config.engines() {
        let spent = day.spent(store, Account::Model(name)).await?;
        add_share(&mut usage.models, name, spent);
    }
    Ok(usage)
}

fn add_share(shares: &mut Vec<Share>, name: &str, spent: Spend) {
    if spent != Spend::default() {
        shares.push(Share {
            name: name.into(),
            spent,
        });
    }
}
