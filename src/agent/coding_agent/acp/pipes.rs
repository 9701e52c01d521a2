//! Carries ACP messages as lines over an agent's standard streams. The protocol crate's own
//! transport would accept a line of any length, and ignore garbage.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use crate::agent::coding_agent::CodingAgentError;
use crate::agent::coding_agent::process::SIGNED_OUT;
use crate::base::secret::redact;
use crate::base::text::truncate_end;

const MAX_LINE_BYTES: usize = 16 << 20;
const MAX_QUOTED_CHARS: usize = 200;

/// The one field that every JSON-RPC message has.
#[derive(Deserialize)]
struct JsonRpcEnvelope {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
}

/// A line that is not a message ends the incoming stream, and the reason is sent to `errors`.
pub fn transport(
    stdin: ChildStdin,
    stdout: ChildStdout,
    errors: mpsc::Sender<CodingAgentError>,
) -> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send>
{
    let outgoing = sink::unfold(stdin, async |mut stdin, line: String| {
        // If the agent has exited, the reading side reports that, with the agent's last output.
        let _ = stdin.write_all((line + "\n").as_bytes()).await;
        Ok(stdin)
    });

    let state = (BufReader::new(stdout), errors);
    let incoming = stream::unfold(state, async |(mut stdout, errors)| {
        match read_message(&mut stdout).await {
            Ok(Some(line)) => Some((Ok(line), (stdout, errors))),
            Ok(None) => None,
            Err(error) => {
                // The channel holds one error, and only the first is reported.
                let _ = errors.try_send(error);
                None
            }
        }
    });
    Lines::new(outgoing, incoming)
}

/// Returns `None` at the end of the output.
async fn read_message(
    stdout: &mut BufReader<ChildStdout>,
) -> Result<Option<String>, CodingAgentError> {
    loop {
        let mut bytes = Vec::new();
        let length = stdout
            .take(MAX_LINE_BYTES as u64)
            .read_until(b'\n', &mut bytes)
            .await?;
        if length == 0 {
            return Ok(None);
        }
        if length == MAX_LINE_BYTES {
            return Err(CodingAgentError::Failed(
                "it sent a line of over 16 MiB".into(),
            ));
        }

        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim();
        if line.is_empty() {
            continue;
        }
        if line.starts_with('{') && serde_json::from_str::<JsonRpcEnvelope>(line).is_ok() {
            return Ok(Some(line.into()));
        }

        let quoted = truncate_end(&redact(line), MAX_QUOTED_CHARS);
        if SIGNED_OUT.is_match(line) {
            return Err(CodingAgentError::SignedOut(quoted));
        }
        return Err(CodingAgentError::Failed(format!(
            "its output is not ACP: {quoted}"
        )));
    }
}
