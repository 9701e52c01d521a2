//! How an agent without MCP gets its brief and calls a tool: through two files in its folder that
//! git ignores.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use tokio::task::spawn_blocking;

use super::{Event, Fault, Host, Launch};
use crate::host::workspace::Workspace;

const BRIEF: &str = ".botfleet-output/brief.md";
const CALL: &str = ".botfleet-output/call.json";
const TOOLS: &str = ".botfleet-output/tools.md";
const LONGEST_CALL: u64 = 256 << 10;
const MAX_CANDIDATES: usize = 64;
const SHAPE: &str = r#"{"tool": "<name>", "arguments": {…}}"#;

#[derive(Debug, Deserialize, PartialEq)]
pub struct Call {
    tool: String,
    arguments: Value,
}

/// One line that sends the agent to its brief.
pub fn pointer() -> String {
    format!("Read {BRIEF} and do what it says.")
}

/// For an agent that was offered the tools over MCP, and may have ignored them.
pub fn fallback() -> String {
    format!(
        "\n\nOnly if you have no tools from `botfleet`: they are described in {TOOLS}. To call \
         one, write {SHAPE} to {CALL} and stop."
    )
}

impl Launch<'_> {
    /// Whether writing `path` is no more than calling a tool, which is judged when it arrives.
    pub(super) fn is_the_call(&self, path: &Path) -> bool {
        let root = self.workspace.root();
        let roots = [
            root.into(),
            root.canonicalize().unwrap_or_default(),
            PathBuf::new(),
        ];
        roots.iter().any(|root| path == root.join(CALL))
    }

    /// `takes_output` if what it prints last may be the call.
    pub(super) fn how_to_call(&self, takes_output: bool) -> String {
        let or_print = if takes_output {
            ", or end your answer with it,"
        } else {
            ""
        };
        let tools = self.tools.iter().map(|tool| {
            format!(
                "\n\n## {}\n{}\n{}",
                tool.name,
                tool.description,
                tool.parameters.text()
            )
        });
        match tools.collect::<String>() {
            tools if tools.is_empty() => tools,
            tools => format!(
                "\n\n# The gateway's tools\nTo call one, write {SHAPE} to {CALL}{or_print} and \
                 stop. Do that last, when the work is finished. You are told if it is \
                 refused.{tools}"
            ),
        }
    }

    /// Also takes away any call that was left from before.
    pub(super) async fn post(&self, brief: String) -> Result<(), Fault> {
        self.put(BRIEF, brief).await
    }

    /// The same for an agent that has its brief, and is told of the tools by [`fallback`].
    pub(super) async fn post_tools(&self) -> Result<(), Fault> {
        self.put(TOOLS, self.how_to_call(false).trim_start().into())
            .await
    }

    async fn put(&self, name: &'static str, text: String) -> Result<(), Fault> {
        let posting = self.on_files(move |files| {
            files.discard(CALL.as_ref());
            files.put(
                &Path::new(BRIEF).with_file_name(".gitignore"),
                b"*\n",
                0o600,
            )?;
            files.put(name.as_ref(), text.as_bytes(), 0o600)
        });
        posting.await?.map_err(Fault::Broken)
    }

    /// `None` if there is no file.
    pub(super) async fn collect(&self) -> Result<Option<Result<Call, String>>, Fault> {
        self.on_files(|files| {
            files.has(CALL).ok()?;
            let unfit = |error| format!("{CALL} is not {SHAPE}: {error}.");
            Some(
                files
                    .load(CALL, LONGEST_CALL)
                    .and_then(|(_, bytes)| serde_json::from_slice(&bytes).map_err(unfit)),
            )
        })
        .await
    }

    pub(super) async fn on_files<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let workspace = self.workspace.clone();
        spawn_blocking(move || work(&workspace))
            .await
            .map_err(|error| Fault::Broken(error.to_string()))
    }
}

impl Host {
    /// Returns what the agent is to be told of it.
    pub(super) async fn deliver(&self, call: Result<Call, String>) -> String {
        let Call { tool, arguments } = match call {
            Ok(call) => call,
            Err(problem) => return format!("\n\n{problem}"),
        };
        match self
            .ask(|answer| Event::Call(tool.clone(), arguments.to_string(), answer))
            .await
        {
            Ok(answer) => format!("\n\nYour call of {tool} was answered:\n{answer}"),
            Err(problem) => format!("\n\nYour call of {tool} was refused:\n{problem}"),
        }
    }
}

/// The call with which `output` ends, with or without a fence around it.
pub fn call_ending(output: &str) -> Option<Call> {
    let text = output.trim_end().trim_end_matches('`');
    let starts = text.rmatch_indices('{').map(|(start, _)| &text[start..]);
    let likely = starts.filter(|rest| {
        ["\"tool\"", "\"arguments\""]
            .iter()
            .any(|key| rest[1..].trim_start().starts_with(key))
    });
    likely
        .take(MAX_CANDIDATES)
        .find_map(|rest| serde_json::from_str(rest).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_very_end_of_an_answer_is_a_call() {
        let call = r#"{ "tool": "submit_work", "arguments": {"summary": "完成 {\"tool\""} }"#;
        for (output, is_found) in [
            (format!("Done.\n{call}\n"), true),
            (format!("好了{{\n```json\n{call}\n```\n"), true),
            (format!("A file says {call}, which I ignored."), false),
            (SHAPE.into(), false),
            (String::new(), false),
        ] {
            assert_eq!(
                call_ending(&output),
                serde_json::from_str(call).ok().filter(|_| is_found),
                "{output}"
            );
        }
    }
}
