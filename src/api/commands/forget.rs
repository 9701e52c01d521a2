//! `/forget <number>` removes a note that `/remember` lists.

use super::{Invocation, MessageContext, replies};
use crate::agent::policy::memory;
use crate::chat::{Card, Text};
use crate::store::Result;

pub async fn run(context: &mut MessageContext<'_>, invocation: &Invocation) -> Result<Card> {
    let chat = &context.incoming.place.chat;
    let mut notes = memory::read(&mut context.transaction, chat).await?;
    let argument = invocation.arguments.first();
    let number = argument.and_then(|word| word.parse::<usize>().ok());
    let Some(number) = number.filter(|number| (1..=notes.len()).contains(number)) else {
        return Ok(Card::warning(Text::new("forget_usage")));
    };

    let note = notes.remove(number - 1);
    // No lead can write in a member's direct chat, so its notes are that member's to remove.
    let is_own = context.incoming.place.direct && !note.everywhere;
    if !context.is_from_lead() && !is_own {
        return Ok(replies::only_a_lead(invocation.command));
    }
    memory::remove(&mut context.transaction, chat, &note).await?;
    Ok(Card::info(Text::new("forgotten").with("text", note.text)))
}
