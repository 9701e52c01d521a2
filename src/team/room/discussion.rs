//! What a new task takes with it from the conversation that led to it.

use super::transcript::{self, TranscriptEntry};
use crate::base::text::{truncate_end, truncate_middle};
use crate::chat::access::Role;
use crate::chat::{Person, Place, QuotableMessage, Quote};
use crate::config::TaskId;
use crate::jobs::attachments::{Attachments, escape_attribute, escape_tags};
use crate::store::{Result, Store};

const MAX_MESSAGES: u64 = 20;
/// Files are taken only from this many of the latest messages.
const MAX_MESSAGES_WITH_FILES: usize = 10;
const MAX_DISCUSSION_CHARS: usize = 8000;
const MAX_MESSAGE_CHARS: usize = 2000;
const MAX_QUOTE_CHARS: usize = 600;

/// The latest messages of a conversation.
#[derive(Default)]
pub struct Discussion {
    /// As `<message>` elements, the oldest first.
    pub text: String,
    /// Their files, the newest first, and the quote of the message that asked for the task.
    pub attached: Vec<Attachments>,
}

impl Discussion {
    /// Leaves out the replies to cards of tasks other than the `related` ones. `asker` is given if
    /// their latest message is the one that asked for the task.
    pub async fn read(
        store: &Store,
        place: &Place,
        mut asker: Option<&Person>,
        related: &[TaskId],
    ) -> Result<Self> {
        let entries = transcript::latest(store, &place.conversation(), MAX_MESSAGES).await?;
        let mut discussion = Self::default();
        let mut elements = Vec::new();
        for (age, entry) in entries.into_iter().rev().enumerate() {
            match entry {
                TranscriptEntry::Note(_) => {}
                TranscriptEntry::Bot { bot, text, .. } => {
                    elements.push(element(&format!("@{bot}"), &text, None));
                }
                TranscriptEntry::Person {
                    person,
                    role,
                    text,
                    mut files,
                    quote,
                    via,
                } => {
                    let has_asked = asker.take_if(|asker| asker.id == person.id).is_some();
                    let (quoted, task) = look_up(store, place, quote.as_deref()).await?;
                    if !has_asked && task.is_some_and(|task| !related.contains(&task)) {
                        continue;
                    }
                    elements.push(element(&speaker(&person, role), &text, quoted));

                    let mut quote = quote.map(|quote| *quote);
                    if !has_asked && let Some(quote) = quote.take() {
                        files.extend(quote.files);
                    }
                    if age < MAX_MESSAGES_WITH_FILES && (!files.is_empty() || quote.is_some()) {
                        discussion.attached.push(Attachments { via, files, quote });
                    }
                }
            }
        }

        let mut chars_left = MAX_DISCUSSION_CHARS;
        for element in elements {
            let Some(left) = chars_left.checked_sub(element.chars().count()) else {
                break;
            };
            chars_left = left;
            discussion.text.insert_str(0, &element);
        }
        Ok(discussion)
    }
}

/// The text of a quoted message, and the task whose card it is.
async fn look_up(
    store: &Store,
    place: &Place,
    quote: Option<&Quote>,
) -> Result<(Option<String>, Option<TaskId>)> {
    let Some(quote) = quote else {
        return Ok((None, None));
    };
    Ok(match QuotableMessage::load(store, place, quote).await? {
        Some(stored) => (Some(stored.text), stored.task),
        None => (quote.text.clone(), None),
    })
}

fn speaker(person: &Person, role: Role) -> String {
    match (&person.name, role) {
        (Some(name), _) => escape_attribute(name),
        (None, Role::Lead) => "a lead".into(),
        (None, Role::Member) => "a member".into(),
    }
}

fn element(from: &str, text: &str, quoted: Option<String>) -> String {
    let mut body = escape_tags(&truncate_middle(text, MAX_MESSAGE_CHARS));
    if let Some(quoted) = quoted {
        let quoted = escape_tags(&truncate_end(&quoted, MAX_QUOTE_CHARS));
        body += &format!("\n<quote>{quoted}</quote>");
    }
    format!("<message from=\"{from}\">\n{body}\n</message>\n")
}
