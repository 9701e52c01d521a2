//! Drives an agent that is a plain command: the prompt goes in, text comes out, and each prompt
//! starts a new process.

use std::convert::Infallible;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdout;

use super::process::SpawnedAgent;
use super::{CodingAgentError, CodingAgentEvent, CodingAgentLaunch, EventSender, file_protocol};
use crate::base::secret::redact;
use crate::base::text::append_keeping_tail;

const PROMPT_PLACEHOLDER: &str = "{prompt}";
/// Only the end of a longer output is kept.
const MAX_OUTPUT_BYTES: usize = 256 << 10;
const READ_BUFFER_BYTES: usize = 64 << 10;
/// How far back to look for the last line of output.
const MAX_STEP_BYTES: usize = 4096;

pub(super) async fn run(
    launch: &CodingAgentLaunch<'_>,
    events: &EventSender,
) -> Result<Infallible, CodingAgentError> {
    let mut output = String::new();
    let mut tool_result = String::new();
    loop {
        let mut prompt = events.request_prompt(output, false).await.text;
        prompt += &launch.tool_instructions(true);
        prompt += &tool_result;
        output = run_once(launch, events, prompt).await?;

        let call = launch
            .read_call_file()
            .await?
            .or_else(|| file_protocol::trailing_call(&output).map(Ok));
        tool_result = match call {
            Some(call) => events.forward_call(call).await,
            None => String::new(),
        };
    }
}

/// Runs the command to its end, and returns its output.
async fn run_once(
    launch: &CodingAgentLaunch<'_>,
    events: &EventSender,
    prompt: String,
) -> Result<String, CodingAgentError> {
    launch.write_brief(prompt.clone()).await?;

    // An argument has to be short, and anyone can read it, so it only points to the brief.
    let arguments = launch
        .runtime
        .arguments
        .iter()
        .map(|word| word.replace(PROMPT_PLACEHOLDER, &file_protocol::brief_pointer()))
        .collect();
    let has_placeholder = arguments != launch.runtime.arguments;
    let input = if has_placeholder {
        String::new()
    } else {
        prompt
    };

    let SpawnedAgent {
        mut stdin,
        mut stdout,
        mut process,
    } = launch.spawn(arguments, Vec::new(), None).await?;
    let write_input = async move {
        // The command need not read its input.
        let _ = stdin.write_all(input.as_bytes()).await;
    };
    let ((), output) = tokio::join!(write_input, read_output(&mut stdout, events));

    if process.wait().await != 0 {
        return Err(process.into_error(&output).await);
    }
    Ok(output)
}

/// Reads to the end, and meanwhile reports the latest line as the agent's step.
async fn read_output(stdout: &mut ChildStdout, events: &EventSender) -> String {
    let mut output = Vec::new();
    let mut buffer = vec![0; READ_BUFFER_BYTES];
    while let Ok(count @ 1..) = stdout.read(&mut buffer).await {
        append_keeping_tail(&mut output, &buffer[..count], MAX_OUTPUT_BYTES);
        if let Some(line) = last_complete_line(&output) {
            events.try_send(CodingAgentEvent::Step(line));
        }
    }
    String::from_utf8_lossy(&output).into_owned()
}

/// An unfinished line is skipped, since half a secret in it would not be masked.
fn last_complete_line(output: &[u8]) -> Option<String> {
    let start = output.len().saturating_sub(MAX_STEP_BYTES);
    let recent = String::from_utf8_lossy(&output[start..]);
    redact(&recent)
        .rsplit('\n')
        .skip(1)
        .find(|line| !line.trim().is_empty())
        .map(String::from)
}
