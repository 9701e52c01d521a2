//! What the command line can ask: of a running gateway, or with none, of the store itself.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::snapshot::{Amount, Snapshot, Tasks};
use super::{Console, Refused, Shared};
use crate::api::commands::{HaltFile, end_halt};
use crate::base::time::Timestamp;
use crate::chat::{Epochs, Halt, Person, WrittenAt};
use crate::config::{ChatId, Config, Spend};
use crate::model::usage::{self, DailyUsage, UsageShare};
use crate::store::{self, Store, retry_on_conflict};
use crate::team::JOB_KINDS;
use crate::team::board::api::{self, Answer};
use crate::team::board::{BoardError, TaskRefusal};

pub const ROUTE: &str = "/api/control";
/// In the home, where no bot can read it: the address and a token.
pub const FILE: &str = "data/control";
const MAX_DAYS: u32 = 366;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Call {
    Task(api::Call),
    Status,
    Usage { days: u32 },
    Halt,
    Resume,
    Link,
}

impl Console {
    pub fn admit_the_command_line(&self, home: &Path) -> std::io::Result<()> {
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(home.join(FILE))?;
        file.write_all(format!("{} {}", self.reachable(), self.door.own_token.expose()).as_bytes())
    }
}

pub(super) async fn answer(
    State(console): Shared,
    Json(call): Json<Call>,
) -> Result<Json<Answer>, Refused> {
    Ok(Json(
        perform(
            console.store(),
            &console.inbox.config.get(),
            Some(&console),
            call,
        )
        .await?,
    ))
}

pub async fn perform(
    store: &Store,
    config: &Config,
    running: Option<&Console>,
    call: Call,
) -> Result<Answer, BoardError> {
    Ok(match call {
        Call::Task(call) => api::perform(store, config, call).await?,
        Call::Status => {
            let accounts = running.map(|console| console.inbox.services.chats.health());
            let now = Snapshot::take(store, config, accounts).await?;
            Answer {
                text: status(&now),
                json: json!(now),
            }
        }
        Call::Usage { days } => {
            spending(usage::recent_days(store, config, days.clamp(1, MAX_DAYS)).await?)
        }
        Call::Halt => halt(store, config, running.is_some()).await?,
        Call::Resume => {
            let text = if retry_on_conflict(|| resume(store)).await? {
                "Resumed. Tasks go on."
            } else {
                "It was not halted."
            };
            Answer {
                text: text.into(),
                json: json!({"halted": false}),
            }
        }
        Call::Link => {
            let link = running
                .ok_or_else(|| {
                    TaskRefusal::Invalid(
                        "No gateway is running. `botfleet` starts one, and prints a link.".into(),
                    )
                })?
                .link();
            Answer {
                json: json!({"link": link}),
                text: link,
            }
        }
    })
}

/// A running gateway holds the halt in memory for as long as it cannot be stored.
async fn halt(store: &Store, config: &Config, is_running: bool) -> store::Result<Answer> {
    let halt = Halt {
        by: Person::operator("the command line"),
        at: Timestamp::now(),
    };
    let outcome = halt_urgently(store, config, halt).await;
    let is_stored = outcome.is_ok();
    let is_kept = HaltFile::of(&config.home).read().is_some();
    let text = match outcome {
        Ok(text) => text,
        Err(error @ store::Error::Unavailable(_)) if is_running && is_kept => {
            format!(
                "Halted, but not stored yet ({error}). The gateway keeps trying, also after a \
                 restart."
            )
        }
        Err(error @ store::Error::Unavailable(_)) if is_running => {
            format!(
                "Halted, but not stored yet ({error}). The gateway keeps trying, and must not be \
                 restarted until then."
            )
        }
        Err(error) => return Err(error),
    };
    let json = json!({"halted": true, "stored": is_stored});
    Ok(Answer {
        text: format!("{text} Nothing starts until `botfleet resume`."),
        json,
    })
}

