//! `/remember [everywhere] [@bot] [text]`: lists the notes, or adds one. A member's is a proposal.

use super::{Context, Invocation};
use crate::agent::policy::approval::ApprovalRequest;
use crate::agent::policy::memory::{self, MAX_NOTE_CHARS, MemoryNote};
use crate::base::text::truncate_end;
use crate::chat::access::{self, Role};
use crate::chat::{Card, Text};
use crate::config::Room;
use crate::store::Result;

/// So many fit on a card.
const PAGE: usize = 15;
const EVERYWHERE: [&str; 2] = ["everywhere", "全局"];

pub async fn run(context: &mut Context<'_>, room: &Room, invocation: &Invocation) -> Result<Card> {
    let (is_everywhere_before, rest) = split_everywhere(context.rest());
    let (first, others) = rest.split_once(char::is_whitespace).unwrap_or((rest, ""));
    let named = context
        .config
        .profiles
        .find(first)
        .filter(|_| first.starts_with('@'))
        .map(|bot| bot.id.clone());
    if named.is_none() && first.starts_with('@') {
        return Ok(Card::warning(
            Text::new("not_in_room").with("bot", truncate_end(first, 40)),
        ));
    }
    let (is_everywhere_after, text) = if named.is_some() {
        split_everywhere(others)
    } else {
        (false, rest)
    };
    if let Some(page) = if text.is_empty() {
        Some(1)
    } else {
        text.parse().ok()
    } {
        return list(context, page).await;
    }

    let in_front = invocation
        .bots
        .first()
        .filter(|_| context.text.starts_with('@'))
        .cloned();
    let Some(mut note) = MemoryNote::new(named.or(in_front), text) else {
        return Ok(Card::warning(
            Text::new("note_too_long").with("most", MAX_NOTE_CHARS),
        ));
    };
    note.everywhere = is_everywhere_before || is_everywhere_after;
    if context.role < Some(Role::Lead) {
        let (incoming, leads) = (
            &context.incoming,
            access::leads(&context.services.store, context.config).await?,
        );
        let identity = format!("{} {}", incoming.place.chat, incoming.key);
        ApprovalRequest::for_note(&identity, &note, room.lead(), &incoming.place, &leads)
            .open(&mut context.transaction)
            .await?;
        return Ok(Card::info(Text::new("note_proposed")));
    }
    Ok(
        match memory::add(
            &mut context.transaction,
            &context.incoming.place.chat,
            &note,
        )
        .await?
        {
            true => Card::info(
                Text::new("remembered")
                    .with("bot", &note.bot)
                    .with("everywhere", note.everywhere),
            ),
            false => Card::warning(Text::new("memory_full")),
        },
    )
}

/// Takes the word for "everywhere" off the front of a note.
fn split_everywhere(text: &str) -> (bool, &str) {
    let is_separator = |it: char| it.is_whitespace() || ":：".contains(it);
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

async fn list(context: &mut Context<'_>, page: usize) -> Result<Card> {
    let notes = memory::read(&mut context.transaction, &context.incoming.place.chat).await?;
    let pages = notes.len().div_ceil(PAGE).max(1);
    let page = page.clamp(1, pages);
    let mut shown = Vec::new();
    let mut everywhere = Vec::new();
    for (number, note) in (1usize..).zip(notes).skip((page - 1) * PAGE).take(PAGE) {
        if note.everywhere {
            everywhere.push(number);
        }
        shown.push((number, note.bot, truncate_end(&note.text, 70)));
    }
    let text = Text::new("notes")
        .with("notes", shown)
        .with("everywhere", everywhere);
    Ok(Card::info(
        text.with("next", (page < pages).then_some(page + 1)),
    ))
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
