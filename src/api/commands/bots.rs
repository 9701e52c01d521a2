//! `/bots` lists the room's bots, with their roles and models.

use serde_json::json;

use super::MessageContext;
use crate::agent::models::ModelChoices;
use crate::base::text::truncate_end;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;

const MAX_DESCRIPTION_CHARS: usize = 120;

pub async fn run(context: &mut MessageContext<'_>, room: &Room) -> Result<Card> {
    let config = context.config;
    let choices = ModelChoices::read(&mut context.transaction).await?;

    let mut bots = Vec::new();
    for profile in room.bots.iter().filter_map(|bot| config.profiles.get(bot)) {
        let model = match choices.model_of(config, profile) {
            Ok(model) => model.model.clone(),
            Err(unknown_name) => unknown_name,
        };
        bots.push(json!({
            "look": profile.appearance,
            "names": profile.names,
            "roles": profile.roles,
            "description": truncate_end(&profile.description, MAX_DESCRIPTION_CHARS),
            "model": model,
        }));
    }
    Ok(Card::info(Text::new("bots").with("bots", bots)))
}
