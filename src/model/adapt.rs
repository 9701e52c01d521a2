//! Adapts a conversation to the model that is about to read it, whichever models wrote it.
//!
//! How a message is adapted never depends on what comes after its tool results. A longer
//! conversation therefore begins as the shorter one did, which providers' caches need.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::Serialize;
use serde_json::{Map, Value};

use super::body::RequestBody;
use super::images::{EncodedImage, EncodedImages};
use super::quirks::Quirks;
use super::{
    AssistantMessage, Message, Request, ToolCall, ToolSpec, answer, markup, schema, to_raw_json,
};
use crate::base::random::fingerprint;
use crate::config::{Api, Model};

/// The lowest limit that a provider is known to have.
const MAX_CALL_ID_BYTES: usize = 40;
/// Sent in place of a blank text, which providers refuse.
const EMPTY_TEXT: &str = "(empty)";
const NO_RESULT: &str = "This call has no result.";

/// A [`Request`] that `model` will accept, ready to be written in its wire format.
pub struct AdaptedRequest<'a> {
    pub model: &'a Model,
    pub system: &'a str,
    pub quirks: Quirks,
    tools: &'a [&'a ToolSpec],
    pub messages: Vec<AdaptedMessage<'a>>,
}

/// Unlike in a [`Message`], tool results are part of the answer that called for them.
pub enum AdaptedMessage<'a> {
    User {
        text: String,
        images: Vec<EncodedImage<'a>>,
    },
    Assistant(AdaptedAnswer<'a>),
}

/// An earlier answer of this model or of another, with the results of its tool calls.
pub struct AdaptedAnswer<'a> {
    /// Blank only if there are calls.
    pub text: Cow<'a, str>,
    /// With ids that the provider accepts, and arguments that are a JSON object.
    pub calls: Vec<ToolCall>,
    /// One for each call, in their order.
    pub results: Vec<CallResult<'a>>,
    /// `None` if another model wrote the answer.
    pub opaque: Option<&'a Map<String, Value>>,
}

/// What one tool call returned.
pub struct CallResult<'a> {
    pub text: &'a str,
    pub failed: bool,
}

impl<'a> AdaptedRequest<'a> {
    pub fn new(model: &'a Model, request: &Request<'a>, images: &'a EncodedImages<'a>) -> Self {
        let mut messages = Vec::new();
        let mut used_ids = HashSet::new();
        // Each group is one answer and all that follows it, up to the next answer.
        let groups = request
            .messages
            .chunk_by(|_, next| !matches!(next, Message::Assistant(_)));
        for group in groups {
            let mut remaining: Vec<_> = group.iter().collect();
            if let Message::Assistant(answer) = &group[0] {
                let answer = adapt_answer(model, answer, &mut remaining, &mut used_ids);
                messages.push(AdaptedMessage::Assistant(answer));
            }
            messages.extend(
                remaining
                    .into_iter()
                    .filter_map(|message| to_user_message(message, images)),
            );
        }
        Self {
            model,
            system: request.system,
            quirks: Quirks::known_of(model),
            tools: request.tools,
            messages,
        }
    }

    /// The tools, with schemas that the provider accepts.
    pub fn tools(&self) -> Vec<Cow<'a, ToolSpec>> {
        let mut tools: Vec<_> = self.tools.iter().map(|spec| Cow::Borrowed(*spec)).collect();
        if self.quirks.needs_plain_schemas {
            for tool in &mut tools {
                tool.to_mut().parameters = schema::to_plain(&tool.parameters.to_value()).into();
            }
        }
        tools
    }

    pub fn has_bare_calls(&self) -> bool {
        self.messages.iter().any(|message| {
            matches!(message, AdaptedMessage::Assistant(answer) if answer.text.trim().is_empty())
        })
    }

    /// Treats every answer as another model's. Returns whether that changed anything.
    pub fn strip_opaque_fields(&mut self) -> bool {
        let mut has_changed = false;
        for message in &mut self.messages {
            if let AdaptedMessage::Assistant(answer) = message {
                has_changed |= answer.opaque.is_some();
                answer.opaque = None;
            }
        }
        has_changed
    }

    /// The same for each request of a conversation, so that the provider routes them all to the
    /// machine that has cached its beginning.
    pub fn cache_key(&self) -> String {
        let opening = match self.messages.first() {
            Some(AdaptedMessage::User { text, .. }) => text,
            _ => "",
        };
        fingerprint(&format!("{}{opening}", self.system))
    }

    /// Puts the parts of a body together. The model's `extra` fields override `settings`.
    pub fn finish_body(
        &self,
        mut settings: Value,
        tools: &[impl Serialize],
        conversation_field: &'static str,
        conversation: Vec<Value>,
    ) -> RequestBody {
        for (field, value) in &self.model.extra {
            settings[field] = value.clone();
        }
        RequestBody {
            settings,
            tools: (!tools.is_empty()).then(|| to_raw_json(&tools)),
            conversation_field,
            conversation,
        }
    }
}

