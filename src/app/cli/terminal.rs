//! What the subcommands need of a terminal: texts in two languages, safe printing, and the signals
//! that interrupt them.

use std::io::{self, Write};

use tokio::signal::unix::{SignalKind, signal};

use crate::base::secret::redact;

/// Formats the English or the Chinese text.
macro_rules! tr {
    ($language:expr, $english:literal, $chinese:literal $(,)?) => {
        match $language {
            crate::config::Language::English => format!($english),
            crate::config::Language::Chinese => format!($chinese),
        }
    };
}
pub(super) use tr;

/// Redacts secrets and replaces control characters. Some of the text comes from servers and from
/// test output, and a terminal would obey such characters.
pub fn sanitize(text: &str) -> String {
    redact(text)
        .replace('\r', "")
        .replace(|c: char| c.is_control() && !"\n\t".contains(c), "?")
}

/// Prints a sanitized line.
pub fn show(text: &str) {
    write(&format!("{}\n", sanitize(text)));
}

/// Prints `text` as it is.
pub fn write(text: &str) {
    let mut stdout = io::stdout();
    // A reader such as `head` may close the pipe early, which is no error.
    let _ = stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush());
}

/// Completes on SIGINT, SIGTERM or SIGHUP. From this call on they do not end the process, so the
/// caller can clean up.
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hangup.recv() => {}
        }
    })
}

/// Runs `work`, and does not wait for a name look-up that hangs.
pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let result = runtime.block_on(work);
    runtime.shutdown_background();
    result
}
