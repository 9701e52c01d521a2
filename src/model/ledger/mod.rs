//! Every model call, by day, bot, model and task, and the budgets that are checked before the next.

use std::collections::BTreeSet;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

use super::{Delta, Request, Usage, estimate_tokens};
use crate::base::lock;
use crate::base::time::{DAY, Timestamp};
use crate::config::{BotId, Config, Model, Spend};
use crate::store::{Commit, Result, Store, Transaction};

/// A cached token counts as this fraction of one against a budget, which is about what providers
/// charge.
const CACHED_SHARE: u64 = 10;
const WARN_AT_PERCENT: u64 = 80;

/// One line of the ledger.
#[derive(Serialize)]
struct Charge {
    at: Timestamp,
    bot: BotId,
    model: String,
    task: String,
    usage: Usage,
    spend: Spend,
    /// The provider reported nothing, as when the stream was dropped.
    estimated: bool,
}

/// Whose spending on one day is meant.
#[derive(Clone, Copy)]
pub enum Account<'a> {
    Fleet,
    Bot(&'a BotId),
    Model(&'a str),
}

pub struct Day(String);

impl Day {
    pub fn of(moment: Timestamp, config: &Config) -> Self {
        Self(moment.format(&config.timezone, "%F"))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub(super) fn log(&self) -> String {
        format!("ledger:{}", self.0)
    }

    pub(super) fn counter(&self, account: Account, unit: &str) -> String {
        match account {
            Account::Fleet => format!("spend:{}:{unit}", self.0),
            Account::Bot(bot) => format!("spend:{}:bot:{bot}:{unit}", self.0),
            Account::Model(model) => format!("spend:{}:model:{model}:{unit}", self.0),
        }
    }

    pub async fn spent(&self, store: &Store, account: Account<'_>) -> Result<Spend> {
        let tokens = store
            .counter(&self.counter(account, "tokens"))
            .await?
            .unsigned_abs();
        Ok(Spend {
            tokens,
            cost: store
                .counter(&self.counter(account, "cost"))
                .await?
                .unsigned_abs(),
        })
    }

    /// The tokens that providers read from their caches.
    pub async fn cached(&self, store: &Store) -> Result<u64> {
        Ok(store
            .counter(&self.counter(Account::Fleet, "cached"))
            .await?
            .unsigned_abs())
    }

    /// The daily budget, with what leads have added to it.
    pub async fn budget(&self, store: &Store, config: &Config) -> Result<Spend> {
        Ok(config.budget.daily + store.get(&self.added_key()).await?.unwrap_or_default())
    }

    /// Returns the new budget.
    pub async fn raise(
        &self,
        transaction: &mut Transaction<'_>,
        config: &Config,
        more: Spend,
    ) -> Result<Spend> {
        let added = more
            + transaction
                .read(&self.added_key())
                .await?
                .unwrap_or_default();
        transaction.put_until(&self.added_key(), &added, Timestamp::now() + 2 * DAY);
        Ok(config.budget.daily + added)
    }

    fn added_key(&self) -> String {
        format!("budget:{}", self.0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    DailyTokens,
    DailyCost,
    TaskTokens,
    TaskCost,
}

/// The budget that is nearest to its end.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Standing {
    pub limit: Limit,
    pub used: u64,
    pub budget: u64,
}

impl Standing {
    fn nearest(daily: (Spend, Spend), task: (Spend, Spend)) -> Self {
        let all = [
            Self {
                limit: Limit::TaskTokens,
                used: task.0.tokens,
                budget: task.1.tokens,
            },
            Self {
                limit: Limit::TaskCost,
                used: task.0.cost,
                budget: task.1.cost,
            },
            Self {
                limit: Limit::DailyCost,
                used: daily.0.cost,
                budget: daily.1.cost,
            },
            Self {
                limit: Limit::DailyTokens,
                used: daily.0.tokens,
                budget: daily.1.tokens,
            },
        ];
        all.into_iter().fold(all[0], |nearest, next| {
            if next.percent() >= nearest.percent() {
                next
            } else {
                nearest
            }
        })
    }

    pub fn percent(&self) -> u64 {
        (self.used.saturating_mul(100) / self.budget.max(1)).min(100)
    }

    pub fn is_spent(&self) -> bool {
        self.used >= self.budget
    }

    pub fn needs_warning(&self) -> bool {
        self.percent() >= WARN_AT_PERCENT
    }

    pub fn is_daily(&self) -> bool {
        matches!(self.limit, Limit::DailyTokens | Limit::DailyCost)
    }
}

/// What one task has spent, its sub-agents included. In chat, a task is one turn.
pub struct Meter {
    bot: BotId,
    task: String,
    budget: Option<TaskBudget>,
    state: Mutex<Spent>,
}

/// A task of the board. Its spending outlasts its turns, and counts against the budget of the first
/// of its family.
#[derive(Clone, Copy)]
pub struct TaskBudget {
    pub task: u64,
    pub family: u64,
    /// What the family had spent when it was last given a fresh budget.
    pub forgiven: Spend,
}

fn task_counter(task: u64, unit: &str) -> String {
    format!("spend:task:{task}:{unit}")
}

/// The first task of a family has the others' spending in its own.
pub async fn spent_on(store: &Store, task: u64) -> Result<Spend> {
    part_spent_on(store, task, "").await
}

async fn part_spent_on(store: &Store, task: u64, part: &str) -> Result<Spend> {
    let read = async |unit| {
        store
            .counter(&task_counter(task, &format!("{part}{unit}")))
            .await
            .map(i64::unsigned_abs)
    };
    Ok(Spend {
        tokens: read("tokens").await?,
        cost: read("cost").await?,
    })
}

pub async fn spent_by_model(
    store: &Store,
    config: &Config,
    task: u64,
) -> Result<Vec<(String, Spend)>> {
    let mut all = Vec::new();
    for name in config.engines() {
        let spent = part_spent_on(store, task, &format!("model:{name}:")).await?;
        all.extend((spent != Spend::default()).then(|| (name.clone(), spent)));
    }
    Ok(all)
}

#[derive(Default)]
struct Spent {
    total: Spend,
    unsaved: Vec<Charge>,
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

    /// Names the task's budget, and changes when that is renewed.
    pub fn budget_name(&self) -> String {
        self.budget.map_or_else(
            || self.task.clone(),
            |budget| format!("#{}:{}", budget.family, budget.forgiven.tokens),
        )
    }

    pub fn total(&self) -> Spend {
        lock(&self.state).total
    }

    /// By model, what it has yet to store of `task`'s spending.
    pub fn unstored_for(&self, task: u64) -> Vec<(String, Spend)> {
        let (state, is_ours) = (
            lock(&self.state),
            self.budget
                .is_some_and(|budget| [budget.task, budget.family].contains(&task)),
        );
        state
            .unsaved
            .iter()
            .filter(|_| is_ours)
            .map(|charge| (charge.model.clone(), charge.spend))
            .collect()
    }

    /// Counts what the task had spent before a restart.
    pub fn carry_over(&self, spent: Spend) {
        lock(&self.state).total = spent;
    }

    pub async fn standing(&self, store: &Store, config: &Config) -> Result<Standing> {
        let day = Day::of(Timestamp::now(), config);
        let (stored, budget) = (
            day.spent(store, Account::Fleet).await?,
            day.budget(store, config).await?,
        );
        let on_board = match self.budget {
            Some(budget) => Some(spent_on(store, budget.family).await? - budget.forgiven),
            None => None,
        };
        let state = lock(&self.state);
        let with_unsaved = |stored| {
            state
                .unsaved
                .iter()
                .fold(stored, |sum, charge| sum + charge.spend)
        };
        Ok(Standing::nearest(
            (with_unsaved(stored), budget),
            (
                on_board.map_or(state.total, with_unsaved),
                config.budget.task,
            ),
        ))
    }

    /// For work that no model call of the gateway's accounts for.
    pub fn charge(&self, model: &str, spend: Spend) {
        if spend != Spend::default() {
            self.add(model.into(), Usage::default(), spend, spend.tokens > 0);
        }
    }

    fn add(&self, model: String, usage: Usage, spend: Spend, estimated: bool) {
        let (bot, task, mut state) = (self.bot.clone(), self.task.clone(), lock(&self.state));
        state.total = state.total + spend;
        state.unsaved.push(Charge {
            at: Timestamp::now(),
            bot,
            model,
            task,
            usage,
            spend,
            estimated,
        });
    }

    /// Watches one call. Whatever it used is charged when the result is dropped, also in
    /// mid-stream.
    pub fn watch<'a>(&'a self, request: &'a Request<'a>) -> Watch<'a> {
        Watch {
            meter: self,
            request,
            attempt: Mutex::default(),
        }
    }

    /// Writes the charges that are not stored yet. They are kept for another try unless
    /// [`Entered::stored`] is called.
    pub fn enter(&self, commit: &mut Commit, config: &Config) -> Entered<'_> {
        let charges = std::mem::take(&mut lock(&self.state).unsaved);
        for charge in &charges {
            let day = Day::of(charge.at, config);
            let mut add = |counter: String, amount: u64| {
                if amount > 0 {
                    commit.add(&counter, amount.min(u32::MAX.into()).cast_signed());
                }
            };
            let tasks: BTreeSet<_> = self
                .budget
                .iter()
                .flat_map(|budget| [budget.task, budget.family])
                .collect();
            for (unit, amount) in [("tokens", charge.spend.tokens), ("cost", charge.spend.cost)] {
                for account in [
                    Account::Fleet,
                    Account::Bot(&charge.bot),
                    Account::Model(&charge.model),
                ] {
                    add(day.counter(account, unit), amount);
                }
                for task in &tasks {
                    add(task_counter(*task, unit), amount);
                    add(
                        task_counter(*task, &format!("model:{}:{unit}", charge.model)),
                        amount,
                    );
                }
            }
            add(day.counter(Account::Fleet, "cached"), charge.usage.cached);
            commit.append(&day.log(), charge);
        }
        Entered {
            meter: self,
            charges,
        }
    }
}

