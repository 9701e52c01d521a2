//! Imports each bot's model and its first fallback as `[models.<name>]` tables.

use serde_json::{Value, json};
use toml_edit::value;

use super::Plan;
use super::providers::{Connection, resolve};
use super::source::{HermesProfile, one_or_many};
use crate::config::provider_from_env;

const DEFAULT: &str = "default";

/// A table under `[models]` in our home.
struct ImportedModel {
    name: String,
    /// False if the home had the table already.
    is_new: bool,
}

/// Returns the name of the bot's model in our home.
pub fn import(plan: &mut Plan, bot: &HermesProfile) -> Option<String> {
    let mut settings = match &bot.config["model"] {
        table @ Value::Object(_) => table.clone(),
        name => json!({ "default": bot.text(name)? }),
    };
    // Older versions of Hermes keep these at the top of the file.
    for key in ["provider", "base_url"] {
        if settings[key].is_null() {
            settings[key] = bot.config[key].clone();
        }
    }
    let preferred_name = if has_default(plan) {
        format!("imported-{}", bot.name)
    } else {
        DEFAULT.into()
    };
    let model = import_model(plan, bot, "its model", &settings, preferred_name)?;
    import_fallback(plan, bot, &model);
    Some(model.name)
}

fn import_fallback(plan: &mut Plan, bot: &HermesProfile, model: &ImportedModel) {
    let fallbacks: Vec<_> = ["fallback_providers", "fallback_model"]
        .into_iter()
        .flat_map(|key| one_or_many(&bot.config[key]))
        .filter(|settings| settings.is_object())
        .collect();

    if model.is_new
        && let Some(settings) = fallbacks.first()
    {
        let preferred_name = format!("{}-fallback", model.name);
        let fallback = import_model(plan, bot, "its fallback model", settings, preferred_name);
        if let Some(fallback) = fallback
            && fallback.name != model.name
        {
            plan.draft.table(&["models", &model.name])["fallback"] = value(fallback.name);
        }
    }
    if fallbacks.len() > 1 {
        plan.skip(
            &bot.name,
            "fallback models after the first",
            "a model has one fallback here",
        );
    }
}

/// If the model cannot be imported, the plan lists it as skipped, under `label`.
fn import_model(
    plan: &mut Plan,
    bot: &HermesProfile,
    label: &str,
    settings: &Value,
    preferred_name: String,
) -> Option<ImportedModel> {
    let result =
        resolve(bot, settings).and_then(|connection| add_table(plan, connection, preferred_name));
    match result {
        Ok(model) => Some(model),
        Err(reason) => {
            plan.skip(&bot.name, label, reason);
            None
        }
    }
}

/// A model that the home already has is used under its name there.
fn add_table(
    plan: &mut Plan,
    connection: Connection,
    name: String,
) -> Result<ImportedModel, String> {
    let Connection {
        model,
        api,
        base_url,
        key,
        context,
    } = connection;
    let fields = [("api", api), ("base_url", &base_url), ("model", &model)];
    let key_text = key.as_ref().map_or("", |key| &key.secret);
    let describe = |name: &str| format!("fleet.toml: [models.{name}], {model} at {base_url}");

    let fleet = plan.fleet();
    for (existing_name, table) in fleet["models"].as_object().into_iter().flatten() {
        let has_same_fields = fields
            .iter()
            .all(|(field, text)| plan.expand(&table[field]) == *text);
        if has_same_fields && plan.expand(&table["api_key"]) == key_text {
            plan.note_existing(describe(existing_name), true);
            return Ok(ImportedModel {
                name: existing_name.clone(),
                is_new: false,
            });
        }
    }
    if has_model(&fleet, &name) {
        plan.note_existing(format!("fleet.toml: [models.{name}]"), false);
        return Ok(ImportedModel {
            name,
            is_new: false,
        });
    }

    let key_reference = match key {
        Some(key) => Some(plan.add_secret(&key.variable, &key.secret)?),
        None => None,
    };
    plan.note_added(describe(&name));
    if key_reference.is_none() {
        plan.warn(format!(
            "No key was found for {base_url}. If it needs one, add `api_key` to [models.{name}]."
        ));
    }

    let table = plan.draft.table(&["models", &name]);
    for (field, text) in fields {
        table[field] = value(text);
    }
    if let Some(reference) = key_reference {
        table["api_key"] = value(reference);
    }
    if let Some(tokens) = context {
        table["context"] = value(tokens);
    }
    Ok(ImportedModel { name, is_new: true })
}

fn has_model(fleet: &Value, name: &str) -> bool {
    let Some(models) = fleet["models"].as_object() else {
        return false;
    };
    models.keys().any(|other| other.eq_ignore_ascii_case(name))
}

pub fn has_default(plan: &Plan) -> bool {
    has_model(&plan.fleet(), DEFAULT)
}

/// If Hermes gave no default model, a key in the environment decides, as on a first run.
pub fn fill_default(plan: &mut Plan) {
    if let Some(provider) = provider_from_env(&plan.env())
        && !has_default(plan)
    {
        plan.draft.table(&["models", DEFAULT])["provider"] = value(provider);
        plan.note_added(format!(
            "fleet.toml: [models.default], {provider}, whose key is in your environment"
        ));
    }
}
