//! `/bots`: the roster.

use serde_json::json;

use super::Context;
use crate::agent::models::Choices;
use crate::base::text::truncate_end;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;

pub async fn run(context: &mut Context<'_>, room: &Room) -> Result<Card> {
    let choices = Choices::read(&mut context.transaction).await?;
    let bots = room.bots.iter().filter_map(|bot| context.config.profiles.get(bot)).map(|bot| {
        let model = choices.model_of(context.config, bot).map_or_else(|name| name, |model| model.model.clone());
        let description = truncate_end(&bot.description, 120);
        json!({"look": bot.appearance, "names": bot.names, "roles": bot.roles, "description": description, "model": model})
    });
    Ok(Card::info(
        Text::new("bots").with("bots", bots.collect::<Vec<_>>()),
    ))
}
