//! The requests that the command line can make: to a running gateway, or, if none runs, to the
//! store itself.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::snapshot::Snapshot;
use super::{ApiError, Console, ConsoleState, reports};
use crate::api::commands::{HaltFile, end_halt};
use crate::base::time::Timestamp;
use crate::chat::{Epochs, Halt, Person, WrittenAt};
use crate::config::{ChatId, Config};
use crate::model::usage;
use crate::store::{self, Store, retry_on_conflict};
use crate::team::JOB_KINDS;
use crate::team::board::task_command::{self, CommandOutput};
use crate::team::board::{BoardError, TaskRefusal};

pub const ROUTE: &str = "/api/control";
/// Holds a running gateway's address and token. It is in the home, where no bot can read it.
pub const FILE: &str = "data/control";
const MAX_USAGE_DAYS: u32 = 366;

/// What the command line asks for.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ControlRequest {
    Task(task_command::TaskCommand),
    Status,
    Usage {
        days: u32,
    },
    Halt,
    Resume,
    /// A link that signs a browser in to the console.
    Link,
}

impl Console {
    /// Tells the command line how to reach this gateway.
    pub fn write_control_file(&self, home: &Path) -> io::Result<()> {
        let mut file = File::options()
            .write(true)
            .create(true)
            .truncate(true)
            .mode(0o600)
            .open(home.join(FILE))?;
        let content = format!(
            "{} {}",
            self.local_address(),
            self.auth.control_token.expose()
        );
        file.write_all(content.as_bytes())
    }
}

pub(super) async fn handle(
    State(console): ConsoleState,
    Json(request): Json<ControlRequest>,
) -> Result<Json<CommandOutput>, ApiError> {
    let config = console.inbox.config.get();
    let response = perform(console.store(), &config, Some(&console), request).await?;
    Ok(Json(response))
}

/// `console` is `None` if no gateway is running.
pub async fn perform(
    store: &Store,
    config: &Config,
    console: Option<&Console>,
    request: ControlRequest,
) -> Result<CommandOutput, BoardError> {
    let response = match request {
        ControlRequest::Task(request) => task_command::perform(store, config, request).await?,
        ControlRequest::Status => status(store, config, console).await?,
        ControlRequest::Usage { days } => {
            let days = usage::recent_days(store, config, days.clamp(1, MAX_USAGE_DAYS)).await?;
            reports::usage(days)
        }
        ControlRequest::Halt => halt(store, config, console.is_some()).await?,
        ControlRequest::Resume => resume(store).await?,
        ControlRequest::Link => link(console)?,
    };
    Ok(response)
}

async fn status(
    store: &Store,
    config: &Config,
    console: Option<&Console>,
) -> store::Result<CommandOutput> {
    let accounts = console.map(|console| console.inbox.services.chats.health());
    let snapshot = Snapshot::take(store, config, accounts).await?;
    Ok(reports::status(&snapshot))
}

fn link(console: Option<&Console>) -> Result<CommandOutput, TaskRefusal> {
    let Some(console) = console else {
        let message = "No gateway is running. `botfleet` starts one, and prints a link.";
        return Err(TaskRefusal::Invalid(message.into()));
    };
    let link = console.sign_in_link();
    Ok(CommandOutput {
        json: json!({"link": link}),
        text: link,
    })
}

/// A running gateway holds the halt in memory for as long as it cannot be stored.
async fn halt(store: &Store, config: &Config, is_running: bool) -> store::Result<CommandOutput> {
    let halt = Halt {
        by: Person::operator("the command line"),
        at: Timestamp::now(),
    };
    let result = halt_urgently(store, config, halt).await;
    let is_stored = result.is_ok();
    let survives_restart = HaltFile::in_home(&config.home).read().is_some();

    let text = match result {
        Ok(text) => text,
        Err(error @ store::Error::Unavailable(_)) if is_running && survives_restart => {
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
    Ok(CommandOutput {
        text: format!("{text} Nothing starts until `botfleet resume`."),
        json,
    })
}

/// Stores a halt that an earlier process could keep only in its file. If the store is still
/// unavailable, the halt holds in memory again.
pub async fn restore_pending_halt(store: &Store, config: &Config) -> store::Result<()> {
    let file = HaltFile::in_home(&config.home);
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
    let pending = Arc::new(PendingHalt {
        store: store.clone(),
        file: HaltFile::in_home(&config.home),
        halt,
    });
    let attempt = move || pending.clone().attempt();
    store
        .commit_urgently(Epochs::HALT_TOPIC, &id, attempt)
        .await
}

/// A halt that is not stored yet. It owns all that it needs, because the store goes on trying in
/// the background.
struct PendingHalt {
    store: Store,
    file: HaltFile,
    halt: Halt,
}

impl PendingHalt {
    async fn attempt(self: Arc<Self>) -> store::Result<String> {
        let storing = Box::pin(retry_on_conflict(|| store_halt(&self.store, &self.halt)));
        self.file.keep_until_stored(&self.halt, storing).await
    }
}

/// Returns what it did, in words.
async fn store_halt(store: &Store, halt: &Halt) -> store::Result<String> {
    let mut transaction = store.begin();
    let mut epochs = Epochs::read_or_replace_damaged(&mut transaction, &ChatId::console()).await?;
    let text = if epochs.current_halt().is_some() {
        String::from("It was halted already.")
    } else {
        let jobs = JOB_KINDS.list(store, &epochs, None).await?;
        let turns = jobs.running.len() + jobs.queued.len() + jobs.audits;
        format!(
            "Halted. Turns stopped: {turns}. Tasks paused: {}.",
            jobs.tasks.len()
        )
    };

    let written = WrittenAt::ByGateway(halt.at);
    epochs.halt(&mut transaction, halt.clone(), written);
    transaction.commit().await?;
    Ok(text)
}

async fn resume(store: &Store) -> store::Result<CommandOutput> {
    let was_halted = retry_on_conflict(|| store_resume(store)).await?;
    let text = if was_halted {
        "Resumed. Tasks go on."
    } else {
        "It was not halted."
    };
    Ok(CommandOutput {
        text: text.into(),
        json: json!({"halted": false}),
    })
}

/// Returns whether the fleet was halted.
async fn store_resume(store: &Store) -> store::Result<bool> {
    let mut transaction = store.begin();
    let mut epochs = Epochs::read(&mut transaction, &ChatId::console()).await?;
    if epochs.current_halt().is_none() {
        return Ok(false);
    }
    let written = WrittenAt::ByGateway(Timestamp::now());
    end_halt(&mut epochs, &mut transaction, written);
    transaction.commit().await?;
    Ok(true)
}
