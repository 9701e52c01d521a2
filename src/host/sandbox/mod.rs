//! Runs a bot's shell commands and coding agents in a sandbox. `docs/reference/sandbox.md` says what each
//! kind of sandbox stops.
//!
//! Three processes are involved:
//!
//! 1. The gateway turns a [`request`] into a [`plan`], and runs its own binary again as the reaper.
//! 2. The [`reaper`] watches the command's limits. It outlives the gateway just long enough to kill
//!    whatever the command started.
//! 3. The reaper runs the binary once more, to [`confine`] itself and execute the command.

mod binary;
mod bubblewrap;
mod confine;
mod filter;
mod fingerprint;
mod folders;
mod gradle;
mod hidden;
mod host;
mod limits;
#[cfg(target_os = "linux")]
mod linux;
mod login;
mod maven;
mod network;
mod output;
mod output_files;
mod plan;
mod private_paths;
mod process;
mod reaper;
mod request;
mod scratch;
mod session;
mod settings;
mod stand_in;
mod strip_ansi;
mod urls;
mod variables;
mod view;

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

pub use self::binary::own_binary;
use self::host::Host;
pub use self::limits::ExceededLimit;
pub use self::login::wait_for_login_sync;
pub use self::network::RefusedHosts;
pub use self::output::OutputCollector;
use self::plan::ReaperPlan;
pub use self::process::SpawnedProcess;
use self::request::SandboxRequest;
pub use self::session::{AgentProcessSpec, pane_command};
use crate::base::secret::Secret;
use crate::base::text::truncate_output;
use crate::config::{Credentials, Env, Network, SandboxChoice, SandboxSettings};

const PROBE_TIMEOUT: Duration = Duration::from_secs(20);

/// The mechanism that confines commands on this machine.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SandboxKind {
    Bubblewrap,
    Landlock,
    /// No sandbox is available, so a command that is not read-only needs approval.
    None,
    /// A lead has switched the sandbox off.
    Off,
}

/// A shell command to run, and what it may use.
pub struct CommandSpec<'a> {
    pub command: &'a str,
    /// The current folder, and the only lasting writable place besides `cache`.
    pub workspace: &'a Path,
    pub readable: &'a [PathBuf],
    /// For package caches. Commands that share it can change what the others build.
    pub cache: &'a Path,
    pub network: &'a Network,
    pub credentials: &'a Credentials,
    pub timeout: Duration,
    /// Longer output is cut in the middle.
    pub max_output_chars: usize,
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct FinishedCommand {
    pub exit: CommandExit,
    pub output: String,
    /// If the output was cut: the file that has all of it, relative to the workspace.
    pub output_file: Option<String>,
    pub duration: Duration,
    /// The hosts that it tried to reach and was not allowed to.
    pub refused_hosts: Vec<String>,
    /// If it failed: the paths that it named, and that exist but were hidden from it. They tell of
    /// the machine's files, so they are for a lead and not for a bot.
    pub hidden_paths: Vec<PathBuf>,
}

/// Why a command ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommandExit {
    Code(i32),
    /// Bubblewrap reports a signal as a shell does, as the code 128 + n.
    Signal(i32),
    TimedOut,
    TooMuchOutput,
    OverLimit(ExceededLimit),
}

/// Starts commands, coding agents and servers, and knows which kinds of sandbox work here.
pub struct Sandbox {
    host: Arc<Host>,
    bubblewrap_probe: OnceCell<Result<(), String>>,
    landlock_probe: OnceCell<Result<(), String>>,
}

impl Sandbox {
    /// No command sees `home`, apart from the folders in it that the command is given.
    pub fn new(home: &Path, env: Env) -> Self {
        network::raise_open_file_limit();
        let host = Arc::new(Host {
            home: home.to_owned(),
            env,
        });
        Self {
            host,
            bubblewrap_probe: OnceCell::new(),
            landlock_probe: OnceCell::new(),
        }
    }

    /// The first kind that `settings` allow and that works on this machine.
    pub async fn kind(&self, settings: SandboxSettings) -> SandboxKind {
        let candidates: &[SandboxKind] = match settings.choice {
            SandboxChoice::Off => return SandboxKind::Off,
            SandboxChoice::Auto => &[SandboxKind::Bubblewrap, SandboxKind::Landlock],
            SandboxChoice::Bubblewrap => &[SandboxKind::Bubblewrap],
            SandboxChoice::Landlock => &[SandboxKind::Landlock],
        };
        for kind in candidates {
            if self.why_unavailable(*kind).await.is_none() {
                return *kind;
            }
        }
        SandboxKind::None
    }

