//! Stand-ins for a coding agent's own tools. When the agent asks permission to run a command or to
//! write a file, the request goes through the gate as a call of one of these tools, which does
//! nothing. So the same rules, approvals and audit log apply to it as to a model.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::Agent;
use super::coding_agent::PermissionRequest;
use super::policy::rules::ToolAction;
use super::tool::{Plan, PlanResult, Tool, ToolEffect};
use crate::model::ToolSpec;

/// The gateway's tools that a coding agent is not offered, because it has its own.
pub const REPLACED_TOOLS: [&str; 7] = [
    "terminal",
    "write_file",
    "patch",
    "read_file",
    "search_files",
    "web_fetch",
    "delegate_task",
];
/// Stands for any tool of the agent that has no counterpart in the gateway.
const OTHER_TOOL: &str = "agent_tool";
/// Stands for a command whose command line the agent does not show.
const HIDDEN_COMMAND: &str = "agent_command";

/// A stand-in has the name of the gateway's own tool where there is one, so that a home's rules for
/// that tool apply.
struct StandIn {
    name: &'static str,
    /// The gateway's tool that a bot must have to get this stand-in.
    required_tool: &'static str,
    effect: ToolEffect,
    /// What the rules judge, given the request's subject.
    action: fn(&str) -> ToolAction,
}

const STAND_INS: [StandIn; 6] = [
    StandIn {
        name: "terminal",
        required_tool: "terminal",
        effect: ToolEffect::Acts,
        action: |line| ToolAction::Command { line: line.into() },
    },
    StandIn {
        name: HIDDEN_COMMAND,
        required_tool: "terminal",
        effect: ToolEffect::Acts,
        action: |_| ToolAction::Unclear,
    },
    StandIn {
        name: "write_file",
        required_tool: "write_file",
        effect: ToolEffect::Acts,
        action: |path| ToolAction::Write {
            path: path.into(),
            changed_lines: 0,
        },
    },
    StandIn {
        name: "read_file",
        required_tool: "read_file",
        effect: ToolEffect::Reads,
        action: |_| ToolAction::Read,
    },
    StandIn {
        name: "web_fetch",
        required_tool: "web_fetch",
        effect: ToolEffect::Reads,
        action: |_| ToolAction::Fetch,
    },
    StandIn {
        name: OTHER_TOOL,
        required_tool: "read_file",
        effect: ToolEffect::Acts,
        action: |_| ToolAction::External { destructive: false },
    },
];

struct PermissionTool {
    spec: ToolSpec,
    stand_in: StandIn,
}

/// A call of a stand-in.
#[derive(PartialEq)]
pub struct PermissionCall {
    pub tool: String,
    pub arguments: String,
}

/// The stand-ins for a bot that has `tools`.
pub fn stand_ins_for(tools: &[Arc<dyn Tool>]) -> Vec<Arc<dyn Tool>> {
    let mut permission_tools: Vec<Arc<dyn Tool>> = Vec::new();
    for stand_in in STAND_INS {
        if tools
            .iter()
            .any(|tool| tool.spec().name == stand_in.required_tool)
        {
            let spec = ToolSpec {
                name: stand_in.name.into(),
                description: String::new(),
                parameters: Value::Null.into(),
            };
            permission_tools.push(Arc::new(PermissionTool { spec, stand_in }));
        }
    }
    permission_tools
}

impl PermissionCall {
    /// The call for a request of an agent that works in `folder`. A request to make a choice is no
    /// action, and has none.
    pub fn for_request(request: PermissionRequest, folder: &Path) -> Option<Self> {
        let (tool, subject) = match request {
            PermissionRequest::Run(line) => ("terminal", line),
            PermissionRequest::Write(path) => (
                "write_file",
                normalize_path(folder, &path).display().to_string(),
            ),
            PermissionRequest::Read(subject) => ("read_file", subject),
            PermissionRequest::Fetch(url) => ("web_fetch", url),
            PermissionRequest::Other(subject) => (OTHER_TOOL, subject),
            PermissionRequest::HiddenCommand(subject) => (HIDDEN_COMMAND, subject),
            PermissionRequest::Choice => return None,
        };
        Some(Self {
            tool: tool.into(),
            arguments: json!({"subject": subject}).to_string(),
        })
    }

    /// The command, path or address that the call is about.
    pub fn subject(&self) -> String {
        subject_of(&self.arguments)
    }
}

fn subject_of(arguments: &str) -> String {
    let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
    arguments["subject"].as_str().unwrap_or_default().into()
}

/// Resolves `.` and `..` in `path`, and makes it relative to `folder` if it is inside.
fn normalize_path(folder: &Path, path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for component in folder.join(path).components() {
        if component == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(component);
        }
    }
    normalized
        .strip_prefix(folder)
        .unwrap_or(&normalized)
        .into()
}

impl Tool for PermissionTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn effect(&self) -> ToolEffect {
        self.stand_in.effect
    }

    fn plan<'a>(&'a self, arguments: &'a str, _: &'a Agent<'a>) -> BoxFuture<'a, PlanResult<'a>> {
        Box::pin(async move {
            let subject = subject_of(arguments);
            let action = (self.stand_in.action)(&subject);
            Ok(Plan::outside(action, subject, async {
                Ok("Allowed.".into())
            }))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        for (given, judged) in [
            ("/w/a/../.gitignore", ".gitignore"),
            ("./a/b", "a/b"),
            ("../w/a", "a"),
            ("../x", "/x"),
        ] {
            assert_eq!(
                normalize_path("/w".as_ref(), given.as_ref()),
                Path::new(judged)
            );
        }
    }
}
