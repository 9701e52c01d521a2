//! The routes that list the models and forges, test them, and change a model.

use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;
use toml_edit::{Item, Table, value};

use super::{ApiError, Console, ConsoleState, JsonResult};
use crate::api::tools;
use crate::base::secret::{ProvisionalSecret, redact};
use crate::config::draft::ConfigDraft;
use crate::config::{Model, provider_presets};

const PROBE_TIMEOUT: Duration = Duration::from_secs(60);
const DEFAULT_MODEL: &str = "default";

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

pub(super) async fn list(State(console): ConsoleState) -> JsonResult {
    let config = console.inbox.config.get();
    let mut draft = ConfigDraft::open(&config.home)?;
    let mut models = Vec::new();
    for model in config.models.iter() {
        let table = draft.table(&["models", &model.name]);
        models.push(json!({
            "name": model.name,
            "model": model.model,
            "address": redact(&model.endpoint.base_url),
            "provider": text_of(table, "provider"),
            "base_url": redact(text_of(table, "base_url")),
        }));
    }
    let mut forges = Vec::new();
    for forge in &config.forges {
        forges.push(json!({"name": forge.name, "address": redact(forge.url.as_str())}));
    }
    Ok(Json(
        json!({"models": models, "forges": forges, "providers": providers()}),
    ))
}

fn text_of<'a>(table: &'a Table, key: &str) -> &'a str {
    table.get(key).and_then(Item::as_str).unwrap_or_default()
}

pub(super) async fn test_model(
    State(console): ConsoleState,
    Path(name): Path<String>,
) -> JsonResult {
    let config = console.inbox.config.get();
    let model = config.models.get(&name).ok_or_else(ApiError::not_found)?;
    probe(&console, model).await?;
    Ok(Json(Value::Null))
}

/// Answers with the name of the token's account.
pub(super) async fn test_forge(
    State(console): ConsoleState,
    Path(name): Path<String>,
) -> JsonResult {
    let config = console.inbox.config.get();
    let forge = config.forges.iter().find(|forge| forge.name == name);
    let forge = forge.ok_or_else(ApiError::not_found)?;
    let signing_in = async { console.agent_services.forges.get(forge)?.account().await };
    match signing_in.await {
        Ok(account) => Ok(Json(account.login.into())),
        Err(error) => Err(ApiError::bad_request(error).named("forge_failed")),
    }
}

async fn probe(console: &Console, model: &Model) -> Result<(), ApiError> {
    let probing = console.agent_services.model_client.probe(model);
    match timeout(PROBE_TIMEOUT, probing).await {
        Ok(Ok(())) => Ok(()),
        Ok(Err(error)) => Err(ApiError::bad_request(error.detail).named("model_failed")),
        Err(_elapsed) => Err(ApiError::bad_request("no answer in time").named("model_silent")),
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct ModelForm {
    provider: String,
    base_url: String,
    model: String,
    /// If it is blank and the address stays, so does the key.
    key: String,
}

/// Nothing is saved unless the model answers.
pub(super) async fn change(
    State(console): ConsoleState,
    Path(name): Path<String>,
    Json(form): Json<ModelForm>,
) -> JsonResult {
    let config = console.inbox.config.get();
    if !config.models.iter().any(|model| model.name == name) {
        return Err(ApiError::not_found());
    }

    // People paste all sorts of things here. An ordinary word that stayed on the list of secrets
    // would be masked in every text.
    let provisional_key = ProvisionalSecret::new(form.key.trim());
    let mut draft = ConfigDraft::open(&config.home)?;
    fill_in(&mut draft, &name, &form)?;
    let checked = draft.check(&console.env, &tools::NAMES)?;
    match checked.models.get(&name) {
        Some(model) if !checked.models.is_unconfigured() => probe(&console, model).await?,
        _ => return Err(ApiError::bad_request("no provider").named("choose_provider")),
    }

    provisional_key.keep();
    // The file may have been changed while the model was asked.
    let mut draft = ConfigDraft::open(&config.home)?;
    fill_in(&mut draft, &name, &form)?;
    save_and_reload(&console, &draft).await
}

fn fill_in(draft: &mut ConfigDraft, name: &str, form: &ModelForm) -> Result<(), ApiError> {
    let [provider, base_url, model] =
        [&form.provider, &form.base_url, &form.model].map(|text| text.trim());
    let table = draft.table(&["models", name]);
    let has_moved =
        provider != text_of(table, "provider") || base_url != redact(text_of(table, "base_url"));

    let mut changed = vec![("model", model)];
    if has_moved {
        changed.extend([("provider", provider), ("base_url", base_url)]);
        // No key follows its model to another address, not even one from the environment.
        table.remove("api_key");
        if !base_url.is_empty() {
            table["api_key"] = value("");
        }
        if !provider.is_empty() {
            table.remove("api");
        }
    }
    for (key, text) in changed {
        // A variable would send its secret to whatever address is typed.
        if text.contains("${") {
            return Err(ApiError::bad_request(text).named("no_variables"));
        }
        table.remove(key);
        if !text.is_empty() {
            table[key] = value(text);
        }
    }

    if !form.key.trim().is_empty() {
        let reference = draft.add_secret(&key_variable(name), &form.key)?;
        draft.table(&["models", name])["api_key"] = value(reference);
    }
    Ok(())
}

fn key_variable(model: &str) -> String {
    if model == DEFAULT_MODEL {
        return "BOTFLEET_MODEL_KEY".into();
    }
    let spell = |c: char| match c {
        'a'..='z' | '0'..='9' => c.to_ascii_uppercase().to_string(),
        _ => format!("_{:X}", u32::from(c)),
    };
    let name: String = model.to_lowercase().chars().map(spell).collect();
    format!("BOTFLEET_MODEL_KEY_{name}")
}

pub(super) async fn save_and_reload(console: &Console, draft: &ConfigDraft) -> JsonResult {
    draft.save()?;
    let reloader = &console.inbox.services.reloader;
    let needs_restart = reloader.reload(console.store()).await??;
    Ok(Json(json!(needs_restart)))
}
