//! `/listen [leads|all|mentions]`: whose unaddressed message opens a discussion.

use super::{Command, Context, Invocation, only_a_lead};
use crate::chat::access::Role;
use crate::chat::{Card, Text};
use crate::config::{ListenMode, Room};

pub fn run(context: &mut Context, room: &Room, invocation: &Invocation) -> Card {
    if context.incoming.place.direct {
        return Card::info(Text::new("groups_only").with("command", Command::Listen.name()));
    }
    let listen = match invocation
        .arguments
        .first()
        .map(|word| ListenMode::parse(word))
    {
        None => room.listen,
        Some(_) if context.role < Some(Role::Lead) => return only_a_lead(Command::Listen),
        Some(None) => return Card::warning(Text::new("listen_usage")),
        Some(Some(listen)) => {
            context.settings.listen = Some(listen);
            context
                .settings
                .save(&mut context.transaction, &context.incoming.place);
            listen
        }
    };
    Card::info(Text::new("listening").with("listen", listen))
}
