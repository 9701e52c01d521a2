//! An agent's standard streams as lines. The protocol's crate would take a line of any length, and
//! pass over garbage.

use std::io;

use agent_client_protocol::Lines;
use futures_util::{Sink, Stream, sink, stream};
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{ChildStdin, ChildStdout};
use tokio::sync::mpsc;

use crate::agent::coding_agent::Fault;
use crate::agent::coding_agent::process::SIGNED_OUT;
use crate::base::secret::redact;
use crate::base::text::head;

const LONGEST_LINE: u64 = 16 << 20;

#[derive(Deserialize)]
struct Message {
    #[serde(rename = "jsonrpc")]
    _version: IgnoredAny,
}

pub fn lines(
    stdin: ChildStdin,
    stdout: ChildStdout,
    alarm: mpsc::Sender<Fault>,
) -> Lines<impl Sink<String, Error = io::Error> + Send, impl Stream<Item = io::Result<String>> + Send>
{
    let outgoing = sink::unfold(stdin, async |mut stdin, line: String| {
        // That it has gone shows at the other end, with its last words.
        let _ = stdin.write_all((line + "\n").as_bytes()).await;
        Ok(stdin)
    });
    let incoming = stream::unfold(
        (BufReader::new(stdout), alarm),
        async |(mut stdout, alarm)| {
            let line = next(&mut stdout)
                .await
                .map_err(|fault| alarm.try_send(fault))
                .ok()??;
            Some((Ok(line), (stdout, alarm)))
        },
    );
    Lines::new(outgoing, incoming)
}

async fn next(stdout: &mut BufReader<ChildStdout>) -> Result<Option<String>, Fault> {
    loop {
        let mut bytes = Vec::new();
        let length = stdout
            .take(LONGEST_LINE)
            .read_until(b'\n', &mut bytes)
            .await?;
        match String::from_utf8_lossy(&bytes).trim() {
            _ if length as u64 == LONGEST_LINE => {
                return Err(Fault::Broken("it sent a line of over 16 MiB".into()));
            }
            _ if length == 0 => return Ok(None),
            "" => {}
            line if line.starts_with('{') && serde_json::from_str::<Message>(line).is_ok() => {
                return Ok(Some(line.into()));
            }
            line if SIGNED_OUT.is_match(line) => {
                return Err(Fault::SignedOut(head(&redact(line), 200)));
            }
            line => {
                return Err(Fault::Broken(format!(
                    "its output is not ACP: {}",
                    head(&redact(line), 200)
                )));
            }
        }
    }
}