fn non_blank(text: &str) -> &str {
    if text.trim().is_empty() {
        EMPTY_TEXT
    } else {
        text
    }
}

/// `None` for an answer.
fn to_user_message<'a>(
    message: &'a Message,
    encoded: &'a EncodedImages<'a>,
) -> Option<AdaptedMessage<'a>> {
    let mut shown = Vec::new();
    let text = match message {
        Message::Assistant(_) => return None,
        // The call that it belongs to is no longer in the conversation.
        Message::ToolResult { text, .. } => format!("The result of an earlier tool call:\n{text}"),
        Message::User { text, images } => {
            let mut lines = vec![text.clone()];
            for image in images {
                match encoded.get(image) {
                    Ok(image) => shown.push(image),
                    Err(note) => lines.push(note),
                }
            }
            lines.join("\n")
        }
    };
    Some(AdaptedMessage::User {
        text: non_blank(&text).into(),
        images: shown,
    })
}

/// Takes the results of the answer's calls out of `remaining`.
fn adapt_answer<'a>(
    model: &Model,
    answer: &'a AssistantMessage,
    remaining: &mut Vec<&'a Message>,
    used_ids: &mut HashSet<String>,
) -> AdaptedAnswer<'a> {
    let is_own = answer::is_written_by(answer, model);
    let mut calls = Vec::new();
    let mut results = Vec::new();
    for call in &answer.calls {
        results.push(take_result(remaining, &call.id));
        let id = acceptable_id(model, &call.id, is_own, used_ids);
        used_ids.insert(id.clone());
        calls.push(ToolCall {
            opaque: call.opaque.clone(),
            ..ToolCall::new(id, call.name.clone(), acceptable_arguments(call))
        });
    }

    // MiniMax reasons inside its text and wants that back. Another model would take it for speech.
    let mut text = Cow::from(&answer.text);
    if !is_own {
        text = markup::read(&text).speech.trim_start().to_owned().into();
    }
    if calls.is_empty() && text.trim().is_empty() {
        text = EMPTY_TEXT.into();
    }
    AdaptedAnswer {
        text,
        calls,
        results,
        opaque: is_own.then_some(&answer.opaque),
    }
}

fn take_result<'a>(messages: &mut Vec<&'a Message>, call_id: &str) -> CallResult<'a> {
    let position = messages
        .iter()
        .position(|message| matches!(message, Message::ToolResult { call, .. } if call == call_id));
    let result = position.map(|position| messages.remove(position));
    match result {
        Some(Message::ToolResult { text, failed, .. }) => CallResult {
            text: non_blank(text),
            failed: *failed,
        },
        _ => CallResult {
            text: NO_RESULT,
            failed: true,
        },
    }
}

/// `id` itself if the provider will accept it, and otherwise a stable replacement.
fn acceptable_id(model: &Model, id: &str, is_own: bool, used_ids: &HashSet<String>) -> String {
    // Kimi reads the tool's name from its own ids, so they stay even if they repeat. The other
    // formats refuse an id that is used twice.
    if is_own && model.api == Api::ChatCompletions {
        return id.into();
    }
    let is_portable = (1..=MAX_CALL_ID_BYTES).contains(&id.len())
        && id
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
    if (is_own || is_portable) && !used_ids.contains(id) {
        return id.into();
    }
    let hash = fingerprint(&format!("{} {id}", used_ids.len()));
    format!("call_{hash}")
}

/// Some servers parse the arguments of earlier calls. After one malformed call, they would refuse
/// every request.
fn acceptable_arguments(call: &ToolCall) -> String {
    match serde_json::from_str(&call.arguments) {
        Ok(Value::Object(_)) => call.arguments.clone(),
        _ => "{}".into(),
    }
}
