//! Drives an interactive agent in the only pane of a private tmux server. Nothing reports a change
//! there, so the pane is polled.

mod idle;

use std::convert::Infallible;
use std::ffi::{OsStr, OsString};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use self::idle::{IdleDetector, PaneStatus};
use super::process::{exit_error, last_lines};
use super::{
    AttentionReason, CodingAgentError, CodingAgentEvent, CodingAgentLaunch, EventSender,
    START_TIMEOUT, file_protocol,
};
use crate::base::random;
use crate::host::sandbox::pane_command;

const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// How often to try to reach a server that is starting.
const CONNECT_INTERVAL: Duration = Duration::from_millis(25);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
/// For typed text to show, for Enter to have an effect, and for tmux to learn an exit code.
const REACTION_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_ENTER_PRESSES: usize = 3;
const MAX_WATCHED_FILES: usize = 20_000;
const SESSION_NAME: &str = "agent";
/// The first pane of the session's first window.
const PANE_TARGET: &str = "agent:0.0";

/// The agent's pane. Dropping it removes the server's socket.
struct Pane<'a> {
    launch: &'a CodingAgentLaunch<'a>,
    events: &'a EventSender,
    tmux_binary: PathBuf,
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.launch.tmux_socket);
    }
}

pub(super) async fn run(
    launch: &CodingAgentLaunch<'_>,
    events: &EventSender,
) -> Result<Infallible, CodingAgentError> {
    let tmux_binary = launch
        .sandbox
        .locate_program("tmux")
        .map_err(|error| CodingAgentError::CannotStart(error.to_string()))?;
    // A killed server leaves its socket behind.
    let _ = std::fs::remove_file(&launch.tmux_socket);

    let pane = Pane {
        launch,
        events,
        tmux_binary,
    };
    let arguments = launch.runtime.arguments.clone();
    let mut server = launch.spawn(arguments, Vec::new(), None).await?;
    tokio::select! {
        created = timeout(START_TIMEOUT, pane.create()) => match created {
            Ok(result) => result?,
            Err(_) => return Err(CodingAgentError::Failed("tmux did not start".into())),
        },
        _ = server.process.wait() => {
            return Err(server.process.into_error("tmux could not start.").await);
        }
    }
    events.try_send(CodingAgentEvent::Step(format!(
        "tmux {}",
        launch.runtime.name
    )));
    pane.wait_until_idle(false).await?;

    let mut has_history = false;
    let mut reply = String::new();
    let mut tool_result = String::new();
    loop {
        let mut brief = events.request_prompt(reply, has_history).await.text;
        brief += &launch.tool_instructions(false);
        brief += &tool_result;
        launch.write_brief(brief).await?;
        pane.type_line(&file_protocol::brief_pointer()).await?;
        has_history = true;

        let screen = pane.wait_until_idle(true).await?;
        reply = last_lines(&screen);
        tool_result = match launch.read_call_file().await? {
            Some(call) => events.forward_call(call).await,
            None => {
                let event =
                    CodingAgentEvent::NeedsAttention(AttentionReason::Stalled, reply.clone());
                events.send(event).await;
                String::new()
            }
        };
    }
}