/// Takes up a halt that an earlier process could not store. If it still cannot be, it holds in
/// memory again.
pub async fn take_up_halt(store: &Store, config: &Config) -> store::Result<()> {
    let file = HaltFile::of(&config.home);
    if let Err(error) = file.reserve() {
        tracing::warn!(%error, "cannot reserve data/halt");
    }
    let Some(halt) = file.read() else {
        return Ok(());
    };
    match halt_urgently(store, config, halt).await {
        Ok(_) | Err(store::Error::Unavailable(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

async fn halt_urgently(store: &Store, config: &Config, halt: Halt) -> store::Result<String> {
    let id = format!("the command line:{}", halt.at.0);
    let owned = Arc::new((store.clone(), HaltFile::of(&config.home), halt));
    let attempt = move || {
        let owned = owned.clone();
        async move {
            let (store, file, halt) = &*owned;
            file.cover(
                halt,
                Box::pin(retry_on_conflict(|| store_halt(store, halt))),
            )
            .await
        }
    };
    store
        .commit_urgently(Epochs::HALT_TOPIC, &id, attempt)
        .await
}

/// Returns what it did, in words.
async fn store_halt(store: &Store, halt: &Halt) -> store::Result<String> {
    let mut transaction = store.begin();
    let mut epochs = Epochs::read_to_stop(&mut transaction, &ChatId::console()).await?;
    let mut text = String::from("It was halted already.");
    if epochs.halted().is_none() {
        let jobs = JOB_KINDS.list(store, &epochs, None).await?;
        let turns = jobs.running.len() + jobs.queued.len() + jobs.audits;
        text = format!(
            "Halted. Turns stopped: {turns}. Tasks paused: {}.",
            jobs.tasks.len()
        );
    }
    epochs.halt(
        &mut transaction,
        halt.clone(),
        WrittenAt::ByGateway(halt.at),
    );
    transaction.commit().await?;
    Ok(text)
}

/// Returns whether that changed anything.
async fn resume(store: &Store) -> store::Result<bool> {
    let mut transaction = store.begin();
    let mut epochs = Epochs::read(&mut transaction, &ChatId::console()).await?;
    if epochs.halted().is_none() {
        return Ok(false);
    }
    end_halt(
        &mut epochs,
        &mut transaction,
        WrittenAt::ByGateway(Timestamp::now()),
    );
    transaction.commit().await.map(|()| true)
}

fn status(now: &Snapshot) -> String {
    let Tasks {
        waiting,
        ready,
        running,
        blocked,
    } = now.tasks;
    let lines = [
        Some(if now.accounts.is_some() {
            format!("botfleet {} is running.", now.version)
        } else {
            if now.gateways.is_empty() {
                "No gateway is running."
            } else {
                "No gateway is running on this home."
            }
            .into()
        }),
        now.halted
            .as_ref()
            .map(|halt| format!("Halted by {} since {}.", halt.by, halt.since)),
        Some(format!(
            "Turns: {} running, {} queued",
            now.running_turns.len(),
            now.queued_turns.len()
        )),
        Some(format!(
            "Tasks: {running} running, {ready} ready, {waiting} waiting, {blocked} blocked"
        )),
        Some(format!("Waiting for a lead: {}", now.approvals)),
        Some(format!(
            "Today: {} of {} tokens, cost {:.2} of {:.2}",
            now.today.tokens, now.budget.tokens, now.today.cost, now.budget.cost
        )),
    ];
    let accounts = now.accounts.iter().flatten().map(|it| {
        format!(
            "{}: {} {}",
            it.account,
            format!("{:?}", it.state).to_lowercase(),
            it.detail.as_deref().unwrap_or_default()
        )
    });
    let gateways = now.gateways.iter().map(|it| match it.is_up {
        true => {
            format!(
                "Gateway {}: up, {} jobs, room for {} turns, version {}",
                it.name, it.jobs, it.capacity, it.version
            )
        }
        false => format!("Gateway {}: down", it.name),
    });
    let undelivered = now.undelivered.iter().map(|it| {
        let fate = if it.is_retried {
            "set aside"
        } else {
            "given up"
        };
        format!(
            "A message to {} was {fate} at {}: {}",
            it.chat, it.since, it.reason
        )
    });
    let problems = now
        .store_problems
        .iter()
        .map(|problem| format!("Problem: {problem}"));
    let lines = lines
        .into_iter()
        .flatten()
        .chain(problems)
        .chain(undelivered)
        .chain(accounts)
        .chain(gateways);
    lines.map(|line| format!("{}\n", line.trim_end())).collect()
}

fn spending(mut days: Vec<DailyUsage>) -> Answer {
    days.retain(|day| day.spent != Spend::default());
    let row = |name: &str, spent: Spend| {
        format!(
            "{name:<24} {:>13} tokens {:>10.2}\n",
            spent.tokens,
            Amount::from(spent).cost
        )
    };
    let rows = |kind: &str, shares: &[UsageShare]| {
        shares
            .iter()
            .map(|it| row(&format!("  {kind} {}", it.name), it.spent))
            .collect::<String>()
    };
    let text: String = days
        .iter()
        .map(|day| {
            row(&day.name, day.spent) + &rows("bot", &day.bots) + &rows("model", &day.models)
        })
        .collect();
    let by_name = |shares: &[UsageShare]| {
        shares
            .iter()
            .map(|it| (it.name.clone(), json!(Amount::from(it.spent))))
            .collect::<serde_json::Map<_, _>>()
    };
    let describe = |day: &DailyUsage| {
        let Amount { tokens, cost } = day.spent.into();
        json!({"day": day.name, "tokens": tokens, "cost": cost, "cached": day.cached, "bots": by_name(&day.bots), "models": by_name(&day.models)})
    };
    Answer {
        text: if text.is_empty() {
            "Nothing was spent.".into()
        } else {
            text
        },
        json: days.iter().map(describe).collect(),
    }
}
