//! How the fleet is, for the console, `botfleet status` and `/metrics` alike.

use serde::Serialize;

use crate::agent::policy::approval;
use crate::api::commands::HaltFile;
use crate::base::time::Timestamp;
use crate::chat::outbox::Undelivered;
use crate::chat::{AccountHealth, Epochs, Halt, Person};
use crate::config::{BotId, ChatId, Config, Spend};
use crate::jobs::control::Activity;
use crate::model::ledger::{LedgerDay, Spender};
use crate::store::{Error, GatewayStatus, Result, Store};
use crate::team::JOB_KINDS;
use crate::team::auditor::proposal;
use crate::team::board::{TaskState, view};

#[derive(Serialize)]
pub struct Snapshot {
    pub version: &'static str,
    pub halted: Option<Halted>,
    pub running_turns: Vec<String>,
    pub queued_turns: Vec<BotId>,
    pub tasks: Tasks,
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

#[derive(Serialize)]
pub struct Halted {
    pub by: String,
    pub since: String,
}

#[derive(Serialize)]
pub struct Tasks {
    pub waiting: usize,
    pub ready: usize,
    pub running: usize,
    pub blocked: usize,
}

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
        let halt_problem = store.overdue_reason(Epochs::HALT_TOPIC);
        let is_halt_pending = halt_problem.is_some();
        let mut problems = Problems {
            found: Vec::new(),
            is_halt_pending,
        };
        if let Some(problem) = halt_problem {
            problems.found.push(format!(
                "the halt holds in memory, and is not stored yet ({problem})"
            ));
        }
        problems
            .found
            .extend(store.check().await.err().map(|error| error.to_string()));
        problems.or_default(Epochs::check(store).await)?;
        let epochs = Epochs::read_to_stop(&mut store.begin(), &ChatId::console()).await;
        let epochs = problems.or_default(epochs.map(Some))?;
        let mut halt = epochs.as_ref().and_then(Epochs::halted).cloned();
        if is_halt_pending && halt.is_none() {
            let unknown = Halt {
                by: Person::operator("a lead"),
                at: Timestamp::now(),
            };
            halt = Some(HaltFile::of(&config.home).read().unwrap_or(unknown));
        }
        let mut jobs = Activity::default();
        // What a pending halt has ended is still in the store.
        if !is_halt_pending && let Some(epochs) = &epochs {
            jobs = JOB_KINDS.list(store, epochs, None).await?;
        }
        for error in &jobs.unreadable {
            problems.add(error);
        }
        let states = problems.or_default(view::states(store).await)?;
        let approvals = problems.or_default(approval::pending(store).await)?.len();
        let proposals = problems.or_default(proposal::count_pending(store).await)?;
        let count = |wanted| states.iter().filter(|(_, state)| *state == wanted).count();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            halted: halt.map(|halt| Halted {
                by: halt
                    .by
                    .name
                    .clone()
                    .unwrap_or_else(|| halt.by.id.to_string()),
                since: halt.at.format(&config.timezone, "%F %R"),
            }),
            running_turns: jobs.running_names(),
            queued_turns: jobs.queued,
            tasks: Tasks {
                waiting: count(TaskState::Waiting),
                ready: count(TaskState::Ready),
                running: count(TaskState::Running),
                blocked: count(TaskState::Blocked),
            },
            approvals: approvals + proposals,
            today: problems
                .or_default(day.spent(store, Spender::Fleet).await)?
                .into(),
            budget: problems.or_default(day.budget(store, config).await)?.into(),
            accounts,
            gateways: problems.or_default(store.gateways().await)?,
            undelivered: problems.or_default(Undelivered::list(store, config, None).await)?,
            store_problems: problems.found,
        })
    }
}

/// One document that cannot be decoded must not take the whole console away, and its Halt button
/// with it.
struct Problems {
    found: Vec<String>,
    /// A halt that is only in memory must show even if nothing can be read.
    is_halt_pending: bool,
}

impl Problems {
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