impl Pane<'_> {
    /// Runs a tmux command against the server, and returns its output.
    async fn tmux(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String, CodingAgentError> {
        let mut command = Command::new(&self.tmux_binary);
        // With -N, tmux starts no server of its own.
        command
            .args(["-N", "-u", "-S"])
            .arg(&self.launch.tmux_socket)
            .args(arguments)
            .env_clear()
            .stdin(Stdio::null())
            .kill_on_drop(true);
        let Ok(output) = timeout(COMMAND_TIMEOUT, command.output()).await else {
            return Err(CodingAgentError::Failed("tmux does not answer".into()));
        };

        let output = output?;
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            return Err(CodingAgentError::Failed(format!("tmux: {}", stderr.trim())));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into())
    }

    /// Waits for the server, and starts the agent in a new session.
    async fn create(&self) -> Result<(), CodingAgentError> {
        // The pane stays when the agent exits, so that its last output can be read.
        let keep_pane = ["set", "-g", "remain-on-exit", "on"];
        let disable_clipboard = ["set", "-s", "set-clipboard", "off"];
        let configure = [&keep_pane[..], &[";"], &disable_clipboard].concat();
        while self.tmux(&configure).await.is_err() {
            sleep(CONNECT_INTERVAL).await;
        }

        let new_session = [
            "new-session",
            "-d",
            "-x",
            "200",
            "-y",
            "50",
            "-s",
            SESSION_NAME,
        ];
        let mut arguments = new_session.map(OsString::from).to_vec();
        arguments.extend(pane_command()?);
        self.tmux(&arguments).await?;
        Ok(())
    }

    /// The text that the pane shows. Fails once the agent has exited.
    async fn read_screen(&self) -> Result<String, CodingAgentError> {
        let status_format = "#{pane_dead} #{pane_dead_status}";
        let print_status = ["display", "-p", "-t", PANE_TARGET, status_format];
        let print_screen = ["capture-pane", "-p", "-J", "-t", PANE_TARGET];
        let print_both = [&print_status[..], &[";"], &print_screen].concat();

        let deadline = Instant::now() + REACTION_TIMEOUT;
        let exit_code = loop {
            let output = self.tmux(&print_both).await?;
            let (status, screen) = output.split_once('\n').unwrap_or_default();
            // The status of a dead pane is 1, followed by the exit code.
            let Some(exit_code) = status.strip_prefix("1 ") else {
                return Ok(screen.trim_end().into());
            };

            // The terminal closes before tmux has the exit code.
            let exit_code = exit_code.parse().ok();
            if exit_code.is_some() || Instant::now() >= deadline {
                break exit_code;
            }
            self.reap_children().await?;
        };

        let scrollback = self
            .tmux(&["capture-pane", "-p", "-J", "-S", "-50"])
            .await?;
        Err(exit_error(exit_code, &scrollback))
    }

    /// tmux can miss a child's exit. It checks all its children when another one exits, so this
    /// starts one that exits at once.
    async fn reap_children(&self) -> Result<(), CodingAgentError> {
        sleep(POLL_INTERVAL).await;
        self.tmux(&["run-shell", "-b", "exit"]).await?;
        Ok(())
    }

    /// Returns whether the screen met `condition` in time.
    async fn wait_for_screen(
        &self,
        condition: impl Fn(&str) -> bool,
    ) -> Result<bool, CodingAgentError> {
        let deadline = Instant::now() + REACTION_TIMEOUT;
        while Instant::now() < deadline {
            sleep(POLL_INTERVAL).await;
            if condition(&self.read_screen().await?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Types `line`, waits for it to show, and then presses Enter until the screen changes. An
    /// Enter that is sent together with the text is often lost.
    async fn type_line(&self, line: &str) -> Result<(), CodingAgentError> {
        // The marker tells this line from the same line typed earlier.
        let marker = format!("[{:.6}]", random::id());
        let text = format!("{line} {marker}");
        self.tmux(&["send-keys", "-t", PANE_TARGET, "-l", &text])
            .await?;

        if self
            .wait_for_screen(|screen| screen.contains(&marker))
            .await?
        {
            for _ in 0..MAX_ENTER_PRESSES {
                sleep(POLL_INTERVAL).await;
                let before = self.read_screen().await?;
                self.tmux(&["send-keys", "-t", PANE_TARGET, "Enter"])
                    .await?;
                if self.wait_for_screen(|screen| screen != before).await? {
                    return Ok(());
                }
            }
        }

        let output = last_lines(&self.read_screen().await?);
        Err(CodingAgentError::Failed(format!(
            "it did not take what was typed.\n{output}"
        )))
    }

    /// Waits until the agent is idle, and returns the screen. An agent that `is_prompted` must also
    /// have written a call, or have been still for the whole stall timeout.
    async fn wait_until_idle(&self, is_prompted: bool) -> Result<String, CodingAgentError> {
        let started = Instant::now();
        let mut detector = IdleDetector::new(
            &self.launch.runtime.busy_pattern,
            self.launch.runtime.stall_timeout,
            self.launch.harness.approval_timeout,
            is_prompted,
        );
        loop {
            sleep(POLL_INTERVAL).await;
            let screen = self.read_screen().await?;

            // Walking the files costs more than reading the screen, so it is done less often.
            let mut files = None;
            let mut has_called = false;
            if is_prompted && detector.needs_files(&screen, started.elapsed()) {
                let walk = self
                    .launch
                    .with_workspace(|workspace| fingerprint(workspace.root()));
                files = Some(walk.await?);
                has_called = self.launch.read_call_file().await?.is_some();
            }

            match detector.observe(&screen, files, has_called, started.elapsed()) {
                PaneStatus::Undecided => {}
                PaneStatus::Idle => return Ok(screen),
                PaneStatus::NeedsAttention(reason) => {
                    let event = CodingAgentEvent::NeedsAttention(reason, last_lines(&screen));
                    self.events.send(event).await;
                }
                PaneStatus::TimedOut(AttentionReason::Login) => {
                    return Err(CodingAgentError::SignedOut(last_lines(&screen)));
                }
                PaneStatus::TimedOut(_) => {
                    let output = last_lines(&screen);
                    return Err(CodingAgentError::Failed(format!(
                        "nobody answered it.\n{output}"
                    )));
                }
            }
        }
    }
}

/// A hash of the names, sizes and times of the files in `folder` that git does not ignore.
fn fingerprint(folder: &Path) -> u64 {
    let walk = ignore::WalkBuilder::new(folder)
        .hidden(false)
        .parents(false)
        .build();
    let mut hasher = DefaultHasher::new();
    for entry in walk.flatten().take(MAX_WATCHED_FILES) {
        entry.path().hash(&mut hasher);
        if let Ok(metadata) = entry.metadata() {
            metadata.len().hash(&mut hasher);
            metadata.modified().ok().hash(&mut hasher);
        }
    }
    hasher.finish()
}
