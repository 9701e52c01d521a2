//! Collects the charges of running work in memory, until a commit stores them.

use std::collections::BTreeSet;
use std::sync::Mutex;

use super::budget::BudgetUse;
use super::{
    BudgetStatus, Charge, LedgerDay, TaskBudget, spent_on_task, task_counter, task_model_counter,
};
use crate::base::lock;
use crate::base::time::Timestamp;
use crate::config::{BotId, Config, Spend, TaskId};
use crate::model::Usage;
use crate::store::{Commit, Result, Store};

/// What one task has spent, its sub-agents included. In chat, a task is one turn.
pub struct Meter {
    bot: BotId,
    /// What the ledger calls the task.
    task: String,
    /// Only for a task of the board.
    budget: Option<TaskBudget>,
    state: Mutex<MeterState>,
}

#[derive(Default)]
struct MeterState {
    total: Spend,
    unstored: Vec<Charge>,
}

impl Meter {
    pub fn new(bot: BotId, task: String) -> Self {
        Self {
            bot,
            task,
            budget: None,
            state: Mutex::default(),
        }
    }

    pub fn for_task(bot: BotId, budget: TaskBudget) -> Self {
        Self {
            budget: Some(budget),
            ..Self::new(bot, format!("#{}", budget.task))
        }
    }

    /// A name for the task's budget, which changes when the task is given a fresh one.
    pub fn budget_name(&self) -> String {
        match self.budget {
            Some(budget) => format!("#{}:{}", budget.root_task, budget.budget_baseline.tokens),
            None => self.task.clone(),
        }
    }

    pub fn total(&self) -> Spend {
        lock(&self.state).total
    }

    /// The charges to `task` that are not stored yet, each with its model's name.
    pub fn unstored_for(&self, task: TaskId) -> Vec<(String, Spend)> {
        if !self.charged_tasks().contains(&task) {
            return Vec::new();
        }
        let state = lock(&self.state);
        state
            .unstored
            .iter()
            .map(|charge| (charge.model.clone(), charge.spend))
            .collect()
    }

    /// The tasks of the board that this meter charges: its own, and that one's root task.
    fn charged_tasks(&self) -> BTreeSet<TaskId> {
        match self.budget {
            Some(budget) => BTreeSet::from([budget.task, budget.root_task]),
            None => BTreeSet::new(),
        }
    }

    /// Counts what the task had spent before a restart.
    pub fn carry_over(&self, spent: Spend) {
        lock(&self.state).total = spent;
    }

    /// The budget that is nearest to its end, counting the charges that are not stored yet.
    pub async fn budget_status(&self, store: &Store, config: &Config) -> Result<BudgetStatus> {
        let day = LedgerDay::of(Timestamp::now(), config);
        let stored_today = day.spent(store).await?;
        let daily_budget = day.budget(store, config).await?;
        let stored_for_task = match self.budget {
            Some(budget) => {
                Some(spent_on_task(store, budget.root_task).await? - budget.budget_baseline)
            }
            None => None,
        };

        let state = lock(&self.state);
        let unstored = state
            .unstored
            .iter()
            .fold(Spend::default(), |sum, charge| sum + charge.spend);
        let daily = BudgetUse {
            used: stored_today + unstored,
            budget: daily_budget,
        };
        let task = BudgetUse {
            used: stored_for_task.map_or(state.total, |stored| stored + unstored),
            budget: config.budget.task,
        };
        Ok(BudgetStatus::nearest(daily, task))
    }

    /// Charges for work that is not a model call of the gateway's, such as a coding agent's.
    pub fn charge(&self, model: &str, spend: Spend) {
        if spend != Spend::default() {
            let is_estimated = spend.tokens > 0;
            self.add_charge(
                &self.bot,
                model.into(),
                Usage::default(),
                spend,
                is_estimated,
            );
        }
    }

    pub(super) fn add_charge(
        &self,
        bot: &BotId,
        model: String,
        usage: Usage,
        spend: Spend,
        estimated: bool,
    ) {
        let mut state = lock(&self.state);
        state.total = state.total + spend;
        state.unstored.push(Charge {
            at: Timestamp::now(),
            bot: bot.clone(),
            model,
            task: self.task.clone(),
            usage,
            spend,
            estimated,
        });
    }

    /// Adds the charges that are not stored yet to `commit`. They return to the meter unless
    /// `mark_stored` is called on the result.
    pub fn write_charges(&self, commit: &mut Commit, config: &Config) -> PendingCharges<'_> {
        let charges = std::mem::take(&mut lock(&self.state).unstored);
        for charge in &charges {
            self.write_charge(commit, &LedgerDay::of(charge.at, config), charge);
        }
        PendingCharges {
            meter: self,
            charges,
        }
    }

    fn write_charge(&self, commit: &mut Commit, day: &LedgerDay, charge: &Charge) {
        for (unit, amount) in [("tokens", charge.spend.tokens), ("cost", charge.spend.cost)] {
            add_capped(commit, &day.counter(unit), amount);
            for task in self.charged_tasks() {
                add_capped(commit, &task_counter(task, unit), amount);
                add_capped(
                    commit,
                    &task_model_counter(task, &charge.model, unit),
                    amount,
                );
            }
        }
        commit.append(&day.log(), charge);
    }
}

/// The cap keeps an absurd figure from a provider from overflowing the counter.
fn add_capped(commit: &mut Commit, counter: &str, amount: u64) {
    if amount > 0 {
        commit.add_to_counter(counter, amount.min(u32::MAX.into()).cast_signed());
    }
}

/// Charges that were written to a commit which has not succeeded yet. If this is dropped, they
/// return to their meter for another try.
#[must_use]
pub struct PendingCharges<'a> {
    meter: &'a Meter,
    charges: Vec<Charge>,
}

impl PendingCharges<'_> {
    /// Call this once the commit has succeeded.
    pub fn mark_stored(mut self) {
        self.charges.clear();
    }
}

impl Drop for PendingCharges<'_> {
    fn drop(&mut self) {
        lock(&self.meter.state).unstored.append(&mut self.charges);
    }
}
