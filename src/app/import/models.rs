//! `[models.<name>]` for each bot's model and its first fallback.

use serde_json::{Value, json};
use toml_edit::value;

use super::Plan;
use super::providers::{Connection, resolve};
use super::source::Bot;
use crate::config::provider_in;

const DEFAULT: &str = "default";

/// Returns the name of the bot's model in our home.
pub fn import(plan: &mut Plan, bot: &Bot) -> Option<String> {
    let mut table = match &bot.config["model"] {
        table @ Value::Object(_) => table.clone(),
        name => json!({ "default": bot.text(name)? }),
    };
    // Old files keep these at the top.
    for key in ["provider", "base_url"] {
        if table[key].is_null() {
            table[key] = bot.config[key].clone();
        }
    }
    let wanted = if has_default(plan) {
        format!("imported-{}", bot.name)
    } else {
        DEFAULT.into()
    };
    let (name, is_new) = add(plan, bot, "its model", &table, wanted)?;

    let listed = ["fallback_providers", "fallback_model"]
        .map(|key| &bot.config[key])
        .into_iter();
    let mut fallbacks = listed.flat_map(|it| {
        it.as_array()
            .map_or(std::slice::from_ref(it), Vec::as_slice)
    });
    if let Some(first) = fallbacks.find(|it| it.is_object()).filter(|_| is_new)
        && let Some((other, _)) = add(
            plan,
            bot,
            "its fallback model",
            first,
            format!("{name}-fallback"),
        )
        && other != name
    {
        plan.draft.table(&["models", &name])["fallback"] = value(other);
    }
    if fallbacks.any(Value::is_object) {
        plan.skip(
            &bot.name,
            "fallback models after the first",
            "a model has one fallback here",
        );
    }
    Some(name)
}

/// A model that the home has already is used under its name there. The flag tells whether a table
/// was added.
fn add(
    plan: &mut Plan,
    bot: &Bot,
    what: &str,
    table: &Value,
    name: String,
) -> Option<(String, bool)> {
    let added = resolve(bot, table).and_then(|connection| write(plan, connection, name));
    added
        .inspect_err(|why| plan.skip(&bot.name, what, why))
        .ok()
}

fn write(plan: &mut Plan, connection: Connection, name: String) -> Result<(String, bool), String> {
    let Connection {
        model,
        api,
        base_url,
        key,
        context,
    } = connection;
    let fields = [("api", api), ("base_url", &base_url), ("model", &model)];
    let secret = ("api_key", key.as_ref().map_or("", |(_, key)| key));
    let is_same = |old: &Value| {
        fields
            .iter()
            .chain([&secret])
            .all(|(field, text)| plan.read(&old[field]) == *text)
    };
    let fleet = plan.fleet();
    let mut existing = fleet["models"].as_object().into_iter().flatten();
    let about = |name: &str| format!("fleet.toml: [models.{name}], {model} at {base_url}");
    if let Some((name, _)) = existing.clone().find(|(_, old)| is_same(old)) {
        plan.found(about(name), true);
        return Ok((name.clone(), false));
    }
    if existing.any(|(old, _)| old.eq_ignore_ascii_case(&name)) {
        plan.found(format!("fleet.toml: [models.{name}]"), false);
        return Ok((name, false));
    }
    let api_key = key
        .map(|(variable, key)| plan.secret(&variable, &key))
        .transpose()?;
    plan.added(about(&name));
    if api_key.is_none() {
        plan.warn(format!(
            "No key was found for {base_url}. If it needs one, add `api_key` to [models.{name}]."
        ));
    }
    let table = plan.draft.table(&["models", &name]);
    table.extend(fields.map(|(field, text)| (field, value(text))));
    table.extend(api_key.map(|key| ("api_key", value(key))));
    table.extend(context.map(|tokens| ("context", value(tokens))));
    Ok((name, true))
}

pub fn has_default(plan: &Plan) -> bool {
    plan.fleet()["models"]
        .as_object()
        .into_iter()
        .flatten()
        .any(|(name, _)| name.eq_ignore_ascii_case(DEFAULT))
}

/// With no model from Hermes, a key in the environment decides, as on a first run.
pub fn fill_default(plan: &mut Plan) {
    if let Some(provider) = provider_in(&plan.env()).filter(|_| !has_default(plan)) {
        plan.draft.table(&["models", DEFAULT])["provider"] = value(provider);
        plan.added(format!(
            "fleet.toml: [models.default], {provider}, whose key is in your environment"
        ));
    }
}
