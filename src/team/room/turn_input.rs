//! What a bot is told when its turn begins: the messages that it has not read, or its hand-off.

use super::floor::{HandOff, HandOffMessage, PendingTurn, Reason};
use super::transcript::{self, TranscriptEntry};
use crate::agent::Agent;
use crate::base::text::truncate_end;
use crate::chat::access::Role;
use crate::chat::{Chats, Place};
use crate::config::{BotId, Config};
use crate::jobs::attachments::{AttachmentLoader, Attachments, escape_attribute, escape_tags};
use crate::model::{Message, estimate_tokens};
use crate::store::Result;

const MAX_UNREAD_ENTRIES: u64 = 200;
/// Less than this of a long entry is not worth reading, so older entries are left out instead.
const MIN_ENTRY_TOKENS: usize = 500;
/// What the tags around an entry take.
const TAG_TOKENS: usize = 16;
pub const CONTINUE_AFTER_PAUSE: &str = "[Your work was paused, and may now go on. Finish it.]";

/// The input of a turn in a Bot Chat, which is told nothing of the sender's context.
pub fn describe_hand_off(config: &Config, hand_off: &HandOff) -> String {
    let from = &hand_off.from;
    let title = match config.profiles.get(from) {
        Some(sender) => &sender.appearance.title,
        None => from.as_str(),
    };
    match &hand_off.message {
        HandOffMessage::Request(text) | HandOffMessage::Withheld(text) => {
            format!("Message from 🤖 {title} (@{from}): {text}")
        }
        HandOffMessage::Routine(run) => format!(
            "[Your routine \"{}\" is due. Nobody can answer questions. Your reply is posted to \
             the chat, so with nothing worth telling, reply (pass).]\n{}",
            run.title, run.prompt
        ),
        HandOffMessage::Answer(text) => {
            format!("🤖 {title} (@{from}) answered your hand-off: {text}")
        }
        HandOffMessage::NoAnswer | HandOffMessage::Failure => {
            describe_missing_answer(from, &hand_off.message)
        }
    }
}

pub fn describe_missing_answer(target: &BotId, outcome: &HandOffMessage) -> String {
    let how = if *outcome == HandOffMessage::Failure {
        "failed, and the chat was told why"
    } else {
        "ended without an answer"
    };
    format!("The hand-off to @{target} {how}.")
}

/// Makes the input of a turn in a conversation from its transcript.
pub struct TranscriptReader<'a> {
    pub agent: &'a Agent<'a>,
    pub chats: &'a Chats,
    pub attachments: AttachmentLoader<'a>,
    pub pending: &'a PendingTurn,
}

