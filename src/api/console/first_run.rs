//! The two things that a new home lacks: a model, and a project. Each can be given here only while
//! it is missing.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Value, json};
use toml_edit::value;

use super::{Answer, Console, Refused, Shared};
use crate::api::tools;
use crate::base::secret::ProvisionalSecret;
use crate::config::detect_verify::detect_verify_command;
use crate::config::draft::ConfigDraft;
use crate::config::{Config, provider_presets};

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);

pub(super) fn providers() -> Value {
    provider_presets()
        .iter()
        .map(|it| json!({"name": it.name, "model": it.model, "needs_key": !it.key_variables.is_empty()}))
        .collect()
}

pub(super) fn offer(console: &Console, config: &Config) -> Option<Value> {
    let path = console
        .started_in
        .as_ref()
        .filter(|_| config.projects.is_empty())?;
    Some(json!({"path": path.to_string_lossy(), "verify": detect_verify_command(path)}))
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Model {
    provider: String,
    base_url: String,
    model: String,
    key: String,
}

/// Nothing is saved unless the model answers.
pub(super) async fn model(
    State(console): Shared,
    Json(Model {
        provider,
        base_url,
        model,
        key,
    }): Json<Model>,
) -> Answer {
    let config = console.inbox.config.get();
    if !config.models.is_unconfigured() {
        return Err(Refused::bad(
            "The home has a model already. Change it in fleet.toml.",
        ));
    }
    // People paste all sorts of things here, and a word that stayed on the list would be masked in
    // every text.
    let candidate = ProvisionalSecret::new(key.trim());
    let mut draft = ConfigDraft::open(&config.home)?;
    let key = if key.trim().is_empty() {
        key
    } else {
        draft.add_secret("BOTFLEET_MODEL_KEY", &key)?
    };
    for (name, text) in [
        ("provider", provider),
        ("base_url", base_url),
        ("model", model),
        ("api_key", key),
    ] {
        if !text.trim().is_empty() {
            draft.table(&["models", "default"])[name] = value(text.trim());
        }
    }
    let checked = draft.check(&console.env, &tools::NAMES)?;
    let model = checked
        .models
        .get("default")
        .filter(|_| !checked.models.is_unconfigured())
        .ok_or_else(|| Refused::bad("Choose a provider."))?;
    match tokio::time::timeout(
        PROBE_TIMEOUT,
        console.agent_services.model_client.probe(model),
    )
    .await
    {
        Ok(Ok(())) => {
            candidate.keep();
            apply(&console, &draft).await
        }
        Ok(Err(error)) => Err(Refused::bad(format!(
            "{} did not answer: {}",
            model.model, error.detail
        ))),
        Err(_) => Err(Refused::bad(format!(
            "{} did not answer within a minute.",
            model.model
        ))),
    }
}

#[derive(Deserialize)]
pub(super) struct Project {
    verify: String,
}

pub(super) async fn project(
    State(console): Shared,
    Json(Project { verify }): Json<Project>,
) -> Answer {
    let config = console.inbox.config.get();
    let path = console
        .started_in
        .as_ref()
        .filter(|_| config.projects.is_empty())
        .ok_or_else(Refused::missing)?;
    let name = path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
    let mut draft = ConfigDraft::open(&config.home)?;
    let table = draft.table(&["projects", &name.to_lowercase()]);
    table["path"] = value(&*path.to_string_lossy());
    if !verify.trim().is_empty() {
        table["verify"] = value(verify.trim());
    }
    draft.assign_project_to_only_room(&config, &name.to_lowercase());
    draft.check(&console.env, &tools::NAMES)?;
    apply(&console, &draft).await
}

async fn apply(console: &Console, draft: &ConfigDraft) -> Answer {
    draft.save()?;
    Ok(Json(json!(
        console
            .inbox
            .services
            .reloader
            .reload(console.store())
            .await??
    )))
}
