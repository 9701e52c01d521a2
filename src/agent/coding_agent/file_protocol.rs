//! How an agent without MCP gets its brief and calls the gateway's tools: through files in its
//! workspace, in a folder that git ignores.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{CodingAgentError, CodingAgentLaunch, EventSender};
use crate::host::workspace::Workspace;

const BRIEF_FILE: &str = ".botfleet-output/brief.md";
const CALL_FILE: &str = ".botfleet-output/call.json";
const TOOLS_FILE: &str = ".botfleet-output/tools.md";
const IGNORE_FILE: &str = ".botfleet-output/.gitignore";
const MAX_CALL_BYTES: u64 = 256 << 10;
/// How many places in an output are tried as the start of a call.
const MAX_CALL_CANDIDATES: usize = 64;
const CALL_FORMAT: &str = r#"{"tool": "<name>", "arguments": {…}}"#;

/// A tool call that an agent wrote to the call file, or printed.
#[derive(Debug, Deserialize, PartialEq)]
// Serde's errors, which the agent reads, would otherwise hold this type's name.
#[serde(expecting = "struct Call")]
pub struct WrittenCall {
    tool: String,
    arguments: Value,
}

/// One line that sends the agent to its brief.
pub fn brief_pointer() -> String {
    format!("Read {BRIEF_FILE} and do what it says.")
}

/// A note for an agent that was offered the tools over MCP, and may have ignored them.
pub fn fallback_instructions() -> String {
    format!(
        "\n\nOnly if you have no tools from `botfleet`: they are described in {TOOLS_FILE}. To \
         call one, write {CALL_FORMAT} to {CALL_FILE} and stop."
    )
}

impl CodingAgentLaunch<'_> {
    /// Writing the call file needs no permission, since the call is checked when it arrives.
    pub(super) fn is_call_file(&self, path: &Path) -> bool {
        let root = self.workspace.root();
        let roots = [
            root.into(),
            root.canonicalize().unwrap_or_default(),
            PathBuf::new(),
        ];
        roots.iter().any(|root| path == root.join(CALL_FILE))
    }

    /// Describes the tools and how to call them. With `may_print_call`, the agent may also end its
    /// output with the call.
    pub(super) fn tool_instructions(&self, may_print_call: bool) -> String {
        if self.tools.is_empty() {
            return String::new();
        }

        let or_print = if may_print_call {
            ", or end your answer with it,"
        } else {
            ""
        };
        let mut text = format!(
            "\n\n# The gateway's tools\nTo call one, write {CALL_FORMAT} to {CALL_FILE}{or_print} \
             and stop. Do that last, when the work is finished. You are told if it is refused."
        );
        for tool in &self.tools {
            let schema = tool.parameters.text();
            text += &format!("\n\n## {}\n{}\n{schema}", tool.name, tool.description);
        }
        text
    }

    pub(super) async fn write_brief(&self, brief: String) -> Result<(), CodingAgentError> {
        self.prepare_files(BRIEF_FILE, brief).await
    }

    /// Writes the file that [`fallback_instructions`] refers to.
    pub(super) async fn write_tools_file(&self) -> Result<(), CodingAgentError> {
        let text = self.tool_instructions(false).trim_start().to_owned();
        self.prepare_files(TOOLS_FILE, text).await
    }

    /// Writes `text` to `path`, and removes the call that an earlier turn may have left.
    async fn prepare_files(
        &self,
        path: &'static str,
        text: String,
    ) -> Result<(), CodingAgentError> {
        let write = move |workspace: &Workspace| {
            workspace.remove_file(CALL_FILE.as_ref());
            workspace.put_file(IGNORE_FILE.as_ref(), b"*\n", 0o600)?;
            workspace.put_file(path.as_ref(), text.as_bytes(), 0o600)
        };
        self.with_workspace(write)
            .await?
            .map_err(CodingAgentError::Failed)
    }

    /// Returns `None` if there is no call file. The inner error tells the agent what is wrong with
    /// the file.
    pub(super) async fn read_call_file(
        &self,
    ) -> Result<Option<Result<WrittenCall, String>>, CodingAgentError> {
        self.with_workspace(|workspace| {
            workspace.check_exists(CALL_FILE).ok()?;
            Some(parse_call_file(workspace))
        })
        .await
    }
}

fn parse_call_file(workspace: &Workspace) -> Result<WrittenCall, String> {
    let (_name, bytes) = workspace.load_file(CALL_FILE, MAX_CALL_BYTES)?;
    serde_json::from_slice(&bytes)
        .map_err(|error| format!("{CALL_FILE} is not {CALL_FORMAT}: {error}."))
}

impl EventSender {
    /// Has the gateway make the call, and returns the text to append to the agent's next prompt.
    pub(super) async fn forward_call(&self, call: Result<WrittenCall, String>) -> String {
        let WrittenCall { tool, arguments } = match call {
            Ok(call) => call,
            Err(problem) => return format!("\n\n{problem}"),
        };
        match self.call_tool(tool.clone(), arguments.to_string()).await {
            Ok(answer) => format!("\n\nYour call of {tool} was answered:\n{answer}"),
            Err(problem) => format!("\n\nYour call of {tool} was refused:\n{problem}"),
        }
    }
}

/// The call with which `output` ends, with or without a code fence around it.
pub fn trailing_call(output: &str) -> Option<WrittenCall> {
    let text = output.trim_end().trim_end_matches('`');
    text.rmatch_indices('{')
        .map(|(start, _)| &text[start..])
        .filter(|object| starts_with_call_key(object))
        .take(MAX_CALL_CANDIDATES)
        .find_map(|object| serde_json::from_str(object).ok())
}

/// `object` begins with `{`.
fn starts_with_call_key(object: &str) -> bool {
    let body = object[1..].trim_start();
    body.starts_with("\"tool\"") || body.starts_with("\"arguments\"")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_end_of_an_answer_is_a_call() {
        let call = r#"{ "tool": "submit_work", "arguments": {"summary": "完成 {\"tool\""} }"#;
        for output in [
            format!("Done.\n{call}\n"),
            format!("好了{{\n```json\n{call}\n```\n"),
        ] {
            let expected = serde_json::from_str(call).unwrap();
            assert_eq!(trailing_call(&output), Some(expected), "{output}");
        }

        let quoted = format!("A file says {call}, which I ignored.");
        for output in [quoted.as_str(), CALL_FORMAT, ""] {
            assert_eq!(trailing_call(output), None, "{output}");
        }
    }
}
