//! Offers the repository in which the gateway was started as a new home's project, with commands
//! that are proposed from its files and tried in the sandbox.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use toml_edit::value;

use super::first_run::save_and_reload;
use super::{ApiError, Console, ConsoleState, JsonResult};
use crate::api::tools;
use crate::base::lock;
use crate::base::secret::redact;
use crate::config::draft::ConfigDraft;
use crate::config::proposal::{Proposal, propose};
use crate::config::{Config, Network, monorepo};
use crate::host::git::Repository;
use crate::host::sandbox::{Sandbox, SandboxKind};
use crate::team::board::dry_run::DryRun;
use crate::team::workflow::first_red;

const MAX_PROGRESS_LINES: usize = 200;

/// The project on offer.
pub struct ProjectOffer {
    path: PathBuf,
    /// What the running trial has done so far.
    progress: Mutex<Vec<String>>,
}

impl ProjectOffer {
    pub fn new(path: PathBuf) -> Self {
        Self {
            path,
            progress: Mutex::default(),
        }
    }

    fn proposal(&self, sandbox: &Sandbox) -> Proposal {
        let (top, folder) = monorepo::split(&self.path, None);
        propose(&top, &folder, &|name| sandbox.locate_program(name).is_ok())
    }

    fn note_progress(&self, line: &str) {
        let mut lines = lock(&self.progress);
        if lines.len() == MAX_PROGRESS_LINES {
            lines.remove(0);
        }
        lines.push(redact(line).into_owned());
    }
}

fn open_offer<'a>(console: &'a Console, config: &Config) -> Option<&'a ProjectOffer> {
    console
        .offer
        .as_ref()
        .filter(|_| config.projects.is_empty())
}

/// What the page shows, with one command a line.
pub(super) fn describe(console: &Console, config: &Config) -> Option<Value> {
    let offer = open_offer(console, config)?;
    let proposal = offer.proposal(&console.agent_services.sandbox);
    Some(json!({
        "path": offer.path.to_string_lossy(),
        "setup": proposal.setup.join("\n"),
        "verify": proposal.verify.join("\n"),
    }))
}

pub(super) async fn progress(State(console): ConsoleState) -> Json<Vec<String>> {
    let offer = console.offer.as_ref();
    Json(offer.map_or(Vec::new(), |offer| lock(&offer.progress).clone()))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ProjectForm {
    setup: String,
    verify: String,
    /// Nothing is saved unless the commands pass.
    run: bool,
}

pub(super) async fn accept(
    State(console): ConsoleState,
    Json(form): Json<ProjectForm>,
) -> JsonResult {
    let config = console.inbox.config.get();
    let offer = open_offer(&console, &config).ok_or_else(ApiError::not_found)?;
    let name = project_name(&offer.path);
    let edit = || -> Result<ConfigDraft, ApiError> {
        let mut draft = ConfigDraft::open(&config.home)?;
        let table = ["projects", &name];
        draft.table(&table)["path"] = value(&*offer.path.to_string_lossy());
        draft.set_list(&table, "setup", &commands(&form.setup));
        draft.set_list(&table, "verify", &commands(&form.verify));
        if !form.setup.trim().is_empty() {
            let proposal = offer.proposal(&console.agent_services.sandbox);
            draft.set_list(&table, "keep", &proposal.keep);
        }
        draft.assign_project_to_only_room(&config, &name);
        Ok(draft)
    };

    let checked = edit()?.check(&console.env, &tools::NAMES)?;
    if form.run {
        // If the page is closed, the trial stops, and still removes its checkout.
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let trial = tokio::spawn(try_commands(console.clone(), checked, stop));
        let result = trial.await.map_err(ApiError::bad_request)?;
        result.map_err(|error| ApiError::bad_request(redact(&format!("{error:#}"))))?;
    }
    // The file may have been changed while the commands ran.
    save_and_reload(&console, &edit()?).await
}

async fn try_commands(
    console: Arc<Console>,
    config: Config,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let (Some(offer), Some(project)) = (&console.offer, config.projects.first()) else {
        return Ok(());
    };
    if project.setup.is_empty() && project.verify.is_empty() {
        return Ok(());
    }
    lock(&offer.progress).clear();
    let sandbox = &console.agent_services.sandbox;
    if sandbox.kind(config.harness.sandbox).await == SandboxKind::None {
        anyhow::bail!("The commands need a sandbox. Install bubblewrap, and restart.");
    }

    let repository = Repository::open(&project.path).await?;
    let branch = repository.base_branch(project).await?;
    let dry_run = DryRun {
        config: &config,
        sandbox,
        project,
        network: &Network::for_projects(&config.harness, [&**project]),
        repository: &repository,
        commit: &repository.fetch_newest(&branch).await?.newest,
        on_progress: &|line| offer.note_progress(line),
    };
    match first_red(&dry_run.run(&stop).await?) {
        Some(red) => anyhow::bail!("✗ {}\n{}", red.command, red.output.trim()),
        None => Ok(()),
    }
}

fn commands(text: &str) -> Vec<String> {
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(String::from).collect()
}

fn project_name(repository: &Path) -> String {
    let folder = repository.file_name().unwrap_or_default().to_string_lossy();
    folder
        .replace(|c: char| !c.is_alphanumeric() && c != '_', "-")
        .to_lowercase()
}
