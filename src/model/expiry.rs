//! Removing old days from the ledger.

use std::collections::BTreeSet;

use super::ledger::{LedgerDay, Spender};
use crate::base::time::{DAY, Timestamp};
use crate::config::Config;
use crate::store::{Commit, Key, Result, Store};

/// The earliest moment whose day may still be stored.
const LEDGER_START: Key<Timestamp> = Key::fixed("ledger-from");
const PAGE_SIZE: u64 = 1000;

/// Deletes the charges and counters of the days that had ended by `cutoff`.
pub async fn forget_days_before(store: &Store, config: &Config, cutoff: Timestamp) -> Result<()> {
    let mut start = store.get(&LEDGER_START).await?.unwrap_or(cutoff - DAY);
    while start + DAY <= cutoff {
        let mut commit = Commit::default();
        delete_day(store, &LedgerDay::of(start, config), &mut commit).await?;
        // A step of half a day skips no date when the clocks change.
        start = start + DAY / 2;
        commit.put(&LEDGER_START, &start);
        store.commit(commit).await?;
    }
    Ok(())
}

async fn delete_day(store: &Store, day: &LedgerDay, commit: &mut Commit) -> Result<()> {
    // Counters cannot be listed, and the home may no longer have every bot and model. So their
    // names are taken from the day's charges.
    let log = day.log();
    let mut names = BTreeSet::new();
    for page in 0.. {
        let charges = store
            .entries(&log, page * PAGE_SIZE, (page + 1) * PAGE_SIZE)
            .await?;
        if charges.is_empty() {
            break;
        }
        names.extend(
            charges
                .into_iter()
                .map(|(_, charge)| (charge.bot, charge.model)),
        );
    }

    let accounts = names
        .iter()
        .flat_map(|(bot, model)| [Spender::Bot(bot), Spender::Model(model)]);
    for account in accounts.chain([Spender::Fleet]) {
        for unit in ["tokens", "cost", "cached"] {
            commit.reset_counter(&day.counter(account, unit));
        }
    }
    commit.delete_log(&log);
    Ok(())
}
