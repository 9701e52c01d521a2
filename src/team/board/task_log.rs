//! A task's comments and the entries of its log, as they are stored.

use serde::{Deserialize, Serialize};

use crate::base::time::Timestamp;
use crate::jobs::attachments::Attachments;
use crate::team::workflow::Event;

/// Something that a person or a bot has added to a task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Comment {
    pub by: String,
    pub text: String,
    /// A person's comment is part of the work order. A bot's is only a note.
    #[serde(rename = "amends")]
    pub is_amendment: bool,
    pub attached: Option<Attachments>,
}

impl Comment {
    pub fn amendment(by: &str, text: &str) -> Self {
        Self {
            by: by.into(),
            text: text.into(),
            is_amendment: true,
            attached: None,
        }
    }
}

/// One entry of a task's log.
#[derive(Serialize, Deserialize)]
pub struct LogEntry {
    pub at: Timestamp,
    pub stage: String,
    #[serde(rename = "what")]
    pub event: LogEvent,
    /// The labels that the event earned, each with its signer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<String>,
}

/// What an entry of a task's log records.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LogEvent {
    /// An event that was applied to the task's workflow.
    Event(Event),
    Comment(Comment),
    /// A remark by the gateway.
    Note(String),
}
