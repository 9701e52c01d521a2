//! Cards: what the gateway and its bots say. A [`Card`] is platform-neutral data, and is rendered
//! into a platform's messages only when it is sent.
//!
//! The templates are in the repository's `cards/` folder: a layout for each kind of card on each
//! platform, and the gateway's texts in each language. A home can override any of them.

pub mod button_value;
mod masking;
mod render;
mod templates;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::render::{PeopleInfo, RenderOptions, RenderedMessage};
pub use self::templates::CardRenderer;
use super::Person;
use crate::config::{BotId, PersonId};

/// One thing to say in a chat. A long card becomes several messages.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Card {
    pub layout: Layout,
    /// The bot whose name and colour it carries. Without one it is the gateway's.
    pub author: Option<BotId>,
    /// A model's words.
    pub markdown: String,
    /// The gateway's words.
    pub note: Option<Text>,
    pub buttons: Vec<Button>,
    /// People who are to be notified.
    pub pings: Vec<PersonId>,
}

/// The kind of a card, which selects its template.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    Reply,
    HandOff,
    Progress,
    Approval,
    /// What a bot submitted to a task.
    Step,
    Review,
    /// What was said in a debate.
    Debate,
    Verdict,
    /// What the gateway has to say of a task.
    Task(Tone),
    Notice(Tone),
}

/// Selects the colour or icon of a notice or a task's card.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Info,
    Success,
    Warning,
    Error,
}

/// A button. Pressing it is the same as typing its command, which the card shows too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Button {
    label: Text,
    command: String,
}

/// The key of a template in `cards/texts/`, with values for it. It is shown as plain text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Text {
    key: String,
    values: Map<String, Value>,
    /// Becomes the value `person`. The name is looked up on sending, so that no command waits for
    /// it.
    pub person: Option<Person>,
}

impl Text {
    pub fn new(key: &str) -> Self {
        Self {
            key: key.into(),
            values: Map::new(),
            person: None,
        }
    }

    /// Sets one of the template's values.
    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.values
            .insert(name.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    pub fn with_person(self, person: &Person) -> Self {
        Self {
            person: Some(person.clone()),
            ..self
        }
    }
}

impl Card {
    /// A card with a bot's own words.
    pub fn from_bot(layout: Layout, author: &BotId, markdown: String) -> Self {
        Self {
            layout,
            author: Some(author.clone()),
            markdown,
            note: None,
            buttons: Vec::new(),
            pings: Vec::new(),
        }
    }

    pub fn info(text: Text) -> Self {
        Self::notice(Tone::Info, text)
    }

    pub fn warning(text: Text) -> Self {
        Self::notice(Tone::Warning, text)
    }

    pub fn error(text: Text) -> Self {
        Self::notice(Tone::Error, text)
    }

    fn notice(tone: Tone, text: Text) -> Self {
        Self {
            layout: Layout::Notice(tone),
            author: None,
            markdown: String::new(),
            note: Some(text),
            buttons: Vec::new(),
            pings: Vec::new(),
        }
    }

    pub fn task(tone: Tone, text: Text, markdown: String) -> Self {
        Self {
            layout: Layout::Task(tone),
            markdown,
            ..Self::info(text)
        }
    }

    /// The key of its text, which says what kind of card it is.
    pub fn text_key(&self) -> &str {
        self.note.as_ref().map_or("", |note| &note.key)
    }

    pub fn has_text(&self, key: &str) -> bool {
        self.text_key() == key
    }

    pub fn with_author(self, author: &BotId) -> Self {
        Self {
            author: Some(author.clone()),
            ..self
        }
    }

    pub fn with_note(self, note: Option<Text>) -> Self {
        Self { note, ..self }
    }

    /// Adds a button. `label` is the key of a text.
    pub fn with_button(mut self, label: &str, command: &str) -> Self {
        self.buttons.push(Button {
            label: Text::new(label),
            command: command.into(),
        });
        self
    }
}