    /// Without a sandbox the command runs unconfined. Dropping the future kills the command and
    /// every descendant.
    pub async fn run(
        &self,
        settings: SandboxSettings,
        spec: CommandSpec<'_>,
    ) -> io::Result<FinishedCommand> {
        let kind = self.kind(settings).await;
        let started = Instant::now();
        let host = self.host.clone();
        let request = SandboxRequest::new(&spec, settings);
        let (plan, network, shown) =
            spawn_blocking(move || ReaperPlan::for_command(&host, kind, &request)).await??;

        let refused_hosts = RefusedHosts::default();
        let proxy = network.serve(refused_hosts.clone());
        let mut output = OutputCollector::new(spec.max_output_chars);
        let exit = process::run(&plan, spec.timeout, &mut output).await?;
        drop(proxy);

        let workspace = plan.launch.cwd;
        let (output, output_file) = spawn_blocking(move || output.finish(&workspace)).await?;

        let is_confined = matches!(kind, SandboxKind::Bubblewrap | SandboxKind::Landlock);
        let mut hidden_paths = Vec::new();
        if is_confined && matches!(exit, CommandExit::Code(1..)) {
            let host = self.host.clone();
            let command = spec.command.to_owned();
            let output = output.clone();
            let searching = spawn_blocking(move || shown.hidden_paths(&host, &command, &output));
            hidden_paths = searching.await?;
        }
        Ok(FinishedCommand {
            exit,
            output,
            output_file,
            duration: started.elapsed(),
            refused_hosts: refused_hosts.take(),
            hidden_paths,
        })
    }

    /// Runs a lead's own command as they would: in `folder`, with the gateway's environment, and
    /// unconfined.
    pub async fn run_trusted(
        &self,
        command: &str,
        folder: &Path,
        timeout: Duration,
        max_output_chars: usize,
    ) -> io::Result<FinishedCommand> {
        let started = Instant::now();
        let plan = ReaperPlan::for_trusted(&self.host, command, folder)?;
        let mut output = OutputCollector::new(usize::MAX);
        let exit = process::run(&plan, timeout, &mut output).await?;
        let output = truncate_output(&output.into_text(), max_output_chars);
        Ok(FinishedCommand {
            exit,
            output,
            output_file: None,
            duration: started.elapsed(),
            refused_hosts: Vec::new(),
            hidden_paths: Vec::new(),
        })
    }

    /// Starts a trusted, long-lived program such as an MCP server. It is unconfined, but has a
    /// clean environment and cannot outlive the gateway.
    pub fn spawn_server(
        &self,
        program: &str,
        args: &[String],
        env: &[(String, Secret)],
        cwd: &Path,
    ) -> io::Result<SpawnedProcess> {
        SpawnedProcess::start(&ReaperPlan::for_server(
            &self.host, program, args, env, cwd,
        )?)
    }

    /// Starts a coding agent. Unlike a command, it is refused if no sandbox is available.
    pub async fn spawn_agent(
        &self,
        settings: SandboxSettings,
        spec: AgentProcessSpec,
    ) -> io::Result<SpawnedProcess> {
        let host = self.host.clone();
        let kind = self.kind(settings).await;
        if kind == SandboxKind::None {
            return Err(io::Error::other(
                "this machine has no sandbox; install bubblewrap, or set harness.sandbox = \"off\"",
            ));
        }

        let refused_hosts = spec.refused_hosts.clone();
        let (plan, network) =
            spawn_blocking(move || spec.into_plan(&host, kind, settings)).await??;
        let mut process = SpawnedProcess::start(&plan)?;
        process.guard.proxy = network.serve(refused_hosts);
        Ok(process)
    }

    /// Changes when a command's programs or variables do.
    pub async fn fingerprint(&self) -> String {
        let host = self.host.clone();
        let describing = spawn_blocking(move || fingerprint::of_host(&host));
        describing.await.unwrap_or_default()
    }

    /// Finds a program on this machine, by name or path.
    pub fn locate_program(&self, program: &str) -> io::Result<PathBuf> {
        session::locate_program(&self.host, program)
    }

    /// Why bubblewrap or Landlock does not work here. Each is tried once.
    pub async fn why_unavailable(&self, kind: SandboxKind) -> Option<&str> {
        if !cfg!(target_os = "linux") {
            return Some("it needs Linux");
        }
        let probe = || async {
            let result = self.probe(kind).await.map_err(|error| error.to_string());
            if let Err(error) = &result {
                tracing::info!(?kind, error, "this sandbox is not available");
            }
            result
        };
        let cached = if kind == SandboxKind::Bubblewrap {
            &self.bubblewrap_probe
        } else {
            &self.landlock_probe
        };
        let result = cached.get_or_init(probe).await;
        result.as_ref().err().map(String::as_str)
    }

    /// Runs an empty command. Nothing less is proof: a container may have `bwrap` and yet forbid
    /// its namespaces.
    async fn probe(&self, kind: SandboxKind) -> io::Result<()> {
        let host = self.host.clone();
        let plan = spawn_blocking(move || ReaperPlan::for_probe(&host, kind)).await??;
        let mut output = OutputCollector::new(usize::MAX);
        match process::run(&plan, PROBE_TIMEOUT, &mut output).await? {
            CommandExit::Code(0) => Ok(()),
            exit => Err(io::Error::other(format!(
                "{exit:?}: {}",
                output.into_text().trim()
            ))),
        }
    }
}

/// Runs one of the sandbox's hidden subcommands, if this process was started as one. Call it before
/// any thread starts.
pub fn run_hidden_subcommand() -> Option<ExitCode> {
    let exit_code = match std::env::args_os().nth(1)?.to_str()? {
        reaper::SUBCOMMAND => reaper::main(),
        confine::SUBCOMMAND => confine::report_exec_failure(confine::confine_and_exec()),
        network::handover::SUBCOMMAND => {
            confine::report_exec_failure(network::handover::listen_and_exec())
        }
        network::ssh::SUBCOMMAND => network::ssh::main(),
        crate::host::git::FILTER_SUBCOMMAND => filter::main(),
        _ => return None,
    };
    Some(exit_code)
}
