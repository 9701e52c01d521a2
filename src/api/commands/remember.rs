//! `/remember [everywhere] [@bot] [text]` lists the notes, or adds one. A member's note needs a
//! lead's approval.

use super::parse::is_separator;
use super::{Invocation, MessageContext, replies};
use crate::agent::policy::approval::ApprovalRequest;
use crate::agent::policy::memory::{self, MAX_NOTE_CHARS, MemoryNote};
use crate::base::text::truncate_end;
use crate::chat::{Card, Text, access};
use crate::config::Room;
use crate::store::Result;

/// As many as fit on a card.
const PAGE_SIZE: usize = 15;
const MAX_NAME_CHARS: usize = 40;
const MAX_LISTED_NOTE_CHARS: usize = 70;
const EVERYWHERE: [&str; 2] = ["everywhere", "全局"];

pub async fn run(
    context: &mut MessageContext<'_>,
    room: &Room,
    invocation: &Invocation,
) -> Result<Card> {
    let (mut is_everywhere, mut text) = split_everywhere(context.argument_text());
    let mut named_bot = None;
    if text.starts_with('@') {
        let (name, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let Some(profile) = context.config.profiles.find(name) else {
            return Ok(replies::not_in_room(&truncate_end(name, MAX_NAME_CHARS)));
        };
        named_bot = Some(profile.id.clone());
        // "everywhere" may also come after the bot's name.
        let (is_everywhere_after_name, rest) = split_everywhere(rest);
        is_everywhere |= is_everywhere_after_name;
        text = rest;
    }

    if text.is_empty() {
        return list(context, 1).await;
    }
    if let Ok(page) = text.parse() {
        return list(context, page).await;
    }

    let bot = named_bot.or(invocation.leading_bot(context.text));
    let Some(mut note) = MemoryNote::new(bot, text) else {
        let text = Text::new("note_too_long").with("most", MAX_NOTE_CHARS);
        return Ok(Card::warning(text));
    };
    note.everywhere = is_everywhere;
    if context.is_from_lead() {
        add(context, &note).await
    } else {
        propose(context, room, &note).await
    }
}

async fn add(context: &mut MessageContext<'_>, note: &MemoryNote) -> Result<Card> {
    let chat = &context.incoming.place.chat;
    let was_added = memory::add(&mut context.transaction, chat, note).await?;
    if !was_added {
        return Ok(Card::warning(Text::new("memory_full")));
    }
    let text = Text::new("remembered")
        .with("bot", &note.bot)
        .with("everywhere", note.everywhere);
    Ok(Card::info(text))
}

async fn propose(context: &mut MessageContext<'_>, room: &Room, note: &MemoryNote) -> Result<Card> {
    let place = &context.incoming.place;
    let leads = access::leads(&context.services.store, context.config).await?;
    let identity = format!("{} {}", place.chat, context.incoming.key);
    let request = ApprovalRequest::for_note(&identity, note, room.coordinator(), place, &leads);
    request.open(&mut context.transaction).await?;
    Ok(Card::info(Text::new("note_proposed")))
}

/// Takes the word for "everywhere" off the front of a note, and says whether it was there.
fn split_everywhere(text: &str) -> (bool, &str) {
    let (first, rest) = text
        .trim_start()
        .split_once(is_separator)
        .unwrap_or((text, ""));
    let first = first.trim_start_matches(['-', '—']).to_lowercase();
    if EVERYWHERE.contains(&first.as_str()) {
        (true, rest.trim_start_matches(is_separator))
    } else {
        (false, text)
    }
}

async fn list(context: &mut MessageContext<'_>, page: usize) -> Result<Card> {
    let notes = memory::read(&mut context.transaction, &context.incoming.place.chat).await?;
    let page_count = notes.len().div_ceil(PAGE_SIZE).max(1);
    let page = page.clamp(1, page_count);

    let mut rows = Vec::new();
    let mut everywhere = Vec::new();
    let numbered = (1usize..).zip(notes);
    for (number, note) in numbered.skip((page - 1) * PAGE_SIZE).take(PAGE_SIZE) {
        if note.everywhere {
            everywhere.push(number);
        }
        let excerpt = truncate_end(&note.text, MAX_LISTED_NOTE_CHARS);
        rows.push((number, note.bot, excerpt));
    }

    let next_page = (page < page_count).then_some(page + 1);
    let text = Text::new("notes")
        .with("notes", rows)
        .with("everywhere", everywhere)
        .with("next", next_page);
    Ok(Card::info(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_word_of_its_own_in_front_means_everywhere() {
        let cases = [
            ("everywhere use tabs", (true, "use tabs")),
            ("Everywhere: @b use tabs", (true, "@b use tabs")),
            ("--everywhere use tabs", (true, "use tabs")),
            ("全局：用中文", (true, "用中文")),
            ("全局变量要少用", (false, "全局变量要少用")),
            ("use tabs everywhere", (false, "use tabs everywhere")),
        ];
        for (text, expected) in cases {
            assert_eq!(split_everywhere(text), expected);
        }
    }
}
