//! An interactive agent, in the one pane of a private tmux server. Nothing reports a change there,
//! so it is polled.

mod watch;

use std::convert::Infallible;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::process::Command;
use tokio::time::{Instant, sleep, timeout};

use self::watch::{Look, Watch};
use super::process::{ended, last_lines};
use super::{Attention, Event, Fault, Host, Launch, START_TIMEOUT, mailbox};
use crate::base::random;
use crate::host::sandbox::pane_command;

const POLL: Duration = Duration::from_millis(250);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);
/// For typed text to show, and for Enter to have an effect.
const ECHO_WAIT: Duration = Duration::from_secs(5);
const MAX_ENTERS: usize = 3;
const MAX_WATCHED_FILES: usize = 20_000;
const SESSION: &str = "agent";

struct Pane<'a> {
    launch: &'a Launch<'a>,
    host: &'a Host,
    tmux: PathBuf,
}

impl Drop for Pane<'_> {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.launch.tmux_socket);
    }
}

pub(super) async fn drive(launch: &Launch<'_>, host: &Host) -> Result<Infallible, Fault> {
    let tmux = launch
        .sandbox
        .locate("tmux")
        .map_err(|error| Fault::Missing(error.to_string()))?;
    // A killed server leaves its socket behind.
    let _ = std::fs::remove_file(&launch.tmux_socket);
    let (pane, mut server) = (
        Pane { launch, host, tmux },
        launch
            .start(launch.runtime.arguments.clone(), Vec::new(), None)
            .await?,
    );
    tokio::select! {
        opened = timeout(START_TIMEOUT, pane.open()) => opened.map_err(|_| Fault::Broken("tmux did not start".into()))??,
        _ = server.life.exit_code() => return Err(server.life.ending("tmux could not start.").await),
    }
    host.mention(Event::Step(format!("tmux {}", launch.runtime.name)));
    pane.until_it_rests(false).await?;
    let (mut remembers, mut said, mut reply) = (false, String::new(), String::new());
    loop {
        let prompt = host.prompt(said, remembers).await.text;
        launch
            .post(prompt + &launch.how_to_call(false) + &reply)
            .await?;
        pane.send(&mailbox::pointer()).await?;
        (remembers, said) = (true, last_lines(&pane.until_it_rests(true).await?));
        reply = match launch.collect().await? {
            Some(call) => host.deliver(call).await,
            None => {
                host.tell(Event::Attention(Attention::Stalled, said.clone()))
                    .await;
                String::new()
            }
        };
    }
}

