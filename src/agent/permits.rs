//! Stand-ins for a coding agent's own tools. Its requests for permission pass the gate as calls of
//! these.

use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::Agent;
use super::tool::{Plan, Planned, Tool, ToolEffect};
use crate::agent::coding_agent::PermissionRequest;
use crate::agent::policy::rules::ToolAction;
use crate::model::ToolSpec;

/// The gateway's tools for which a coding agent has its own, so that it is not offered them.
pub const REPLACED: [&str; 7] = [
    "terminal",
    "write_file",
    "patch",
    "read_file",
    "search_files",
    "web_fetch",
    "delegate_task",
];
const OTHER: &str = "agent_tool";
const UNCLEAR: &str = "agent_command";

type Reading = fn(&str) -> ToolAction;

struct Permit(ToolSpec, ToolEffect, Reading);

/// One for each right that `tools` give the bot, under the same name, so that a home's rules apply.
pub fn for_rights_of(tools: &[Arc<dyn Tool>]) -> impl Iterator<Item = Arc<dyn Tool>> {
    let all: [(&str, &str, ToolEffect, Reading); 6] = [
        ("terminal", "terminal", ToolEffect::Acts, |line| {
            ToolAction::Command { line: line.into() }
        }),
        (UNCLEAR, "terminal", ToolEffect::Acts, |_| {
            ToolAction::Unclear
        }),
        ("write_file", "write_file", ToolEffect::Acts, |path| {
            ToolAction::Write {
                path: path.into(),
                changed_lines: 0,
            }
        }),
        ("read_file", "read_file", ToolEffect::Reads, |_| {
            ToolAction::Read
        }),
        ("web_fetch", "web_fetch", ToolEffect::Reads, |_| {
            ToolAction::Fetch
        }),
        (OTHER, "read_file", ToolEffect::Acts, |_| {
            ToolAction::External { destructive: false }
        }),
    ];
    let allowed = all
        .into_iter()
        .filter(|(_, right, ..)| tools.iter().any(|tool| tool.spec().name == *right));
    allowed.map(|(name, _, nature, action)| {
        let spec = ToolSpec {
            name: name.into(),
            description: String::new(),
            parameters: serde_json::Value::Null.into(),
        };
        Arc::new(Permit(spec, nature, action)) as Arc<dyn Tool>
    })
}

/// The stand-in's name and its arguments. A choice is no action, and has none.
pub fn call_for(wish: PermissionRequest, folder: &Path) -> Option<(String, String)> {
    let (name, subject) = match wish {
        PermissionRequest::Run(line) => ("terminal", line),
        PermissionRequest::Write(path) => {
            ("write_file", within(folder, &path).display().to_string())
        }
        PermissionRequest::Read(what) => ("read_file", what),
        PermissionRequest::Fetch(url) => ("web_fetch", url),
        PermissionRequest::Other(what) => (OTHER, what),
        PermissionRequest::HiddenCommand(what) => (UNCLEAR, what),
        PermissionRequest::Choice => return None,
    };
    Some((
        name.into(),
        serde_json::json!({"subject": subject}).to_string(),
    ))
}

pub fn subject_of(arguments: &str) -> String {
    let arguments: serde_json::Value = serde_json::from_str(arguments).unwrap_or_default();
    arguments["subject"].as_str().unwrap_or_default().into()
}

/// Relative to `folder` if it is inside.
fn within(folder: &Path, path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in folder.join(path).components() {
        match part {
            Component::ParentDir => drop(plain.pop()),
            part => plain.push(part),
        }
    }
    plain.strip_prefix(folder).unwrap_or(&plain).into()
}

impl Tool for Permit {
    fn spec(&self) -> &ToolSpec {
        &self.0
    }

    fn effect(&self) -> ToolEffect {
        self.1
    }

    fn plan<'a>(&'a self, arguments: &'a str, _: &'a Agent<'a>) -> BoxFuture<'a, Planned<'a>> {
        let subject = subject_of(arguments);
        Box::pin(async move {
            Ok(Plan::outside((self.2)(&subject), subject, async {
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
            assert_eq!(within("/w".as_ref(), given.as_ref()), Path::new(judged));
        }
    }
}
