//! Removing old days from the ledger.

use std::collections::BTreeSet;

use serde::Deserialize;

use super::ledger::{Account, Day};
use crate::base::time::{DAY, Timestamp};
use crate::config::{BotId, Config};
use crate::store::{Commit, Result, Store};

/// The first moment whose day may still be stored.
const FROM: &str = "ledger-from";
const PAGE: u64 = 1000;

#[derive(Deserialize)]
struct Names {
    bot: BotId,
    model: String,
}

pub async fn forget_days_before(store: &Store, config: &Config, cutoff: Timestamp) -> Result<()> {
    let mut from = store.get(FROM).await?.unwrap_or(cutoff - DAY);
    while from + DAY <= cutoff {
        let (day, mut commit, mut names) =
            (Day::of(from, config), Commit::default(), BTreeSet::new());
        // Counters cannot be listed, and the home may no longer know every bot and model.
        for page in 0.. {
            let charges = store
                .entries::<Names>(&day.log(), page * PAGE, (page + 1) * PAGE)
                .await?;
            if charges.is_empty() {
                break;
            }
            names.extend(charges.into_iter().map(|(_, it)| (it.bot, it.model)));
        }
        let accounts = names
            .iter()
            .flat_map(|(bot, model)| [Account::Bot(bot), Account::Model(model)]);
        for account in accounts.chain([Account::Fleet]) {
            ["tokens", "cost", "cached"]
                .into_iter()
                .for_each(|unit| commit.reset(&day.counter(account, unit)));
        }
        commit.erase(&day.log());
        // Half a day, so that a change of the clocks skips none.
        from = from + DAY / 2;
        commit.put(FROM, &from);
        store.commit(commit).await?;
    }
    Ok(())
}
