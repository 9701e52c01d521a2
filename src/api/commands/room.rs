//! `/room [name] [@bot …]`: makes this group a room, for the project of that name or the only one.

use super::{Command, Context, Invocation};
use crate::base::text::truncate_end;
use crate::chat::hearing::ObservedDelivery;
use crate::chat::settings::{Adopted, ChatSettings};
use crate::chat::{Card, Span, Text};
use crate::config::MAX_BOTS;

const LONGEST_NAME: usize = 40;

pub fn run(context: &mut Context, invocation: &Invocation) -> Card {
    let place = &context.incoming.place;
    if place.direct {
        return Card::info(Text::new("groups_only").with("command", Command::Room.name()));
    }
    let doubt = context.settings.hearing.in_doubt(place);
    let welcome =
        |text: Text| ObservedDelivery::offer_test(doubt, Card::info(text.with("doubt", doubt)));
    if let Some(room) = ChatSettings::configured(context.config, place) {
        return welcome(Text::new("room_is_configured").with("room", &room.name));
    }
    if invocation.bots.len() > MAX_BOTS
        || invocation
            .arguments
            .iter()
            .any(|word| word.starts_with('@'))
    {
        let bots: Vec<_> = context.config.profiles.iter().map(|bot| &bot.id).collect();
        return Card::warning(Text::new("room_usage").with("bots", bots));
    }
    // In "@Hermes /room" the mention only gets the command heard.
    let is_blank = |span: &&Span| matches!(span, Span::Text(text) if text.trim().is_empty());
    let only_heard = invocation.bots.len() == 1
        && matches!(
            context.incoming.spans.iter().find(|span| !is_blank(span)),
            Some(Span::Account(_))
        );
    let old = context.settings.adopted.take();
    let bots = match &old {
        _ if !invocation.bots.is_empty() && !only_heard => invocation.bots.clone(),
        Some(old) => old.bots.clone(),
        None => context
            .config
            .active_bots()
            .into_iter()
            .take(MAX_BOTS)
            .collect(),
    };
    let typed = Some(truncate_end(&invocation.arguments.join(" "), LONGEST_NAME))
        .filter(|name| !name.is_empty());
    let name = typed
        .or(old.map(|old| old.name))
        .unwrap_or_else(|| "team".into());
    let only = if let [only] = &context.config.projects[..] {
        Some(only)
    } else {
        None
    };
    let project = context
        .config
        .project(&name)
        .or(only)
        .map(|project| project.name.clone());
    let text = Text::new("room_adopted")
        .with("room", &name)
        .with("bots", &bots)
        .with("project", &project);
    context.settings.adopted = Some(Adopted {
        name,
        bots,
        project,
    });
    context.settings.save(&mut context.transaction, place);
    welcome(text)
}
