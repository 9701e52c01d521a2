//! `/resume`: ends a halt. Tasks go on, and the turns that it stopped stay stopped.

use super::Context;
use crate::board::Errand;
use crate::chat::{Card, Text};
use crate::debate;

pub fn run(context: &mut Context) -> Card {
    if context.epochs.halted().is_none() {
        return Card::info(Text::new("not_halted"));
    }
    context.epochs.resume(&mut context.transaction, context.incoming.sent);
    Errand::Schedule.enqueue(&mut context.transaction);
    debate::Errand::resume(&mut context.transaction);
    Card::info(Text::new("resumed"))
}
