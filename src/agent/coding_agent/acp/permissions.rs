//! Works out what an agent's request for permission is about: a command, a write, a fetch and so
//! on. Each agent fills in ACP's tool call differently.

use std::path::PathBuf;

use agent_client_protocol::v1::schema::{ContentBlock, ToolCall, ToolCallContent, ToolKind};
use serde_json::Value;

use super::GATEWAY_NAME;
use crate::agent::coding_agent::PermissionRequest;

/// What `call` would do with the arguments in `input`. Empty if it calls one of `gateway_tools`.
pub fn classify(call: &ToolCall, input: &Value, gateway_tools: &[&str]) -> Vec<PermissionRequest> {
    let title = call.title.clone();
    if matches!(
        call.kind,
        ToolKind::Edit | ToolKind::Delete | ToolKind::Move
    ) {
        let paths = written_paths(call, input);
        if paths.is_empty() {
            return vec![PermissionRequest::Other(title)];
        }
        return paths.into_iter().map(PermissionRequest::Write).collect();
    }

    let command = command_line(input);
    let is_gateway_tool = gateway_tools.iter().any(|tool| is_title_of(tool, &title));
    if command.is_none() && is_gateway_tool {
        return Vec::new();
    }

    let action = match (call.kind, command) {
        (ToolKind::Execute | ToolKind::Other, Some(command)) => PermissionRequest::Run(command),
        (ToolKind::Execute, None) => PermissionRequest::HiddenCommand(describe(call)),
        // This is how Kimi Code asks for whatever its sub-agents do, their commands too.
        (ToolKind::Other, None) if input.is_null() => {
            PermissionRequest::HiddenCommand(describe(call))
        }
        (ToolKind::Read | ToolKind::Search, _) => PermissionRequest::Read(title),
        (ToolKind::Fetch, _) => {
            PermissionRequest::Fetch(input["url"].as_str().map_or(title, String::from))
        }
        _ => PermissionRequest::Other(title),
    };
    vec![action]
}

/// The arguments as JSON in the call's text. Kimi Code gives them only in this form until the call
/// is allowed.
pub fn input_from_text(call: &ToolCall) -> Option<Value> {
    text_blocks(call)
        .filter_map(|text| serde_json::from_str(text).ok())
        .find(Value::is_object)
}

fn written_paths(call: &ToolCall, input: &Value) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for content in &call.content {
        if let ToolCallContent::Diff(diff) = content {
            paths.push(diff.path.clone());
        }
    }
    for location in &call.locations {
        paths.push(location.path.clone());
    }

    let keys = ["path", "file_path", "filePath"];
    if paths.is_empty()
        && let Some(path) = keys.into_iter().find_map(|key| input[key].as_str())
    {
        paths.push(path.into());
    }

    paths.sort();
    paths.dedup();
    paths
}

fn command_line(input: &Value) -> Option<String> {
    match input.get("command").or(input.get("cmd"))? {
        Value::Array(words) => shlex::try_join(words.iter().filter_map(Value::as_str)).ok(),
        line => line.as_str().map(String::from),
    }
}

/// Whether `title` names the gateway's `tool` and nothing else. Each agent joins the server's name
/// and the tool's in its own way.
fn is_title_of(tool: &str, title: &str) -> bool {
    let words: Vec<_> = title
        .split(|c: char| !c.is_alphanumeric())
        .map(str::to_lowercase)
        .filter(|word| !["", "mcp", "tool", "server"].contains(&word.as_str()))
        .collect();
    let name = words.join("_");
    name == format!("{GATEWAY_NAME}_{tool}") || name == format!("{tool}_{GATEWAY_NAME}")
}

/// The call's title and all of its text.
fn describe(call: &ToolCall) -> String {
    let mut lines = vec![call.title.as_str()];
    lines.extend(text_blocks(call));
    lines.join("\n")
}

fn text_blocks(call: &ToolCall) -> impl Iterator<Item = &str> {
    call.content.iter().filter_map(|content| {
        let ToolCallContent::Content(block) = content else {
            return None;
        };
        match &block.content {
            ContentBlock::Text(text) => Some(text.text.as_str()),
            _ => None,
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::agent::coding_agent::acp::updates::UpdateTracker;

    #[test]
    fn a_request_is_classified_together_with_the_earlier_update() {
        let text =
            |text: &str| json!([{"type": "content", "content": {"type": "text", "text": text}}]);
        let run = |line: &str| vec![PermissionRequest::Run(line.into())];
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
                vec![PermissionRequest::HiddenCommand("Tool".into())],
            ),
            (
                json!({"kind": "edit", "content": text(r#"{"path": "a"}"#)}),
                json!({}),
                vec![PermissionRequest::Write("a".into())],
            ),
            (
                json!({"kind": "move", "locations": [{"path": "/a"}, {"path": "/b"}]}),
                json!({}),
                vec![
                    PermissionRequest::Write("/a".into()),
                    PermissionRequest::Write("/b".into()),
                ],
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
                vec![PermissionRequest::Other("Deploy botfleet".into())],
            ),
            (
                json!({"title": "Bash"}),
                json!({"content": text("Running: ls…")}),
                vec![PermissionRequest::HiddenCommand(
                    "Bash\nRunning: ls…".into(),
                )],
            ),
        ];

        for (mut update, mut request, expected) in cases {
            update["sessionUpdate"] = json!("tool_call");
            update["toolCallId"] = json!("1");
            if update["title"].is_null() {
                update["title"] = json!("Tool");
            }
            request["toolCallId"] = json!("1");

            let mut tracker = UpdateTracker::default();
            tracker.apply(from_value(update).unwrap()).unwrap();
            let actions = tracker.requested_actions(from_value(request).unwrap(), &["submit_work"]);
            assert_eq!(actions, expected);
        }
    }
}
