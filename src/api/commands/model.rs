//! `/model [@bot] [name|reset]` shows or changes which model a bot uses, in all chats.

use serde_json::json;

use super::{Command, Invocation, MessageContext, replies};
use crate::agent::models::ModelChoices;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;
use crate::team::room::Mentions;

pub async fn run(
    context: &mut MessageContext<'_>,
    room: &Room,
    invocation: &Invocation,
) -> Result<Card> {
    let config = context.config;
    let model_names: Vec<_> = config.models.iter().map(|model| &model.name).collect();
    // In "@Hermes /model @B cheap" the first mention is only there to get the command delivered.
    let named = Mentions::in_markdown(context.argument_text(), &config.profiles).bots;
    let bots = if named.is_empty() {
        &invocation.bots
    } else {
        &named
    };

    let mut choices = ModelChoices::read(&mut context.transaction).await?;
    if let Some(name) = invocation.arguments.first() {
        if !context.is_from_lead() {
            return Ok(replies::only_a_lead(Command::Model));
        }
        let model = config.models.get(name);
        let is_reset = matches!(name.as_str(), "reset" | "重置");
        if bots.is_empty() || (model.is_none() && !is_reset) {
            return Ok(Card::warning(
                Text::new("model_usage").with("known", model_names),
            ));
        }
        for bot in bots {
            choices.choose(&mut context.transaction, bot, model.map(AsRef::as_ref));
        }
    }

    let shown = if bots.is_empty() { &room.bots } else { bots };
    let mut rows = Vec::new();
    for profile in shown.iter().filter_map(|bot| config.profiles.get(bot)) {
        rows.push(match choices.model_of(config, profile) {
            Ok(model) => json!({"bot": profile.id, "name": model.name, "model": model.model}),
            Err(name) => json!({"bot": profile.id, "name": name, "model": "?"}),
        });
    }
    let text = Text::new("models")
        .with("bots", rows)
        .with("known", model_names);
    Ok(Card::info(text))
}
