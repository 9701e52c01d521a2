//! What an agent's updates add up to: its words, its steps, and what each request for permission is
//! about.

use std::collections::VecDeque;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{
    ContentBlock, SessionConfigValueId, SessionUpdate, ToolCall, ToolCallContent, ToolCallStatus,
    ToolCallUpdate, ToolKind,
};
use serde_json::Value;

use super::{SERVER, model};
use crate::agent::coding_agent::{Event, Fault, Refusals, Wish};
use crate::base::text::keep_tail;

const MAX_CALLS: usize = 64;
/// An agent may enter this mode by itself. In it, it changes nothing.
const PLANNING: &str = "plan";
const KEPT_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct News {
    /// The one that it has to stay on.
    pub model: Option<SessionConfigValueId>,
    pub mode: Option<&'static str>,
    pub reported_model: tokio::sync::watch::Sender<Option<SessionConfigValueId>>,
    /// A new session. It is worth resuming only once the agent has begun on its brief.
    pub unreported: Option<String>,
    refusals: Refusals,
    said: Vec<u8>,
    calls: VecDeque<ToolCall>,
}

impl News {
    pub fn new(refusals: Refusals) -> Self {
        Self {
            refusals,
            ..Self::default()
        }
    }

    pub fn take(&mut self, update: SessionUpdate) -> Result<Vec<Event>, Fault> {
        if !self
            .calls
            .iter()
            .any(|call| call.kind == ToolKind::Execute && is_open(call))
        {
            self.refusals.blame_the_agent();
        }
        let mut refused = None;
        let step = match update {
            SessionUpdate::AgentMessageChunk(chunk) => {
                keep_tail(
                    &mut self.said,
                    text_of(&chunk.content).unwrap_or_default().as_bytes(),
                    KEPT_BYTES,
                );
                None
            }
            SessionUpdate::ToolCall(call) => {
                self.said.clear();
                Some(self.note(call.into()).title.clone())
            }
            SessionUpdate::ToolCallUpdate(update) => {
                let title = self.note(update).title.clone();
                refused = self.refused_to(&self.calls[0]);
                Some(title)
            }
            SessionUpdate::UsageUpdate(usage) => {
                return Ok(usage
                    .cost
                    .map(|cost| Event::Cost(cost.amount))
                    .into_iter()
                    .collect());
            }
            SessionUpdate::ConfigOptionUpdate(update) => {
                self.reported_model
                    .send_replace(model::in_use(&update.config_options).cloned());
                return match (&self.model, model::in_use(&update.config_options)) {
                    (Some(chosen), Some(now)) if chosen != now => Err(Fault::Model(format!(
                        "it switched from `{chosen}` to `{now}`"
                    ))),
                    _ => Ok(Vec::new()),
                };
            }
            SessionUpdate::CurrentModeUpdate(update) => {
                let now = &*update.current_mode_id.0;
                if let Some(chosen) = self.mode
                    && ![chosen, PLANNING].contains(&now)
                {
                    return Err(Fault::Broken(format!(
                        "it switched from the mode `{chosen}` to `{now}`"
                    )));
                }
                return Ok(Vec::new());
            }
            _ => return Ok(Vec::new()),
        };
        Ok(self
            .unreported
            .take()
            .map(Event::Session)
            .into_iter()
            .chain(refused)
            .chain(step.map(Event::Step))
            .collect())
    }

    /// A command that succeeds without a host did not need it.
    fn refused_to(&self, call: &ToolCall) -> Option<Event> {
        if call.kind != ToolKind::Execute || is_open(call) {
            return None;
        }
        let hosts = self.refusals.take_for_a_command();
        // OpenCode counts a command as completed whatever its exit code.
        let code = call
            .raw_output
            .as_ref()
            .and_then(|output| output["metadata"]["exit"].as_i64());
        let has_failed =
            call.status == ToolCallStatus::Failed || code.is_some_and(|code| code != 0);
        (has_failed && !hosts.is_empty()).then_some(Event::Refused(hosts))
    }

    /// What it has said since its last call, or else that call.
    pub fn last_words(&self) -> String {
        match self.calls.front() {
            Some(call) if self.said.is_empty() => call.title.clone(),
            _ => String::from_utf8_lossy(&self.said).into(),
        }
    }

    pub fn runs_a_tool(&self) -> bool {
        self.calls.iter().any(is_open)
    }

    /// Takes what it has said in a turn that is over, and forgets the calls that it left open.
    pub fn end_turn(&mut self) -> String {
        self.calls.clear();
        String::from_utf8_lossy(&std::mem::take(&mut self.said)).into()
    }

    fn note(&mut self, update: ToolCallUpdate) -> &ToolCall {
        let known = self
            .calls
            .iter()
            .position(|call| call.tool_call_id == update.tool_call_id);
        let mut call = known
            .and_then(|index| self.calls.remove(index))
            .unwrap_or_else(|| ToolCall::new(update.tool_call_id, ""));
        call.update(update.fields);
        self.calls.truncate(MAX_CALLS - 1);
        self.calls.push_front(call);
        &self.calls[0]
    }

