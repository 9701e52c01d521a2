//! `/resume`: ends a halt. What the halt stopped stays stopped.

use super::Context;
use crate::chat::{Card, Text};

pub fn run(context: &mut Context) -> Card {
    if context.epochs.halted().is_none() {
        return Card::info(Text::new("not_halted"));
    }
    context.epochs.resume(&mut context.transaction, context.incoming.sent);
    Card::info(Text::new("resumed"))
}
