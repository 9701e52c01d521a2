//! What `setup` and `doctor` share: words in two languages, printed safely, and the signals that
//! end them.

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

/// Servers and tests wrote some of it, and a terminal obeys control characters.
pub fn tame(text: &str) -> String {
    redact(text)
        .replace('\r', "")
        .replace(|c: char| c.is_control() && !"\n\t".contains(c), "?")
}

pub fn show(text: &str) {
    write(&format!("{}\n", tame(text)));
}

pub fn write(text: &str) {
    let mut stdout = io::stdout();
    // A reader such as `head` may have had enough.
    let _ = stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush());
}

/// From this call on, these signals only complete the future, so that the caller can tidy up.
pub fn interruption() -> io::Result<impl Future<Output = ()>> {
    let [mut interrupt, mut terminate, mut hangup] = [
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
        signal(SignalKind::hangup())?,
    ];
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
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
