//! `/override <bot> <reason>`: lets a bot that keeps to its role do another's work, for one task.

use super::Context;
use super::parse::split_name;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;
use crate::team::board::boundary::{Boundary, REFUSALS};

pub async fn run(context: &mut Context<'_>, room: &Room) -> Result<Card> {
    let (name, reason) = split_name(context.rest().trim_start_matches('@'));
    let bot = context
        .config
        .profiles
        .find(name)
        .filter(|bot| bot.keeps_to_role && room.bots.contains(&bot.id));
    let Some(bot) = bot.filter(|_| !reason.trim().is_empty()).map(|bot| &bot.id) else {
        return Ok(Card::warning(Text::new("override_usage")));
    };
    let (chat, lead) = (&context.incoming.place.chat, &context.incoming.sender);
    let mut boundary = Boundary::read(&mut context.transaction, chat, bot).await?;
    if boundary.refusals < REFUSALS {
        return Ok(Card::warning(
            Text::new("override_too_early").with("bot", bot),
        ));
    }
    let by = lead.name.clone().unwrap_or_else(|| lead.id.to_string());
    boundary.overridden = Some((by, truncate_end(&redact(reason.trim()), 500)));
    boundary.write(&mut context.transaction, chat, bot);
    Ok(Card::info(Text::new("overridden").with("bot", bot)))
}
