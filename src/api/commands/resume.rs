//! `/resume` ends a halt. Tasks go on, and the turns that it stopped stay stopped.

use super::parse::parse_number;
use super::{Invocation, MessageContext};
use crate::chat::{Card, Epochs, Text, WrittenAt};
use crate::store::Commit;
use crate::team::JOB_KINDS;

pub fn run(context: &mut MessageContext, invocation: &Invocation) -> Card {
    // Whoever names a task or a routine does not mean to resume the whole fleet.
    let mut words = invocation.arguments.iter();
    if words.any(|word| parse_number(word).is_some()) {
        return Card::warning(Text::new("resume_usage"));
    }
    if context.epochs.current_halt().is_none() {
        return Card::info(Text::new("not_halted"));
    }

    let written = context.incoming.written_at();
    end_halt(&mut context.epochs, &mut context.transaction, written);
    Card::info(Text::new("resumed"))
}

pub fn end_halt(epochs: &mut Epochs, commit: &mut Commit, written: WrittenAt) {
    epochs.resume(commit, written);
    JOB_KINDS.end_halt(commit);
}
