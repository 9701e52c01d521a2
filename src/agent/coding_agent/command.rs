//! A plain command: the prompt goes in, text comes out, and each prompt is a new process.

use std::convert::Infallible;

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::process::Started;
use super::{Event, Fault, Host, Launch, mailbox};
use crate::base::secret::redact;
use crate::base::text::keep_tail;

const PROMPT: &str = "{prompt}";
const KEPT_BYTES: usize = 256 << 10;
/// Enough for the last line of output.
const STEP_BYTES: usize = 4096;

pub(super) async fn drive(launch: &Launch<'_>, host: &Host) -> Result<Infallible, Fault> {
    let (mut said, mut reply) = (String::new(), String::new());
    loop {
        let prompt = host.prompt(said, false).await.text + &launch.how_to_call(true) + &reply;
        said = run(launch, host, prompt).await?;
        reply = match launch
            .collect()
            .await?
            .or_else(|| mailbox::call_ending(&said).map(Ok))
        {
            Some(call) => host.deliver(call).await,
            None => String::new(),
        };
    }
}

async fn run(launch: &Launch<'_>, host: &Host, prompt: String) -> Result<String, Fault> {
    launch.post(prompt.clone()).await?;
    // An argument is short, and anyone can read it, so it only points to the brief.
    let arguments = launch
        .runtime
        .arguments
        .iter()
        .map(|word| word.replace(PROMPT, &mailbox::pointer()))
        .collect();
    let input = if arguments == launch.runtime.arguments {
        prompt
    } else {
        String::new()
    };
    let Started {
        mut stdin,
        mut stdout,
        mut life,
    } = launch.start(arguments, Vec::new(), None).await?;
    let writing = async move { stdin.write_all(input.as_bytes()).await };
    let reading = async {
        let (mut kept, mut chunk) = (Vec::new(), vec![0; 64 << 10]);
        while let Ok(count @ 1..) = stdout.read(&mut chunk).await {
            keep_tail(&mut kept, &chunk[..count], KEPT_BYTES);
            let recent = String::from_utf8_lossy(&kept[kept.len().saturating_sub(STEP_BYTES)..]);
            // Only a whole line, since half a secret would not be recognised.
            if let Some(line) = redact(&recent)
                .rsplit('\n')
                .skip(1)
                .find(|line| !line.trim().is_empty())
            {
                host.mention(Event::Step(line.into()));
            }
        }
        String::from_utf8_lossy(&kept).into_owned()
    };
    // It need not read its input.
    let (_, output) = tokio::join!(writing, reading);
    if life.exit_code().await == 0 {
        Ok(output)
    } else {
        Err(life.ending(&output).await)
    }
}
