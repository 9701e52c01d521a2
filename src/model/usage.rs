//! What was spent on each of the last days.

use serde::Serialize;

use super::ledger::{Account, Day};
use crate::base::time::{DAY, Timestamp};
use crate::config::{Config, Spend};
use crate::store::{Result, Store};

#[derive(Serialize)]
pub struct Daily {
    /// The date.
    pub name: String,
    pub spent: Spend,
    pub cached: u64,
    pub bots: Vec<Share>,
    pub models: Vec<Share>,
}

#[derive(Serialize)]
pub struct Share {
    pub name: String,
    pub spent: Spend,
}

/// Today first. The shares are those of the bots and models that the home has now.
pub async fn of_days(store: &Store, config: &Config, count: u32) -> Result<Vec<Daily>> {
    // Counted from midday, which no change of the clocks moves to another date.
    let (length, mut days) = (DAY.as_secs().cast_signed() * 1000, Vec::new());
    let midday = Timestamp::now().next_midnight(&config.timezone).0 - length / 2;
    for day in (0..count).map(|ago| Day::of(Timestamp(midday - i64::from(ago) * length), config)) {
        let mut daily = Daily {
            name: day.name().into(),
            spent: day.spent(store, Account::Fleet).await?,
            cached: 0,
            bots: Vec::new(),
            models: Vec::new(),
        };
        if daily.spent != Spend::default() {
            daily.cached = day.cached(store).await?;
            for bot in config.profiles.iter() {
                daily
                    .bots
                    .extend(share(store, &day, Account::Bot(&bot.id), bot.id.as_str()).await?);
            }
            for name in config.engines() {
                daily
                    .models
                    .extend(share(store, &day, Account::Model(name), name).await?);
            }
        }
        days.push(daily);
    }
    Ok(days)
}

async fn share(
    store: &Store,
    day: &Day,
    account: Account<'_>,
    name: &str,
) -> Result<Option<Share>> {
    let spent = day.spent(store, account).await?;
    Ok((spent != Spend::default()).then(|| Share {
        name: name.into(),
        spent,
    }))
}
