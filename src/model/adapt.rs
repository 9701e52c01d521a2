//! A conversation made fit for one model, whichever models wrote it. Pure.
//!
//! No entry depends on what comes after its results, so a longer conversation begins as the shorter
//! one did.

use std::collections::HashSet;

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

use super::images::{Picture, Pictures};
use super::{Assistant, Message, Request, ToolCall, ToolSpec, answer, raw};
use crate::base::random::fingerprint;
use crate::config::{Api, Model};

/// The shortest limit that a provider is known to have.
const LONGEST_ID: usize = 40;
/// Providers refuse empty texts.
const NOTHING: &str = "(empty)";
const NO_RESULT: &str = "This call has no result.";

pub struct Adapted<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub tools: &'a [&'a ToolSpec],
    pub entries: Vec<Entry<'a>>,
}

pub enum Entry<'a> {
    User {
        text: String,
        pictures: Vec<Picture<'a>>,
    },
    Assistant(Said<'a>),
}

pub struct Said<'a> {
    /// Blank only beside calls.
    pub text: &'a str,
    /// With ids that the provider takes, and arguments that are a JSON object.
    pub calls: Vec<ToolCall>,
    /// One for each call, in their order.
    pub results: Vec<Outcome<'a>>,
    /// Only if this model wrote it.
    pub opaque: Option<&'a Map<String, Value>>,
}

pub struct Outcome<'a> {
    pub text: &'a str,
    pub failed: bool,
}

impl<'a> Adapted<'a> {
    pub fn new(model: &'a Model, request: &Request<'a>, pictures: &'a Pictures<'a>) -> Self {
        let (mut entries, mut ids) = (Vec::new(), HashSet::new());
        for run in request
            .messages
            .chunk_by(|_, next| !matches!(next, Message::Assistant(_)))
        {
            let mut rest: Vec<_> = run.iter().collect();
            if let Message::Assistant(said) = &run[0] {
                entries.push(Entry::Assistant(adapt(model, said, &mut rest, &mut ids)));
            }
            entries.extend(
                rest.into_iter()
                    .filter_map(|message| from_user(message, pictures)),
            );
        }
        Self {
            model,
            system: request.system,
            tools: request.tools,
            entries,
        }
    }

    /// Treats every answer as another model's. Returns whether that changed anything.
    pub fn disown(&mut self) -> bool {
        let own = self.entries.iter_mut().filter_map(|entry| match entry {
            Entry::Assistant(said) => said.opaque.take(),
            Entry::User { .. } => None,
        });
        own.count() > 0
    }

    /// The same for each request of a conversation, so that all reach the machine that has its
    /// prefix.
    pub fn cache_key(&self) -> String {
        let opening = if let Some(Entry::User { text, .. }) = self.entries.first() {
            text
        } else {
            ""
        };
        fingerprint(&format!("{}{opening}", self.system))
    }

    /// Ends a body. The conversation goes last, so that a later request begins with the same bytes.
    pub fn close(
        &self,
        mut head: Value,
        tools: &[impl Serialize],
        field: &'static str,
        conversation: Vec<Value>,
    ) -> Body {
        for (field, value) in &self.model.extra {
            head[field] = value.clone();
        }
        Body {
            head,
            tools: (!tools.is_empty()).then(|| raw(&tools)),
            field,
            conversation,
        }
    }
}

pub struct Body {
    head: Value,
    tools: Option<Box<RawValue>>,
    field: &'static str,
    conversation: Vec<Value>,
}

impl Serialize for Body {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut body = serializer.serialize_map(None)?;
        let is_ours = |field: &str| field == self.field || field == "tools" && self.tools.is_some();
        for (field, value) in self
            .head
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(field, _)| !is_ours(field))
        {
            body.serialize_entry(field, value)?;
        }
        self.tools
            .iter()
            .try_for_each(|tools| body.serialize_entry("tools", tools))?;
        body.serialize_entry(self.field, &self.conversation)?;
        body.end()
    }
}

fn or_nothing(text: &str) -> &str {
    if text.trim().is_empty() {
        NOTHING
    } else {
        text
    }
}

fn from_user<'a>(message: &'a Message, all: &'a Pictures<'a>) -> Option<Entry<'a>> {
    let mut pictures = Vec::new();
    let text = match message {
        Message::Assistant(_) => return None,
        // Its call is out of the window.
        Message::ToolResult { text, .. } => format!("The result of an earlier tool call:\n{text}"),
        Message::User { text, images } => {
            let notes = images
                .iter()
                .filter_map(|image| all.get(image).map(|picture| pictures.push(picture)).err());
            std::iter::once(text.clone())
                .chain(notes)
                .collect::<Vec<_>>()
                .join("\n")
        }
    };
    Some(Entry::User {
        text: or_nothing(&text).into(),
        pictures,
    })
}

/// Takes the results of its calls out of `rest`.
fn adapt<'a>(
    model: &Model,
    said: &'a Assistant,
    rest: &mut Vec<&'a Message>,
    ids: &mut HashSet<String>,
) -> Said<'a> {
    let is_own = answer::is_by(said, model);
    let (mut calls, mut results) = (Vec::new(), Vec::new());
    for call in &said.calls {
        let at = rest
            .iter()
            .position(|it| matches!(it, Message::ToolResult { call: id, .. } if *id == call.id));
        results.push(match at.map(|at| rest.remove(at)) {
            Some(Message::ToolResult { text, failed, .. }) => Outcome {
                text: or_nothing(text),
                failed: *failed,
            },
            _ => Outcome {
                text: NO_RESULT,
                failed: true,
            },
        });

        let is_plain = (1..=LONGEST_ID).contains(&call.id.len())
            && call
                .id
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
        // Kimi reads the tool's name from its own ids. The other formats refuse one that is used
        // twice.
        let keeps = (is_own && model.api == Api::ChatCompletions)
            || ((is_own || is_plain) && !ids.contains(&call.id));
        let id = if keeps {
            call.id.clone()
        } else {
            format!(
                "call_{}",
                fingerprint(&format!("{} {}", ids.len(), call.id))
            )
        };
        ids.insert(id.clone());

        // Some servers parse the history's arguments, and would refuse every request after one
        // slip.
        let sound = serde_json::from_str::<Value>(&call.arguments)
            .is_ok_and(|arguments| arguments.is_object());
        let arguments = if sound {
            call.arguments.clone()
        } else {
            "{}".into()
        };
        calls.push(ToolCall {
            opaque: call.opaque.clone(),
            ..ToolCall::new(id, call.name.clone(), arguments)
        });
    }
    let text = if is_own {
        &said.text
    } else {
        without_reasoning(&said.text)
    };
    let text = if calls.is_empty() {
        or_nothing(text)
    } else {
        text
    };
    Said {
        text,
        calls,
        results,
        opaque: is_own.then_some(&said.opaque),
    }
}

/// MiniMax reasons inside its text and wants that back. Another model would take it for speech.
fn without_reasoning(text: &str) -> &str {
    let Some(inside) = text.trim_start().strip_prefix("<think>") else {
        return text;
    };
    inside
        .split_once("</think>")
        .map_or("", |(_, after)| after.trim_start())
}
