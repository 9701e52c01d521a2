//! How the fleet is, for the console, `botfleet status` and `/metrics` alike.

use serde::Serialize;

use crate::auditor::{docket, proposal};
use crate::base::time::Timestamp;
use crate::board::{State, view};
use crate::chat::{Epochs, Health};
use crate::config::{BotId, ChatId, Config, Spend};
use crate::harness::approval;
use crate::model::ledger::{Account, Day};
use crate::room::Activity;
use crate::store::{Gateway, Result, Store};

#[derive(Serialize)]
pub struct Snapshot {
    pub version: &'static str,
    pub halted: Option<Halted>,
    pub running_turns: Vec<BotId>,
    pub queued_turns: Vec<BotId>,
    pub tasks: Tasks,
    pub approvals: usize,
    pub today: Amount,
    pub budget: Amount,
    /// `None` if no gateway runs.
    pub accounts: Option<Vec<Health>>,
    /// Empty on SQLite.
    pub gateways: Vec<Gateway>,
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
        Self { tokens, cost: cost as f64 / 1e6 }
    }
}

impl Snapshot {
    pub async fn take(store: &Store, config: &Config, accounts: Option<Vec<Health>>) -> Result<Self> {
        let (epochs, day) =
            (Epochs::read(&mut store.begin(), &ChatId::console()).await?, Day::of(Timestamp::now(), config));
        let (Activity { running, queued }, states) =
            (Activity::of_fleet(store, &epochs).await?, view::states(store).await?);
        let count = |wanted| states.iter().filter(|(_, state)| *state == wanted).count();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION"),
            halted: epochs.halted().map(|halt| Halted {
                by: halt.by.name.clone().unwrap_or_else(|| halt.by.id.to_string()),
                since: halt.at.format(&config.timezone, "%F %R"),
            }),
            running_turns: [running, docket::running(store, None).await?].concat(),
            queued_turns: queued,
            tasks: Tasks {
                waiting: count(State::Waiting),
                ready: count(State::Ready),
                running: count(State::Running),
                blocked: count(State::Blocked),
            },
            approvals: approval::pending(store).await?.len() + proposal::count_pending(store).await?,
            today: day.spent(store, Account::Fleet).await?.into(),
            budget: day.budget(store, config).await?.into(),
            accounts,
            gateways: store.gateways().await?,
        })
    }
}
