//! `/listen [leads|all|mentions]` shows or sets whose unaddressed messages open a discussion.

use super::{Command, Invocation, MessageContext, replies};
use crate::chat::{Card, Text};
use crate::config::{ListenMode, Room};

pub fn run(context: &mut MessageContext, room: &Room, invocation: &Invocation) -> Card {
    let place = &context.incoming.place;
    if place.direct {
        return replies::groups_only(Command::Listen);
    }
    let Some(word) = invocation.arguments.first() else {
        return mode_card(room.listen);
    };
    if !context.is_from_lead() {
        return replies::only_a_lead(Command::Listen);
    }
    let Some(mode) = ListenMode::parse(word) else {
        return Card::warning(Text::new("listen_usage"));
    };

    context.settings.listen = Some(mode);
    context.settings.save(&mut context.transaction, place);
    mode_card(mode)
}

fn mode_card(mode: ListenMode) -> Card {
    Card::info(Text::new("listening").with("listen", mode))
}
