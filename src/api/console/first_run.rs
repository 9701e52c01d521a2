//! Lets a person give a new home its model. It can be set here only while it is missing.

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

use crate::config::draft::ConfigDraft;
use crate::config::provider_presets;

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

pub(super) async fn save_and_reload(console: &Console, draft: &ConfigDraft) -> JsonResult {
    draft.save()?;
    let reloader = &console.inbox.services.reloader;
    let needs_restart = reloader.reload(console.store()).await??;
    Ok(Json(json!(needs_restart)))
}
