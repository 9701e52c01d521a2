//! `/model [@bot] [name|reset]`: shows or changes which model a bot uses, everywhere.

use serde_json::json;

use super::{Command, Context, Invocation, only_a_lead};
use crate::agent::models::Choices;
use crate::chat::access::Role;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;
use crate::team::room::Mentions;

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    let config = context.config;
    let known: Vec<_> = config.models.iter().map(|model| &model.name).collect();
    // In "@Hermes /model @B cheap" the first mention only gets the command heard.
    let named = Mentions::in_prose(context.rest(), &config.profiles).bots;
    let bots = if named.is_empty() {
        &invocation.bots
    } else {
        &named
    };
    let mut choices = Choices::read(&mut context.transaction).await?;
    if let Some(name) = invocation.arguments.first() {
        if context.role < Some(Role::Lead) {
            return Ok(only_a_lead(Command::Model));
        }
        let model = config.models.get(name);
        if bots.is_empty() || model.is_none() && !["reset", "重置"].contains(&name.as_str()) {
            return Ok(Card::warning(Text::new("model_usage").with("known", known)));
        }
        for bot in bots {
            choices.choose(&mut context.transaction, bot, model.map(AsRef::as_ref));
        }
    }
    let shown = if bots.is_empty() { &room.bots } else { bots };
    let bots = shown
        .iter()
        .filter_map(|bot| config.profiles.get(bot))
        .map(|bot| match choices.model_of(config, bot) {
            Ok(model) => json!({"bot": bot.id, "name": model.name, "model": model.model}),
            Err(name) => json!({"bot": bot.id, "name": name, "model": "?"}),
        });
    Ok(Card::info(
        Text::new("models")
            .with("bots", bots.collect::<Vec<_>>())
            .with("known", known),
    ))
}
