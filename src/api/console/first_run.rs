//! Lets a person set up the two things that a new home lacks: a model and a project. Each can be
//! set here only while it is missing.

use std::path::Path;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use toml_edit::value;

use super::{ApiError, Console, ConsoleState, JsonResult};
use crate::api::tools;
use crate::base::secret::ProvisionalSecret;
use crate::config::detect_verify::detect_verify_command;
use crate::config::draft::ConfigDraft;
use crate::config::{Config, provider_presets};

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

/// The providers to choose from.
pub(super) fn providers() -> Value {
    let mut providers = Vec::new();
    for preset in provider_presets().iter() {
        providers.push(json!({
            "name": preset.name,
            "model": preset.model,
            "needs_key": !preset.key_variables.is_empty(),
        }));
    }
    providers.into()
}

/// The project that the page offers to add.
pub(super) fn suggested_project(console: &Console, config: &Config) -> Option<Value> {
    let path = suggested_repository(console, config)?;
    Some(json!({"path": path.to_string_lossy(), "verify": detect_verify_command(path)}))
}

fn suggested_repository<'a>(console: &'a Console, config: &Config) -> Option<&'a Path> {
    if !config.projects.is_empty() {
        return None;
    }
    console.startup_repository.as_deref()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ModelForm {
    provider: String,
    base_url: String,
    model: String,
    key: String,
}

/// Nothing is saved unless the model answers.
pub(super) async fn set_model(
    State(console): ConsoleState,
    Json(form): Json<ModelForm>,
) -> JsonResult {
    let config = console.inbox.config.get();
    if !config.models.is_unconfigured() {
        let message = "The home has a model already. Change it in fleet.toml.";
        return Err(ApiError::bad_request(message));
    }

    // People paste all sorts of things here. An ordinary word that stayed on the list of secrets
    // would be masked in every text.
    let provisional_key = ProvisionalSecret::new(form.key.trim());
    let mut draft = ConfigDraft::open(&config.home)?;
    add_model(&mut draft, form)?;
    let checked = draft.check(&console.env, &tools::NAMES)?;
    let model = match checked.models.get("default") {
        Some(model) if !checked.models.is_unconfigured() => model,
        _ => return Err(ApiError::bad_request("Choose a provider.")),
    };

    let probe = console.agent_services.model_client.probe(model);
    let Ok(probed) = timeout(PROBE_TIMEOUT, probe).await else {
        let message = format!("{} did not answer within a minute.", model.model);
        return Err(ApiError::bad_request(message));
    };
    if let Err(error) = probed {
        let message = format!("{} did not answer: {}", model.model, error.detail);
        return Err(ApiError::bad_request(message));
    }

    provisional_key.keep();
    save_and_reload(&console, &draft).await
}

fn add_model(draft: &mut ConfigDraft, form: ModelForm) -> Result<(), ApiError> {
    let mut api_key = String::new();
    if !form.key.trim().is_empty() {
        api_key = draft.add_secret("BOTFLEET_MODEL_KEY", &form.key)?;
    }
    let settings = [
        ("provider", form.provider),
        ("base_url", form.base_url),
        ("model", form.model),
        ("api_key", api_key),
    ];
    for (name, text) in settings {
        if !text.trim().is_empty() {
            draft.table(&["models", "default"])[name] = value(text.trim());
        }
    }
    Ok(())
}

#[derive(Deserialize)]
pub(super) struct ProjectForm {
    verify: String,
}

pub(super) async fn add_project(
    State(console): ConsoleState,
    Json(form): Json<ProjectForm>,
) -> JsonResult {
    let config = console.inbox.config.get();
    let path = suggested_repository(&console, &config).ok_or_else(ApiError::not_found)?;
    let name = project_name(path);
    let verify = form.verify.trim();

    let mut draft = ConfigDraft::open(&config.home)?;
    let table = draft.table(&["projects", &name]);
    table["path"] = value(&*path.to_string_lossy());
    if !verify.is_empty() {
        table["verify"] = value(verify);
    }
    draft.assign_project_to_only_room(&config, &name);
    draft.check(&console.env, &tools::NAMES)?;
    save_and_reload(&console, &draft).await
}

fn project_name(repository: &Path) -> String {
    let folder = repository.file_name().unwrap_or_default().to_string_lossy();
    folder
        .replace(|c: char| !c.is_alphanumeric() && c != '_', "-")
        .to_lowercase()
}

async fn save_and_reload(console: &Console, draft: &ConfigDraft) -> JsonResult {
    draft.save()?;
    let reloader = &console.inbox.services.reloader;
    let needs_restart = reloader.reload(console.store()).await??;
    Ok(Json(json!(needs_restart)))
}
