//! `/room [name] [@bot …]` makes this group a room. Its project is the one of that name, or else
//! the fleet's only one.

use super::{Command, Invocation, MessageContext, replies};
use crate::base::text::truncate_end;
use crate::chat::observed_delivery::ObservedDelivery;
use crate::chat::settings::{AdoptedRoom, ChatSettings};
use crate::chat::{Card, Span, Text};
use crate::config::{BotId, Config, MAX_BOTS};

const MAX_NAME_CHARS: usize = 40;
const DEFAULT_NAME: &str = "team";

pub fn run(context: &mut MessageContext, invocation: &Invocation) -> Card {
    let place = &context.incoming.place;
    if place.direct {
        return replies::groups_only(Command::Room);
    }
    if let Some(room) = ChatSettings::configured_room(context.config, place) {
        let text = Text::new("room_is_configured").with("room", &room.name);
        return welcome_card(context, text);
    }
    if invocation.bots.len() > MAX_BOTS || invocation.unknown_mention().is_some() {
        let bots: Vec<_> = context.config.profiles.iter().map(|bot| &bot.id).collect();
        return Card::warning(Text::new("room_usage").with("bots", bots));
    }

    let name = choose_name(context, invocation);
    let bots = choose_bots(context, invocation);
    let project = choose_project(context.config, &name);
    let text = Text::new("room_adopted")
        .with("room", &name)
        .with("bots", &bots)
        .with("project", &project);
    context.settings.adopted = Some(AdoptedRoom {
        name,
        bots,
        project,
    });
    context.settings.save(&mut context.transaction, place);
    welcome_card(context, text)
}

/// The card offers a test if it is not yet known that the platform delivers all of the group's
/// messages.
fn welcome_card(context: &MessageContext, text: Text) -> Card {
    let doubt = context
        .settings
        .observed
        .if_incomplete(&context.incoming.place);
    ObservedDelivery::add_test_button(doubt, Card::info(text.with("doubt", doubt)))
}

fn choose_name(context: &MessageContext, invocation: &Invocation) -> String {
    let typed = truncate_end(&invocation.arguments.join(" "), MAX_NAME_CHARS);
    if !typed.is_empty() {
        return typed;
    }
    match &context.settings.adopted {
        Some(previous) => previous.name.clone(),
        None => DEFAULT_NAME.into(),
    }
}

fn choose_bots(context: &MessageContext, invocation: &Invocation) -> Vec<BotId> {
    // In "@Hermes /room" the mention is only there to get the command delivered.
    let is_only_addressed =
        invocation.bots.len() == 1 && starts_with_account_mention(&context.incoming.spans);
    if !invocation.bots.is_empty() && !is_only_addressed {
        return invocation.bots.clone();
    }
    if let Some(previous) = &context.settings.adopted {
        return previous.bots.clone();
    }
    let mut bots = context.config.active_bots();
    bots.truncate(MAX_BOTS);
    bots
}

fn starts_with_account_mention(spans: &[Span]) -> bool {
    let is_blank = |span: &Span| matches!(span, Span::Text(text) if text.trim().is_empty());
    let first = spans.iter().find(|span| !is_blank(span));
    matches!(first, Some(Span::Account(_)))
}

fn choose_project(config: &Config, room_name: &str) -> Option<String> {
    if let Some(project) = config.project(room_name) {
        return Some(project.name.clone());
    }
    match &config.projects[..] {
        [only] => Some(only.name.clone()),
        _ => None,
    }
}
