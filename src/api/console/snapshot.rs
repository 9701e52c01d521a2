//! Gathers the state of the fleet, for the console, `botfleet status` and `/metrics` alike.

use serde::Serialize;

use crate::agent::policy::approval;
use crate::api::commands::{HaltFile, display_name};
use crate::base::time::Timestamp;
use crate::chat::outbox::Undelivered;
use crate::chat::{AccountHealth, Epochs, Halt, Person};
use crate::config::{BotId, ChatId, Config, Spend};
use crate::jobs::control::Activity;
use crate::model::ledger::LedgerDay;
use crate::store::{Error, GatewayStatus, Result, Store};
use crate::team::JOB_KINDS;
use crate::team::auditor::proposal;
use crate::team::board::{TaskState, view};

/// The state of the fleet at one moment. Users' scripts read it as JSON.
#[derive(Serialize)]
pub struct Snapshot {
    pub version: &'static str,
    pub halted: Option<HaltSummary>,
    pub running_turns: Vec<String>,
    pub queued_turns: Vec<BotId>,
    pub tasks: TaskCounts,
    /// The approvals and proposals that wait for a lead.
    pub approvals: usize,
    pub today: Amount,
    pub budget: Amount,
    /// `None` if no gateway runs.
    pub accounts: Option<Vec<AccountHealth>>,
    /// Empty on SQLite.
    pub gateways: Vec<GatewayStatus>,
    pub undelivered: Vec<Undelivered>,
    /// What is wrong with the store. The figures above leave out what cannot be read.
    pub store_problems: Vec<String>,
}

/// Who halted the fleet, and when.
#[derive(Serialize)]
pub struct HaltSummary {
    pub by: String,
    pub since: String,
}

/// How many open tasks are in each state.
#[derive(Serialize)]
pub struct TaskCounts {
    pub waiting: usize,
    pub ready: usize,
    pub running: usize,
    pub in_review: usize,
    pub blocked: usize,
}

/// A [`Spend`] whose cost is in whole units of the currency, and not in millionths.
#[derive(Serialize)]
pub struct Amount {
    pub tokens: u64,
    pub cost: f64,
}

impl From<Spend> for Amount {
    fn from(Spend { tokens, cost }: Spend) -> Self {
        Self {
            tokens,
            cost: cost as f64 / 1e6,
        }
    }
}

impl Snapshot {
    pub async fn take(
        store: &Store,
        config: &Config,
        accounts: Option<Vec<AccountHealth>>,
    ) -> Result<Self> {
        let day = LedgerDay::of(Timestamp::now(), config);
        let mut problems = Problems::check_store(store).await?;

        let epochs = Epochs::read_or_replace_damaged(&mut store.begin(), &ChatId::console()).await;
        let epochs = problems.or_default(epochs.map(Some))?;
        let mut halt = epochs.as_ref().and_then(Epochs::current_halt).cloned();
        if problems.is_halt_pending && halt.is_none() {
            halt = Some(pending_halt(config));
        }

        let mut jobs = Activity::default();
        // The jobs that a pending halt has ended are still in the store, and must not be listed.
        if !problems.is_halt_pending
            && let Some(epochs) = &epochs
        {
            jobs = JOB_KINDS.list(store, epochs, None).await?;
        }
        for error in &jobs.unreadable {
            problems.add(error);
        }

        let states = problems.or_default(view::states(store).await)?;
        let approvals = problems.or_default(approval::pending(store).await)?.len();
        let proposals = problems.or_default(proposal::count_pending(store).await)?;
        let spent = problems.or_default(day.spent(store).await)?;
        let budget = problems.or_default(day.budget(store, config).await)?;
        let gateways = problems.or_default(store.gateways().await)?;
        let undelivered = problems.or_default(Undelivered::list(store, config, None).await)?;

        let count = |wanted| states.iter().filter(|(_, state)| *state == wanted).count();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            halted: halt.map(|halt| HaltSummary {
                by: display_name(&halt.by),
                since: halt.at.format(&config.timezone, "%F %R"),
            }),
            running_turns: jobs.running_names(),
            queued_turns: jobs.queued,
            tasks: TaskCounts {
                waiting: count(TaskState::Waiting),
                ready: count(TaskState::Ready),
                running: count(TaskState::Running),
                in_review: count(TaskState::InReview),
                blocked: count(TaskState::Blocked),
            },
            approvals: approvals + proposals,
            today: spent.into(),
            budget: budget.into(),
            accounts,
            gateways,
            undelivered,
            store_problems: problems.found,
        })
    }
}

/// The halt that holds only in memory. Who gave it is known only if its file could be written.
fn pending_halt(config: &Config) -> Halt {
    HaltFile::in_home(&config.home)
        .read()
        .unwrap_or_else(|| Halt {
            by: Person::operator("a lead"),
            at: Timestamp::now(),
        })
}

/// Collects the store's errors instead of failing on them. One document that cannot be decoded must
/// not take down the whole console, and its Halt button with it.
struct Problems {
    found: Vec<String>,
    /// A halt that is only in memory must show even if nothing can be read.
    is_halt_pending: bool,
}

impl Problems {
    async fn check_store(store: &Store) -> Result<Self> {
        let halt_problem = store.overdue_reason(Epochs::HALT_TOPIC);
        let mut problems = Self {
            found: Vec::new(),
            is_halt_pending: halt_problem.is_some(),
        };
        if let Some(problem) = halt_problem {
            let text = format!("the halt holds in memory, and is not stored yet ({problem})");
            problems.found.push(text);
        }
        if let Err(error) = store.check().await {
            problems.found.push(error.to_string());
        }
        problems.or_default(Epochs::check_readable(store).await)?;
        Ok(problems)
    }

    /// Replaces an error that the snapshot can live with by a default value, and notes it.
    fn or_default<T: Default>(&mut self, read: Result<T>) -> Result<T> {
        match read {
            Err(error @ Error::Unreadable { .. }) => self.add(&error),
            Err(error @ Error::Unavailable(_)) if self.is_halt_pending => self.add(&error),
            read => return read,
        }
        Ok(T::default())
    }

    fn add(&mut self, error: &Error) {
        let problem = error.to_string();
        if !self.found.contains(&problem) {
            self.found.push(problem);
        }
    }
}