#[must_use]
pub struct Entered<'a> {
    meter: &'a Meter,
    charges: Vec<Charge>,
}

impl Entered<'_> {
    pub fn stored(mut self) {
        self.charges.clear();
    }
}

impl Drop for Entered<'_> {
    fn drop(&mut self) {
        lock(&self.meter.state).unsaved.append(&mut self.charges);
    }
}

pub struct Watch<'a> {
    meter: &'a Meter,
    request: &'a Request<'a>,
    attempt: Mutex<Option<Attempt>>,
}

struct Attempt {
    model: String,
    /// Per token, in millionths: input, cached, output.
    prices: [f64; 3],
    reported: Option<Usage>,
    written: usize,
}

impl Attempt {
    fn on(model: &Model) -> Self {
        let prices = model.prices.as_ref().map_or([0.0; 3], |prices| {
            [prices.input, prices.cached, prices.output]
        });
        Self {
            model: model.name.clone(),
            prices,
            reported: None,
            written: 0,
        }
    }
}

impl Watch<'_> {
    pub fn see(&self, delta: &Delta) {
        let mut current = lock(&self.attempt);
        match (delta, current.as_mut()) {
            // A try that is followed by another has failed, and costs nothing unless it had begun
            // to answer.
            (Delta::Begin(model), _) => {
                self.charge(current.replace(Attempt::on(model)).filter(Self::has_begun))
            }
            (Delta::Text(text) | Delta::Hidden(text), Some(attempt)) => {
                attempt.written += estimate_tokens(text)
            }
            (Delta::Usage(usage), Some(attempt)) => attempt.reported = Some(*usage),
            (_, None) => {}
        }
    }

    /// The provider turned the last try away.
    pub fn failed(&self) {
        self.charge(lock(&self.attempt).take().filter(Self::has_begun));
    }

    fn has_begun(attempt: &Attempt) -> bool {
        attempt.written > 0 || attempt.reported.is_some()
    }

    fn charge(&self, attempt: Option<Attempt>) {
        let Some(Attempt {
            model,
            prices,
            reported,
            written,
        }) = attempt
        else {
            return;
        };
        let usage = match reported {
            // Anthropic reports the input first, and the output only at the end.
            Some(usage) if usage.output <= 1 => Usage {
                output: usage.output.max(written as u64),
                ..usage
            },
            Some(usage) => usage,
            None => Usage {
                input: self.request.estimate_tokens() as u64,
                cached: 0,
                output: written as u64,
            },
        };
        let cost: f64 = [usage.input, usage.cached, usage.output]
            .iter()
            .zip(prices)
            .map(|(count, price)| *count as f64 * price)
            .sum();
        let tokens = usage
            .input
            .saturating_add(usage.output)
            .saturating_add(usage.cached / CACHED_SHARE);
        self.meter.add(
            model,
            usage,
            Spend {
                tokens,
                cost: cost.ceil() as u64,
            },
            reported.is_none(),
        );
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        self.charge(lock(&self.attempt).take());
    }
}

