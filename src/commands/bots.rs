//! `/bots`: the roster.

use serde_json::json;

use super::Context;
use crate::base::text::head;
use crate::chat::{Card, Text};
use crate::config::Room;

pub fn run(context: &Context, room: &Room) -> Card {
    let bots = room.bots.iter().filter_map(|bot| context.config.profiles.get(bot)).map(|bot| {
        let (description, model) = (head(&bot.description, 120), &bot.model.model);
        json!({"look": bot.look, "names": bot.names, "roles": bot.roles, "description": description, "model": model})
    });
    Card::info(Text::new("bots").with("bots", bots.collect::<Vec<_>>()))
}
