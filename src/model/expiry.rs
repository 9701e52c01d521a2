//! Removing old days from the ledger.

use std::collections::BTreeSet;

use super::ledger::LedgerDay;
use crate::base::time::{DAY, Timestamp};
use crate::config::Config;
use crate::store::{Commit, Key, Result, Store};

/// The earliest moment whose day may still be stored.
const LEDGER_START: Key<Timestamp> = Key::fixed("ledger-from");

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
    // A store of format 1 also has counters by bot and by model. Counters cannot be listed, so
    // their names are taken from the day's charges.
    let mut prefixes = BTreeSet::from([String::new()]);
    day.for_each_charge(store, |charge| {
        prefixes.insert(format!("bot:{}:", charge.bot));
        prefixes.insert(format!("model:{}:", charge.model));
    })
    .await?;
    for prefix in prefixes {
        for unit in ["tokens", "cost", "cached"] {
            commit.reset_counter(&day.counter(&format!("{prefix}{unit}")));
        }
    }
    commit.delete_log(&day.log());
    Ok(())
}
