//! An agent's process, and what its end means.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use regex::Regex;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, ChildStdout};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Fault;
use crate::base::lock;
use crate::base::secret::redact;
use crate::base::text::keep_tail;
use crate::host::sandbox::Supervised;

const KEPT_BYTES: usize = 8192;
const QUOTED_LINES: usize = 8;
const LAST_WORDS_WAIT: Duration = Duration::from_secs(2);

/// How the usual agents say that they need a login.
pub static SIGNED_OUT: LazyLock<Regex> = LazyLock::new(|| {
    let phrases = r"(?i)not (logged|signed) in|please (log|sign) ?in|(log|sign) ?in (with|to continue|required|method)|run .{0,20}login|authentication (required|failed)|(invalid|incorrect) api key|(login|token|session) (has )?expired|请先?登录|未登录";
    Regex::new(phrases).expect("it is a constant")
});

pub struct Started {
    pub stdin: ChildStdin,
    pub stdout: ChildStdout,
    pub life: Life,
}

/// Dropping it kills the agent and every descendant.
pub struct Life {
    supervisor: Child,
    errors: Arc<Mutex<Vec<u8>>>,
    draining: AbortOnDropHandle<()>,
    _guard: Box<dyn Send + Sync>,
}

impl From<Supervised> for Started {
    fn from(
        Supervised {
            stdin,
            stdout,
            mut stderr,
            guard,
            supervisor,
        }: Supervised,
    ) -> Self {
        let errors = Arc::<Mutex<Vec<u8>>>::default();
        let kept = errors.clone();
        let draining = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut chunk = vec![0; KEPT_BYTES];
            while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
                keep_tail(&mut lock(&kept), &chunk[..count], KEPT_BYTES);
            }
        }));
        Self {
            stdin,
            stdout,
            life: Life {
                supervisor,
                errors,
                draining,
                _guard: Box::new(guard),
            },
        }
    }
}

impl Life {
    pub async fn exit_code(&mut self) -> i32 {
        self.supervisor
            .wait()
            .await
            .ok()
            .and_then(|status| status.code())
            .unwrap_or(-1)
    }

    /// Why it has ended, going by its last words on `stdout` and on standard error.
    pub async fn ending(mut self, stdout: &str) -> Fault {
        let code = timeout(LAST_WORDS_WAIT, self.exit_code()).await.ok();
        let _ = timeout(LAST_WORDS_WAIT, &mut self.draining).await;
        ended(
            code,
            &format!("{stdout}\n{}", String::from_utf8_lossy(&lock(&self.errors))),
        )
    }
}

pub fn ended(code: Option<i32>, output: &str) -> Fault {
    let words = last_lines(output);
    match code {
        _ if SIGNED_OUT.is_match(&words) => Fault::SignedOut(words),
        Some(code) => Fault::Broken(format!("it ended with exit code {code}.\n{words}")),
        None => Fault::Broken(format!("it stopped answering.\n{words}")),
    }
}

pub fn last_lines(text: &str) -> String {
    let text = redact(text);
    let lines: Vec<_> = text
        .lines()
        .map(str::trim_end)
        .filter(|line| !line.is_empty())
        .collect();
    lines[lines.len().saturating_sub(QUOTED_LINES)..].join("\n")
}
