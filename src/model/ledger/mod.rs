//! The ledger of spending: every model call, with totals by day and by task, and the
//! budgets that are checked before the next call.

mod budget;
mod call_meter;
mod meter;

use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub use self::budget::{BudgetStatus, TaskBudget};
pub use self::meter::{Meter, PendingCharges};
use super::Usage;
use crate::base::time::{DAY, Timestamp};
use crate::config::{BotId, Config, Spend, TaskId};
use crate::store::{Collection, Key, Result, Store, Transaction};

/// A log for each date.
const CHARGES: Collection<Charge> = Collection::new("ledger:");
/// By date, what leads have added to the daily budget.
const BUDGET_RAISES: Collection<Spend> = Collection::new("budget:");
const CHARGES_PER_READ: u64 = 1000;

/// One line of the ledger.
#[derive(Serialize, Deserialize)]
pub(super) struct Charge {
    at: Timestamp,
    pub bot: BotId,
    pub model: String,
    pub task: String,
    pub usage: Usage,
    pub spend: Spend,
    /// The provider reported no usage, as when the stream was dropped.
    pub estimated: bool,
}

/// One date of the ledger, in the fleet's time zone.
pub struct LedgerDay(String);

impl LedgerDay {
    pub fn of(moment: Timestamp, config: &Config) -> Self {
        Self(moment.format(&config.timezone, "%F"))
    }

    pub fn on(date: Date) -> Self {
        Self(date.to_string())
    }

    /// Such as `2026-01-31`.
    pub fn date(&self) -> &str {
        &self.0
    }

    pub(super) fn log(&self) -> Key<Charge> {
        CHARGES.key(&self.0)
    }

    pub(super) async fn for_each_charge(
        &self,
        store: &Store,
        mut visit: impl FnMut(Charge),
    ) -> Result<()> {
        let log = self.log();
        for after in (0..).step_by(CHARGES_PER_READ as usize) {
            let charges = store.entries(&log, after, after + CHARGES_PER_READ).await?;
            let is_last = (charges.len() as u64) < CHARGES_PER_READ;
            for (_, charge) in charges {
                visit(charge);
            }
            if is_last {
                break;
            }
            // SQLite's reads never yield.
            tokio::task::yield_now().await;
        }
        Ok(())
    }

    /// The name of one of the day's counters, such as `tokens` or `cost`.
    pub(super) fn counter(&self, name: &str) -> String {
        format!("spend:{}:{name}", self.0)
    }

    /// What the whole fleet has spent.
    pub async fn spent(&self, store: &Store) -> Result<Spend> {
        read_spend(store, |unit| self.counter(unit)).await
    }

    /// The daily budget, with what leads have added to it.
    pub async fn budget(&self, store: &Store, config: &Config) -> Result<Spend> {
        let added = store.get(&BUDGET_RAISES.key(&self.0)).await?;
        Ok(config.budget.daily + added.unwrap_or_default())
    }

    /// Adds `more` to this day's budget, and returns the new budget.
    pub async fn raise_budget(
        &self,
        transaction: &mut Transaction<'_>,
        config: &Config,
        more: Spend,
    ) -> Result<Spend> {
        let key = BUDGET_RAISES.key(&self.0);
        let added = more + transaction.read(&key).await?.unwrap_or_default();
        transaction.put_until(&key, &added, Timestamp::now() + 2 * DAY);
        Ok(config.budget.daily + added)
    }
}

fn task_counter(task: TaskId, unit: &str) -> String {
    format!("spend:task:{task}:{unit}")
}

fn task_model_counter(task: TaskId, model: &str, unit: &str) -> String {
    format!("spend:task:{task}:model:{model}:{unit}")
}

/// Reads a pair of counters, which `counter_name` names by their units.
async fn read_spend(store: &Store, counter_name: impl Fn(&str) -> String) -> Result<Spend> {
    let tokens = store.counter(&counter_name("tokens")).await?;
    let cost = store.counter(&counter_name("cost")).await?;
    Ok(Spend {
        tokens: tokens.unsigned_abs(),
        cost: cost.unsigned_abs(),
    })
}

/// What a task of the board has spent. For a root task, that includes the tasks made from it.
pub async fn spent_on_task(store: &Store, task: TaskId) -> Result<Spend> {
    read_spend(store, |unit| task_counter(task, unit)).await
}

/// What a task has spent on each model or coding agent that it has used. Those that have
/// since been renamed or removed come last, together and with no name.
pub async fn spent_by_model(
    store: &Store,
    config: &Config,
    task: TaskId,
) -> Result<Vec<(String, Spend)>> {
    let mut unnamed = spent_on_task(store, task).await?;
    let mut by_model = Vec::new();
    for name in config.model_and_runtime_names() {
        let spent = read_spend(store, |unit| task_model_counter(task, name, unit)).await?;
        if spent != Spend::default() {
            unnamed = unnamed - spent;
            by_model.push((name.clone(), spent));
        }
    }
    if unnamed != Spend::default() {
        by_model.push((String::new(), unnamed));
    }
    Ok(by_model)
}
