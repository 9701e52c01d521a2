//! Adds a repository as a project, with commands that are proposed from its files and tried in the
//! sandbox. A home without a project is offered the one in which the gateway was started.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use toml_edit::value;

use super::models::save_and_reload;
use super::{ApiError, Console, ConsoleState, JsonResult};
use crate::api::tools;
use crate::base::lock;
use crate::base::secret::redact;
use crate::config::draft::ConfigDraft;
use crate::config::proposal::{Proposal, propose};
use crate::config::{Config, Network, monorepo};
use crate::host::git::Repository;
use crate::host::sandbox::SandboxKind;
use crate::team::board::dry_run::DryRun;
use crate::team::workflow::first_red;

const MAX_PROGRESS_LINES: usize = 200;

fn proposal(console: &Console, path: &Path) -> Proposal {
    let sandbox = &console.agent_services.sandbox;
    let (top, folder) = monorepo::split(path, None);
    propose(&top, &folder, &|name| sandbox.locate_program(name).is_ok())
}

/// What the page shows, with one command a line.
fn describe(console: &Console, path: &Path) -> Value {
    let proposal = proposal(console, path);
    json!({
        "path": path.to_string_lossy(),
        "setup": proposal.setup.join("\n"),
        "verify": proposal.verify.join("\n"),
    })
}

pub(super) fn offer(console: &Console, config: &Config) -> Option<Value> {
    let path = console.offer.as_ref()?;
    config.projects.is_empty().then(|| describe(console, path))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ProjectForm {
    path: String,
    setup: String,
    verify: String,
    /// Nothing is saved unless the commands pass.
    run: bool,
}

impl ProjectForm {
    /// The project in the folder that was typed.
    fn find_project(&self, console: &Console) -> Result<PathBuf, ApiError> {
        let user_home = console.env.get("HOME").map(Path::new);
        let typed = Path::new(self.path.trim());
        let folder = match (typed.strip_prefix("~"), user_home) {
            (Ok(rest), Some(user_home)) => user_home.join(rest),
            _ => typed.into(),
        };
        let folder = folder.canonicalize().ok().filter(|_| folder.is_absolute());
        let project = folder.and_then(|folder| monorepo::project_around(&folder, user_home));
        project.ok_or_else(|| ApiError::bad_request(&self.path).named("no_repository"))
    }
}

pub(super) async fn propose_for(
    State(console): ConsoleState,
    Query(form): Query<ProjectForm>,
) -> JsonResult {
    Ok(Json(describe(&console, &form.find_project(&console)?)))
}

pub(super) async fn progress(State(console): ConsoleState) -> Json<Vec<String>> {
    Json(lock(&console.trial_progress).clone())
}

fn note_progress(console: &Console, line: &str) {
    let mut lines = lock(&console.trial_progress);
    if lines.len() == MAX_PROGRESS_LINES {
        lines.remove(0);
    }
    lines.push(redact(line).into_owned());
}

pub(super) async fn add(State(console): ConsoleState, Json(form): Json<ProjectForm>) -> JsonResult {
    let config = console.inbox.config.get();
    let path = form.find_project(&console)?;
    let name = project_name(&path);
    if config.project(&name).is_some() {
        return Err(ApiError::bad_request(name).named("project_exists"));
    }
    let edit = || -> Result<ConfigDraft, ApiError> {
        let mut draft = ConfigDraft::open(&config.home)?;
        let table = ["projects", &name];
        draft.table(&table)["path"] = value(&*path.to_string_lossy());
        draft.set_list(&table, "setup", &commands(&form.setup));
        draft.set_list(&table, "verify", &commands(&form.verify));
        if !form.setup.trim().is_empty() {
            draft.set_list(&table, "keep", &proposal(&console, &path).keep);
        }
        draft.assign_project_to_only_room(&config, &name);
        Ok(draft)
    };

    let checked = edit()?.check(&console.env, &tools::NAMES)?;
    if form.run {
        // If the page is closed, the trial stops, and still removes its checkout.
        let stop = CancellationToken::new();
        let _stop_on_drop = stop.clone().drop_guard();
        let trial = tokio::spawn(try_commands(console.clone(), checked, name.clone(), stop));
        let result = trial.await.map_err(ApiError::bad_request)?;
        result.map_err(|error| ApiError::bad_request(redact(&format!("{error:#}"))))?;
    }
    // The file may have been changed while the commands ran.
    save_and_reload(&console, &edit()?).await
}

async fn try_commands(
    console: Arc<Console>,
    config: Config,
    name: String,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    let Some(project) = config.project(&name) else {
        return Ok(());
    };
    if project.setup.is_empty() && project.verify.is_empty() {
        return Ok(());
    }
    lock(&console.trial_progress).clear();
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
        on_progress: &|line| note_progress(&console, line),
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