impl Request<'_> {
    pub fn estimate_tokens(&self) -> usize {
        let tools = self.tools.iter().map(|spec| {
            estimate_tokens(spec.parameters.text()) + estimate_tokens(&spec.description)
        });
        tools
            .chain(self.messages.iter().map(super::Message::estimate_tokens))
            .sum::<usize>()
            + estimate_tokens(self.system)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::FILE;
    use crate::config::tests::{BASE, load};

    #[test]
    fn each_try_is_charged_for_what_it_used() {
        let fleet = BASE.replace(
            "model = \"chat-1\"",
            "model = 'm'\nprices = { input = 2, cached = 0.5, output = 10 }",
        );
        let config = load(&[(FILE, &fleet)], &[]).unwrap();
        let begin = || Delta::Begin(&config.profiles.find("hermes").unwrap().model);
        let reported = || {
            Delta::Usage(Usage {
                input: 100,
                cached: 1000,
                output: 20,
            })
        };
        // Four tokens of prompt, by estimate.
        let request = Request {
            system: "twelve chars",
            messages: &[],
            tools: &[],
        };
        let cases = [
            (
                vec![begin(), Delta::Text("hi"), reported()],
                false,
                (220, 900),
            ),
            (vec![begin(), begin(), begin()], true, (0, 0)),
            (vec![begin(), Delta::Hidden("six ch")], false, (6, 28)),
            (vec![begin()], false, (4, 8)),
            (
                vec![begin(), Delta::Text("cut"), begin(), reported()],
                false,
                (225, 918),
            ),
        ];
        for (deltas, fails, (tokens, cost)) in cases {
            let meter = Meter::new(BotId::new("hermes"), "task".into());
            let watch = meter.watch(&request);
            deltas.iter().for_each(|delta| watch.see(delta));
            fails.then(|| watch.failed());
            drop(watch);
            assert_eq!(meter.total(), Spend { tokens, cost });
        }
    }

    #[test]
    fn the_nearest_budget_decides_and_a_daily_one_wins_a_tie() {
        let spend = |tokens, cost| Spend { tokens, cost };
        let nearest = |daily, task| {
            let standing = Standing::nearest((daily, spend(100, 100)), (task, spend(10, 10)));
            (
                standing.limit,
                standing.needs_warning(),
                standing.is_spent(),
            )
        };
        assert_eq!(
            nearest(spend(79, 0), spend(1, 0)),
            (Limit::DailyTokens, false, false)
        );
        assert_eq!(
            nearest(spend(50, 80), spend(1, 0)),
            (Limit::DailyCost, true, false)
        );
        assert_eq!(
            nearest(spend(99, 0), spend(0, 10)),
            (Limit::TaskCost, true, true)
        );
        assert_eq!(
            nearest(spend(100, 0), spend(50, 0)),
            (Limit::DailyTokens, true, true)
        );
    }
}