impl TranscriptReader<'_> {
    /// Gives the entries above `cursor` and up to `last`, cut to half of the tokens that the
    /// history may take. They are followed by `extra_context`, and by what the bot is to do.
    pub async fn read_unread(
        mut self,
        cursor: u64,
        last: u64,
        extra_context: Option<String>,
    ) -> Result<Message> {
        let store = &self.agent.services.store;
        let conversation = self.agent.context.place.conversation();
        let after = cursor.max(last.saturating_sub(MAX_UNREAD_ENTRIES));
        let entries = transcript::read(store, &conversation, after, last).await?;

        // Newest first, so that the limits on attachments and on tokens cut off the oldest.
        let mut elements = Vec::new();
        for (number, entry) in entries.iter().rev() {
            if !self.is_in_own_history(entry) {
                let is_first = cursor == 0 && *number == entries[0].0;
                elements.push(self.element_for(entry, is_first).await?);
            }
        }
        let sizes: Vec<_> = elements.iter().map(MessageElement::tokens).collect();
        let (kept, max_entry_tokens) = divide_tokens(&sizes, self.agent.max_history_tokens() / 2);

        let mut parts = Vec::new();
        let left_out = after - cursor + (elements.len() - kept) as u64;
        if left_out > 0 {
            parts.push(format!("[{left_out} earlier messages are left out]"));
        }
        for element in elements[..kept].iter().rev() {
            parts.push(element.render(max_entry_tokens));
        }
        if let Some(extra_context) = extra_context {
            parts.push(extra_context);
        }
        if let Some(instruction) = self.instruction() {
            parts.push(instruction);
        }
        Ok(Message::User {
            text: parts.join("\n"),
            images: self.attachments.images,
        })
    }

    fn is_in_own_history(&self, entry: &TranscriptEntry) -> bool {
        match entry {
            TranscriptEntry::Bot { bot, elsewhere, .. } => *bot == self.pending.bot && !elsewhere,
            TranscriptEntry::Person { .. } | TranscriptEntry::Note(_) => false,
        }
    }

    async fn element_for(
        &mut self,
        entry: &TranscriptEntry,
        is_first: bool,
    ) -> Result<MessageElement> {
        match entry {
            TranscriptEntry::Bot { bot, text, to, .. } => {
                let attributes = match to {
                    Some(to) => format!("from=\"@{bot}\" to=\"@{to}\" via=\"hand-off\""),
                    None => format!("from=\"@{bot}\""),
                };
                Ok(MessageElement {
                    attributes,
                    body: escape_tags(text),
                })
            }
            TranscriptEntry::Note(text) => Ok(MessageElement {
                attributes: "role=\"gateway\"".into(),
                body: escape_tags(text),
            }),
            TranscriptEntry::Person {
                person,
                role,
                text,
                files,
                quote,
                via,
            } => {
                // The message that opened a topic is context for the topic's first entry only.
                let quote = quote.as_deref().filter(|quote| !quote.is_root || is_first);
                let attached = Attachments {
                    via: via.clone(),
                    files: files.clone(),
                    quote: quote.cloned(),
                };
                let attachments = self.attachments.fetch(&attached).await?;
                // Older links were shared among people, and nobody has asked a bot to read them.
                self.attachments.explains_access = false;

                let place = Place {
                    via: via.clone(),
                    ..self.agent.context.place.clone()
                };
                let name = escape_attribute(&self.chats.display_name(&place, person).await?);
                let role = match role {
                    Role::Lead => "lead",
                    Role::Member => "member",
                };
                Ok(MessageElement {
                    attributes: format!("from=\"{name}\" role=\"{role}\""),
                    body: escape_tags(text) + &attachments,
                })
            }
        }
    }

    /// The last line of the input, which tells the bot why it has the floor.
    fn instruction(&self) -> Option<String> {
        if self.pending.paused.is_some() {
            return Some(CONTINUE_AFTER_PAUSE.into());
        }
        let why = match self.pending.reason {
            Reason::Addressed if self.agent.context.place.direct => return None,
            Reason::Addressed | Reason::HandedOff | Reason::Scheduled => {
                let bot = &self.pending.bot;
                return Some(format!("[@{bot}, you were addressed. Answer.]"));
            }
            Reason::Woken => "Your hand-off has come back. Say what follows from it",
            Reason::Mentioned => "A teammate mentioned you. Answer",
            Reason::Offered => "Open discussion. Add something new",
        };
        Some(format!(
            "[Round {} of {}. {why}, or reply (pass).]",
            self.pending.round, self.agent.room.caps.rounds
        ))
    }
}

/// A transcript's entry as the `<message>` element that a model reads.
struct MessageElement {
    attributes: String,
    body: String,
}

impl MessageElement {
    fn tokens(&self) -> usize {
        TAG_TOKENS + estimate_tokens(&self.body)
    }

    fn render(&self, max_tokens: usize) -> String {
        let body = if self.tokens() > max_tokens {
            // A character is at most one token.
            &(truncate_end(&self.body, max_tokens) + "\n[too long for you to read whole; say so]")
        } else {
            &self.body
        };
        format!("<message {}>\n{body}\n</message>", self.attributes)
    }
}

/// Fits entries of these `sizes`, newest first, into `max_tokens`. Returns how many are kept, and
/// the most tokens that each may take. Long entries are cut before any is dropped, so that a long
/// question is not lost behind the answers to it.
fn divide_tokens(sizes: &[usize], max_tokens: usize) -> (usize, usize) {
    let fits = |count: usize, max_entry_tokens: usize| {
        let cut_sizes = sizes[..count]
            .iter()
            .map(|size| max_entry_tokens.min(*size));
        cut_sizes.sum::<usize>() <= max_tokens
    };

    // The newest entry is always kept.
    let mut kept = sizes.len().min(1);
    while kept < sizes.len() && fits(kept + 1, MIN_ENTRY_TOKENS) {
        kept += 1;
    }

    let mut max_entry_tokens = max_tokens;
    while !fits(kept, max_entry_tokens) {
        max_entry_tokens = max_entry_tokens * 9 / 10;
    }
    (kept, max_entry_tokens)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_entries_are_cut_before_old_ones_are_dropped() {
        assert_eq!(divide_tokens(&[50, 25_000], 10_000), (2, 9000));
        assert_eq!(divide_tokens(&[600, 600, 600], 1000), (2, 477));
        assert_eq!(divide_tokens(&[], 1000), (0, 1000));
    }
}
