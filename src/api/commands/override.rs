//! `/override <bot> <reason>` lets a bot that keeps to its role do another's work, for one task.

use super::MessageContext;
use super::parse::split_first_word;
use super::replies::display_name;
use crate::base::secret::redact;
use crate::base::text::truncate_end;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;
use crate::team::board::role_override::{REFUSALS_BEFORE_OVERRIDE, RoleRefusals};

const MAX_REASON_CHARS: usize = 500;

pub async fn run(context: &mut MessageContext<'_>, room: &Room) -> Result<Card> {
    let (name, reason) = split_first_word(context.argument_text().trim_start_matches('@'));
    let reason = reason.trim();
    let usage = || Card::warning(Text::new("override_usage"));
    let Some(profile) = context.config.profiles.find(name) else {
        return Ok(usage());
    };
    let bot = &profile.id;
    if !profile.keeps_to_role || !room.bots.contains(bot) || reason.is_empty() {
        return Ok(usage());
    }

    let chat = &context.incoming.place.chat;
    let mut boundary = RoleRefusals::read(&mut context.transaction, chat, bot).await?;
    if boundary.refusals < REFUSALS_BEFORE_OVERRIDE {
        let text = Text::new("override_too_early").with("bot", bot);
        return Ok(Card::warning(text));
    }

    let lead = display_name(&context.incoming.sender);
    let reason = truncate_end(&redact(reason), MAX_REASON_CHARS);
    boundary.overridden = Some((lead, reason));
    boundary.write(&mut context.transaction, chat, bot);
    Ok(Card::info(Text::new("overridden").with("bot", bot)))
}