impl Pane<'_> {
    async fn call(&self, arguments: &[impl AsRef<OsStr>]) -> Result<String, Fault> {
        let mut command = Command::new(&self.tmux);
        // With -N it starts no server of its own.
        command
            .args(["-N", "-u", "-S"])
            .arg(&self.launch.tmux_socket)
            .args(arguments)
            .env_clear()
            .kill_on_drop(true);
        let output = timeout(
            CALL_TIMEOUT,
            command.stdin(std::process::Stdio::null()).output(),
        )
        .await;
        let output = output.map_err(|_| Fault::Broken("tmux does not answer".into()))??;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into()),
            false => Err(Fault::Broken(format!(
                "tmux: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ))),
        }
    }

    async fn open(&self) -> Result<(), Fault> {
        // The pane stays when the agent ends, so that its last words can be read.
        while self
            .call(&[
                "set",
                "-g",
                "remain-on-exit",
                "on",
                ";",
                "set",
                "-s",
                "set-clipboard",
                "off",
            ])
            .await
            .is_err()
        {
            sleep(POLL / 10).await;
        }
        let start = ["new-session", "-d", "-x", "200", "-y", "50", "-s", SESSION].map(Into::into);
        self.call(&[&start[..], &pane_command()?].concat())
            .await
            .map(drop)
    }

    /// What it shows. Fails once the agent has ended.
    async fn read(&self) -> Result<String, Fault> {
        let state = [
            "display",
            "-p",
            "-t",
            &format!("{SESSION}:0.0"),
            "#{pane_dead} #{pane_dead_status}",
        ]
        .map(String::from);
        let capture = [";", "capture-pane", "-p", "-J", "-t", &state[3]].map(String::from);
        let deadline = Instant::now() + ECHO_WAIT;
        let code = loop {
            let answer = self.call(&[&state[..], &capture].concat()).await?;
            let (state, text) = answer.split_once('\n').unwrap_or_default();
            match state.strip_prefix("1 ").map(str::parse) {
                None => return Ok(text.trim_end().into()),
                // The terminal closes before tmux has the exit code.
                Some(Err(_)) if Instant::now() < deadline => self.reap().await?,
                Some(code) => break code.ok(),
            }
        };
        Err(ended(
            code,
            &self
                .call(&["capture-pane", "-p", "-J", "-S", "-50"])
                .await?,
        ))
    }

    /// tmux can miss a child's end, and looks for all of them when another one ends.
    async fn reap(&self) -> Result<(), Fault> {
        sleep(POLL).await;
        self.call(&["run-shell", "-b", "exit"]).await.map(drop)
    }

    /// Whether the pane comes to satisfy `wanted` in time.
    async fn comes_to(&self, wanted: impl Fn(&str) -> bool) -> Result<bool, Fault> {
        let deadline = Instant::now() + ECHO_WAIT;
        while Instant::now() < deadline {
            sleep(POLL).await;
            if wanted(&self.read().await?) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Types, sees it shown, presses Enter and sees that taken. An Enter that comes with the text
    /// is often lost.
    async fn send(&self, line: &str) -> Result<(), Fault> {
        let (mark, target) = (format!("[{:.6}]", random::id()), format!("{SESSION}:0.0"));
        self.call(&["send-keys", "-t", &target, "-l", &format!("{line} {mark}")])
            .await?;
        if self.comes_to(|text| text.contains(&mark)).await? {
            for _ in 0..MAX_ENTERS {
                sleep(POLL).await;
                let typed = self.read().await?;
                self.call(&["send-keys", "-t", &target, "Enter"]).await?;
                if self.comes_to(|text| text != typed).await? {
                    return Ok(());
                }
            }
        }
        Err(Fault::Broken(format!(
            "it did not take what was typed.\n{}",
            last_lines(&self.read().await?)
        )))
    }

    /// Waits until it is idle: `is_at_work`, also until it has left a call or has stalled. Returns
    /// the pane.
    async fn until_it_rests(&self, is_at_work: bool) -> Result<String, Fault> {
        let (runtime, began) = (self.launch.runtime, Instant::now());
        let mut watch = Watch::new(
            &runtime.busy,
            runtime.stall,
            self.launch.harness.approval_timeout,
            is_at_work,
        );
        loop {
            sleep(POLL).await;
            let text = self.read().await?;
            let (mut files, mut has_called) = (None, false);
            // Walking the files costs more, so it is done only when the pane leaves a doubt.
            if is_at_work && watch.needs_files(&text, began.elapsed()) {
                files = Some(
                    self.launch
                        .on_files(|files| fingerprint(files.root()))
                        .await?,
                );
                has_called = self.launch.collect().await?.is_some();
            }
            match watch.look(&text, files, has_called, began.elapsed()) {
                Look::Again => {}
                Look::Rests => return Ok(text),
                Look::Needs(attention) => {
                    self.host
                        .tell(Event::Attention(attention, last_lines(&text)))
                        .await
                }
                Look::GaveUp(Attention::Login) => return Err(Fault::SignedOut(last_lines(&text))),
                Look::GaveUp(_) => {
                    return Err(Fault::Broken(format!(
                        "nobody answered it.\n{}",
                        last_lines(&text)
                    )));
                }
            }
        }
    }
}

fn fingerprint(folder: &Path) -> u64 {
    let mut hasher = DefaultHasher::new();
    for entry in ignore::WalkBuilder::new(folder)
        .hidden(false)
        .parents(false)
        .build()
        .flatten()
        .take(MAX_WATCHED_FILES)
    {
        (
            entry.path(),
            entry
                .metadata()
                .ok()
                .map(|about| (about.len(), about.modified().ok())),
        )
            .hash(&mut hasher);
    }
    hasher.finish()
}
