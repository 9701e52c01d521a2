//! `/remember [@bot] [text]`: lists the notes, or adds one. A member's is a proposal.

use super::{Context, Invocation};
use crate::base::text::head;
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::harness::approval::Request;
use crate::harness::memory::{self, LONGEST_NOTE, Note};
use crate::room::access::{self, Role};
use crate::store::Result;

/// So many fit on a card.
const PAGE: usize = 15;

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    let rest = context.rest();
    let (first, others) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let named = context.config.profiles.find(first).filter(|_| first.starts_with('@')).map(|bot| bot.id.clone());
    if named.is_none() && first.starts_with('@') {
        return Ok(Card::warning(Text::new("not_in_room").with("bot", head(first, 40))));
    }
    let text = if named.is_some() { others } else { rest };
    if let Some(page) = if text.is_empty() { Some(1) } else { text.parse().ok() } {
        return list(context, page).await;
    }

    let in_front = invocation.bots.first().filter(|_| context.text.starts_with('@')).cloned();
    let Some(note) = Note::new(named.or(in_front), text) else {
        return Ok(Card::warning(Text::new("note_too_long").with("most", LONGEST_NOTE)));
    };
    if context.role < Some(Role::Lead) {
        let (incoming, leads) = (&context.incoming, access::leads(&context.services.store, context.config).await?);
        let identity = format!("{} {}", incoming.place.chat, incoming.key);
        Request::to_remember(&identity, &note, room.lead(), &incoming.place, &leads)
            .open(&mut context.transaction)
            .await?;
        return Ok(Card::info(Text::new("note_proposed")));
    }
    Ok(match memory::add(&mut context.transaction, &note).await? {
        true => Card::info(Text::new("remembered").with("bot", &note.bot)),
        false => Card::warning(Text::new("memory_full")),
    })
}

async fn list(context: &mut Context<'_>, page: usize) -> Result<Card> {
    let notes = memory::read(&mut context.transaction).await?;
    let pages = notes.len().div_ceil(PAGE).max(1);
    let page = page.clamp(1, pages);
    let shown = (1..)
        .zip(notes)
        .skip((page - 1) * PAGE)
        .take(PAGE)
        .map(|(number, note): (usize, _)| (number, note.bot, head(&note.text, 70)));
    Ok(Card::info(
        Text::new("notes").with("notes", shown.collect::<Vec<_>>()).with("next", (page < pages).then_some(page + 1)),
    ))
}
