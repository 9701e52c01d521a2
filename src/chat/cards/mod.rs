//! What the gateway says: a [`Card`] is data, and becomes a platform's message only when it is
//! sent.

mod render;
mod templates;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::render::{Form, People, Rendered};
pub use self::templates::Cards;
use super::Person;
use crate::config::{BotId, PersonId};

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

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tone {
    Info,
    Success,
    Warning,
    Error,
}

/// Pressing it is the same as typing its command, which the card shows too.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Button {
    label: Text,
    command: String,
}

/// An entry of `cards/texts/` with its values. It is always shown as plain text.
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

    pub fn with(mut self, name: &str, value: impl Serialize) -> Self {
        self.values
            .insert(name.into(), serde_json::to_value(value).unwrap_or_default());
        self
    }

    pub fn about(self, person: &Person) -> Self {
        Self {
            person: Some(person.clone()),
            ..self
        }
    }
}

impl Card {
    pub fn spoken(layout: Layout, author: &BotId, markdown: String) -> Self {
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

    pub fn by(self, author: &BotId) -> Self {
        Self {
            author: Some(author.clone()),
            ..self
        }
    }

    pub fn noting(self, note: Option<Text>) -> Self {
        Self { note, ..self }
    }

    /// `label` is the key of a text.
    pub fn button(mut self, label: &str, command: &str) -> Self {
        self.buttons.push(Button {
            label: Text::new(label),
            command: command.into(),
        });
        self
    }
}