    /// A request may leave out what the call's earlier updates have told, and shorten the rest for
    /// show.
    pub fn wishes(&mut self, request: ToolCallUpdate, offered: &[&str]) -> Vec<Wish> {
        let earlier = self
            .calls
            .iter()
            .find(|call| call.tool_call_id == request.tool_call_id)
            .and_then(input_of);
        let call = self.note(request);
        let input = call
            .raw_input
            .clone()
            .or(earlier)
            .or_else(|| input_of(call))
            .unwrap_or_default();
        let field = |keys: &[&str]| {
            keys.iter()
                .find_map(|key| input[key].as_str())
                .map(String::from)
        };
        let title = call.title.clone();
        let unclear = || {
            Wish::Unclear(
                [&*title]
                    .into_iter()
                    .chain(texts_of(call))
                    .collect::<Vec<_>>()
                    .join("\n"),
            )
        };
        match (call.kind, command_in(&input)) {
            (ToolKind::Execute | ToolKind::Other, Some(line)) => vec![Wish::Run(line)],
            (ToolKind::Edit | ToolKind::Delete | ToolKind::Move, _) => {
                let diffs = call.content.iter().filter_map(|it| {
                    if let ToolCallContent::Diff(diff) = it {
                        Some(&diff.path)
                    } else {
                        None
                    }
                });
                let mut paths: Vec<_> = diffs
                    .chain(call.locations.iter().map(|location| &location.path))
                    .cloned()
                    .collect();
                paths.extend(
                    field(&["path", "file_path", "filePath"])
                        .map(PathBuf::from)
                        .filter(|_| paths.is_empty()),
                );
                paths.sort();
                paths.dedup();
                if paths.is_empty() {
                    vec![Wish::Other(title)]
                } else {
                    paths.into_iter().map(Wish::Write).collect()
                }
            }
            (_, None) if offered.iter().any(|tool| names_our(tool, &title)) => Vec::new(),
            (ToolKind::Execute, None) => vec![unclear()],
            // So Kimi Code asks for whatever its sub-agents do, their commands too.
            (ToolKind::Other, None) if input.is_null() => vec![unclear()],
            (ToolKind::Read | ToolKind::Search, _) => vec![Wish::Read(title)],
            (ToolKind::Fetch, _) => vec![Wish::Fetch(field(&["url"]).unwrap_or(title))],
            _ => vec![Wish::Other(title)],
        }
    }
}

fn is_open(call: &ToolCall) -> bool {
    matches!(
        call.status,
        ToolCallStatus::Pending | ToolCallStatus::InProgress
    )
}

fn text_of(content: &ContentBlock) -> Option<&str> {
    if let ContentBlock::Text(text) = content {
        Some(&text.text)
    } else {
        None
    }
}

fn texts_of(call: &ToolCall) -> impl Iterator<Item = &str> {
    call.content.iter().filter_map(|it| {
        if let ToolCallContent::Content(it) = it {
            text_of(&it.content)
        } else {
            None
        }
    })
}

/// Whether `title` is the gateway's `tool` and no more. Each agent joins the two names in its own
/// way.
fn names_our(tool: &str, title: &str) -> bool {
    let words = title
        .split(|it: char| !it.is_alphanumeric())
        .map(str::to_lowercase);
    let words: Vec<_> = words
        .filter(|word| !["", "mcp", "tool", "server"].contains(&word.as_str()))
        .collect();
    [format!("{SERVER}_{tool}"), format!("{tool}_{SERVER}")].contains(&words.join("_"))
}

/// Kimi Code has the arguments only as text until the call is allowed.
fn input_of(call: &ToolCall) -> Option<Value> {
    texts_of(call)
        .filter_map(|text| serde_json::from_str(text).ok())
        .find(Value::is_object)
}

fn command_in(input: &Value) -> Option<String> {
    match ["command", "cmd"]
        .into_iter()
        .find_map(|key| input.get(key))?
    {
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
        line => line.as_str().map(String::from),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn a_request_is_read_with_what_came_before_it() {
        let text =
            |text: &str| json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        let run = |line: &str| vec![Wish::Run(line.into())];
        let cases = [
            (
                json!({"kind": "execute", "content": text(r#"{"command": "ls; git push"}"#)}),
                json!({"content": text("Running: ls…")}),
                run("ls; git push"),
            ),
            (
                json!({}),
                json!({"kind": "execute", "rawInput": {"command": ["sh", "-c", "git push"]}}),
                run("sh -c 'git push'"),
            ),
            (
                json!({"title": "botfleet"}),
                json!({"rawInput": {"command": "git push"}}),
                run("git push"),
            ),
            (
                json!({"kind": "execute"}),
                json!({}),
                vec![Wish::Unclear("Tool".into())],
            ),
            (
                json!({"kind": "edit", "content": text(r#"{"path": "a"}"#)}),
                json!({}),
                vec![Wish::Write("a".into())],
            ),
            (
                json!({"kind": "move", "locations": [{"path": "/a"}, {"path": "/b"}]}),
                json!({}),
                vec![Wish::Write("/a".into()), Wish::Write("/b".into())],
            ),
            (
                json!({"title": "mcp__botfleet__submit_work"}),
                json!({}),
                vec![],
            ),
            (
                json!({"title": "Tool: botfleet/submit_work", "kind": "execute"}),
                json!({}),
                vec![],
            ),
            (
                json!({"title": "Deploy botfleet", "rawInput": {}}),
                json!({}),
                vec![Wish::Other("Deploy botfleet".into())],
            ),
            (
                json!({"title": "Bash"}),
                json!({"content": text("Running: ls…")}),
                vec![Wish::Unclear("Bash\nRunning: ls…".into())],
            ),
        ];
        for (mut before, mut request, expected) in cases {
            let mut news = News::default();
            (
                before["sessionUpdate"],
                before["toolCallId"],
                request["toolCallId"],
            ) = (json!("tool_call"), json!("1"), json!("1"));
            before
                .as_object_mut()
                .unwrap()
                .entry("title")
                .or_insert(json!("Tool"));
            news.take(from_value(before).unwrap()).unwrap();
            assert_eq!(
                news.wishes(from_value(request).unwrap(), &["submit_work"]),
                expected
            );
        }
    }
}
